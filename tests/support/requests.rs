//! The plainest valid form of each request. A test changes what it is about with `with_*`.
//!
//! A function takes a version only where the request's shape depends on it.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::describe_topic_partitions_request::TopicRequest;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, StrBytes};
use uuid::Uuid;

/// ListOffsets' special timestamps.
pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;

/// The config requests' resource types.
pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;

/// IncrementalAlterConfigs' operations.
pub const SET: i8 = 0;
pub const DELETE: i8 = 1;
pub const APPEND: i8 = 2;
pub const SUBTRACT: i8 = 3;

/// The broker configs that limit moves.
pub const SEND_RATE: &str = "leader.replication.throttled.rate";
pub const TAKE_RATE: &str = "follower.replication.throttled.rate";

const TIMEOUT_MS: i32 = 30_000;

/// Any of the protocol's string types.
pub fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

/// Both names of a topic; a request's version decides which is sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    pub name: String,
    pub id: Uuid,
}

impl Topic {
    /// A topic that no server has.
    pub fn missing() -> Self {
        Self { name: "missing".to_owned(), id: Uuid::from_u128(0x4d15_5146) }
    }
}

pub fn api_versions() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name(text("test"))
        .with_client_software_version(text("1.0"))
}

/// Creates no topic, which needs version 4 or later.
pub fn metadata(names: &[&str]) -> MetadataRequest {
    let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(text(name)));
    MetadataRequest::default()
        .with_topics(Some(names.iter().map(topic).collect()))
        .with_allow_auto_topic_creation(false)
}

pub fn describe_topic_partitions(names: &[&str]) -> DescribeTopicPartitionsRequest {
    let topic = |name: &&str| TopicRequest::default().with_name(text(name));
    DescribeTopicPartitionsRequest::default().with_topics(names.iter().map(topic).collect())
}

pub fn produce(topic: &Topic, partition: i32, records: Bytes) -> ProduceRequest {
    produce_many(topic, [(partition, records)])
}

pub fn produce_many(
    topic: &Topic,
    batches: impl IntoIterator<Item = (i32, Bytes)>,
) -> ProduceRequest {
    let partition = |(index, records)| {
        PartitionProduceData::default().with_index(index).with_records(Some(records))
    };
    let topic = TopicProduceData::default()
        .with_name(text(&topic.name))
        .with_topic_id(topic.id)
        .with_partition_data(batches.into_iter().map(partition).collect());
    ProduceRequest::default().with_acks(-1).with_timeout_ms(TIMEOUT_MS).with_topic_data(vec![topic])
}

pub fn init_producer_id() -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(None)
        .with_transaction_timeout_ms(TIMEOUT_MS)
}

pub fn fetch(topic: &Topic, partition: i32, offset: i64) -> FetchRequest {
    fetch_many(topic, [fetch_partition(partition, offset)])
}

pub fn fetch_partition(partition: i32, offset: i64) -> FetchPartition {
    FetchPartition::default()
        .with_partition(partition)
        .with_fetch_offset(offset)
        .with_partition_max_bytes(1 << 20)
}

pub fn fetch_many(
    topic: &Topic,
    partitions: impl IntoIterator<Item = FetchPartition>,
) -> FetchRequest {
    let topic = FetchTopic::default()
        .with_topic(text(&topic.name))
        .with_topic_id(topic.id)
        .with_partitions(partitions.into_iter().collect());
    FetchRequest::default().with_topics(vec![topic])
}

pub fn list_offsets(topic: &Topic, partition: i32, timestamp: i64) -> ListOffsetsRequest {
    let partition =
        ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(timestamp);
    let topic =
        ListOffsetsTopic::default().with_name(text(&topic.name)).with_partitions(vec![partition]);
    ListOffsetsRequest::default()
        .with_replica_id(BrokerId(-1))
        .with_timeout_ms(TIMEOUT_MS)
        .with_topics(vec![topic])
}

pub fn offset_for_leader_epoch(
    topic: &Topic,
    partition: i32,
    epoch: i32,
) -> OffsetForLeaderEpochRequest {
    let partition =
        OffsetForLeaderPartition::default().with_partition(partition).with_leader_epoch(epoch);
    let topic = OffsetForLeaderTopic::default()
        .with_topic(text(&topic.name))
        .with_partitions(vec![partition]);
    OffsetForLeaderEpochRequest::default().with_replica_id(BrokerId(-1)).with_topics(vec![topic])
}

pub fn new_topic(name: &str, partitions: i32, configs: &[(&str, &str)]) -> CreatableTopic {
    let config = |(name, value): &(&str, &str)| {
        CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
    };
    CreatableTopic::default()
        .with_name(text(name))
        .with_num_partitions(partitions)
        .with_replication_factor(1)
        .with_configs(configs.iter().map(config).collect())
}

pub fn create_topics(topics: impl IntoIterator<Item = CreatableTopic>) -> CreateTopicsRequest {
    CreateTopicsRequest::default()
        .with_topics(topics.into_iter().collect())
        .with_timeout_ms(TIMEOUT_MS)
}

pub fn delete_topics(names: &[&str], version: i16) -> DeleteTopicsRequest {
    let request = DeleteTopicsRequest::default().with_timeout_ms(TIMEOUT_MS);
    let names = names.iter().map(|name| text(name));
    if version < 6 {
        return request.with_topic_names(names.collect());
    }
    request
        .with_topics(names.map(|name| DeleteTopicState::default().with_name(Some(name))).collect())
}

pub fn create_partitions(name: &str, count: i32) -> CreatePartitionsRequest {
    let topic = CreatePartitionsTopic::default()
        .with_name(text(name))
        .with_count(count)
        .with_assignments(None);
    CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS)
}

pub fn delete_records(topic: &Topic, partition: i32, before: i64) -> DeleteRecordsRequest {
    let partition =
        DeleteRecordsPartition::default().with_partition_index(partition).with_offset(before);
    let topic =
        DeleteRecordsTopic::default().with_name(text(&topic.name)).with_partitions(vec![partition]);
    DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS)
}

/// Asks for these keys, or for all if there are none.
pub fn describe_configs(kind: i8, name: &str, keys: &[&str]) -> DescribeConfigsRequest {
    let keys = (!keys.is_empty()).then(|| keys.iter().map(|key| text(key)).collect());
    let resource = DescribeConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configuration_keys(keys);
    DescribeConfigsRequest::default().with_resources(vec![resource])
}

pub fn alter_configs(
    kind: i8,
    name: &str,
    configs: &[(&str, Option<&str>)],
) -> AlterConfigsRequest {
    use alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let config = |(name, value): &(&str, Option<&str>)| {
        AlterableConfig::default().with_name(text(name)).with_value(value.map(text))
    };
    let resource = AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configs(configs.iter().map(config).collect());
    AlterConfigsRequest::default().with_resources(vec![resource])
}

/// An operation, a key and a value.
pub type ConfigChange<'a> = (i8, &'a str, Option<&'a str>);

pub fn incremental_alter_configs(
    kind: i8,
    name: &str,
    changes: &[ConfigChange],
) -> IncrementalAlterConfigsRequest {
    use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let config = |(operation, name, value): &ConfigChange| {
        AlterableConfig::default()
            .with_config_operation(*operation)
            .with_name(text(name))
            .with_value(value.map(text))
    };
    let resource = AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configs(changes.iter().map(config).collect());
    IncrementalAlterConfigsRequest::default().with_resources(vec![resource])
}

/// None cancels a partition's move.
pub fn reassign(
    topic: &str,
    targets: &[(i32, Option<&[i32]>)],
) -> AlterPartitionReassignmentsRequest {
    let partitions = targets.iter().map(|(index, replicas)| {
        let replicas = replicas.map(|ids| ids.iter().copied().map(BrokerId).collect());
        ReassignablePartition::default().with_partition_index(*index).with_replicas(replicas)
    });
    let topic =
        ReassignableTopic::default().with_name(text(topic)).with_partitions(partitions.collect());
    AlterPartitionReassignmentsRequest::default().with_topics(vec![topic])
}

pub fn list_reassignments(topic: &str, partitions: &[i32]) -> ListPartitionReassignmentsRequest {
    let topic = ListPartitionReassignmentsTopics::default()
        .with_name(text(topic))
        .with_partition_indexes(partitions.to_vec());
    ListPartitionReassignmentsRequest::default().with_topics(Some(vec![topic]))
}

/// An election of the preferred replicas.
pub fn elect_leaders(topic: &str, partitions: &[i32]) -> ElectLeadersRequest {
    let topic =
        TopicPartitions::default().with_topic(text(topic)).with_partitions(partitions.to_vec());
    ElectLeadersRequest::default().with_topic_partitions(Some(vec![topic]))
}

pub fn describe_log_dirs(topic: &Topic, partitions: &[i32]) -> DescribeLogDirsRequest {
    let topic = DescribableLogDirTopic::default()
        .with_topic(text(&topic.name))
        .with_partitions(partitions.to_vec());
    DescribeLogDirsRequest::default().with_topics(Some(vec![topic]))
}

pub fn find_coordinator(key: &str, version: i16) -> FindCoordinatorRequest {
    let request = FindCoordinatorRequest::default();
    if version < 4 {
        request.with_key(text(key))
    } else {
        request.with_coordinator_keys(vec![text(key)])
    }
}

/// A consumer's protocol, subscribed to these topics.
pub fn protocol(name: &str, topics: &[&str]) -> JoinGroupRequestProtocol {
    let subscription = ConsumerProtocolSubscription::default()
        .with_topics(topics.iter().map(|name| text(name)).collect());
    let mut metadata = Vec::new();
    metadata.put_i16(0);
    subscription.encode(&mut metadata, 0).unwrap();
    JoinGroupRequestProtocol::default().with_name(text(name)).with_metadata(metadata.into())
}

pub fn assignment(topic: &str, partitions: &[i32]) -> Bytes {
    let topic = consumer_protocol_assignment::TopicPartition::default()
        .with_topic(text(topic))
        .with_partitions(partitions.to_vec());
    let mut bytes = vec![0, 0];
    let assignment = ConsumerProtocolAssignment::default().with_assigned_partitions(vec![topic]);
    assignment.encode(&mut bytes, 0).unwrap();
    bytes.into()
}

pub fn join_group(group: &str, member: &str, topics: &[&str]) -> JoinGroupRequest {
    JoinGroupRequest::default()
        .with_group_id(text(group))
        .with_member_id(text(member))
        .with_session_timeout_ms(TIMEOUT_MS)
        .with_rebalance_timeout_ms(TIMEOUT_MS)
        .with_protocol_type(text("consumer"))
        .with_protocols(vec![protocol("range", topics)])
}

pub fn sync_group(
    group: &str,
    member: &str,
    generation: i32,
    assignments: &[(&str, &str)],
) -> SyncGroupRequest {
    let assignment = |(member, assignment): &(&str, &str)| {
        SyncGroupRequestAssignment::default()
            .with_member_id(text(member))
            .with_assignment(text(assignment))
    };
    SyncGroupRequest::default()
        .with_group_id(text(group))
        .with_member_id(text(member))
        .with_generation_id(generation)
        .with_protocol_type(Some(text("consumer")))
        .with_protocol_name(Some(text("range")))
        .with_assignments(assignments.iter().map(assignment).collect())
}

pub fn heartbeat(group: &str, member: &str, generation: i32) -> HeartbeatRequest {
    HeartbeatRequest::default()
        .with_group_id(text(group))
        .with_member_id(text(member))
        .with_generation_id(generation)
}

pub fn leave_group(group: &str, member: &str, version: i16) -> LeaveGroupRequest {
    let request = LeaveGroupRequest::default().with_group_id(text(group));
    if version < 3 {
        return request.with_member_id(text(member));
    }
    request.with_members(vec![MemberIdentity::default().with_member_id(text(member))])
}

/// A commit from outside the group, as an admin tool makes.
pub fn offset_commit(group: &str, topic: &str, partition: i32, offset: i64) -> OffsetCommitRequest {
    let partition = OffsetCommitRequestPartition::default()
        .with_partition_index(partition)
        .with_committed_offset(offset);
    let topic =
        OffsetCommitRequestTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
    OffsetCommitRequest::default().with_group_id(text(group)).with_topics(vec![topic])
}

/// Asks for some partitions of a topic, or for everything that the group has committed.
pub fn offset_fetch(
    group: &str,
    wanted: Option<(&str, &[i32])>,
    version: i16,
) -> OffsetFetchRequest {
    if version < 8 {
        let topics = wanted.map(|(name, partitions)| {
            vec![
                OffsetFetchRequestTopic::default()
                    .with_name(text(name))
                    .with_partition_indexes(partitions.to_vec()),
            ]
        });
        return OffsetFetchRequest::default().with_group_id(text(group)).with_topics(topics);
    }
    let topics = wanted.map(|(name, partitions)| {
        vec![
            OffsetFetchRequestTopics::default()
                .with_name(text(name))
                .with_partition_indexes(partitions.to_vec()),
        ]
    });
    let group = OffsetFetchRequestGroup::default().with_group_id(text(group)).with_topics(topics);
    OffsetFetchRequest::default().with_groups(vec![group])
}

pub fn offset_delete(group: &str, topic: &str, partition: i32) -> OffsetDeleteRequest {
    let partition = OffsetDeleteRequestPartition::default().with_partition_index(partition);
    let topic =
        OffsetDeleteRequestTopic::default().with_name(text(topic)).with_partitions(vec![partition]);
    OffsetDeleteRequest::default().with_group_id(text(group)).with_topics(vec![topic])
}

pub fn describe_groups(groups: &[&str]) -> DescribeGroupsRequest {
    DescribeGroupsRequest::default().with_groups(groups.iter().map(|group| text(group)).collect())
}

pub fn delete_groups(groups: &[&str]) -> DeleteGroupsRequest {
    DeleteGroupsRequest::default()
        .with_groups_names(groups.iter().map(|group| text(group)).collect())
}
