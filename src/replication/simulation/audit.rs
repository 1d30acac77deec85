//! The promises, checked whenever something happens that could break one.
//!
//! Consumers are taken to read all that they may as soon as they may. So a record counts as
//! committed from the moment that any replica would show it or acknowledge it.

use super::etcd::{Image, Topic};
use super::log::{Batch, Log};
use super::process::ProcessId;
use super::world::{World, slot};
use crate::config::SyncMode;
use crate::metadata::Placement;
use crate::types::{InstanceId, LeaderEpoch, Offset};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// Each replica that is in sync or eligible holds every committed record, so none is lost.
    NoLoss,
    /// An offset has one value for all readers and producers.
    OneValue,
    /// An epoch has one owner.
    OneOwner,
    /// A `read_committed` consumer gets no record of a transaction that was not to be committed.
    NoAbortedRead,
    /// It gets the records of each transaction whose producer was told of the commit.
    NoLostCommit,
    /// It gets each of a transaction's records once, or none of them.
    AllOrNothing,
    /// Once the faults stop, the site puts itself right.
    Recovery,
}

pub struct Breach {
    pub promise: Promise,
    pub partition: usize,
    pub what: String,
}

/// What the outside world knows of one partition.
#[derive(Clone, Default)]
pub struct Record {
    committed: Vec<Batch>,
    /// An owner has been told to delete what lies before this.
    pub deleted_to: Offset,
    /// The highest value that a producer has had acknowledged.
    pub last_acknowledged: u64,
    owners: Vec<(LeaderEpoch, ProcessId)>,
    /// Faults have gone beyond what replication can bear. No record is promised any more, but recovery is.
    pub forfeit: bool,
}

impl World {
    pub fn fail(&mut self, promise: Promise, partition: usize, what: String) {
        self.breach.get_or_insert(Breach { promise, partition, what });
    }

    /// Instance `id` shows a batch to a consumer, or acknowledges it.
    pub fn audit_shown(&mut self, id: InstanceId, partition: usize, batch: Batch) {
        let Record { committed, forfeit: false, .. } = &mut self.records[partition] else { return };
        let known = committed.get(committed.partition_point(|it| it.end.0 <= batch.base.0));
        let end = committed.last().map_or(Offset(0), |last| last.end);
        if known != Some(&batch) && self.disks[slot(id)].logs[partition].rolled_back {
            self.excuse_if_rolled_back(id, partition);
        } else if known.is_none() && batch.base == end {
            committed.push(batch);
            self.audit_holders(partition);
        } else if known != Some(&batch) {
            let what = format!("{id} shows {batch:?}, where others saw {known:?}");
            self.fail(Promise::OneValue, partition, what);
        }
    }

    /// A process takes up an epoch. Even a later one of the same instance may not, since it may
    /// have lost records of that epoch which its followers have.
    pub fn audit_owner(&mut self, id: ProcessId, partition: usize, epoch: LeaderEpoch) {
        let owners = &mut self.records[partition].owners;
        match owners.iter().rfind(|it| it.0 == epoch) {
            None => owners.push((epoch, id)),
            Some(&(_, other)) if other != id => {
                let (first, second) = (other.instance, id.instance);
                let what = format!("two processes own epoch {epoch}, of {first} and of {second}");
                self.fail(Promise::OneOwner, partition, what);
            }
            Some(_) => {}
        }
    }

    /// An owner that was rolled back has acted before anyone could show it what it lacks.
    pub fn excuse_if_rolled_back(&mut self, id: InstanceId, partition: usize) {
        if self.log(id, partition).rolled_back {
            self.forfeit(partition, "owners that were rolled back unnoticed");
        }
    }

    fn forfeit(&mut self, partition: usize, cause: &'static str) {
        if !std::mem::replace(&mut self.records[partition].forfeit, true) {
            self.met.push(cause);
            self.note(Some(partition), format_args!("no record is promised: one of the {cause}"));
        }
    }

    pub fn audit_holders(&mut self, partition: usize) {
        let (topic, record) = (self.etcd.image.topic(partition), &self.records[partition]);
        if record.forfeit {
            return;
        }
        let holders =
            topic.placement.holders().map(|id| (id, &self.disks[slot(id)].logs[partition]));
        let sound: Vec<_> = holders.filter(|(_, log)| !log.is_unsound()).collect();
        let lacks = |(id, log): &(_, &Log)| Some((*id, record.missing_from(log, self.sync)?));
        if let Some((id, batch)) = sound.iter().find_map(lacks) {
            let what = format!("{id} counts as a holder, and lacks {batch:?}");
            self.fail(Promise::NoLoss, partition, what);
        } else if topic.placement.holders().next().is_none() {
            self.fail(Promise::NoLoss, partition, "no replica counts as a holder".into());
        } else if sound.is_empty() {
            self.forfeit(partition, "partitions whose every holder was struck");
        }
    }

    /// Looks at each placement that a commit has changed.
    pub fn audit_change(&mut self, before: &Image) {
        let image = self.etcd.image.clone();
        for partition in self.partitions().filter(|it| image.topics[*it].1 == image.revision) {
            let (old, new) = (before.topic(partition), image.topic(partition));
            self.note(Some(partition), format_args!("stored: {new}"));
            self.met.extend(changes(old, new));
            for id in self.instances().filter(|id| new.placement.holders().all(|it| it != *id)) {
                // Until it has started again, an admission of its earlier self may be stored.
                let log = self.log(id, partition);
                log.rolled_back &= log.robbed;
            }
            if new.placement.owner != old.placement.owner
                && new.placement.epoch <= old.placement.epoch
            {
                self.fail(Promise::OneOwner, partition, "the owner changes in an epoch".into());
            }
            self.audit_holders(partition);
        }
    }
}

impl Record {
    /// The first committed batch that the log should have and has not, or not safely.
    fn missing_from(&self, log: &Log, sync: SyncMode) -> Option<Batch> {
        let safe = if sync == SyncMode::Always { log.durable } else { log.end };
        let from = self.deleted_to;
        let wanted = &self.committed[self.committed.partition_point(|it| it.end.0 <= from.0)..];
        let held = log.batches_from(from);
        let lacks = |n: &usize| held.get(*n) != Some(&wanted[*n]) || wanted[*n].end.0 > safe.0;
        (0..wanted.len()).find(lacks).map(|n| wanted[n])
    }
}

fn changes(old: &Topic, new: &Topic) -> impl Iterator<Item = &'static str> {
    let (was, is) = (&old.placement, &new.placement);
    let elected = is.owner.filter(|_| is.owner != was.owner);
    let ended = was.moving.as_ref().filter(|_| is.moving.is_none());
    let kinds = [
        ("elections", elected.is_some()),
        ("elections of an eligible replica", elected.is_some_and(|id| was.eligible.contains(&id))),
        ("admissions", is.epoch == was.epoch && is.in_sync.len() > was.in_sync.len()),
        ("ended moves", ended.is_some_and(|it| it.to == is.replicas)),
        ("cancelled moves", ended.is_some_and(|it| it.from == is.replicas)),
        ("retargeted moves", was.moving.is_some() && ended.is_none() && was.moving != is.moving),
        ("changes of min.insync.replicas", old.config.min_in_sync != new.config.min_in_sync),
    ];
    kinds.into_iter().filter_map(|(kind, happened)| happened.then_some(kind))
}

impl std::fmt::Display for Topic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Placement { replicas, in_sync, eligible, owner, epoch, moving } = &self.placement;
        let ids = |ids: &[InstanceId]| ids.iter().map(|id| id.0).collect::<Vec<_>>();
        let (owner, min) = (ids(owner.as_slice()), self.placement.min_in_sync(&self.config));
        write!(f, "epoch {epoch}, owner {owner:?}, in sync {:?} (min {min})", ids(in_sync))?;
        write!(f, ", eligible {:?}, replicas {:?}", ids(eligible), ids(replicas))?;
        moving.iter().try_for_each(|it| write!(f, ", {:?} to {:?}", ids(&it.from), ids(&it.to)))
    }
}
