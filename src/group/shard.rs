//! The groups of one partition of the offsets topic: their table, their timers and `apply`.
//!
//! Every change to a group goes through [`Groups::edit`], which keeps the shard's size and its
//! timers true. A group has at most one timer, which may fire early but never late: a heartbeat
//! only moves a member's deadline, and the group works out what is due when it wakes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use super::classic::ClassicGroup;
use super::consumer::{Catalogue, ConsumerGroup};
use super::entry::Group;
use super::metrics::{Seats, Tally, Usage};
use super::offsets::Offsets;
use super::record::Record;
use super::{GroupError, Name, Reply, Step, limits};
use crate::config::GroupsConfig;
use crate::coordinator::{Machine, Now};
use crate::metadata::GroupConfigs;
use crate::protocol::Marker;
use crate::types::{FORWARD_IDS, LOCAL_COPY, ProducerId, TopicId};

pub struct Groups {
    pub(super) settings: GroupsConfig,
    /// As of the last change of metadata.
    pub(super) configs: GroupConfigs,
    pub(super) groups: HashMap<Name, Group>,
    /// Every topic that has an offset here, and perhaps some that no longer do. It tells cheaply
    /// whether a change of metadata concerns this shard.
    pub(super) topics: HashSet<TopicId>,
    pub(super) catalogue: Catalogue,
    /// The groups that have offsets in each producer's open transaction.
    awaiting: HashMap<ProducerId, HashSet<Name>>,
    timers: BTreeSet<(Instant, Name)>,
    tally: Tally,
}

impl Groups {
    pub fn new(settings: GroupsConfig, seats: Arc<Seats>) -> Self {
        Self {
            settings,
            configs: GroupConfigs::default(),
            groups: HashMap::new(),
            topics: HashSet::new(),
            catalogue: Catalogue::default(),
            awaiting: HashMap::new(),
            timers: BTreeSet::new(),
            tally: Tally::new(seats),
        }
    }

    pub(super) fn seats(&self) -> &Arc<Seats> {
        &self.tally.seats
    }

    /// The bytes by which a group may grow; `None` if it is new and there is no room for it.
    pub(super) fn room_for(&self, id: &str) -> Option<usize> {
        let used = self.tally.total();
        let free = limits::SHARD_BYTES.saturating_sub(used.bytes);
        if self.groups.contains_key(id) {
            return Some(free);
        }
        let free = free.checked_sub(limits::GROUP_COST + id.len())?;
        (used.groups < limits::SHARD_GROUPS).then_some(free)
    }

    /// The bytes of pending offsets that may yet be added.
    pub(super) fn room_for_pending(&self) -> usize {
        (limits::SHARD_BYTES + limits::PENDING_HEADROOM).saturating_sub(self.tally.total().bytes)
    }

    /// Makes a durable change.
    pub(super) fn write(&mut self, record: Record, step: &mut Step) {
        self.apply(&record);
        step.records.push(record);
    }

    pub(super) fn edit<T>(&mut self, id: &str, change: impl FnOnce(&mut Group) -> T) -> Option<T> {
        let group = self.groups.get_mut(id)?;
        let (usage, deadline) = (group.usage(), group.deadline());
        let outcome = change(group);
        self.tally.replace(usage, group.usage());
        if deadline != group.deadline() {
            if let Some(at) = deadline {
                self.timers.remove(&(at, group.id().clone()));
            }
            self.timers.extend(group.deadline().map(|at| (at, group.id().clone())));
        }
        Some(outcome)
    }

    /// Runs a classic member's request. Whatever it changes may let offsets expire, or the group itself.
    pub(super) fn operate<T>(
        &mut self,
        id: &str,
        step: &mut Step,
        operation: impl FnOnce(&mut ClassicGroup, &mut Step) -> T,
    ) -> Result<T, GroupError> {
        check_id(id)?;
        let review_at = self.next_review(step.now);
        self.edit(id, |group| {
            group.review_by(review_at);
            operation(&mut group.classic, step)
        })
        .ok_or(GroupError::UnknownMember)
    }

    pub(super) fn create(&mut self, id: &str) {
        if !self.groups.contains_key(id) {
            let classic = ClassicGroup::new(id.into(), &self.settings);
            let group =
                Group { classic, consumer: None, offsets: Offsets::default(), review_at: None };
            self.tally.replace(Usage::default(), group.usage());
            self.groups.insert(group.id().clone(), group);
        }
    }

    fn forget_classic(&mut self, id: &Name) {
        let blank = ClassicGroup::new(id.clone(), &self.settings);
        self.edit(id, |group| group.classic = blank);
    }

    fn ids_where(&self, wanted: impl Fn(&Group) -> bool) -> Vec<Name> {
        self.groups.values().filter(|group| wanted(group)).map(|it| it.id().clone()).collect()
    }

    fn remove(&mut self, id: &str) {
        let Some((id, group)) = self.groups.remove_entry(id) else { return };
        self.tally.replace(group.usage(), Usage::default());
        if let Some(at) = group.deadline() {
            self.timers.remove(&(at, id));
        }
    }
}

impl Machine for Groups {
    type Record = Record;
    type Reply = Reply;

    fn apply(&mut self, record: &Record) {
        match record {
            Record::Offset { group: id, topic, partition, value: Some(committed) } => {
                // Consumers that assign their own partitions have a group made only of offsets.
                self.create(id);
                self.topics.insert(committed.topic_id);
                self.edit(id, |group| {
                    group.offsets.pending.outdate(topic, *partition);
                    group.offsets.insert(id, topic, *partition, committed.clone());
                });
            }
            Record::Offset { group: id, topic, partition, value: None } => {
                self.edit(id, |group| group.offsets.remove(id, topic, *partition));
            }
            Record::Group { group: id, value: Some(stored) } => {
                self.create(id);
                self.edit(id, |group| group.classic.apply(stored));
            }
            Record::Group { group: id, value: None } => {
                self.forget_classic(id);
                // It also marks a change of protocol, which keeps the offsets.
                let is_vacant = |it: &Group| it.consumer.is_none() && it.offsets.is_empty();
                if self.groups.get(id).is_some_and(is_vacant) {
                    self.remove(id);
                }
            }
            Record::Consumer { group: id, change } => {
                self.create(id);
                let blank = ConsumerGroup::new(id.clone(), &self.settings);
                self.edit(id, |group| {
                    group.consumer.get_or_insert_with(|| Box::new(blank)).apply(change);
                    group.consumer.take_if(|consumer| !consumer.has_records());
                });
            }
        }
    }

    fn apply_pending(&mut self, record: &Record, producer: ProducerId) {
        let Record::Offset { group: id, topic, partition, value: Some(value) } = record else {
            unreachable!("a transaction only commits offsets");
        };
        self.create(id);
        self.topics.insert(value.topic_id);
        self.awaiting.entry(producer).or_default().insert(id.clone());
        let key = (&**id, topic, *partition);
        self.edit(id, |group| group.offsets.pending.insert(key, producer, value.clone()));
    }

    fn apply_marker(&mut self, marker: Marker, producer: ProducerId) {
        for id in self.awaiting.remove(&producer).into_iter().flatten() {
            self.edit(&id, |Group { offsets, .. }| {
                for (topic, partition, value) in offsets.pending.settle(&id, producer, marker) {
                    offsets.insert(&id, &topic, partition, value);
                }
            });
        }
    }

    fn on_loaded(&mut self, now: Now) {
        // A crash in the middle of a conversion leaves both.
        for id in self.ids_where(|group| group.consumer().is_some()) {
            self.forget_classic(&id);
        }
        let review_at = self.next_review(now);
        for id in self.ids_where(|_| true) {
            let terms = self.terms(&id);
            self.edit(&id, |group| {
                group.review_by(review_at);
                if let Some(consumer) = group.consumer_mut() {
                    consumer.start_sessions(&terms, now);
                    consumer.review_locality_later(now);
                } else {
                    group.classic.renew_sessions(now);
                    group.classic.review_locality_later(now);
                }
            });
        }
    }

    fn on_metadata(&mut self, step: &mut Step) {
        let image = step.image;
        self.adopt(image.group_configs(), step.now);
        self.forget_deleted_topics(|id| image.topic_by_id(id).is_some(), step);
        for id in self.ids_where(|it| it.classic.is_behind(image) || it.classic.lacks_leader()) {
            self.edit(&id, |group| {
                group.classic.find_leader(step);
                group.classic.on_metadata(step);
            });
        }
        for id in self.ids_where(|group| group.consumer().is_some_and(|it| it.is_behind(image))) {
            self.operate_consumer(&id, step, |group, _, step| group.on_metadata(step));
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    fn on_deadline(&mut self, step: &mut Step) {
        let now = step.now;
        let due = self.timers.iter().take_while(|(at, _)| *at <= now.instant);
        let review_at = self.next_review(now);
        for id in due.map(|(_, id)| id.clone()).collect::<Vec<_>>() {
            let is_due = |at| at <= now.instant;
            if self.consumer(&id).and_then(ConsumerGroup::next_deadline).is_some_and(is_due) {
                self.operate_consumer(&id, step, |group, _, step| group.on_deadline(step));
            }
            let room = self.room_for(&id).unwrap_or(0);
            self.edit(&id, |group| {
                if group.classic.next_deadline().is_some_and(is_due) {
                    group.classic.hurry(room, step);
                    group.classic.on_deadline(step);
                    group.review_by(review_at);
                }
            });
            self.review_if_due(&id, step);
        }
    }
}

/// A forward's copy of its positions is for no client to join or to set.
pub(super) fn check_open(id: &str) -> Result<(), GroupError> {
    let is_own = id.starts_with(FORWARD_IDS) && id.ends_with(LOCAL_COPY);
    if is_own { Err(GroupError::InvalidGroupId) } else { Ok(()) }
}

pub(super) fn check_id(id: &str) -> Result<(), GroupError> {
    let valid = (1..=limits::NAME_BYTES).contains(&id.len());
    valid.then_some(()).ok_or(GroupError::InvalidGroupId)
}
