//! A machine's records on their way into its partition, and out of it again.

use std::ops::ControlFlow;

use super::machine::{Machine, Stored, Unreadable};
use crate::partition::{Clearance, Partition, PartitionError, Written};
use crate::protocol::{Batch, BatchBuilder, MAX_INFLATED};
use crate::types::{Author, Codec, LeaderEpoch, Offset, Timestamp};

/// A batch is closed once it has reached this size.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Partition(#[from] PartitionError),
    #[error("at offset {0}, {1}")]
    Record(Offset, Unreadable),
}

/// Appends `records` in order, and gives the place of the last. On an error some may be written.
pub fn append(
    partition: &Partition,
    epoch: LeaderEpoch,
    records: &[impl Stored],
    transaction: Option<(Author, Clearance)>,
    time: Timestamp,
) -> Result<Option<Written>, PartitionError> {
    let (mut records, mut last) = (records.iter().peekable(), None);
    while records.peek().is_some() {
        let (mut batch, mut size) = (BatchBuilder::new(time), 0);
        if let Some((author, _)) = transaction {
            batch = batch.by(author.without_sequence()).transactional();
        }
        while let Some(record) = records.next_if(|_| size < BATCH_BYTES) {
            let (key, value) = (record.key(), record.value());
            size += key.len() + value.as_ref().map_or(0, Vec::len);
            batch.push(Some(&key), value.as_deref());
        }
        let clearance = transaction.map(|(_, clearance)| clearance);
        last = Some(partition.append(batch.finish(Codec::None).batch(), clearance, epoch)?);
    }
    Ok(last)
}

/// The whole log as one write, to wait for: an earlier owner may not have seen its end committed.
pub fn log_end(partition: &Partition, epoch: LeaderEpoch) -> Result<Written, PartitionError> {
    let (start, (end, _)) = (partition.marks(Some(epoch))?.start, partition.end()?);
    Ok(Written::up_to(end, epoch, start))
}

/// Applies every record in the log. Blocks.
pub fn replay<M: Machine>(partition: &Partition, mut machine: M) -> Result<M, LoadError> {
    let mut scratch = Vec::new();
    let failure = partition.replay(|batch| match apply(batch, &mut scratch, &mut machine) {
        Ok(()) => ControlFlow::Continue(()),
        Err(error) => ControlFlow::Break(error),
    })?;
    failure.map_or(Ok(machine), Err)
}

fn apply<M: Machine>(
    batch: &Batch,
    scratch: &mut Vec<u8>,
    machine: &mut M,
) -> Result<(), LoadError> {
    let producer = batch.header.producer().map(|producer| producer.id);
    if batch.header.is_control() {
        if let Some((marker, producer)) = batch.marker().zip(producer) {
            machine.apply_marker(marker, producer);
        }
        return Ok(());
    }
    let malformed = |_| LoadError::Record(batch.header.base_offset(), Unreadable::Malformed);
    for record in batch.records(scratch, MAX_INFLATED).map_err(malformed)? {
        let record = record.map_err(malformed)?;
        let decoded = M::Record::decode(record.key.unwrap_or_default(), record.value);
        let decoded = decoded.map_err(|cause| LoadError::Record(record.offset, cause))?;
        match producer {
            Some(producer) => machine.apply_pending(&decoded, producer),
            None => machine.apply(&decoded),
        }
    }
    Ok(())
}
