//! What a log knows from the batches that have passed through it.
//!
//! [`Ledger::note`] is the only way that a batch changes it, for live appends and recovery alike.

mod epochs;
mod producers;
mod transactions;

use serde::{Deserialize, Serialize};

pub use self::producers::SequenceError;
pub use self::transactions::Aborted;
use self::{epochs::Epochs, producers::Producers, transactions::Transactions};
use crate::protocol::Batch;
use crate::types::{Offset, Timestamp};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    /// The first offset that may be read. The first segment may begin earlier.
    pub start: Offset,
    /// The offset that the next record gets.
    pub end: Offset,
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
            self.epochs.begin(epoch, header.base_offset());
        }
        if let Some(producer) = header.producer() {
            self.producers.note(producer, header, now);
            self.transactions.note(producer.id, batch);
        }
        self.end = header.end_offset();
    }

    /// Forgets what lies before `start`. A start past the end leaves the log empty there.
    pub fn advance_start(&mut self, start: Offset) {
        self.start = self.start.max(start);
        self.end = self.end.max(start);
        self.epochs.forget_before(self.start);
        self.transactions.forget_before(self.start);
    }
}
