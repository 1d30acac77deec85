//! Where one partition lives, and every way in which that may change. Pure.
//!
//! Each change keeps two things true. Every replica that is in sync or eligible holds every
//! committed record, and only such a replica is elected unless loss was asked for. And an epoch
//! has one owner.

use serde::{Deserialize, Serialize};

use crate::config::TopicConfig;
use crate::types::{Incarnation, InstanceId, LeaderEpoch};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// The preferred owner is first. During a move, those that it drops are last.
    pub replicas: Vec<InstanceId>,
    /// The replicas that a commit waits for. The owner is one.
    pub in_sync: Vec<InstanceId>,
    /// Those that left the in-sync set when it became too small. Nothing has been committed since,
    /// so they lack nothing (KIP-966).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub eligible: Vec<InstanceId>,
    pub owner: Option<InstanceId>,
    pub epoch: LeaderEpoch,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moving: Option<Move>,
}

/// A change of replicas that waits for the added ones to catch up (KIP-455).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub from: Vec<InstanceId>,
    pub to: Vec<InstanceId>,
}

/// How much of what a replica once held it is sure to hold still.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holdings {
    All,
    /// It is damaged, or stopped with records that it had acknowledged and not synced.
    Most,
    /// Its disk is new, or older than the one that it last ran on.
    Nothing,
}

impl Holdings {
    /// `disk` gives the start that last used it, and whether that may have left records unsynced.
    /// `last` is the instance's latest start that the site knows of.
    pub fn at_start(disk: Option<(Incarnation, bool)>, last: Option<Incarnation>) -> Self {
        match disk.filter(|(used_by, _)| Some(*used_by) >= last) {
            Some((_, true)) => Self::Most,
            Some((_, false)) => Self::All,
            None => Self::Nothing,
        }
    }
}

/// The replicas that would be left include none that is known to hold every committed record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WouldLoseRecords;

impl Placement {
    /// A new partition. None if no replica is there to own it.
    pub fn new(replicas: Vec<InstanceId>, serves: impl Fn(InstanceId) -> bool) -> Option<Self> {
        let in_sync: Vec<_> = replicas.iter().copied().filter(|id| serves(*id)).collect();
        let owner = Some(*in_sync.first()?);
        let (eligible, epoch) = (Vec::new(), LeaderEpoch(0));
        Some(Self { replicas, in_sync, eligible, owner, epoch, moving: None })
    }

    /// The replicas that it has once any move is over.
    pub fn target(&self) -> &[InstanceId] {
        self.moving.as_ref().map_or(&self.replicas, |moving| &moving.to)
    }

    /// Whether a move is adding this replica.
    pub fn is_adding(&self, id: InstanceId) -> bool {
        self.moving.as_ref().is_some_and(|it| it.to.contains(&id) && !it.from.contains(&id))
    }

    /// Replicas that are still being added do not raise it, or a move would stop all writes.
    pub fn min_in_sync(&self, config: &TopicConfig) -> usize {
        config.min_in_sync(self.moving.as_ref().map_or(&self.replicas, |it| &it.from).len())
    }

    pub fn may_commit(&self, config: &TopicConfig) -> bool {
        self.in_sync.len() >= self.min_in_sync(config)
    }

    /// The replicas that hold every committed record.
    pub fn holders(&self) -> impl Iterator<Item = InstanceId> + use<'_> {
        self.in_sync.iter().chain(&self.eligible).copied()
    }

    /// Adds a replica that its owner has seen catch up.
    pub fn admit(&mut self, id: InstanceId, config: &TopicConfig) {
        if self.replicas.contains(&id) && !self.in_sync.contains(&id) {
            self.in_sync.push(id);
            self.eligible.retain(|other| *other != id);
            self.settle(config);
        }
    }

    /// Stops waiting for the replicas that are `out`. If the owner is one, there is no owner.
    pub fn expel(&mut self, out: impl Fn(InstanceId) -> bool, config: &TopicConfig) {
        self.eligible.extend(self.in_sync.extract_if(.., |id| out(*id)));
        self.settle(config);
    }

    /// Gives a partition that has no owner the first holder that `serves`.
    pub fn elect(&mut self, serves: impl Fn(InstanceId) -> bool, config: &TopicConfig) {
        let first_of = |set: &[InstanceId]| {
            self.replicas.iter().copied().find(|id| set.contains(id) && serves(*id))
        };
        let elected = first_of(&self.in_sync).or_else(|| first_of(&self.eligible));
        if let Some(elected) = elected.filter(|_| self.owner.is_none()) {
            self.admit(elected, config);
            self.begin_epoch(Some(elected));
        }
    }

    /// Gives a partition that has no owner any replica that `serves`. What that lacks is lost.
    pub fn elect_unclean(&mut self, serves: impl Fn(InstanceId) -> bool) {
        let elected = self.replicas.iter().copied().find(|id| serves(*id));
        if let Some(elected) = elected.filter(|_| self.owner.is_none()) {
            (self.in_sync, self.eligible) = (vec![elected], Vec::new());
            self.begin_epoch(Some(elected));
        }
    }

    /// Makes the preferred replica the owner, if it is in sync and `serves`.
    pub fn elect_preferred(&mut self, serves: impl Fn(InstanceId) -> bool) {
        let preferred = self.replicas[0];
        if self.owner != Some(preferred) && self.in_sync.contains(&preferred) && serves(preferred) {
            self.begin_epoch(Some(preferred));
        }
    }

    /// An instance is stopping, and leaves what it owns to a holder that `serves`.
    pub fn hand_over(
        &mut self,
        id: InstanceId,
        serves: impl Fn(InstanceId) -> bool,
        config: &TopicConfig,
    ) {
        self.expel(|other| other == id, config);
        self.elect(serves, config);
    }

    /// An instance has started again. As owner it needs a new epoch even if it lost nothing that
    /// was committed: its followers may hold records that it had not synced.
    pub fn restart(&mut self, id: InstanceId, holdings: Holdings, config: &TopicConfig) {
        if self.must_give_way(id, holdings) {
            self.strike(id, config);
        } else if self.owner == Some(id) {
            self.begin_epoch(Some(id));
        }
    }

    /// A running replica has found its log damaged. The new epoch voids whatever its owner
    /// believes it to hold.
    pub fn withdraw(&mut self, id: InstanceId, holdings: Holdings, config: &TopicConfig) {
        if self.must_give_way(id, holdings) {
            self.strike(id, config);
            self.begin_epoch(self.owner);
        }
    }

    /// Whether a replica that holds only this much leaves the partition to the others. The last
    /// holder stays the best that there is, unless it has nothing at all.
    pub fn must_give_way(&self, id: InstanceId, holdings: Holdings) -> bool {
        match holdings {
            Holdings::All => false,
            Holdings::Most => self.holders().any(|other| other != id),
            Holdings::Nothing => self.replicas.iter().any(|other| *other != id),
        }
    }

    /// Starts a move, or gives the one under way another end. `to` is not empty.
    pub fn begin_move(
        &mut self,
        to: Vec<InstanceId>,
        config: &TopicConfig,
    ) -> Result<(), WouldLoseRecords> {
        let from = self.moving.as_ref().map_or(&self.replicas, |moving| &moving.from).clone();
        let replicas = to.iter().chain(from.iter().filter(|id| !to.contains(id))).copied();
        let replicas: Vec<_> = replicas.collect();
        let only_reorders = replicas.len() == from.len() && to.len() == from.len();
        self.set_replicas(replicas, (!only_reorders).then_some(Move { from, to }), config)
    }

    pub fn cancel_move(&mut self, config: &TopicConfig) -> Result<(), WouldLoseRecords> {
        let from = self.moving.as_ref().map_or(&self.replicas, |moving| &moving.from);
        self.set_replicas(from.clone(), None, config)
    }

    /// Ends a move once its new replicas are in sync, and are enough to commit.
    pub fn finish_move(&mut self, config: &TopicConfig) {
        let Some(Move { to, .. }) = &self.moving else { return };
        let behind: Vec<_> = to.iter().filter(|id| !self.in_sync.contains(id)).collect();
        if to.len() - behind.len() >= config.min_in_sync(to.len())
            && !behind.iter().any(|id| self.is_adding(**id))
        {
            self.set_replicas(to.clone(), None, config).expect("one of them is in sync");
        }
    }

    /// Forgets an instance for good. `heir` takes its place if it was the only replica.
    pub fn abandon(&mut self, id: InstanceId, heir: InstanceId, config: &TopicConfig) {
        if !self.replicas.contains(&id) {
            return;
        }
        self.strike(id, config);
        let lists = self.moving.iter_mut().flat_map(|Move { from, to }| [from, to]);
        lists.chain([&mut self.replicas]).for_each(|list| list.retain(|other| *other != id));
        self.moving.take_if(|it| it.from.is_empty() || it.to.is_empty());
        if self.replicas.is_empty() {
            (self.replicas, self.eligible) = (vec![heir], vec![heir]);
        }
        self.settle(config);
        self.begin_epoch(self.owner);
    }

    /// Restores the rules after a change to the sets or to `config`.
    pub fn settle(&mut self, config: &TopicConfig) {
        if self.may_commit(config) {
            self.eligible.clear();
        }
        if self.owner.is_some_and(|owner| !self.in_sync.contains(&owner)) {
            self.begin_epoch(None);
        }
    }

    /// A dropped replica deletes its log, so the new epoch voids a pending admission of it.
    fn set_replicas(
        &mut self,
        replicas: Vec<InstanceId>,
        moving: Option<Move>,
        config: &TopicConfig,
    ) -> Result<(), WouldLoseRecords> {
        let drops_any = self.replicas.iter().any(|id| !replicas.contains(id));
        if drops_any && !self.holders().any(|id| replicas.contains(&id)) {
            return Err(WouldLoseRecords);
        }
        self.in_sync.retain(|id| replicas.contains(id));
        self.eligible.retain(|id| replicas.contains(id));
        (self.replicas, self.moving) = (replicas, moving);
        if drops_any {
            self.begin_epoch(self.owner.filter(|owner| self.in_sync.contains(owner)));
        }
        self.settle(config);
        Ok(())
    }

    fn strike(&mut self, id: InstanceId, config: &TopicConfig) {
        self.in_sync.retain(|other| *other != id);
        self.eligible.retain(|other| *other != id);
        self.settle(config);
    }

    fn begin_epoch(&mut self, owner: Option<InstanceId>) {
        (self.owner, self.epoch) = (owner, self.epoch.next());
    }
}

#[cfg(test)]
mod tests;
