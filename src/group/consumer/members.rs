//! A group's members, their targets and their shares, with the counts that let a heartbeat avoid
//! walking them all.
//!
//! Compaction can leave a member's three records in any order, and an old share beside the new one
//! that took its partitions. So the three tables are independent, and holders are counted.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Instant;

use super::{Assignor, Epoch, Member, PartitionSet, Share};
use crate::coordinator::Ticket;
use crate::group::{Claim, GroupError, Name};
use crate::types::PartitionKey;

/// What is never stored of a member.
#[derive(Default)]
pub struct Session {
    pub ends: Option<Instant>,
    /// When it must have given up its partitions; or, for a classic one, have joined or synced.
    pub due: Option<Instant>,
    /// The target was worked out with the subscription that it now has.
    pub is_covered: bool,
    /// How many matches the group then held for its regex.
    pub matches: usize,
    /// It has reported owning exactly what it is assigned.
    pub is_informed: bool,
    /// Its request, while that waits to be covered.
    pub waiting: Option<Request>,
}

pub struct Request {
    pub ticket: Ticket,
    pub owned: Option<PartitionSet>,
    pub kind: RequestKind,
}

#[derive(Clone, Copy)]
pub enum RequestKind {
    /// A member leaves nothing out when it joins and after an error, and is then told everything.
    Beat {
        is_full: bool,
    },
    Join,
}

#[derive(Default)]
pub struct Members {
    by_id: BTreeMap<Name, (Arc<Member>, Session)>,
    targets: BTreeMap<Name, PartitionSet>,
    shares: BTreeMap<Name, Share>,
    id_by_instance: HashMap<Name, Name>,
    pub topics: Counts<Name>,
    pub patterns: Counts<Name>,
    pub held: Counts<PartitionKey>,
    offered: Counts<Name>,
    epochs: Counts<Epoch>,
    votes: BTreeMap<Assignor, usize>,
    classic: usize,
    bytes: usize,
    targeted: usize,
}

impl Members {
    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    /// Without their partitions.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many partitions are in their targets.
    pub fn targeted(&self) -> usize {
        self.targeted
    }

    pub fn are_all_classic(&self) -> bool {
        self.classic == self.count()
    }

    pub fn are_all_in(&self, epoch: Epoch) -> bool {
        self.epochs.of(&epoch) == self.count()
    }

    pub fn all_classic_offer(&self, protocol: &str) -> bool {
        self.offered.of(protocol) == self.classic
    }

    /// The one that most ask for.
    pub fn assignor(&self) -> Assignor {
        let asked = self.votes.iter().filter(|(_, votes)| **votes > 0);
        asked.min_by_key(|(_, votes)| Reverse(**votes)).map(|(it, _)| *it).unwrap_or_default()
    }

    pub fn get(&self, id: &str) -> Option<&Arc<Member>> {
        self.by_id.get(id).map(|(member, _)| member)
    }

    pub fn of_instance(&self, instance_id: &str) -> Option<&Arc<Member>> {
        self.get(self.id_by_instance.get(instance_id)?)
    }

    /// The member that `claim` names, unless another has taken over its instance id.
    pub fn claimed(&self, claim: Claim) -> Result<&Arc<Member>, GroupError> {
        let found = claim.instance_id.map_or(self.get(claim.member_id), |it| self.of_instance(it));
        let member = found.ok_or(GroupError::UnknownMember)?;
        (&*member.id == claim.member_id).then_some(member).ok_or(GroupError::FencedInstance)
    }

    /// In order of id.
    pub fn iter(&self) -> impl Iterator<Item = (&Arc<Member>, &Session)> {
        self.by_id.values().map(|(member, session)| (member, session))
    }

    pub fn ids_where(&self, wanted: impl Fn(&Session) -> bool) -> Vec<Name> {
        self.iter().filter(|(_, session)| wanted(session)).map(|(it, _)| it.id.clone()).collect()
    }

    /// Every id that any table has.
    pub fn ids_with_records(&self) -> impl Iterator<Item = &Name> {
        self.by_id.keys().chain(self.targets.keys()).chain(self.shares.keys())
    }

    pub fn session(&mut self, id: &str) -> &mut Session {
        &mut self.by_id.get_mut(id).expect("the caller found it").1
    }

    pub fn target(&self, id: &str) -> Option<&PartitionSet> {
        self.targets.get(id)
    }

    pub fn share(&self, id: &str) -> Option<&Share> {
        self.shares.get(id)
    }

    /// A member that is already here keeps its session.
    pub fn set_member(&mut self, id: &Name, member: Option<Arc<Member>>) {
        let mut session = Session::default();
        if let Some((old, kept)) = self.by_id.remove(id) {
            self.tally(&old, -1);
            session = kept;
            if let Some(instance_id) = &old.instance_id
                && self.id_by_instance.get(instance_id) == Some(id)
            {
                self.id_by_instance.remove(instance_id);
            }
        }
        let Some(member) = member else { return };
        self.tally(&member, 1);
        self.id_by_instance.extend(member.instance_id.clone().zip(Some(id.clone())));
        self.by_id.insert(id.clone(), (member, session));
    }

    pub fn set_target(&mut self, id: &Name, target: Option<PartitionSet>) {
        self.targeted -= self.targets.remove(id).map_or(0, |old| old.len());
        self.targeted += target.as_ref().map_or(0, PartitionSet::len);
        self.targets.extend(Some(id.clone()).zip(target));
    }

    pub fn set_share(&mut self, id: &Name, share: Option<Share>) {
        self.held.add(share.iter().flat_map(Share::held), 1);
        let is_member = self.by_id.contains_key(id);
        self.epochs.add(is_member.then_some(self.epoch_of(id)), -1);
        self.held.add(self.shares.remove(id).iter().flat_map(Share::held), -1);
        self.shares.extend(Some(id.clone()).zip(share));
        self.epochs.add(is_member.then_some(self.epoch_of(id)), 1);
    }

    fn epoch_of(&self, id: &str) -> Epoch {
        self.share(id).map(|share| share.epoch).unwrap_or_default()
    }

    fn tally(&mut self, member: &Member, sign: isize) {
        self.epochs.add([self.epoch_of(&member.id)], sign);
        self.topics.add(member.subscription.topics.iter().cloned(), sign);
        self.patterns.add(member.subscription.pattern.clone(), sign);
        self.offered.add(member.offers().iter().map(|offer| offer.protocol.clone()), sign);
        if let Some(assignor) = member.assignor {
            let votes = self.votes.entry(assignor).or_default();
            *votes = votes.strict_add_signed(sign);
        }
        self.classic = self.classic.strict_add_signed(sign * isize::from(member.classic.is_some()));
        self.bytes = self.bytes.strict_add_signed(sign * member.bytes().cast_signed());
    }
}

/// How many members have each key.
pub struct Counts<K>(HashMap<K, usize>);

impl<K> Default for Counts<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Hash + Eq> Counts<K> {
    pub fn of<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> usize
    where
        K: Borrow<Q>,
    {
        self.0.get(key).copied().unwrap_or(0)
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &K> {
        self.0.keys()
    }

    fn add(&mut self, keys: impl IntoIterator<Item = K>, sign: isize) {
        for key in keys {
            match self.of(&key).strict_add_signed(sign) {
                0 => self.0.remove(&key),
                count => self.0.insert(key, count),
            };
        }
        if self.0.is_empty() {
            self.0.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn epochs_are_counted_in_whatever_order_the_records_come() {
        let (mut rng, mut members) = (fastrand::Rng::with_seed(0), Members::default());
        for _ in 0..1000 {
            let (id, epoch) = (Name::from(rng.u8(..3).to_string()), Epoch(rng.i32(0..3)));
            if rng.bool() {
                let member = Arc::new(Member { id: id.clone(), ..Member::default() });
                members.set_member(&id, rng.bool().then_some(member));
            } else {
                members.set_share(&id, rng.bool().then(|| Share { epoch, ..Share::default() }));
            }
            let walked = members.iter().all(|(it, _)| members.epoch_of(&it.id) == epoch);
            assert_eq!(members.are_all_in(epoch), walked);
        }
    }
}
