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

/// The counters on the paths where looking one up by name would cost too much.
pub struct Meters {
    /// One for each row.
    pub requests: Vec<metrics::Counter>,
    pub produced_bytes: metrics::Counter,
    pub fetched_bytes: metrics::Counter,
}

impl Default for Meters {
    fn default() -> Self {
        let requests =
            |row: &Row| metrics::counter!("sluicegate_requests_total", "request" => row.name());
        Self {
            requests: TABLE.iter().map(requests).collect(),
            produced_bytes: metrics::counter!("sluicegate_produced_bytes_total"),
            fetched_bytes: metrics::counter!("sluicegate_fetched_bytes_total"),
        }
    }
}
