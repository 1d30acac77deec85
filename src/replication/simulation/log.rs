//! A data directory, and logs that keep of each batch only what tells it from any other.

use fastrand::Rng;

use crate::log::{Bounds, Epochs};
use crate::partition::History;
use crate::types::{Incarnation, LeaderEpoch, Offset};

#[derive(Clone)]
pub struct Disk {
    /// The start that last wrote to it, and whether records may have gone unsynced since.
    pub identity: Option<(Incarnation, bool)>,
    pub logs: Vec<Log>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Batch {
    pub value: u64,
    pub epoch: LeaderEpoch,
    pub base: Offset,
    pub end: Offset,
}

#[derive(Clone, Default)]
pub struct Log {
    pub start: Offset,
    pub durable: Offset,
    pub committed: Offset,
    pub end: Offset,
    /// The first may begin before `start`.
    pub batches: Vec<Batch>,
    pub epochs: Epochs,
    /// Where the sync that is under way will bring `durable`.
    pub syncing: Option<Offset>,
    pub damaged: bool,
    /// Whether an operator has removed the damaged files.
    pub emptied: bool,
    /// A fault has taken records from it, and the site has yet to be told.
    pub robbed: bool,
    /// The same, but no start can tell: it is a copy from the instance's latest run. This lasts
    /// until the site stops counting it as a holder.
    pub rolled_back: bool,
}

impl Log {
    pub fn bounds(&self) -> Option<Bounds> {
        let Self { start, durable, committed, end, .. } = *self;
        if self.damaged { None } else { Some(Bounds { start, durable, committed, end }) }
    }

    pub fn append(&mut self, batch: Batch) {
        self.epochs.truncate(self.end);
        self.epochs.begin(batch.epoch, batch.base);
        self.batches.push(batch);
        self.end = batch.end;
    }

    /// The batches with a record at `from` or later.
    pub fn batches_from(&self, from: Offset) -> &[Batch] {
        &self.batches[self.batches.partition_point(|batch| batch.end.0 <= from.0)..]
    }

    pub fn delete_before(&mut self, start: Offset) {
        self.start = self.start.max(start);
        (self.end, self.committed) = (self.end.max(start), self.committed.max(start));
        self.epochs.forget_before(self.start);
        self.batches.retain(|batch| batch.end > start);
    }

    pub fn truncate(&mut self, end: Offset) {
        if end < self.end {
            self.batches.retain(|batch| batch.end <= end);
            self.end = self.batches.last().map_or(self.start.min(end), |last| last.end);
            for offset in [&mut self.start, &mut self.durable, &mut self.committed] {
                *offset = self.end.min(*offset);
            }
            self.syncing = self.syncing.map(|to| to.min(self.end));
        }
        self.epochs.truncate(self.end);
    }

    pub fn reset(&mut self, at: Offset) {
        let syncing = self.syncing.map(|_| Offset(0));
        *self =
            Self { syncing, robbed: self.robbed, rolled_back: self.rolled_back, ..Self::default() };
        self.delete_before(at);
    }

    /// Loses some of what was not synced. Says whether that was any record.
    pub fn lose_power(&mut self, rng: &mut Rng) -> bool {
        let (safe, end) = (self.durable.max(self.start), self.end);
        self.truncate(if rng.bool() { safe } else { Offset(rng.i64(safe.0..=end.0)) });
        self.end < end
    }

    /// What recovery finds is durable. The note of what was committed may be an older one.
    pub fn recover(&mut self, rng: &mut Rng) {
        (self.durable, self.syncing) = (self.end, None);
        self.epochs.truncate(self.end);
        if rng.bool() {
            self.committed = self.start;
        }
    }

    pub fn is_unsound(&self) -> bool {
        self.damaged || self.robbed || self.rolled_back
    }
}

impl History for Log {
    fn epoch_of_last_record(&self) -> Option<LeaderEpoch> {
        self.epochs.at(self.end + -1).filter(|_| self.start < self.end)
    }

    fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.epochs.end_of(epoch, self.end)
    }
}

impl std::fmt::Debug for Batch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "#{} at {}..{} of epoch {}", self.value, self.base, self.end, self.epoch)
    }
}
