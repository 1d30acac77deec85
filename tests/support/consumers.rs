//! Requests of the consumer protocol (KIP-848).

use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::*;

use super::{Topic, text};

/// Says nothing but who sends it.
pub fn beat(group: &str, member: &str, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text(group))
        .with_member_id(text(member))
        .with_member_epoch(epoch)
}

pub fn join(group: &str, member: &str, topics: &[&str]) -> ConsumerGroupHeartbeatRequest {
    beat(group, member, 0)
        .with_rebalance_timeout_ms(60_000)
        .with_subscribed_topic_names(Some(topics.iter().map(|name| text(name)).collect()))
        .with_topic_partitions(Some(Vec::new()))
}

pub fn owning(topic: &Topic, partitions: &[i32]) -> Option<Vec<TopicPartitions>> {
    let owned = TopicPartitions::default().with_topic_id(topic.id);
    Some(vec![owned.with_partitions(partitions.to_vec())])
}

pub fn describe(groups: &[&str]) -> ConsumerGroupDescribeRequest {
    let ids = groups.iter().map(|group| text(group));
    ConsumerGroupDescribeRequest::default().with_group_ids(ids.collect())
}
