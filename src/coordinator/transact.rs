//! A machine as part of a producer's transaction: records that count only once a marker follows.
//!
//! Both go through the shard's lock, so the machine meets them in the log's order.

use tokio::time::Instant;

use super::machine::{Machine, Step};
use super::{COMMIT_PATIENCE, Coordinator, CoordinatorError, LOAD_PATIENCE};
use crate::log::Ending;
use crate::partition::{Clearance, Partition, PartitionError, Written};
use crate::types::{Author, LeaderEpoch, PartitionIndex};

impl<M: Machine> Coordinator<M> {
    pub fn partition(&self, key: &str) -> &Partition {
        &self.shard(key).partition
    }

    /// Like [`Coordinator::run`], for an operation that applies its records with
    /// [`Machine::apply_pending`]. It is not run if the partition would refuse them.
    pub async fn run_in_transaction<T>(
        &self,
        key: &str,
        (author, clearance): (Author, Clearance),
        operation: impl FnOnce(&mut M, &mut Step<M>) -> T,
    ) -> Result<Result<T, PartitionError>, CoordinatorError> {
        let shard = self.shard(key);
        let checked = |machine: &mut M, step: &mut Step<M>| {
            shard.partition.check_clearance(author, clearance)?;
            step.transaction = Some((author, clearance));
            Ok(operation(machine, step))
        };
        let held = shard.run(Instant::now() + LOAD_PATIENCE, checked).await?;
        held.release(Instant::now() + COMMIT_PATIENCE).await
    }

    /// As [`Partition::mark`]. A shard that is not loaded counts as one that is not owned.
    pub fn mark(
        &self,
        index: PartitionIndex,
        ending: &Ending,
        epoch: Option<LeaderEpoch>,
    ) -> Result<Written, PartitionError> {
        self.shards[index.0 as usize].mark(ending, epoch)
    }
}
