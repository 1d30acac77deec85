//! A group's members, carried from one protocol to the other with what they hold.

use std::sync::Arc;

use super::classic::{embed, identify};
use super::{Change, ConsumerGroup, Epoch, Head, Member, PartitionSet, Progress, Share, Terms};
use crate::group::classic::{self, CONSUMERS, ClassicGroup, Profile, StoredGroup, StoredMember};
use crate::group::{Generation, GroupError, Name, State, Step, limits};
use crate::metadata::Image;

/// A classic group, read as one of this protocol. One with no members starts afresh.
#[derive(Default)]
pub struct Upgrade {
    generation: Epoch,
    was_rebalancing: bool,
    members: Vec<(Member, Share)>,
}

impl Upgrade {
    pub fn of(group: &ClassicGroup, image: &Image) -> Result<Self, GroupError> {
        let epoch = Epoch(group.generation().0);
        let members = group.members_with_offers().map(|(stored, offers)| {
            let given = classic::Share::read(&stored.assignment)?;
            // A custom assignor may depend on it. librdkafka's sticky one only echoes it.
            if given.user_data.is_some_and(|data| !data.is_empty()) && !group.has_stock_assignor() {
                return None;
            }
            // It is yet to sync in the group's protocol, whose offer also lists what it owns.
            let mut offers = offers.to_vec();
            offers.sort_by_key(|offer| Some(&offer.protocol) != group.protocol());
            let (member, owned) = Member::of_classic(stored.profile, offers, image)?;
            Some((member, identify(&given.partitions, image), owned))
        });
        let members: Option<Vec<_>> = group.is_of_consumers().then(|| members.collect()).flatten();
        let members = members.ok_or(GroupError::NotUpgradable)?;
        let given: PartitionSet = members.iter().flat_map(|(_, given, _)| given.iter()).collect();
        let members = members.into_iter().map(|(member, assigned, owned)| {
            // A cooperative member reads what it listed until it has joined again without it. A
            // leader gives out a listed partition only if that claim is out of date.
            let revoking: PartitionSet = owned.without(&given).collect();
            let progress = if revoking.is_empty() { Progress::Stable } else { Progress::Revoking };
            (member, Share { epoch, previous_epoch: epoch, progress, assigned, revoking })
        });
        let was_rebalancing = group.state() != State::Stable;
        Ok(Self { generation: epoch, was_rebalancing, members: members.collect() })
    }

    /// Whether the group can take one more member, if it may have `room` bytes in all.
    pub fn has_room_for(&self, newcomer: &Member, room: usize) -> bool {
        let members = self.members.iter();
        let bytes =
            members.map(|(it, share)| it.bytes() + share.held().count() * limits::PARTITION_COST);
        self.members.len() < limits::GROUP_MEMBERS
            && bytes.sum::<usize>() + newcomer.bytes() <= room.min(limits::MEMBERSHIP_BYTES)
    }
}

impl ConsumerGroup {
    /// The head comes last, so the classic group stands until all of this one is stored.
    pub fn found(&mut self, upgrade: Upgrade, terms: &Terms, step: &mut Step) {
        let Upgrade { generation, was_rebalancing, members } = upgrade;
        for (member, share) in members {
            let id = member.id.clone();
            self.write(Change::Member(id.clone(), Some(Arc::new(member))), step);
            self.write(Change::Target(id.clone(), Some(share.assigned.clone())), step);
            self.write(Change::Share(id, Some(share)), step);
        }
        self.write(Change::TargetEpoch(Some(generation)), step);
        let epoch = if was_rebalancing { generation.next() } else { generation };
        self.write(Change::Head(Some(Head { epoch, since: step.now.wall })), step);
        self.start_sessions(terms, step.now);
    }

    /// Only classic members are left. A classic group has one generation, in which any member that
    /// is behind could no longer commit, so they catch up first.
    pub fn can_downgrade(&self) -> bool {
        self.members.count() > 0
            && self.members.are_all_classic()
            && self.members.are_all_in(self.target_epoch())
    }

    /// The classic group that its members make. It has no leader, and so must rebalance.
    pub fn as_classic(&self, step: &Step) -> StoredGroup {
        let mut offers = self.members.iter().take(1).flat_map(|(member, _)| member.offers());
        let protocol = offers.find(|offer| self.members.all_classic_offer(&offer.protocol));
        let protocol = protocol.map(|offer| &offer.protocol);
        let members = self.members.iter().filter_map(|(member, _)| {
            let offer = member.offers().iter().find(|offer| Some(&offer.protocol) == protocol)?;
            let profile = Profile {
                id: member.id.clone(),
                instance_id: member.instance_id.clone(),
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                whereabouts: member.whereabouts.clone(),
                rebalance_timeout: member.rebalance_timeout,
                session_timeout: member.classic.as_ref()?.session_timeout,
            };
            let assignment = embed(&self.share(&member.id).assigned, offer, step.image);
            let subscription = offer.metadata.clone();
            Some(StoredMember { profile, subscription, assignment, target: None })
        });
        StoredGroup {
            protocol_type: protocol.map(|_| CONSUMERS.into()),
            generation: Generation(protocol.map_or(0, |_| self.target_epoch().0)),
            protocol: protocol.cloned(),
            leader: None,
            since: self.empty_since().unwrap_or(step.now.wall),
            members: members.collect(),
        }
    }

    /// Deletes every record. The head goes first, so what a crash leaves of the rest means nothing.
    pub fn dissolve(mut self, step: &mut Step) {
        self.write(Change::Head(None), step);
        let ids: Vec<Name> = self.members.ids_with_records().cloned().collect();
        ids.iter().for_each(|id| self.erase(id, GroupError::RebalanceInProgress, step));
        self.write(Change::TargetEpoch(None), step);
    }
}
