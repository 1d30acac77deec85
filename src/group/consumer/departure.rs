//! How members go: by leaving, by falling silent, or by being too slow in a rebalance.

use std::time::Instant;

use metrics::counter;

use super::members::{RequestKind, Session};
use super::{Beat, Change, ConsumerGroup, Epoch, Terms};
use crate::coordinator::Now;
use crate::group::metrics::MEMBERS_EXPIRED;
use crate::group::{Claim, GroupError, JoinRefused, Name, Reply, Step};

impl ConsumerGroup {
    pub(super) fn depart(&mut self, beat: &Beat, step: &mut Step) -> Result<(), GroupError> {
        let id = self.members.claimed(beat.claim())?.id.clone();
        if beat.epoch == Epoch::LEAVE {
            self.dismiss(&[id], GroupError::UnknownMember, step);
            return Ok(());
        }
        // Its session runs on, and limits how long its partitions wait.
        self.refuse_waiting(&id, GroupError::RebalanceInProgress, step);
        self.members.session(&id).due = None;
        let share = self.share(&id).parked(Epoch::AWAY);
        self.write(Change::Share(id, Some(share)), step);
        Ok(())
    }

    /// LeaveGroup, which an operator may send for a member of either protocol. Returns an outcome
    /// for each claim.
    pub fn leave(&mut self, claims: &[Claim], step: &mut Step) -> Vec<Result<(), GroupError>> {
        let found = claims.iter().map(|&claim| match claim {
            Claim { member_id: "", instance_id: Some(instance_id) } => {
                self.members.of_instance(instance_id).ok_or(GroupError::UnknownMember)
            }
            _ => self.members.claimed(claim),
        });
        let found: Vec<_> = found.map(|member| member.map(|it| it.id.clone())).collect();
        let ids: Vec<_> = found.iter().flatten().cloned().collect();
        self.dismiss(&ids, GroupError::UnknownMember, step);
        found.into_iter().map(|id| id.map(drop)).collect()
    }

    pub fn dismiss_all(&mut self, step: &mut Step) {
        self.dismiss(&self.members.ids_where(|_| true), GroupError::UnknownMember, step);
    }

    /// Gives every member a whole session in which to find its new coordinator.
    pub fn start_sessions(&mut self, terms: &Terms, now: Now) {
        for id in self.members.ids_where(|_| true) {
            let share = self.share(&id);
            self.renew(&id, terms, now);
            self.members.session(&id).is_covered = share.epoch.0 > 0;
            if !share.revoking.is_empty() {
                self.expect_progress(&id, now);
            }
        }
    }

    /// Gives every member that has a session a whole new one.
    pub fn renew_sessions(&mut self, terms: &Terms, now: Now) {
        for id in self.members.ids_where(|session| session.ends.is_some()) {
            self.renew(&id, terms, now);
        }
    }

    pub fn on_deadline(&mut self, step: &mut Step) {
        let now = step.now.instant;
        self.planner.on_deadline(now);
        if self.wake_at.is_none_or(|at| at > now) {
            return;
        }
        let deadline = |session: &Session| session.ends.into_iter().chain(session.due).min();
        let expired =
            self.members.ids_where(|session| deadline(session).is_some_and(|at| at <= now));
        for id in &expired {
            let is_silent = self.members.session(id).ends.is_some_and(|at| at <= now);
            let reason =
                if is_silent { "its session timed out" } else { "it rebalanced too slowly" };
            tracing::info!(group = &*self.id, member = &**id, reason, "member removed");
        }
        counter!(MEMBERS_EXPIRED).increment(expired.len() as u64);
        self.dismiss(&expired, GroupError::UnknownMember, step);
        self.wake_at = self.members.iter().filter_map(|(_, session)| deadline(session)).min();
    }

    pub(super) fn renew(&mut self, id: &str, terms: &Terms, now: Now) {
        let classic = self.member(id).classic.as_ref();
        let ends = now.instant + classic.map_or(terms.session_timeout, |it| it.session_timeout);
        self.members.session(id).ends = Some(ends);
        self.wake_by(ends);
    }

    /// Starts a member's rebalance timeout, unless that is running.
    pub(super) fn expect_progress(&mut self, id: &str, now: Now) {
        let latest = now.instant + self.member(id).rebalance_timeout;
        let due = *self.members.session(id).due.get_or_insert(latest);
        self.wake_by(due);
    }

    /// Removes members, whose partitions then go to the others.
    pub(super) fn dismiss(&mut self, ids: &[Name], error: GroupError, step: &mut Step) {
        if !ids.is_empty() {
            self.raise_epoch(step);
            ids.iter().for_each(|id| self.erase(id, error, step));
        }
    }

    /// Deletes whatever records a member has. A request that it has waiting is answered `error`.
    pub(super) fn erase(&mut self, id: &Name, error: GroupError, step: &mut Step) {
        if self.members.share(id).is_some() {
            self.write(Change::Share(id.clone(), None), step);
        }
        if self.members.target(id).is_some() {
            self.write(Change::Target(id.clone(), None), step);
        }
        if self.members.get(id).is_some() {
            self.refuse_waiting(id, error, step);
            self.write(Change::Member(id.clone(), None), step);
        }
    }

    pub(super) fn refuse_waiting(&mut self, id: &Name, error: GroupError, step: &mut Step) {
        let Some(request) = self.members.session(id).waiting.take() else { return };
        let reply = match (request.kind, error) {
            // This protocol's way of saying "join again".
            (RequestKind::Beat { .. }, GroupError::RebalanceInProgress) => {
                Reply::Beat(Err(GroupError::FencedMemberEpoch))
            }
            (RequestKind::Beat { .. }, _) => Reply::Beat(Err(error)),
            (RequestKind::Join, _) => Reply::Join(Err(JoinRefused::of_member(id, error))),
        };
        step.replies.push((request.ticket, reply));
    }

    fn wake_by(&mut self, deadline: Instant) {
        self.wake_at = Some(self.wake_at.map_or(deadline, |at| at.min(deadline)));
    }
}
