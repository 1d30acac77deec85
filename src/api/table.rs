//! Every request that is served. Dispatch and the ApiVersions answer both come from here.
//!
//! A row cannot be made without the needs by which its request is authorized ([`super::access`]).
//! It also says what becomes of its request on a connection that a router has redirected.

use bytes::Bytes;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{HeaderVersion, Request, VersionRange};

use super::access::{FETCH, Need, PRODUCE, screened};
use super::context::Context;
use super::misdirected::Misdirected;
use super::{Handler, fetch, produce};
use crate::net::Step;
use crate::protocol::{DecodeError, decode};

pub static TABLE: &[Row] = &[
    Row::starting::<ProduceRequest>(&PRODUCE, |body, it| {
        Ok(produce::start(decode(body, it.version)?, it))
    }),
    Row::starting::<FetchRequest>(&FETCH, |body, it| {
        Ok(fetch::start(decode(body, it.version)?, it))
    }),
    Row::refused::<ListOffsetsRequest>(),
    Row::relayed::<MetadataRequest>(),
    Row::refused::<OffsetCommitRequest>(),
    Row::refused::<OffsetFetchRequest>(),
    Row::relayed::<FindCoordinatorRequest>(),
    Row::refused::<JoinGroupRequest>(),
    Row::refused::<HeartbeatRequest>(),
    Row::refused::<LeaveGroupRequest>(),
    Row::refused::<SyncGroupRequest>(),
    Row::refused::<DescribeGroupsRequest>(),
    Row::relayed::<ListGroupsRequest>(),
    Row::handled::<SaslHandshakeRequest>(Redirected::Kept),
    Row::handled::<ApiVersionsRequest>(Redirected::Negotiated),
    Row::relayed::<CreateTopicsRequest>(),
    Row::relayed::<DeleteTopicsRequest>(),
    Row::refused::<DeleteRecordsRequest>(),
    Row::relayed::<InitProducerIdRequest>(),
    Row::refused::<OffsetForLeaderEpochRequest>(),
    Row::relayed::<DescribeAclsRequest>(),
    Row::relayed::<CreateAclsRequest>(),
    Row::relayed::<DeleteAclsRequest>(),
    Row::refused::<AddPartitionsToTxnRequest>(),
    Row::refused::<AddOffsetsToTxnRequest>(),
    Row::refused::<EndTxnRequest>(),
    Row::refused::<WriteTxnMarkersRequest>(),
    Row::refused::<TxnOffsetCommitRequest>(),
    Row::relayed::<DescribeConfigsRequest>(),
    Row::relayed::<AlterConfigsRequest>(),
    Row::relayed::<DescribeLogDirsRequest>(),
    Row::handled::<SaslAuthenticateRequest>(Redirected::Kept),
    Row::relayed::<CreatePartitionsRequest>(),
    Row::refused::<DeleteGroupsRequest>(),
    Row::relayed::<ElectLeadersRequest>(),
    Row::relayed::<IncrementalAlterConfigsRequest>(),
    Row::relayed::<AlterPartitionReassignmentsRequest>(),
    Row::relayed::<ListPartitionReassignmentsRequest>(),
    Row::refused::<OffsetDeleteRequest>(),
    Row::relayed::<DescribeClientQuotasRequest>(),
    Row::relayed::<AlterClientQuotasRequest>(),
    Row::relayed::<DescribeUserScramCredentialsRequest>(),
    Row::relayed::<AlterUserScramCredentialsRequest>(),
    Row::relayed::<UpdateFeaturesRequest>(),
    Row::relayed::<DescribeClusterRequest>(),
    Row::refused::<DescribeProducersRequest>(),
    Row::refused::<DescribeTransactionsRequest>(),
    Row::relayed::<ListTransactionsRequest>(),
    Row::refused::<ConsumerGroupHeartbeatRequest>(),
    Row::refused::<ConsumerGroupDescribeRequest>(),
    Row::relayed::<ListConfigResourcesRequest>(),
    Row::relayed::<DescribeTopicPartitionsRequest>(),
];

pub type Start = fn(&mut Bytes, Context) -> Result<Step, DecodeError>;

pub struct Row {
    pub key: i16,
    pub versions: VersionRange,
    pub header_version: fn(i16) -> i16,
    /// Bytes after the request's last field are ignored: librdkafka sends some.
    pub start: Start,
    pub redirected: Redirected,
    #[cfg_attr(not(test), expect(dead_code))]
    pub needs: &'static [Need],
}

#[derive(Clone, Copy)]
pub enum Redirected {
    /// It is answered here, with what both this instance and the target serve.
    Negotiated,
    /// It is about this connection, and is answered here.
    Kept,
    Relayed,
    /// It is answered with the error that has its client look for the right broker.
    Refused(Start),
}

impl Row {
    /// A request that any broker may answer.
    const fn relayed<R: Handler>() -> Self {
        Self::handled::<R>(Redirected::Relayed)
    }

    /// A request for a partition's owner or a group's coordinator.
    const fn refused<R: Handler + Misdirected>() -> Self {
        Self::handled::<R>(Redirected::Refused(refuse::<R>))
    }

    /// Likewise, for one that is no [`Handler`], and checks its needs as it looks up each topic.
    const fn starting<R: Misdirected>(needs: &'static [Need], start: Start) -> Self {
        Self::new::<R>(needs, start, Redirected::Refused(refuse::<R>))
    }

    const fn handled<R: Handler>(redirected: Redirected) -> Self {
        Self::new::<R>(R::NEEDS, handle::<R>, redirected)
    }

    const fn new<R: Request>(needs: &'static [Need], start: Start, redirected: Redirected) -> Self {
        let header_version = <R as HeaderVersion>::header_version;
        Self { key: R::KEY, versions: R::VERSIONS, header_version, start, redirected, needs }
    }

    pub fn api_key(&self) -> ApiKey {
        ApiKey::try_from(self.key).expect("the key is a request type's")
    }

    pub fn name(&self) -> String {
        format!("{:?}", self.api_key())
    }
}

fn handle<R: Handler>(body: &mut Bytes, context: Context) -> Result<Step, DecodeError> {
    let request: R = decode(body, context.version)?;
    Ok(Step::Working(Box::pin(async move {
        context.answer(&screened(request, &context, |it| it.handle(&context)).await)
    })))
}

fn refuse<R: Misdirected>(body: &mut Bytes, context: Context) -> Result<Step, DecodeError> {
    let refusal = decode::<R>(body, context.version)?.refuse(context.version);
    Ok(refusal.map_or(Step::Dismiss, |response| context.answer(&response)))
}
