//! Why a transaction's request is refused. `api` maps these to Kafka's codes.

use serde::{Deserialize, Serialize};

use crate::coordinator::CoordinatorError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum TxnError {
    #[error("a transactional id takes 1 to 32,767 bytes")]
    InvalidId,
    #[error("the timeout is not within transactions.max_timeout")]
    InvalidTimeout,
    #[error("the transactional id is unknown, or has another producer id")]
    UnknownProducer,
    #[error("the transactional id has another producer epoch")]
    Fenced,
    #[error("the producer's last transaction is still being ended")]
    Concurrent,
    #[error("the transaction cannot end that way from the state that it is in")]
    InvalidState,
    #[error("the partition was not added to the transaction")]
    NotAdded,
    #[error("the coordinator is at its limit of transactional ids, or of their partitions")]
    Full,
    #[error("the transaction's coordinator cannot answer now")]
    Coordinator(CoordinatorError),
}

impl From<CoordinatorError> for TxnError {
    fn from(error: CoordinatorError) -> Self {
        Self::Coordinator(error)
    }
}
