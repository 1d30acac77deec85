//! SyncGroup: the leader's assignment is stored, then handed to each member.

use std::collections::HashMap;

use bytes::Bytes;
use metrics::counter;

use super::members::Member;
use super::round::Handouts;
use super::{Assigned, ClassicGroup, Reply, State, Sync};
use crate::coordinator::Ticket;
use crate::group::metrics::{REBALANCES, at_limit};
use crate::group::{GroupError, Name, Step, limits};

impl ClassicGroup {
    /// On an error, the caller answers `ticket`.
    pub fn sync(
        &mut self,
        sync: &Sync,
        ticket: Ticket,
        room: usize,
        step: &mut Step,
    ) -> Result<(), GroupError> {
        self.hear_from(sync.claim, Some(sync.generation), step.now)?;
        if differ(sync.protocol_type, &self.protocol_type) || differ(sync.protocol, &self.protocol)
        {
            return Err(GroupError::InconsistentProtocol);
        }
        if self.state == State::PreparingRebalance {
            return Err(GroupError::RebalanceInProgress);
        }
        let member = self.members.claimed(sync.claim)?;
        member.session.owes_sync = false;
        if self.state == State::Stable {
            let assigned = Assigned {
                protocol_type: self.protocol_type.clone(),
                protocol: self.protocol.clone(),
                assignment: member.assignment.clone(),
            };
            step.replies.push((ticket, Reply::Sync(Ok(assigned))));
            return Ok(());
        }
        member.refuse_waiting(GroupError::RebalanceInProgress, step);
        member.session.syncing = Some(ticket);
        if self.is_leader(sync.claim.member_id) {
            self.take_leaders_answer(&sync.assignments, room, step);
        }
        Ok(())
    }

    /// A member that the leader left out gets an empty assignment.
    fn take_leaders_answer(&mut self, answer: &[(&str, &[u8])], room: usize, step: &mut Step) {
        let known = answer.iter().filter(|(id, _)| self.members.get(id).is_some());
        let answer: HashMap<&str, &[u8]> = known.copied().collect();
        if answer.values().map(|share| share.len()).sum::<usize>() > limits::MEMBERSHIP_BYTES {
            return self.refuse_assignment(step);
        }
        let share = |id: &str| Bytes::copy_from_slice(answer.get(id).copied().unwrap_or_default());
        if !self.steer(share, step) {
            let shares = answer.keys().map(|&id| (id.into(), (share(id), None)));
            self.assign(shares.collect(), room, step);
        }
    }

    pub(super) fn has_room_for(&self, shares: &Handouts, room: usize) -> bool {
        let before: usize = self.members.iter().map(Member::assigned_bytes).sum();
        let after = shares.values().flat_map(|(share, target)| target.iter().chain([share]));
        self.fits(after.map(Bytes::len).sum::<usize>().saturating_sub(before), room)
    }

    pub(super) fn assign(&mut self, mut shares: Handouts, room: usize, step: &mut Step) {
        if !self.has_room_for(&shares, room) {
            return self.refuse_assignment(step);
        }
        let mut members = self.roster(self.protocol.as_deref());
        for member in &mut members {
            (member.assignment, member.target) =
                shares.remove(&member.profile.id).unwrap_or_default();
        }
        self.store(members, step);
        self.answer_syncs(Ok(()), step);
        counter!(REBALANCES).increment(1);
        let (generation, members) = (self.generation.0, self.members.count());
        tracing::info!(group = &*self.id, generation, members, "group is stable");
    }

    fn refuse_assignment(&mut self, step: &mut Step) {
        self.answer_syncs(Err(at_limit("sync", GroupError::AssignmentTooLarge)), step);
        self.rebalance("the assignment was too large", step);
    }

    /// Answers every waiting SyncGroup, with the member's assignment or with the error.
    pub(super) fn answer_syncs(&mut self, outcome: Result<(), GroupError>, step: &mut Step) {
        let renewed = self.members.iter_mut().filter_map(|member| {
            let ticket = member.session.syncing.take()?;
            let assigned = outcome.map(|()| Assigned {
                protocol_type: self.protocol_type.clone(),
                protocol: self.protocol.clone(),
                assignment: member.assignment.clone(),
            });
            step.replies.push((ticket, Reply::Sync(assigned)));
            Some(member.renew(step.now.instant))
        });
        let earliest = renewed.min();
        self.wake_by(earliest);
    }
}

fn differ(believed: Option<&str>, actual: &Option<Name>) -> bool {
    believed.zip(actual.as_deref()).is_some_and(|(believed, actual)| believed != actual)
}
