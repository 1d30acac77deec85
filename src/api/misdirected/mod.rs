//! The answers that send a redirected client to its target: NOT_LEADER_OR_FOLLOWER, after which it
//! asks for Metadata, and NOT_COORDINATOR, after which it asks FindCoordinator. Both are relayed.
//!
//! Nothing here looks at this site, so nothing of it is stored or shown.

mod groups;
mod partitions;

use kafka_protocol::protocol::Request;

/// A request that only a partition's owner or a group's coordinator may answer.
pub trait Misdirected: Request {
    /// None if its client expects no answer, and so can only be told by closing the connection.
    fn refuse(self, version: i16) -> Option<Self::Response>;
}
