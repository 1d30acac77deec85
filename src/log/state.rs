//! One partition's log: its segments, its ledger, and the locks around them.

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::durability::{Progress, Revision, Snapshot};
use super::error::LogError;
use super::ledger::Ledger;
use super::segment::{Era, Segment};
use super::store::Shared;
use crate::types::{LeaderEpoch, Offset};

/// The name of a log's directory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LogName(pub Arc<str>);

impl fmt::Display for LogName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Told when more of a log is durable, when a cut is, and when the log stops serving.
pub trait Watcher: Send + Sync {
    fn log_changed(&self);
}

pub struct Log {
    pub(super) name: LogName,
    pub(super) dir: PathBuf,
    pub(super) store: Arc<Shared>,
    /// Never held across a sync or a read that may miss the page cache.
    pub(super) state: Mutex<State>,
    /// The latest snapshot. Whoever syncs the log's files holds this, and takes it before `state`.
    pub(super) snapshot: Mutex<Option<Snapshot>>,
    watcher: OnceLock<Weak<dyn Watcher>>,
}

pub(super) struct State {
    pub ledger: Ledger,
    /// In offset order. Only the last may be empty, and only the last is appended to.
    pub segments: Vec<Segment>,
    pub era: Era,
    /// Dropped from the log by a change that is not durable yet, so their files must stay.
    pub dropped: Vec<Segment>,
    pub progress: Progress,
    /// Why the log no longer serves.
    pub stopped: Option<LogError>,
    /// Whether that is because all its files were removed by hand.
    pub emptied: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub start: Offset,
    /// Everything below this survives a power cut.
    pub durable: Offset,
    /// The highest high watermark given to [`Log::last_stable`], within `start..=end`. A crash may
    /// lower it.
    pub committed: Offset,
    pub end: Offset,
}

impl Log {
    pub(super) fn new(store: &Arc<Shared>, name: LogName, revision: Revision) -> Self {
        let (ledger, progress) = (Ledger::default(), Progress::new(revision));
        Self {
            dir: store.logs_dir.join(&*name.0),
            name,
            store: store.clone(),
            state: Mutex::new(State {
                ledger,
                segments: Vec::new(),
                era: Era::default(),
                dropped: Vec::new(),
                progress,
                stopped: None,
                emptied: false,
            }),
            snapshot: Mutex::new(None),
            watcher: OnceLock::new(),
        }
    }

    pub fn watch(&self, watcher: Weak<dyn Watcher>) {
        assert!(self.watcher.set(watcher).is_ok(), "a log belongs to one partition");
    }

    /// Fails once the log is offline or closed.
    pub fn bounds(&self) -> Result<Bounds, LogError> {
        let State { ledger, progress, .. } = &*self.serving()?;
        let Ledger { start, committed, end, .. } = *ledger;
        Ok(Bounds { start, durable: progress.durable, committed, end })
    }

    /// The offset below which no transaction is undecided. Notes the watermark as committed.
    pub fn last_stable(&self, high_watermark: Offset) -> Offset {
        let State { ledger, progress, stopped, .. } = &mut *self.state.lock();
        let committed = high_watermark.min(ledger.end);
        // An offline log's snapshot must stay as it is, for a repair to bring the log back.
        if committed > ledger.committed && stopped.is_none() {
            (ledger.committed, progress.changed) = (committed, true);
        }
        ledger.transactions.last_stable(high_watermark).max(ledger.start.min(high_watermark))
    }

    pub fn is_low_on_space(&self) -> bool {
        self.store.space.is_low()
    }

    /// The bytes in all segments.
    pub fn size(&self) -> u64 {
        self.state.lock().segments.iter().map(Segment::size).sum()
    }

    /// Notes an election. If a crash loses the note, the epoch had no records and nothing is lost.
    pub fn begin_epoch(&self, epoch: LeaderEpoch) {
        self.state.lock().ledger.begin_epoch(epoch);
    }

    pub fn compacted_to(&self) -> Offset {
        self.state.lock().ledger.compacted_to
    }

    pub fn latest_epoch(&self) -> Option<LeaderEpoch> {
        self.state.lock().ledger.epochs.latest()
    }

    /// Unlike [`Log::latest_epoch`], never one in which nothing was written.
    pub fn epoch_of_last_record(&self) -> Option<LeaderEpoch> {
        let ledger = &self.state.lock().ledger;
        ledger.epochs.at(ledger.end + -1).filter(|_| ledger.start < ledger.end)
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.state.lock().ledger.epochs.at(offset)
    }

    /// The latest epoch that is not after `epoch`, and where it ends.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        let ledger = &self.state.lock().ledger;
        ledger.epochs.end_of(epoch, ledger.end)
    }

    pub(super) fn serving(&self) -> Result<MutexGuard<'_, State>, LogError> {
        let state = self.state.lock();
        state.stopped.clone().map_or(Ok(state), Err)
    }

    pub(super) fn tell_watcher(&self) {
        if let Some(watcher) = self.watcher.get().and_then(Weak::upgrade) {
            watcher.log_changed();
        }
    }

    /// Acts on an error that was met without `state` held, and gives the one to report.
    pub(super) fn suffer(&self, error: LogError) -> LogError {
        self.suffer_holding(self.state.lock(), error)
    }

    /// The same for a reader of `segment`. If that has left the log, its files may be gone, which
    /// says nothing about the log.
    pub(super) fn suffer_in(&self, segment: &Segment, error: LogError) -> LogError {
        let state = self.state.lock();
        let gone = state.segments.binary_search_by_key(&segment.id(), Segment::id).is_err();
        let vanished = match &error {
            LogError::Disk(cause) => cause.kind() == std::io::ErrorKind::NotFound,
            other => matches!(other, LogError::Damaged(_)),
        };
        if gone && vanished {
            return state.stopped.clone().unwrap_or(LogError::OutOfRange(segment.id().base));
        }
        self.suffer_holding(state, error)
    }

    fn suffer_holding(&self, mut state: MutexGuard<'_, State>, error: LogError) -> LogError {
        match &error {
            LogError::Damaged(damage) => {
                if let Some(earlier) = &state.stopped {
                    // A removed log's files vanish under its readers, which is no damage.
                    return earlier.clone();
                }
                state.stopped = Some(error.clone());
                drop(state);
                self.store.events.fetch_add(1, Relaxed);
                tracing::error!("partition {} is offline: {damage}", self.name);
                metrics::counter!("sluicegate_storage_damaged_logs_total").increment(1);
                self.tell_watcher();
            }
            LogError::Disk(cause) => {
                drop(state);
                self.store.disk_failed(cause);
            }
            _ => {}
        }
        error
    }
}
