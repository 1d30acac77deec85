//! The questions that a secondary asks its primary. Kafka's messages go no further than this file.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResult;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{
    BrokerId, DescribeConfigsRequest, FetchRequest, ListOffsetsRequest, MetadataRequest,
};
use kafka_protocol::protocol::StrBytes;

use super::cursor::{Extent, Position};
use crate::config::TopicOverrides;
use crate::net::{Client, ClientError, ClientSettings};
use crate::types::{Address, ClusterId, LeaderEpoch, Offset, PartitionIndex, TopicId};

// Metadata and Fetch start where they carry topic ids (KIP-516), which keep a topic that was made
// again out of the old one's mirror.
const METADATA: RangeInclusive<i16> = 10..=12;
const FETCH: RangeInclusive<i16> = 13..=16;
const LIST_OFFSETS: RangeInclusive<i16> = 4..=7;
const DESCRIBE_CONFIGS: RangeInclusive<i16> = 1..=4;

/// How long the primary may hold a fetch, and so the longest that a new partition waits its turn.
const LONG_POLL: Duration = Duration::from_millis(500);
const FETCH_BYTES: i32 = 16 * 1024 * 1024;
const PARTITION_FETCH_BYTES: i32 = 4 * 1024 * 1024;

const CONSUMER: BrokerId = BrokerId(-1);
const TOPIC_RESOURCE: i8 = 2;
const EARLIEST: i64 = -2;
/// Stands for what an answer should have had, and has not.
pub const LEFT_OUT: ResponseError = ResponseError::UnknownTopicOrPartition;

#[derive(Debug, thiserror::Error)]
pub enum PrimaryError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("it has no cluster id")]
    NoClusterId,
    #[error("it now belongs to another site")]
    OtherSite,
    #[error("it answers Fetch with {0:?}")]
    FetchRefused(ResponseError),
}

/// The primary, as one of its instances sees it.
pub struct Survey {
    pub cluster: ClusterId,
    pub instances: Vec<Address>,
    pub topics: Vec<Source>,
}

/// A topic on the primary.
pub struct Source {
    pub name: String,
    pub id: TopicId,
    /// By partition; `None` during an election.
    pub owners: Vec<Option<Owner>>,
}

#[derive(Clone)]
pub struct Owner {
    pub address: Address,
    pub epoch: Option<LeaderEpoch>,
}

/// A partition on the primary, and the ownership under which it is asked about (KIP-320).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourcePartition {
    pub name: String,
    pub topic: TopicId,
    pub index: PartitionIndex,
    pub owner_epoch: Option<LeaderEpoch>,
}

/// One partition's part of a fetch.
pub enum Fetched {
    Batches(Bytes, Extent),
    OutOfRange,
    /// The primary's history does not hold the mirror's last batch.
    Diverging,
    Failed(ResponseError),
}

/// A connection to one instance of the primary.
pub struct Primary(Client);

impl Primary {
    pub async fn connect(to: &Address, settings: &ClientSettings) -> Result<Self, PrimaryError> {
        Ok(Self(Client::connect(to, settings).await?))
    }

    /// Lists the topics whose names are `wanted`. It creates none.
    pub async fn survey(&mut self, wanted: impl Fn(&str) -> bool) -> Result<Survey, PrimaryError> {
        let request =
            MetadataRequest::default().with_topics(None).with_allow_auto_topic_creation(false);
        let answer = self.0.call(&request, METADATA, Duration::ZERO).await?;
        let cluster = ClusterId(answer.cluster_id.ok_or(PrimaryError::NoClusterId)?.to_string());
        let brokers = answer.brokers.iter().filter_map(|broker| {
            let port = broker.port.try_into().ok()?;
            Some((broker.node_id, Address { host: broker.host.to_string(), port }))
        });
        let brokers: HashMap<_, _> = brokers.collect();
        let topics = answer.topics.iter().filter_map(|topic| {
            let name = topic.name.as_ref().filter(|name| !topic.is_internal && wanted(name))?;
            let owners = owners(topic, &brokers);
            Some(Source { name: name.to_string(), id: TopicId(topic.topic_id), owners })
        });
        let topics = topics.collect();
        Ok(Survey { cluster, instances: brokers.into_values().collect(), topics })
    }

    /// The values in effect of `keys`, by topic.
    pub async fn describe(
        &mut self,
        topics: &[String],
        keys: &[&'static str],
    ) -> Result<HashMap<String, Result<TopicOverrides, ResponseError>>, PrimaryError> {
        let keys: Vec<_> = keys.iter().copied().map(StrBytes::from_static_str).collect();
        let resource = |name: &String| {
            DescribeConfigsResource::default()
                .with_resource_type(TOPIC_RESOURCE)
                .with_resource_name(name.clone().into())
                .with_configuration_keys(Some(keys.clone()))
        };
        let request =
            DescribeConfigsRequest::default().with_resources(topics.iter().map(resource).collect());
        let answer = self.0.call(&request, DESCRIBE_CONFIGS, Duration::ZERO).await?;
        let results = answer.results.iter();
        Ok(results.map(|result| (result.resource_name.to_string(), configs(result))).collect())
    }

    /// Fetches uncommitted, since a committed read can stop short of a transaction's marker. The
    /// primary fills its answer in the order of `wanted`, and the result has that order too.
    pub async fn fetch(
        &mut self,
        wanted: &[(&SourcePartition, Position)],
    ) -> Result<Vec<Fetched>, PrimaryError> {
        let topics = wanted.chunk_by(|(a, _), (b, _)| a.topic == b.topic).map(|run| {
            FetchTopic::default()
                .with_topic_id(run[0].0.topic.0)
                .with_partitions(run.iter().map(fetch_partition).collect())
        });
        let request = FetchRequest::default()
            .with_max_wait_ms(LONG_POLL.as_millis() as i32)
            .with_min_bytes(1)
            .with_max_bytes(FETCH_BYTES)
            .with_topics(topics.collect());
        let answer = self.0.call(&request, FETCH, LONG_POLL).await?;
        outcome(answer.error_code).map_err(PrimaryError::FetchRefused)?;
        let mut parts = HashMap::new();
        for topic in answer.responses {
            for part in topic.partitions {
                parts.insert((topic.topic_id, part.partition_index), fetched(part));
            }
        }
        let parts = wanted.iter().map(|(at, _)| parts.remove(&(at.topic.0, at.index.0)));
        Ok(parts.map(|part| part.unwrap_or(Fetched::Failed(LEFT_OUT))).collect())
    }

    /// Where each of `partitions` starts, in their order.
    pub async fn starts(
        &mut self,
        partitions: &[&SourcePartition],
    ) -> Result<Vec<Result<Offset, ResponseError>>, PrimaryError> {
        let mut by_topic: HashMap<&str, Vec<_>> = HashMap::new();
        for partition in partitions {
            by_topic.entry(&partition.name).or_default().push(earliest(partition));
        }
        let topics = by_topic.into_iter().map(|(name, partitions)| {
            let name = StrBytes::from(name.to_owned());
            ListOffsetsTopic::default().with_name(name.into()).with_partitions(partitions)
        });
        let request =
            ListOffsetsRequest::default().with_replica_id(CONSUMER).with_topics(topics.collect());
        let answer = self.0.call(&request, LIST_OFFSETS, Duration::ZERO).await?;
        let mut starts = HashMap::new();
        for topic in &answer.topics {
            for part in &topic.partitions {
                let start = outcome(part.error_code).map(|()| Offset(part.offset));
                starts.insert((topic.name.as_str(), part.partition_index), start);
            }
        }
        let start = |at: &&SourcePartition| starts.get(&(at.name.as_str(), at.index.0)).copied();
        Ok(partitions.iter().map(|at| start(at).unwrap_or(Err(LEFT_OUT))).collect())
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

fn outcome(code: i16) -> Result<(), ResponseError> {
    ResponseError::try_from_code(code).map_or(Ok(()), Err)
}

fn owners(
    topic: &MetadataResponseTopic,
    brokers: &HashMap<BrokerId, Address>,
) -> Vec<Option<Owner>> {
    let mut owners = vec![None; topic.partitions.len()];
    for partition in &topic.partitions {
        if let Some(owner) = owners.get_mut(partition.partition_index as usize) {
            let epoch = LeaderEpoch::from_wire(partition.leader_epoch);
            let address = brokers.get(&partition.leader_id).cloned();
            *owner = address.map(|address| Owner { address, epoch });
        }
    }
    owners
}

fn configs(result: &DescribeConfigsResult) -> Result<TopicOverrides, ResponseError> {
    outcome(result.error_code)?;
    let entries = result.configs.iter();
    Ok(entries.filter_map(|c| Some((c.name.to_string(), c.value.as_ref()?.to_string()))).collect())
}

fn fetch_partition((partition, position): &(&SourcePartition, Position)) -> FetchPartition {
    FetchPartition::default()
        .with_partition(partition.index.0)
        .with_current_leader_epoch(LeaderEpoch::to_wire(partition.owner_epoch))
        .with_fetch_offset(position.offset.0)
        .with_last_fetched_epoch(LeaderEpoch::to_wire(position.last_epoch))
        .with_partition_max_bytes(PARTITION_FETCH_BYTES)
}

fn earliest(partition: &SourcePartition) -> ListOffsetsPartition {
    ListOffsetsPartition::default()
        .with_partition_index(partition.index.0)
        .with_current_leader_epoch(LeaderEpoch::to_wire(partition.owner_epoch))
        .with_timestamp(EARLIEST)
}

fn fetched(part: PartitionData) -> Fetched {
    match outcome(part.error_code) {
        Err(ResponseError::OffsetOutOfRange) => Fetched::OutOfRange,
        Err(error) => Fetched::Failed(error),
        Ok(()) if part.diverging_epoch.end_offset >= 0 => Fetched::Diverging,
        Ok(()) => {
            let start = Offset(part.log_start_offset);
            let extent = Extent { start, high_watermark: Offset(part.high_watermark) };
            Fetched::Batches(part.records.unwrap_or_default(), extent)
        }
    }
}
