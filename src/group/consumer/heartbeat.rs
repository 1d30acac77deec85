//! ConsumerGroupHeartbeat, and what a classic member's JoinGroup shares with it: enrolling a member,
//! and moving it a step towards its target.

use std::sync::Arc;
use std::time::Duration;

use metrics::counter;

use super::members::{Request, RequestKind};
use super::{Beat, Change, ConsumerGroup, Epoch, Member, Progress, Standing, Subscription, Terms};
use crate::coordinator::Ticket;
use crate::group::metrics::at_limit;
use crate::group::{Claim, GroupError, Name, Reply, Step, limits};

const FENCED: &str = "sluicegate_group_members_fenced_total";

/// The heartbeat interval of a member that waits for others to give up its partitions.
/// librdkafka also takes it for the request's timeout, so it must leave time for a commit.
const EAGER_INTERVAL: Duration = Duration::from_secs(1);

impl Beat {
    /// The member as this makes it, given what it was.
    pub(in crate::group) fn member(&self, old: Option<&Member>) -> Member {
        let blank = Member::default();
        let old = old.filter(|_| self.epoch != Epoch::JOIN).unwrap_or(&blank);
        let mut subscription = old.subscription.clone();
        if let Some(topics) = self.topics.as_ref().filter(|it| **it != subscription.topics) {
            let pattern = subscription.pattern.clone();
            subscription = Arc::new(Subscription { topics: topics.clone(), pattern });
        }
        if let Some(pattern) = &self.pattern {
            let pattern = Some(pattern.clone()).filter(|pattern| !pattern.is_empty());
            if pattern != subscription.pattern {
                Arc::make_mut(&mut subscription).pattern = pattern;
            }
        }
        let mut whereabouts = self.whereabouts.clone();
        whereabouts.rack = whereabouts.rack.or(old.whereabouts.rack.clone());
        Member {
            id: self.member_id.clone(),
            instance_id: self.instance_id.clone().or(old.instance_id.clone()),
            client_id: self.client_id.clone(),
            client_host: self.client_host.clone(),
            whereabouts,
            subject: self.subject.clone().filter(|_| subscription.pattern.is_some()),
            subscription,
            rebalance_timeout: self.rebalance_timeout.unwrap_or(old.rebalance_timeout),
            assignor: self.assignor.or(old.assignor),
            classic: None,
        }
    }

    pub(in crate::group) fn claim(&self) -> Claim<'_> {
        Claim { member_id: &self.member_id, instance_id: self.instance_id.as_deref() }
    }

    fn is_full(&self) -> bool {
        let subscribes = self.topics.is_some() || self.pattern.is_some();
        subscribes && self.rebalance_timeout.is_some() && self.owned.is_some()
    }
}

impl ConsumerGroup {
    /// On an error, the caller answers `ticket`.
    pub fn beat(
        &mut self,
        beat: Beat,
        ticket: Ticket,
        terms: &Terms,
        step: &mut Step,
    ) -> Result<(), GroupError> {
        if let Epoch::LEAVE | Epoch::AWAY = beat.epoch {
            self.depart(&beat, step)?;
            let Beat { member_id, epoch, .. } = beat;
            let gone = Standing { member_id, epoch, interval: Duration::ZERO, assignment: None };
            step.replies.push((ticket, Reply::Beat(Ok(gone))));
            return Ok(());
        }
        let old = self.place_of(&beat)?;
        self.enrol(beat.member(old.as_deref()), old, terms, step)?;
        let kind = RequestKind::Beat { is_full: beat.is_full() };
        self.serve(&beat.member_id, Request { ticket, owned: beat.owned, kind }, terms, step);
        Ok(())
    }

    /// The member that sends `beat`, or whose place the sender takes; `None` for a new one.
    fn place_of(&self, beat: &Beat) -> Result<Option<Arc<Member>>, GroupError> {
        if beat.epoch != Epoch::JOIN {
            let member = self.members.claimed(beat.claim())?;
            if !self.share(&member.id).admits(beat.epoch, beat.owned.as_ref()) {
                counter!(FENCED).increment(1);
                return Err(GroupError::FencedMemberEpoch);
            }
            return Ok(Some(member.clone()));
        }
        // A known member joins again when it has been fenced, or has missed its first answer.
        let holder = beat.instance_id.as_ref().and_then(|it| self.members.of_instance(it));
        if let Some(holder) = holder
            && holder.id != beat.member_id
            && holder.classic.is_none()
            && self.share(&holder.id).epoch != Epoch::AWAY
        {
            return Err(GroupError::UnreleasedInstance);
        }
        Ok(holder.or(self.members.get(&beat.member_id)).cloned())
    }

    /// Stores `member`, in the place of `old`.
    pub(super) fn enrol(
        &mut self,
        member: Member,
        old: Option<Arc<Member>>,
        terms: &Terms,
        step: &mut Step,
    ) -> Result<(), GroupError> {
        if old.as_deref() == Some(&member) {
            return Ok(());
        }
        self.check_room(&member, old.as_deref(), terms.room)?;
        let id = member.id.clone();
        let same = old.as_ref().filter(|old| old.subscription == member.subscription);
        let is_covered = same.is_some_and(|old| self.members.session(&old.id).is_covered);
        if same.is_none_or(|old| old.assignor != member.assignor) {
            self.raise_epoch(step);
        } else if same.is_some_and(|old| old.whereabouts != member.whereabouts) {
            self.review_locality_later(step.now);
        }
        if same.is_some_and(|old| old.subject != member.subject) {
            self.review_topics();
        }
        let change = Change::Member(id.clone(), Some(Arc::new(member)));
        match old.filter(|old| old.id != id) {
            Some(old) => self.take_over(&old.id, &id, change, step),
            None => self.write(change, step),
        }
        self.members.session(&id).is_covered = is_covered;
        Ok(())
    }

    /// A static member has restarted, and resumes its partitions under a new id (KIP-345).
    fn take_over(&mut self, old_id: &Name, id: &Name, enrolment: Change, step: &mut Step) {
        if self.members.get(id).is_some() {
            self.dismiss(std::slice::from_ref(id), GroupError::UnknownMember, step);
        }
        let (target, share) = (self.target(old_id), self.share(old_id).parked(Epoch::JOIN));
        self.erase(old_id, GroupError::FencedInstance, step);
        self.write(enrolment, step);
        self.write(Change::Target(id.clone(), Some(target)), step);
        self.write(Change::Share(id.clone(), Some(share)), step);
    }

    fn check_room(
        &self,
        new: &Member,
        old: Option<&Member>,
        room: usize,
    ) -> Result<(), GroupError> {
        let patterns = &self.members.patterns;
        let is_new = |pattern: &Name| patterns.of(pattern) == 0;
        let is_own = |pattern: &Name| patterns.of(pattern) == 1;
        let adds_pattern = new.subscription.pattern.as_ref().is_some_and(is_new)
            && !old.and_then(|old| old.subscription.pattern.as_ref()).is_some_and(is_own);
        let fits = self.members.count() + usize::from(old.is_none()) <= limits::GROUP_MEMBERS
            && patterns.keys().len() + usize::from(adds_pattern) <= limits::GROUP_PATTERNS
            && self.fits(new.bytes().saturating_sub(old.map_or(0, Member::bytes)), room);
        fits.then_some(()).ok_or_else(|| at_limit("join", GroupError::GroupFull))
    }

    /// Answers a member now, or once the target covers its subscription.
    pub(super) fn serve(
        &mut self,
        id: &Name,
        mut request: Request,
        terms: &Terms,
        step: &mut Step,
    ) {
        // A client has one request in flight, so it has given up on any earlier one.
        if let Some(earlier) = &mut self.members.session(id).waiting {
            request.owned = request.owned.or(earlier.owned.take());
        }
        self.refuse_waiting(id, GroupError::RebalanceInProgress, step);
        self.renew(id, terms, step.now);
        let session = self.members.session(id);
        if !session.is_covered {
            session.waiting = Some(request);
            return;
        }
        let (before, target) = (self.share(id), self.target(id));
        let holders = |key| self.members.held.of(&key);
        let next = before.next((self.target_epoch(), &target), request.owned.as_ref(), holders);
        if let Some(next) = &next {
            self.write(Change::Share(id.clone(), Some(next.clone())), step);
            self.members.session(id).due = None;
        }
        let share = next.as_ref().unwrap_or(&before);
        let reply = match request.kind {
            RequestKind::Beat { is_full } => {
                if share.progress == Progress::Revoking {
                    self.expect_progress(id, step.now);
                }
                let is_news = next.is_some() && share.assigned != before.assigned;
                // The answer may be lost, and librdkafka would not ask for it again.
                let is_informed = &mut self.members.session(id).is_informed;
                *is_informed =
                    request.owned.map_or(*is_informed && !is_news, |it| it == share.assigned);
                let tells = is_full || is_news || !*is_informed;
                let interval = match share.progress {
                    Progress::Awaiting => terms.heartbeat_interval.min(EAGER_INTERVAL),
                    Progress::Stable | Progress::Revoking => terms.heartbeat_interval,
                };
                let assignment = tells.then(|| share.assigned.clone());
                let (member_id, epoch) = (id.clone(), share.epoch);
                Reply::Beat(Ok(Standing { member_id, epoch, interval, assignment }))
            }
            RequestKind::Join => Reply::Join(Ok(self.joined(id, share.epoch, step.now))),
        };
        step.replies.push((request.ticket, reply));
    }
}
