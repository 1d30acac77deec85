//! A group's members, with the counts that let a join or a heartbeat avoid walking them all.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::messages::{Claim, Offer, Profile, StoredMember};
use crate::coordinator::Ticket;
use crate::group::{GroupError, Name, limits};

/// The counts in [`Members`] depend on everything here but `session` and the route, so to change
/// the rest, take the member out and put it back.
pub struct Member {
    pub profile: Profile,
    /// No protocol appears twice.
    pub offers: Vec<Offer>,
    pub assignment: Bytes,
    pub target: Option<Bytes>,
    /// Its JoinGroup, while that waits for the other members.
    pub joining: Option<Ticket>,
    pub session: Session,
}

#[derive(Default)]
pub struct Session {
    pub deadline: Option<Instant>,
    /// Its SyncGroup, while that waits for the leader.
    pub syncing: Option<Ticket>,
    /// It has not yet been part of a generation.
    pub is_new: bool,
    /// It has sent no SyncGroup in this generation.
    pub owes_sync: bool,
}

impl Member {
    pub fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        let offer = self.offers.iter().find(|offer| &*offer.protocol == protocol);
        offer.map(|offer| &offer.metadata)
    }

    pub fn stored(&self, protocol: Option<&str>) -> StoredMember {
        let subscription = protocol.and_then(|protocol| self.metadata(protocol));
        StoredMember {
            profile: self.profile.clone(),
            subscription: subscription.cloned().unwrap_or_default(),
            assignment: self.assignment.clone(),
            target: self.target.clone(),
        }
    }

    /// Restarts the session, and returns when it ends.
    pub fn renew(&mut self, now: Instant) -> Instant {
        *self.session.deadline.insert(now + self.profile.session_timeout)
    }

    /// A member that waits for an answer cannot send heartbeats, so its session stands still. A new
    /// one is not spared: its client may have given up and joined again under another id.
    pub fn expires_at(&self) -> Option<Instant> {
        let waiting = self.joining.is_some() || self.session.syncing.is_some();
        self.session.deadline.filter(|_| self.session.is_new || !waiting)
    }

    pub fn bytes(&self) -> usize {
        weight(&self.profile, &self.offers) + self.assigned_bytes()
    }

    pub fn assigned_bytes(&self) -> usize {
        self.assignment.len() + self.target.as_ref().map_or(0, Bytes::len)
    }
}

/// What a member counts against the limits, before it has an assignment.
pub fn weight(profile: &Profile, offers: &[Offer]) -> usize {
    let names = [&profile.id, &profile.client_id, &profile.client_host];
    let names = names
        .into_iter()
        .chain(&profile.instance_id)
        .chain(&profile.whereabouts.rack)
        .map(|name| name.len());
    let offers = offers.iter().map(Offer::bytes);
    limits::MEMBER_COST + names.chain(offers).sum::<usize>()
}

#[derive(Default)]
pub struct Members {
    by_id: HashMap<Name, Member>,
    id_by_instance: HashMap<Name, Name>,
    /// How many members offer each protocol.
    offered: HashMap<Name, usize>,
    joining: usize,
    bytes: usize,
}

impl Members {
    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn all_joining(&self) -> bool {
        self.joining == self.count()
    }

    pub fn all_offer(&self, protocol: &str) -> bool {
        self.offered.get(protocol).copied().unwrap_or(0) == self.count()
    }

    pub fn get(&self, id: &str) -> Option<&Member> {
        self.by_id.get(id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Member> {
        self.by_id.get_mut(id)
    }

    pub fn of_instance(&self, instance_id: &str) -> Option<&Member> {
        self.get(self.id_by_instance.get(instance_id)?)
    }

    /// The member that `claim` names, unless another has taken over its instance id.
    pub fn claimed(&mut self, claim: Claim) -> Result<&mut Member, GroupError> {
        if let Some(instance_id) = claim.instance_id {
            let current = self.id_by_instance.get(instance_id).ok_or(GroupError::UnknownMember)?;
            if &**current != claim.member_id {
                return Err(GroupError::FencedInstance);
            }
        }
        self.by_id.get_mut(claim.member_id).ok_or(GroupError::UnknownMember)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member> {
        self.by_id.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Member> {
        self.by_id.values_mut()
    }

    pub fn insert(&mut self, member: Member) {
        let id = member.profile.id.clone();
        self.remove(&id);
        if let Some(instance_id) = &member.profile.instance_id {
            self.id_by_instance.insert(instance_id.clone(), id.clone());
        }
        for offer in &member.offers {
            *self.offered.entry(offer.protocol.clone()).or_default() += 1;
        }
        self.joining += usize::from(member.joining.is_some());
        self.bytes += member.bytes();
        self.by_id.insert(id, member);
    }

    pub fn remove(&mut self, id: &str) -> Option<Member> {
        let member = self.by_id.remove(id)?;
        if let Some(instance_id) = &member.profile.instance_id {
            self.id_by_instance.remove(instance_id);
        }
        for Offer { protocol, .. } in &member.offers {
            match self.offered.get_mut(protocol) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.offered.remove(protocol)),
            }
        }
        self.joining -= usize::from(member.joining.is_some());
        self.bytes -= member.bytes();
        Some(member)
    }

    /// Changes every member in any way.
    pub fn update_all(&mut self, mut change: impl FnMut(&mut Member)) {
        for mut member in std::mem::take(self).by_id.into_values() {
            change(&mut member);
            self.insert(member);
        }
    }

    pub fn longest_rebalance_timeout(&self) -> Duration {
        self.iter().map(|member| member.profile.rebalance_timeout).max().unwrap_or_default()
    }

    /// Each member votes for its favourite among the protocols that all offer. The leader's order
    /// of preference breaks a tie.
    pub fn elect_protocol(&self, leader: &str) -> Option<Name> {
        let mut votes = HashMap::<&str, usize>::new();
        for member in self.iter() {
            let favourite = member.offers.iter().find(|offer| self.all_offer(&offer.protocol))?;
            *votes.entry(&favourite.protocol).or_default() += 1;
        }
        let candidates = self.get(leader)?.offers.iter().map(|offer| &offer.protocol);
        candidates.rev().max_by_key(|&protocol| votes.get(&**protocol)).cloned()
    }
}

/// Ids that were handed out and have not yet been used to join (KIP-394), with their deadlines.
#[derive(Default)]
pub struct Pending {
    deadlines: HashMap<Name, Instant>,
    bytes: usize,
}

impl Pending {
    pub fn weight(id: &str) -> usize {
        limits::ENTRY_COST + id.len()
    }

    pub fn count(&self) -> usize {
        self.deadlines.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn contains(&self, id: &str) -> bool {
        self.deadlines.contains_key(id)
    }

    pub fn insert(&mut self, id: Name, deadline: Instant) {
        self.bytes += Self::weight(&id);
        self.deadlines.insert(id, deadline);
    }

    pub fn remove(&mut self, id: &str) -> bool {
        let found = self.deadlines.remove(id).is_some();
        self.bytes -= if found { Self::weight(id) } else { 0 };
        found
    }

    pub fn expire(&mut self, now: Instant) {
        let expired = self.deadlines.extract_if(|_, deadline| *deadline <= now);
        self.bytes -= expired.map(|(id, _)| Self::weight(&id)).sum::<usize>();
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.values().min().copied()
    }
}
