//! One partition of a mirror: applies the primary's answers to it, as its cursor decides.
//!
//! A feed outlives the fetchers that serve it. Around a move two may do so at once, which is
//! harmless because the log skips batches that it has.

use std::sync::Arc;
use std::time::Instant;

use kafka_protocol::ResponseError;
use parking_lot::Mutex;

use super::Fanout;
use super::cursor::{Cursor, Extent, Held, Position};
use super::primary::has_moved;
use super::report::LinkReport;
use super::trouble::Trouble;
use crate::log::LogError;
use crate::partition::{Partition, PartitionError};
use crate::protocol::Batches;
use crate::types::{LeaderEpoch, Offset};

pub struct Feed {
    pub partition: Arc<Partition>,
    fanout: Arc<Fanout>,
    link: Arc<LinkReport>,
    cursor: Mutex<Cursor>,
}

impl Feed {
    pub fn new(
        fanout: &Arc<Fanout>,
        link: &Arc<LinkReport>,
        partition: &Arc<Partition>,
        just_created: bool,
    ) -> Arc<Self> {
        let cursor = Mutex::new(Cursor::new(just_created));
        let (partition, fanout, link) = (partition.clone(), fanout.clone(), link.clone());
        let feed = Arc::new(Self { partition, fanout, link, cursor });
        if feed
            .partition
            .topic()
            .mirror
            .as_ref()
            .is_some_and(|it| it.diverged.contains(&feed.partition.index()))
            && let Some(held) = feed.or_rest(feed.held())
        {
            feed.on_trouble(&Trouble::Truncated { mirror_end: held.end });
            feed.announce_divergence();
        }
        feed
    }

    pub fn has_diverged(&self) -> bool {
        self.cursor.lock().has_diverged()
    }

    pub fn announce_divergence(&self) {
        if let (Some(trouble), _) = self.status() {
            self.warn(&format!("has stopped: {trouble}"));
        }
    }

    /// What to fetch, if anything now.
    pub fn next(&self, now: Instant) -> Option<Position> {
        let held = self.or_rest(self.held())?;
        self.cursor.lock().next(held, now)
    }

    /// Its trouble, if it has any, and its lag.
    pub fn status(&self) -> (Option<Trouble>, i64) {
        let cursor = self.cursor.lock();
        (cursor.trouble().cloned(), cursor.lag())
    }

    /// The owner epoch that must be in force before these batches are stored, if it is not yet.
    pub fn epoch_needed(&self, batches: &[u8]) -> Option<LeaderEpoch> {
        let epochs = Batches(batches).flatten().filter_map(|batch| batch.header.leader_epoch());
        epochs.max().filter(|&needed| Some(needed) > *self.partition.ownership().borrow())
    }

    /// Blocks.
    pub fn on_batches(&self, batches: &[u8], primary: Extent) {
        self.or_rest(self.store(batches, primary));
    }

    fn store(&self, batches: &[u8], primary: Extent) -> Result<(), Trouble> {
        if !batches.is_empty() {
            self.partition.append_mirrored(batches).map_err(|error| match error {
                // A batch that overlaps the mirror's last is from another history.
                PartitionError::Log(LogError::OutOfPlace { end, .. }) => {
                    Trouble::Truncated { mirror_end: end }
                }
                error => Trouble::storage(error),
            })?;
            let whole = Batches(batches).flatten().map(|batch| batch.header.size() as u64);
            self.link.bytes.increment(whole.sum());
        }
        let held = self.held()?;
        let start = self.cursor.lock().on_fetched(held, primary);
        if let Some(start) = start {
            self.partition.advance_start(start).map_err(Trouble::storage)?;
        }
        Ok(())
    }

    /// The primary lacks what was `asked` for, and begins at `start`.
    pub fn on_out_of_range(&self, asked: Position, start: Offset) {
        let Some(held) = self.or_rest(self.held()) else { return };
        let outcome = self.cursor.lock().on_out_of_range(held, asked, start);
        if let Some(Some(missed)) = self.or_rest(outcome) {
            self.link.missed.increment((missed.end - missed.start).unsigned_abs());
            let (first, last) = (missed.start, missed.end + -1);
            self.warn(&format!("missed offsets {first} to {last}, which the primary has deleted"));
        }
    }

    pub fn on_error(&self, request: &'static str, error: ResponseError) {
        let trouble = Trouble::Refused { request, error };
        if has_moved(error) {
            self.cursor.lock().on_moved(&trouble, Instant::now());
            self.fanout.stale.notify_one();
        } else {
            self.on_trouble(&trouble);
        }
    }

    pub fn on_trouble(&self, trouble: &Trouble) {
        let retry_at = Instant::now() + self.fanout.config.connection.retry_delay;
        self.cursor.lock().on_trouble(trouble, retry_at);
    }

    fn warn(&self, what: &str) {
        let (topic, index) = (self.partition.topic(), self.partition.index());
        tracing::warn!("link {}: partition {index} of {:?} {what}", self.link.name, topic.name);
    }

    fn or_rest<T>(&self, outcome: Result<T, Trouble>) -> Option<T> {
        outcome.inspect_err(|trouble| self.on_trouble(trouble)).ok()
    }

    fn held(&self) -> Result<Held, Trouble> {
        let start = self.partition.marks(None).map_err(Trouble::storage)?.start;
        let (end, last_epoch) = self.partition.end().map_err(Trouble::storage)?;
        Ok(Held { start, end, last_epoch })
    }
}
