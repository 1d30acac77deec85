//! What `link status` shows. Each instance knows its own part, and those are merged.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::metadata::Gap;
use crate::types::{ClusterId, InstanceId, states};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LinksStatus")]
pub struct Status {
    pub fanouts: Vec<FanoutStatus>,
    /// The topics that hold what failovers and resets have set aside.
    pub set_aside: Vec<String>,
    /// The instances that serve and did not answer, so that their partitions are left out.
    pub silent: Vec<InstanceId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FanoutStatus {
    pub name: String,
    pub url: Vec<String>,
    pub state: FanoutState,
    /// The site that answered last.
    pub primary: Option<ClusterId>,
    pub last_error: Option<String>,
    /// The addresses that the primary advertises, and that cannot be fetched from.
    pub unreachable: BTreeSet<String>,
    pub notices_waiting: usize,
    pub notices_dropped: u64,
    pub links: Vec<LinkStatus>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LinkStatus {
    pub name: String,
    pub state: LinkState,
    /// Why offsets or ACLs are not being copied, or the old primary is not read-only.
    pub last_error: Option<String>,
    pub bytes_per_second: f64,
    pub lag: Lag,
    /// By their names here.
    pub topics: BTreeMap<String, TopicStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "MirrorStatus")]
pub struct TopicStatus {
    pub state: TopicState,
    pub reason: Option<String>,
    pub warnings: BTreeSet<String>,
    pub lag: Lag,
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lag {
    /// In offsets, as last known.
    pub records: i64,
    /// How long ago the mirror was last known to have everything.
    pub seconds: f64,
    /// How long ago `records` was learnt. None if it has not been since this site started.
    pub age_seconds: Option<f64>,
}

states! {
    /// Best first. The site's is the best of its instances'.
    FanoutState {
        Live = "live",
        Reconnecting = "reconnecting",
        Lost = "lost",
        Connecting = "connecting",
        Standby = "standby",
    }
}

states! {
    LinkState {
        Following = "following",
        Paused = "paused",
        Promoted = "promoted",
        Standby = "standby",
    }
}

states! {
    /// Best first. A topic's is the worst of its partitions'.
    TopicState {
        Mirroring = "mirroring",
        Paused = "paused",
        Promoted = "promoted",
        Promoting = "promoting",
        Rewinding = "rewinding",
        /// It resumes by itself when the cause passes.
        Stalled = "stalled",
        Gone = "gone",
        Conflict = "conflict",
        Diverged = "diverged",
    }
}

impl FanoutStatus {
    /// Takes in another instance's.
    pub(super) fn merge(&mut self, other: Self) {
        self.state = self.state.min(other.state);
        self.primary = self.primary.take().or(other.primary);
        self.last_error = self.last_error.take().or(other.last_error);
        self.unreachable.extend(other.unreachable);
        self.notices_waiting += other.notices_waiting;
        self.notices_dropped += other.notices_dropped;
        for theirs in other.links {
            if let Some(own) = self.links.iter_mut().find(|it| it.name == theirs.name) {
                own.merge(theirs);
            }
        }
    }
}

impl LinkStatus {
    fn merge(&mut self, other: Self) {
        self.last_error = self.last_error.take().or(other.last_error);
        self.bytes_per_second += other.bytes_per_second;
        self.lag = self.lag.plus(other.lag);
        for (name, theirs) in other.topics {
            let Some(own) = self.topics.get_mut(&name) else {
                self.topics.insert(name, theirs);
                continue;
            };
            own.lag = own.lag.plus(theirs.lag);
            own.warnings.extend(theirs.warnings);
            if theirs.state > own.state {
                (own.state, own.reason) = (theirs.state, theirs.reason);
            }
        }
    }
}

impl Lag {
    pub fn plus(self, other: Self) -> Self {
        let ages = [self.age_seconds, other.age_seconds];
        Self {
            records: self.records.saturating_add(other.records),
            seconds: self.seconds.max(other.seconds),
            age_seconds: ages.into_iter().flatten().reduce(f64::max),
        }
    }
}
