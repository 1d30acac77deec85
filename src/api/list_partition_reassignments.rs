//! ListPartitionReassignments: the moves under way, whoever began them (KIP-455).

use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::{
    BrokerId, ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

use super::wire::{broker_ids, topic_name};
use super::{Context, Handler};
use crate::metadata::Topic;
use crate::types::{InstanceId, PartitionIndex};

impl Handler for ListPartitionReassignmentsRequest {
    async fn handle(self, context: &Context) -> ListPartitionReassignmentsResponse {
        context.catch_up_if(|_| true).await;
        let image = context.metadata.image();
        let topics = match self.topics {
            None => {
                image.topics().filter_map(|it| moves(it, 0..it.partitions.len() as i32)).collect()
            }
            Some(asked) => (asked.into_iter())
                .filter_map(|it| moves(image.topic(&it.name)?, it.partition_indexes))
                .collect(),
        };
        ListPartitionReassignmentsResponse::default().with_error_message(None).with_topics(topics)
    }
}

/// None if none of these partitions is moving.
fn moves(
    topic: &Topic,
    indexes: impl IntoIterator<Item = i32>,
) -> Option<OngoingTopicReassignment> {
    let describe = |index| {
        let placement = topic.placement(PartitionIndex(index))?;
        let moving = placement.moving.as_ref()?;
        let ongoing = OngoingPartitionReassignment::default()
            .with_partition_index(index)
            .with_replicas(broker_ids(&placement.replicas))
            .with_adding_replicas(without(&moving.to, &moving.from))
            .with_removing_replicas(without(&moving.from, &moving.to));
        Some(ongoing)
    };
    let partitions: Vec<_> = indexes.into_iter().filter_map(describe).collect();
    (!partitions.is_empty()).then(|| {
        let ongoing = OngoingTopicReassignment::default().with_name(topic_name(&topic.name));
        ongoing.with_partitions(partitions)
    })
}

fn without(all: &[InstanceId], some: &[InstanceId]) -> Vec<BrokerId> {
    all.iter().filter(|id| !some.contains(id)).map(|id| BrokerId(id.0)).collect()
}
