//! What members ask, what they are told, and what is stored of them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::{PartitionSet, Share};
use crate::group::{Name, Offer, limits};
use crate::metadata::Whereabouts;
use crate::security::acl::Subject;
use crate::types::Timestamp;

/// Counts the changes that called for a new assignment. A member's says how far it has followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Epoch(pub i32);

impl Epoch {
    pub const JOIN: Self = Self(0);
    pub const LEAVE: Self = Self(-1);
    /// A static member stops, and its partitions wait for its next process.
    pub const AWAY: Self = Self(-2);

    /// Epochs are only ever compared for equality, so they can start again.
    pub(super) fn next(self) -> Self {
        Self(self.0.checked_add(1).unwrap_or(1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConsumerState {
    Empty,
    /// The target is being worked out.
    Assigning,
    /// Some member has yet to reach it.
    Reconciling,
    Stable,
}

/// In the order that breaks a tie between members' wishes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assignor {
    #[default]
    LocalSticky,
    Uniform,
    Range,
}

impl Assignor {
    pub const ALL: [Self; 3] = [Self::LocalSticky, Self::Uniform, Self::Range];

    pub fn name(self) -> &'static str {
        match self {
            Self::LocalSticky => "local-sticky",
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|assignor| assignor.name() == name)
    }
}

/// A ConsumerGroupHeartbeat. After a member's first, what it leaves out is unchanged.
#[derive(Clone, Debug, Default)]
pub struct Beat {
    pub member_id: Name,
    pub instance_id: Option<Name>,
    pub epoch: Epoch,
    pub client_id: Name,
    pub client_host: Name,
    pub whereabouts: Whereabouts,
    /// Its sender, if ACLs bind it.
    pub subject: Option<Subject>,
    pub rebalance_timeout: Option<Duration>,
    pub topics: Option<BTreeSet<Name>>,
    /// A regex that has been checked; empty for none.
    pub pattern: Option<Name>,
    pub assignor: Option<Assignor>,
    pub owned: Option<PartitionSet>,
}

/// The answer to a [`Beat`].
#[derive(Debug, PartialEq, Eq)]
pub struct Standing {
    pub member_id: Name,
    pub epoch: Epoch,
    /// When to send the next.
    pub interval: Duration,
    /// `None` if the member knows it.
    pub assignment: Option<PartitionSet>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub id: Name,
    pub instance_id: Option<Name>,
    pub client_id: Name,
    pub client_host: Name,
    pub whereabouts: Whereabouts,
    pub subscription: Arc<Subscription>,
    /// Whose rights limit what its regex matches.
    pub subject: Option<Subject>,
    /// How long it may take to give up partitions.
    pub rebalance_timeout: Duration,
    pub assignor: Option<Assignor>,
    pub classic: Option<Arc<ClassicTerms>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Subscription {
    pub topics: BTreeSet<Name>,
    /// Also every topic whose whole name matches this regex.
    pub pattern: Option<Name>,
}

/// What a member that speaks the classic protocol joined with.
#[derive(Debug, PartialEq, Eq)]
pub struct ClassicTerms {
    pub session_timeout: Duration,
    /// At least one, and no protocol twice.
    pub offers: Vec<Offer>,
}

impl Member {
    pub fn offers(&self) -> &[Offer] {
        self.classic.as_ref().map_or(&[], |classic| &classic.offers)
    }

    /// What it counts against the limits.
    pub fn bytes(&self) -> usize {
        let Subscription { topics, pattern } = &*self.subscription;
        let names = [&self.id, &self.client_id, &self.client_host].into_iter();
        let names = names.chain(&self.instance_id).chain(&self.whereabouts.rack).chain(pattern);
        let topics = topics.iter().map(|topic| limits::TOPIC_COST + topic.len());
        let offers = self.offers().iter().map(Offer::bytes);
        limits::MEMBER_COST
            + self.subject.as_ref().map_or(0, |it| it.principal.as_str().len())
            + names.map(|name| name.len()).chain(topics).chain(offers).sum::<usize>()
    }
}

/// One record of a group. `None` deletes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// A group follows this protocol for as long as it has this record.
    Head(Option<Head>),
    TargetEpoch(Option<Epoch>),
    Member(Name, Option<Arc<Member>>),
    Target(Name, Option<PartitionSet>),
    Share(Name, Option<Share>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub epoch: Epoch,
    pub since: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ConsumerDescription {
    pub state: ConsumerState,
    pub epoch: Epoch,
    pub target_epoch: Epoch,
    pub assignor: Assignor,
    /// In order of id.
    pub members: Vec<DescribedMember>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct DescribedMember {
    pub member: Arc<Member>,
    pub share: Share,
    pub target: PartitionSet,
}
