//! The site's assignor in place of the leader's: when it steps in, and when it asks for a rebalance.
//!
//! The leader assigns as it always does. Its answer goes to a job with the members' subscriptions,
//! and what comes back is stored and handed out in its place.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::round::{Contract, Round, Seated};
use super::{ClassicGroup, Share, State};
use crate::config::{ClassicAssignment, GroupsConfig};
use crate::coordinator::Now;
use crate::group::locality::{Resident, Settling, Terrain};
use crate::group::{Groups, Step};
use crate::metadata::Image;
use crate::types::{InstanceId, PartitionIndex};

/// How long members wait behind other groups' jobs, before they get the leader's answer after all.
const QUEUE_PATIENCE: Duration = Duration::from_secs(5);

pub struct Steering {
    when: ClassicAssignment,
    settling: Settling,
    /// What the group's latest job works on. Jobs hold it weakly, so one that has been overtaken
    /// costs neither time nor memory.
    round: Option<Arc<Round>>,
    /// Set while members wait for that job.
    patience_ends: Option<Instant>,
}

impl Steering {
    pub fn new(settings: &GroupsConfig) -> Self {
        let settling = Settling::new(settings.locality_delay);
        Self { when: settings.classic_assignment, settling, round: None, patience_ends: None }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.settling.deadline().into_iter().chain(self.patience_ends).min()
    }

    /// The members have changed.
    pub fn abandon(&mut self) {
        (self.round, self.patience_ends) = (None, None);
        self.settling.watch(None);
    }
}

impl ClassicGroup {
    /// Starts to replace the leader's answer, which `answer` gives by member id. False if that is
    /// to stand as it is.
    pub(super) fn steer(&mut self, answer: impl Fn(&str) -> Bytes, step: &mut Step) -> bool {
        // The leader has repeated itself.
        if self.steering.round.is_some() {
            return true;
        }
        let Some(round) = self.round(answer, step.image) else { return false };
        self.steering.patience_ends = Some(step.now.instant + QUEUE_PATIENCE);
        self.offload(round, Round::replacement, step, |group, round, shares, room, step| {
            group.steering.patience_ends = None;
            // The leader's answer may stand because this instance has yet to hear of a partition.
            if shares.is_none() {
                group.review_locality_later(step.now);
            }
            let shares = shares.filter(|shares| group.has_room_for(shares, room));
            group.assign(shares.unwrap_or_else(|| round.leaders_answer()), room, step);
        });
        true
    }

    /// A job that has begun is waited for: it would take as long in every later round.
    pub fn hurry(&mut self, room: usize, step: &mut Step) {
        if self.steering.patience_ends.take_if(|at| *at <= step.now.instant).is_some()
            && let Some(round) = self.steering.round.take_if(|round| !round.has_begun())
        {
            self.review_locality_later(step.now);
            self.assign(round.leaders_answer(), room, step);
        }
    }

    /// A member's router may pick anew while it stays in the group. Heartbeats bring that, so it
    /// needs no record.
    fn note_route(&mut self, member_id: &str, routed: InstanceId, now: Now) {
        let member = self.members.get_mut(member_id);
        if member.is_some_and(|it| it.profile.whereabouts.routed.replace(routed) != Some(routed)) {
            self.review_locality_later(now);
        }
    }

    pub fn is_behind(&self, image: &Image) -> bool {
        self.steering.settling.is_behind(image) || self.is_unwatched()
    }

    pub fn on_metadata(&mut self, step: &mut Step) {
        if self.is_unwatched() {
            self.watch(step.image);
        }
        self.steering.settling.observe(step.image, step.now.instant);
    }

    pub fn review_locality_later(&mut self, now: Now) {
        if self.contract().is_some() {
            self.steering.settling.restart(now.instant);
        }
    }

    /// A rebalance that is still gathering members will see the owners as they are.
    pub(super) fn review_locality_if_due(&mut self, step: &mut Step) {
        if !self.steering.settling.take_due(step.now.instant) {
            return;
        }
        if self.steering.round.is_some() && self.state == State::CompletingRebalance {
            return self.review_locality_later(step.now);
        }
        if self.state != State::Stable {
            return;
        }
        let Some(round) = self.round(|_| Bytes::new(), step.image) else { return };
        self.offload(round, Round::could_be_more_local, step, |group, _, could, _, step| {
            // Owners that have moved again meanwhile are to settle first.
            if could && group.steering.deadline().is_none() {
                group.rebalance("more partitions can be local", step);
            }
        });
    }

    /// Empty unless the members are consumers that have their assignments.
    pub fn residents(&self, image: &Image) -> Vec<Resident> {
        let assigned = self.is_of_consumers() && self.state == State::Stable;
        let members = self.members.iter().filter(|_| assigned).map(|member| {
            let share = Share::read(&member.assignment).unwrap_or_default();
            let held = share.partitions.iter().flat_map(|(name, partitions)| {
                let topic = image.topic(name);
                partitions.iter().filter_map(move |&n| topic?.placement(PartitionIndex(n)))
            });
            let profile = &member.profile;
            Resident::new(image, (&profile.id, &profile.client_id), &profile.whereabouts, held)
        });
        members.collect()
    }

    fn contract(&self) -> Option<Contract> {
        let allowed = self.steering.when != ClassicAssignment::Never && self.is_of_consumers();
        Contract::of(self.protocol.as_deref().filter(|_| allowed)?)
    }

    /// As after a load.
    fn is_unwatched(&self) -> bool {
        self.state == State::Stable
            && self.contract().is_some()
            && !self.steering.settling.is_watching()
    }

    /// `None` if the site is not to assign. It then watches the racks alone, which may change that.
    fn watch(&mut self, image: &Image) -> Option<Terrain> {
        let has_home = self.members.iter().any(|it| image.home(&it.profile.whereabouts).is_some());
        let wanted = self.steering.when == ClassicAssignment::Always
            || has_home && image.has_several_racks();
        let names = wanted.then(|| self.subscribed_topics()).flatten();
        let texts = names.iter().flatten().filter_map(|name| str::from_utf8(name).ok());
        let terrain = Terrain::of(image, texts);
        self.steering.settling.watch(Some(terrain.clone()));
        names.and(Some(terrain))
    }

    fn round(&mut self, answer: impl Fn(&str) -> Bytes, image: &Image) -> Option<Round> {
        let (contract, terrain) = (self.contract()?, self.watch(image)?);
        let members = self.roster(self.protocol.as_deref()).into_iter().map(|member| Seated {
            home: image.home(&member.profile.whereabouts).map(|home| home.rack.into()),
            proposed: answer(&member.profile.id),
            member,
        });
        Some(Round::new(contract, terrain, members.collect()))
    }

    /// `then` runs only if no other job has been started, and no rebalance.
    fn offload<T: Send + 'static>(
        &mut self,
        round: Round,
        work: fn(&Round) -> T,
        step: &mut Step,
        then: fn(&mut Self, &Round, T, usize, &mut Step),
    ) {
        let round = Arc::downgrade(self.steering.round.insert(Arc::new(round)));
        let id = self.id.clone();
        let work = move || Some((work(&*round.upgrade()?), round));
        step.offload(work, move |groups: &mut Groups, done: Option<(T, Weak<Round>)>, step| {
            let Some((result, round)) = done else { return };
            let room = groups.room_for(&id).unwrap_or(0);
            // A group that has gone has nobody waiting.
            let (Ok(()) | Err(_)) = groups.operate(&id, step, |group, step| {
                if let Some(round) =
                    group.steering.round.take_if(|it| Arc::as_ptr(it) == round.as_ptr())
                {
                    then(group, &round, result, room, step);
                }
            });
        });
    }
}

impl Groups {
    pub fn note_route(&mut self, id: &str, member_id: &str, routed: InstanceId, now: Now) {
        self.edit(id, |group| group.classic.note_route(member_id, routed, now));
    }
}
