//! OffsetCommit: stores how far a group has read.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::OffsetCommitRequestPartition;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::groups::{Known, claim, error_code, settle};
use super::{Context, Handler};
use crate::group::{Commit, Generation, PartitionCommit};
use crate::metadata::Topic;
use crate::types::{LeaderEpoch, Offset, PartitionIndex};

const SITE_RETENTION: i64 = -1;

impl Handler for OffsetCommitRequest {
    async fn handle(self, context: &Context) -> OffsetCommitResponse {
        let known = Known::topics(context, self.topics.iter().map(|topic| &topic.name));
        let partitions = self.topics.iter().zip(&known).flat_map(|(topic, known)| {
            let partitions = topic.partitions.iter();
            partitions.filter_map(|it| Some(read(known.holding(it.partition_index)?, it)))
        });
        let mut codes = commit(&self, partitions.collect(), context).await.into_iter();
        let topics = self.topics.iter().zip(&known).map(|(topic, known)| {
            let partitions = topic.partitions.iter().map(|partition| {
                OffsetCommitResponsePartition::default()
                    .with_partition_index(partition.partition_index)
                    .with_error_code(known.error_code(partition.partition_index, &mut codes))
            });
            OffsetCommitResponseTopic::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        OffsetCommitResponse::default().with_topics(topics.collect())
    }
}

fn read<'a>(topic: &Topic, partition: &'a OffsetCommitRequestPartition) -> PartitionCommit<'a> {
    PartitionCommit {
        topic: topic.name.clone(),
        topic_id: topic.id,
        partition: PartitionIndex(partition.partition_index),
        offset: Offset(partition.committed_offset),
        leader_epoch: LeaderEpoch::from_wire(partition.committed_leader_epoch),
        metadata: partition.committed_metadata.as_deref().unwrap_or_default(),
    }
}

/// Gives a code for each of `partitions`.
async fn commit(
    request: &OffsetCommitRequest,
    partitions: Vec<PartitionCommit<'_>>,
    context: &Context,
) -> Vec<i16> {
    if partitions.is_empty() {
        return Vec::new();
    }
    let (generation, retention) =
        (request.generation_id_or_member_epoch, request.retention_time_ms);
    let commit = Commit {
        claim: claim(&request.member_id, &request.group_instance_id),
        generation: (generation >= 0).then_some(Generation(generation)),
        knows_member_epochs: context.version >= 9,
        retention: (retention != SITE_RETENTION)
            .then(|| Duration::from_millis(retention.try_into().unwrap_or(0))),
        partitions,
    };
    let id = request.group_id.as_str();
    let error =
        match settle(context.groups.run(id, |groups, step| groups.commit(id, &commit, step)).await)
        {
            Ok(outcomes) => return outcomes.into_iter().map(error_code).collect(),
            // Older clients know only this way of being told to join again.
            Err(ResponseError::GroupIdNotFound) if context.version < 9 => {
                ResponseError::IllegalGeneration
            }
            Err(error) => error,
        };
    vec![error.code(); commit.partitions.len()]
}
