//! One partition of a mirror: applies the primary's answers to it, as its cursor decides.
//!
//! A feed outlives the fetchers that serve it. Around a move two may do so at once, which is
//! harmless because the log skips batches that it has.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use parking_lot::Mutex;
use tokio::sync::Notify;
use uuid::Uuid;

use super::cursor::{Cursor, Doubt, Extent, Held, Position, agree, is_thinned};
use super::fetcher::long_poll;
use super::meters::Meters;
use super::primary::has_moved;
use super::running::{Fanout, Link};
use super::status::Lag;
use super::trouble::Trouble;
use crate::log::LogError;
use crate::metadata::{Gap, Loss, Topic};
use crate::partition::{Partition, PartitionError};
use crate::protocol::{Batches, Header};
use crate::types::{LeaderEpoch, Offset, Timestamp};

/// What a line may add to a long poll, before a mirror is no longer known to be level.
const TRANSIT: Duration = Duration::from_secs(2);

pub struct Feed {
    pub partition: Arc<Partition>,
    /// The latest promotion of the copy that it is fed from.
    head: Option<Uuid>,
    meters: Arc<Meters>,
    stale: Arc<Notify>,
    retry_delay: Duration,
    patience: Duration,
    cursor: Mutex<Cursor>,
    /// Those that the metadata does not show yet.
    pub gaps: Mutex<Vec<Gap>>,
}

/// The owner epoch that must be in force before these batches are stored, if it is not yet.
pub fn epoch_needed(partition: &Partition, batches: &[u8]) -> Option<LeaderEpoch> {
    let epochs = Batches(batches).flatten().filter_map(|batch| batch.header.leader_epoch());
    epochs.max().filter(|&needed| Some(needed) > *partition.ownership().borrow())
}

impl Feed {
    pub fn new(
        fanout: &Fanout,
        link: &Link,
        partition: &Arc<Partition>,
        head: Option<Uuid>,
    ) -> Self {
        // Every restart and election takes a new epoch, so in the first it was just made.
        let just_created = *partition.ownership().borrow() == Some(LeaderEpoch(0));
        Self {
            partition: partition.clone(),
            head,
            meters: link.meters.clone(),
            stale: fanout.stale.clone(),
            retry_delay: fanout.config.connection.retry_delay,
            patience: long_poll(&fanout.config) + TRANSIT,
            cursor: Mutex::new(Cursor::new(just_created, Instant::now())),
            gaps: Mutex::default(),
        }
    }

    /// What to fetch, if anything now.
    pub fn next(&self, now: Instant) -> Option<Position> {
        let held = self.or_rest(self.held())?;
        self.cursor.lock().next(held, now)
    }

    pub fn reached(&self) -> Option<Offset> {
        self.held().map(|held| self.cursor.lock().reached(held)).ok()
    }

    pub fn status(&self, now: Instant) -> (Option<Trouble>, Lag) {
        let cursor = self.cursor.lock();
        (cursor.trouble().cloned(), cursor.lag(now, self.patience))
    }

    pub fn is_vetted(&self) -> bool {
        self.cursor.lock().is_vetted()
    }

    /// That of the last batch that it is known to have held, even if it is empty now.
    pub fn latest_epoch(&self) -> Option<LeaderEpoch> {
        self.partition.epoch_of_last_record().max(self.cursor.lock().latest_epoch())
    }

    pub fn doubt(&self) -> Option<Doubt> {
        self.cursor.lock().doubt()
    }

    pub fn on_doubt(&self, doubt: Doubt) {
        self.cursor.lock().on_doubt(doubt);
        self.stale.notify_one();
    }

    pub fn forgive(&self, why: &Trouble) {
        self.cursor.lock().forgive(why, Instant::now() + self.retry_delay);
    }

    /// Blocks.
    pub fn on_batches(&self, asked: Position, batches: &[u8], primary: Extent) {
        match self.store(asked, batches, primary) {
            // A batch that overlaps the mirror's last is from another history.
            Err(PartitionError::Log(LogError::OutOfPlace { .. })) => {
                self.on_doubt(Doubt::Different)
            }
            stored => drop(self.or_rest(stored)),
        }
    }

    fn store(
        &self,
        asked: Position,
        batches: &[u8],
        primary: Extent,
    ) -> Result<(), PartitionError> {
        let (before, topic) = (self.held()?, self.partition.topic());
        let headers = || Batches(batches).flatten().map(|batch| batch.header);
        let own_retention = topic.mirror().is_some_and(|it| it.own_retention);
        if let Some(theirs) = headers().next().filter(|it| it.base_offset() < before.end) {
            let own = self.partition.header_at(theirs.end_offset() + -1)?;
            let own = own.filter(|own| own.base_offset() < theirs.end_offset());
            if own.is_some_and(|own| !agree(&own, &theirs)) {
                self.on_doubt(Doubt::Different);
                return Ok(());
            }
        } else if own_retention && asked.offset > before.end {
            let is_empty = (primary.high_watermark == asked.offset).then_some(asked.offset);
            let resume_at = headers().next().map(|it| it.base_offset()).or(is_empty);
            self.partition.abort_into_gap(resume_at.unwrap_or(before.end))?;
        }
        let new = || headers().filter(|it| it.end_offset() > before.end);
        self.look_for_lost_tombstones(&topic, before, new())?;
        self.partition.append_mirrored(batches, self.head)?;
        self.meters.count(new().map(|it| it.size() as u64).sum());

        let held = self.held()?;
        if !batches.is_empty() || primary.high_watermark <= asked.offset {
            self.cursor.lock().on_agreement();
        }
        let start = self.cursor.lock().on_fetched(held, primary, Instant::now());
        if let Some(start) = start.filter(|_| !own_retention || before.start == before.end) {
            self.partition.advance_start(start)?;
        }
        Ok(())
    }

    /// Compaction has dropped records that the mirror never saw. If the mirror was away for long
    /// enough, tombstones may have been among them.
    fn look_for_lost_tombstones(
        &self,
        topic: &Topic,
        held: Held,
        new: impl Iterator<Item = Header>,
    ) -> Result<(), PartitionError> {
        let since = topic.mirror().map_or(Timestamp::now(), |it| it.since);
        let is_long_ago = |time| Timestamp::now().since(time) > topic.config.delete_retention;
        if !topic.config.compact || held.start == held.end || !is_long_ago(since) {
            return Ok(());
        }
        let (mut end, mut holes_end) = (held.end, None);
        for header in new {
            if header.base_offset() > end || is_thinned(&header) {
                holes_end = Some(header.end_offset());
            }
            end = header.end_offset();
        }
        if let Some(end) = holes_end
            && let Some(last) = self.partition.header_at(held.end + -1)?
            && is_long_ago(last.max_timestamp())
        {
            self.note_gap(held.end..end, Loss::Tombstones);
        }
        Ok(())
    }

    /// The primary lacks what was `asked` for, and begins at `start`.
    pub fn on_out_of_range(&self, asked: Position, start: Offset) {
        let Some(held) = self.or_rest(self.held()) else { return };
        let missed = self.cursor.lock().on_out_of_range(held, asked, start);
        if let Some(missed) = missed {
            self.meters.missed.increment((missed.end - missed.start).unsigned_abs());
            self.note_gap(missed, Loss::Records);
        }
        self.stale.notify_one();
    }

    fn note_gap(&self, offsets: std::ops::Range<Offset>, lost: Loss) {
        self.gaps.lock().push(Gap { partition: self.partition.index(), offsets, lost });
    }

    pub fn on_error(&self, request: &'static str, error: ResponseError) {
        let trouble = Trouble::Refused { request, error };
        if has_moved(error) {
            self.cursor.lock().on_moved(&trouble, Instant::now());
            self.stale.notify_one();
        } else {
            self.on_trouble(&trouble);
        }
    }

    pub fn on_trouble(&self, trouble: &Trouble) {
        self.cursor.lock().on_trouble(trouble, Instant::now() + self.retry_delay);
    }

    fn or_rest<T>(&self, outcome: Result<T, PartitionError>) -> Option<T> {
        outcome.inspect_err(|error| self.on_trouble(&Trouble::storage(error))).ok()
    }

    fn held(&self) -> Result<Held, PartitionError> {
        let (start, (end, _)) = (self.partition.marks(None)?.start, self.partition.end()?);
        Ok(Held { start, end, last_epoch: self.partition.epoch_of_last_record() })
    }
}
