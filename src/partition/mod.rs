//! Partitions as this instance serves them: a log, who owns it, and how much of it is committed.
//!
//! A record is committed once every in-sync replica holds it, and the high watermark is the offset
//! after the last such record. Only committed records are acknowledged under `acks=all`, or read.
//!
//! [`replica`] and [`owner`] hold the rules of replication; the rest applies them to a log.

mod committed;
mod copy;
mod error;
mod handover;
mod hosted;
mod lead;
mod news;
mod owner;
mod read;
mod replica;
mod state;
#[cfg(test)]
mod tests;
mod transact;
mod upkeep;
mod write;

pub use error::PartitionError;
pub use hosted::{HostedTopic, Partitions, is_log_of, partition_of};
pub use news::News;
pub use owner::{Asker, Change, Proposal};
pub use read::{Isolation, Lookup};
#[cfg(test)]
pub use replica::{Duty, History, Repair, Replica};
pub use replica::{Position, Verdict};
pub use state::{Marks, Partition, Source};
pub use transact::Clearance;
pub use upkeep::{keep_up, remove_deleted};
pub use write::{Acks, Written};
