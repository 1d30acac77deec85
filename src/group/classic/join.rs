//! JoinGroup: letting in new members, known ones, and static ones that have restarted.

use std::time::Duration;

use bytes::Bytes;

use super::members::{self, Member, Pending, Session};
use super::{Claim, ClassicGroup, Join, JoinRefused, Joined, Offer, Profile, Reply, State};
use crate::coordinator::Ticket;
use crate::group::metrics::at_limit;
use crate::group::{GroupError, Name, Step, limits};

/// How long a new member may wait for its first generation; as in Kafka.
const NEW_MEMBER_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// A join that has passed the checks common to all.
struct Applicant {
    profile: Profile,
    offers: Vec<Offer>,
    protocol_type: Name,
    ticket: Ticket,
    /// The bytes that the shard can spare.
    room: usize,
}

impl ClassicGroup {
    /// On an error, the caller answers `ticket`.
    pub fn join(
        &mut self,
        join: Join,
        ticket: Ticket,
        room: usize,
        initial_delay: Duration,
        step: &mut Step,
    ) -> Result<(), GroupError> {
        if !self.is_compatible(&join) {
            return Err(GroupError::InconsistentProtocol);
        }
        let Join { takes_id_first, can_skip_assignment, .. } = join;
        let has_id = !join.member_id.is_empty();
        let applicant = Applicant::new(join, ticket, room);
        let Profile { id, instance_id, .. } = &applicant.profile;
        match (has_id, instance_id) {
            (false, None) if takes_id_first => self.hand_out_id(&applicant, step),
            (false, None) => self.admit(applicant, initial_delay, step),
            (false, Some(instance_id)) => match self.members.of_instance(instance_id) {
                Some(old) => {
                    let old_id = old.profile.id.clone();
                    self.take_over(&old_id, applicant, can_skip_assignment, step)
                }
                None => self.admit(applicant, initial_delay, step),
            },
            (true, None) if self.pending.contains(id) => self.admit(applicant, initial_delay, step),
            (true, _) => self.rejoin(applicant, step),
        }
    }

    fn is_compatible(&self, join: &Join) -> bool {
        self.state == State::Empty
            || self.protocol_type.as_ref() == Some(&join.protocol_type)
                && join.offers.iter().any(|offer| self.members.all_offer(&offer.protocol))
    }

    /// A client that retries its first join would otherwise leave a member behind each time.
    fn hand_out_id(&mut self, applicant: &Applicant, step: &mut Step) -> Result<(), GroupError> {
        let member_id = applicant.profile.id.clone();
        self.check_room(1, Pending::weight(&member_id), applicant.room)?;
        let deadline = step.now.instant + applicant.profile.session_timeout;
        self.pending.insert(member_id.clone(), deadline);
        self.wake_by(Some(deadline));
        let refusal = JoinRefused { error: GroupError::MemberIdRequired, member_id };
        step.replies.push((applicant.ticket, Reply::Join(Err(refusal))));
        Ok(())
    }

    fn admit(
        &mut self,
        applicant: Applicant,
        initial_delay: Duration,
        step: &mut Step,
    ) -> Result<(), GroupError> {
        let bytes = applicant.bytes() + applicant.protocol_type.len();
        let Applicant { profile, offers, protocol_type, ticket, room } = applicant;
        self.check_room(usize::from(!self.pending.contains(&profile.id)), bytes, room)?;
        self.pending.remove(&profile.id);
        self.protocol_type = Some(protocol_type);
        self.leader.get_or_insert_with(|| profile.id.clone());
        let deadline = Some(step.now.instant + NEW_MEMBER_TIMEOUT);
        self.wake_by(deadline);
        let session = Session { deadline, is_new: true, ..Session::default() };
        let (assignment, joining) = (Bytes::new(), Some(ticket));
        self.members.insert(Member { profile, offers, assignment, target: None, joining, session });
        self.on_new_member(initial_delay, step);
        Ok(())
    }

    fn rejoin(&mut self, mut applicant: Applicant, step: &mut Step) -> Result<(), GroupError> {
        let id = applicant.profile.id.clone();
        let claim = Claim { member_id: &id, instance_id: applicant.profile.instance_id.as_deref() };
        let member = self.members.claimed(claim)?;
        let unchanged = member.offers == applicant.offers;
        applicant.profile.instance_id = member.profile.instance_id.clone();
        // A member with nothing new to say has missed its answer. The leader of a stable group is
        // the exception: it joins to have partitions assigned again, as when a topic has grown.
        let missed_answer = match self.state {
            State::CompletingRebalance => unchanged,
            State::Stable => unchanged && !self.is_leader(&id),
            State::Empty | State::PreparingRebalance => false,
        };
        if missed_answer {
            step.replies.push((applicant.ticket, Reply::Join(Ok(self.joined(&id)))));
        } else {
            self.replace(&id, applicant, GroupError::RebalanceInProgress, step)?;
            self.rebalance("a member joined again", step);
        }
        Ok(())
    }

    /// A static member has restarted: its old id is fenced, and in a stable group it resumes its
    /// assignment without a rebalance (KIP-345).
    fn take_over(
        &mut self,
        old_id: &Name,
        applicant: Applicant,
        can_skip_assignment: bool,
        step: &mut Step,
    ) -> Result<(), GroupError> {
        let (id, ticket) = (applicant.profile.id.clone(), applicant.ticket);
        self.replace(old_id, applicant, GroupError::FencedInstance, step)?;
        let leads = self.is_leader(old_id);
        if leads {
            self.leader = Some(id.clone());
        }
        // Its old self may have been the one to give up what others wait for.
        let awaited = self.members.iter().any(|member| member.target.is_some());
        if self.state != State::Stable || self.elect_protocol() != self.protocol || awaited {
            self.rebalance("a static member restarted", step);
            return Ok(());
        }
        self.store(self.roster(self.protocol.as_deref()), step);
        self.review_locality_later(step.now);
        let mut joined = self.joined(&id);
        joined.skip_assignment = leads && can_skip_assignment;
        if leads && !can_skip_assignment {
            // A stable group would ignore its assignment, so it must not learn that it leads.
            joined.leader = Some(old_id.clone());
            joined.members.clear();
        }
        step.replies.push((ticket, Reply::Join(Ok(joined))));
        Ok(())
    }

    /// Puts the applicant in a member's place. Requests that waited there are answered `error`.
    fn replace(
        &mut self,
        old_id: &str,
        applicant: Applicant,
        error: GroupError,
        step: &mut Step,
    ) -> Result<(), GroupError> {
        let old = self.members.get(old_id).expect("the caller found it");
        let growth = applicant.bytes().saturating_sub(members::weight(&old.profile, &old.offers));
        self.check_room(0, growth, applicant.room)?;
        let mut member = self.members.remove(old_id).expect("the caller found it");
        member.refuse_waiting(error, step);
        member.profile = applicant.profile;
        member.offers = applicant.offers;
        member.joining = Some(applicant.ticket);
        if !member.session.is_new {
            self.wake_by(Some(member.renew(step.now.instant)));
        }
        self.members.insert(member);
        Ok(())
    }

    fn check_room(&self, members: usize, bytes: usize, room: usize) -> Result<(), GroupError> {
        let members = self.members.count() + self.pending.count() + members;
        if members > limits::GROUP_MEMBERS || !self.fits(bytes, room) {
            return Err(at_limit("join", GroupError::GroupFull));
        }
        Ok(())
    }

    pub(super) fn joined(&self, id: &Name) -> Joined {
        let protocol = self.protocol.as_deref();
        Joined {
            member_id: id.clone(),
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            members: if self.is_leader(id) { self.roster(protocol) } else { Vec::new() },
            skip_assignment: false,
        }
    }
}

impl Applicant {
    fn new(join: Join, ticket: Ticket, room: usize) -> Self {
        let protocol_type = join.protocol_type.clone();
        let (profile, offers) = join.into_profile();
        Self { profile, offers, protocol_type, ticket, room }
    }

    fn bytes(&self) -> usize {
        members::weight(&self.profile, &self.offers)
    }
}
