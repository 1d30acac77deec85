//! The threads that sync: one for the journal, a few for large appends, and one per checkpoint.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::checkpoint;
use super::journal::{Entry, Frame, Generation, Journal};
use super::snapshot::Revision;
use crate::log::error::{LogError, StoreError};
use crate::log::segment::Era;
use crate::log::state::{Log, LogName};
use crate::log::store::Shared;
use crate::types::Offset;

/// How many large appends are synced at once.
const FLUSHERS: usize = 4;

/// A frame is written as soon as it holds this much.
const FRAME_BYTES: usize = 2 << 20;

// After a round with this many appends, the next waits this long for more. A sync costs as much CPU
// as several requests, so a crowd is served sooner for it. Each partition of a request counts.
const CROWD: u64 = 3;
const GATHERING: Duration = Duration::from_micros(100);

// A checkpoint begins at whichever of these comes first. They bound what recovery has to read.
// Unit tests take a small journal, so that their crashes also fall into checkpoints.
const CHECKPOINT_JOURNAL_BYTES: u64 = if cfg!(test) { 64 << 10 } else { 32 << 20 };
const CHECKPOINT_APPENDED_BYTES: u64 = 512 << 20;
const CHECKPOINT_AGE: Duration = Duration::from_secs(60);

/// At this size a generation waits for the checkpoint before it, and so do producers.
const MAX_JOURNAL_BYTES: u64 = 128 << 20;

/// How long to wait before trying again what a full disk or file table refused.
const RETRY_DELAY: Duration = Duration::from_millis(250);

type Note = (LogName, Revision, Entry, Arc<[u8]>);

/// Work for the syncing threads. A log is in it at most once.
#[derive(Default)]
pub struct Inbox {
    work: Mutex<Work>,
    for_journal: Condvar,
    for_flushers: Condvar,
    for_retries: Condvar,
    /// Bytes since the last checkpoint began.
    appended: AtomicU64,
}

#[derive(Default)]
struct Work {
    logs: Vec<Arc<Log>>,
    notes: Vec<(Vec<Note>, mpsc::SyncSender<()>)>,
    flushes: VecDeque<Arc<Log>>,
    /// The logs are not to wait for the delay.
    urgent: bool,
    stopping: bool,
}

impl Inbox {
    pub(super) fn count_appended(&self, bytes: u64) {
        self.appended.fetch_add(bytes, Relaxed);
    }

    pub(super) fn queue(&self, log: Arc<Log>) {
        let mut work = self.work.lock();
        if !work.stopping {
            work.logs.push(log);
        }
        if work.logs.len() == 1 {
            drop(work);
            self.for_journal.notify_one();
        }
    }

    pub(super) fn hurry(&self) {
        if !std::mem::replace(&mut self.work.lock().urgent, true) {
            self.for_journal.notify_one();
        }
    }

    /// Puts records in the journal, and waits until they are durable.
    pub fn record(&self, notes: Vec<Note>) -> Result<(), LogError> {
        let (done, wait) = mpsc::sync_channel(1);
        match &mut *self.work.lock() {
            Work { stopping: true, .. } => return Err(LogError::Closed),
            work => work.notes.push((notes, done)),
        }
        self.for_journal.notify_one();
        wait.recv().map_err(|_| LogError::Closed)
    }

    pub fn stop(&self) {
        *self.work.lock() = Work { stopping: true, ..Work::default() };
        self.for_journal.notify_all();
        self.for_flushers.notify_all();
        self.for_retries.notify_all();
    }

    /// Waits before something that failed is tried again.
    pub(super) fn pause(&self) {
        self.for_retries.wait_while_for(&mut self.work.lock(), |work| !work.stopping, RETRY_DELAY);
    }

    fn is_stopping(&self) -> bool {
        self.work.lock().stopping
    }

    fn next_flush(&self) -> Option<Arc<Log>> {
        let mut work = self.work.lock();
        self.for_flushers.wait_while(&mut work, |work| work.flushes.is_empty() && !work.stopping);
        work.flushes.pop_front()
    }
}

/// Dropping it stops the threads and waits for them.
pub struct Syncer {
    store: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Syncer {
    /// With a `delay`, appends are gathered for that long before they are synced.
    pub fn start(
        store: &Arc<Shared>,
        generation: Generation,
        delay: Option<Duration>,
    ) -> Result<Self, StoreError> {
        let writer = Writer {
            store: store.clone(),
            journal: Journal::start(&*store.disk, &store.dir, generation)?,
            delay,
            was_crowded: false,
            events: 0,
            frame: Frame::default(),
            advances: Vec::new(),
            checkpoint_due: None,
            checkpoint: None,
            sync_seconds: metrics::histogram!("sluicegate_storage_journal_sync_seconds"),
        };
        let mut syncer = Self { store: store.clone(), threads: Vec::new() };
        syncer.threads.push(spawn("journal", move || writer.run())?);
        for _ in 0..FLUSHERS {
            let store = store.clone();
            syncer.threads.push(spawn("flusher", move || {
                while let Some(log) = store.inbox.next_flush() {
                    log.flush_and_requeue();
                }
            })?);
        }
        Ok(syncer)
    }
}

impl Drop for Syncer {
    fn drop(&mut self) {
        self.store.inbox.stop();
        self.threads.drain(..).for_each(join);
    }
}

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, StoreError> {
    thread::Builder::new().name(name.into()).spawn(run).map_err(StoreError::Thread)
}

fn join(thread: JoinHandle<()>) {
    thread.join().expect("a panic stops the process");
}

struct Writer {
    store: Arc<Shared>,
    journal: Journal,
    delay: Option<Duration>,
    was_crowded: bool,
    /// The store's count when the last round began.
    events: u64,
    frame: Frame,
    /// How far the frame makes each log durable.
    advances: Vec<(Arc<Log>, Era, Offset)>,
    checkpoint_due: Option<Instant>,
    checkpoint: Option<JoinHandle<()>>,
    sync_seconds: metrics::Histogram,
}

/// The store has failed or is closing.
struct Stopped;

impl Writer {
    fn run(mut self) {
        while self.round().is_ok() {}
        self.checkpoint.into_iter().for_each(join);
    }

    fn round(&mut self) -> Result<(), Stopped> {
        let Work { logs, notes, .. } = self.wait_for_work()?;
        let earlier = std::mem::replace(&mut self.events, self.store.events.load(Relaxed));
        self.was_crowded = self.events - earlier >= CROWD;
        for log in logs {
            let contribution = log.contribute(&mut self.frame);
            if contribution.needs_flush {
                self.store.inbox.work.lock().flushes.push_back(log.clone());
                self.store.inbox.for_flushers.notify_one();
            }
            self.advances
                .extend(contribution.durable.map(|durable| (log, contribution.era, durable)));
            if self.frame.size() >= FRAME_BYTES {
                self.commit()?;
            }
        }
        for (log, revision, entry, payload) in notes.iter().flat_map(|(notes, _)| notes) {
            self.frame.push((log, *revision, *entry), payload);
        }
        self.commit()?;
        for (_, done) in notes {
            done.send(()).expect("the writer of a record waits for it");
        }
        self.checkpoint_if_due()
    }

    fn wait_for_work(&self) -> Result<Work, Stopped> {
        let Inbox { work, for_journal, .. } = &self.store.inbox;
        let mut work = work.lock();
        let no_errand = |work: &mut Work| work.notes.is_empty() && !work.stopping;
        let idle = |work: &mut Work| work.logs.is_empty() && no_errand(work);
        match self.checkpoint_due {
            Some(due) => drop(for_journal.wait_while_until(&mut work, idle, due)),
            None => for_journal.wait_while(&mut work, idle),
        }
        if let Some(delay) = self.delay.or(self.was_crowded.then_some(GATHERING)) {
            for_journal.wait_while_for(&mut work, |work| no_errand(work) && !work.urgent, delay);
        }
        work.urgent = false;
        if work.stopping {
            return Err(Stopped);
        }
        let (logs, notes) = (std::mem::take(&mut work.logs), std::mem::take(&mut work.notes));
        Ok(Work { logs, notes, ..Work::default() })
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        if self.frame.size() == 0 {
            return Ok(());
        }
        let started = Instant::now();
        while let Err(error) = self.journal.commit(&mut self.frame) {
            self.store.disk_failed(&error);
            if self.store.inbox.is_stopping() {
                return Err(Stopped);
            }
            self.store.inbox.pause();
        }
        self.sync_seconds.record(started.elapsed());
        self.checkpoint_due.get_or_insert(started + CHECKPOINT_AGE);
        self.advances.drain(..).for_each(|(log, era, durable)| log.advance_durable(era, durable));
        Ok(())
    }

    fn checkpoint_if_due(&mut self) -> Result<(), Stopped> {
        let now = Instant::now();
        let overdue = self.checkpoint_due.is_some_and(|due| due <= now);
        if !overdue
            && self.journal.used() < CHECKPOINT_JOURNAL_BYTES
            && self.store.inbox.appended.load(Relaxed) < CHECKPOINT_APPENDED_BYTES
        {
            return Ok(());
        }
        let busy = self.checkpoint.as_ref().is_some_and(|thread| !thread.is_finished());
        if busy && self.journal.used() < MAX_JOURNAL_BYTES {
            self.checkpoint_due = Some(now + RETRY_DELAY);
            return Ok(());
        }
        self.checkpoint.take().into_iter().for_each(join);
        // A checkpoint ends without success only when the store is stopping.
        if self.store.inbox.is_stopping() {
            return Err(Stopped);
        }
        self.checkpoint_due = None;
        self.store.inbox.appended.store(0, Relaxed);
        let (store, generation) = (self.store.clone(), self.journal.turn());
        let thread = spawn("checkpoint", move || write_checkpoint(&store, generation));
        self.checkpoint = Some(thread.map_err(|error| self.store.fail(&error)).or(Err(Stopped))?);
        Ok(())
    }
}

fn write_checkpoint(store: &Shared, generation: Generation) {
    while checkpoint::write(store, generation).is_err() && !store.inbox.is_stopping() {
        store.inbox.pause();
    }
}
