//! One partition's part of a Produce: the checks, in Kafka's order, and the append.

use kafka_protocol::ResponseError;

use super::clearance::Clearances;
use super::setbacks::{has_moved, overtaking};
use crate::api::context::Context;
use crate::api::failure::Failure;
use crate::config::TopicConfig;
use crate::flow::HeldBack;
use crate::metadata::Topic;
use crate::partition::{Acks, Partition, PartitionError, Written};
use crate::protocol::{Header, Refusal, Rules, Workspace, admit, single_batch};
use crate::types::{Codec, Timestamp};

/// What a request says for all of its partitions.
#[derive(Clone, Copy)]
pub struct Terms {
    pub version: i16,
    /// None if the request's value is not one of the three.
    pub acks: Option<Acks>,
}

pub enum NotStored {
    Failed(Failure),
    /// Its transaction is not vouched for.
    Uncleared(Failure),
    Refused(Refusal),
    HeldBack(HeldBack),
}

impl<E: Into<Failure>> From<E> for NotStored {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub fn store(
    context: &Context,
    terms: Terms,
    topic: &Topic,
    partition: &Partition,
    records: &[u8],
    clearances: &Clearances,
    workspace: &mut Workspace,
) -> Result<Written, NotStored> {
    let batch = single_batch(records).map_err(NotStored::Refused)?;
    if terms.version < 7 && batch.header.codec() == Ok(Codec::Zstd) {
        Err(ResponseError::UnsupportedCompressionType)?;
    }
    let acks = terms.acks.ok_or(ResponseError::InvalidRequiredAcks)?;
    if topic.is_internal() {
        Err(Failure::new(ResponseError::InvalidTopicException, "the topic is internal"))?;
    }
    let mut clearance = None;
    if batch.header.is_transactional() {
        let why = "the batch is transactional, and lacks a producer id or a transactional id";
        let unnamed = || Failure::new(ResponseError::TransactionalIdAuthorizationFailed, why);
        clearance = Some(
            clearances
                .get(&partition.key())
                .ok_or_else(unnamed)?
                .clone()
                .map_err(NotStored::Uncleared)?,
        );
    }
    let now = Timestamp::now();
    let admitted =
        admit(batch, &rules(&topic.config), now, workspace).map_err(NotStored::Refused)?;
    let (batch, flow) = (admitted.batch(), &context.flow);
    check_newcomer(context, partition, &batch.header)?;
    let append = || partition.produce(batch, clearance, acks, now);
    let written =
        flow.admit(topic, partition, &batch.header, append).map_err(NotStored::HeldBack)?;
    if let Err(error @ PartitionError::LowDisk) = &written {
        flow.note_refusal("disk", partition, &error.to_string());
    }
    Ok(written?)
}

/// A log takes any sequence from a producer that it does not know, which may have been forgotten.
/// But if this batch has overtaken the producer's first, storing it would lose that one: librdkafka
/// takes a later batch's success for an earlier one's. So it is stored only when it comes again.
fn check_newcomer(
    context: &Context,
    partition: &Partition,
    header: &Header,
) -> Result<(), Failure> {
    if has_moved(context, partition)
        && header.producer().is_some_and(|it| it.first_sequence > 0 && !partition.can_judge(it))
    {
        partition.expect_retry(header);
        return Err(overtaking());
    }
    Ok(())
}

fn rules(config: &TopicConfig) -> Rules {
    Rules {
        max_size: config.max_message_bytes,
        needs_keys: config.compact,
        log_append_time: config.log_append_time,
        max_past: config.timestamp_before_max,
        max_future: config.timestamp_after_max,
        codec: config.codec,
        levels: config.levels,
    }
}
