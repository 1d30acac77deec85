//! Producing to the target, and what its refusals mean.

use std::collections::HashMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};

use super::{Line, Slot, Target, TargetError, by_topic, outcome, text};
use crate::types::Address;

/// Version 7 brought zstd, and 12 belongs to KIP-890's flow.
const PRODUCE: RangeInclusive<i16> = 7..=11;

/// How long the target may wait for its replicas.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(8);

const MESSAGE_BYTES: usize = 500;

/// An error that is about one topic or partition.
#[derive(Clone, Debug)]
pub struct Refusal {
    request: &'static str,
    pub error: ResponseError,
    message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// Nothing was stored, and the same may be taken later.
    Later,
    /// Nothing was stored, and the same would not be.
    Never,
    /// A batch may have been stored.
    Unknown,
}

impl Refusal {
    pub fn new(request: &'static str, error: ResponseError) -> Self {
        Self { request, error, message: None }
    }

    pub(super) fn check(
        request: &'static str,
        code: i16,
        message: Option<&str>,
    ) -> Result<(), Self> {
        let message = || message.map(|it| it[..it.floor_char_boundary(MESSAGE_BYTES)].to_owned());
        outcome(code).map_err(|error| Self { request, error, message: message() })
    }

    pub fn fate(&self) -> Fate {
        use ResponseError::*;
        match self.error {
            NotEnoughReplicas => Fate::Later,
            TopicAuthorizationFailed
            | InvalidTopicException
            | InvalidConfig
            | InvalidPartitions
            | UnsupportedCompressionType
            | UnsupportedForMessageFormat => Fate::Never,
            _ if self.may_take_less() => Fate::Never,
            _ => Fate::Unknown,
        }
    }

    /// Whether the cause may be the batch's size, one of its records, or the room in a queue.
    pub fn may_take_less(&self) -> bool {
        use ResponseError::*;
        matches!(
            self.error,
            MessageTooLarge
                | RecordListTooLarge
                | InvalidRecord
                | InvalidTimestamp
                | CorruptMessage
                | NotEnoughReplicas
                | PolicyViolation
        )
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        TargetError::Refused(self.request, self.error).fmt(f)?;
        self.message.iter().try_for_each(|message| write!(f, ": {message:?}"))
    }
}

impl Target {
    /// Has a connection ready for batches, so that no transaction waits for its handshakes.
    pub async fn dial(&self, owner: &Address) -> Result<(), TargetError> {
        self.with_connection(owner, Line::Batches, async |_| Ok(())).await
    }

    /// Gives each batch's outcome, and how long the target's quota asks to be left alone.
    pub async fn produce(
        &self,
        owner: &Address,
        transactional_id: Option<&str>,
        batches: Vec<(&Slot, Vec<u8>)>,
    ) -> Result<(HashMap<Slot, Result<(), Refusal>>, Duration), TargetError> {
        let partitions = batches.into_iter().map(|((topic, index), batch)| {
            (
                topic.as_str(),
                PartitionProduceData::default().with_index(*index).with_records(Some(batch.into())),
            )
        });
        let topics = by_topic(partitions).map(|(name, it)| {
            TopicProduceData::default().with_name(text(name)).with_partition_data(it)
        });
        let request = ProduceRequest::default()
            .with_transactional_id(transactional_id.map(text))
            .with_acks(-1)
            .with_timeout_ms(COMMIT_TIMEOUT.as_millis() as i32)
            .with_topic_data(topics.collect());
        let answer = self
            .with_connection(owner, Line::Batches, async |it| {
                it.call(&request, PRODUCE, COMMIT_TIMEOUT).await
            })
            .await?;
        let outcomes = answer.responses.iter().flat_map(|topic| {
            topic.partition_responses.iter().map(|it| {
                (
                    (topic.name.to_string(), it.index),
                    Refusal::check("Produce", it.error_code, it.error_message.as_deref()),
                )
            })
        });
        Ok((
            outcomes.collect(),
            Duration::from_millis(answer.throttle_time_ms.try_into().unwrap_or(0)),
        ))
    }
}
