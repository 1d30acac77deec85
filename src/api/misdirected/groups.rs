//! The refusals of the requests for a group's coordinator.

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

use super::Refusable;

/// For the requests whose answer has one error code for the whole.
macro_rules! refused_whole {
    ($($request:ty),+) => {$(
        impl Refusable for $request {
            fn refusal(&self, error: ResponseError, _: i16) -> Self::Response {
                Self::Response::default().with_error_code(error.code())
            }
        }
    )+};
}

refused_whole!(
    SyncGroupRequest,
    HeartbeatRequest,
    LeaveGroupRequest,
    AddOffsetsToTxnRequest,
    EndTxnRequest,
    OffsetDeleteRequest,
    ConsumerGroupHeartbeatRequest
);

impl Refusable for JoinGroupRequest {
    fn refusal(&self, error: ResponseError, version: i16) -> JoinGroupResponse {
        crate::api::join_group::refused(error, version)
    }
}

impl Refusable for OffsetCommitRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> OffsetCommitResponse {
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|it| {
                OffsetCommitResponsePartition::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(error.code())
            });
            OffsetCommitResponseTopic::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name.clone())
        });
        OffsetCommitResponse::default().with_topics(topics.collect())
    }
}

impl Refusable for OffsetFetchRequest {
    fn refusal(&self, error: ResponseError, version: i16) -> OffsetFetchResponse {
        let groups = self.groups.iter().map(|group| {
            OffsetFetchResponseGroup::default()
                .with_group_id(group.group_id.clone())
                .with_error_code(error.code())
        });
        let topics = self.topics.iter().flatten().map(|topic| {
            let partitions = topic.partition_indexes.iter().map(|index| {
                OffsetFetchResponsePartition::default()
                    .with_partition_index(*index)
                    .with_committed_offset(-1)
                    .with_error_code(error.code())
            });
            OffsetFetchResponseTopic::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name.clone())
        });
        let response = OffsetFetchResponse::default();
        match version {
            ..2 => response.with_topics(topics.collect()),
            2..8 => response.with_error_code(error.code()),
            8.. => response.with_groups(groups.collect()),
        }
    }
}

impl Refusable for DescribeGroupsRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> DescribeGroupsResponse {
        let refused =
            |id| DescribedGroup::default().with_group_id(id).with_error_code(error.code());
        let groups = self.groups.iter().cloned().map(refused);
        DescribeGroupsResponse::default().with_groups(groups.collect())
    }
}

impl Refusable for ConsumerGroupDescribeRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> ConsumerGroupDescribeResponse {
        let blank = consumer_group_describe_response::DescribedGroup::default;
        let refused = |id| blank().with_group_id(id).with_error_code(error.code());
        let groups = self.group_ids.iter().cloned().map(refused);
        ConsumerGroupDescribeResponse::default().with_groups(groups.collect())
    }
}

impl Refusable for DeleteGroupsRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> DeleteGroupsResponse {
        let refused =
            |id| DeletableGroupResult::default().with_group_id(id).with_error_code(error.code());
        let results = self.groups_names.iter().cloned().map(refused);
        DeleteGroupsResponse::default().with_results(results.collect())
    }
}
