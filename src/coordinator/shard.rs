//! One partition's machine: loaded for an epoch, run under a lock, and dropped when in doubt.
//!
//! A loaded machine has applied exactly what its log holds. A failed append breaks that, so the
//! machine is dropped and loaded again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout_at};

use super::CoordinatorError;
use super::machine::{Job, Machine, Now, Step, Ticket};
use super::records::{self, LoadError};
use super::tenure::{Attendant, Tenure};
use crate::log::Ending;
use crate::metadata::{Image, Metadata};
use crate::partition::{Partition, PartitionError, Written};
use crate::types::{LeaderEpoch, Timestamp, blocking};

/// Keeps a full disk from turning into a loop of loads.
const RELOAD_DELAY: Duration = Duration::from_secs(1);

/// Jobs share their threads with reads from disk, and their cores with everything.
static JOB_TURNS: Semaphore = Semaphore::const_new(2);

type Waiter<M> = oneshot::Sender<Held<<M as Machine>::Reply>>;

pub struct Shard<M: Machine> {
    pub partition: Arc<Partition>,
    metadata: Arc<Metadata>,
    state: Mutex<Result<Loaded<M>, CoordinatorError>>,
    /// Told when the state is replaced.
    replaced: Notify,
    /// Tells the shard's task that its alarm is too late, or that the machine is gone.
    stirred: Notify,
    /// Tells the attendant that records were appended.
    pub written: Notify,
}

struct Loaded<M: Machine> {
    machine: M,
    /// The end of what the machine has applied, and the epoch that it was loaded for.
    applied: Written,
    /// Dropping a waiter tells it that this instance is no longer its coordinator.
    waiters: HashMap<Ticket, Waiter<M>>,
    tickets: u64,
    jobs: mpsc::UnboundedSender<Job<M>>,
    /// When the shard's task will next wake by itself.
    alarm: Option<std::time::Instant>,
}

/// A result that may not be shown until the state behind it is committed.
pub struct Held<T> {
    pub result: T,
    partition: Arc<Partition>,
    pub until: Written,
}

impl<T> Held<T> {
    pub async fn release(self, deadline: Instant) -> Result<T, CoordinatorError> {
        match timeout_at(deadline, self.partition.committed(self.until)).await {
            Ok(Ok(())) => Ok(self.result),
            Ok(Err(PartitionError::TooFewToCommit)) | Err(_) => Err(CoordinatorError::Unavailable),
            Ok(Err(_)) => Err(CoordinatorError::NotOwner),
        }
    }
}

impl<M: Machine> Shard<M> {
    pub fn new(partition: Arc<Partition>, metadata: Arc<Metadata>) -> Arc<Self> {
        let state = Mutex::new(Err(CoordinatorError::Loading));
        Arc::new(Self {
            partition,
            metadata,
            state,
            replaced: Notify::new(),
            stirred: Notify::new(),
            written: Notify::new(),
        })
    }

    /// Waits until `deadline` for a load to end.
    pub async fn run<T>(
        &self,
        deadline: Instant,
        operation: impl FnOnce(&mut M, &mut Step<M>) -> T,
    ) -> Result<Held<T>, CoordinatorError> {
        self.await_load(deadline).await;
        self.run_now(operation)
    }

    pub fn run_now<T>(
        &self,
        operation: impl FnOnce(&mut M, &mut Step<M>) -> T,
    ) -> Result<Held<T>, CoordinatorError> {
        self.step(|loaded, step| operation(&mut loaded.machine, step))
    }

    /// A marker that is refused has changed nothing, so the machine stays.
    pub fn mark(
        &self,
        ending: &Ending,
        epoch: Option<LeaderEpoch>,
    ) -> Result<Written, PartitionError> {
        let mut state = self.state.lock();
        let current = |it: &&mut Loaded<M>| epoch.is_none_or(|epoch| epoch == it.applied.epoch);
        let loaded = state.as_mut().ok().filter(current).ok_or(PartitionError::NotOwner)?;
        let is_new;
        (loaded.applied, is_new) = self.partition.mark(ending, Some(loaded.applied.epoch))?;
        if is_new {
            loaded.machine.apply_marker(ending.marker, ending.author.id);
            self.written.notify_one();
        }
        Ok(loaded.applied)
    }

    /// Like [`Shard::run`], for an operation whose reply goes to `waiter`.
    pub async fn ask(
        &self,
        deadline: Instant,
        waiter: Waiter<M>,
        operation: impl FnOnce(&mut M, Ticket, &mut Step<M>),
    ) -> Result<(), CoordinatorError> {
        self.await_load(deadline).await;
        let asked = self.step(|loaded, step| {
            loaded.tickets += 1;
            loaded.waiters.insert(Ticket(loaded.tickets), waiter);
            operation(&mut loaded.machine, Ticket(loaded.tickets), step);
        });
        asked.map(drop)
    }

    pub fn on_metadata(&self) {
        self.step_unasked(|loaded, step| loaded.machine.on_metadata(step));
    }

    /// `None` unless the shard is loaded.
    pub fn glance<T>(&self, read: impl FnOnce(&M, &Image) -> T) -> Option<T> {
        self.step_unasked(|loaded, step| read(&loaded.machine, step.image))
    }

    /// Follows the partition's ownership for as long as the coordinator lives.
    pub async fn drive(self: Arc<Self>, blank: impl Fn() -> M + Clone, attendant: Attendant<M>) {
        let mut ownership = self.partition.ownership();
        loop {
            let epoch = *ownership.borrow_and_update();
            if let Some(epoch) = epoch {
                tokio::select! {
                    () = self.serve(epoch, blank.clone(), &attendant) => {}
                    _ = ownership.changed() => continue,
                }
            } else {
                self.replace(Err(CoordinatorError::NotOwner));
            }
            ownership.changed().await.expect("this holds the partition");
        }
    }

    /// Returns only if the log cannot be loaded, which no retry would change.
    async fn serve(
        self: &Arc<Self>,
        epoch: LeaderEpoch,
        blank: impl Fn() -> M,
        attend: &Attendant<M>,
    ) {
        // A partition hears of a change before the image does. The records may name a topic that
        // came with the same change, which the machine would take for deleted.
        let key = self.partition.key();
        let shown = |image: &Image| {
            (image.topic_by_id(key.topic)?.placement(key.index)?.epoch >= epoch).then_some(())
        };
        loop {
            self.replace(Err(CoordinatorError::Loading));
            self.metadata.wait_for(shown).await;
            let (jobs, queue) = mpsc::unbounded_channel();
            match self.load(epoch, blank(), jobs).await {
                Ok(loaded) => {
                    self.replace(Ok(loaded));
                    self.on_metadata();
                    let tenure = Tenure { shard: self.clone(), index: key.index, epoch };
                    tokio::select! {
                        () = attend(tenure) => {}
                        () = self.run_timers() => {}
                        () = self.run_jobs(queue) => {}
                    }
                }
                Err(error) => {
                    tracing::error!("cannot load {}: {error}", self.partition);
                    self.replace(Err(CoordinatorError::Unavailable));
                    if matches!(error, LoadError::Record(..)) || self.partition.is_offline() {
                        return;
                    }
                }
            }
            sleep(RELOAD_DELAY).await;
        }
    }

    async fn load(
        &self,
        epoch: LeaderEpoch,
        mut machine: M,
        jobs: mpsc::UnboundedSender<Job<M>>,
    ) -> Result<Loaded<M>, LoadError> {
        let applied = records::log_end(&self.partition, epoch)?;
        if applied.at.end > applied.at.base {
            let partition = self.partition.clone();
            machine = blocking(move || records::replay(&partition, machine)).await?;
        }
        machine.on_loaded(now());
        Ok(Loaded { machine, applied, waiters: HashMap::new(), tickets: 0, jobs, alarm: None })
    }

    /// Returns when the machine has been dropped.
    async fn run_timers(&self) {
        while let Some(alarm) = self.step_unasked(Loaded::ring) {
            match alarm {
                Some(at) => drop(timeout_at(at.into(), self.stirred.notified()).await),
                None => self.stirred.notified().await,
            }
        }
    }

    /// Likewise. The next machine is loaded only afterwards, so it gets no result of this one's.
    async fn run_jobs(&self, mut queue: mpsc::UnboundedReceiver<Job<M>>) {
        while let Some(job) = queue.recv().await {
            let turn = JOB_TURNS.acquire().await.expect("it is never closed");
            let (sequel, _) = blocking(move || (job(), turn)).await;
            self.step_unasked(|loaded, step| sequel(&mut loaded.machine, step));
        }
    }

    async fn await_load(&self, deadline: Instant) {
        loop {
            let replaced = self.replaced.notified();
            let loading = matches!(*self.state.lock(), Err(CoordinatorError::Loading));
            if !loading || timeout_at(deadline, replaced).await.is_err() {
                return;
            }
        }
    }

    /// Runs an operation, appends its records, and passes on the replies that it settled.
    fn step<T>(
        &self,
        operation: impl FnOnce(&mut Loaded<M>, &mut Step<M>) -> T,
    ) -> Result<Held<T>, CoordinatorError> {
        let mut state = self.state.lock();
        let loaded = state.as_mut().map_err(|error| *error)?;
        let image = self.metadata.image();
        let mut step = Step::at(now(), &image);
        let result = operation(loaded, &mut step);
        let Step { now, records, replies, jobs, transaction, .. } = step;
        drop(image);
        let epoch = loaded.applied.epoch;
        match records::append(&self.partition, epoch, &records, transaction, now.wall) {
            Ok(None) => {}
            Ok(Some(written)) => {
                loaded.applied = written;
                self.written.notify_one();
            }
            Err(error) => {
                tracing::warn!("cannot append to {}, so it is unloaded: {error}", self.partition);
                metrics::counter!("sluicegate_coordinator_failed_appends_total").increment(1);
                *state = Err(CoordinatorError::Loading);
                self.stirred.notify_one();
                return Err(CoordinatorError::NotOwner);
            }
        }
        for (ticket, reply) in replies {
            let waiter = loaded.waiters.remove(&ticket).expect("a ticket is answered once");
            // Its client may have gone.
            drop(waiter.send(self.hold(reply, loaded.applied)));
        }
        for job in jobs {
            // The shard's task may have gone.
            drop(loaded.jobs.send(job));
        }
        let deadline = loaded.machine.next_deadline();
        if deadline.is_some_and(|at| loaded.alarm.is_none_or(|alarm| at < alarm)) {
            loaded.alarm = deadline;
            self.stirred.notify_one();
        }
        Ok(self.hold(result, loaded.applied))
    }

    /// A step whose result no client sees. `None` if the shard is not loaded, or no longer.
    fn step_unasked<T>(
        &self,
        operation: impl FnOnce(&mut Loaded<M>, &mut Step<M>) -> T,
    ) -> Option<T> {
        self.step(operation).ok().map(|held| held.result)
    }

    fn hold<T>(&self, result: T, until: Written) -> Held<T> {
        Held { result, partition: self.partition.clone(), until }
    }

    fn replace(&self, state: Result<Loaded<M>, CoordinatorError>) {
        *self.state.lock() = state;
        self.replaced.notify_waiters();
    }
}

impl<M: Machine> Loaded<M> {
    /// Does what is due, and gives the next alarm.
    fn ring(&mut self, step: &mut Step<M>) -> Option<std::time::Instant> {
        if self.machine.next_deadline().is_some_and(|at| at <= step.now.instant) {
            self.machine.on_deadline(step);
        }
        self.alarm = self.machine.next_deadline();
        self.alarm
    }
}

fn now() -> Now {
    Now { instant: Instant::now().into_std(), wall: Timestamp::now() }
}
