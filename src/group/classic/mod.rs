//! The classic rebalance protocol: members join, one of them assigns, and all fetch their share.
//!
//! ```text
//! Empty ──► PreparingRebalance ──► CompletingRebalance ──► Stable
//!   ▲────────────┘  ▲──────────────────────┴─────────────────┘
//! ```
//!
//! Eager and cooperative rebalances (KIP-429) differ only in what clients put in their metadata.
//! A group is stored when it becomes stable or empty. A rebalance in progress is not: after a
//! restart the last stored generation stands, and members that had moved on join again.
//!
//! Invariants: at least one protocol is offered by every member, and every ticket is answered once.

mod convert;
mod embedded;
mod join;
mod members;
mod messages;
mod rebalance;
mod round;
mod steer;
mod sync;

use std::collections::HashSet;
use std::time::Instant;

use bytes::Bytes;

pub use self::embedded::{Listed, Share, Subscription};
use self::members::{Member, Members, Pending};
pub use self::messages::*;
use self::rebalance::InitialDelay;
use self::steer::Steering;
use super::record::Record;
use super::{GroupError, Name, Reply, Step, limits};
use crate::config::GroupsConfig;
use crate::coordinator::Now;
use crate::types::Timestamp;

pub struct ClassicGroup {
    id: Name,
    state: State,
    generation: Generation,
    /// `None` in a group that has only ever held offsets.
    protocol_type: Option<Name>,
    protocol: Option<Name>,
    leader: Option<Name>,
    members: Members,
    pending: Pending,
    /// When the group was last stored.
    since: Option<Timestamp>,
    /// When the wait for joins ends, or the wait for syncs that follows it.
    phase_deadline: Option<Instant>,
    initial_delay: Option<InitialDelay>,
    /// No deadline in the group is earlier than this.
    wake_at: Option<Instant>,
    steering: Steering,
}

impl ClassicGroup {
    pub fn new(id: Name, settings: &GroupsConfig) -> Self {
        Self {
            id,
            state: State::Empty,
            generation: Generation(0),
            protocol_type: None,
            protocol: None,
            leader: None,
            members: Members::default(),
            pending: Pending::default(),
            since: None,
            phase_deadline: None,
            initial_delay: None,
            wake_at: None,
            steering: Steering::new(settings),
        }
    }

    pub fn id(&self) -> &Name {
        &self.id
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn protocol_type(&self) -> Option<&Name> {
        self.protocol_type.as_ref()
    }

    pub fn member_count(&self) -> usize {
        self.members.count()
    }

    /// Whether one that joins under these names takes the place of a member.
    pub fn has_place_for(&self, Claim { member_id, instance_id }: Claim) -> bool {
        self.members.get(member_id).or_else(|| self.members.of_instance(instance_id?)).is_some()
    }

    pub fn bytes(&self) -> usize {
        let protocol_type = self.protocol_type.as_deref().map_or(0, str::len);
        protocol_type + self.members.bytes() + self.pending.bytes()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.wake_at.into_iter().chain(self.steering.deadline()).min()
    }

    pub fn empty_since(&self) -> Option<Timestamp> {
        self.since.filter(|_| self.state == State::Empty)
    }

    /// It has no members, and none on the way.
    pub fn is_unused(&self) -> bool {
        self.state == State::Empty && self.pending.count() == 0
    }

    pub fn is_of_consumers(&self) -> bool {
        self.protocol_type.as_deref() == Some(CONSUMERS)
    }

    /// The names of the topics that members read; `None` when that cannot be told.
    pub fn subscribed_topics(&self) -> Option<HashSet<Bytes>> {
        let mut topics = HashSet::new();
        for member in self.members.iter() {
            let protocol = self.protocol.as_ref().filter(|_| self.is_of_consumers())?;
            let subscription = Subscription::read(member.metadata(protocol)?)?;
            topics.extend(subscription.topics.into_iter().map(|topic| topic.into_bytes()));
        }
        Some(topics)
    }

    pub fn describe(&self) -> Description {
        let protocol = self.protocol.clone().filter(|_| self.state == State::Stable);
        let members = self.roster(protocol.as_deref());
        Description {
            state: self.state,
            protocol_type: self.protocol_type.clone(),
            members,
            protocol,
        }
    }

    pub fn heartbeat(
        &mut self,
        claim: Claim,
        generation: Generation,
        now: Now,
    ) -> Result<(), GroupError> {
        self.hear_from(claim, Some(generation), now)?;
        match self.state {
            State::PreparingRebalance => Err(GroupError::RebalanceInProgress),
            _ => Ok(()),
        }
    }

    /// Members may commit until the next generation starts, so that they can hand over cleanly.
    /// Anyone else may only while there are no members.
    pub fn admit_commit(
        &mut self,
        claim: Claim,
        generation: Option<Generation>,
        now: Now,
    ) -> Result<(), GroupError> {
        if generation.is_none() && self.state == State::Empty {
            return Ok(());
        }
        self.hear_from(claim, generation, now)?;
        match self.state {
            State::CompletingRebalance => Err(GroupError::RebalanceInProgress),
            _ => Ok(()),
        }
    }

    /// Gives every member a whole session in which to find its new coordinator.
    pub fn renew_sessions(&mut self, now: Now) {
        let earliest = self.members.iter_mut().map(|member| member.renew(now.instant)).min();
        self.wake_by(earliest);
    }

    /// Takes on a stored generation. Members that are already here keep what is never stored: their
    /// sessions and their other offers.
    pub fn apply(&mut self, stored: &StoredGroup) {
        let mut before = std::mem::take(&mut self.members);
        for StoredMember { profile, subscription, assignment, target } in &stored.members {
            let protocol = stored.protocol.clone().expect("members have a protocol");
            let offer = Offer { protocol, metadata: subscription.clone() };
            let (offers, session) = (before.remove(&profile.id))
                .map(|member| (member.offers, member.session))
                .unwrap_or_default();
            let offers = if offers.contains(&offer) { offers } else { vec![offer] };
            let (profile, assignment, target) =
                (profile.clone(), assignment.clone(), target.clone());
            self.members.insert(Member {
                profile,
                offers,
                assignment,
                target,
                joining: None,
                session,
            });
        }
        self.state = if stored.members.is_empty() { State::Empty } else { State::Stable };
        self.generation = stored.generation;
        self.protocol_type = stored.protocol_type.clone();
        self.protocol = stored.protocol.clone();
        self.leader = stored.leader.clone();
        self.since = Some(stored.since);
    }

    /// Makes the current generation durable, with these members.
    fn store(&mut self, members: Vec<StoredMember>, step: &mut Step) {
        let stored = StoredGroup {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            since: step.now.wall,
            members,
        };
        self.apply(&stored);
        step.records.push(Record::Group { group: self.id.clone(), value: Some(stored) });
    }

    /// The members in order of id, with their metadata for `protocol`.
    fn roster(&self, protocol: Option<&str>) -> Vec<StoredMember> {
        let mut members: Vec<_> = self.members.iter().map(|each| each.stored(protocol)).collect();
        members.sort_unstable_by(|a, b| a.profile.id.cmp(&b.profile.id));
        members
    }

    /// Checks that a request comes from a member of this generation, and renews its session.
    fn hear_from(
        &mut self,
        claim: Claim,
        generation: Option<Generation>,
        now: Now,
    ) -> Result<(), GroupError> {
        let member = self.members.claimed(claim)?;
        if generation != Some(self.generation) {
            return Err(GroupError::IllegalGeneration);
        }
        let deadline = member.renew(now.instant);
        self.wake_by(Some(deadline));
        Ok(())
    }

    /// Whether the group can grow by so many bytes, in a shard that has `room` to spare.
    fn fits(&self, growth: usize, room: usize) -> bool {
        growth <= room.min(limits::MEMBERSHIP_BYTES.saturating_sub(self.bytes()))
    }

    fn is_leader(&self, id: &str) -> bool {
        self.leader.as_deref() == Some(id)
    }

    fn wake_by(&mut self, deadline: Option<Instant>) {
        self.wake_at = self.wake_at.into_iter().chain(deadline).min();
    }
}
