//! The promises of transactions. Each writes one record to every partition but the first.
//!
//! They are checked at the end, against all that consumers read on the way. Until then, a fault
//! may yet turn out to have gone beyond what replication can bear.

use super::super::audit::Promise;
use super::super::run::Simulation;
use super::super::world::{World, slot};
use super::TRANSACTIONS;
use super::coordinator::Office;
use crate::types::Offset;

#[derive(Debug, Default)]
pub struct Outcome {
    pub asked_commit: bool,
    pub told_committed: bool,
    /// The partition and offset of each of its records that a consumer was given.
    given: Vec<(usize, Offset)>,
    /// Whether a consumer skipped one as aborted.
    skipped: bool,
}

impl Outcome {
    pub fn note_read(&mut self, partition: usize, offset: Offset, skipped: bool) {
        self.skipped |= skipped;
        if !skipped && !self.given.contains(&(partition, offset)) {
            self.given.push((partition, offset));
        }
    }

    fn breach(&self, partitions: usize) -> Option<Promise> {
        let once = |partition| self.given.iter().filter(|it| it.0 == partition).count() == 1;
        let is_whole = !self.skipped && (1..partitions).all(once);
        match self.given.is_empty() {
            false if !self.asked_commit => Some(Promise::NoAbortedRead),
            false if !is_whole => Some(Promise::AllOrNothing),
            true if self.told_committed => Some(Promise::NoLostCommit),
            _ => None,
        }
    }
}

impl World {
    fn promises_transactions(&self) -> bool {
        !self.dealings.producers.is_empty() && self.records.iter().all(|it| !it.forfeit)
    }

    pub fn audit_transactions(&mut self) {
        let outcomes = self.dealings.outcomes.iter().enumerate();
        let mut breaches = outcomes.filter_map(|(number, it)| {
            Some((it.breach(self.records.len())?, format!("transaction {number} is {it:?}")))
        });
        if let Some((promise, what)) = breaches.next().filter(|_| self.promises_transactions()) {
            self.fail(promise, TRANSACTIONS, what);
        }
    }
}

impl Simulation {
    /// For a partition whose replicas are otherwise at rest.
    pub fn transactional_unrest(&self, partition: usize) -> Option<&'static str> {
        let owner = self.world.etcd.image.topic(partition).placement.owner?;
        let owner = self.processes[slot(owner)].as_ref()?;
        if !self.world.promises_transactions() {
            None
        } else if partition == TRANSACTIONS {
            let is_at_rest = owner.part.office.as_ref().is_some_and(Office::is_at_rest);
            (!is_at_rest).then_some("a transaction has not ended")
        } else {
            (!owner.has_read_all(partition, &self.world)).then_some("a transaction hangs")
        }
    }
}
