//! A machine's records on their way into its partition, and out of it again.

use std::ops::ControlFlow;

use super::machine::{Machine, Stored, Unreadable};
use crate::log::Appended;
use crate::partition::{Partition, PartitionError, Written};
use crate::protocol::{Batch, BatchBuilder, MAX_INFLATED};
use crate::types::{Codec, LeaderEpoch, Offset, Timestamp};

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
    time: Timestamp,
) -> Result<Option<Written>, PartitionError> {
    let (mut records, mut last) = (records.iter().peekable(), None);
    while records.peek().is_some() {
        let (mut batch, mut size) = (BatchBuilder::new(time), 0);
        while let Some(record) = records.next_if(|_| size < BATCH_BYTES) {
            let (key, value) = (record.key(), record.value());
            size += key.len() + value.as_ref().map_or(0, Vec::len);
            batch.push(Some(&key), value.as_deref());
        }
        last = Some(partition.append(batch.finish(Codec::None).batch(), epoch)?);
    }
    Ok(last)
}

/// The whole log as one write, to wait for: an earlier owner may not have seen its end committed.
pub fn log_end(partition: &Partition, epoch: LeaderEpoch) -> Result<Written, PartitionError> {
    let (base, (end, _)) = (partition.marks(Some(epoch))?.start, partition.end()?);
    Ok(Written { at: Appended { base, end, max_timestamp: Timestamp::NONE }, epoch, start: base })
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
    let malformed = |_| LoadError::Record(batch.header.base_offset(), Unreadable::Malformed);
    for record in batch.records(scratch, MAX_INFLATED).map_err(malformed)? {
        let record = record.map_err(malformed)?;
        let decoded = M::Record::decode(record.key.unwrap_or_default(), record.value);
        machine.apply(&decoded.map_err(|cause| LoadError::Record(record.offset, cause))?);
    }
    Ok(())
}
