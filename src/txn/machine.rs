//! The transactional ids of one partition of the transactions topic: their table, timers and `apply`.
//!
//! An outcome is stored before any marker is written, and the id does nothing else until every
//! marker is committed. So whichever instance loads the log can finish what another began.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use metrics::counter;

use super::entry::{Entry, LAST_EPOCH, Phase};
use super::metrics::{DECIDED, IDS_EXPIRED, Tally};
use super::record::Record;
use super::{Name, Step};
use crate::config::TransactionsConfig;
use crate::coordinator::{Machine, Now};
use crate::protocol::Marker;
use crate::types::{Author, PartitionKey, ProducerId};

pub struct Transactions {
    pub(super) settings: TransactionsConfig,
    pub(super) tally: Tally,
    entries: HashMap<Name, Timed>,
    timers: BTreeSet<(Instant, Name)>,
    /// The ids whose markers nobody has been told to write yet.
    undelivered: BTreeSet<Name>,
    unused_id: ProducerId,
}

struct Timed {
    entry: Entry,
    /// When its transaction times out or, if it has none, when it is forgotten.
    due: Option<Instant>,
}

/// An outcome whose markers are to be written, once the record of it is committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub id: Name,
    pub author: Author,
    pub marker: Marker,
    pub partitions: Vec<PartitionKey>,
}

/// The epoch of a decision's markers. A new one fences whatever the producer sent before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NextEpoch {
    Same,
    /// A new one, which the producer can learn by naming its last.
    Own,
    /// A new one, because another producer is taking the id.
    Rivals,
}

impl Transactions {
    /// It hands out producer ids from `first_id` on.
    pub fn new(settings: TransactionsConfig, first_id: ProducerId) -> Self {
        Self {
            settings,
            tally: Tally::default(),
            entries: HashMap::new(),
            timers: BTreeSet::new(),
            undelivered: BTreeSet::new(),
            unused_id: first_id,
        }
    }

    pub fn get(&self, id: &str) -> Option<&Entry> {
        self.entries.get(id).map(|timed| &timed.entry)
    }

    pub fn list(&self) -> impl Iterator<Item = (&Name, &Entry)> {
        self.entries.iter().map(|(id, timed)| (id, &timed.entry))
    }

    /// Gives each decision once, those found by a load included. [`Self::complete`] answers it.
    pub fn take_decisions(&mut self) -> Vec<Decision> {
        let decision = |id: Name| {
            let Entry { author, phase, partitions, .. } = &self.entries[&id].entry;
            let Phase::Ending(marker) = *phase else {
                unreachable!("only an ending is undelivered")
            };
            Decision {
                id,
                author: *author,
                marker,
                partitions: partitions.keys().copied().collect(),
            }
        };
        std::mem::take(&mut self.undelivered).into_iter().map(decision).collect()
    }

    /// Every marker of the id's decision is committed.
    pub fn complete(&mut self, id: &str, step: &mut Step) {
        let old = &self.entries[id].entry;
        let Phase::Ending(marker) = old.phase else { unreachable!("a decision is answered once") };
        let (author, phase, partitions) = (old.successor(), Phase::Ended(marker), [].into());
        self.write(id, Entry { author, phase, next_id: None, partitions, ..*old }, step);
    }

    /// Stores the outcome of the id's transaction.
    pub(super) fn decide(
        &mut self,
        id: &str,
        marker: Marker,
        epoch: NextEpoch,
        cause: &'static str,
        step: &mut Step,
    ) {
        let mut entry = self.entries[id].entry.clone();
        if entry.phase != Phase::Ongoing {
            entry.started_at = step.now.wall;
        }
        let bumps = epoch != NextEpoch::Same;
        if bumps {
            entry.next_id = (entry.author.epoch >= LAST_EPOCH).then(|| self.fresh_author().id);
            entry.previous = (epoch == NextEpoch::Own).then_some(entry.author);
            entry.author.epoch += 1;
        }
        counter!(DECIDED, "outcome" => cause).increment(1);
        self.write(id, Entry { phase: Phase::Ending(marker), bumps, ..entry }, step);
    }

    pub(super) fn fresh_author(&mut self) -> Author {
        self.unused_id.0 += 1;
        Author { id: ProducerId(self.unused_id.0 - 1), epoch: 0 }
    }

    /// Makes a durable change.
    pub(super) fn write(&mut self, id: &str, entry: Entry, step: &mut Step) {
        let goes_on = |old: &Entry| old.phase == Phase::Ongoing && entry.phase == old.phase;
        let keeps_timer = self.get(id).is_some_and(goes_on);
        let id = self.entries.get_key_value(id).map_or_else(|| id.into(), |(id, _)| id.clone());
        let record = Record { id, entry: Some(Entry { updated_at: step.now.wall, ..entry }) };
        self.apply(&record);
        if !keeps_timer {
            self.set_timer(&record.id, step.now);
        }
        step.records.push(record);
    }

    fn set_timer(&mut self, id: &Name, now: Now) {
        let Timed { entry, due } = self.entries.get_mut(id).expect("it was just seen");
        let after = |span: std::time::Duration, start| {
            Some(now.instant + span.saturating_sub(now.wall.since(start)))
        };
        let next = match entry.phase {
            Phase::Ongoing => after(entry.timeout, entry.started_at),
            Phase::Ending(_) => None,
            Phase::Empty | Phase::Ended(_) => after(self.settings.id_retention, entry.updated_at),
        };
        if let Some(at) = std::mem::replace(due, next) {
            self.timers.remove(&(at, id.clone()));
        }
        self.timers.extend(next.map(|at| (at, id.clone())));
    }
}

impl Machine for Transactions {
    type Record = Record;
    type Reply = ();

    fn apply(&mut self, Record { id, entry }: &Record) {
        let old = self.entries.remove(id);
        self.tally.replace(id, old.as_ref().map(|old| &old.entry), entry.as_ref());
        self.undelivered.remove(id);
        if let Some(entry) = entry.clone() {
            if let Phase::Ending(_) = entry.phase {
                self.undelivered.insert(id.clone());
            }
            self.entries.insert(id.clone(), Timed { entry, due: old.and_then(|old| old.due) });
        }
    }

    fn on_loaded(&mut self, now: Now) {
        for id in self.entries.keys().cloned().collect::<Vec<_>>() {
            self.set_timer(&id, now);
        }
    }

    fn on_metadata(&mut self, _: &mut Step) {}

    fn next_deadline(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    fn on_deadline(&mut self, step: &mut Step) {
        while self.next_deadline().is_some_and(|at| at <= step.now.instant) {
            let (_, id) = self.timers.pop_first().expect("one is due");
            let entry = &self.entries[&id].entry;
            if entry.phase == Phase::Ongoing {
                tracing::info!(id = &*id, "a transaction is aborted after {:?}", entry.timeout);
                self.decide(&id, Marker::Abort, NextEpoch::Own, "timed_out", step);
            } else {
                counter!(IDS_EXPIRED).increment(1);
                let record = Record { id, entry: None };
                self.apply(&record);
                step.records.push(record);
            }
        }
    }
}
