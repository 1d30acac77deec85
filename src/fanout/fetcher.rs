//! Fetches from one instance of the primary, for every selected partition that it owns.
//!
//! An answer has limited room and is filled in the order asked, so a partition that was served
//! goes to the back of the queue: a backlog on one cannot starve the others.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::Fanout;
use super::cursor::{Extent, MOVE_PAUSE, Position};
use super::feed::Feed;
use super::primary::{Fetched, Primary, PrimaryError, SourcePartition};
use super::trouble::Trouble;
use crate::types::{Address, PartitionIndex, TopicId, blocking};

/// A partition of the primary, and the mirror's partition that it feeds.
#[derive(Clone)]
pub struct Assignment {
    pub source: SourcePartition,
    pub feed: Arc<Feed>,
}

struct Fetcher {
    fanout: Arc<Fanout>,
    address: Address,
    assigned: watch::Receiver<Vec<Assignment>>,
    queue: Vec<Assignment>,
    /// Whether the log's last word on this instance is a failure.
    failing: bool,
}

/// Runs until the sender of `assigned` is dropped.
pub async fn run(
    fanout: Arc<Fanout>,
    address: Address,
    mut assigned: watch::Receiver<Vec<Assignment>>,
) {
    assigned.mark_changed();
    let mut fetcher = Fetcher { fanout, address, assigned, queue: Vec::new(), failing: false };
    while fetcher.refresh_queue() {
        if let Err(error) = fetcher.fetch_until_failure().await {
            fetcher.on_failure(&error);
            sleep(fetcher.fanout.config.connection.retry_delay).await;
        }
    }
}

impl Assignment {
    fn key(&self) -> (TopicId, PartitionIndex) {
        (self.source.topic, self.source.index)
    }
}

impl PartialEq for Assignment {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source && Arc::ptr_eq(&self.feed, &other.feed)
    }
}

impl Fetcher {
    /// Takes on a changed assignment: new partitions first, the rest in the order that they had.
    /// False once there is no more to do.
    fn refresh_queue(&mut self) -> bool {
        let Ok(changed) = self.assigned.has_changed() else { return false };
        if changed {
            let places: HashMap<_, _> = self.queue.iter().map(Assignment::key).zip(0..).collect();
            self.queue = self.assigned.borrow_and_update().clone();
            self.queue.sort_by_cached_key(|assignment| places.get(&assignment.key()).copied());
        }
        true
    }

    async fn fetch_until_failure(&mut self) -> Result<(), PrimaryError> {
        let mut primary = None;
        while self.refresh_queue() {
            let now = Instant::now();
            let due = self.queue.iter().filter_map(|it| Some((it, it.feed.next(now)?)));
            let due: Vec<_> = due.collect();
            if due.is_empty() {
                if timeout(MOVE_PAUSE, self.assigned.changed()).await.is_ok() {
                    self.assigned.mark_changed();
                }
                continue;
            }
            let primary = match &mut primary {
                Some(primary) => primary,
                None => primary.insert(Primary::connect(&self.address, &self.fanout.client).await?),
            };
            let served = self.fetch(primary, &due).await?;
            self.queue.sort_by_key(|assignment| served.contains(&assignment.key()));
            if std::mem::take(&mut self.failing) {
                let (fanout, address) = (&self.fanout.config.name, self.address.to_string());
                tracing::info!("fan-out {fanout}: fetching from {address:?} again");
            }
        }
        Ok(())
    }

    /// One fetch and all that follows from it. Returns the partitions that got batches.
    async fn fetch(
        &self,
        primary: &mut Primary,
        due: &[(&Assignment, Position)],
    ) -> Result<HashSet<(TopicId, PartitionIndex)>, PrimaryError> {
        let wanted: Vec<_> = due.iter().map(|(it, position)| (&it.source, *position)).collect();
        let (mut served, mut received, mut out_of_range) = (HashSet::new(), Vec::new(), Vec::new());
        for (&(assignment, asked), fetched) in due.iter().zip(primary.fetch(&wanted).await?) {
            let feed = &assignment.feed;
            match fetched {
                Fetched::Batches(batches, extent) => {
                    served.extend((!batches.is_empty()).then(|| assignment.key()));
                    received.push((feed.clone(), batches, extent));
                }
                Fetched::OutOfRange => out_of_range.push((assignment, asked)),
                Fetched::Diverging => {
                    feed.on_trouble(&Trouble::Truncated { mirror_end: asked.offset });
                }
                Fetched::Failed(error) => feed.on_error("Fetch", error),
            }
        }
        self.raise_epochs(&received).await;
        blocking(move || {
            received.iter().for_each(|(feed, batches, extent)| feed.on_batches(batches, *extent));
        })
        .await;
        let found = find_starts(primary, &out_of_range).await;
        self.record_divergence(due).await;
        found.map(|()| served)
    }

    /// The primary may grow past a mirror's end again, and a restart would then not notice.
    async fn record_divergence(&self, fetched: &[(&Assignment, Position)]) {
        let mut diverged: HashMap<TopicId, Vec<&Feed>> = HashMap::new();
        for feed in fetched.iter().map(|(it, _)| &it.feed).filter(|feed| feed.has_diverged()) {
            diverged.entry(feed.partition.topic().id).or_default().push(feed);
        }
        for (topic, feeds) in diverged {
            let indexes: Vec<_> = feeds.iter().map(|feed| feed.partition.index()).collect();
            if let Err(error) = self.fanout.metadata.mark_diverged(topic, &indexes).await {
                tracing::warn!("cannot record that topic {topic} has diverged: {error}");
            }
            feeds.iter().for_each(|feed| feed.announce_divergence());
        }
    }

    /// One change to the metadata for each topic, however many of its partitions need it.
    async fn raise_epochs(&self, received: &[(Arc<Feed>, Bytes, Extent)]) {
        let mut floors: HashMap<TopicId, Vec<_>> = HashMap::new();
        for (feed, batches, _) in received {
            if let Some(epoch) = feed.epoch_needed(batches) {
                let (topic, index) = (feed.partition.topic().id, feed.partition.index());
                floors.entry(topic).or_default().push((index, epoch));
            }
        }
        for (topic, floors) in floors {
            // If this fails, so does the append, and that is reported against the topic.
            if let Err(error) = self.fanout.metadata.raise_epochs(topic, &floors).await {
                tracing::debug!("cannot raise the owner epochs of topic {topic}: {error}");
            }
        }
    }

    fn on_failure(&mut self, error: &PrimaryError) {
        self.queue.iter().for_each(|it| it.feed.on_trouble(&Trouble::Unreachable));
        self.fanout.stale.notify_one();
        if !std::mem::replace(&mut self.failing, true) {
            let (fanout, address) = (&self.fanout.config.name, self.address.to_string());
            tracing::warn!("fan-out {fanout}: cannot fetch from {address:?}: {error}");
        }
    }
}

/// Only the primary's start tells a mirror that was overtaken from one that is ahead.
async fn find_starts(
    primary: &mut Primary,
    out_of_range: &[(&Assignment, Position)],
) -> Result<(), PrimaryError> {
    if out_of_range.is_empty() {
        return Ok(());
    }
    let partitions: Vec<_> = out_of_range.iter().map(|(it, _)| &it.source).collect();
    for ((assignment, asked), start) in out_of_range.iter().zip(primary.starts(&partitions).await?)
    {
        match start {
            Ok(start) => assignment.feed.on_out_of_range(*asked, start),
            Err(error) => assignment.feed.on_error("ListOffsets", error),
        }
    }
    Ok(())
}
