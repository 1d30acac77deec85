//! Copies partitions between the instances of a site, over the peer port.
//!
//! Each instance keeps one connection to each other, and on it follows every partition that the
//! other owns. The rules are Kafka's, and live in `partition`. The messages are our own, so that a
//! round costs what has changed rather than what is followed.

mod fetcher;
mod keeper;
mod message;
mod rate;
#[cfg(test)]
mod simulation;
mod supplier;

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{Notify, Semaphore};
use tokio::task::{AbortHandle, JoinSet};

use self::rate::Rate;
use crate::config::SiteConfig;
use crate::metadata::{Distance, Metadata, Traffic};
use crate::net::{Channel, Credentials, Peer};
use crate::partition::Partitions;
use crate::types::{InstanceId, blocking};

/// How many logs are cut at once. The other blocking threads are left to readers.
const CHORES: usize = 4;

/// What the tasks of replication share.
pub struct Replication {
    config: SiteConfig,
    credentials: Arc<Credentials>,
    metadata: Arc<Metadata>,
    partitions: Arc<Partitions>,
    /// Tells the keeper that a follower has caught up.
    proposed: Notify,
    /// Of the bytes for replicas that a move is adding.
    send_rate: Rate,
    take_rate: Rate,
    chores: Semaphore,
    sent_bytes: Traffic,
    taken_bytes: Traffic,
}

impl Replication {
    pub fn new(
        config: SiteConfig,
        credentials: Arc<Credentials>,
        metadata: Arc<Metadata>,
        partitions: Arc<Partitions>,
    ) -> Arc<Self> {
        Arc::new(Self {
            config,
            credentials,
            metadata,
            partitions,
            proposed: Notify::new(),
            send_rate: Rate::default(),
            take_rate: Rate::default(),
            chores: Semaphore::new(CHORES),
            sent_bytes: Traffic::named("sluicegate_replica_sent_bytes_total"),
            taken_bytes: Traffic::named("sluicegate_replica_taken_bytes_total"),
        })
    }

    /// Follows the other instances until the future is dropped.
    pub async fn run(self: Arc<Self>) {
        let mut tasks = JoinSet::new();
        tasks.spawn(keeper::run(self.clone()));

        let mut fetchers = HashMap::<InstanceId, AbortHandle>::new();
        let mut changes = self.metadata.changes();
        loop {
            let mut others: Vec<_> = self.metadata.image().instances().keys().copied().collect();
            others.retain(|id| *id != self.metadata.here());
            fetchers.extract_if(|id, _| !others.contains(id)).for_each(|(_, task)| task.abort());
            for id in others {
                fetchers.entry(id).or_insert_with(|| tasks.spawn(fetcher::run(self.clone(), id)));
            }
            while tasks.try_join_next().is_some() {}
            changes.changed().await.expect("this holds the sender");
        }
    }

    /// Answers a follower until its connection ends.
    pub async fn supply(self: Arc<Self>, peer: Peer, channel: Channel) {
        supplier::run(self, peer, channel).await;
    }

    fn distance_to(&self, peer: InstanceId) -> Distance {
        let image = self.metadata.image();
        self.metadata.distance_to(&image, image.rack_of(peer))
    }

    /// Runs slow work on a log, when its turn comes.
    async fn chore(self: Arc<Self>, work: impl FnOnce() + Send + 'static) {
        let _turn = self.chores.acquire().await;
        blocking(work).await;
    }
}
