//! Transactions: the coordinator of transactional ids, and what carries its decisions out.
//!
//! [`Transactions`] is the pure machine for one partition of the transactions topic. It follows
//! Apache Kafka's coordinator (KIP-98, KIP-360, KIP-890); `docs/transactions.md` lists the
//! differences. [`Transactor`] drives it. What a partition takes is decided by its log's ledger.

mod courier;
mod entry;
mod error;
mod limits;
mod machine;
mod marking;
mod metrics;
mod peers;
mod record;
mod requests;
#[cfg(test)]
mod tests;
mod transactor;
mod vouch;

pub use entry::{Entry, Phase};
pub use error::TxnError;
#[cfg(test)]
pub use machine::Decision;
pub use machine::Transactions;
#[cfg(test)]
pub use record::Record;
pub use requests::Flow;
pub use transactor::Transactor;
pub use vouch::Uncleared;

use std::sync::Arc;

use crate::types::PartitionKey;

/// A transactional id, or a topic's name.
pub type Name = Arc<str>;

/// A partition that a transaction writes to, and its topic's name.
pub type Participant = (PartitionKey, Name);

type Step<'a> = crate::coordinator::Step<'a, Transactions>;
