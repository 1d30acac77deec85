//! ListOffsets: the offset for a time, or for one of the special timestamps.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::failure::Failure;
use super::wire::{current_epoch, distinct};
use super::{Context, Handler};
use crate::log::Found;
use crate::partition::{Isolation, Lookup};
use crate::types::{LeaderEpoch, Timestamp, blocking};

impl Handler for ListOffsetsRequest {
    async fn handle(self, context: &Context) -> ListOffsetsResponse {
        let isolation = if self.isolation_level == 1 {
            Isolation::ReadCommitted
        } else {
            Isolation::ReadUncommitted
        };
        let mut by_topic = BTreeMap::<_, Vec<_>>::new();
        for topic in self.topics {
            by_topic.entry(topic.name).or_default().extend(topic.partitions);
        }
        let mut topics = Vec::new();
        for (name, all) in by_topic {
            let mut partitions = Vec::new();
            for (asked, repeated) in distinct(all, |it| it.partition_index) {
                let found = match repeated {
                    true => Err(ResponseError::InvalidRequest.into()),
                    false => look_up(context, &name, &asked, isolation).await,
                };
                partitions.push(
                    answer(found, context.version).with_partition_index(asked.partition_index),
                );
            }
            topics.push(
                ListOffsetsTopicResponse::default().with_name(name).with_partitions(partitions),
            );
        }
        ListOffsetsResponse::default().with_topics(topics)
    }
}

async fn look_up(
    context: &Context,
    topic: &str,
    asked: &ListOffsetsPartition,
    isolation: Isolation,
) -> Result<Option<Found>, Failure> {
    let lookup = match (asked.timestamp, context.version) {
        (time @ 0.., _) => Some(Lookup::FirstAtOrAfter(Timestamp(time))),
        (-1, _) => Some(Lookup::End),
        // All records are local (KIP-405), so the earliest local one is the earliest.
        (-2, _) | (-4, 8..) => Some(Lookup::Start),
        (-3, 7..) => Some(Lookup::LatestTime),
        // And none is the latest tiered one (KIP-1005).
        (-5, 9..) => None,
        _ => Err(ResponseError::UnsupportedVersion)?,
    };
    let partition = context.partition(topic, asked.partition_index)?;
    let epoch = current_epoch(asked.current_leader_epoch);
    Ok(match lookup {
        None => partition.marks(epoch).map(|_| None),
        Some(lookup) if lookup.reads_disk() => {
            blocking(move || partition.look_up(lookup, isolation, epoch)).await
        }
        Some(lookup) => partition.look_up(lookup, isolation, epoch),
    }?)
}

fn answer(found: Result<Option<Found>, Failure>, version: i16) -> ListOffsetsPartitionResponse {
    let answer = ListOffsetsPartitionResponse::default();
    match found {
        Err(Failure { error: ResponseError::OffsetNotAvailable, .. }) if version < 5 => {
            answer.with_error_code(ResponseError::LeaderNotAvailable.code())
        }
        Err(failure) => answer.with_error_code(failure.code()),
        Ok(None) => answer,
        Ok(Some(found)) => answer
            .with_offset(found.offset.0)
            .with_timestamp(found.timestamp.0)
            .with_leader_epoch(LeaderEpoch::to_wire(found.epoch.filter(|_| version >= 4))),
    }
}
