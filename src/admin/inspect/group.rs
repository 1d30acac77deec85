//! One group of either protocol, from its coordinator: members, homes, commits and lag.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::groups::GroupSummary;
use super::lag::{KnownEnds, has_lag};
use super::{InspectError, Inspector};
use crate::coordinator::CoordinatorError;
use crate::group::{Groups, Roster};
use crate::metadata::Image;
use crate::site::{Desk, Question};
use crate::types::{InstanceId, Offset, PartitionIndex, PartitionKey, Timestamp, blocking};

const MAX_PARTITIONS: usize = 10_000;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GroupQuery {
    /// It is not in the path, since a browser would not leave an id such as `..` alone there.
    pub id: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GroupDetail {
    pub summary: GroupSummary,
    /// None while a classic group has not agreed on one.
    pub assignor: Option<String>,
    /// In order of id.
    pub members: Vec<GroupMember>,
    /// Those that have a member or a commit, in order. Of over 10,000, those with the most lag.
    pub partitions: Vec<GroupPartition>,
    pub partitions_left_out: usize,
    /// The owners that did not answer.
    pub silent: Vec<InstanceId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GroupMember {
    pub id: String,
    /// A static member's lasting name.
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    /// A rack.
    pub home: Option<String>,
    /// `client_rack`, `router` or `host`.
    pub home_reason: Option<String>,
    pub assigned: usize,
    /// How many of its partitions are local to it.
    pub local: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct GroupPartition {
    pub topic: String,
    pub partition: PartitionIndex,
    pub owner: Option<InstanceId>,
    /// A place in `members`.
    pub member: Option<usize>,
    /// None without a member.
    pub local: Option<bool>,
    pub committed: Option<Offset>,
    /// In milliseconds since 1970.
    pub committed_at: Option<Timestamp>,
    /// None unless its owner has told.
    pub end: Option<Offset>,
    pub lag: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct Describe(String);

/// A group as its coordinator holds it.
struct Snapshot {
    roster: Roster,
    commits: Vec<(PartitionKey, Offset, Timestamp)>,
}

impl Question<Inspector> for Describe {
    type Answer = Result<Option<GroupDetail>, CoordinatorError>;

    async fn answer(self, site: &Inspector) -> Self::Answer {
        let taken = site.groups.run(&self.0, |groups, step| self.snapshot(groups, step.image));
        let Some(snapshot) = taken.await? else { return Ok(None) };
        let held = snapshot.roster.members.iter().flat_map(|it| it.held.iter().copied());
        let keys = held.chain(snapshot.commits.iter().map(|(key, ..)| *key)).collect();
        let (ends, metadata) = (site.ends(keys).await, site.metadata.clone());
        Ok(Some(blocking(move || snapshot.detail(ends, &metadata.image(), metadata.here())).await))
    }
}

impl Describe {
    fn snapshot(&self, groups: &Groups, image: &Image) -> Option<Snapshot> {
        let commits = groups.offsets(&self.0).map(|(_, index, it)| {
            (PartitionKey { topic: it.topic_id, index }, it.offset, it.committed_at)
        });
        Some(Snapshot { roster: groups.roster(&self.0, image)?, commits: commits.collect() })
    }
}

impl Inspector {
    pub async fn group(&self, GroupQuery { id }: GroupQuery) -> Result<GroupDetail, InspectError> {
        let failure = |why| InspectError::Unavailable(format!("cannot describe the group: {why}"));
        let at =
            self.groups.owner_of(&id).ok_or_else(|| failure("it has no coordinator".into()))?;
        let why = match self.ask(at, Describe(id)).await {
            Some(Ok(found)) => return found.ok_or(InspectError::NoGroup),
            Some(Err(CoordinatorError::Loading)) => "is still loading it",
            Some(Err(CoordinatorError::NotOwner)) => "is handing it over",
            Some(Err(CoordinatorError::Unavailable)) => "cannot commit to the offsets topic",
            None => "does not answer",
        };
        Err(failure(format!("its coordinator, instance {at}, {why}")))
    }
}

impl Snapshot {
    fn detail(self, ends: KnownEnds, image: &Image, here: InstanceId) -> GroupDetail {
        let Roster { listing, assignor, members: seated } = self.roster;
        let blank = |key: PartitionKey| {
            let topic = image.topic_by_id(key.topic)?;
            let (owner, end) = (topic.placement(key.index)?.owner, ends.end(key));
            let (member, local, committed, committed_at, lag) = Default::default();
            let (topic, partition) = (topic.name.to_string(), key.index);
            Some(GroupPartition {
                topic,
                partition,
                owner,
                member,
                local,
                committed,
                committed_at,
                end,
                lag,
            })
        };
        let (mut rows, mut commits) = (BTreeMap::new(), Vec::new());
        for (key, offset, at) in self.commits {
            let Some(row) = blank(key) else { continue };
            let lag = ends.lag(key, offset).filter(|_| has_lag(&listing.id));
            commits.extend(has_lag(&listing.id).then_some((key, offset)));
            let (committed, committed_at) = (Some(offset), Some(at));
            rows.insert(key, GroupPartition { committed, committed_at, lag, ..row });
        }
        let mut members = Vec::new();
        for seat in seated {
            let (home, mut assigned, mut local) = (image.home(&seat.whereabouts), 0, 0);
            for key in seat.held {
                let Some(row) = rows.remove(&key).or_else(|| blank(key)) else { continue };
                let rack = row.owner.and_then(|owner| image.rack_of(owner));
                let is_local = home.is_some_and(|home| rack == Some(home.rack));
                (assigned, local) = (assigned + 1, local + usize::from(is_local));
                let member = Some(members.len());
                rows.insert(key, GroupPartition { member, local: Some(is_local), ..row });
            }
            members.push(GroupMember {
                id: seat.id.to_string(),
                instance_id: seat.instance_id.map(|it| it.to_string()),
                client_id: seat.client_id.to_string(),
                client_host: seat.client_host.to_string(),
                home: home.map(|it| it.rack.into()),
                home_reason: home.map(|it| it.clue.name().into()),
                assigned,
                local,
            });
        }
        let mut partitions = Vec::from_iter(rows.into_values());
        let partitions_left_out = partitions.len().saturating_sub(MAX_PARTITIONS);
        partitions.sort_by_key(|it| Reverse(it.lag));
        partitions.truncate(MAX_PARTITIONS);
        partitions.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        let shares = members.iter().map(|it| (it.assigned, it.local));
        let summary = GroupSummary::new(&listing, here, shares).measured(&ends, &commits);
        let (assignor, silent) = (assignor.map(|it| it.to_string()), ends.silent);
        GroupDetail { summary, assignor, members, partitions, partitions_left_out, silent }
    }
}
