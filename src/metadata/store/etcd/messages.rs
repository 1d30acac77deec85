//! The part of etcd's gRPC API that the store uses, with the field numbers of its `rpc.proto`.
//!
//! Declaring it here spares the build `protoc`. A member of a `oneof` is declared optional, so that
//! a zero is still sent.

use prost::Message;

/// A request that has one reply.
pub trait Call: Message + Clone + 'static {
    const PATH: &str;
    type Reply: Message + Default + 'static;
}

macro_rules! calls {
    ($($request:ty => $reply:ty, $path:literal;)*) => {$(
        impl $crate::metadata::store::etcd::messages::Call for $request {
            const PATH: &str = concat!("/etcdserverpb.", $path);
            type Reply = $reply;
        }
    )*};
}
#[cfg(test)]
pub(super) use calls;

calls! {
    Range => RangeReply, "KV/Range";
    Txn => TxnReply, "KV/Txn";
    Grant => Granted, "Lease/LeaseGrant";
    TimeToLive => TimeLeft, "Lease/LeaseTimeToLive";
    Revoke => (), "Lease/LeaseRevoke";
    // A stream, which etcd ends when it has answered all of a client's requests.
    Renew => Granted, "Lease/LeaseKeepAlive";
    Authenticate => Authenticated, "Auth/Authenticate";
}

pub const WATCH_PATH: &str = "/etcdserverpb.Watch/Watch";

#[derive(Clone, Message)]
pub struct Header {
    #[prost(uint64, tag = "3")]
    pub revision: u64,
    #[prost(uint64, tag = "4")]
    pub raft_term: u64,
}

#[derive(Clone, Message)]
pub struct KeyValue {
    #[prost(bytes, tag = "1")]
    pub key: Vec<u8>,
    #[prost(uint64, tag = "2")]
    pub create_revision: u64,
    #[prost(uint64, tag = "3")]
    pub mod_revision: u64,
    #[prost(bytes, tag = "5")]
    pub value: Vec<u8>,
    #[prost(int64, tag = "6")]
    pub lease: i64,
}

/// From `key` up to `end`, or without an end the one key.
#[derive(Clone, Message)]
pub struct Range {
    #[prost(bytes, tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub end: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub limit: u64,
    /// 0 is the latest.
    #[prost(uint64, tag = "4")]
    pub revision: u64,
}

#[derive(Clone, Message)]
pub struct RangeReply {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(message, repeated, tag = "2")]
    pub found: Vec<KeyValue>,
    #[prost(bool, tag = "3")]
    pub more: bool,
}

#[derive(Clone, Message)]
pub struct Put {
    #[prost(bytes, tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub value: Vec<u8>,
    /// 0 is none.
    #[prost(int64, tag = "3")]
    pub lease: i64,
}

#[derive(Clone, Message)]
pub struct Delete {
    #[prost(bytes, tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub end: Vec<u8>,
}

#[derive(Clone, Message)]
pub struct Compare {
    #[prost(int32, tag = "1")]
    relation: i32,
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(bytes, tag = "3")]
    key: Vec<u8>,
    #[prost(uint64, optional, tag = "6")]
    mod_revision: Option<u64>,
}

/// An absent key counts as written at revision 0.
impl Compare {
    const EQUAL: i32 = 0;
    const GREATER: i32 = 1;
    const MOD_REVISION: i32 = 2;

    pub fn written_at(key: Vec<u8>, revision: u64) -> Self {
        Self {
            relation: Self::EQUAL,
            target: Self::MOD_REVISION,
            key,
            mod_revision: Some(revision),
        }
    }

    pub fn written_after(key: Vec<u8>, revision: u64) -> Self {
        Self { relation: Self::GREATER, ..Self::written_at(key, revision) }
    }
}

/// Exactly one of these.
#[derive(Clone, Message)]
pub struct Operation {
    #[prost(message, optional, tag = "1")]
    pub range: Option<Range>,
    #[prost(message, optional, tag = "2")]
    pub put: Option<Put>,
    #[prost(message, optional, tag = "3")]
    pub delete: Option<Delete>,
}

#[derive(Clone, Message)]
pub struct OperationReply {
    #[prost(message, optional, tag = "1")]
    pub range: Option<RangeReply>,
}

#[derive(Clone, Message)]
pub struct Txn {
    #[prost(message, repeated, tag = "1")]
    pub compare: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    pub success: Vec<Operation>,
    #[prost(message, repeated, tag = "3")]
    pub failure: Vec<Operation>,
}

#[derive(Clone, Message)]
pub struct TxnReply {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(bool, tag = "2")]
    pub succeeded: bool,
    #[prost(message, repeated, tag = "3")]
    pub replies: Vec<OperationReply>,
}

#[derive(Clone, Message)]
pub struct Watch {
    #[prost(message, optional, tag = "1")]
    pub create: Option<CreateWatch>,
}

#[derive(Clone, Message)]
pub struct CreateWatch {
    #[prost(bytes, tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub end: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub start_revision: u64,
}

#[derive(Clone, Message)]
pub struct WatchReply {
    #[prost(bool, tag = "4")]
    pub canceled: bool,
    #[prost(uint64, tag = "5")]
    pub compact_revision: u64,
    #[prost(string, tag = "6")]
    pub cancel_reason: String,
    /// Whole revisions, in order.
    #[prost(message, repeated, tag = "11")]
    pub events: Vec<KeyEvent>,
}

#[derive(Clone, Message)]
pub struct KeyEvent {
    /// An enum, in which a put is 0 and a deletion 1.
    #[prost(bool, tag = "1")]
    pub deleted: bool,
    #[prost(message, required, tag = "2")]
    pub entry: KeyValue,
}

#[derive(Clone, Message)]
pub struct Grant {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
}

#[derive(Clone, Message)]
pub struct Granted {
    #[prost(int64, tag = "2")]
    pub lease: i64,
    /// Not positive if the lease has run out.
    #[prost(int64, tag = "3")]
    pub seconds: i64,
}

#[derive(Clone, Message)]
pub struct Renew {
    #[prost(int64, tag = "1")]
    pub lease: i64,
}

#[derive(Clone, Message)]
pub struct TimeToLive {
    #[prost(int64, tag = "1")]
    pub lease: i64,
}

#[derive(Clone, Message)]
pub struct TimeLeft {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    /// Rounded towards zero. Negative once the lease is gone, or a second overdue.
    #[prost(int64, tag = "3")]
    pub seconds: i64,
    #[prost(int64, tag = "4")]
    pub granted_seconds: i64,
}

#[derive(Clone, Message)]
pub struct Revoke {
    #[prost(int64, tag = "1")]
    pub lease: i64,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Authenticate {
    #[prost(string, tag = "1")]
    pub user: String,
    #[prost(string, tag = "2")]
    pub password: String,
}

#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Authenticated {
    #[prost(string, tag = "2")]
    pub token: String,
}
