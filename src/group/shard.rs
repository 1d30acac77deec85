//! The groups of one partition of the offsets topic: their table, their timers and `apply`.
//!
//! Every change to a group goes through [`Groups::edit`], which keeps the shard's size and its
//! timers true. A group has at most one timer, which may fire early but never late: a heartbeat
//! only moves a member's deadline, and the group works out what is due when it wakes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Instant;

use super::classic::{Claim, ClassicGroup, Generation, Join, JoinRefused, Reply, Sync};
use super::metrics::{Tally, Usage, at_limit};
use super::offsets::Offsets;
use super::record::Record;
use super::{GroupError, Name, Step, limits};
use crate::config::GroupsConfig;
use crate::coordinator::{Machine, Now, Ticket};
use crate::types::TopicId;

pub struct Groups {
    pub(super) settings: GroupsConfig,
    pub(super) groups: HashMap<Name, Group>,
    /// Every topic that has an offset here, and perhaps some that no longer do. It tells cheaply
    /// whether a change of metadata concerns this shard.
    pub(super) topics: HashSet<TopicId>,
    timers: BTreeSet<(Instant, Name)>,
    tally: Tally,
}

pub(super) struct Group {
    pub membership: ClassicGroup,
    pub offsets: Offsets,
    /// When next to look for expired offsets.
    pub review_at: Option<Instant>,
}

impl Group {
    pub fn id(&self) -> &Name {
        self.membership.id()
    }

    fn deadline(&self) -> Option<Instant> {
        self.membership.next_deadline().into_iter().chain(self.review_at).min()
    }

    fn usage(&self) -> Usage {
        let own = limits::GROUP_COST + self.id().len();
        Usage {
            groups: 1,
            members: self.membership.member_count(),
            offsets: self.offsets.count(),
            bytes: own + self.membership.bytes() + self.offsets.bytes(),
        }
    }
}

impl Groups {
    pub fn new(settings: GroupsConfig) -> Self {
        Self {
            settings,
            groups: HashMap::new(),
            topics: HashSet::new(),
            timers: BTreeSet::new(),
            tally: Tally::default(),
        }
    }

    /// Answers `ticket` with a [`Reply::Join`], now or when the rebalance has gathered its members.
    pub fn join(&mut self, id: &str, join: Join, ticket: Ticket, step: &mut Step) {
        let member_id = join.member_id.clone();
        let outcome = self.check_join(id, &join).and_then(|room| {
            let delay = self.settings.initial_rebalance_delay;
            self.create(id);
            self.operate(id, step, |group, step| group.join(join, ticket, room, delay, step))?
        });
        if let Err(error) = outcome {
            step.replies.push((ticket, Reply::Join(Err(JoinRefused { error, member_id }))));
        }
    }

    /// Returns the bytes that the join may add.
    fn check_join(&self, id: &str, join: &Join) -> Result<usize, GroupError> {
        check_id(id)?;
        let allowed = self.settings.min_session_timeout..=self.settings.max_session_timeout;
        if !join.session_timeout.is_some_and(|timeout| allowed.contains(&timeout)) {
            return Err(GroupError::InvalidSessionTimeout);
        }
        if !self.groups.contains_key(id) && !join.member_id.is_empty() {
            return Err(GroupError::UnknownMember);
        }
        join.check()?;
        self.room_for(id).ok_or_else(|| at_limit("join", GroupError::GroupFull))
    }

    /// Answers `ticket` with a [`Reply::Sync`], now or when the leader has sent the assignment.
    pub fn sync(&mut self, id: &str, sync: &Sync, ticket: Ticket, step: &mut Step) {
        let room = self.room_for(id).unwrap_or(0);
        let outcome = self.operate(id, step, |group, step| group.sync(sync, ticket, room, step));
        if let Err(error) = outcome.flatten() {
            step.replies.push((ticket, Reply::Sync(Err(error))));
        }
    }

    pub fn heartbeat(
        &mut self,
        id: &str,
        claim: Claim,
        generation: Generation,
        step: &mut Step,
    ) -> Result<(), GroupError> {
        self.operate(id, step, |group, step| group.heartbeat(claim, generation, step.now))?
    }

    /// Returns an outcome for each of `members`.
    pub fn leave(
        &mut self,
        id: &str,
        members: &[Claim],
        step: &mut Step,
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        check_id(id)?;
        let outcomes = self.operate(id, step, |group, step| group.leave(members, step));
        Ok(outcomes.unwrap_or_else(|error| vec![Err(error); members.len()]))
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

    /// Runs a member's request. Whatever it changes may let offsets expire, or the group itself.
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
            operation(&mut group.membership, step)
        })
        .ok_or(GroupError::UnknownMember)
    }

    fn create(&mut self, id: &str) {
        if !self.groups.contains_key(id) {
            let membership = ClassicGroup::new(id.into(), &self.settings);
            let group = Group { membership, offsets: Offsets::default(), review_at: None };
            self.tally.replace(Usage::default(), group.usage());
            self.groups.insert(group.id().clone(), group);
        }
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
                    group.offsets.insert(id, topic, *partition, committed.clone());
                });
            }
            Record::Offset { group: id, topic, partition, value: None } => {
                self.edit(id, |group| group.offsets.remove(id, topic, *partition));
            }
            Record::Group { group: id, value: Some(stored) } => {
                self.create(id);
                self.edit(id, |group| group.membership.apply(stored));
            }
            Record::Group { group: id, value: None } => self.remove(id),
        }
    }

    fn on_loaded(&mut self, now: Now) {
        let review_at = self.next_review(now);
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.edit(&id, |group| {
                group.membership.renew_sessions(now);
                group.membership.review_locality_later(now);
                group.review_by(review_at);
            });
        }
    }

    fn on_metadata(&mut self, step: &mut Step) {
        let image = step.image;
        self.forget_deleted_topics(|id| image.topic_by_id(id).is_some(), step);
        let behind = self.groups.values().filter(|group| group.membership.is_behind(image));
        for id in behind.map(|group| group.id().clone()).collect::<Vec<_>>() {
            self.edit(&id, |group| group.membership.on_metadata(step));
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
            self.edit(&id, |group| {
                if group.membership.next_deadline().is_some_and(|at| at <= now.instant) {
                    group.membership.on_deadline(step);
                    group.review_by(review_at);
                }
            });
            self.review_if_due(&id, step);
        }
    }
}

pub(super) fn check_id(id: &str) -> Result<(), GroupError> {
    let valid = (1..=limits::NAME_BYTES).contains(&id.len());
    valid.then_some(()).ok_or(GroupError::InvalidGroupId)
}
