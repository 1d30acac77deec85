//! DescribeTopicPartitions: topics' partitions, a page at a time (KIP-966).

use std::collections::BTreeSet;
use std::ops::Range;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as PartitionAnswer,
    DescribeTopicPartitionsResponseTopic as TopicAnswer,
};
use kafka_protocol::messages::{
    BrokerId, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse,
};

use super::access::Guard;
use super::brokers::Brokers;
use super::wire::{broker_ids, operations_if, topic_name};
use super::{Context, Handler};
use crate::metadata::Topic;
use crate::security::acl::Resource;
use crate::types::check_topic_name;

/// Kafka's default for `max.request.partition.size.limit`.
const MAX_PAGE: i32 = 2000;

impl Handler for DescribeTopicPartitionsRequest {
    async fn handle(self, context: &Context) -> DescribeTopicPartitionsResponse {
        let mut response = DescribeTopicPartitionsResponse::default();
        let asked: BTreeSet<&str> = self.topics.iter().map(|topic| topic.name.as_str()).collect();
        let (first, skip) =
            self.cursor.as_ref().map_or(("", 0), |it| (it.topic_name.as_str(), it.partition_index));
        if skip < 0 || self.cursor.is_some() && !asked.is_empty() && !asked.contains(first) {
            let refuse = |it: &_| failed(it, ResponseError::InvalidRequest);
            return response
                .with_topics(self.topics.iter().map(|it| refuse(it.name.as_str())).collect());
        }

        context.catch_up_on(&self.topics, |topic| Some(&topic.name)).await;
        let brokers = Brokers::of(context);
        let [describable] = Guard::<Self>::of(context).checks();
        let image = context.metadata.image();
        let all =
            image.topics_from(first).map(|topic| &*topic.name).take_while(|_| asked.is_empty());
        let all = all.filter(|name| describable.allows(name));
        let mut room = self.response_partition_limit.clamp(1, MAX_PAGE) as usize;
        for name in all.chain(asked.range(first..).copied()) {
            let cursor = |index: usize| {
                Cursor::default()
                    .with_topic_name(topic_name(name))
                    .with_partition_index(index as i32)
            };
            if room == 0 {
                return response.with_next_cursor(Some(cursor(0)));
            }
            let Some(topic) = image.topic(name) else {
                let error = check_topic_name(name)
                    .map_or(ResponseError::InvalidTopicException, |()| {
                        ResponseError::UnknownTopicOrPartition
                    });
                response.topics.push(
                    failed(name, error)
                        .with_topic_authorized_operations(operations_if(true, Resource::Topic)),
                );
                continue;
            };
            let count = topic.partitions.len();
            let start = if name == first { count.min(skip as usize) } else { 0 };
            let end = count.min(start + room);
            response.topics.push(describe(topic, start..end, &brokers));
            if end < count {
                return response.with_next_cursor(Some(cursor(end)));
            }
            room -= end - start;
        }
        response
    }
}

fn failed(name: &str, error: ResponseError) -> TopicAnswer {
    TopicAnswer::default().with_name(Some(topic_name(name))).with_error_code(error.code())
}

fn describe(topic: &Topic, range: Range<usize>, brokers: &Brokers) -> TopicAnswer {
    let partitions = range.map(|index| {
        let placement = &topic.partitions[index];
        PartitionAnswer::default()
            .with_partition_index(index as i32)
            .with_leader_id(brokers.owner(placement).map_or(BrokerId(-1), |owner| owner.id))
            .with_leader_epoch(placement.epoch.0)
            .with_replica_nodes(broker_ids(&placement.replicas))
            .with_isr_nodes(broker_ids(&placement.in_sync))
            .with_offline_replicas(brokers.offline(placement))
            .with_eligible_leader_replicas(Some(broker_ids(&placement.eligible)))
            .with_last_known_elr(Some(Vec::new()))
    });
    TopicAnswer::default()
        .with_name(Some(topic_name(&topic.name)))
        .with_topic_id(topic.id.0)
        .with_is_internal(topic.is_internal())
        .with_partitions(partitions.collect())
        .with_topic_authorized_operations(operations_if(true, Resource::Topic))
}
