//! One assignment of a classic group by the site. It keeps the promises of the assignor that the
//! members agreed on, since applications rely on those.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use kafka_protocol::protocol::StrBytes;

use super::StoredMember;
use super::embedded::{Listed, Share, Subscription};
use crate::group::Name;
use crate::group::assignor::{self, Assignment, Problem, Seat, Strategy};
use crate::group::locality::{Terrain, improves_locality};
use crate::types::PartitionIndex;

/// What an assignor promises beyond a fair share.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contract {
    Plain,
    /// Partitions of one number stay together, so that topics can be joined.
    ByNumber,
    /// Members keep reading through a rebalance, so a partition changes hands in two (KIP-429).
    Cooperative,
}

impl Contract {
    /// `None` for any other assignor, whose promises are unknown.
    pub fn of(protocol: &str) -> Option<Self> {
        match protocol {
            "roundrobin" | "RoundRobinAssigner" | "sticky" => Some(Self::Plain),
            "range" => Some(Self::ByNumber),
            "cooperative-sticky" => Some(Self::Cooperative),
            _ => None,
        }
    }
}

pub struct Seated {
    pub member: StoredMember,
    pub home: Option<Name>,
    /// The leader's assignment for it.
    pub proposed: Bytes,
}

pub struct Round {
    contract: Contract,
    terrain: Terrain,
    members: Vec<Seated>,
    begun: AtomicBool,
}

/// Each member's assignment, and its target if that is more.
pub type Handouts = HashMap<Name, (Bytes, Option<Bytes>)>;

/// The assignor's answer, and what the members say that they still read.
struct Solved {
    problem: Problem,
    assignment: Assignment,
    owned: Vec<Listed>,
}

impl Round {
    /// Static members sit by their lasting names, so that a restart breaks ties in the same way.
    pub fn new(contract: Contract, terrain: Terrain, mut members: Vec<Seated>) -> Self {
        members.sort_by(|a, b| a.member.profile.instance_id.cmp(&b.member.profile.instance_id));
        Self { contract, terrain, members, begun: AtomicBool::new(false) }
    }

    pub fn has_begun(&self) -> bool {
        self.begun.load(Relaxed)
    }

    pub fn leaders_answer(&self) -> Handouts {
        let handout = |it: &Seated| (it.member.profile.id.clone(), (it.proposed.clone(), None));
        self.members.iter().map(handout).collect()
    }

    /// False also where a rebalance would only lead to the leader's answer again.
    pub fn could_be_more_local(&self) -> bool {
        let standing = self.members.iter().map(|it| &it.member.assignment);
        let solved = self.read_shares(standing).and_then(|_| self.solve());
        solved.is_some_and(|it| improves_locality(&it.problem, &it.assignment))
    }

    /// `None` if the leader's answer is to stand.
    pub fn replacement(&self) -> Option<Handouts> {
        self.begun.store(true, Relaxed);
        let proposed = self.read_shares(self.members.iter().map(|it| &it.proposed))?;
        let Solved { assignment, owned, .. } = self.solve()?;
        let targets = self.list(&assignment);
        let shares = match self.contract {
            Contract::Cooperative => self.list(&self.withhold(assignment, &owned)),
            Contract::Plain | Contract::ByNumber => targets.clone(),
        };
        // Some leaders leave out a member that they give nothing.
        let version = proposed.iter().map(|share| share.version).max().unwrap_or_default();
        let handouts = self.members.iter().zip(proposed).zip(shares.into_iter().zip(targets));
        let handouts = handouts.map(|((seated, proposed), (partitions, target))| {
            let version = if seated.proposed.is_empty() { version } else { proposed.version };
            let target =
                (target != partitions).then(|| Share { partitions: target, ..Share::default() });
            let assignment = Share { version, partitions, ..proposed }.write();
            (seated.member.profile.id.clone(), (assignment, target.map(|it| it.write())))
        });
        Some(handouts.collect())
    }

    /// `None` if one cannot be read, or has a partition that is not known here. The leader may have
    /// heard of it first, and would not assign again for it.
    fn read_shares<'a>(&self, shares: impl Iterator<Item = &'a Bytes>) -> Option<Vec<Share>> {
        let is_known = |(name, partitions): &(StrBytes, Vec<i32>)| {
            let topic = self.terrain.place_of(name).map(|place| &self.terrain.topics()[place]);
            partitions
                .iter()
                .all(|&n| topic.and_then(|it| it.placement(PartitionIndex(n))).is_some())
        };
        shares
            .map(|bytes| Share::read(bytes).filter(|it| it.partitions.iter().all(is_known)))
            .collect()
    }

    fn solve(&self) -> Option<Solved> {
        let (mut survey, mut owned) = (self.terrain.survey(), Vec::new());
        for Seated { member, home, .. } in &self.members {
            let subscription = Subscription::read(&member.subscription)?;
            let topics = subscription.topics.iter().filter_map(|name| self.terrain.place_of(name));
            let topics = survey.subscription(topics.collect());
            let held = Share::read(member.target.as_ref().unwrap_or(&member.assignment));
            survey.add(topics, home.as_deref(), self.places(&held.unwrap_or_default().partitions));
            owned.push(subscription.owned);
        }
        let problem = survey.finish();
        let strategy = match self.contract {
            Contract::ByNumber if problem.subscriptions.len() > 1 => return None,
            Contract::ByNumber => Strategy::LocalStickyByNumber,
            Contract::Plain | Contract::Cooperative => Strategy::LocalSticky,
        };
        Some(Solved { assignment: assignor::assign(strategy, &problem), problem, owned })
    }

    /// A member that finds a partition missing gives it up and joins again, which starts the round
    /// that hands it on.
    fn withhold(&self, mut assignment: Assignment, owned: &[Listed]) -> Assignment {
        for (owned, seat) in owned.iter().zip(0..) {
            for (place, index) in self.places(owned) {
                if let Some(taker) = assignment[place].get_mut(index.0 as usize) {
                    taker.take_if(|taker| *taker != Seat(seat));
                }
            }
        }
        assignment
    }

    fn list(&self, assignment: &Assignment) -> Vec<Listed> {
        let shares = self.terrain.shares(assignment, self.members.len()).into_iter();
        let listed = shares.map(|share| {
            let topics = share.into_iter().map(|(topic, partitions)| {
                (topic.name.to_string().into(), partitions.into_iter().map(|it| it.0).collect())
            });
            topics.collect()
        });
        listed.collect()
    }

    fn places(&self, listed: &Listed) -> impl Iterator<Item = (usize, PartitionIndex)> {
        let known = listed.iter().filter_map(|(name, it)| Some((self.terrain.place_of(name)?, it)));
        known.flat_map(|(place, partitions)| {
            partitions.iter().map(move |&n| (place, PartitionIndex(n)))
        })
    }
}
