//! Reads all of a log that nothing else uses, and goes on past its damage.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::durability::Contents;
use super::error::{Damage, LogError};
use super::segment::{Segment, walk};
use super::state::Log;
use crate::protocol::{Batch, Batches, Header};
use crate::types::Offset;

pub enum Met<'a> {
    Batch(&'a Batch<'a>),
    Flaw(Flaw),
}

pub struct Flaw {
    pub damage: Arc<Damage>,
    /// Those that cannot be read because of it. None if that is not known.
    pub offsets: Option<Range<Offset>>,
}

impl Log {
    /// Visits, in order, the sound batches and the flaws from about offset `from` on.
    pub fn survey(
        &self,
        from: Offset,
        mut visit: impl FnMut(Met) -> ControlFlow<()>,
    ) -> Result<(), LogError> {
        let mut is_explained = false;
        for segment in self.expected_segments().iter().filter(|it| it.end().offset > from) {
            let flow = segment.survey(from, &mut |met| {
                is_explained |= matches!(met, Met::Flaw(_));
                visit(met)
            })?;
            if flow.is_break() {
                return Ok(());
            }
        }
        let stopped = self.state.lock().stopped.clone();
        if let Some(LogError::Damaged(damage)) = stopped.filter(|_| !is_explained) {
            let _is_last_anyway = visit(Met::Flaw(Flaw { damage, offsets: None }));
        }
        Ok(())
    }

    /// The bytes that a whole survey reads.
    pub fn expected_size(&self) -> u64 {
        self.expected_segments().iter().map(Segment::size).sum()
    }

    /// Recovery stops at the first file that is missing or short, and the snapshot knows the rest.
    pub(super) fn expected_segments(&self) -> Vec<Segment> {
        let (snapshot, state) = (self.snapshot.lock(), self.state.lock());
        if state.stopped.is_none() {
            return state.segments.clone();
        }
        let contents = snapshot.as_ref().and_then(|it| postcard::from_bytes(&it.bytes).ok());
        let outlines = contents.into_iter().flat_map(|it: Contents| it.segments);
        outlines.map(|outline| Segment::new(&self.store.files, &self.dir, outline)).collect()
    }
}

struct Survey<'a> {
    segment: &'a Segment,
    visit: &'a mut dyn FnMut(Met) -> ControlFlow<()>,
    flow: ControlFlow<()>,
    /// The end of the last sound batch.
    next: Offset,
    /// The first damage since then.
    damage: Option<Arc<Damage>>,
}

impl Segment {
    pub(super) fn survey(
        &self,
        from: Offset,
        visit: &mut dyn FnMut(Met) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, LogError> {
        // Without an index, it begins at the beginning.
        let mut number = self.find_block(|block| block.end > from).unwrap_or(0);
        let before = number.checked_sub(1).map(|it| self.block(it)).transpose()?;
        let (mut position, next) =
            before.map_or((0, self.id().base), |it| (it.end_position(), it.end));
        let flow = ControlFlow::Continue(());
        let (mut survey, mut buffer) =
            (Survey { segment: self, visit, flow, next, damage: None }, Vec::new());
        while number < self.block_count() && survey.flow.is_continue() {
            let block = match self.block(number) {
                Ok(block) => block,
                // The index is lost too, and the damage keeps it from being made again.
                Err(LogError::Damaged(damage)) => {
                    let known = self.outline.recent[0];
                    survey.salvage(position..known.position, known.end, damage)?;
                    number = self.outline.indexed;
                    continue;
                }
                Err(error) => return Err(error),
            };
            (number, position) = (number + 1, block.end_position());
            match self.read_block(&block, &mut buffer) {
                Ok(bytes) => Batches(bytes).flatten().for_each(|batch| survey.take(&batch)),
                Err(LogError::Damaged(damage)) => {
                    survey.salvage(block.position..position, block.end, damage)?
                }
                Err(error) => return Err(error),
            }
        }
        survey.reach(self.end().offset);
        Ok(survey.flow)
    }
}

impl Survey<'_> {
    fn take(&mut self, batch: &Batch) {
        self.reach(batch.header.base_offset());
        self.next = batch.header.end_offset();
        self.tell(Met::Batch(batch));
    }

    fn reach(&mut self, offset: Offset) {
        if let Some(damage) = self.damage.take() {
            self.tell(Met::Flaw(Flaw { damage, offsets: Some(self.next..offset) }));
        }
    }

    fn tell(&mut self, met: Met) {
        if self.flow.is_continue() {
            self.flow = (self.visit)(met);
        }
    }

    /// Takes the batches in damaged `bytes` that pass their own checksums, and lie before `end`.
    /// Only a bad batch's length leads past it: a search could take a record's value for a batch.
    fn salvage(
        &mut self,
        bytes: Range<u64>,
        end: Offset,
        damage: Arc<Damage>,
    ) -> Result<(), LogError> {
        let data = &self.segment.data;
        let (mut position, size) = (bytes.start, data.size()?.min(bytes.end));
        // If each passes, then an offset or an epoch has changed, and nothing says whose.
        let is_hopeless =
            position >= size || walk(data, position, size, |_, _| true)?.position == bytes.end;
        while position < size && !is_hopeless {
            let stop = walk(data, position, size, |at, batch| {
                let (base, after) = (batch.header.base_offset(), batch.header.end_offset());
                // A mirror's first batch may begin before its segment does.
                let fits = (base >= self.next || at == 0) && after > self.next && after <= end;
                if fits {
                    self.take(batch);
                }
                fits
            })?;
            let mut header = [0; Header::SIZE];
            position = stop.position;
            if position + header.len() as u64 > size {
                break;
            }
            self.damage.get_or_insert(Damage::at(data.path(), position, stop.reason()).into());
            data.read(&mut header, position)?;
            let Ok(header) = Header::parse(&header) else { break };
            position += header.size() as u64;
        }
        if position < bytes.end {
            let is_cut = (1..bytes.end).contains(&size);
            let cut = || Damage::at(data.path(), size, "the file is cut short").into();
            self.damage.get_or_insert(if is_cut { cut() } else { damage });
        }
        Ok(())
    }
}
