//! Reads a partition as a `read_committed` consumer does, for subscribers inside the process.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use super::error::PartitionError;
use super::state::Partition;
use crate::log::{LogError, Wanted};
use crate::protocol::{Batch, Batches, Header};
use crate::types::Offset;

/// Most reads are of a batch or two, so they start small.
const FIRST_READ: u64 = 32 << 10;
const LARGEST_READ: u64 = 512 << 10;

impl Partition {
    /// Visits the batches of `range` that a consumer would be given, until the visitor breaks with
    /// the offset to go on from. Gives that offset, or the one reached after some `effort` in
    /// bytes. The range must be stable. Blocks.
    pub fn read_committed(
        &self,
        Range { start: mut from, end: to }: Range<Offset>,
        effort: usize,
        mut visit: impl FnMut(&Batch) -> ControlFlow<Offset>,
    ) -> Result<Offset, PartitionError> {
        let (mut spent, mut max_bytes) = (0, FIRST_READ);
        while from < to && spent < effort {
            let (at_least_one, list_aborted, may_copy) = (true, true, true);
            let slice =
                self.read(Wanted { from, to, max_bytes, at_least_one, list_aborted, may_copy })?;
            let mut aborted = HashMap::<_, Vec<_>>::new();
            for it in &slice.aborted {
                aborted.entry(it.producer).or_default().push(it.first..it.marker);
            }
            let is_aborted = |header: &Header| {
                let spans = header.producer().and_then(|producer| aborted.get(&producer.id));
                spans.is_some_and(|spans| spans.iter().any(|it| it.contains(&header.base_offset())))
            };
            let bytes = slice.payload.load()?;
            for batch in Batches(&bytes) {
                let batch @ Batch { header, .. } = &batch.map_err(LogError::from)?;
                let is_shown =
                    !header.is_control() && header.record_count() > 0 && !is_aborted(header);
                if is_shown && let ControlFlow::Break(next) = visit(batch) {
                    return Ok(next);
                }
            }
            // Compaction may have left nothing in the rest of the range.
            from = if bytes.is_empty() { to } else { slice.offsets.end.min(to) };
            (spent, max_bytes) = (spent + bytes.len(), LARGEST_READ.min(max_bytes * 4));
        }
        Ok(from)
    }
}
