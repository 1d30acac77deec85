//! What starts a rebalance and what ends its wait for members: joins, departures and timeouts.

use std::time::{Duration, Instant};

use metrics::counter;

use super::members::{Member, Pending};
use super::{Claim, ClassicGroup, Generation, JoinRefused, Reply, State};
use crate::group::metrics::MEMBERS_EXPIRED;
use crate::group::{GroupError, Name, Step};

/// The least wait between looks at a group whose members are all static and all absent.
const ABSENCE_CHECK: Duration = Duration::from_secs(1);

/// An empty group waits a while for more members, so that a fleet starts with one rebalance. It
/// waits again as long as members keep arriving (KIP-134).
pub struct InitialDelay {
    period: Duration,
    latest_end: Instant,
    member_arrived: bool,
}

impl ClassicGroup {
    /// Returns an outcome for each claim. One with no member id removes a static member by its
    /// instance id, as an operator does.
    pub fn leave(&mut self, claims: &[Claim], step: &mut Step) -> Vec<Result<(), GroupError>> {
        let before = self.members.count();
        let outcomes = claims.iter().map(|&claim| self.let_go(claim, step)).collect();
        if self.members.count() < before {
            self.rebalance("a member left", step);
        } else {
            self.end_join_phase_if_all_joined(step);
        }
        outcomes
    }

    pub fn dismiss_all(&mut self, step: &mut Step) {
        let ids: Vec<_> = self.members.iter().map(|member| member.profile.id.clone()).collect();
        self.pending = Pending::default();
        if !ids.is_empty() {
            ids.iter().for_each(|id| self.remove(id, step));
            self.initial_delay = None;
            self.rebalance("its queue overflowed", step);
        }
    }

    fn let_go(&mut self, claim: Claim, step: &mut Step) -> Result<(), GroupError> {
        if self.pending.remove(claim.member_id) {
            return Ok(());
        }
        let member = match claim {
            Claim { member_id: "", instance_id: Some(instance_id) } => {
                self.members.of_instance(instance_id).ok_or(GroupError::UnknownMember)?
            }
            _ => self.members.claimed(claim)?,
        };
        let id = member.profile.id.clone();
        self.remove(&id, step);
        Ok(())
    }

    pub fn on_deadline(&mut self, step: &mut Step) {
        let now = step.now.instant;
        self.pending.expire(now);
        let silent = |member: &Member| member.expires_at().is_some_and(|at| at <= now);
        if self.expel("its session timed out", silent, step) {
            self.rebalance("a session timed out", step);
        }
        self.end_join_phase_if_all_joined(step);
        if self.phase_deadline.take_if(|at| *at <= now).is_some() {
            self.on_phase_deadline(step);
        }
        self.review_locality_if_due(step);
        let sessions = self.members.iter().filter_map(Member::expires_at);
        self.wake_at =
            sessions.chain(self.pending.next_deadline()).chain(self.phase_deadline).min();
    }

    fn on_phase_deadline(&mut self, step: &mut Step) {
        let now = step.now.instant;
        if self.state != State::PreparingRebalance {
            if self.expel("it sent no SyncGroup", |member| member.session.owes_sync, step) {
                self.rebalance("a member sent no SyncGroup", step);
            }
        } else if let Some(delay) = &mut self.initial_delay
            && std::mem::take(&mut delay.member_arrived)
            && now < delay.latest_end
        {
            let deadline = delay.latest_end.min(now + delay.period);
            self.wait_until(deadline);
        } else {
            self.end_join_phase(step);
        }
    }

    pub(super) fn on_new_member(&mut self, initial_delay: Duration, step: &mut Step) {
        if let Some(delay) = &mut self.initial_delay {
            delay.member_arrived = true;
        } else if self.state != State::Empty {
            self.rebalance("a member joined", step);
        } else if initial_delay.is_zero() {
            self.end_join_phase(step);
        } else {
            let latest_end = step.now.instant + self.members.longest_rebalance_timeout();
            self.initial_delay =
                Some(InitialDelay { period: initial_delay, latest_end, member_arrived: false });
            self.state = State::PreparingRebalance;
            self.wait_until(step.now.instant + initial_delay);
        }
    }

    /// Starts a rebalance, or carries on with the one that is gathering members.
    pub(super) fn rebalance(&mut self, reason: &'static str, step: &mut Step) {
        self.steering.abandon();
        if self.state == State::CompletingRebalance {
            self.answer_syncs(Err(GroupError::RebalanceInProgress), step);
        }
        if self.state != State::PreparingRebalance {
            tracing::info!(group = &*self.id, reason, "group is rebalancing");
            self.state = State::PreparingRebalance;
            self.wait_until(step.now.instant + self.members.longest_rebalance_timeout());
        }
        self.end_join_phase_if_all_joined(step);
    }

    fn end_join_phase_if_all_joined(&mut self, step: &mut Step) {
        let gathering = self.state == State::PreparingRebalance && self.initial_delay.is_none();
        if gathering && self.members.all_joining() && self.pending.count() == 0 {
            self.end_join_phase(step);
        }
    }

    /// Starts the next generation. Static members are in it even if they have not joined: only
    /// their session's end removes them (KIP-345).
    fn end_join_phase(&mut self, step: &mut Step) {
        self.initial_delay = None;
        self.phase_deadline = None;
        let late = |each: &Member| each.joining.is_none() && each.profile.instance_id.is_none();
        self.expel("it did not join in time", late, step);
        let timeout = self.members.longest_rebalance_timeout();
        let leader = self.elect_leader();
        if leader.is_none() && self.members.count() > 0 {
            return self.wait_until(step.now.instant + timeout.max(ABSENCE_CHECK));
        }
        self.generation = Generation(self.generation.0.checked_add(1).unwrap_or(1));
        self.leader = leader;
        self.protocol = self.elect_protocol();
        if self.members.count() == 0 {
            return self.store(Vec::new(), step);
        }
        self.state = State::CompletingRebalance;
        self.answer_joins(step);
        self.wait_until(step.now.instant + timeout);
    }

    fn answer_joins(&mut self, step: &mut Step) {
        let waiting = self.members.iter().filter_map(|member| {
            Some((member.joining?, Reply::Join(Ok(self.joined(&member.profile.id)))))
        });
        step.replies.extend(waiting);
        self.members.update_all(|member| {
            member.joining = None;
            member.session.is_new = false;
            member.session.owes_sync = true;
        });
        self.renew_sessions(step.now);
    }

    /// The leader stays if it has joined.
    fn elect_leader(&self) -> Option<Name> {
        let joined = self.members.iter().filter(|member| member.joining.is_some());
        let ids = joined.map(|member| &member.profile.id);
        ids.min_by_key(|&id| (!self.is_leader(id), id)).cloned()
    }

    pub(super) fn elect_protocol(&self) -> Option<Name> {
        self.members.elect_protocol(self.leader.as_ref()?)
    }

    /// Removes the members that have missed a timeout, and returns whether there were any.
    fn expel(
        &mut self,
        reason: &'static str,
        missed: impl Fn(&Member) -> bool,
        step: &mut Step,
    ) -> bool {
        let members = self.members.iter().filter(|member| missed(member));
        let ids: Vec<_> = members.map(|member| member.profile.id.clone()).collect();
        for id in &ids {
            tracing::info!(group = &*self.id, member = &**id, reason, "member removed");
            counter!(MEMBERS_EXPIRED).increment(1);
            self.remove(id, step);
        }
        !ids.is_empty()
    }

    fn remove(&mut self, id: &str, step: &mut Step) {
        let mut member = self.members.remove(id).expect("the caller found it");
        member.refuse_waiting(GroupError::UnknownMember, step);
    }

    fn wait_until(&mut self, deadline: Instant) {
        self.phase_deadline = Some(deadline);
        self.wake_by(self.phase_deadline);
    }
}

impl Member {
    /// Answers whatever request of this member is waiting.
    pub(super) fn refuse_waiting(&mut self, error: GroupError, step: &mut Step) {
        if let Some(ticket) = self.joining.take() {
            let refusal = JoinRefused::of_member(&self.profile.id, error);
            step.replies.push((ticket, Reply::Join(Err(refusal))));
        }
        if let Some(ticket) = self.session.syncing.take() {
            step.replies.push((ticket, Reply::Sync(Err(error))));
        }
    }
}
