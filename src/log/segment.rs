//! One file of batches, with its index.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::error::LogError;
use super::files::{Handle, OpenFiles};
use super::index::{self, Block};
use crate::disk::DiskError;
use crate::protocol::{Batch, BatchError, Batches, Header};
use crate::types::{Offset, Timestamp};

/// How much of a file is read at a time when no index says where its batches lie.
const READ_AHEAD: usize = 256 << 10;

/// Counts a log's cuts. Only a segment of the log's present era is appended to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Era(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SegmentId {
    /// The log's end when the segment was begun. So each segment names the one before it.
    pub base: Offset,
    pub era: Era,
    /// Zero as appended. Compaction's output gets a new one, so that it can lie beside its input.
    pub rewrite: u64,
}

impl SegmentId {
    pub fn appended(base: Offset, era: Era) -> Self {
        Self { base, era, rewrite: 0 }
    }

    pub fn file_name(&self, extension: &str) -> String {
        let part =
            |sign, number| if number > 0 { format!("{sign}{number}") } else { String::new() };
        let (era, rewrite) = (part('_', self.era.0), part('-', self.rewrite));
        format!("{:020}{era}{rewrite}.{extension}", self.base.0)
    }

    /// The segment that a file belongs to, if it belongs to one.
    pub fn of_file(name: &str) -> Option<Self> {
        let stem = name.strip_suffix(".log").or(name.strip_suffix(".index"))?;
        let (stem, rewrite) = stem.split_once('-').unwrap_or((stem, "0"));
        let (base, era) = stem.split_once('_').unwrap_or((stem, "0"));
        let (base, era) = (Offset(base.parse().ok()?), Era(era.parse().ok()?));
        Some(Self { base, era, rewrite: rewrite.parse().ok()? })
    }
}

/// A place between two batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    pub position: u64,
    pub offset: Offset,
}

/// What a snapshot keeps of a segment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    pub id: SegmentId,
    /// The first batch's time, or the clock's if it had none.
    pub begun: Timestamp,
    /// The clock's time at the last append.
    pub written: Timestamp,
    /// How many blocks the index file holds.
    pub indexed: usize,
    /// The blocks after those. The segment's last is always here, since it may yet grow.
    pub recent: Vec<Block>,
}

#[derive(Clone, Debug)]
pub struct Segment {
    pub outline: Outline,
    pub data: Arc<Handle>,
    pub index: Arc<Handle>,
    /// What lies after this was appended moments ago, and is in the page cache as it was written.
    pub fresh: Mark,
    /// The file is synced up to here.
    pub flushed: Mark,
    /// The journal or a snapshot vouches for the bytes up to here.
    pub covered: Mark,
}

impl Segment {
    /// A segment that is synced as far as its outline goes.
    pub fn new(files: &Arc<OpenFiles>, dir: &Path, outline: Outline) -> Self {
        let handle = |extension| files.handle(dir.join(outline.id.file_name(extension)));
        let (data, index, end) = (handle("log"), handle("index"), outline.end());
        Self { outline, data, index, fresh: end, flushed: end, covered: end }
    }

    pub fn empty(files: &Arc<OpenFiles>, dir: &Path, id: SegmentId) -> Self {
        let (begun, written) = (Timestamp::NONE, Timestamp::NONE);
        Self::new(files, dir, Outline { id, begun, written, indexed: 0, recent: Vec::new() })
    }

    pub fn id(&self) -> SegmentId {
        self.outline.id
    }

    pub fn end(&self) -> Mark {
        self.outline.end()
    }

    pub fn size(&self) -> u64 {
        self.end().position
    }

    pub fn max_timestamp(&self) -> Timestamp {
        self.outline.recent.last().map_or(Timestamp::NONE, |block| block.max_timestamp)
    }

    /// The time that retention and compaction count the segment's age from.
    pub fn latest(&self) -> Timestamp {
        self.max_timestamp().or(self.outline.written)
    }

    /// Accounts for a batch that was written at the end of the file.
    pub fn note(&mut self, header: &Header, now: Timestamp) {
        if self.size() == 0 {
            self.outline.begun = header.max_timestamp().or(now);
        }
        self.outline.written = now;
        Block::extend(&mut self.outline.recent, header);
    }

    pub fn block_count(&self) -> usize {
        self.outline.indexed + self.outline.recent.len()
    }

    pub fn block(&self, number: usize) -> Result<Block, LogError> {
        match self.known_block(number)? {
            Some(block) => Ok(block),
            None => Ok(self.rebuild_index()?[number]),
        }
    }

    /// None if the index does not have it.
    pub fn known_block(&self, number: usize) -> Result<Option<Block>, LogError> {
        match number.checked_sub(self.outline.indexed) {
            Some(recent) => Ok(Some(self.outline.recent[recent])),
            None => index::read(&self.index, number),
        }
    }

    /// The number of the first block that `reaches`, which must hold for all later ones too.
    pub fn find_block(&self, reaches: impl Fn(&Block) -> bool) -> Result<usize, LogError> {
        let Outline { indexed, recent, .. } = &self.outline;
        let (mut low, mut high) = match recent.partition_point(|block| !reaches(block)) {
            0 => (0, *indexed),
            passed => return Ok(indexed + passed),
        };
        while low < high {
            let middle = low.midpoint(high);
            if reaches(&self.block(middle)?) { high = middle } else { low = middle + 1 }
        }
        Ok(low)
    }

    /// Reads a block into `buffer`, and proves that every byte of it is as it was written.
    pub fn read_block<'a>(
        &self,
        block: &Block,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8], LogError> {
        let bytes = room(buffer, block.len as usize);
        self.data.read(bytes, block.position)?;
        self.check_block(block, bytes)?;
        Ok(bytes)
    }

    pub fn check_block(&self, block: &Block, bytes: &[u8]) -> Result<(), LogError> {
        let (mut at, mut crc) = (0, block.crc_before);
        while at < bytes.len() {
            let batch = Batch::parse(&bytes[at..])
                .and_then(|batch| batch.verify().map(|()| batch))
                .map_err(|error| self.data.damage(block.position + at as u64, error))?;
            crc = batch.header.extend_crc(crc);
            at += batch.header.size();
        }
        if crc != block.crc_after {
            return Err(self.data.damage(block.position, changed_headers(block.len)));
        }
        Ok(())
    }

    /// The last block and its number, were the batches that end after `end` not there.
    pub fn last_block_up_to(&self, end: Offset) -> Result<Option<(usize, Block)>, LogError> {
        let whole = self.find_block(|block| block.end > end)?;
        let mut blocks = Vec::from_iter(whole.checked_sub(1).map(|it| self.block(it)).transpose()?);
        if whole < self.block_count() && blocks.last().is_none_or(|last| last.end < end) {
            for batch in Batches(self.read_block(&self.block(whole)?, &mut Vec::new())?) {
                let header = batch?.header;
                if header.end_offset() <= end {
                    Block::extend(&mut blocks, &header);
                }
            }
        }
        Ok(blocks.pop().map(|last| (whole.saturating_sub(1) + blocks.len(), last)))
    }

    /// Makes this block the last. The files keep what came after it, for those who are reading.
    pub fn end_with(&mut self, number: usize, block: Block) {
        let Outline { indexed, recent, .. } = &mut self.outline;
        *indexed = number.min(*indexed);
        recent.truncate(number - *indexed);
        recent.push(block);
        let end = self.end();
        for mark in [&mut self.fresh, &mut self.flushed, &mut self.covered] {
            *mark = end.min(*mark);
        }
    }

    fn rebuild_index(&self) -> Result<Vec<Block>, LogError> {
        tracing::warn!("rebuilding the index {}", self.index.path().display());
        let Block { position: size, crc_before, .. } = self.outline.recent[0];
        let mut blocks: Vec<Block> = Vec::new();
        let stop = walk(&self.data, 0, size, |_, batch| {
            Block::extend(&mut blocks, &batch.header);
            true
        })?;
        if stop.position < size || blocks.len() != self.outline.indexed {
            return Err(self.data.damage(stop.position, stop.reason()));
        }
        if blocks.last().is_some_and(|last| last.crc_after != crc_before) {
            return Err(self.data.damage(0, changed_headers(size)));
        }
        index::write(&self.index, 0, &blocks)?;
        Ok(blocks)
    }

    pub fn remove_files(&self) -> Result<(), DiskError> {
        self.data.remove().and(self.index.remove())
    }
}

impl Outline {
    pub fn end(&self) -> Mark {
        match self.recent.last() {
            Some(block) => Mark { position: block.end_position(), offset: block.end },
            None => Mark { position: 0, offset: self.id.base },
        }
    }

    /// Takes out the blocks that will not change again, which belong in the index file.
    pub fn take_closed_blocks(&mut self) -> Vec<Block> {
        let open = self.recent.split_off(self.recent.len().saturating_sub(1));
        self.indexed += self.recent.len();
        std::mem::replace(&mut self.recent, open)
    }
}

fn changed_headers(len: u64) -> String {
    format!("a batch's offset or epoch has changed in the next {len} bytes")
}

/// How many of the leading pieces go into one segment of `limit` bytes: at least the first.
pub fn how_many_fit(sizes: impl Iterator<Item = u64>, limit: u64) -> usize {
    let mut total = 0;
    let fitting = sizes.take_while(|size| {
        total += size;
        total <= limit
    });
    fitting.count().max(1)
}

/// The first `len` bytes of a buffer that only grows, so that it is seldom zeroed.
pub fn room(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        *buffer = vec![0; len];
    }
    &mut buffer[..len]
}

/// Where a walk ended.
pub struct Stop {
    pub position: u64,
    /// What is wrong there, if it was not the visitor that stopped.
    fault: Option<BatchError>,
}

impl Stop {
    pub fn reason(&self) -> String {
        self.fault.map_or("the batch is out of place".into(), |fault| fault.to_string())
    }
}

/// Visits each sound batch from `position` to `size`, for as long as `visit` says to go on.
pub fn walk(
    data: &Arc<Handle>,
    mut position: u64,
    size: u64,
    mut visit: impl FnMut(u64, &Batch) -> bool,
) -> Result<Stop, LogError> {
    let mut buffer = Vec::new();
    let mut wanted = READ_AHEAD;
    loop {
        let (start, left) = (position, (size - position) as usize);
        let bytes = room(&mut buffer, wanted.min(left));
        data.read(bytes, start)?;
        for batch in Batches(bytes) {
            match batch.and_then(|batch| batch.verify().map(|()| batch)) {
                Ok(batch) if visit(position, &batch) => position += batch.header.size() as u64,
                other => return Ok(Stop { position, fault: other.err() }),
            }
        }
        wanted = match Header::parse(bytes) {
            _ if position > start => READ_AHEAD,
            Ok(header) if header.size() <= left => header.size(),
            _ => return Ok(Stop { position, fault: Some(BatchError::Truncated) }),
        };
    }
}
