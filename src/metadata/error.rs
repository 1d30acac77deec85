//! Why the metadata could not be read or changed.

use super::store::Revision;
use crate::config::TopicConfigError;
use crate::types::InstanceId;

#[derive(Debug, thiserror::Error)]
pub enum MetadataError {
    #[error(transparent)]
    Refused(#[from] Refused),
    /// A change that was being made may or may not have happened.
    #[error("the metadata store failed: {0}")]
    Store(String),
    /// The same, but it may well work later.
    #[error("etcd cannot be reached: {0}")]
    Unavailable(String),
    #[error(
        "etcd holds nothing of this site, though this instance has been part of it; \
         check site.name and site.etcd; if etcd's data is lost, see `sluicegate site restore`"
    )]
    Emptied,
    #[error(
        "etcd has been restored to an older state: this instance has seen revision {seen} of the \
         site, and etcd knows of {found}; bring back etcd's newer data, or see `sluicegate site restore`"
    )]
    Older { seen: u64, found: u64 },
    #[error(
        "the metadata under {key:?} has format {found}, which only a newer Sluicegate can read"
    )]
    Newer { key: String, found: u32 },
    #[error("the metadata under {key:?} cannot be read: {cause}")]
    Unreadable { key: String, cause: String },
}

impl MetadataError {
    /// Only its own instance writes a mark, so it falls only when etcd is restored.
    pub fn check_mark(known: Option<Revision>, found: Option<Revision>) -> Result<(), Self> {
        match known.filter(|_| found < known) {
            Some(seen) => Err(Self::Older { seen: seen.0, found: found.unwrap_or_default().0 }),
            None => Ok(()),
        }
    }
}

/// A change that the site's rules forbid. Nothing was changed.
#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error("{0}")]
    Name(String),
    #[error("the topic already exists")]
    Exists,
    #[error("the topic does not exist")]
    Unknown,
    #[error("the topic holds the site's own state, and cannot be deleted or given more partitions")]
    Internal,
    #[error("{0}")]
    Partitions(String),
    #[error("{0}")]
    Replicas(String),
    #[error("{0}")]
    Assignment(String),
    #[error(transparent)]
    Config(#[from] TopicConfigError),
    #[error("{0}")]
    GroupConfig(String),
    #[error("{0}")]
    Limit(String),
    /// The topic is another site's to change.
    #[error("{0}")]
    Custody(String),
    #[error("the site has no instance {0}")]
    NoInstance(InstanceId),
    /// An instance cannot be removed.
    #[error("{0}")]
    Needed(String),
    /// What entitled this instance to the change no longer holds.
    #[error("the site has changed meanwhile")]
    Fenced,
}
