//! What an owner keeps for one epoch: how far each follower is, and so which belong in the in-sync
//! set and what may be committed. Pure.
//!
//! The owner waits for at least the replicas that the stored set can name. So an admission counts
//! from the moment that it is proposed, and an expulsion only once it is stored.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::config::TopicConfig;
use crate::metadata::{Fence, Holdings, Placement};
use crate::types::{Incarnation, InstanceId, LeaderEpoch, Offset};

#[derive(Debug)]
pub struct Owner {
    pub epoch: LeaderEpoch,
    /// The log's end at the election. Earlier owners may have committed up to here.
    pub began_at: Offset,
    /// Whether the stored in-sync set is large enough.
    pub may_commit: bool,
    followers: Vec<Follower>,
    /// Set while it proposes to resign, to the follower that showed it must.
    outdone_by: Option<InstanceId>,
}

#[derive(Debug)]
struct Follower {
    id: InstanceId,
    in_sync: bool,
    eligible: bool,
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
    pub change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Admit(Incarnation),
    Expel,
    /// The owner itself leaves the set, since it lacks what this follower knows to be committed.
    Resign,
}

impl Proposal {
    /// A follower that has started again may have lost what it reported.
    pub fn fence(&self) -> Fence {
        match self.change {
            Change::Admit(incarnation) => Fence::Serving(self.follower, incarnation),
            Change::Expel => Fence::None,
            Change::Resign => Fence::Member,
        }
    }

    /// Changes nothing once its epoch has ended.
    pub fn apply(&self, placement: &mut Placement, config: &TopicConfig) {
        let Some(owner) = placement.owner.filter(|_| placement.epoch == self.epoch) else { return };
        match self.change {
            Change::Admit(_) => placement.admit(self.follower, config),
            Change::Expel => placement.expel(|id| id == self.follower, config),
            Change::Resign => placement.withdraw(owner, Holdings::Most, config),
        }
    }
}

impl Owner {
    pub fn elected(epoch: LeaderEpoch, began_at: Offset) -> Self {
        Self { epoch, began_at, may_commit: false, followers: Vec::new(), outdone_by: None }
    }

    /// Within an epoch, replicas are added and never dropped.
    pub fn on_placement(&mut self, placement: &Placement, config: &TopicConfig) {
        self.may_commit = placement.may_commit(config);
        for &id in placement.replicas.iter().filter(|id| Some(**id) != placement.owner) {
            let (in_sync, eligible) =
                (placement.in_sync.contains(&id), placement.eligible.contains(&id));
            match self.follower(id) {
                Some(known) => (known.in_sync, known.eligible) = (in_sync, eligible),
                None => {
                    let (joining, held, owed) = (None, None, None);
                    self.followers.push(Follower { id, in_sync, eligible, joining, held, owed });
                }
            }
        }
    }

    /// An owner that is resigning answers no one, so that no log is cut to match its own.
    pub fn answers(&self, id: InstanceId) -> bool {
        self.outdone_by.is_none() && self.followers.iter().any(|follower| follower.id == id)
    }

    /// A follower knows of committed records that are not here, as when this disk was restored from
    /// a copy. Proposes to resign if a holder may yet have them, and says whether it does.
    pub fn on_outdone(&mut self, by: InstanceId) -> bool {
        let may_have_more = |it: &Follower| (it.in_sync || it.eligible) && it.held.is_none();
        self.outdone_by = self.followers.iter().any(may_have_more).then_some(by);
        self.outdone_by.is_some()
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
        let epoch = self.epoch;
        if let Some(follower) = self.outdone_by {
            return vec![Proposal { epoch, follower, change: Change::Resign }];
        }
        let proposal = |follower: &mut Follower| {
            let behind = follower.held.as_ref().is_none_or(|(_, held)| held.end < end);
            if !follower.in_sync || !behind {
                follower.owed = None;
            } else if follower.owed.is_none() {
                follower.owed = Some((end, now));
            }
            let late = follower.owed.is_some_and(|(_, since)| now >= since + lag_timeout);
            let change = follower.joining.map(Change::Admit).or(late.then_some(Change::Expel))?;
            Some(Proposal { epoch, follower: follower.id, change })
        };
        self.followers.iter_mut().filter_map(proposal).collect()
    }

    /// The proposal can no longer come to be stored, and the placement shows it if it was.
    pub fn on_settled(&mut self, proposal: Proposal) {
        if proposal.epoch != self.epoch {
            return;
        }
        if proposal.change == Change::Resign {
            self.outdone_by = None;
        } else if let Some(follower) = self.follower(proposal.follower) {
            follower.joining.take_if(|joining| Change::Admit(*joining) == proposal.change);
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
