//! Fetches from one instance of the primary, for every partition of one link's that it owns.
//!
//! An answer has limited room and is filled in the order asked, so a partition that was served
//! goes to the back of the queue: a backlog on one cannot starve the others.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::cursor::{Doubt, Extent, MOVE_PAUSE, Position};
use super::feed::{Feed, epoch_needed};
use super::primary::{Edge, Fetched, Primary, PrimaryError, SourcePartition};
use super::running::{Fanout, Link};
use super::status::LinkState;
use super::trouble::Trouble;
use crate::config::FanoutConfig;
use crate::metadata::Mirror;
use crate::types::{Address, PartitionIndex, TopicId, blocking};

/// The least and the most that one answer is asked to hold.
const PORTIONS: (usize, usize) = (64 << 10, 16 << 20);
/// On a slow line, portions are sized to take between these. Nothing is stored until one is whole.
const PORTION_TIMES: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(8));

/// How long the primary may hold a fetch, and so the longest that a new partition waits its turn.
pub fn long_poll(config: &FanoutConfig) -> Duration {
    (config.poll_interval / 2).clamp(Duration::from_millis(100), Duration::from_secs(10))
}

/// A partition of the primary, and the mirror's partition that it feeds.
#[derive(Clone)]
pub struct Assignment {
    pub source: SourcePartition,
    pub feed: Arc<Feed>,
}

/// How much to ask for at once.
pub struct Portion(usize);

struct Fetcher {
    fanout: Arc<Fanout>,
    link: Arc<Link>,
    address: Address,
    assigned: watch::Receiver<Vec<Assignment>>,
    queue: Vec<Assignment>,
    portion: Portion,
    /// Whether the log's last word on this instance is a failure.
    failing: bool,
}

/// Runs until the sender of `assigned` is dropped.
pub async fn run(
    fanout: Arc<Fanout>,
    link: Arc<Link>,
    address: Address,
    mut assigned: watch::Receiver<Vec<Assignment>>,
) {
    assigned.mark_changed();
    let (queue, portion) = Default::default();
    let mut fetcher = Fetcher { fanout, link, address, assigned, queue, portion, failing: false };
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
            if due.is_empty() || self.is_paused() {
                if timeout(MOVE_PAUSE, self.assigned.changed()).await.is_ok() {
                    self.assigned.mark_changed();
                }
                continue;
            }
            let primary = match &mut primary {
                Some(primary) => primary,
                None => primary.insert(self.fanout.connect(&self.address).await?),
            };
            let served = self.fetch(primary, &due).await?;
            self.portion.adapt(served.values().sum(), now.elapsed());
            self.queue.sort_by_key(|assignment| served.contains_key(&assignment.key()));
            if std::mem::take(&mut self.failing) {
                let (fanout, address) = (&self.fanout.config.name, self.address.to_string());
                tracing::info!("fan-out {fanout}: fetching from {address:?} again");
            }
        }
        Ok(())
    }

    /// One fetch and all that follows from it. Returns the bytes of the partitions that got any.
    async fn fetch(
        &self,
        primary: &mut Primary,
        due: &[(&Assignment, Position)],
    ) -> Result<HashMap<(TopicId, PartitionIndex), usize>, PrimaryError> {
        let wanted: Vec<_> = due.iter().map(|(it, position)| (&it.source, *position)).collect();
        let (mut served, mut received, mut out_of_range) = (HashMap::new(), Vec::new(), Vec::new());
        let answers =
            primary.fetch(&wanted, self.portion.bytes(), long_poll(&self.fanout.config)).await?;
        if self.is_paused() {
            return Ok(served);
        }
        for (&(assignment, asked), fetched) in due.iter().zip(answers) {
            let feed = &assignment.feed;
            match fetched {
                Fetched::Batches(batches, extent) => {
                    served.extend((!batches.is_empty()).then(|| (assignment.key(), batches.len())));
                    received.push((feed.clone(), asked, batches, extent));
                }
                Fetched::OutOfRange | Fetched::Diverging { .. }
                    if assignment.source.may_be_deposed_by(feed.latest_epoch()) =>
                {
                    feed.on_doubt(Doubt::Outdated)
                }
                Fetched::OutOfRange => out_of_range.push((assignment, asked)),
                Fetched::Diverging { end } if end <= asked.offset => feed.on_doubt(Doubt::Shorter),
                Fetched::Diverging { .. } => feed.on_doubt(Doubt::Different),
                Fetched::Failed(error) => feed.on_error("Fetch", error),
            }
        }
        self.raise_epochs(&received).await;
        blocking(move || {
            for (feed, asked, batches, extent) in received {
                feed.on_batches(asked, &batches, extent);
            }
        })
        .await;
        let found = find_starts(primary, &out_of_range).await;
        self.record_gaps(due).await;
        found.map(|()| served)
    }

    /// A gap that cannot be stored now is tried again after the next fetch.
    async fn record_gaps(&self, fetched: &[(&Assignment, Position)]) {
        for feed in fetched.iter().map(|(it, _)| &it.feed).filter(|it| !it.gaps.lock().is_empty()) {
            let (gaps, topic) = (feed.gaps.lock().clone(), feed.partition.topic());
            let note = |mirror: &mut Mirror| gaps.iter().for_each(|gap| mirror.note_gap(gap));
            if self.fanout.site.metadata.amend_mirror(topic.id, note).await.is_err() {
                continue;
            }
            feed.gaps.lock().retain(|gap| !gaps.contains(gap));
            for gap in gaps {
                tracing::warn!("link {}: {:?}: {gap}", self.link.name(), topic.name);
            }
        }
    }

    fn is_paused(&self) -> bool {
        self.link.state(&self.fanout.site.metadata.image()) == LinkState::Paused
    }

    /// One change to the metadata for each topic, however many of its partitions need it.
    async fn raise_epochs(&self, received: &[(Arc<Feed>, Position, Bytes, Extent)]) {
        let mut floors: HashMap<TopicId, Vec<_>> = HashMap::new();
        for (feed, _, batches, _) in received {
            if let Some(epoch) = epoch_needed(&feed.partition, batches) {
                let (topic, index) = (feed.partition.topic().id, feed.partition.index());
                floors.entry(topic).or_default().push((index, epoch));
            }
        }
        for (topic, floors) in floors {
            // If this fails, so does the append, and that is reported against the topic.
            if let Err(error) = self.fanout.site.metadata.raise_epochs(topic, &floors).await {
                tracing::debug!("cannot raise the owner epochs of topic {topic}: {error}");
            }
        }
    }

    fn on_failure(&mut self, error: &PrimaryError) {
        let trouble =
            Trouble::Unreachable { address: self.address.clone(), why: error.to_string() };
        self.queue.iter().for_each(|it| it.feed.on_trouble(&trouble));
        self.portion = Portion::default();
        self.fanout.stale.notify_one();
        if !std::mem::replace(&mut self.failing, true) {
            let (fanout, address) = (&self.fanout.config.name, self.address.to_string());
            tracing::warn!("fan-out {fanout}: cannot fetch from {address:?}: {error}");
        }
    }
}

impl Default for Portion {
    fn default() -> Self {
        Self(PORTIONS.0)
    }
}

impl Portion {
    pub fn bytes(&self) -> usize {
        self.0
    }

    pub fn adapt(&mut self, got: usize, took: Duration) {
        let next = match took {
            _ if took < PORTION_TIMES.0 && got >= self.0 / 2 => 4 * self.0,
            _ if took > PORTION_TIMES.1 && got > 0 => self.0.min(got) / 2,
            _ => self.0,
        };
        self.0 = next.clamp(PORTIONS.0, PORTIONS.1);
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
    for ((assignment, asked), start) in
        out_of_range.iter().zip(primary.edges(&partitions, Edge::Start).await?)
    {
        match start {
            Ok(start) => assignment.feed.on_out_of_range(*asked, start),
            Err(error) => assignment.feed.on_error("ListOffsets", error),
        }
    }
    Ok(())
}
