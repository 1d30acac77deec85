//! A set of partitions that is cheap to share between members, records and other threads.

use std::sync::Arc;

use crate::metadata::Image;
use crate::types::{PartitionIndex, PartitionKey, TopicId};

/// In order, and without repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PartitionSet(Arc<[PartitionKey]>);

impl PartitionSet {
    pub fn from_wire<'a>(topics: impl IntoIterator<Item = (TopicId, &'a [i32])>) -> Self {
        let keys = topics.into_iter().flat_map(|(topic, indexes)| {
            indexes.iter().map(move |&index| PartitionKey { topic, index: PartitionIndex(index) })
        });
        keys.collect()
    }

    pub fn to_wire(&self) -> impl Iterator<Item = (TopicId, Vec<i32>)> {
        let topics = self.0.chunk_by(|a, b| a.topic == b.topic);
        topics.map(|keys| (keys[0].topic, keys.iter().map(|key| key.index.0).collect()))
    }

    /// Leaves out topics that have been deleted.
    pub fn named<'a>(
        &'a self,
        image: &'a Image,
    ) -> impl Iterator<Item = (&'a str, TopicId, Vec<i32>)> {
        self.to_wire()
            .filter_map(|(id, indexes)| Some((&*image.topic_by_id(id)?.name, id, indexes)))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = PartitionKey> {
        self.0.iter().copied()
    }

    pub fn contains(&self, key: PartitionKey) -> bool {
        self.0.binary_search(&key).is_ok()
    }

    pub fn without<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = PartitionKey> {
        self.iter().filter(|&key| !other.contains(key))
    }
}

impl FromIterator<PartitionKey> for PartitionSet {
    fn from_iter<I: IntoIterator<Item = PartitionKey>>(keys: I) -> Self {
        let mut keys = Vec::from_iter(keys);
        keys.sort_unstable();
        keys.dedup();
        Self(keys.into())
    }
}
