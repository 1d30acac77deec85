//! Questions about partitions' records and offsets.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{BrokerId, ListOffsetsRequest};
use tokio::time::sleep;

use super::{LEFT_OUT, Primary, PrimaryError, Session, outcome, text};
use crate::fanout::cursor::{Extent, Position};
use crate::types::{LeaderEpoch, Offset, PartitionIndex, TopicId};

const FETCH: RangeInclusive<i16> = 13..=16;
const LIST_OFFSETS: RangeInclusive<i16> = 4..=7;

const MAX_THROTTLE: Duration = Duration::from_secs(30);

const CONSUMER: BrokerId = BrokerId(-1);
const EARLIEST: i64 = -2;
const LATEST: i64 = -1;

/// A partition on the primary, and the ownership under which it is asked about (KIP-320).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePartition {
    pub name: String,
    pub topic: TopicId,
    pub index: PartitionIndex,
    pub owner_epoch: Option<LeaderEpoch>,
    pub has_followers: bool,
}

impl SourcePartition {
    /// Whether a follower may have taken over and written `epoch`, unknown to an owner that is cut off.
    pub fn may_be_deposed_by(&self, epoch: Option<LeaderEpoch>) -> bool {
        self.has_followers && self.owner_epoch.is_some() && self.owner_epoch < epoch
    }
}

/// One partition's part of a fetch.
pub enum Fetched {
    Batches(Bytes, Extent),
    OutOfRange,
    /// The primary's history does not hold the mirror's last batch.
    Diverging {
        end: Offset,
    },
    Failed(ResponseError),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    Start,
    /// Where the first transaction that is still open begins.
    StableEnd,
    End,
}

impl Primary {
    /// Fetches uncommitted, since a committed read can stop short of a transaction's marker. The
    /// result has the order of `wanted`, in which a primary without sessions also fills its answer.
    pub async fn fetch(
        &mut self,
        wanted: &[(&SourcePartition, Position)],
        max_bytes: usize,
        wait: Duration,
    ) -> Result<Vec<Fetched>, PrimaryError> {
        let max_bytes = i32::try_from(max_bytes).unwrap_or(i32::MAX);
        // Several are served at once, so that their syncs overlap.
        let each = max_bytes / wanted.len().clamp(1, 2) as i32;
        let asked = |it: &(&SourcePartition, _)| {
            (it.0.topic.0, fetch_partition(it).with_partition_max_bytes(each))
        };
        let asked: Vec<_> = wanted.iter().map(asked).collect();
        let answer = loop {
            let request = self.session.request(&asked).with_min_bytes(1).with_max_bytes(max_bytes);
            let request = request.with_max_wait_ms(wait.as_millis() as i32);
            let answer = self.client.call(&request, FETCH, wait).await?;
            match outcome(answer.error_code) {
                Ok(()) => self.session.on_answer(answer.session_id),
                // It has been evicted, for instance.
                Err(_) if self.session.is_open() => {
                    self.session = Session::default();
                    continue;
                }
                Err(error) => return Err(PrimaryError::Refused("Fetch", error)),
            }
            // Over its quota, a reader gets an empty answer and is to wait (KIP-219).
            if answer.throttle_time_ms <= 0 || !answer.responses.is_empty() {
                break answer;
            }
            sleep(Duration::from_millis(answer.throttle_time_ms as u64).min(MAX_THROTTLE)).await;
        };
        let mut parts = HashMap::new();
        for topic in answer.responses {
            for part in topic.partitions {
                parts.insert((topic.topic_id, part.partition_index), fetched(part));
            }
        }
        let keys = asked.iter().map(|(topic, it)| (*topic, it.partition));
        Ok(keys.map(|key| self.session.complete(key, parts.remove(&key))).collect())
    }

    /// That edge of each of `partitions`, in their order.
    pub async fn edges(
        &mut self,
        partitions: &[&SourcePartition],
        edge: Edge,
    ) -> Result<Vec<Result<Offset, ResponseError>>, PrimaryError> {
        let mut by_topic: HashMap<&str, Vec<_>> = HashMap::new();
        for partition in partitions {
            by_topic.entry(&partition.name).or_default().push(ask_for(edge, partition));
        }
        let topics = by_topic.into_iter().map(|(name, partitions)| {
            ListOffsetsTopic::default().with_name(text(name).into()).with_partitions(partitions)
        });
        let request = ListOffsetsRequest::default()
            .with_replica_id(CONSUMER)
            .with_isolation_level(i8::from(edge == Edge::StableEnd))
            .with_topics(topics.collect());
        let answer = self.client.call(&request, LIST_OFFSETS, Duration::ZERO).await?;
        let mut edges = HashMap::new();
        for topic in &answer.topics {
            for part in &topic.partitions {
                let found = outcome(part.error_code).map(|()| Offset(part.offset));
                edges.insert((topic.name.as_str(), part.partition_index), found);
            }
        }
        let find = |at: &&SourcePartition| edges.get(&(at.name.as_str(), at.index.0)).copied();
        Ok(partitions.iter().map(|at| find(at).unwrap_or(Err(LEFT_OUT))).collect())
    }
}

/// Whether the error only says that the survey is out of date, or that the instance is.
pub fn has_moved(error: ResponseError) -> bool {
    use ResponseError::*;
    matches!(
        error,
        NotLeaderOrFollower
            | FencedLeaderEpoch
            | UnknownLeaderEpoch
            | UnknownTopicId
            | UnknownTopicOrPartition
            | InconsistentTopicId
            | OffsetNotAvailable
    )
}

fn fetch_partition((partition, position): &(&SourcePartition, Position)) -> FetchPartition {
    FetchPartition::default()
        .with_partition(partition.index.0)
        .with_current_leader_epoch(LeaderEpoch::to_wire(partition.owner_epoch))
        .with_fetch_offset(position.offset.0)
        .with_last_fetched_epoch(LeaderEpoch::to_wire(position.last_epoch))
}

fn ask_for(edge: Edge, partition: &SourcePartition) -> ListOffsetsPartition {
    ListOffsetsPartition::default()
        .with_partition_index(partition.index.0)
        .with_current_leader_epoch(LeaderEpoch::to_wire(partition.owner_epoch))
        .with_timestamp(if edge == Edge::Start { EARLIEST } else { LATEST })
}

fn fetched(part: PartitionData) -> Fetched {
    match outcome(part.error_code) {
        Err(ResponseError::OffsetOutOfRange) => Fetched::OutOfRange,
        Err(error) => Fetched::Failed(error),
        Ok(()) if part.diverging_epoch.end_offset >= 0 => {
            Fetched::Diverging { end: Offset(part.high_watermark) }
        }
        Ok(()) => {
            let start = Offset(part.log_start_offset);
            let extent = Extent { start, high_watermark: Offset(part.high_watermark) };
            Fetched::Batches(part.records.unwrap_or_default(), extent)
        }
    }
}
