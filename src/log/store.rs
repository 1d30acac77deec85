//! All the logs of one data directory.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::SetOnce;

use super::durability::{
    Entry, Generation, Inbox, Journal, Revision, Syncer, checkpoint, recovery,
};
use super::error::{LogError, StoreError};
use super::files::OpenFiles;
use super::segment::Segment;
use super::space::Space;
use super::state::{Log, LogName};
use crate::disk::{Disk, DiskError, Doing, if_present, is_for_want_of_room};
use crate::types::Seldom;

#[derive(Clone, Copy, Debug)]
pub struct StoreOptions {
    /// How long appends are gathered before they are synced. None syncs at once.
    pub sync_delay: Option<Duration>,
    pub max_open_files: usize,
}

pub struct LogStore {
    shared: Arc<Shared>,
    syncer: Mutex<Option<Syncer>>,
}

/// What the logs and the syncing threads have in common.
pub(super) struct Shared {
    pub disk: Arc<dyn Disk>,
    pub dir: PathBuf,
    pub logs_dir: PathBuf,
    pub files: Arc<OpenFiles>,
    pub inbox: Inbox,
    logs: Mutex<HashMap<LogName, Arc<Log>>>,
    last_revision: AtomicU64,
    /// Counts appends, and the logs that were found damaged.
    pub events: AtomicU64,
    /// Dropped segments that a response may still be sending from.
    discarded: Mutex<Vec<Segment>>,
    failure: SetOnce<String>,
    pub space: Space,
    warning: Seldom,
}

impl LogStore {
    /// Recovers the logs in `dir`. One that is damaged is offline; the others serve.
    pub fn open(
        disk: Arc<dyn Disk>,
        dir: PathBuf,
        options: StoreOptions,
    ) -> Result<Self, StoreError> {
        let shared = Arc::new(Shared {
            files: OpenFiles::new(disk.clone(), options.max_open_files),
            disk,
            logs_dir: dir.join("logs"),
            dir,
            inbox: Inbox::default(),
            logs: Mutex::default(),
            last_revision: AtomicU64::new(0),
            events: AtomicU64::new(0),
            discarded: Mutex::default(),
            failure: SetOnce::new(),
            space: Space::default(),
            warning: Seldom::default(),
        });
        let store = Self { shared, syncer: Mutex::new(None) };
        let generation = recovery::recover(&store.shared)?;
        *store.syncer.lock() = Some(Syncer::start(&store.shared, generation, options.sync_delay)?);
        Ok(store)
    }

    /// It stands still for as long as no log is appended to or found damaged.
    pub fn events(&self) -> u64 {
        self.shared.events.load(Relaxed)
    }

    /// The log of this name. A new one touches the disk only with its first append.
    pub fn log(&self, name: LogName) -> Arc<Log> {
        self.shared.log(name)
    }

    pub fn names(&self) -> Vec<LogName> {
        self.shared.logs.lock().keys().cloned().collect()
    }

    /// Whether the log has a directory.
    pub fn is_on_disk(&self, name: &LogName) -> bool {
        !matches!(if_present(self.shared.disk.list(&self.shared.logs_dir.join(&*name.0))), Ok(None))
    }

    /// Removes logs and their files for good.
    pub fn remove(&self, names: &[LogName]) -> Result<(), LogError> {
        let store = &self.shared;
        for log in names.iter().filter_map(|name| store.logs.lock().remove(name)) {
            let _not_syncing = log.snapshot.lock();
            log.state.lock().stopped = Some(LogError::Closed);
            log.tell_watcher();
        }
        let revision = store.next_revision();
        let note = |name: &LogName| (name.clone(), revision, Entry::Removed, Arc::default());
        store.inbox.record(names.iter().map(note).collect())?;
        names.iter().try_for_each(|name| store.remove_dir(name))?;
        Ok(store.disk.sync_dir(&store.logs_dir).inspect_err(|error| store.disk_failed(error))?)
    }

    /// Closes idle files, and removes dropped ones that nobody reads any more.
    pub fn tidy(&self) {
        self.shared.discard(Vec::new());
        self.shared.files.close_idle();
    }

    pub fn space(&self) -> &Space {
        &self.shared.space
    }

    /// Waits for a failed sync. Nothing becomes durable after one.
    pub async fn failed(&self) -> StoreError {
        StoreError::SyncFailed(self.shared.failure.wait().await.clone())
    }

    /// Syncs everything, so that the next start has nothing to replay.
    pub fn close(&self) -> Result<(), StoreError> {
        let store = &self.shared;
        self.syncer.lock().take();
        if let Some(failure) = store.failure.get() {
            return Err(StoreError::SyncFailed(failure.clone()));
        }
        let generation = Generation::fresh();
        checkpoint::write(store, generation)?;
        Journal::start(&*store.disk, &store.dir, generation)?;
        Ok(())
    }
}

impl Drop for LogStore {
    fn drop(&mut self) {
        self.syncer.lock().take();
        // Each log holds the store in turn.
        self.shared.logs.lock().clear();
    }
}

impl Shared {
    pub fn log(self: &Arc<Self>, name: LogName) -> Arc<Log> {
        let new = |name: &LogName| Arc::new(Log::new(self, name.clone(), self.next_revision()));
        self.logs.lock().entry(name).or_insert_with_key(new).clone()
    }

    pub fn all_logs(&self) -> Vec<Arc<Log>> {
        self.logs.lock().values().cloned().collect()
    }

    pub fn remove_dir(&self, name: &LogName) -> Result<(), DiskError> {
        let dir = self.logs_dir.join(&*name.0);
        if_present(self.disk.remove_dir_all(&dir)).map(drop).doing("remove", &dir)
    }

    pub fn next_revision(&self) -> Revision {
        Revision(self.last_revision.fetch_add(1, Relaxed) + 1)
    }

    pub fn skip_revisions_to(&self, revision: Revision) {
        self.last_revision.fetch_max(revision.0, Relaxed);
    }

    /// Removes the files of these segments and of earlier ones, as soon as nobody reads them.
    pub fn discard(&self, segments: Vec<Segment>) {
        let mut discarded = self.discarded.lock();
        discarded.extend(segments);
        let unread: Vec<_> =
            discarded.extract_if(.., |it| Arc::strong_count(&it.data) == 1).collect();
        drop(discarded);
        for error in unread.iter().filter_map(|segment| segment.remove_files().err()) {
            tracing::warn!("{error}; the next start removes it");
        }
    }

    /// Reports an error, and stops the store if it was a sync's. One device holds every log and the
    /// journal, and the journal cannot be trimmed past bytes that a segment failed to take.
    pub fn disk_failed(&self, error: &DiskError) {
        metrics::counter!("sluicegate_storage_errors_total").increment(1);
        if is_for_want_of_room(error.kind()) {
            self.space.run_out();
        }
        if error.is_failed_sync() {
            self.fail(error);
        } else if self.warning.is_due() {
            tracing::warn!("{error}");
        }
    }

    pub fn fail(&self, cause: &dyn std::fmt::Display) {
        if self.failure.set(cause.to_string()).is_ok() {
            self.inbox.stop();
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.initialized()
    }
}
