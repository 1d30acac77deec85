//! Every request that is served. Dispatch and the ApiVersions answer both come from here.

use bytes::Bytes;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{HeaderVersion, Request, VersionRange};

use super::context::Context;
use super::{Handler, fetch, produce};
use crate::net::Step;
use crate::protocol::{DecodeError, decode};

pub static TABLE: &[Row] = &[
    Row::starting::<ProduceRequest>(|body, it| Ok(produce::start(decode(body, it.version)?, it))),
    Row::starting::<FetchRequest>(|body, it| Ok(fetch::start(decode(body, it.version)?, it))),
    Row::of::<ListOffsetsRequest>(),
    Row::of::<MetadataRequest>(),
    Row::of::<OffsetCommitRequest>(),
    Row::of::<OffsetFetchRequest>(),
    Row::of::<FindCoordinatorRequest>(),
    Row::of::<JoinGroupRequest>(),
    Row::of::<HeartbeatRequest>(),
    Row::of::<LeaveGroupRequest>(),
    Row::of::<SyncGroupRequest>(),
    Row::of::<DescribeGroupsRequest>(),
    Row::of::<ListGroupsRequest>(),
    Row::of::<ApiVersionsRequest>(),
    Row::of::<CreateTopicsRequest>(),
    Row::of::<DeleteTopicsRequest>(),
    Row::of::<DeleteRecordsRequest>(),
    Row::of::<InitProducerIdRequest>(),
    Row::of::<OffsetForLeaderEpochRequest>(),
    Row::of::<DescribeConfigsRequest>(),
    Row::of::<AlterConfigsRequest>(),
    Row::of::<DescribeLogDirsRequest>(),
    Row::of::<CreatePartitionsRequest>(),
    Row::of::<DeleteGroupsRequest>(),
    Row::of::<ElectLeadersRequest>(),
    Row::of::<IncrementalAlterConfigsRequest>(),
    Row::of::<AlterPartitionReassignmentsRequest>(),
    Row::of::<ListPartitionReassignmentsRequest>(),
    Row::of::<OffsetDeleteRequest>(),
    Row::of::<DescribeClusterRequest>(),
    Row::of::<DescribeTopicPartitionsRequest>(),
];

type Start = fn(&mut Bytes, Context) -> Result<Step, DecodeError>;

pub struct Row {
    pub key: i16,
    pub versions: VersionRange,
    pub header_version: fn(i16) -> i16,
    /// Bytes after the request's last field are ignored: librdkafka sends some.
    pub start: Start,
}

impl Row {
    const fn of<R: Handler>() -> Self {
        Self::starting::<R>(|body, context| {
            let request: R = decode(body, context.version)?;
            let answer = async move { context.answer(&request.handle(&context).await) };
            Ok(Step::Working(Box::pin(answer)))
        })
    }

    const fn starting<R: Request>(start: Start) -> Self {
        let header_version = <R as HeaderVersion>::header_version;
        Self { key: R::KEY, versions: R::VERSIONS, header_version, start }
    }

    pub fn name(&self) -> String {
        format!("{:?}", ApiKey::try_from(self.key).expect("the key is a request type's"))
    }
}
