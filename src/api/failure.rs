//! The lower layers' errors as Kafka's codes.

use std::fmt;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use super::wire::{abridged, text};
use crate::config::Backpressure;
use crate::flow::HeldBack;
use crate::log::{LogError, SequenceError};
use crate::metadata::{Declined, MetadataError, Outcomes, Refused};
use crate::partition::PartitionError;
use crate::protocol::{BatchError, Fault, Refusal};

#[derive(Clone, Debug)]
pub struct Failure {
    pub error: ResponseError,
    pub message: Option<StrBytes>,
}

impl Failure {
    pub fn new(error: ResponseError, message: impl fmt::Display) -> Self {
        Self { error, message: Some(text(abridged(&message.to_string()))) }
    }

    /// For a topic or other resource that a request asks about twice.
    pub fn repeated() -> Self {
        Self::new(ResponseError::InvalidRequest, "the request names it twice")
    }

    /// The same, in the requests that have a code for it.
    pub fn duplicate() -> Self {
        Self { error: ResponseError::DuplicateResource, ..Self::repeated() }
    }

    pub fn code(&self) -> i16 {
        self.error.code()
    }

    /// The code for a client too old to know KAFKA_STORAGE_ERROR, which it would not retry.
    pub fn code_for(&self, knows_storage_error: bool) -> i16 {
        match self.error {
            ResponseError::KafkaStorageError if !knows_storage_error => {
                ResponseError::NotLeaderOrFollower.code()
            }
            error => error.code(),
        }
    }
}

/// The error code and message that report `result`.
pub fn report<T>(result: &Result<T, Failure>) -> (i16, Option<StrBytes>) {
    result.as_ref().err().map_or((0, None), |failure| (failure.code(), failure.message.clone()))
}

/// The outcome for each partition of a change. If the whole change failed, that failure for ever.
pub fn each_outcome(
    changed: Result<Outcomes, MetadataError>,
) -> impl Iterator<Item = Result<(), Failure>> {
    let (outcomes, failure) = match changed {
        Ok(outcomes) => (outcomes, None),
        Err(error) => (Vec::new(), Some(Err(error.into()))),
    };
    let outcomes = outcomes.into_iter().map(|outcome| outcome.map_err(Failure::from));
    outcomes.chain(failure.into_iter().cycle())
}

impl From<ResponseError> for Failure {
    fn from(error: ResponseError) -> Self {
        Self { error, message: None }
    }
}

impl From<PartitionError> for Failure {
    fn from(error: PartitionError) -> Self {
        use {PartitionError as P, ResponseError as E};
        let code = match &error {
            P::NotOwner | P::Log(LogError::Closed) => E::NotLeaderOrFollower,
            P::StaleEpoch => E::FencedLeaderEpoch,
            P::UnknownEpoch => E::UnknownLeaderEpoch,
            P::Mirror { .. } | P::Sealed(_) | P::KeepsRecords => E::PolicyViolation,
            P::TooFewReplicas => E::NotEnoughReplicas,
            P::TooFewToCommit => E::NotEnoughReplicasAfterAppend,
            P::EndUnknown => E::OffsetNotAvailable,
            P::LowDisk => E::KafkaStorageError,
            P::LargerThanSegment => E::RecordListTooLarge,
            P::Log(LogError::OutOfRange(_)) => E::OffsetOutOfRange,
            P::Log(LogError::Sequence(SequenceError::Fenced { .. })) => E::InvalidProducerEpoch,
            P::Log(LogError::Sequence(SequenceError::OutOfOrder { .. })) => {
                E::OutOfOrderSequenceNumber
            }
            P::Log(LogError::Sequence(
                SequenceError::NotInTransaction | SequenceError::InTransaction,
            )) => E::InvalidTxnState,
            P::Log(LogError::Sequence(SequenceError::CoordinatorFenced { .. })) => {
                E::TransactionCoordinatorFenced
            }
            P::Log(LogError::Batch(_) | LogError::OutOfPlace { .. }) => E::CorruptMessage,
            // The server's log names the file. Its paths are none of a client's business.
            P::Log(LogError::Damaged(_) | LogError::Disk(_)) => return E::KafkaStorageError.into(),
        };
        Self::new(code, error)
    }
}

impl From<HeldBack> for Failure {
    fn from(HeldBack { pressure, why }: HeldBack) -> Self {
        let code = match pressure {
            // It is the one code on which every producer retries without asking for Metadata.
            Backpressure::Wait => ResponseError::NotEnoughReplicas,
            Backpressure::Reject => ResponseError::PolicyViolation,
        };
        Self::new(code, why)
    }
}

impl From<&Refusal> for Failure {
    fn from(refusal: &Refusal) -> Self {
        use {BatchError as B, ResponseError as E};
        let code = match refusal {
            Refusal::TooLarge { .. } | Refusal::Malformed(B::InflatesTooFar) => E::MessageTooLarge,
            Refusal::Records(faults) if faults.iter().any(|(_, it)| *it == Fault::Timestamp) => {
                E::InvalidTimestamp
            }
            Refusal::Records(_)
            | Refusal::Invalid(_)
            | Refusal::Malformed(B::Magic(0 | 1) | B::BadRecord | B::Truncated) => E::InvalidRecord,
            Refusal::Malformed(B::Magic(_) | B::BadLength | B::Checksum) => E::CorruptMessage,
            // CORRUPT_MESSAGE would have the client retry bytes that passed their checksum.
            Refusal::Malformed(B::UnknownCodec | B::Undecompressable) => E::InvalidRecord,
        };
        Self::new(code, refusal)
    }
}

impl From<MetadataError> for Failure {
    fn from(error: MetadataError) -> Self {
        use ResponseError as E;
        let MetadataError::Refused(refused) = &error else {
            // The change may have been made, and this is the code that says so.
            return Self::new(E::RequestTimedOut, error);
        };
        let code = match refused {
            Refused::Name(_) => E::InvalidTopicException,
            Refused::Exists => E::TopicAlreadyExists,
            Refused::Unknown => E::UnknownTopicOrPartition,
            Refused::Internal | Refused::Needed(_) => E::InvalidRequest,
            Refused::Partitions(_) => E::InvalidPartitions,
            Refused::Replicas(_) => E::InvalidReplicationFactor,
            Refused::Assignment(_) => E::InvalidReplicaAssignment,
            Refused::Config(_) | Refused::GroupConfig(_) => E::InvalidConfig,
            Refused::Limit(_) | Refused::Custody(_) => E::PolicyViolation,
            Refused::NoInstance(_) => E::BrokerIdNotRegistered,
            Refused::Fenced => E::RequestTimedOut,
        };
        Self::new(code, error)
    }
}

impl From<Declined> for Failure {
    fn from(declined: Declined) -> Self {
        use ResponseError as E;
        let code = match declined {
            Declined::Unknown => E::UnknownTopicOrPartition,
            Declined::Assignment(_) => E::InvalidReplicaAssignment,
            Declined::ReplicaCount(_) => E::InvalidReplicationFactor,
            Declined::NotMoving => E::NoReassignmentInProgress,
            Declined::NotNeeded => E::ElectionNotNeeded,
            Declined::NoPreferred => E::PreferredLeaderNotAvailable,
            Declined::NoReplica => E::EligibleLeadersNotAvailable,
        };
        Self::new(code, declined)
    }
}
