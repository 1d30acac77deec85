//! Why a partition did not do what it was asked.

use crate::log::LogError;
use crate::types::ClusterId;

#[derive(Clone, Debug, thiserror::Error)]
pub enum PartitionError {
    /// After an append, this means that its fate is unknown.
    #[error("this instance does not own the partition")]
    NotOwner,
    #[error("the partition has a newer owner epoch")]
    StaleEpoch,
    #[error("this instance has not heard of that owner epoch yet")]
    UnknownEpoch,
    #[error("the topic is a read-only mirror, kept by the link {link}; use its primary at {url}")]
    Mirror { link: String, url: String },
    #[error("the topic is read-only, since the site with cluster id {:?} has taken it over", .0.0)]
    Sealed(ClusterId),
    #[error("fewer replicas are in sync than min.insync.replicas asks for")]
    TooFewReplicas,
    /// The batch is in the log, and may yet be committed.
    #[error("the in-sync replicas became fewer than min.insync.replicas asks for")]
    TooFewToCommit,
    #[error("the new owner does not know yet how much is committed")]
    EndUnknown,
    #[error("the instance's disk is full, or has less free than flow.min_free_disk")]
    LowDisk,
    #[error("the batch is larger than the topic's segment.bytes")]
    LargerThanSegment,
    #[error("the topic's cleanup.policy does not include delete")]
    KeepsRecords,
    #[error(transparent)]
    Log(#[from] LogError),
}
