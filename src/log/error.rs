//! What can go wrong with one log, and with the store as a whole.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::ledger::SequenceError;
use crate::disk::DiskError;
use crate::protocol::BatchError;
use crate::types::Offset;

#[derive(Clone, Debug, thiserror::Error)]
pub enum LogError {
    #[error("offset {0} is outside the log")]
    OutOfRange(Offset),
    #[error(transparent)]
    Sequence(#[from] SequenceError),
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error("a batch at offset {found} does not follow the log's end, {end}")]
    OutOfPlace { found: Offset, end: Offset },
    /// The log is offline from here on.
    #[error(transparent)]
    Damaged(Arc<Damage>),
    #[error("the log is closed")]
    Closed,
    #[error(transparent)]
    Disk(Arc<DiskError>),
}

/// Synced data that is no longer as it was written.
#[derive(Debug, thiserror::Error)]
#[error("{} is damaged at byte {position}: {what}", file.display())]
pub struct Damage {
    file: PathBuf,
    position: u64,
    what: String,
}

impl Damage {
    pub fn at(file: &Path, position: u64, what: impl fmt::Display) -> Self {
        Self { file: file.to_owned(), position, what: what.to_string() }
    }
}

impl From<Damage> for LogError {
    fn from(damage: Damage) -> Self {
        Self::Damaged(Arc::new(damage))
    }
}

impl From<DiskError> for LogError {
    fn from(error: DiskError) -> Self {
        Self::Disk(Arc::new(error))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("{0}; restore the data directory from a backup")]
    Damaged(#[from] Damage),
    #[error("{} has format {found}, which only a newer Sluicegate can read", file.display())]
    Newer { file: PathBuf, found: u32 },
    #[error("{} is missing; restore the data directory from a backup", .0.display())]
    Missing(PathBuf),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("{0}; a failed sync is never retried, so restart to recover from what is on disk")]
    SyncFailed(String),
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
}
