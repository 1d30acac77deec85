//! Reads all of a log that nothing else uses, and goes on past its damage.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::durability::Contents;
use super::error::{Damage, LogError};
use super::files::Handle;
use super::index::Block;
use super::segment::{Mark, Segment, walk};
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
        let end_of = |block: Block| Mark { position: block.end_position(), offset: block.end };
        let mut reached = before.map_or(Mark { position: 0, offset: self.id().base }, end_of);
        let (flow, next) = (ControlFlow::Continue(()), reached.offset);
        let (mut survey, mut buffer) =
            (Survey { segment: self, visit, flow, next, damage: None }, Vec::new());
        while number < self.block_count() && survey.flow.is_continue() {
            let block = match self.block(number) {
                Ok(block) => block,
                // The index is lost too, and the damage keeps it from being made again.
                Err(LogError::Damaged(damage)) => {
                    let position = self.outline.recent[0].position;
                    survey.salvage(reached, position, None, damage)?;
                    // Nothing says at which offset the next block begins.
                    (number, reached) =
                        (self.outline.indexed, Mark { position, offset: Offset(i64::MIN) });
                    continue;
                }
                Err(error) => return Err(error),
            };
            match self.read_block(&block, &mut buffer) {
                Ok(bytes) => Batches(bytes).flatten().for_each(|batch| survey.take(&batch)),
                Err(LogError::Damaged(damage)) => {
                    survey.salvage(reached, block.end_position(), Some(block), damage)?;
                }
                Err(error) => return Err(error),
            }
            (number, reached) = (number + 1, end_of(block));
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

    /// Takes the batches of a damaged stretch that pass their own checksums, and whose offsets are
    /// certain: by its `block`'s checksum, or else by following on from the stretch's beginning without a gap.
    /// Only a bad batch's length leads past it, since a search could take a record's value for one.
    fn salvage(
        &mut self,
        from: Mark,
        to: u64,
        block: Option<Block>,
        damage: Arc<Damage>,
    ) -> Result<(), LogError> {
        let data = &self.segment.data;
        let (mut position, mut next, size) = (from.position, from.offset, data.size()?.min(to));
        let has_sound_headers = match block {
            Some(it) => crc_of_headers(data, position..size, it.crc_before)? == Some(it.crc_after),
            None => false,
        };
        // If no batch is at fault, then an offset or an epoch has changed, and nothing says whose.
        let is_hopeless =
            position >= size || walk(data, position, size, |_, _| true)?.position == to;
        while position < size && !is_hopeless {
            let stop = walk(data, position, size, |_, batch| {
                let is_certain = has_sound_headers || batch.header.base_offset() == next;
                if is_certain {
                    next = batch.header.end_offset();
                    self.take(batch);
                }
                is_certain
            })?;
            position = stop.position;
            let Some(header) = header_at(data, position..size)? else { break };
            self.damage.get_or_insert(Damage::at(data.path(), position, stop.reason()).into());
            if !has_sound_headers {
                break;
            }
            position += header.size() as u64;
        }
        if position < to {
            let is_cut = (1..to).contains(&size);
            let cut = || Damage::at(data.path(), size, "the file is cut short").into();
            self.damage.get_or_insert(if is_cut { cut() } else { damage });
        }
        Ok(())
    }
}

fn header_at(data: &Arc<Handle>, bytes: Range<u64>) -> Result<Option<Header>, LogError> {
    let mut header = [0; Header::SIZE];
    if bytes.start + header.len() as u64 > bytes.end {
        return Ok(None);
    }
    data.read(&mut header, bytes.start)?;
    Ok(Header::parse(&header).ok())
}

/// As the index has it. None unless the batches' lengths lead to the end of `bytes`.
fn crc_of_headers(
    data: &Arc<Handle>,
    mut bytes: Range<u64>,
    mut crc: u32,
) -> Result<Option<u32>, LogError> {
    while let Some(header) = header_at(data, bytes.clone())? {
        crc = header.extend_crc(crc);
        bytes.start += header.size() as u64;
    }
    Ok((bytes.start == bytes.end).then_some(crc))
}
