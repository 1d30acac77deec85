//! NOT_COORDINATOR, in each request's own shape.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponseTopic,
};
use kafka_protocol::messages::*;

use super::Misdirected;

const ERROR: ResponseError = ResponseError::NotCoordinator;

/// For the requests whose answer has one error code for the whole.
macro_rules! refused_whole {
    ($($request:ty),+) => {$(
        impl Misdirected for $request {
            fn refuse(self, _: i16) -> Option<Self::Response> {
                Some(Self::Response::default().with_error_code(ERROR.code()))
            }
        }
    )+};
}

// A JoinGroup answer's protocol name is empty by default, which every version can carry.
refused_whole!(
    JoinGroupRequest,
    SyncGroupRequest,
    HeartbeatRequest,
    LeaveGroupRequest,
    OffsetDeleteRequest,
    ConsumerGroupHeartbeatRequest
);

impl Misdirected for OffsetCommitRequest {
    fn refuse(self, _: i16) -> Option<OffsetCommitResponse> {
        let topics = self.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|it| {
                OffsetCommitResponsePartition::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(ERROR.code())
            });
            OffsetCommitResponseTopic::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name)
        });
        Some(OffsetCommitResponse::default().with_topics(topics.collect()))
    }
}

impl Misdirected for OffsetFetchRequest {
    fn refuse(self, version: i16) -> Option<OffsetFetchResponse> {
        let groups = self.groups.into_iter().map(|group| {
            OffsetFetchResponseGroup::default()
                .with_group_id(group.group_id)
                .with_error_code(ERROR.code())
        });
        let topics = self.topics.into_iter().flatten().map(|topic| {
            let partitions = topic.partition_indexes.iter().map(|index| {
                OffsetFetchResponsePartition::default()
                    .with_partition_index(*index)
                    .with_committed_offset(-1)
                    .with_error_code(ERROR.code())
            });
            OffsetFetchResponseTopic::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name)
        });
        let response = OffsetFetchResponse::default();
        Some(match version {
            ..2 => response.with_topics(topics.collect()),
            2..8 => response.with_error_code(ERROR.code()),
            8.. => response.with_groups(groups.collect()),
        })
    }
}

impl Misdirected for DescribeGroupsRequest {
    fn refuse(self, _: i16) -> Option<DescribeGroupsResponse> {
        let refused =
            |id| DescribedGroup::default().with_group_id(id).with_error_code(ERROR.code());
        let groups = self.groups.into_iter().map(refused);
        Some(DescribeGroupsResponse::default().with_groups(groups.collect()))
    }
}

impl Misdirected for ConsumerGroupDescribeRequest {
    fn refuse(self, _: i16) -> Option<ConsumerGroupDescribeResponse> {
        let blank = consumer_group_describe_response::DescribedGroup::default;
        let refused = |id| blank().with_group_id(id).with_error_code(ERROR.code());
        let groups = self.group_ids.into_iter().map(refused);
        Some(ConsumerGroupDescribeResponse::default().with_groups(groups.collect()))
    }
}

impl Misdirected for DeleteGroupsRequest {
    fn refuse(self, _: i16) -> Option<DeleteGroupsResponse> {
        let refused =
            |id| DeletableGroupResult::default().with_group_id(id).with_error_code(ERROR.code());
        let results = self.groups_names.into_iter().map(refused);
        Some(DeleteGroupsResponse::default().with_results(results.collect()))
    }
}
