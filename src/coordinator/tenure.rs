//! Lets a driver act on what a machine has decided, for as long as that machine is loaded.

use std::pin::Pin;
use std::sync::Arc;

use super::machine::{Machine, Step};
use super::shard::Shard;
use crate::types::{LeaderEpoch, Offset, PartitionIndex};

/// Started after each load. Its future is dropped before the next load.
pub type Attendant<M> =
    Arc<dyn Fn(Tenure<M>) -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

pub struct Tenure<M: Machine> {
    pub(super) shard: Arc<Shard<M>>,
    pub index: PartitionIndex,
    pub epoch: LeaderEpoch,
}

impl<M: Machine> Tenure<M> {
    /// Runs an operation whose result may rest on what is not committed yet. Gives the offset at
    /// which it will be, or None once the machine has been dropped.
    pub fn run<T>(&self, operation: impl FnOnce(&mut M, &mut Step<M>) -> T) -> Option<(T, Offset)> {
        self.shard.run_now(operation).ok().map(|held| (held.result, held.until.at.end))
    }

    /// Returns when an operation has written records since the last return.
    pub async fn written(&self) {
        self.shard.written.notified().await;
    }

    /// Returns once the log is committed up to `end` under this epoch, which may be never.
    pub fn committed(&self, end: Offset) -> impl Future<Output = ()> + use<M> {
        let (partition, epoch) = (self.shard.partition.clone(), self.epoch);
        async move { partition.reaches(end, epoch).await }
    }
}
