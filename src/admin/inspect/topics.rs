//! Topics: their placements from the metadata, with sizes and offsets from those who hold them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Canvass, InspectError, Inspector, PATIENCE, within};
use crate::metadata::{Custody, Placement, Topic};
use crate::partition::{HostedTopic, Partition};
use crate::site::Question;
use crate::site::status::Concerns;
use crate::types::{
    ClusterId, InstanceId, LeaderEpoch, Offset, PartitionIndex, PartitionKey, TopicId, blocking,
};

const MAX_TOPICS: usize = 20_000;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TopicsQuery {
    /// Only topics whose names sort after this.
    pub after: Option<String>,
    /// 1,000 unless given, and at most 20,000.
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TopicList {
    /// In order of name.
    pub topics: Vec<TopicSummary>,
    /// The `after` of the next page, if there is one.
    pub next: Option<String>,
    /// The instances that serve and did not answer.
    pub silent: Vec<InstanceId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TopicSummary {
    pub name: String,
    pub kind: TopicKind,
    /// The link that keeps it, if it is a mirror.
    pub link: Option<String>,
    pub partitions: usize,
    /// The most that any partition has.
    pub replicas: usize,
    pub owners: BTreeSet<InstanceId>,
    /// The size of the owners' copies.
    pub bytes: u64,
    /// From start to end, over all partitions. Compaction and transactions leave fewer records.
    pub offsets: i64,
    /// The partitions that those two leave out, since no owner has told of them.
    pub unmeasured: usize,
    /// The partitions of which damage has stopped a replica.
    pub offline: usize,
    /// None if there are none.
    pub concerns: Option<Concerns>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TopicKind {
    Writable,
    Internal,
    Mirror,
    /// Another site has taken it over.
    Sealed,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct TopicDetail {
    pub summary: TopicSummary,
    /// As Kafka's tools print it.
    pub id: String,
    /// The site that a mirror is copied from, or that has taken a sealed topic over.
    pub written_on: Option<ClusterId>,
    /// What the topic sets, or took from the site's `topics.config`.
    pub config: BTreeMap<String, String>,
    pub partitions: Vec<PartitionDetail>,
    /// The instances that serve and did not answer.
    pub silent: Vec<InstanceId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PartitionDetail {
    pub partition: PartitionIndex,
    pub owner: Option<InstanceId>,
    pub epoch: LeaderEpoch,
    /// The preferred owner is first.
    pub replicas: Vec<ReplicaDetail>,
    pub moving: bool,
    /// None unless its owner has told.
    pub start: Option<Offset>,
    /// The high watermark, likewise.
    pub end: Option<Offset>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaDetail {
    pub instance: InstanceId,
    pub in_sync: bool,
    /// None if that instance has not told.
    pub bytes: Option<u64>,
    /// Whether damage has stopped its log.
    pub offline: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Measure(Vec<TopicId>);

/// One instance's replica of a partition.
#[derive(Serialize, Deserialize)]
pub struct Holding {
    bytes: u64,
    offline: bool,
    /// Start and end, if it is the owner.
    span: Option<(Offset, Offset)>,
}

struct Holdings(HashMap<(InstanceId, PartitionKey), Holding>);

impl Question<Inspector> for Measure {
    type Answer = Vec<(PartitionKey, Holding)>;

    async fn answer(self, site: &Inspector) -> Self::Answer {
        let (partitions, here) = (site.partitions.clone(), site.metadata.here());
        blocking(move || {
            let mut found = Vec::new();
            for hosted in self.0.into_iter().filter_map(|id| partitions.topic_by_id(id)) {
                found.extend(held(&hosted, here).map(|it| {
                    let span = it.marks(None).ok().map(|marks| (marks.start, marks.high_watermark));
                    (it.key(), Holding { bytes: it.size(), offline: it.is_offline(), span })
                }));
            }
            found
        })
        .await
    }
}

/// The partitions of which `here` has a replica.
pub(super) fn held(
    hosted: &HostedTopic,
    here: InstanceId,
) -> impl Iterator<Item = &Arc<Partition>> {
    let placed = hosted.partitions.iter().zip(&hosted.topic.partitions);
    placed.filter(move |(_, it)| it.replicas.contains(&here)).map(|(partition, _)| partition)
}

impl Inspector {
    pub async fn topics(&self, query: TopicsQuery) -> Result<TopicList, InspectError> {
        let limit = within("limit", query.limit, 1000, MAX_TOPICS)?;
        let after = query.after.unwrap_or_default();
        let mut topics: Vec<_> = {
            let image = self.metadata.image();
            let later = image.topics_from(&after).skip_while(|it| *it.name == after);
            later.take(limit + 1).cloned().collect()
        };
        let next = (topics.len() > limit).then(|| topics[limit - 1].name.to_string());
        topics.truncate(limit);
        let asked = self.for_all(Measure(topics.iter().map(|it| it.id).collect()));
        let Canvass { answers, silent } = self.canvass(asked, PATIENCE).await;
        let topics = blocking(move || {
            let holdings = Holdings::of(answers);
            topics.iter().map(|it| TopicSummary::of(it, &holdings.partitions(it))).collect()
        });
        Ok(TopicList { topics: topics.await, next, silent })
    }

    pub async fn topic(&self, name: &str) -> Result<TopicDetail, InspectError> {
        let topic = self.find_topic(name)?;
        let asked = self.for_all(Measure(vec![topic.id]));
        let Canvass { answers, silent } = self.canvass(asked, PATIENCE).await;
        let detail = blocking(move || {
            let partitions = Holdings::of(answers).partitions(&topic);
            TopicDetail {
                summary: TopicSummary::of(&topic, &partitions),
                id: topic.id.to_string(),
                written_on: match &topic.custody {
                    Custody::Writable => None,
                    Custody::Sealed(by) => Some(by.clone()),
                    Custody::Mirror(mirror) => Some(mirror.primary.cluster.clone()),
                },
                config: topic.defaults.clone().into_iter().chain(topic.overrides.clone()).collect(),
                partitions,
                silent,
            }
        });
        Ok(detail.await)
    }

    pub(super) fn find_topic(&self, name: &str) -> Result<Arc<Topic>, InspectError> {
        self.metadata.image().topic(name).cloned().ok_or_else(|| InspectError::NoTopic(name.into()))
    }
}

impl Holdings {
    fn of(answers: Vec<(InstanceId, Vec<(PartitionKey, Holding)>)>) -> Self {
        let each = answers.into_iter().flat_map(|(instance, holdings)| {
            holdings.into_iter().map(move |(key, holding)| ((instance, key), holding))
        });
        Self(each.collect())
    }

    fn partitions(&self, topic: &Topic) -> Vec<PartitionDetail> {
        let key = |index| PartitionKey { topic: topic.id, index: PartitionIndex(index) };
        topic.partitions.iter().zip(0..).map(|(it, index)| self.partition(key(index), it)).collect()
    }

    fn partition(&self, key: PartitionKey, placement: &Placement) -> PartitionDetail {
        let at = |instance| self.0.get(&(instance, key));
        let replicas = placement.replicas.iter().map(|&instance| ReplicaDetail {
            instance,
            in_sync: placement.in_sync.contains(&instance),
            bytes: at(instance).map(|it| it.bytes),
            offline: at(instance).is_some_and(|it| it.offline),
        });
        let (start, end) = placement.owner.and_then(|owner| at(owner)?.span).unzip();
        PartitionDetail {
            partition: key.index,
            owner: placement.owner,
            epoch: placement.epoch,
            replicas: replicas.collect(),
            moving: placement.moving.is_some(),
            start,
            end,
        }
    }
}

impl TopicSummary {
    fn of(topic: &Topic, partitions: &[PartitionDetail]) -> Self {
        let measured = || {
            partitions.iter().filter_map(|it| {
                let owner = it.replicas.iter().find(|copy| Some(copy.instance) == it.owner)?;
                Some((owner.bytes?, it.end? - it.start?))
            })
        };
        let is_offline = |it: &&PartitionDetail| it.replicas.iter().any(|copy| copy.offline);
        Self {
            name: topic.name.to_string(),
            kind: match topic.custody {
                Custody::Writable if topic.is_internal() => TopicKind::Internal,
                Custody::Writable => TopicKind::Writable,
                Custody::Sealed(_) => TopicKind::Sealed,
                Custody::Mirror(_) => TopicKind::Mirror,
            },
            link: topic.mirror().map(|it| it.link.clone()),
            partitions: partitions.len(),
            replicas: partitions.iter().map(|it| it.replicas.len()).max().unwrap_or(0),
            owners: partitions.iter().filter_map(|it| it.owner).collect(),
            bytes: measured().map(|(bytes, _)| bytes).sum(),
            offsets: measured().map(|(_, offsets)| offsets).fold(0, i64::saturating_add),
            unmeasured: partitions.len() - measured().count(),
            offline: partitions.iter().filter(is_offline).count(),
            concerns: Some(Concerns::default().with(topic)).filter(|it| *it != Concerns::default()),
        }
    }
}
