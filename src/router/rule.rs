//! The steps from a key to its target. Pure: deciding changes nothing.

use std::fmt;
use std::sync::Arc;

use super::key::{Key, hash};
use crate::config::{Pattern, Policy, RouterConfig};
use crate::types::{Address, InstanceId};

/// What policies and caches know a target by: its cluster id, or in a site pool its instance id.
/// So gateways agree on a key however each of them reaches the others.
pub type Name = Arc<str>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    Here,
    /// It is served here, and this is its home.
    Instance(InstanceId),
    Remote(Address),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// Its first check has yet to end.
    Unchecked,
    Up(Name),
    /// It takes only the keys that are pinned to it.
    Draining,
    Down(String),
}

#[derive(Clone, Debug)]
pub struct Target {
    pub destination: Destination,
    pub filter: Option<Pattern>,
    pub health: Health,
}

/// How the link stands that a router follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bearing {
    Mirroring,
    Reversed,
    Promoted,
    Standby,
    /// Another instance's file has taken it out of the site's fan-outs.
    Removed,
}

impl Bearing {
    pub fn leads_here(self) -> bool {
        !matches!(self, Self::Mirroring | Self::Reversed)
    }
}

impl fmt::Display for Bearing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Mirroring => "not promoted",
            Self::Reversed => "reversed",
            Self::Promoted => "promoted",
            Self::Standby => "on standby",
            Self::Removed => "not among the site's links",
        })
    }
}

/// What a router recalls of its earlier picks.
pub trait History {
    fn target_of(&self, key: &Key) -> Option<Name>;
    /// How many picks there have been.
    fn turn(&self) -> u64;
    /// A target's keys that have a connection open, and then all of its keys.
    fn load(&self, target: &str) -> (usize, usize);
}

/// The steps after the key's own, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    LocalFilter,
    /// It takes the place of all that follow.
    Link,
    TargetFilter,
    Quorum,
    Cache,
    Policy,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("the key is not local, and the router has no pool")]
    NoPool,
    #[error("the key is pinned to a target that is down")]
    PinnedDown,
    #[error("no address of the link's primary answers")]
    PrimaryDown,
    #[error("a target has not been checked yet")]
    Unchecked,
    #[error("healthy targets: {healthy}, below the quorum of {quorum}")]
    NoQuorum { healthy: usize, quorum: usize },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// The step that settled it.
    pub stage: Stage,
    pub outcome: Result<Destination, Obstacle>,
    /// The target that the key is to keep, if the cache or the policy gave it.
    pub keep: Option<Name>,
}

pub fn decide(
    config: &RouterConfig,
    key: &Key,
    pool: &[Target],
    history: &impl History,
) -> Decision {
    let settled = |stage, outcome| Decision { stage, outcome, keep: None };
    let matches =
        |filter: &Option<Pattern>| filter.as_ref().is_some_and(|it| it.matches(&key.text));
    if is_local(config, key) {
        return settled(Stage::LocalFilter, Ok(Destination::Here));
    } else if config.pool.is_none() {
        return settled(Stage::LocalFilter, Err(Obstacle::NoPool));
    }

    let pins: Vec<_> = pool.iter().filter(|target| matches(&target.filter)).collect();
    if !pins.is_empty() {
        return settled(Stage::TargetFilter, pinned(&pins));
    }

    let healthy = match quorate(pool, config.remote_pool().map_or(1, |it| it.quorum_size)) {
        Ok(healthy) => healthy,
        Err(obstacle) => return settled(Stage::Quorum, Err(obstacle)),
    };
    let cached = history.target_of(key);
    let (stage, (name, destination)) = match healthy.iter().find(|it| Some(it.0) == cached.as_ref())
    {
        Some(target) => (Stage::Cache, *target),
        None => (Stage::Policy, pick(config.policy, key, healthy, history)),
    };
    Decision { stage, outcome: Ok(destination.clone()), keep: Some(name.clone()) }
}

/// In a site pool the filter is among the targets', so that all instances see the same order.
pub fn is_local(config: &RouterConfig, key: &Key) -> bool {
    !config.has_site_pool()
        && config.local_target_filter.as_ref().is_some_and(|it| it.matches(&key.text))
}

/// For a router with `follow_link`. `primary` has the addresses of the link's.
pub fn follow(config: &RouterConfig, key: &Key, bearing: Bearing, primary: &[Target]) -> Decision {
    let stage = if is_local(config, key) { Stage::LocalFilter } else { Stage::Link };
    let outcome = match primary.iter().find(|it| matches!(it.health, Health::Up(_))) {
        _ if stage == Stage::LocalFilter || bearing.leads_here() => Ok(Destination::Here),
        Some(target) => Ok(target.destination.clone()),
        None if primary.iter().any(|it| it.health == Health::Unchecked) => Err(Obstacle::Unchecked),
        None => Err(Obstacle::PrimaryDown),
    };
    Decision { stage, outcome, keep: None }
}

/// The first that is not down. One that is unchecked may yet turn out to be that.
fn pinned(pins: &[&Target]) -> Result<Destination, Obstacle> {
    match pins.iter().find(|target| !matches!(target.health, Health::Down(_))) {
        Some(Target { health: Health::Unchecked, .. }) => Err(Obstacle::Unchecked),
        Some(target) => Ok(target.destination.clone()),
        None => Err(Obstacle::PinnedDown),
    }
}

type Choice<'a> = (&'a Name, &'a Destination);

/// The healthy targets, with each site once, at its first address.
fn quorate(pool: &[Target], quorum: usize) -> Result<Vec<Choice<'_>>, Obstacle> {
    let (mut choices, mut healthy) = (Vec::<Choice>::new(), 0);
    for Target { health, destination, .. } in pool {
        match health {
            // Or whichever target answered first would get all the keys, and keep them.
            Health::Unchecked => return Err(Obstacle::Unchecked),
            Health::Draining | Health::Down(_) => {}
            Health::Up(name) => match choices.iter().find(|(known, _)| *known == name) {
                Some((_, Destination::Here)) => {}
                Some(_) => healthy += 1,
                None => {
                    choices.push((name, destination));
                    healthy += 1;
                }
            },
        }
    }
    if healthy < quorum { Err(Obstacle::NoQuorum { healthy, quorum }) } else { Ok(choices) }
}

fn pick<'a>(
    policy: Policy,
    key: &Key,
    choices: Vec<Choice<'a>>,
    history: &impl History,
) -> Choice<'a> {
    let (count, mut choices) = (choices.len() as u64, choices.into_iter());
    let picked = match policy {
        Policy::FirstElement => choices.next(),
        Policy::RoundRobin => choices.nth((history.turn() % count) as usize),
        Policy::LeastConnections => choices.min_by_key(|(name, _)| history.load(name)),
        // Rendezvous hashing: a target that goes takes only its own keys with it.
        Policy::ConsistentHash | Policy::ConsistentHashModulo => {
            choices.max_by_key(|(name, _)| hash(hash(0, name), &key.text))
        }
    };
    picked.expect("a quorum is at least one")
}
