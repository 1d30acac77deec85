//! Runs a state machine on each partition of an internal topic that this instance owns.
//!
//! An operation runs at once on the caller's thread, against state that may be ahead of the high
//! watermark. Its result is held until everything that it could have seen is committed, under the
//! epoch at which the shard was loaded. So operations overlap their commits, and no answer shows
//! state that could yet be lost.

pub mod fields;
mod machine;
mod records;
mod shard;
mod tenure;
#[cfg(test)]
mod tests;
mod transact;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::Instant;

#[cfg(test)]
pub use self::machine::Job;
pub use self::machine::{Machine, Now, Step, Stored, Ticket, Unreadable};
use self::shard::{Held, Shard};
pub use self::tenure::{Attendant, Tenure};
use crate::metadata::{Image, Layout, Metadata, NewTopic};
use crate::partition::HostedTopic;
use crate::types::{InstanceId, LeaderEpoch, PartitionIndex};

/// As in Kafka, so that a key lands on the same partition of both.
const SHARDS: i32 = 50;
/// A shard replays its partition when it loads, and the last segment is never compacted.
const SEGMENT_BYTES: u64 = 16 << 20;

/// Most loads end sooner than a client would retry.
const LOAD_PATIENCE: Duration = Duration::from_secs(1);
/// Kafka's `offsets.commit.timeout.ms`.
const COMMIT_PATIENCE: Duration = Duration::from_secs(5);

/// Why an operation has no result. All three tell a client to try again; after the first two, the
/// operation may have taken effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CoordinatorError {
    NotOwner,
    Unavailable,
    Loading,
}

/// Dropping it stops its tasks.
pub struct Coordinator<M: Machine> {
    shards: Vec<Arc<Shard<M>>>,
    _tasks: JoinSet<()>,
}

impl<M: Machine> Coordinator<M> {
    /// Shards load in the background, each into a machine from `blank`.
    pub fn start(
        topic: &HostedTopic,
        metadata: &Arc<Metadata>,
        blank: impl Fn() -> M + Clone + Send + 'static,
        attendant: Attendant<M>,
    ) -> Self {
        let shards: Vec<_> =
            topic.partitions.iter().map(|it| Shard::new(it.clone(), metadata.clone())).collect();
        let mut tasks = JoinSet::new();
        for shard in &shards {
            tasks.spawn(shard.clone().drive(blank.clone(), attendant.clone()));
        }
        tasks.spawn(follow_metadata(shards.clone(), metadata.clone()));
        Self { shards, _tasks: tasks }
    }

    /// The partition of the internal topic that holds `key`.
    pub fn partition_of(&self, key: &str) -> PartitionIndex {
        PartitionIndex(shard_index(key, self.shards.len()) as i32)
    }

    /// The instance that coordinates `key`, if any does.
    pub fn owner_of(&self, key: &str) -> Option<InstanceId> {
        let partition = &self.shard(key).partition;
        partition.topic().placement(partition.index())?.owner
    }

    /// Runs an operation on the shard that holds `key`. It must be quick.
    pub async fn run<T>(
        &self,
        key: &str,
        operation: impl FnOnce(&mut M, &mut Step<M>) -> T,
    ) -> Result<T, CoordinatorError> {
        self.run_under_epoch(key, operation).await.map(|(result, _)| result)
    }

    /// The same, with the epoch that the shard was loaded for.
    pub async fn run_under_epoch<T>(
        &self,
        key: &str,
        operation: impl FnOnce(&mut M, &mut Step<M>) -> T,
    ) -> Result<(T, LeaderEpoch), CoordinatorError> {
        let held = self.shard(key).run(Instant::now() + LOAD_PATIENCE, operation).await?;
        let epoch = held.until.epoch;
        Ok((held.release(Instant::now() + COMMIT_PATIENCE).await?, epoch))
    }

    /// Runs an operation that is answered through a ticket, perhaps by a later operation.
    pub async fn ask(
        &self,
        key: &str,
        operation: impl FnOnce(&mut M, Ticket, &mut Step<M>),
    ) -> Result<M::Reply, CoordinatorError> {
        let (waiter, reply) = oneshot::channel();
        self.shard(key).ask(Instant::now() + LOAD_PATIENCE, waiter, operation).await?;
        let held = reply.await.map_err(|_| CoordinatorError::NotOwner)?;
        held.release(Instant::now() + COMMIT_PATIENCE).await
    }

    /// Runs an operation for each of `items`, on the shard of its key. Their commits overlap.
    pub async fn run_each<I, T>(
        &self,
        items: &[I],
        key: impl Fn(&I) -> &str,
        mut operation: impl FnMut(&I, &mut M, &mut Step<M>) -> T,
    ) -> Vec<Result<T, CoordinatorError>> {
        let (deadline, mut held) = (Instant::now() + LOAD_PATIENCE, Vec::new());
        for item in items {
            let shard = self.shard(key(item));
            held.push(shard.run(deadline, |machine, step| operation(item, machine, step)).await);
            tokio::task::consume_budget().await;
        }
        release_all(held).await
    }

    /// Reads every shard that this instance owns.
    pub async fn read_all<T>(&self, read: impl Fn(&M) -> T) -> Result<Vec<T>, CoordinatorError> {
        let (deadline, mut held) = (Instant::now() + LOAD_PATIENCE, Vec::new());
        for shard in &self.shards {
            held.push(shard.run(deadline, |machine, _| read(machine)).await);
        }
        let results = release_all(held).await.into_iter();
        results.filter(|result| !matches!(result, Err(CoordinatorError::NotOwner))).collect()
    }

    /// Runs an operation on every shard that this instance owns. Gives those on which it held.
    pub async fn run_all(
        &self,
        operation: impl Fn(&mut M, &mut Step<M>),
    ) -> impl Iterator<Item = PartitionIndex> {
        let (deadline, mut held) = (Instant::now() + LOAD_PATIENCE, Vec::new());
        for shard in &self.shards {
            held.push(shard.run(deadline, &operation).await);
        }
        let results = release_all(held).await.into_iter().zip(0..);
        results.filter_map(|(result, index)| result.ok().map(|()| PartitionIndex(index)))
    }

    /// Reads the shards that are loaded, without waiting. It may show what is not yet committed.
    pub fn glance_at_all<T>(&self, mut read: impl FnMut(&M, &Image) -> T) -> Vec<T> {
        self.shards.iter().filter_map(|shard| shard.glance(&mut read)).collect()
    }

    fn shard(&self, key: &str) -> &Shard<M> {
        &self.shards[shard_index(key, self.shards.len())]
    }
}

/// The topic for a coordinator. `compression` is what Kafka shows for its own.
pub fn internal_topic(name: &str, compression: &str) -> NewTopic {
    let overrides = [
        ("cleanup.policy", "compact".to_owned()),
        ("compression.type", compression.to_owned()),
        ("segment.bytes", SEGMENT_BYTES.to_string()),
    ];
    NewTopic {
        layout: Layout::Counts { partitions: Some(SHARDS), replicas: None },
        overrides: overrides.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
        ..NewTopic::named(name)
    }
}

async fn release_all<T>(
    held: Vec<Result<Held<T>, CoordinatorError>>,
) -> Vec<Result<T, CoordinatorError>> {
    let (deadline, mut results) = (Instant::now() + COMMIT_PATIENCE, Vec::new());
    for held in held {
        results.push(async { held?.release(deadline).await }.await);
    }
    results
}

async fn follow_metadata<M: Machine>(shards: Vec<Arc<Shard<M>>>, metadata: Arc<Metadata>) {
    let mut changes = metadata.changes();
    loop {
        shards.iter().for_each(|shard| shard.on_metadata());
        changes.changed().await.expect("this holds the sender");
    }
}

/// Kafka's choice, from Java's `String.hashCode`, so that its tools look in the right partition.
fn shard_index(key: &str, shards: usize) -> usize {
    let mix = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
    key.encode_utf16().fold(0, mix).checked_abs().unwrap_or(0) as usize % shards
}
