//! The secondary's side of links: it is a careful Kafka client of its primary.
//!
//! Each fan-out has one [`discovery`] task, which polls the primary and makes mirrors as [`plan`]
//! decides, and one [`fetcher`] for each instance of the primary that owns a selected partition.
//! A mirror takes batches only from its origin, and only at their own offsets. Whatever would
//! break that stops the topic and is reported; no data is changed to make it fit.

mod cursor;
mod discovery;
mod feed;
mod fetcher;
mod plan;
mod primary;
mod report;
mod topic;
mod trouble;

use std::sync::Arc;

use crate::config::FanoutConfig;
use crate::metadata::Metadata;
use crate::net::ClientSettings;
use crate::partition::Partitions;

/// What the tasks of one fan-out share.
struct Fanout {
    config: FanoutConfig,
    client: ClientSettings,
    metadata: Arc<Metadata>,
    partitions: Arc<Partitions>,
    /// Brings the next poll forward, when a fetcher finds the last one out of date.
    stale: tokio::sync::Notify,
}

/// Keeps one fan-out's mirrors until the future is dropped.
pub async fn run(
    config: FanoutConfig,
    client: ClientSettings,
    metadata: Arc<Metadata>,
    partitions: Arc<Partitions>,
) {
    let fanout = Fanout { config, client, metadata, partitions, stale: Default::default() };
    discovery::Discovery::new(Arc::new(fanout)).run().await;
}
