//! Walks a log's batches from disk, checked: for replay, time lookups and compaction.

use std::ops::{ControlFlow, Range};

use super::error::LogError;
use super::segment::Segment;
use super::state::Log;
use crate::protocol::{Batch, Batches, MAX_INFLATED};
use crate::types::{LeaderEpoch, Offset, Timestamp};

/// The record that a time lookup found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub epoch: Option<LeaderEpoch>,
}

/// What a visitor says after each batch.
pub type Visited<T> = Result<ControlFlow<T>, LogError>;

impl Log {
    /// Visits each batch that ends after `from`, until the visitor breaks or the log ends.
    /// It fails rather than go on from records that were cut to those that took their place.
    pub fn scan<T>(
        &self,
        mut from: Offset,
        mut visit: impl FnMut(&Batch) -> Visited<T>,
    ) -> Result<Option<T>, LogError> {
        let era = self.serving()?.era;
        loop {
            let state = self.serving()?;
            if state.era != era {
                return Err(LogError::OutOfRange(from));
            }
            let Some(segment) = state.segment_holding(from).cloned() else { return Ok(None) };
            drop(state);
            if let Some(found) =
                self.scan_segment(&segment, from, Timestamp(i64::MIN), &mut visit)?
            {
                return Ok(Some(found));
            }
            from = segment.end().offset;
        }
    }

    /// The first record whose time is `time` or later.
    pub fn find_time(&self, time: Timestamp) -> Result<Option<Found>, LogError> {
        let mut from = self.bounds()?.start;
        let mut scratch = Vec::new();
        loop {
            let later = |it: &&Segment| it.end().offset > from && it.max_timestamp() >= time;
            let Some(segment) = self.serving()?.segments.iter().find(later).cloned() else {
                return Ok(None);
            };
            let found = self.scan_segment(&segment, from, time, |batch| {
                if batch.header.max_timestamp() < time {
                    return Ok(ControlFlow::Continue(()));
                }
                for record in batch.records(&mut scratch, MAX_INFLATED)? {
                    let record = record?;
                    if record.timestamp >= time && record.offset >= from {
                        let (offset, timestamp) = (record.offset, record.timestamp);
                        let epoch = batch.header.leader_epoch();
                        return Ok(ControlFlow::Break(Found { offset, timestamp, epoch }));
                    }
                }
                Ok(ControlFlow::Continue(()))
            })?;
            if found.is_some() {
                return Ok(found);
            }
            from = segment.end().offset;
        }
    }

    /// The first record with the latest time among those before `end` (KIP-734).
    pub fn find_latest_time(&self, end: Offset) -> Result<Option<Found>, LogError> {
        let state = self.serving()?;
        let start = state.ledger.start;
        let whole = state.segments.iter().take_while(|segment| segment.end().offset <= end);
        let mut indexed = whole.map(Segment::max_timestamp).fold(Timestamp::NONE, Timestamp::max);
        let partial = state.segment_holding(end).cloned();
        drop(state);
        let mut rest = end;
        if let Some(segment) = partial {
            rest = segment.id().base;
            let blocks = segment.find_block(|block| block.end > end);
            let last = blocks.and_then(|n| n.checked_sub(1).map(|n| segment.block(n)).transpose());
            if let Some(block) = last.map_err(|error| self.suffer_in(&segment, error))? {
                (indexed, rest) = (indexed.max(block.max_timestamp), block.end);
            }
        }
        let find = |time: Timestamp| match time {
            Timestamp::NONE => Ok(None),
            time => self.find_time(time).map(|found| found.filter(|it| it.offset < end)),
        };
        match find(indexed.max(self.latest_time_in(rest.max(start)..end)?))? {
            // That record lies before the log's start, and the index cannot say which comes second.
            None if indexed > Timestamp::NONE => find(self.latest_time_in(start..end)?),
            found => Ok(found),
        }
    }

    fn latest_time_in(&self, range: Range<Offset>) -> Result<Timestamp, LogError> {
        let (mut scratch, mut latest) = (Vec::new(), Timestamp::NONE);
        self.scan(range.start, |batch| {
            if batch.header.base_offset() >= range.end {
                return Ok(ControlFlow::Break(()));
            }
            if batch.header.max_timestamp() > latest {
                let records = batch.records(&mut scratch, MAX_INFLATED)?.flatten();
                let times = records.filter(|it| range.contains(&it.offset)).map(|it| it.timestamp);
                latest = times.fold(latest, Timestamp::max);
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(latest)
    }

    /// Visits the batches that end after `from`, from the first block that reaches `time`.
    pub(super) fn scan_segment<T>(
        &self,
        segment: &Segment,
        from: Offset,
        time: Timestamp,
        mut visit: impl FnMut(&Batch) -> Visited<T>,
    ) -> Result<Option<T>, LogError> {
        let mut scan = || {
            let mut buffer = Vec::new();
            let first = segment.find_block(|it| it.end > from && it.max_timestamp >= time)?;
            for number in first..segment.block_count() {
                drop(self.serving()?);
                for batch in Batches(segment.read_block(&segment.block(number)?, &mut buffer)?) {
                    let batch = batch?;
                    if batch.header.end_offset() > from
                        && let ControlFlow::Break(found) = visit(&batch)?
                    {
                        return Ok(Some(found));
                    }
                }
            }
            Ok(None)
        };
        scan().map_err(|error| self.suffer_in(segment, error))
    }
}
