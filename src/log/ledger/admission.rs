//! What may be appended for a producer: the rules that keep a transaction from hanging, and a late
//! marker from ending the next one (KIP-890).
//!
//! A transaction begins on a partition only with a [`Pass`]: its coordinator's word that it will
//! write a marker there. A marker that comes between the question and the append voids the pass.

use serde::{Deserialize, Serialize};

use super::{Ledger, SequenceError};
use crate::log::Appended;
use crate::protocol::{BatchBuilder, Built, Header, Marker};
use crate::types::{Author, Codec, LeaderEpoch, Offset, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pass {
    /// The log's end before the coordinator was asked.
    pub since: Offset,
    /// The epoch of the coordinator that answered.
    pub coordinator: LeaderEpoch,
    /// The producer takes a new epoch for each transaction, so it begins each at sequence zero.
    pub fresh_epoch: bool,
}

/// The order to write a marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub author: Author,
    pub marker: Marker,
    pub coordinator: LeaderEpoch,
    /// How far the coordinator's own log had come, which tells a repeated order from a later one.
    /// An operator's order has none.
    pub serial: Option<Offset>,
}

/// What a log knows of one producer (KIP-664).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActiveProducer {
    pub author: Author,
    pub last_sequence: Option<i32>,
    pub last_time: Timestamp,
    pub coordinator: Option<LeaderEpoch>,
    /// Where its open transaction begins.
    pub open_from: Option<Offset>,
}

impl Ending {
    pub fn build(&self, now: Timestamp) -> Built {
        let builder = BatchBuilder::new(now).by(self.author.without_sequence());
        builder.marking(self.marker, self.coordinator).finish(Codec::None)
    }
}

impl Ledger {
    /// Whether a producer's batch may be appended. If it already was, says where.
    pub fn check(
        &self,
        header: &Header,
        pass: Option<Pass>,
    ) -> Result<Option<Appended>, SequenceError> {
        let Some(producer) = header.producer() else { return Ok(None) };
        // A coordinator numbers no batch that it writes for a producer.
        if producer.first_sequence >= 0
            && let Some(earlier) = self.producers.check(header)?
        {
            return Ok(Some(earlier));
        }
        if !header.is_transactional() {
            let is_open = self.transactions.open_from(producer.id).is_some();
            return if is_open { Err(SequenceError::InTransaction) } else { Ok(None) };
        }
        self.check_pass(producer.author(), pass)?;
        let found = producer.first_sequence;
        let is_first = self.producers.end_of(producer.id).is_none();
        if found > 0 && is_first && pass.is_some_and(|pass| pass.fresh_epoch) {
            return Err(SequenceError::OutOfOrder { found, expected: 0 });
        }
        Ok(None)
    }

    /// Whether `author` may write in a transaction: in one that is open here, or by `pass`.
    pub fn check_pass(&self, author: Author, pass: Option<Pass>) -> Result<(), SequenceError> {
        let epoch = self.producers.check_epoch(author)?;
        if epoch == Some(author.epoch) && self.transactions.open_from(author.id).is_some() {
            return Ok(());
        }
        let last = self.producers.last_marker(author.id);
        // A coordinator that has been replaced still vouches for what its successor has ended.
        let holds =
            |pass: Pass| last.end <= pass.since && last.coordinator <= Some(pass.coordinator);
        if pass.is_some_and(holds) { Ok(()) } else { Err(SequenceError::NotInTransaction) }
    }

    /// Whether a marker is to be appended. It is not if the log is already past it.
    pub fn check_ending(&self, ending: &Ending) -> Result<bool, SequenceError> {
        let fenced = self.producers.check_epoch(ending.author).err();
        if let Some(fenced) = fenced.filter(|_| ending.serial.is_none()) {
            return Err(fenced);
        }
        let last = self.producers.last_marker(ending.author.id);
        if let Some(current) = last.coordinator.filter(|it| *it > ending.coordinator) {
            return Err(SequenceError::CoordinatorFenced { found: ending.coordinator, current });
        }
        let repeated = ending.serial.is_some_and(|it| Some((ending.coordinator, it)) <= last.order);
        Ok(fenced.is_none() && !repeated)
    }

    /// Follows the marker's own [`Ledger::note`], on the owner alone. An order names the owner
    /// epoch that it is for, so no other owner can meet it again.
    pub fn note_ending(&mut self, ending: &Ending) {
        if let Some(serial) = ending.serial {
            self.producers.note_order(ending.author.id, (ending.coordinator, serial));
        }
    }

    pub fn active_producers(&self) -> Vec<ActiveProducer> {
        self.producers.describe(|id| self.transactions.open_from(id))
    }
}
