//! What the transaction requests share: Kafka's codes and words for the coordinator's own.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProducerId as WireProducerId;

use super::failure::Failure;
use crate::protocol::Marker;
use crate::txn::{Flow, Phase, TxnError};
use crate::types::{Author, ProducerId};

impl From<TxnError> for ResponseError {
    fn from(error: TxnError) -> Self {
        match error {
            TxnError::InvalidId => Self::InvalidRequest,
            TxnError::InvalidTimeout => Self::InvalidTransactionTimeout,
            TxnError::UnknownProducer => Self::InvalidProducerIdMapping,
            TxnError::Fenced => Self::ProducerFenced,
            TxnError::Concurrent => Self::ConcurrentTransactions,
            TxnError::InvalidState => Self::InvalidTxnState,
            TxnError::NotAdded => Self::TransactionAbortable,
            TxnError::Full => Self::PolicyViolation,
            TxnError::Coordinator(error) => error.into(),
        }
    }
}

/// The code for a request to the coordinator. Older versions lack PRODUCER_FENCED (KIP-588).
pub fn code_for(error: TxnError, knows_fenced: bool) -> i16 {
    match error {
        TxnError::Fenced if !knows_fenced => ResponseError::InvalidProducerEpoch.code(),
        error => ResponseError::from(error).code(),
    }
}

/// For a write that the coordinator would not vouch for. `retry` is the code on which the request's
/// clients try again, without looking for a coordinator.
pub fn unvouched(error: TxnError, knows_abortable: bool, retry: ResponseError) -> Failure {
    let code = match error {
        TxnError::Fenced => ResponseError::InvalidProducerEpoch,
        TxnError::NotAdded if !knows_abortable => ResponseError::InvalidTxnState,
        TxnError::Coordinator(_) => retry,
        error => error.into(),
    };
    Failure::new(code, error)
}

pub fn author(id: WireProducerId, epoch: i16) -> Author {
    Author { id: ProducerId(id.0), epoch }
}

/// The producer id and epoch of an answer.
pub fn wire_author(author: Option<Author>) -> (WireProducerId, i16) {
    author.map_or((WireProducerId(-1), -1), |it| (WireProducerId(it.id.0), it.epoch))
}

pub fn marker(commits: bool) -> Marker {
    if commits { Marker::Commit } else { Marker::Abort }
}

/// A request's version says which protocol its producer follows (KIP-890).
pub fn flow(version: i16, first_implicit: i16) -> Flow {
    if version >= first_implicit { Flow::Implicit } else { Flow::Explicit }
}

pub fn phase_name(phase: Phase) -> &'static str {
    match phase {
        Phase::Empty => "Empty",
        Phase::Ongoing => "Ongoing",
        Phase::Ending(Marker::Commit) => "PrepareCommit",
        Phase::Ending(Marker::Abort) => "PrepareAbort",
        Phase::Ended(Marker::Commit) => "CompleteCommit",
        Phase::Ended(Marker::Abort) => "CompleteAbort",
    }
}
