//! Checks a producer's batch as Apache Kafka does, and in the same order.
//!
//! The records stay where they are. Only a topic that names another codec, or records that are
//! numbered out of step, make a new batch.

use std::borrow::Cow;
use std::time::Duration;

use super::batch::{Batch, BatchError, Batches, Header};
use super::builder::BatchBuilder;
use super::codec::MAX_INFLATED;
use super::record::{Record, Records};
use crate::types::{Codec, Levels, Offset, Timestamp};

/// A refusal names no more records than this.
const MAX_CULPRITS: usize = 1000;

/// Compressing a byte costs about as much as checking this many.
const COMPRESSION_EFFORT: usize = 16;

/// What the topic asks of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub max_size: usize,
    pub needs_keys: bool,
    pub log_append_time: bool,
    pub max_past: Duration,
    pub max_future: Duration,
    /// None keeps the producer's.
    pub codec: Option<Codec>,
    pub levels: Levels,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Malformed(#[from] BatchError),
    #[error("{0}")]
    Invalid(&'static str),
    #[error("the batch has {size} bytes, and the topic's max.message.bytes is {max}")]
    TooLarge { size: usize, max: usize },
    /// Each record at fault, by its place in the batch.
    #[error("{}", .0[0].1)]
    Records(Vec<(i32, Fault)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("a record in a compacted topic needs a key")]
    NoKey,
    #[error("a record's timestamp is outside the range that the topic allows")]
    Timestamp,
}

/// Room to decompress in, and a count of the work done there.
pub struct Workspace<'a> {
    pub scratch: &'a mut Vec<u8>,
    /// How far one batch may decompress.
    pub limit: usize,
    /// The bytes read and decompressed so far.
    pub effort: usize,
}

/// A batch that is fit to store.
#[derive(Debug)]
pub struct Admitted<'a> {
    header: Header,
    body: Cow<'a, [u8]>,
}

impl Admitted<'_> {
    pub fn batch(&self) -> Batch<'_> {
        Batch { header: self.header, body: &self.body }
    }
}

/// The one batch that a Produce request must hold for each partition.
pub fn single_batch(bytes: &[u8]) -> Result<Batch<'_>, Refusal> {
    let mut batches = Batches(bytes);
    let batch = batches.next().ok_or(Refusal::Invalid("the request holds no whole batch"))??;
    match batches.next().transpose()? {
        Some(_) => Err(Refusal::Invalid("the request holds more than one batch for a partition")),
        None => Ok(batch),
    }
}

pub fn admit<'a>(
    batch: Batch<'a>,
    rules: &Rules,
    now: Timestamp,
    workspace: &mut Workspace,
) -> Result<Admitted<'a>, Refusal> {
    let Workspace { scratch, limit, effort } = workspace;
    *effort += batch.body.len();
    check_header(&batch, rules)?;
    let codec = batch.header.codec()?;
    // A producer's claim of an append time would hide the times that the records will show.
    let mut unstamped = batch;
    unstamped.header.set_log_append_time(false);
    let records = unstamped.records(scratch, *limit).inspect_err(|_| *effort += *limit)?;
    if codec != Codec::None {
        *effort += records.bytes_left();
    }
    let survey = check_records(records.clone(), &batch.header, rules, now)?;

    let wanted = rules.codec.unwrap_or(codec);
    let mut admitted = Admitted { header: batch.header, body: Cow::Borrowed(batch.body) };
    if wanted != codec || !survey.in_step {
        // A high level can take a hundred times as long, so it waits for the full workspace.
        let is_too_slow = rules.levels.is_slow_for(wanted) && *limit < MAX_INFLATED;
        if records.bytes_left() > *limit || is_too_slow {
            return Err(BatchError::InflatesTooFar.into());
        }
        *effort += COMPRESSION_EFFORT * records.bytes_left();
        let mut builder = BatchBuilder::like(unstamped.header);
        records.flatten().for_each(|record| builder.push_renumbered(record));
        let built = builder.finish_at(wanted, rules.levels);
        check_size(&built.header, rules)?;
        admitted = Admitted { header: built.header, body: Cow::Owned(built.body) };
    }

    // Time lookups and retention trust the header, which some clients leave unset.
    let before = admitted.header;
    admitted.header.set_log_append_time(rules.log_append_time);
    admitted.header.set_max_timestamp(if rules.log_append_time { now } else { survey.latest });
    if admitted.header != before {
        admitted.header.seal(&admitted.body);
    }
    Ok(admitted)
}

fn check_header(batch: &Batch, rules: &Rules) -> Result<(), Refusal> {
    let header = &batch.header;
    let ensure = |holds, otherwise| if holds { Ok(()) } else { Err(Refusal::Invalid(otherwise)) };
    ensure(header.base_offset() == Offset(0), "a producer's batch must have base offset 0")?;
    check_size(header, rules)?;
    batch.verify()?;
    ensure(header.record_count() > 0, "the batch holds no records")?;
    ensure(
        header.record_count() - 1 == header.last_offset_delta(),
        "the batch's record count disagrees with its offsets",
    )?;
    ensure(!header.is_control(), "producers may not write control records")?;
    ensure(
        header.producer().is_none_or(|producer| producer.first_sequence >= 0),
        "the batch has a producer id and no sequence number",
    )
}

fn check_size(header: &Header, rules: &Rules) -> Result<(), Refusal> {
    match header.size() {
        size if size > rules.max_size => Err(Refusal::TooLarge { size, max: rules.max_size }),
        _ => Ok(()),
    }
}

struct Survey {
    latest: Timestamp,
    /// Whether the records are numbered 0, 1, 2 and so on.
    in_step: bool,
}

fn check_records(
    records: Records,
    header: &Header,
    rules: &Rules,
    now: Timestamp,
) -> Result<Survey, Refusal> {
    let allowed = now.minus(rules.max_past)..=now.plus(rules.max_future);
    let fault = |record: &Record| {
        if rules.needs_keys && record.key.is_none() {
            Some(Fault::NoKey)
        } else if rules.log_append_time || record.timestamp == Timestamp::NONE {
            header.has_log_append_time().then_some(Fault::Timestamp)
        } else {
            (!allowed.contains(&record.timestamp)).then_some(Fault::Timestamp)
        }
    };
    let mut survey = Survey { latest: Timestamp::NONE, in_step: true };
    let mut culprits = Vec::new();
    for (record, index) in records.zip(0..) {
        let record = record?;
        survey.latest = survey.latest.max(record.timestamp);
        survey.in_step &= record.offset == Offset(index.into());
        if let Some(fault) = fault(&record)
            && culprits.len() < MAX_CULPRITS
        {
            culprits.push((index, fault));
        }
    }
    if culprits.is_empty() { Ok(survey) } else { Err(Refusal::Records(culprits)) }
}
