//! Members that speak the classic protocol, in a group that does not.
//!
//! Such a member's generation is its epoch. It is told that the group is rebalancing whenever it has
//! a step to take, takes the step by joining, and learns its share by syncing. Nobody leads.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::ConsumerProtocolAssignment;
use kafka_protocol::protocol::{Message, StrBytes};

use super::members::{Request, RequestKind};
use super::{
    ClassicTerms, ConsumerGroup, Epoch, Member, PartitionSet, Progress, Share, Subscription, Terms,
};
use crate::coordinator::{Now, Ticket};
use crate::group::classic::{self, CONSUMERS, Listed, Profile};
use crate::group::{
    Assigned, Claim, Generation, GroupError, Join, JoinRefused, Joined, Name, Offer, Reply, Step,
    Sync,
};
use crate::metadata::Image;

impl ConsumerGroup {
    /// On an error, the caller answers `ticket`.
    pub fn join(
        &mut self,
        join: Join,
        ticket: Ticket,
        terms: &Terms,
        step: &mut Step,
    ) -> Result<(), GroupError> {
        let is_shared = |offer: &Offer| self.members.all_classic_offer(&offer.protocol);
        if &*join.protocol_type != CONSUMERS || !join.offers.iter().any(is_shared) {
            return Err(GroupError::InconsistentProtocol);
        }
        let (has_id, takes_id_first) = (!join.member_id.is_empty(), join.takes_id_first);
        let (mut profile, offers) = join.into_profile();
        let id = profile.id.clone();
        let old = match profile.instance_id.as_deref() {
            None if !has_id && takes_id_first => {
                let refusal = JoinRefused { error: GroupError::MemberIdRequired, member_id: id };
                step.replies.push((ticket, Reply::Join(Err(refusal))));
                return Ok(());
            }
            None => self.members.get(&id),
            Some(instance_id) if !has_id => self.members.of_instance(instance_id),
            instance_id => Some(self.members.claimed(Claim { member_id: &id, instance_id })?),
        };
        profile.instance_id = profile.instance_id.or(old.and_then(|it| it.instance_id.clone()));
        let (member, owned) = Member::of_classic(profile, offers, step.image)
            .ok_or(GroupError::InconsistentProtocol)?;
        self.enrol(member, old.cloned(), terms, step)?;
        let request = Request { ticket, owned: Some(owned), kind: RequestKind::Join };
        self.serve(&id, request, terms, step);
        Ok(())
    }

    /// The member has its rebalance timeout in which to sync.
    pub(super) fn joined(&mut self, id: &Name, epoch: Epoch, now: Now) -> Joined {
        self.members.session(id).due = None;
        self.expect_progress(id, now);
        Joined {
            member_id: id.clone(),
            generation: Generation(epoch.0),
            protocol_type: Some(CONSUMERS.into()),
            protocol: Some(self.member(id).offers()[0].protocol.clone()),
            leader: None,
            members: Vec::new(),
            skip_assignment: false,
        }
    }

    pub fn sync(
        &mut self,
        sync: &Sync,
        terms: &Terms,
        step: &Step,
    ) -> Result<Assigned, GroupError> {
        let (member, share) = self.hear_from(sync.claim, sync.generation, terms, step.now)?;
        let offer = &member.offers()[0];
        if sync.protocol_type.is_some_and(|name| name != CONSUMERS)
            || sync.protocol.is_some_and(|name| name != &*offer.protocol)
        {
            return Err(GroupError::InconsistentProtocol);
        }
        // One that must give up partitions is told which before anything else.
        if share.epoch != self.target_epoch() && share.progress != Progress::Revoking {
            self.expect_progress(&member.id, step.now);
            return Err(GroupError::RebalanceInProgress);
        }
        self.members.session(&member.id).due = None;
        Ok(Assigned {
            protocol_type: Some(CONSUMERS.into()),
            protocol: Some(offer.protocol.clone()),
            assignment: embed(&share.assigned, offer, step.image),
        })
    }

    pub fn heartbeat(
        &mut self,
        claim: Claim,
        generation: Generation,
        terms: &Terms,
        now: Now,
    ) -> Result<(), GroupError> {
        let (member, share) = self.hear_from(claim, generation, terms, now)?;
        // Each join stops an eager consumer, so it waits until all that it awaits is free.
        let target = self.target(&member.id);
        let is_blocked = share.progress == Progress::Awaiting
            && share.epoch == self.target_epoch()
            && target.without(&share.assigned).any(|key| self.members.held.of(&key) > 0);
        if is_blocked || share.has_reached(self.target_epoch()) {
            return Ok(());
        }
        self.expect_progress(&member.id, now);
        Err(GroupError::RebalanceInProgress)
    }

    /// Checks that a request comes from a classic member in its epoch, and renews its session.
    fn hear_from(
        &mut self,
        claim: Claim,
        generation: Generation,
        terms: &Terms,
        now: Now,
    ) -> Result<(Arc<Member>, Share), GroupError> {
        let member = self.members.claimed(claim)?.clone();
        if member.classic.is_none() {
            return Err(GroupError::UnknownMember);
        }
        self.check_epoch(&member.id, Some(generation))?;
        self.renew(&member.id, terms, now);
        let share = self.share(&member.id);
        Ok((member, share))
    }
}

impl Member {
    /// Also gives what it says that it owns. `None` if its subscription cannot be read.
    pub(super) fn of_classic(
        profile: Profile,
        offers: Vec<Offer>,
        image: &Image,
    ) -> Option<(Self, PartitionSet)> {
        let stated = classic::Subscription::read(&offers.first()?.metadata)?;
        let topics = stated.topics.iter().map(|name| name.as_str().into()).collect();
        let member = Self {
            id: profile.id,
            instance_id: profile.instance_id,
            client_id: profile.client_id,
            client_host: profile.client_host,
            whereabouts: profile.whereabouts,
            subscription: Arc::new(Subscription { topics, pattern: None }),
            subject: None,
            rebalance_timeout: profile.rebalance_timeout,
            assignor: None,
            classic: Some(Arc::new(ClassicTerms {
                session_timeout: profile.session_timeout,
                offers,
            })),
        };
        Some((member, identify(&stated.owned, image)))
    }
}

/// Leaves out topics that do not exist.
pub fn identify(partitions: &Listed, image: &Image) -> PartitionSet {
    let known = partitions.iter().filter_map(|(name, it)| Some((image.topic(name)?.id, &it[..])));
    PartitionSet::from_wire(known)
}

/// An assignment in the version of the subscription that `offer` holds.
pub fn embed(partitions: &PartitionSet, offer: &Offer, image: &Image) -> Bytes {
    let version = (&offer.metadata[..]).try_get_i16().unwrap_or(0);
    let named = partitions.named(image);
    let share = classic::Share {
        version: version.clamp(0, ConsumerProtocolAssignment::VERSIONS.max),
        partitions: named.map(|(name, _, it)| (StrBytes::from(name.to_owned()), it)).collect(),
        ..classic::Share::default()
    };
    share.write()
}
