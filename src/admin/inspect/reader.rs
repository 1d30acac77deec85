//! Walks a log forwards or backwards, a batch at a time, until a page is full. It blocks.
//!
//! A page holds every record between its two offsets. It ends early when it has cost too much, but
//! always takes one batch, so that paging gets on.

use std::collections::VecDeque;

use super::records::{Place, Read, RecordPage, ShownRecord, Transaction, UnreadableBatch};
use crate::log::{LogError, Slice, Wanted};
use crate::partition::{Isolation, Lookup, Marks, Partition, PartitionError};
use crate::protocol::{Batch, BatchError, Header, MAX_INFLATED, Record};
use crate::types::{InstanceId, Offset};

/// Keys, values and headers in one answer.
const MAX_PAGE_BYTES: usize = 2 << 20;
/// Bytes read and inflated for one answer.
const MAX_WORK: usize = 64 << 20;
/// What a read counts at least, which bounds how many there are.
const READ_COST: usize = 16 << 10;

struct Reader<'a> {
    partition: &'a Partition,
    asked: &'a Read,
    marks: Marks,
    backwards: bool,
    /// Everything between where the walk began and this is in `records`.
    at: Offset,
    /// In the order of the walk.
    records: Vec<ShownRecord>,
    unreadable: Vec<UnreadableBatch>,
    weight: usize,
    work: usize,
}

pub fn read(
    partition: &Partition,
    owner: InstanceId,
    asked: &Read,
) -> Result<RecordPage, PartitionError> {
    let marks = partition.marks(None)?;
    let (start, end) = (marks.start, marks.high_watermark.max(marks.start));
    let (origin, backwards) = match asked.place {
        Place::From(offset) => (offset, false),
        Place::Before(offset) => (offset, true),
        Place::Since(time) => {
            let lookup = Lookup::FirstAtOrAfter(time);
            let found = partition.look_up(lookup, Isolation::ReadUncommitted, None)?;
            (found.map_or(end, |it| it.offset), false)
        }
    };
    let origin = origin.clamp(start, end);
    let (records, unreadable, weight, work) = Default::default();
    let mut reader = Reader {
        partition,
        asked,
        marks,
        backwards,
        at: origin,
        records,
        unreadable,
        weight,
        work,
    };
    reader.walk(if backwards { start } else { end })?;
    let Reader { at, mut records, mut unreadable, .. } = reader;
    if backwards {
        records.reverse();
        unreadable.reverse();
    }
    let (partition, from, to) = (partition.index(), at.min(origin), at.max(origin));
    Ok(RecordPage { partition, owner, start, end, from, to, records, unreadable })
}

impl Reader<'_> {
    fn walk(&mut self, edge: Offset) -> Result<(), PartitionError> {
        let mut scratch = Vec::new();
        while self.at != edge && !self.is_full() && self.work < MAX_WORK {
            let next = match self.backwards {
                true => self.last_batch_before(self.at)?,
                false => self.first_batch(self.at, edge)?,
            };
            let Some(slice) = next else {
                self.at = edge;
                break;
            };
            let bytes = slice.payload.clone().load()?;
            let batch = Batch::parse(&bytes).map_err(LogError::from)?;
            let fate = self.fate(&batch.header, &slice);
            let stopped_at = self.take(&batch, fate, &mut scratch).unwrap_or_else(|error| {
                let (offset, reason) = (batch.header.base_offset(), error.to_string());
                self.unreadable.push(UnreadableBatch { offset, reason });
                // It may have been inflated to the limit before it failed.
                self.work += MAX_WORK;
                None
            });
            self.at = stopped_at.unwrap_or(match self.backwards {
                true => slice.offsets.start.max(edge),
                false => slice.offsets.end.min(edge),
            });
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.records.len() >= self.asked.limit || self.weight >= MAX_PAGE_BYTES
    }

    /// The first batch that ends after `from`, if it begins before `to`.
    fn first_batch(&mut self, from: Offset, to: Offset) -> Result<Option<Slice>, PartitionError> {
        let wanted = Wanted {
            from,
            to,
            max_bytes: 1,
            at_least_one: true,
            list_aborted: true,
            may_copy: true,
        };
        let slice = self.partition.read(wanted)?;
        self.work += READ_COST.max(slice.payload.size() as usize);
        Ok(Some(slice).filter(|it| it.payload.size() > 0))
    }

    /// A log is read only forwards, and compaction leaves gaps of any width. So this steps back
    /// ever further until it meets a batch, and then halves what lies between.
    fn last_batch_before(&mut self, to: Offset) -> Result<Option<Slice>, PartitionError> {
        let (mut low, mut high, mut stride, mut found) = (self.marks.start, to, 1_i64, None);
        while low < high {
            let back = if found.is_some() { (high - low) / 2 } else { stride };
            let probe = high + -back.clamp(1, high - low);
            match self.first_batch(probe, to)? {
                Some(slice) => (low, found) = (slice.offsets.end, Some(slice)),
                None => (high, stride) = (probe, stride.saturating_mul(2)),
            }
        }
        Ok(found)
    }

    fn fate(&self, header: &Header, slice: &Slice) -> Option<Transaction> {
        let producer = header.producer().filter(|_| header.is_transactional())?.id;
        let base = header.base_offset();
        let mut aborted = slice.aborted.iter().filter(|it| it.producer == producer);
        Some(if aborted.any(|it| (it.first..it.marker).contains(&base)) {
            Transaction::Aborted
        } else if base < self.marks.last_stable {
            Transaction::Committed
        } else {
            Transaction::Pending
        })
    }

    /// Takes the batch's records that lie ahead. Gives where it stopped, if the page filled first.
    fn take(
        &mut self,
        batch: &Batch,
        fate: Option<Transaction>,
        scratch: &mut Vec<u8>,
    ) -> Result<Option<Offset>, BatchError> {
        if batch.header.is_control() {
            return Ok(None);
        }
        let ahead = match self.backwards {
            true => self.marks.start..self.at,
            false => self.at..self.marks.high_watermark,
        };
        let records = batch.records(scratch, MAX_INFLATED)?;
        self.work += records.bytes_left();
        // One more than fits, which shows that the batch is not done with.
        let most = self.asked.limit - self.records.len() + 1;
        let mut nearest = VecDeque::<Record>::new();
        for record in records {
            let record = record?;
            if !ahead.contains(&record.offset) {
                continue;
            } else if self.backwards {
                nearest.push_front(record);
                nearest.truncate(most);
            } else if nearest.len() < most {
                nearest.push_back(record);
            }
        }
        for record in nearest {
            if self.is_full() {
                return Ok(Some(record.offset + i64::from(self.backwards)));
            }
            let shown = ShownRecord::of(&record, fate, self.asked.field_bytes);
            self.weight += shown.weight();
            self.records.push(shown);
        }
        Ok(None)
    }
}
