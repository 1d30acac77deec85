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

use tokio::net::TcpListener;
use tokio::sync::{Notify, Semaphore};
use tokio::task::{AbortHandle, JoinSet};

use self::rate::Rate;
use crate::config::SiteConfig;
use crate::metadata::{Distance, Metadata, Traffic};
use crate::net::{Credentials, serve_peers};
use crate::partition::Partitions;
use crate::types::{InstanceId, blocking};

/// How many logs are cut at once. The other blocking threads are left to readers.
const CHORES: usize = 4;

/// What the tasks of replication share.
struct Replication {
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

/// Replicates until the future is dropped.
pub async fn run(
    config: SiteConfig,
    port: TcpListener,
    credentials: Credentials,
    metadata: Arc<Metadata>,
    partitions: Arc<Partitions>,
) {
    let shared = Arc::new(Replication {
        config,
        credentials: Arc::new(credentials),
        metadata,
        partitions,
        proposed: Notify::new(),
        send_rate: Rate::default(),
        take_rate: Rate::default(),
        chores: Semaphore::new(CHORES),
        sent_bytes: Traffic::named("sluicegate_replica_sent_bytes_total"),
        taken_bytes: Traffic::named("sluicegate_replica_taken_bytes_total"),
    });
    let supplying = shared.clone();
    let supply = move |peer, channel| supplier::run(supplying.clone(), peer, channel);
    let mut tasks = JoinSet::new();
    tasks.spawn(serve_peers(port, shared.credentials.clone(), supply));
    tasks.spawn(keeper::run(shared.clone()));

    let mut fetchers = HashMap::<InstanceId, AbortHandle>::new();
    let mut changes = shared.metadata.changes();
    loop {
        let mut others: Vec<_> = shared.metadata.image().instances().keys().copied().collect();
        others.retain(|id| *id != shared.metadata.here());
        fetchers.extract_if(|id, _| !others.contains(id)).for_each(|(_, task)| task.abort());
        for id in others {
            fetchers.entry(id).or_insert_with(|| tasks.spawn(fetcher::run(shared.clone(), id)));
        }
        while tasks.try_join_next().is_some() {}
        changes.changed().await.expect("this holds the sender");
    }
}

impl Replication {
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
