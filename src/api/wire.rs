//! Small conversions between this program's types and the wire's.

use std::collections::HashSet;
use std::hash::Hash;

use kafka_protocol::messages::{BrokerId, TopicName};
use kafka_protocol::protocol::StrBytes;

use crate::security::acl::Resource;
use crate::types::{InstanceId, LeaderEpoch};

/// A message may quote what a client sent. This keeps it within what every version can carry.
const MESSAGE_BYTES: usize = 500;

/// What Kafka sends for authorized operations that were not asked for.
pub const NOT_ASKED: i32 = i32::MIN;

/// Every operation on such a resource, as bits (KIP-430). The request's screen narrows them down.
pub fn operations_if(asked: bool, resource: Resource) -> i32 {
    if asked { resource.operations().iter().map(|it| 1 << *it as i32).sum() } else { NOT_ASKED }
}

/// A copy, which pins no frame.
pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

pub fn abridged(text: &str) -> &str {
    &text[..text.floor_char_boundary(MESSAGE_BYTES)]
}

pub fn broker_ids(instances: &[InstanceId]) -> Vec<BrokerId> {
    instances.iter().map(|id| BrokerId(id.0)).collect()
}

pub fn instance_ids(brokers: &[BrokerId]) -> Vec<InstanceId> {
    brokers.iter().map(|id| InstanceId(id.0)).collect()
}

/// The epoch to fence an offset lookup by. Here only -1 means none; any lower one is stale.
pub fn current_epoch(epoch: i32) -> Option<LeaderEpoch> {
    (epoch != -1).then_some(LeaderEpoch(epoch))
}

/// The keys that come more than once.
pub fn repeated<K: Eq + Hash + Clone>(keys: impl IntoIterator<Item = K>) -> HashSet<K> {
    let mut seen = HashSet::new();
    keys.into_iter().filter(|key| !seen.insert(key.clone())).collect()
}

/// The first item with each key, and whether there were more.
pub fn distinct<T, K: Eq + Hash + Clone>(items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<(T, bool)> {
    let (repeated, mut seen) = (repeated(items.iter().map(&key)), HashSet::new());
    let firsts = items.into_iter().filter(|item| seen.insert(key(item)));
    let with_flag = |item| {
        let more = repeated.contains(&key(&item));
        (item, more)
    };
    firsts.map(with_flag).collect()
}
