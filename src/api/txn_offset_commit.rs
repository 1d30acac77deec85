//! TxnOffsetCommit: offsets that count only if their transaction is committed (KIP-447).

use kafka_protocol::ResponseError;
use kafka_protocol::messages::txn_offset_commit_request::TxnOffsetCommitRequestPartition;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use super::failure::Failure;
use super::groups::{Known, claim, error_code};
use super::misdirected::Misdirected;
use super::transactions::{author, flow, unvouched};
use super::{Context, Handler};
use crate::group::{Commit, Generation, PartitionCommit};
use crate::log::LogError;
use crate::metadata::Topic;
use crate::partition::PartitionError;
use crate::txn::Uncleared;
use crate::types::{LeaderEpoch, Offset, PartitionIndex};

impl Handler for TxnOffsetCommitRequest {
    async fn handle(self, context: &Context) -> TxnOffsetCommitResponse {
        let known = Known::topics(context, self.topics.iter().map(|topic| &topic.name));
        let partitions = self.topics.iter().zip(&known).flat_map(|(topic, known)| {
            let partitions = topic.partitions.iter();
            partitions.filter_map(|it| Some(read(known.holding(it.partition_index)?, it)))
        });
        let partitions: Vec<_> = partitions.collect();
        let count = partitions.len();
        let codes = match commit(&self, partitions, context).await {
            Ok(codes) => codes,
            // Producers before 2.0 take that for a fatal error (KAFKA-7296).
            Err(ResponseError::CoordinatorLoadInProgress) if context.version < 2 => {
                vec![ResponseError::CoordinatorNotAvailable.code(); count]
            }
            Err(error) => vec![error.code(); count],
        };
        let mut codes = codes.into_iter();
        respond(&self, |topic, partition| known[topic].error_code(partition, &mut codes))
    }
}

impl Misdirected for TxnOffsetCommitRequest {
    fn refuse(self, _: i16) -> Option<TxnOffsetCommitResponse> {
        Some(respond(&self, |_, _| ResponseError::NotCoordinator.code()))
    }
}

fn read<'a>(topic: &Topic, partition: &'a TxnOffsetCommitRequestPartition) -> PartitionCommit<'a> {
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
    request: &TxnOffsetCommitRequest,
    partitions: Vec<PartitionCommit<'_>>,
    context: &Context,
) -> Result<Vec<i16>, ResponseError> {
    let (id, version) = (request.group_id.as_str(), context.version);
    if partitions.is_empty() {
        return Ok(Vec::new());
    } else if id.is_empty() {
        return Err(ResponseError::InvalidGroupId);
    }
    let author = author(request.producer_id, request.producer_epoch);
    let shard = [context.groups.partition(id)];
    let cleared =
        context.transactor.clear(&request.transactional_id, author, flow(version, 5), &shard);
    let clearance = cleared.await.remove(0).map_err(|why| match why {
        Uncleared::Partition(error) => refusal(error),
        Uncleared::Coordinator(error) => {
            unvouched(error, version >= 4, ResponseError::CoordinatorLoadInProgress).error
        }
    })?;
    let commit = Commit {
        claim: claim(&request.member_id, &request.group_instance_id),
        generation: (request.generation_id >= 0).then_some(Generation(request.generation_id)),
        knows_member_epochs: true,
        retention: None,
        partitions,
    };
    let outcomes = context.groups.run_in_transaction(id, (author, clearance), |groups, step| {
        groups.commit_pending(id, &commit, author.id, step)
    });
    Ok(outcomes.await?.map_err(refusal)??.into_iter().map(error_code).collect())
}

/// To a client, the partition is the group's coordinator.
fn refusal(error: PartitionError) -> ResponseError {
    match error {
        PartitionError::Log(LogError::Sequence(_)) => Failure::from(error).error,
        _ => ResponseError::NotCoordinator,
    }
}

/// `code` is given each topic's place in the request, and the partition.
fn respond(
    request: &TxnOffsetCommitRequest,
    mut code: impl FnMut(usize, i32) -> i16,
) -> TxnOffsetCommitResponse {
    let topics = request.topics.iter().enumerate().map(|(place, topic)| {
        let partitions = topic.partitions.iter().map(|partition| {
            TxnOffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(code(place, partition.partition_index))
        });
        TxnOffsetCommitResponseTopic::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    TxnOffsetCommitResponse::default().with_topics(topics.collect())
}
