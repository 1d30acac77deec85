//! ElectLeaders: gives partitions to their preferred replicas, or to any replica (KIP-460).

use kafka_protocol::ResponseError;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse};

use super::failure::{Failure, each_outcome, report};
use super::wire::topic_name;
use super::{Context, Handler};
use crate::metadata::Election;
use crate::types::PartitionIndex;

impl Handler for ElectLeadersRequest {
    async fn handle(self, context: &Context) -> ElectLeadersResponse {
        if self.topic_partitions.as_ref().is_some_and(Vec::is_empty) {
            return ElectLeadersResponse::default();
        }
        let election = match self.election_type {
            0 => Election::Preferred,
            1 => Election::Unclean,
            _ => return refused(self.topic_partitions.unwrap_or_default()),
        };
        context.catch_up_if(|_| true).await;
        let (of_all, mut results) = (self.topic_partitions.is_none(), Vec::new());
        for asked in self.topic_partitions.unwrap_or_else(|| every_partition(context)) {
            let elections = asked.partitions.iter().map(|it| (PartitionIndex(*it), election));
            let outcomes = context.metadata.elect(&asked.topic, &Vec::from_iter(elections)).await;
            let mut result = answer(asked, each_outcome(outcomes));
            let not_needed = ResponseError::ElectionNotNeeded.code();
            result.partition_result.retain(|it| !of_all || it.error_code != not_needed);
            results.push(result);
        }
        ElectLeadersResponse::default().with_replica_election_results(results)
    }
}

fn every_partition(context: &Context) -> Vec<TopicPartitions> {
    let image = context.metadata.image();
    let all = image.topics().map(|topic| {
        TopicPartitions::default()
            .with_topic(topic_name(&topic.name))
            .with_partitions((0..topic.partitions.len() as i32).collect())
    });
    all.collect()
}

fn refused(asked: Vec<TopicPartitions>) -> ElectLeadersResponse {
    let failure = Failure::new(ResponseError::InvalidRequest, "no such kind of election");
    let results = asked.into_iter().map(|it| answer(it, std::iter::repeat(Err(failure.clone()))));
    ElectLeadersResponse::default()
        .with_error_code(failure.code())
        .with_replica_election_results(results.collect())
}

pub fn answer(
    asked: TopicPartitions,
    outcomes: impl Iterator<Item = Result<(), Failure>>,
) -> ReplicaElectionResult {
    let partitions = asked.partitions.into_iter().zip(outcomes).map(|(index, outcome)| {
        let (code, message) = report(&outcome);
        let result = PartitionResult::default().with_partition_id(index);
        result.with_error_code(code).with_error_message(message)
    });
    ReplicaElectionResult::default()
        .with_topic(asked.topic)
        .with_partition_result(partitions.collect())
}
