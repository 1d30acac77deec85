//! Syncs a log's files, and takes down the state that goes with them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::journal::Entry;
use crate::disk::{DiskError, Doing};
use crate::log::error::LogError;
use crate::log::files::Handle;
use crate::log::index::{self, Block};
use crate::log::ledger::Ledger;
use crate::log::segment::{Era, Mark, Outline, Segment, SegmentId};
use crate::log::state::{Log, State};

/// Orders a log's snapshots and journal records. A snapshot voids every record below its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revision(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub revision: Revision,
    /// Encoded [`Contents`].
    pub bytes: Arc<[u8]>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Contents<'a> {
    pub ledger: Cow<'a, Ledger>,
    pub segments: Vec<Outline>,
    pub era: Era,
    /// Sizes of segments that were promised beyond the outlines. Only a log that recovery
    /// found damaged has any: without them the next recovery would cut the damage off as a tail.
    pub promised: BTreeMap<SegmentId, u64>,
}

impl Contents<'_> {
    pub fn holds_records(&self) -> bool {
        !self.segments.is_empty() || !self.promised.is_empty()
    }

    pub fn encode(&self, revision: Revision) -> Snapshot {
        let bytes = postcard::to_stdvec(self).expect("a vector takes any snapshot");
        Snapshot { revision, bytes: bytes.into() }
    }
}

/// One segment's part in a sync.
struct Unsynced {
    id: SegmentId,
    data: Arc<Handle>,
    index: Arc<Handle>,
    flushed: Mark,
    end: Mark,
    /// Index entries to write, and the number of the first.
    blocks: Vec<Block>,
    indexed: usize,
}

impl Unsynced {
    fn of(segment: &Segment, blocks: Vec<Block>) -> Option<Self> {
        let Segment { flushed, fresh, .. } = *segment;
        let end = segment.end();
        (flushed.min(fresh) < end || end.position == 0).then(|| Self {
            id: segment.id(),
            data: segment.data.clone(),
            index: segment.index.clone(),
            flushed,
            end,
            blocks,
            indexed: segment.outline.indexed,
        })
    }
}

impl Log {
    /// Syncs what has been appended.
    pub(super) fn flush(&self) -> Result<(), LogError> {
        let _syncing = self.snapshot.lock();
        let state = self.serving()?;
        let behind =
            state.segments.iter().rev().take_while(|it| it.flushed < it.end() || it.size() == 0);
        let parts: Vec<_> = behind.filter_map(|it| Unsynced::of(it, Vec::new())).collect();
        drop(state);
        self.sync(&parts)?;
        self.state.lock().update(&parts, |segment, part| segment.flushed = part.end);
        Ok(())
    }

    /// Makes a change to the log's segments or bounds durable, then lets go of the dropped ones.
    pub(in crate::log) fn persist(&self, mut dropped: Vec<Segment>) -> Result<(), LogError> {
        let mut state = self.state.lock();
        state.progress.changed = true;
        dropped.append(&mut state.dropped);
        let cut = state.has_unsaved_cut().then_some((state.era, state.ledger.end));
        drop(state);
        let recorded = self.take_snapshot().and_then(|snapshot| {
            let Snapshot { revision, bytes } = snapshot.ok_or(LogError::Closed)?;
            self.store.inbox.record(vec![(self.name.clone(), revision, Entry::Snapshot, bytes)])
        });
        match recorded {
            Ok(()) => self.store.discard(dropped),
            Err(_) => self.state.lock().dropped.extend(dropped),
        }
        if let (Ok(()), Some((era, end))) = (&recorded, cut) {
            let mut state = self.state.lock();
            state.progress.saved_era = state.progress.saved_era.max(era);
            drop(state);
            self.advance_durable(era, end);
        }
        recorded
    }

    /// A snapshot that covers everything appended so far. A log that never held anything has none.
    pub(in crate::log) fn take_snapshot(&self) -> Result<Option<Snapshot>, LogError> {
        let mut latest = self.snapshot.lock();
        let mut state = self.state.lock();
        if !state.progress.changed || matches!(state.stopped, Some(LogError::Closed)) {
            return Ok(latest.clone());
        }
        let (mut segments, mut parts) = (Vec::new(), Vec::new());
        for segment in &state.segments {
            let mut outline = segment.outline.clone();
            parts.extend(Unsynced::of(segment, outline.take_closed_blocks()));
            segments.push(outline);
        }
        let revision = self.store.next_revision();
        let (ledger, era) = (Cow::Borrowed(&state.ledger), state.era);
        let snapshot =
            Contents { ledger, segments, era, promised: BTreeMap::new() }.encode(revision);
        (state.progress.revision, state.progress.changed) = (revision, false);
        drop(state);

        match self.sync(&parts) {
            // A file that has vanished must not hold up the checkpoint of every other log.
            Ok(()) | Err(LogError::Damaged(_)) => {}
            Err(error) => {
                self.state.lock().progress.changed = true;
                return Err(error);
            }
        }
        self.state.lock().update(&parts, |segment, part| {
            (segment.flushed, segment.fresh) = (part.end, part.end);
            segment.outline.indexed += part.blocks.len();
            segment.outline.recent = segment.outline.recent[part.blocks.len()..].to_vec();
        });
        Ok(Some(latest.insert(snapshot).clone()))
    }

    fn sync(&self, parts: &[Unsynced]) -> Result<(), LogError> {
        // The kernel reports a failure once, so a sync after one could succeed and mean nothing.
        if self.store.has_failed() {
            return Err(LogError::Closed);
        }
        self.sync_files(parts).map_err(|error| {
            self.suffer(match error.kind() {
                std::io::ErrorKind::NotFound => parts[0].data.damage(0, error),
                _ => error.into(),
            })
        })
    }

    fn sync_files(&self, parts: &[Unsynced]) -> Result<(), DiskError> {
        for part in parts {
            if part.flushed < part.end {
                part.data.open()?.sync().syncing(part.data.path())?;
                metrics::counter!("sluicegate_storage_segment_syncs_total").increment(1);
            }
            if !part.blocks.is_empty() {
                index::write(&part.index, part.indexed, &part.blocks)?;
            }
        }
        let new_segment = parts.iter().any(|part| part.flushed.position == 0);
        let new_index = parts.iter().any(|part| part.indexed == 0 && !part.blocks.is_empty());
        if new_segment || new_index {
            self.store.disk.sync_dir(&self.dir)?;
        }
        if new_segment {
            self.store.disk.sync_dir(&self.store.logs_dir)?;
        }
        Ok(())
    }
}

impl State {
    /// Calls `update` for each part whose segment is still in the log.
    fn update(&mut self, parts: &[Unsynced], update: impl Fn(&mut Segment, &Unsynced)) {
        for part in parts {
            if let Ok(found) = self.segments.binary_search_by_key(&part.id, Segment::id) {
                update(&mut self.segments[found], part);
            }
        }
    }
}
