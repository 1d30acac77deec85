//! Consumer groups and their committed offsets, as a pure state machine.
//!
//! [`Groups`] holds the groups of one partition of the offsets topic, and `coordinator` drives it.
//! A group is a membership ([`classic`] or [`consumer`]) and a table of offsets ([`offsets`]).
//! Behaviour and errors follow Apache Kafka's group coordinator; `docs/groups.md` lists the limits
//! and the differences.

mod admin;
mod assignor;
mod classic;
mod commit;
pub mod consumer;
mod copies;
mod entry;
mod error;
mod expiry;
mod fence;
mod limits;
mod locality;
mod metrics;
mod offsets;
mod pending;
mod record;
mod requests;
mod roster;
mod shard;
mod terms;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use admin::Listing;
pub use admin::Status;
pub use classic::{
    Assigned, Claim, Description, Generation, Join, JoinRefused, Joined, Offer, Share, State,
    Subscription, Sync,
};
pub use commit::{Commit, PartitionCommit};
pub use consumer::compile_pattern;
pub use copies::{Copied, CopyOutcome};
pub use error::GroupError;
pub use locality::Resident;
pub use metrics::Seats;
pub use offsets::Committed;
pub use requests::Reply;
pub use roster::Roster;
pub use shard::Groups;

/// An id or a name that a client chose, shared between the tables and records that hold it.
pub type Name = Arc<str>;

type Step<'a> = crate::coordinator::Step<'a, Groups>;
