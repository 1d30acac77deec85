//! What an owner keeps for one epoch: how far each follower is, and so which belong in the in-sync
//! set and what may be committed. Pure.
//!
//! The owner waits for at least the replicas that the stored set can name. So an admission counts
//! from the moment that it is proposed, and an expulsion only once it is stored.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::config::TopicConfig;
use crate::metadata::{Fence, Placement};
use crate::types::{Incarnation, InstanceId, LeaderEpoch, Offset};

#[derive(Debug)]
pub struct Owner {
    pub epoch: LeaderEpoch,
    /// The log's end at the election. Earlier owners may have committed up to here.
    pub began_at: Offset,
    /// Whether the stored in-sync set is large enough.
    pub may_commit: bool,
    followers: Vec<Follower>,
}

#[derive(Debug)]
struct Follower {
    id: InstanceId,
    in_sync: bool,
    /// Set while its admission is proposed.
    joining: Option<Incarnation>,
    /// What it holds, and which of its incarnations said so. None until it has fetched.
    held: Option<(Incarnation, Range<Offset>)>,
    /// An end that it has yet to reach, and since when.
    owed: Option<(Offset, Instant)>,
}

/// The follower that states a position.
#[derive(Clone, Copy, Debug)]
pub struct Asker {
    pub id: InstanceId,
    pub incarnation: Incarnation,
    /// Whether the site could store its admission now.
    pub admissible: bool,
}

/// A change to the in-sync set that an owner wants stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proposal {
    epoch: LeaderEpoch,
    pub follower: InstanceId,
    /// The follower's incarnation if it is to be admitted; None expels it.
    admit: Option<Incarnation>,
}

impl Proposal {
    /// A follower that has started again may have lost what it reported.
    pub fn fence(&self) -> Fence {
        self.admit.map_or(Fence::None, |incarnation| Fence::Serving(self.follower, incarnation))
    }

    /// Changes nothing once its epoch has ended.
    pub fn apply(&self, placement: &mut Placement, config: &TopicConfig) {
        match self.admit {
            _ if placement.epoch != self.epoch => {}
            Some(_) => placement.admit(self.follower, config),
            None => placement.expel(|id| id == self.follower, config),
        }
    }
}

impl Owner {
    pub fn elected(epoch: LeaderEpoch, began_at: Offset) -> Self {
        Self { epoch, began_at, may_commit: false, followers: Vec::new() }
    }

    /// Within an epoch, replicas are added and never dropped.
    pub fn on_placement(&mut self, placement: &Placement, config: &TopicConfig) {
        self.may_commit = placement.may_commit(config);
        for &id in placement.replicas.iter().filter(|id| Some(**id) != placement.owner) {
            let in_sync = placement.in_sync.contains(&id);
            match self.follower(id) {
                Some(known) => known.in_sync = in_sync,
                None => {
                    self.followers.push(Follower {
                        id,
                        in_sync,
                        joining: None,
                        held: None,
                        owed: None,
                    });
                }
            }
        }
    }

    pub fn is_followed_by(&self, id: InstanceId) -> bool {
        self.followers.iter().any(|follower| follower.id == id)
    }

    /// Notes what a follower holds. If that is all that can have been committed, its admission is
    /// proposed. Says whether it just was.
    pub fn on_report(&mut self, asker: Asker, held: Range<Offset>, high_watermark: Offset) -> bool {
        let caught_up = held.end >= high_watermark.max(self.began_at);
        let Some(follower) = self.follower(asker.id) else { return false };
        // A connection that the follower has given up may still be repeating its last report.
        let age = |incarnation, held: &Range<Offset>| (incarnation, held.end, held.start);
        if follower.held.as_ref().is_some_and(|it| age(it.0, &it.1) > age(asker.incarnation, &held))
        {
            return false;
        }
        follower.owed.take_if(|(owed, _)| held.end >= *owed);
        follower.held = Some((asker.incarnation, held));
        let joins = caught_up && asker.admissible && !follower.counts();
        if joins {
            follower.joining = Some(asker.incarnation);
        }
        joins
    }

    /// Whether this follower is in sync, and can serve a reader from `offset`.
    pub fn can_serve(&self, id: InstanceId, offset: Offset) -> bool {
        let held = self
            .followers
            .iter()
            .find(|it| it.id == id && it.in_sync)
            .and_then(|it| it.held.as_ref());
        held.is_some_and(|(_, held)| (held.start..=held.end).contains(&offset))
    }

    pub fn waits_for(&self, id: InstanceId) -> bool {
        self.followers.iter().any(|follower| follower.id == id && follower.counts())
    }

    /// How far every replica that counts has come, given the end of what the owner holds.
    pub fn committable(&self, own: Offset) -> Option<Offset> {
        self.least(own, |held| held.end).filter(|_| self.may_commit)
    }

    /// The lowest start among them, given the owner's.
    pub fn lowest_start(&self, own: Offset) -> Option<Offset> {
        self.least(own, |held| held.start)
    }

    /// What should be stored: each admission until it is settled, and the expulsion of each
    /// follower that has taken over `lag_timeout` to reach an end that the log once had.
    pub fn review(&mut self, end: Offset, now: Instant, lag_timeout: Duration) -> Vec<Proposal> {
        let proposal = |follower: &mut Follower| {
            let behind = follower.held.as_ref().is_none_or(|(_, held)| held.end < end);
            if !follower.in_sync || !behind {
                follower.owed = None;
            } else if follower.owed.is_none() {
                follower.owed = Some((end, now));
            }
            let late = follower.owed.is_some_and(|(_, since)| now >= since + lag_timeout);
            let (epoch, admit) = (self.epoch, follower.joining);
            (late || admit.is_some()).then_some(Proposal { epoch, follower: follower.id, admit })
        };
        self.followers.iter_mut().filter_map(proposal).collect()
    }

    /// The proposal can no longer come to be stored, and the placement shows it if it was.
    pub fn on_settled(&mut self, proposal: Proposal) {
        if proposal.epoch == self.epoch
            && let Some(follower) = self.follower(proposal.follower)
        {
            follower.joining.take_if(|joining| Some(*joining) == proposal.admit);
        }
    }

    fn least(&self, own: Offset, of: impl Fn(&Range<Offset>) -> Offset) -> Option<Offset> {
        let mut counted = self.followers.iter().filter(|follower| follower.counts());
        counted.try_fold(own, |least, follower| Some(least.min(of(&follower.held.as_ref()?.1))))
    }

    fn follower(&mut self, id: InstanceId) -> Option<&mut Follower> {
        self.followers.iter_mut().find(|follower| follower.id == id)
    }
}

impl Follower {
    fn counts(&self) -> bool {
        self.in_sync || self.joining.is_some()
    }
}
