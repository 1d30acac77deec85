//! Writes a segment that is to take the place of others.

use super::error::LogError;
use super::index;
use super::segment::{Segment, SegmentId};
use super::state::Log;
use crate::disk::{DiskError, Doing};
use crate::protocol::Batch;
use crate::types::Timestamp;

/// Output is written in pieces of this size.
const WRITE_BYTES: usize = 256 << 10;

pub struct Rewrite {
    segment: Segment,
    pending: Vec<u8>,
}

impl Rewrite {
    /// `written` is when the batch was first stored.
    pub fn push(&mut self, batch: &Batch, written: Timestamp) -> Result<(), DiskError> {
        self.pending.extend_from_slice(batch.header.as_bytes());
        self.pending.extend_from_slice(batch.body);
        self.segment.note(&batch.header, written);
        if self.pending.len() >= WRITE_BYTES { self.write() } else { Ok(()) }
    }

    fn write(&mut self) -> Result<(), DiskError> {
        let (data, position) =
            (&self.segment.data, self.segment.size() - self.pending.len() as u64);
        data.open_or_create()?
            .write_at(&self.pending, &[], position)
            .doing("write", data.path())?;
        self.pending.clear();
        Ok(())
    }

    fn finish(&mut self, log: &Log) -> Result<(), DiskError> {
        self.write()?;
        let segment = &mut self.segment;
        segment.data.open()?.sync().syncing(segment.data.path())?;
        index::write(&segment.index, 0, &segment.outline.take_closed_blocks())?;
        log.store.disk.sync_dir(&log.dir)?;
        let end = segment.end();
        (segment.fresh, segment.flushed, segment.covered) = (end, end, end);
        Ok(())
    }
}

impl Log {
    /// A synced and indexed segment of what `fill` pushes, which begins where `first` does. It is
    /// not part of the log yet.
    pub(super) fn write_anew(
        &self,
        first: &Segment,
        fill: impl FnOnce(&mut Rewrite) -> Result<(), LogError>,
    ) -> Result<Segment, LogError> {
        let id = SegmentId { rewrite: self.store.next_revision().0, ..first.id() };
        let segment = Segment::empty(&self.store.files, &self.dir, id);
        let mut output = Rewrite { segment, pending: Vec::new() };
        match fill(&mut output).and_then(|()| Ok(output.finish(self)?)) {
            Ok(()) => Ok(output.segment),
            Err(error) => {
                self.store.discard(vec![output.segment]);
                Err(self.suffer_in(first, error))
            }
        }
    }
}
