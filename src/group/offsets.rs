//! One group's committed offsets.

use std::collections::BTreeMap;

use super::pending::Pending;
use super::{Name, limits};
use crate::types::{LeaderEpoch, Offset, PartitionIndex, Timestamp, TopicId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    pub offset: Offset,
    pub leader_epoch: Option<LeaderEpoch>,
    pub metadata: Box<str>,
    /// An offset means nothing in a later topic of the same name.
    pub topic_id: TopicId,
    pub committed_at: Timestamp,
    /// Set when the client chose its own retention, as OffsetCommit v2 to v4 can.
    pub expires_at: Option<Timestamp>,
    /// A link brought it from its primary.
    pub copied: bool,
    /// The queue behind it overflowed, and the group may have no members while it stands.
    pub fenced: bool,
}

#[derive(Default)]
pub struct Offsets {
    topics: BTreeMap<Name, BTreeMap<PartitionIndex, Committed>>,
    count: usize,
    bytes: usize,
    fenced: usize,
    pub pending: Pending,
}

/// What an offset counts against the limits. Every record repeats both names, so counting them
/// also bounds what one deletion writes.
pub fn weight(group: &str, topic: &str, metadata: &str) -> usize {
    limits::ENTRY_COST + group.len() + topic.len() + metadata.len()
}

impl Offsets {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.pending.bytes()
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0 && self.pending.is_empty()
    }

    pub fn is_fenced(&self) -> bool {
        self.fenced > 0
    }

    pub fn get(&self, topic: &str, partition: PartitionIndex) -> Option<&Committed> {
        self.topics.get(topic)?.get(&partition)
    }

    /// In order of topic and partition.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, PartitionIndex, &Committed)> {
        self.topics.iter().flat_map(|(topic, partitions)| {
            partitions.iter().map(move |(&partition, committed)| (topic, partition, committed))
        })
    }

    pub fn insert(&mut self, group: &str, topic: &Name, partition: PartitionIndex, new: Committed) {
        self.count += 1;
        self.fenced += usize::from(new.fenced);
        self.bytes += weight(group, topic, &new.metadata);
        if let Some(old) = self.topics.entry(topic.clone()).or_default().insert(partition, new) {
            self.uncount(group, topic, &old);
        }
    }

    /// Pending offsets of the partition go too.
    pub fn remove(&mut self, group: &str, topic: &str, partition: PartitionIndex) {
        self.pending.remove(group, topic, partition);
        let Some(partitions) = self.topics.get_mut(topic) else { return };
        let Some(old) = partitions.remove(&partition) else { return };
        if partitions.is_empty() {
            self.topics.remove(topic);
        }
        self.uncount(group, topic, &old);
    }

    fn uncount(&mut self, group: &str, topic: &str, old: &Committed) {
        self.count -= 1;
        self.fenced -= usize::from(old.fenced);
        self.bytes -= weight(group, topic, &old.metadata);
    }
}
