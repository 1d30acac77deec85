//! The consumer protocol (KIP-848): the coordinator assigns, and each member follows at its own pace.
//!
//! ```text
//! a change ──► group epoch ──► target, by a job ──► each member's share, by its heartbeats
//! ```
//!
//! Invariants: no partition is given to a member while another's share holds it, and every ticket
//! is answered once. A crash can cut a step's records anywhere, so the group's epoch is raised
//! before the change that it counts, and the target's epoch is written after the targets.

mod classic;
mod convert;
mod departure;
mod growth;
mod heartbeat;
mod matches;
mod members;
mod messages;
mod partitions;
mod pattern;
mod planner;
mod round;
mod search;
mod share;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

pub use self::convert::Upgrade;
use self::members::Members;
pub use self::messages::*;
pub use self::partitions::PartitionSet;
pub use self::pattern::{Catalogue, check_pattern, compile as compile_pattern};
use self::planner::Planner;
pub use self::share::{Progress, Share};
use super::record::Record;
use super::{Claim, Generation, GroupError, Name, Resident, Step, limits};
use crate::config::GroupsConfig;
use crate::metadata::Image;
use crate::types::Timestamp;

pub struct ConsumerGroup {
    id: Name,
    /// `None` in what a crash has left of a conversion or a deletion.
    head: Option<Head>,
    target_epoch: Option<Epoch>,
    members: Members,
    planner: Planner,
    /// No member's deadline is earlier than this.
    wake_at: Option<Instant>,
}

/// What the shard tells each operation.
pub struct Terms {
    pub heartbeat_interval: Duration,
    pub session_timeout: Duration,
    /// The bytes that it can spare.
    pub room: usize,
}

impl ConsumerGroup {
    pub fn new(id: Name, settings: &GroupsConfig) -> Self {
        Self {
            id,
            head: None,
            target_epoch: None,
            members: Members::default(),
            planner: Planner::new(settings),
            wake_at: None,
        }
    }

    pub fn is_in_force(&self) -> bool {
        self.head.is_some()
    }

    pub fn has_records(&self) -> bool {
        self.is_in_force()
            || self.target_epoch.is_some()
            || self.members.ids_with_records().next().is_some()
    }

    pub fn member_count(&self) -> usize {
        self.members.count()
    }

    /// Whether one that joins under these names takes the place of a member.
    pub fn has_place_for(&self, Claim { member_id, instance_id }: Claim) -> bool {
        self.members.get(member_id).or_else(|| self.members.of_instance(instance_id?)).is_some()
    }

    pub fn bytes(&self) -> usize {
        self.members.bytes() + self.assigned_bytes()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.wake_at.into_iter().chain(self.planner.deadline()).min()
    }

    pub fn empty_since(&self) -> Option<Timestamp> {
        self.head.filter(|_| self.members.count() == 0).map(|head| head.since)
    }

    pub fn state(&self) -> ConsumerState {
        let has_arrived = |member: &Member| self.share(&member.id).has_reached(self.target_epoch());
        if self.members.count() == 0 {
            ConsumerState::Empty
        } else if self.epoch() != self.target_epoch() {
            ConsumerState::Assigning
        } else if self.members.iter().all(|(member, _)| has_arrived(member)) {
            ConsumerState::Stable
        } else {
            ConsumerState::Reconciling
        }
    }

    /// The names of the topics that members read; `None` while a regex has yet to be matched.
    pub fn subscribed_topics(&self) -> Option<HashSet<Bytes>> {
        let names = self.topic_names().map(|name| Bytes::copy_from_slice(name.as_bytes()));
        self.has_matched_all().then(|| names.collect())
    }

    pub fn describe(&self) -> ConsumerDescription {
        let members = self.members.iter().map(|(member, _)| DescribedMember {
            member: member.clone(),
            share: self.share(&member.id),
            target: self.target(&member.id),
        });
        ConsumerDescription {
            state: self.state(),
            epoch: self.epoch(),
            target_epoch: self.target_epoch(),
            assignor: self.members.assignor(),
            members: members.collect(),
        }
    }

    pub fn residents(&self, image: &Image) -> Vec<Resident> {
        let members = self.members.iter().map(|(member, _)| {
            let assigned = self.share(&member.id).assigned;
            let held = assigned
                .iter()
                .filter_map(|key| image.topic_by_id(key.topic)?.placement(key.index));
            Resident::new(image, (&member.id, &member.client_id), &member.whereabouts, held)
        });
        members.collect()
    }

    /// A member commits in its own epoch. Anyone else may only while there are no members.
    pub fn admit_commit(
        &self,
        member_id: &str,
        epoch: Option<Generation>,
        knows_member_epochs: bool,
    ) -> Result<(), GroupError> {
        if epoch.is_none() && self.members.count() == 0 {
            return Ok(());
        }
        if !knows_member_epochs
            && self.members.get(member_id).is_some_and(|it| it.classic.is_none())
        {
            return Err(GroupError::RequestTooOld);
        }
        self.check_epoch(member_id, epoch)
    }

    pub fn check_epoch(
        &self,
        member_id: &str,
        epoch: Option<Generation>,
    ) -> Result<(), GroupError> {
        let member = self.members.get(member_id).ok_or(GroupError::UnknownMember)?;
        if epoch == Some(Generation(self.share(member_id).epoch.0)) {
            Ok(())
        } else if member.classic.is_some() {
            Err(GroupError::IllegalGeneration)
        } else {
            Err(GroupError::StaleMemberEpoch)
        }
    }

    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Head(head) => self.head = *head,
            Change::TargetEpoch(epoch) => self.target_epoch = *epoch,
            Change::Member(id, member) => self.members.set_member(id, member.clone()),
            Change::Target(id, target) => self.members.set_target(id, target.clone()),
            Change::Share(id, share) => self.members.set_share(id, share.clone()),
        }
    }

    fn write(&mut self, change: Change, step: &mut Step) {
        self.apply(&change);
        step.records.push(Record::Consumer { group: self.id.clone(), change });
    }

    fn raise_epoch(&mut self, step: &mut Step) {
        let head = Head { epoch: self.epoch().next(), since: step.now.wall };
        self.write(Change::Head(Some(head)), step);
    }

    fn epoch(&self) -> Epoch {
        self.head.map(|head| head.epoch).unwrap_or_default()
    }

    fn target_epoch(&self) -> Epoch {
        self.target_epoch.unwrap_or_default()
    }

    fn member(&self, id: &str) -> &Arc<Member> {
        self.members.get(id).expect("the caller found it")
    }

    fn share(&self, id: &str) -> Share {
        self.members.share(id).cloned().unwrap_or_default()
    }

    fn target(&self, id: &str) -> PartitionSet {
        self.members.target(id).cloned().unwrap_or_default()
    }

    /// Whether the group can grow by so many bytes, in a shard that has `room` to spare.
    fn fits(&self, growth: usize, room: usize) -> bool {
        growth <= room.min(limits::MEMBERSHIP_BYTES.saturating_sub(self.bytes()))
    }
}
