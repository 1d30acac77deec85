//! The answers that send a redirected client to its target: NOT_LEADER_OR_FOLLOWER, after which it
//! asks for Metadata, and NOT_COORDINATOR, after which it asks FindCoordinator. Both are relayed.
//!
//! Nothing here looks at this site, so nothing of it is stored or shown. The same shapes carry the
//! errors of [`super::access`].

mod groups;
mod partitions;
mod transactions;

use kafka_protocol::ResponseError::{self, NotCoordinator, NotLeaderOrFollower};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

pub use self::transactions::refuse_additions;

pub trait Refusable: Request {
    /// The answer that gives this error for everything that was asked.
    fn refusal(&self, error: ResponseError, version: i16) -> Self::Response;
}

/// A request that only a partition's owner or a group's coordinator may answer.
pub trait Misdirected: Request {
    /// None if its client expects no answer, and so can only be told by closing the connection.
    fn refuse(self, version: i16) -> Option<Self::Response>;
}

macro_rules! misdirected {
    ($error:ident: $($request:ty),+) => {$(
        impl Misdirected for $request {
            fn refuse(self, version: i16) -> Option<Self::Response> {
                Some(self.refusal($error, version))
            }
        }
    )+};
}

misdirected!(
    NotLeaderOrFollower: ListOffsetsRequest,
    OffsetForLeaderEpochRequest,
    DeleteRecordsRequest
);
misdirected!(
    NotCoordinator: JoinGroupRequest,
    SyncGroupRequest,
    HeartbeatRequest,
    LeaveGroupRequest,
    OffsetCommitRequest,
    OffsetFetchRequest,
    OffsetDeleteRequest,
    AddOffsetsToTxnRequest,
    EndTxnRequest,
    DescribeGroupsRequest,
    DeleteGroupsRequest,
    ConsumerGroupHeartbeatRequest,
    ConsumerGroupDescribeRequest
);

impl Misdirected for ProduceRequest {
    fn refuse(self, version: i16) -> Option<ProduceResponse> {
        (self.acks != 0).then(|| self.refusal(NotLeaderOrFollower, version))
    }
}

impl Misdirected for FetchRequest {
    fn refuse(self, version: i16) -> Option<FetchResponse> {
        // An incremental fetch names only what has changed, so its client must send a full one.
        if self.session_epoch > 0 {
            let error = ResponseError::FetchSessionIdNotFound;
            return Some(FetchResponse::default().with_error_code(error.code()));
        }
        Some(self.refusal(NotLeaderOrFollower, version))
    }
}
