//! The site's metadata as this instance last saw it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::store::Revision;
use crate::config::{TopicConfig, TopicOverrides};
use crate::types::{
    ClusterId, InstanceId, LeaderEpoch, PartitionIndex, TopicId, is_internal_topic,
};

#[derive(Default)]
pub struct Image {
    cluster_id: Option<ClusterId>,
    instances: BTreeMap<InstanceId, Instance>,
    topics: BTreeMap<Arc<str>, Arc<Topic>>,
    by_id: HashMap<TopicId, Arc<Topic>>,
    deleted: BTreeMap<TopicId, Deleted>,
    partition_count: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instance {
    pub rack: String,
}

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: TopicId,
    /// The site's `topics.config` when the topic was made. A later edit of the file changes nothing.
    pub defaults: TopicOverrides,
    pub overrides: TopicOverrides,
    /// What those two come to.
    pub config: TopicConfig,
    pub mirror: Option<Mirror>,
    pub partitions: Vec<Placement>,
    /// When it last changed in the store; None until it is there.
    pub(super) revision: Option<Revision>,
}

/// Where one partition lives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// The preferred owner is first.
    pub replicas: Vec<InstanceId>,
    pub in_sync: Vec<InstanceId>,
    pub owner: InstanceId,
    pub epoch: LeaderEpoch,
}

/// Marks a topic as a link's read-only copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mirror {
    pub link: String,
    pub origin: Origin,
    /// The partitions that hold records which the primary has lost. They take no more.
    pub diverged: BTreeSet<PartitionIndex>,
}

/// Where a mirror's records were first written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub cluster: ClusterId,
    pub topic: TopicId,
}

/// A topic whose logs are still to be removed. Nothing else lets an instance remove a log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deleted {
    pub name: Arc<str>,
    pub partitions: usize,
}

/// What one change in the store does to the image.
#[derive(Default)]
pub(super) struct Update {
    pub cluster_id: Option<ClusterId>,
    pub instances: Vec<(InstanceId, Option<Instance>)>,
    pub topics: Vec<Arc<Topic>>,
    pub removed_topics: Vec<Arc<Topic>>,
    pub deleted: Vec<(TopicId, Option<Deleted>)>,
}

impl Origin {
    /// The read-only configs that show it, so that a link further down can tell what it copies.
    pub const CLUSTER_CONFIG: &str = "sluicegate.origin.cluster.id";
    pub const TOPIC_CONFIG: &str = "sluicegate.origin.topic.id";

    pub fn from_configs(configs: &TopicOverrides) -> Option<Self> {
        let cluster = ClusterId(configs.get(Self::CLUSTER_CONFIG)?.clone());
        Some(Self { cluster, topic: TopicId::parse(configs.get(Self::TOPIC_CONFIG)?)? })
    }
}

impl Topic {
    pub fn is_internal(&self) -> bool {
        is_internal_topic(&self.name)
    }

    pub fn placement(&self, index: PartitionIndex) -> Option<&Placement> {
        self.partitions.get(usize::try_from(index.0).ok()?)
    }
}

impl Image {
    /// None until the site's first instance has joined.
    pub fn founded_as(&self) -> Option<&ClusterId> {
        self.cluster_id.as_ref()
    }

    pub fn cluster_id(&self) -> &ClusterId {
        self.founded_as().expect("an instance joins its site before it serves")
    }

    pub fn instances(&self) -> &BTreeMap<InstanceId, Instance> {
        &self.instances
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.by_id.get(&id)
    }

    /// In order of name.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics_from("")
    }

    pub fn topics_from(&self, name: &str) -> impl Iterator<Item = &Arc<Topic>> + use<'_> {
        self.topics.range::<str, _>((Bound::Included(name), Bound::Unbounded)).map(|(_, it)| it)
    }

    pub fn deleted(&self) -> &BTreeMap<TopicId, Deleted> {
        &self.deleted
    }

    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    pub(super) fn apply(&mut self, update: Update) {
        self.cluster_id = update.cluster_id.or(self.cluster_id.take());
        update_map(&mut self.instances, update.instances);
        update_map(&mut self.deleted, update.deleted);
        for topic in update.removed_topics.iter().chain(&update.topics) {
            if let Some(old) = self.topics.remove(&topic.name) {
                self.by_id.remove(&old.id);
                self.partition_count -= old.partitions.len();
            }
        }
        for topic in update.topics {
            self.partition_count += topic.partitions.len();
            self.by_id.insert(topic.id, topic.clone());
            self.topics.insert(topic.name.clone(), topic);
        }
        metrics::gauge!("sluicegate_topics").set(self.topics.len() as f64);
        metrics::gauge!("sluicegate_partitions").set(self.partition_count as f64);
    }
}

fn update_map<K: Ord, V>(map: &mut BTreeMap<K, V>, changes: Vec<(K, Option<V>)>) {
    for (key, value) in changes {
        match value {
            Some(value) => map.insert(key, value),
            None => map.remove(&key),
        };
    }
}
