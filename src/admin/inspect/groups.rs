//! The site's groups in brief. Each coordinator works out its own, and those are merged.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lag::{KnownEnds, has_lag};
use super::{Canvass, InspectError, Inspector, LONG_PATIENCE, within};
use crate::group::consumer::ConsumerState;
use crate::group::{Groups, Listing, Name, Resident, State, Status};
use crate::metadata::Image;
use crate::site::Question;
use crate::types::{InstanceId, OFFSETS_TOPIC, Offset, PartitionKey, TopicId, blocking};

const MAX_GROUPS: usize = 10_000;
/// An id may take 32 KiB.
const MAX_ID_BYTES: usize = 2 << 20;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GroupsQuery {
    /// Only groups with this text in their ids.
    pub contains: Option<String>,
    /// Only groups that have committed on this topic, with their lag on it alone.
    pub topic: Option<String>,
    /// 1,000 unless given, and at most 10,000.
    pub limit: Option<usize>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GroupList {
    /// Those that a full queue keeps out come first, and then those with the most lag.
    pub groups: Vec<GroupSummary>,
    /// How many match, listed or not.
    pub total: usize,
    /// The partitions of the offsets topic that no instance has told of. Their groups are missing.
    pub missing_shards: usize,
    /// The coordinators and owners that did not answer.
    pub silent: BTreeSet<InstanceId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GroupSummary {
    pub id: String,
    pub protocol: GroupProtocol,
    pub state: GroupState,
    pub coordinator: InstanceId,
    pub members: usize,
    /// How many partitions have a member.
    pub assigned: usize,
    /// How many of those are local to it.
    pub local: usize,
    /// In offsets, over the committed partitions whose ends are known. None if there is no such
    /// partition, and for a group that holds a forward's positions.
    pub lag: Option<i64>,
    /// The committed partitions whose ends are not known.
    pub unmeasured: usize,
    /// Whether a queue that overflowed keeps its members out.
    pub unsubscribed: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GroupProtocol {
    Classic,
    Consumer,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GroupState {
    Empty,
    PreparingRebalance,
    CompletingRebalance,
    Assigning,
    Reconciling,
    Stable,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct List {
    contains: String,
    topic: Option<TopicId>,
    limit: usize,
}

/// A group whose lag is still to be worked out from these commits.
type Draft = (GroupSummary, Vec<(PartitionKey, Offset)>);

impl Question<Inspector> for List {
    /// With the number of shards that it has loaded.
    type Answer = (GroupList, usize);

    async fn answer(self, site: &Inspector) -> Self::Answer {
        let (groups, here, limit) = (site.groups.clone(), site.metadata.here(), self.limit);
        let (shards, keys) = blocking(move || {
            let shards = groups.glance_at_all(|groups, image| self.draft(groups, image, here));
            let commits = shards.iter().flatten().flat_map(|(_, commits)| commits);
            let keys: HashSet<_> = commits.map(|(key, _)| *key).collect();
            (shards, keys)
        })
        .await;
        let ends = site.ends(keys).await;
        blocking(move || {
            let loaded = shards.len();
            let drafts = shards.into_iter().flatten();
            let groups = Vec::from_iter(drafts.map(|(it, commits)| it.measured(&ends, &commits)));
            let (total, silent) = (groups.len(), ends.silent.into_iter().collect());
            (GroupList { groups, total, missing_shards: 0, silent }.cut_to(limit), loaded)
        })
        .await
    }
}

impl List {
    fn draft(&self, groups: &Groups, image: &Image, here: InstanceId) -> Vec<Draft> {
        let residents: HashMap<&Name, Vec<Resident>> = groups.residents(image).collect();
        let listed = groups.list().filter(|it| it.id.contains(&self.contains));
        let drafts = listed.filter_map(|listing| {
            let commits = groups.offsets(&listing.id).filter(|(_, _, it)| {
                has_lag(&listing.id) && self.topic.is_none_or(|topic| topic == it.topic_id)
            });
            let commits = Vec::from_iter(
                commits
                    .map(|(_, index, it)| (PartitionKey { topic: it.topic_id, index }, it.offset)),
            );
            if self.topic.is_some() && commits.is_empty() {
                return None;
            }
            let residents = residents.get(&listing.id).into_iter().flatten();
            let shares = residents.map(|it| (it.partitions, it.local));
            Some((GroupSummary::new(&listing, here, shares), commits))
        });
        drafts.collect()
    }
}

impl Inspector {
    pub async fn groups(&self, query: GroupsQuery) -> Result<GroupList, InspectError> {
        let limit = within("limit", query.limit, 1000, MAX_GROUPS)?;
        let topic = query.topic.map(|name| self.find_topic(&name)).transpose()?.map(|it| it.id);
        let missing_shards = self.find_topic(OFFSETS_TOPIC)?.partitions.len();
        let question = List { contains: query.contains.unwrap_or_default(), topic, limit };
        let Canvass { answers, silent } = self.canvass(self.for_all(question), LONG_PATIENCE).await;
        let merged = blocking(move || {
            let silent = silent.into_iter().collect();
            let mut all = GroupList { missing_shards, silent, ..GroupList::default() };
            let mut seen = HashSet::new();
            for (_, (mut part, loaded)) in answers {
                // While a shard changes hands, two instances may tell of it.
                let told = part.groups.len();
                part.groups.retain(|it| seen.insert(it.id.clone()));
                all.total += part.total - (told - part.groups.len());
                all.missing_shards = all.missing_shards.saturating_sub(loaded);
                all.groups.extend(part.groups);
                all.silent.extend(part.silent);
            }
            all.cut_to(limit)
        });
        Ok(merged.await)
    }

    /// The groups that this instance coordinates.
    pub async fn own_groups(&self, limit: usize) -> GroupList {
        List { contains: String::new(), topic: None, limit }.answer(self).await.0
    }
}

impl GroupList {
    fn cut_to(mut self, limit: usize) -> Self {
        let rank = |it: &GroupSummary| Reverse((it.unsubscribed, it.lag));
        self.groups.sort_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.id.cmp(&b.id)));
        let (mut room, mut places) = (MAX_ID_BYTES, limit);
        // A few huge ids must not crowd out the rest, so each gets only a share of what is left.
        self.groups.retain(|it| {
            let fits = places > 0 && it.id.len() <= room / 32;
            (room, places) = if fits { (room - it.id.len(), places - 1) } else { (room, places) };
            fits
        });
        self
    }
}

impl GroupSummary {
    /// `shares` says of each member how many partitions it has, and how many of them are local.
    pub(super) fn new(
        listing: &Listing,
        coordinator: InstanceId,
        shares: impl Iterator<Item = (usize, usize)> + Clone,
    ) -> Self {
        let (protocol, state) = words_for(listing.status);
        Self {
            id: listing.id.to_string(),
            protocol,
            state,
            coordinator,
            members: listing.members,
            assigned: shares.clone().map(|(assigned, _)| assigned).sum(),
            local: shares.map(|(_, local)| local).sum(),
            lag: None,
            unmeasured: 0,
            unsubscribed: listing.is_fenced,
        }
    }

    /// With its lag, over the partitions whose ends are known.
    pub(super) fn measured(self, ends: &KnownEnds, commits: &[(PartitionKey, Offset)]) -> Self {
        let lags = || commits.iter().filter_map(|(key, committed)| ends.lag(*key, *committed));
        let unmeasured = commits.len() - lags().count();
        Self { lag: lags().reduce(i64::saturating_add), unmeasured, ..self }
    }
}

fn words_for(status: Status) -> (GroupProtocol, GroupState) {
    use {GroupProtocol::*, GroupState::*};
    match status {
        Status::Classic(State::Empty) => (Classic, Empty),
        Status::Classic(State::PreparingRebalance) => (Classic, PreparingRebalance),
        Status::Classic(State::CompletingRebalance) => (Classic, CompletingRebalance),
        Status::Classic(State::Stable) => (Classic, Stable),
        Status::Consumer(ConsumerState::Empty) => (Consumer, Empty),
        Status::Consumer(ConsumerState::Assigning) => (Consumer, Assigning),
        Status::Consumer(ConsumerState::Reconciling) => (Consumer, Reconciling),
        Status::Consumer(ConsumerState::Stable) => (Consumer, Stable),
    }
}
