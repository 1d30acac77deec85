//! What a log knows from the batches that have passed through it.
//!
//! [`Ledger::note`] is the only way that a batch changes it, for live appends and recovery alike.

mod admission;
mod epochs;
mod history;
mod producers;
mod transactions;

use serde::{Deserialize, Serialize};

pub use self::admission::{ActiveProducer, Ending, Pass};
pub use self::epochs::Epochs;
use self::producers::Producers;
pub use self::producers::{Recall, SequenceError};
pub use self::transactions::{Aborted, Transactions};
use crate::protocol::{Batch, Producer};
use crate::types::{LeaderEpoch, Offset, Timestamp};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    /// The first offset that may be read. The first segment may begin earlier.
    pub start: Offset,
    /// The offset that the next record gets.
    pub end: Offset,
    /// The highest high watermark that the log was told of, within `start..=end`.
    pub committed: Offset,
    pub epochs: Epochs,
    pub producers: Producers,
    pub transactions: Transactions,
    /// Below this, compaction has left each key at most once.
    pub compacted_to: Offset,
    /// When the next tombstone or marker below `compacted_to` may go.
    pub next_horizon: Option<Timestamp>,
}

impl Ledger {
    pub fn note(&mut self, batch: &Batch, now: Timestamp) {
        let header = &batch.header;
        if let Some(epoch) = header.leader_epoch() {
            self.leave_site_at(epoch);
        }
        // An owner that wrote nothing may go on to copy any epoch, an earlier one too.
        self.epochs.truncate(self.end);
        if let Some(epoch) = header.leader_epoch() {
            self.epochs.begin(epoch, header.base_offset());
        }
        if let Some(producer) = header.producer() {
            self.make_room_for(producer);
            self.producers.note(producer, batch, now);
            self.transactions.note(producer.id, batch);
        }
        self.end = header.end_offset();
    }

    /// Notes an election.
    pub fn begin_epoch(&mut self, epoch: LeaderEpoch) {
        self.leave_site_at(epoch);
        self.epochs.begin(epoch, self.end);
    }

    /// A leap is a promotion. Producers may have come further on the other site than was copied,
    /// so they are forgotten, but for those whose transactions have yet to be aborted.
    fn leave_site_at(&mut self, epoch: LeaderEpoch) {
        if self.epochs.latest().is_some_and(|latest| latest < epoch && latest.leap() <= epoch) {
            self.producers.keep_only(|id| self.transactions.open_from(id).is_some());
        }
    }

    /// Holds an unknown producer to a batch that it is about to retry. Otherwise the batch behind
    /// it would be taken as its first, and this one lost (KAFKA-14359).
    pub fn expect_retry(&mut self, producer: Producer, now: Timestamp) {
        self.make_room_for(producer);
        self.producers.expect_retry(producer, now);
    }

    /// A producer whose transaction is open stays, for an operator to find if it hangs.
    pub fn expire_producers(&mut self, now: Timestamp) {
        self.producers.expire(now, |id| self.transactions.open_from(id).is_some());
    }

    fn make_room_for(&mut self, producer: Producer) {
        self.producers.make_room_for(producer.id, |id| self.transactions.open_from(id).is_some());
    }

    /// Forgets what lies before `start`. A start past the end leaves the log empty there.
    pub fn advance_start(&mut self, start: Offset) {
        self.start = self.start.max(start);
        self.end = self.end.max(start);
        self.committed = self.committed.max(start);
        self.epochs.forget_before(self.start);
        self.transactions.forget_before(self.start);
    }

    /// Undoes the batches that end after `end`, with what the log had to be read for.
    pub fn truncate(&mut self, end: Offset, recall: Recall, replayed: Transactions) {
        (self.start, self.end) = (self.start.min(end), end);
        self.epochs.truncate(end);
        self.producers.truncate(recall);
        self.transactions.truncate(end, replayed, |producer| self.producers.end_of(producer));
        self.transactions.forget_before(self.start);
    }

    /// Becomes a copy of itself that was truncated, but for what has moved on since it was made.
    pub fn go_back_to(&mut self, truncated: Self) {
        *self = Self {
            committed: self.committed.min(truncated.end),
            compacted_to: self.compacted_to.min(truncated.end),
            next_horizon: self.next_horizon,
            ..truncated
        };
    }
}
