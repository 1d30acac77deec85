//! Every partition of the site as this instance sees it, kept in step with the metadata.

use std::collections::HashSet;
use std::sync::Arc;

use dashmap::DashMap;

use super::state::Partition;
use crate::config::SyncMode;
use crate::log::{LogName, LogStore};
use crate::metadata::{Follower, Image, Topic};
use crate::types::{InstanceId, PartitionIndex, PartitionKey, TopicId};

/// Leaves room in a file name's 255 bytes for the partition and the topic's id.
const NAME_BYTES: usize = 200;

pub struct Partitions {
    here: InstanceId,
    sync: SyncMode,
    pub store: Arc<LogStore>,
    by_name: DashMap<Arc<str>, Arc<HostedTopic>>,
    by_id: DashMap<TopicId, Arc<HostedTopic>>,
}

pub struct HostedTopic {
    pub topic: Arc<Topic>,
    pub partitions: Vec<Arc<Partition>>,
}

impl HostedTopic {
    pub fn partition(&self, index: PartitionIndex) -> Option<&Arc<Partition>> {
        self.partitions.get(usize::try_from(index.0).ok()?)
    }
}

impl Partitions {
    pub fn new(here: InstanceId, sync: SyncMode, store: Arc<LogStore>, image: &Image) -> Self {
        let partitions = Self { here, sync, store, by_name: DashMap::new(), by_id: DashMap::new() };
        for topic in image.topics() {
            partitions.resume_emptied(topic);
            partitions.topic_changed(topic);
        }
        partitions.report_strays(image);
        partitions
    }

    pub fn topic(&self, name: &str) -> Option<Arc<HostedTopic>> {
        self.by_name.get(name).map(|hosted| hosted.clone())
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<Arc<HostedTopic>> {
        self.by_id.get(&id).map(|hosted| hosted.clone())
    }

    pub fn get(&self, topic: &str, index: PartitionIndex) -> Option<Arc<Partition>> {
        self.by_name.get(topic)?.partition(index).cloned()
    }

    pub fn by_key(&self, key: PartitionKey) -> Option<Arc<Partition>> {
        self.by_id.get(&key.topic)?.partition(key.index).cloned()
    }

    pub fn topics(&self) -> Vec<Arc<HostedTopic>> {
        self.by_id.iter().map(|hosted| hosted.clone()).collect()
    }

    /// Those whose logs damage has stopped, as `TOPIC-PARTITION`, in order.
    pub fn offline(&self) -> Vec<String> {
        let topics = self.topics();
        let offline = topics.iter().flat_map(|it| &it.partitions).filter(|it| it.is_offline());
        let mut names = Vec::from_iter(offline.map(ToString::to_string));
        names.sort();
        names
    }

    /// A log whose files were removed by hand begins again at its end, if there is no other
    /// replica to copy it from.
    fn resume_emptied(&self, topic: &Topic) {
        let names = log_names(&topic.name, topic.id, topic.partitions.len());
        for (name, _) in names.zip(&topic.partitions).filter(|(_, it)| it.replicas == [self.here]) {
            let log = self.store.log(name.clone());
            if log.was_emptied()
                && let Err(error) = log.resume_empty()
            {
                tracing::warn!("the emptied log {:?} cannot begin again: {error}", name.0);
            }
        }
    }

    /// A log that the metadata does not know may be someone's only copy, so it is left alone.
    fn report_strays(&self, image: &Image) {
        let live = image.topics().flat_map(|it| log_names(&it.name, it.id, it.partitions.len()));
        let deleted = image.deleted().iter();
        let deleted = deleted.flat_map(|(id, it)| log_names(&it.name, *id, it.partitions));
        let known: HashSet<_> = live.chain(deleted).collect();
        for name in self.store.names().iter().filter(|name| !known.contains(name)) {
            if self.store.is_on_disk(name) {
                tracing::warn!("the log {:?} belongs to no topic, and is left as it is", name.0);
            } else if let Err(error) = self.store.remove(std::slice::from_ref(name)) {
                tracing::warn!(
                    "cannot forget the log {:?}, which was removed by hand: {error}",
                    name.0
                );
            }
        }
    }
}

impl Follower for Partitions {
    fn topic_changed(&self, topic: &Arc<Topic>) {
        let mut partitions =
            self.topic_by_id(topic.id).map_or(Vec::new(), |it| it.partitions.clone());
        partitions.iter().for_each(|partition| partition.follow(topic));
        for index in partitions.len()..topic.partitions.len() {
            let log = self.store.log(log_name(&topic.name, topic.id, index));
            let index = PartitionIndex(index as i32);
            partitions.push(Partition::new(topic, index, log, self.here, self.sync));
        }
        let hosted = Arc::new(HostedTopic { topic: topic.clone(), partitions });
        self.by_id.insert(topic.id, hosted.clone());
        self.by_name.insert(topic.name.clone(), hosted);
    }

    fn topic_deleted(&self, id: TopicId) {
        if let Some((_, hosted)) = self.by_id.remove(&id) {
            self.by_name.remove(&hosted.topic.name);
            hosted.partitions.iter().for_each(|it| it.change_role(|role| role.deleted = true));
        }
    }
}

pub(super) fn log_names(topic: &str, id: TopicId, count: usize) -> impl Iterator<Item = LogName> {
    (0..count).map(move |index| log_name(topic, id, index))
}

/// A topic's name is plain ASCII with no slash. The id keeps it apart from an earlier namesake.
fn log_name(topic: &str, id: TopicId, index: usize) -> LogName {
    let topic = &topic[..topic.len().min(NAME_BYTES)];
    LogName(format!("{topic}-{index}.{}", id.0.simple()).into())
}

/// The topic's name, which may be cut short, and the partition.
pub fn partition_of(log: &LogName) -> Option<(&str, i32)> {
    let (topic, index) = log.0.rsplit_once('.')?.0.rsplit_once('-')?;
    Some((topic, index.parse().ok()?))
}

/// None is any partition.
pub fn is_log_of(log: &LogName, topic: &str, partition: Option<i32>) -> bool {
    partition_of(log).is_some_and(|(name, index)| {
        name.bytes().eq(topic.bytes().take(NAME_BYTES)) && partition.is_none_or(|it| it == index)
    })
}
