//! Finding the bytes that answer a fetch.
//!
//! What was appended since the log's last snapshot is *fresh*: it is in the page cache as it was
//! written, so a network thread may locate it and send it unread. Anything older is read and
//! checked on a blocking thread first. That keeps damage from being served without making start-up
//! read every segment, and brings the bytes into the page cache for `sendfile`.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::error::LogError;
use super::files::Handle;
use super::index::{BLOCK_BYTES, Block};
use super::ledger::Aborted;
use super::segment::{Segment, room};
use super::state::{Log, State};
use crate::disk::{DiskError, File};
use crate::protocol::Header;
use crate::types::Offset;

/// Up to this size a copy is cheaper than a `sendfile` of its own.
const COPY_LIMIT: u64 = 8 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub from: Offset,
    /// No batch that begins at or after this is returned.
    pub to: Offset,
    pub max_bytes: u64,
    /// Return the first batch even if it is larger than `max_bytes`.
    pub at_least_one: bool,
    pub list_aborted: bool,
    /// Whether a small result may take memory rather than stay in its file.
    pub may_copy: bool,
}

/// Whole batches from one segment.
#[derive(Debug, Default)]
pub struct Slice {
    pub payload: Payload,
    /// From the first batch's beginning to the last one's end.
    pub offsets: Range<Offset>,
    /// Whether more was there that did not fit, or that lies in the next segment.
    pub cut_short: bool,
    pub aborted: Vec<Aborted>,
}

#[derive(Clone, Debug)]
pub enum Payload {
    Copied(Bytes),
    /// It holds no descriptor, but keeps retention and compaction from removing the file.
    InFile {
        file: SegmentFile,
        position: u64,
        len: u64,
    },
}

#[derive(Clone, Debug)]
pub struct SegmentFile(Arc<Handle>);

impl SegmentFile {
    pub fn open(&self) -> Result<Arc<dyn File>, DiskError> {
        self.0.open()
    }
}

impl Default for Payload {
    fn default() -> Self {
        Self::Copied(Bytes::new())
    }
}

impl Payload {
    pub fn size(&self) -> u64 {
        match self {
            Self::Copied(bytes) => bytes.len() as u64,
            Self::InFile { len, .. } => *len,
        }
    }

    /// Blocks.
    pub fn load(self) -> Result<Bytes, LogError> {
        match self {
            Self::Copied(bytes) => Ok(bytes),
            Self::InFile { file, position, len } => {
                let mut bytes = vec![0; len as usize];
                file.0.read(&mut bytes, position)?;
                Ok(bytes.into())
            }
        }
    }
}

impl Log {
    /// Reads without waiting for the disk. None means that only [`Log::read`] can answer.
    pub fn read_fresh(&self, wanted: Wanted) -> Result<Option<Slice>, LogError> {
        let state = self.serving()?;
        let Some(segment) = state.segment_for(wanted)? else { return Ok(Some(Slice::default())) };
        if wanted.from < segment.fresh.offset {
            return Ok(None);
        }
        // Whatever goes wrong here is met again, and dealt with, on the checked path.
        let found = Selection::new(segment, wanted).fresh().ok();
        Ok(found.map(|slice| state.with_aborted(slice, wanted)))
    }

    /// Reads from disk, and checks every byte that it returns.
    pub fn read(&self, wanted: Wanted) -> Result<Slice, LogError> {
        loop {
            let state = self.serving()?;
            let Some(segment) = state.segment_for(wanted)?.cloned() else {
                return Ok(Slice::default());
            };
            let era = state.era;
            drop(state);
            let read = Selection::new(&segment, wanted).checked();
            let read = read.map_err(|error| self.suffer_in(&segment, error));
            // The aborted transactions must be those of the bytes that were read.
            let state = self.serving()?;
            let same = state.segment_for(wanted)?.is_some_and(|still| still.id() == segment.id());
            if same && state.era == era {
                return read.map(|slice| state.with_aborted(slice, wanted));
            }
        }
    }
}

impl State {
    fn segment_for(&self, wanted: Wanted) -> Result<Option<&Segment>, LogError> {
        if !(self.ledger.start..=self.ledger.end).contains(&wanted.from) {
            return Err(LogError::OutOfRange(wanted.from));
        }
        Ok(self.segment_holding(wanted.from).filter(|_| wanted.from < wanted.to))
    }

    /// The first segment with a batch that ends after `offset`.
    pub(super) fn segment_holding(&self, offset: Offset) -> Option<&Segment> {
        let passed = self.segments.partition_point(|segment| segment.end().offset <= offset);
        self.segments.get(passed).filter(|segment| segment.size() > 0)
    }

    fn with_aborted(&self, mut slice: Slice, wanted: Wanted) -> Slice {
        if wanted.list_aborted && slice.payload.size() > 0 {
            slice.aborted = self.ledger.transactions.aborted_in(wanted.from, slice.offsets.end);
        }
        slice
    }
}

/// Gathers consecutive batches of a segment for as long as they are wanted.
struct Selection<'a> {
    segment: &'a Segment,
    wanted: Wanted,
    position: u64,
    len: u64,
    base: Offset,
    end: Offset,
    /// The bytes last read, and where they came from.
    buffer: Vec<u8>,
    buffered: Range<u64>,
}

impl<'a> Selection<'a> {
    fn new(segment: &'a Segment, wanted: Wanted) -> Self {
        let (end, buffer) = (wanted.from, Vec::new());
        Self { segment, wanted, position: 0, len: 0, base: end, end, buffer, buffered: 0..0 }
    }

    /// Reads headers alone, and only in the blocks at the two ends.
    fn fresh(mut self) -> Result<Slice, LogError> {
        let recent = &self.segment.outline.recent;
        for block in &recent[recent.partition_point(|block| block.end <= self.wanted.from)..] {
            if self.len > 0 && self.takes_whole(block) {
                (self.len, self.end) = (self.len + block.len, block.end);
                continue;
            }
            let start = block.position.max(self.segment.fresh.position);
            let headers_end = block.position + BLOCK_BYTES + Header::SIZE as u64;
            self.buffered = start..block.end_position().min(headers_end);
            let bytes = room(&mut self.buffer, (self.buffered.end - start) as usize);
            self.segment.data.read(bytes, start)?;
            if !self.take_buffered(block)? {
                break;
            }
        }
        self.finish()
    }

    fn checked(mut self) -> Result<Slice, LogError> {
        let first = self.segment.find_block(|block| block.end > self.wanted.from)?;
        for number in first..self.segment.block_count() {
            let block = self.segment.block(number)?;
            let may_refuse = self.len > 0 || !self.wanted.at_least_one;
            if may_refuse && !self.takes_whole(&block) && !self.takes_first_of(&block)? {
                break;
            }
            self.segment.read_block(&block, &mut self.buffer)?;
            self.buffered = block.position..block.end_position();
            if !self.take_buffered(&block)? {
                break;
            }
        }
        self.finish()
    }

    fn takes_whole(&self, block: &Block) -> bool {
        block.end <= self.wanted.to && self.len + block.len <= self.wanted.max_bytes
    }

    /// A block is one large batch as often as not, and not worth reading if that does not fit.
    fn takes_first_of(&self, block: &Block) -> Result<bool, LogError> {
        let mut bytes = [0; Header::SIZE];
        self.segment.data.read(&mut bytes, block.position)?;
        let too_large = |header: Header| {
            header.end_offset() > self.wanted.from
                && self.len + header.size() as u64 > self.wanted.max_bytes
        };
        Ok(!Header::parse(&bytes).is_ok_and(too_large))
    }

    /// Takes the wanted batches of a block whose headers are buffered. Says whether to go on.
    fn take_buffered(&mut self, block: &Block) -> Result<bool, LogError> {
        let bytes = &self.buffer[..(self.buffered.end - self.buffered.start) as usize];
        let mut position = self.buffered.start;
        while position < block.end_position() {
            let rest = bytes.get((position - self.buffered.start) as usize..);
            let header = Header::parse(rest.unwrap_or_default())?;
            let size = header.size() as u64;
            if header.end_offset() > self.wanted.from {
                let first = self.len == 0;
                let fits = self.len + size <= self.wanted.max_bytes;
                if header.base_offset() >= self.wanted.to {
                    self.end = self.wanted.to;
                    return Ok(false);
                } else if !(fits || first && self.wanted.at_least_one) {
                    return Ok(false);
                } else if first {
                    (self.position, self.base) = (position, header.base_offset());
                }
                (self.len, self.end) = (self.len + size, header.end_offset());
            }
            position += size;
        }
        Ok(self.end < self.wanted.to)
    }

    fn finish(self) -> Result<Slice, LogError> {
        let Self { position, len, buffered, .. } = self;
        let payload = if len == 0 {
            Payload::default()
        } else if len > COPY_LIMIT || !self.wanted.may_copy {
            Payload::InFile { file: SegmentFile(self.segment.data.clone()), position, len }
        } else if buffered.start <= position && position + len <= buffered.end {
            let bytes = &self.buffer[(position - buffered.start) as usize..][..len as usize];
            Payload::Copied(Bytes::copy_from_slice(bytes))
        } else {
            let mut bytes = vec![0; len as usize];
            self.segment.data.read(&mut bytes, position)?;
            Payload::Copied(bytes.into())
        };
        let (cut_short, offsets) = (self.end < self.wanted.to, self.base..self.end);
        Ok(Slice { payload, offsets, cut_short, aborted: Vec::new() })
    }
}
