//! The journal: two files that take turns, each holding one generation of frames.
//!
//! A frame is one write and one sync. The files are overwritten rather than appended to, which
//! spares each sync the file system's own journal. A frame starts with its generation's tag, so
//! what an earlier generation left behind is never taken for one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::snapshot::Revision;
use crate::disk::{Disk, DiskError, Doing, File, if_present};
use crate::log::error::{Damage, StoreError};
use crate::log::segment::{SegmentId, room};
use crate::log::state::LogName;

/// The tag, the length of the records, and their checksum.
const FRAME_HEADER: usize = 16;

/// Frames start at multiples of this, which lets a search for one take strides.
const ALIGNMENT: usize = 8;

/// A file grows by this many zeros at a time.
const GROWTH: usize = 256 << 10;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Generation {
    number: u64,
    /// Random, so that no record's contents can pose as a frame.
    salt: u64,
}

impl Generation {
    /// A generation that shares no tag with any before it.
    pub fn fresh() -> Self {
        Self { number: 0, salt: uuid::Uuid::new_v4().as_u64_pair().1 }
    }

    pub fn next(self) -> Self {
        Self { number: self.number + 1, ..self }
    }

    fn tag(self) -> u64 {
        self.salt.wrapping_add(self.number)
    }

    fn path(self, dir: &Path) -> PathBuf {
        dir.join(format!("journal-{}", self.number % 2))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Entry {
    /// The payload belongs at this position of the segment.
    Bytes {
        segment: SegmentId,
        position: u64,
    },
    /// The segment's own file is synced up to this size.
    Synced {
        segment: SegmentId,
        size: u64,
    },
    /// The payload is a snapshot.
    Snapshot,
    Removed,
}

/// It is followed by its payload.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record<'a> {
    pub log: &'a str,
    pub revision: Revision,
    pub entry: Entry,
    payload_len: usize,
}

/// Records that are waiting to be written together.
pub struct Frame(Vec<u8>);

impl Default for Frame {
    fn default() -> Self {
        Self(vec![0; FRAME_HEADER])
    }
}

impl Frame {
    /// Adds a record whose payload `fill` writes. If that fails, nothing is added.
    pub fn push_with<E>(
        &mut self,
        (log, revision, entry): (&LogName, Revision, Entry),
        payload_len: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = self.0.len();
        let record = Record { log: &log.0, revision, entry, payload_len };
        postcard::to_io(&record, &mut self.0).expect("a vector takes any record");
        let payload = self.0.len();
        self.0.resize(payload + payload_len, 0);
        fill(&mut self.0[payload..]).inspect_err(|_| self.0.truncate(start))
    }

    pub fn push(&mut self, about: (&LogName, Revision, Entry), payload: &[u8]) {
        let Ok(()) = self.push_with(about, payload.len(), |room| {
            room.copy_from_slice(payload);
            Ok::<_, std::convert::Infallible>(())
        });
    }

    /// The bytes in its records.
    pub fn size(&self) -> usize {
        self.0.len() - FRAME_HEADER
    }
}

pub struct Journal {
    generation: Generation,
    /// This generation's file, then the other.
    files: [JournalFile; 2],
    position: u64,
}

struct JournalFile {
    path: PathBuf,
    file: Arc<dyn File>,
    size: u64,
}

impl Journal {
    /// Empties both files, so a checkpoint at `generation` must be durable already.
    pub fn start(disk: &dyn Disk, dir: &Path, generation: Generation) -> Result<Self, DiskError> {
        let open = |generation: Generation| {
            let path = generation.path(dir);
            let file = disk.open(&path, false).doing("open", &path)?;
            file.set_size(0).doing("empty", &path)?;
            Ok::<_, DiskError>(JournalFile { path, file, size: 0 })
        };
        let files = [open(generation)?, open(generation.next())?];
        Ok(Self { generation, files, position: 0 })
    }

    /// The bytes in this generation.
    pub fn used(&self) -> u64 {
        self.position
    }

    /// Begins the next generation. A checkpoint must have made the one before this needless.
    pub fn turn(&mut self) -> Generation {
        self.files.swap(0, 1);
        (self.generation, self.position) = (self.generation.next(), 0);
        self.generation
    }

    /// Writes and syncs a frame, and empties it. After a failed write it can be tried again.
    pub fn commit(&mut self, frame: &mut Frame) -> Result<(), DiskError> {
        let (mut header, records) = frame.0.split_at_mut(FRAME_HEADER);
        header.put_u64(self.generation.tag());
        header.put_u32(records.len().try_into().expect("frames are cut far below 4 GiB"));
        header.put_u32(crc32c::crc32c(records));

        let JournalFile { path, file, size } = &mut self.files[0];
        let end = self.position + frame.0.len().next_multiple_of(ALIGNMENT) as u64;
        let zeros = vec![0; if end > *size { GROWTH } else { 0 }];
        file.write_at(&frame.0, &zeros, self.position).doing("write", path)?;
        file.sync().syncing(path)?;
        *size = (*size).max(end + zeros.len() as u64);
        self.position = end;
        frame.0.truncate(FRAME_HEADER);
        Ok(())
    }
}

/// Makes both files before the first checkpoint, so that a missing one is always a fault. Says no
/// if they are there already and have been written to.
pub fn create_unused(disk: &dyn Disk, dir: &Path) -> Result<bool, DiskError> {
    let (generation, mut used) = (Generation::fresh(), 0);
    for path in [generation.path(dir), generation.next().path(dir)] {
        used += disk.open(&path, true).and_then(|file| file.size()).doing("create", &path)?;
    }
    disk.sync_dir(dir).map(|()| used == 0)
}

/// Visits, in order, every record of `first` and of the generation after it.
pub fn replay(
    disk: &dyn Disk,
    dir: &Path,
    first: Generation,
    mut visit: impl FnMut(&Record, &[u8]) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    for generation in [first, first.next()] {
        let path = generation.path(dir);
        let Some(file) = if_present(disk.open(&path, false)).doing("open", &path)? else {
            return Err(StoreError::Missing(path));
        };
        // A killed process may have left its last frame unsynced.
        file.sync().syncing(&path)?;
        let size = file.size().doing("read", &path)?;
        let mut reader = Reader { file, size, tag: generation.tag(), buffer: Vec::new() };
        let mut position = 0;
        while let Some(mut records) = reader.frame_at(position).doing("read", &path)? {
            let start = position;
            position += (FRAME_HEADER + records.len()).next_multiple_of(ALIGNMENT) as u64;
            while !records.is_empty() {
                let unreadable = || Damage::at(&path, start, "a record cannot be read");
                let (record, rest): (Record, _) =
                    postcard::take_from_bytes(records).map_err(|_| unreadable())?;
                records = rest;
                visit(&record, records.split_off(..record.payload_len).ok_or_else(unreadable)?)?;
            }
        }
        // A frame is written only after the one before it is synced.
        if reader.has_frame_after(position).doing("read", &path)? {
            Err(Damage::at(&path, position, "a bad frame has sound ones after it"))?;
        }
    }
    Ok(())
}

struct Reader {
    file: Arc<dyn File>,
    size: u64,
    tag: u64,
    buffer: Vec<u8>,
}

impl Reader {
    /// The records of the frame at `position`, if a sound one is there.
    fn frame_at(&mut self, position: u64) -> std::io::Result<Option<&[u8]>> {
        let Some(left) = self.size.checked_sub(position + FRAME_HEADER as u64) else {
            return Ok(None);
        };
        let mut header = [0; FRAME_HEADER];
        self.file.read_at(&mut header, position)?;
        let mut header = &header[..];
        let (tag, len, checksum) = (header.get_u64(), header.get_u32(), header.get_u32());
        // No frame is empty, and zeros would pass the checksum.
        if tag != self.tag || len == 0 || u64::from(len) > left {
            return Ok(None);
        }
        let records = room(&mut self.buffer, len as usize);
        self.file.read_at(records, position + FRAME_HEADER as u64)?;
        Ok((crc32c::crc32c(records) == checksum).then_some(records))
    }

    fn has_frame_after(&mut self, position: u64) -> std::io::Result<bool> {
        let (tag, mut buffer) = (self.tag.to_be_bytes(), Vec::new());
        for start in (position..self.size).step_by(GROWTH) {
            let chunk = room(&mut buffer, GROWTH.min((self.size - start) as usize));
            self.file.read_at(chunk, start)?;
            for (word, at) in chunk.as_chunks().0.iter().zip((start..).step_by(ALIGNMENT)) {
                if *word == tag && self.frame_at(at)?.is_some() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
