//! Works out what a log was before its last batches came, without holding its lock.
//!
//! The ledger remembers enough to undo an uncommitted tail, so as a rule only the block with the
//! cut is read. A deeper cut reads back as far as the producers and transactions in it reach.

use std::ops::ControlFlow;

use super::error::LogError;
use super::index::Block;
use super::ledger::{Ledger, Recall, Transactions};
use super::segment::{Era, Segment};
use super::state::{Log, State};
use crate::protocol::{Batch, Batches};
use crate::types::{Offset, Timestamp};

/// A copy of a log's state. It keeps the segments' files from being removed.
pub struct View {
    era: Era,
    ledger: Ledger,
    segments: Vec<Segment>,
}

/// What is left after a truncation.
pub struct Rewound {
    last: Option<LastBlock>,
    ledger: Ledger,
}

struct LastBlock {
    segment: usize,
    number: usize,
    block: Block,
}

impl State {
    pub(super) fn view(&self) -> View {
        View { era: self.era, ledger: self.ledger.clone(), segments: self.segments.clone() }
    }
}

impl View {
    /// Whether the log still has the same records, in the same files.
    pub(super) fn is_current(&self, state: &State) -> bool {
        (self.era, self.ledger.start, self.ledger.end)
            == (state.era, state.ledger.start, state.ledger.end)
            && self.segments.iter().map(Segment::id).eq(state.segments.iter().map(Segment::id))
    }
}

impl Rewound {
    pub(super) fn apply(self, state: &mut State) {
        state.drop_segments_from(self.last.as_ref().map_or(0, |last| last.segment + 1));
        if let Some(LastBlock { segment, number, block }) = self.last {
            state.segments[segment].end_with(number, block);
        }
        state.ledger.go_back_to(self.ledger);
    }
}

impl Log {
    pub(super) fn rewind(&self, view: &View, end: Offset) -> Result<Rewound, LogError> {
        let start = view.ledger.start;
        let last = if end > start { self.last_block(&view.segments, end)? } else { None };
        let last = last.filter(|last| last.block.end > start);
        let end = last.as_ref().map_or(start.min(end), |last| last.block.end);

        let mut ledger = view.ledger.clone();
        let mut recall = ledger.producers.recall(end);
        // An empty log tells nothing of its producers, so those that memory cannot mend start anew.
        if last.is_some() {
            self.read_back(&view.segments, &mut recall)?;
        }
        let replayed = match ledger.transactions.replay_from(end) {
            Some(from) => self.replay(&view.segments, from.max(start), end)?,
            None => Transactions::default(),
        };
        ledger.truncate(end, recall, replayed);
        Ok(Rewound { last, ledger })
    }

    /// The log's last block, once the batches that end after `end` are gone.
    fn last_block(&self, segments: &[Segment], end: Offset) -> Result<Option<LastBlock>, LogError> {
        let begun = segments.iter().enumerate().rev().filter(|(_, it)| it.id().base < end);
        for (place, segment) in begun {
            let found = segment.last_block_up_to(end).map_err(|it| self.suffer_in(segment, it))?;
            if let Some((number, block)) = found {
                return Ok(Some(LastBlock { segment: place, number, block }));
            }
        }
        Ok(None)
    }

    /// Shows `recall` the log's batches, latest first, for as long as it wants more.
    fn read_back(&self, segments: &[Segment], recall: &mut Recall) -> Result<(), LogError> {
        let Some(before) = recall.known_from() else { return Ok(()) };
        let mut buffer = Vec::new();
        for segment in segments.iter().rev().filter(|segment| segment.id().base < before) {
            let mut read = || {
                let first = segment.find_block(|block| block.end >= before)?;
                for number in (0..segment.block_count().min(first + 1)).rev() {
                    let block = segment.block(number)?;
                    if !recall.wants_any_before(block.end) {
                        return Ok(ControlFlow::Break(()));
                    }
                    let batches = Batches(segment.read_block(&block, &mut buffer)?);
                    let batches = batches.collect::<Result<Vec<_>, _>>()?;
                    batches.iter().rev().for_each(|batch| recall.note(&batch.header));
                }
                Ok(ControlFlow::Continue(()))
            };
            if read().map_err(|error| self.suffer_in(segment, error))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The transactions as the batches in `from..to` alone would leave them.
    fn replay(
        &self,
        segments: &[Segment],
        from: Offset,
        to: Offset,
    ) -> Result<Transactions, LogError> {
        let mut transactions = Transactions::default();
        let mut note = |batch: &Batch| {
            if batch.header.end_offset() > to {
                return Ok(ControlFlow::Break(()));
            }
            if let Some(producer) = batch.header.producer() {
                transactions.note(producer.id, batch);
            }
            Ok(ControlFlow::Continue(()))
        };
        for segment in segments.iter().filter(|it| from.max(it.id().base) < to.min(it.end().offset))
        {
            self.scan_segment(segment, from, Timestamp(i64::MIN), &mut note)?;
        }
        Ok(transactions)
    }
}
