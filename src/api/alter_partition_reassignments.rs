//! AlterPartitionReassignments: begins or cancels moves (KIP-455, KIP-860).

use kafka_protocol::messages::alter_partition_reassignments_request::ReassignablePartition;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};

use super::failure::{each_outcome, report};
use super::wire::instance_ids;
use super::{Context, Handler};
use crate::types::PartitionIndex;

impl Handler for AlterPartitionReassignmentsRequest {
    async fn handle(self, context: &Context) -> AlterPartitionReassignmentsResponse {
        context.catch_up_if(|_| true).await;
        let (may_change_count, mut responses) = (self.allow_replication_factor_change, Vec::new());
        for asked in self.topics {
            let target = |it: &ReassignablePartition| {
                (PartitionIndex(it.partition_index), it.replicas.as_deref().map(instance_ids))
            };
            let targets: Vec<_> = asked.partitions.iter().map(target).collect();
            let outcomes = context.metadata.reassign(&asked.name, &targets, may_change_count).await;
            let partitions = targets.iter().zip(each_outcome(outcomes)).map(|(target, outcome)| {
                let (code, message) = report(&outcome);
                ReassignablePartitionResponse::default()
                    .with_partition_index(target.0.0)
                    .with_error_code(code)
                    .with_error_message(message)
            });
            let response = ReassignableTopicResponse::default().with_name(asked.name);
            responses.push(response.with_partitions(partitions.collect()));
        }
        // Kafka echoes the flag only if there was something to do.
        AlterPartitionReassignmentsResponse::default()
            .with_allow_replication_factor_change(may_change_count || responses.is_empty())
            .with_error_message(None)
            .with_responses(responses)
    }
}
