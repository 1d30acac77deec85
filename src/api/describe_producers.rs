//! DescribeProducers: what a replica's log knows of each producer (KIP-664).
//!
//! A partition that is named twice is described once, so the answer cannot outgrow the state.

use std::collections::HashSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse, ProducerId};

use super::failure::{Failure, report};
use super::misdirected::Misdirected;
use super::{Context, Handler};
use crate::log::ActiveProducer;
use crate::types::{LeaderEpoch, check_topic_name};

impl Handler for DescribeProducersRequest {
    async fn handle(self, context: &Context) -> DescribeProducersResponse {
        context.catch_up_on(&self.topics, |topic| Some(&topic.name)).await;
        respond(&self, |name, index| {
            check_topic_name(name)
                .map_err(|error| Failure::new(ResponseError::InvalidTopicException, error))?;
            Ok(context.partition(name, index)?.active_producers()?)
        })
    }
}

impl Misdirected for DescribeProducersRequest {
    fn refuse(self, _: i16) -> Option<DescribeProducersResponse> {
        Some(respond(&self, |_, _| Err(ResponseError::NotLeaderOrFollower.into())))
    }
}

fn respond(
    request: &DescribeProducersRequest,
    find: impl Fn(&str, i32) -> Result<Vec<ActiveProducer>, Failure>,
) -> DescribeProducersResponse {
    let mut seen = HashSet::new();
    let topics = request.topics.iter().map(|topic| {
        let indexes = topic.partition_indexes.iter();
        let partitions = indexes.filter(|index| seen.insert((&topic.name, *index))).map(|&index| {
            let found = find(&topic.name, index);
            let (code, message) = report(&found);
            PartitionResponse::default()
                .with_partition_index(index)
                .with_error_code(code)
                .with_error_message(message)
                .with_active_producers(found.into_iter().flatten().map(state).collect())
        });
        TopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

fn state(producer: ActiveProducer) -> ProducerState {
    ProducerState::default()
        .with_producer_id(ProducerId(producer.author.id.0))
        .with_producer_epoch(producer.author.epoch.into())
        .with_last_sequence(producer.last_sequence.unwrap_or(-1))
        .with_last_timestamp(producer.last_time.0)
        .with_coordinator_epoch(LeaderEpoch::to_wire(producer.coordinator))
        .with_current_txn_start_offset(producer.open_from.map_or(-1, |offset| offset.0))
}
