//! One log's share of the syncing: what it hands to the journal, and how far it is durable.

use std::sync::Arc;

use super::journal::{Entry, Frame};
use super::snapshot::Revision;
use crate::log::error::LogError;
use crate::log::segment::Era;
use crate::log::state::{Log, State};
use crate::types::Offset;

/// More than this is not written twice: its segment is synced instead.
const COPY_LIMIT: u64 = 128 << 10;

#[derive(Debug)]
pub struct Progress {
    /// Everything below this survives a power cut.
    pub durable: Offset,
    /// What the log's journal records carry.
    pub revision: Revision,
    /// Whether the latest snapshot is out of date.
    pub changed: bool,
    /// The latest era that a crash cannot undo.
    pub saved_era: Era,
    stage: Stage,
    /// Whether its topic wants the latest append synced without the store's delay.
    is_urgent: bool,
}

#[derive(Debug, PartialEq, Eq)]
enum Stage {
    /// Nothing is left to hand over.
    Idle,
    /// The log is in the syncer's inbox.
    Queued,
    /// Its segments are being synced, after which it is queued again.
    Flushing,
}

impl Progress {
    pub fn new(revision: Revision) -> Self {
        Self {
            durable: Offset(0),
            revision,
            changed: false,
            saved_era: Era::default(),
            stage: Stage::Idle,
            is_urgent: false,
        }
    }
}

/// What came of asking a log for its part of a frame.
#[derive(Default)]
pub struct Contribution {
    /// How far the log is durable once the frame is.
    pub durable: Option<Offset>,
    /// The era that this offset belongs to.
    pub era: Era,
    /// The rest is too large to copy. [`Log::flush_and_requeue`] must follow.
    pub needs_flush: bool,
}

impl Log {
    pub(in crate::log) fn schedule_sync(
        self: &Arc<Self>,
        state: &mut State,
        appended: u64,
        is_urgent: bool,
    ) {
        state.progress.is_urgent = is_urgent;
        state.progress.changed = true;
        self.store.inbox.count_appended(appended);
        if state.progress.stage == Stage::Idle {
            state.progress.stage = Stage::Queued;
            self.store.inbox.queue(self.clone());
        }
        if is_urgent {
            self.store.inbox.hurry();
        }
    }

    pub(super) fn contribute(&self, frame: &mut Frame) -> Contribution {
        let State { segments, era, progress, stopped, .. } = &mut *self.state.lock();
        let mut contribution = Contribution { era: *era, ..Contribution::default() };
        if stopped.is_some() {
            progress.stage = Stage::Idle;
            return contribution;
        }
        let about = |entry| (&self.name, progress.revision, entry);
        let behind = segments.iter().rev().take_while(|it| it.covered < it.end() || it.size() == 0);
        let first = segments.len() - behind.count();
        let mut allowance = COPY_LIMIT;
        for segment in &mut segments[first..] {
            let (id, end) = (segment.id(), segment.end());
            if segment.flushed > segment.covered {
                let size = segment.flushed.position;
                frame.push(about(Entry::Synced { segment: id, size }), &[]);
                segment.covered = segment.flushed;
                contribution.durable = Some(segment.covered.offset);
            }
            let position = segment.covered.position;
            let len = end.position - position;
            if len == 0 {
                continue;
            }
            // A read that fails here fails again in the flush, which knows what to do about it.
            let entry = about(Entry::Bytes { segment: id, position });
            let copy = |room: &mut [u8]| segment.data.read(room, position);
            if len > allowance || frame.push_with(entry, len as usize, copy).is_err() {
                contribution.needs_flush = true;
                break;
            }
            allowance -= len;
            segment.covered = end;
            contribution.durable = Some(end.offset);
        }
        progress.stage = if contribution.needs_flush { Stage::Flushing } else { Stage::Idle };
        contribution
    }

    pub(super) fn flush_and_requeue(self: &Arc<Self>) {
        if let Err(LogError::Disk(_)) = self.flush() {
            self.store.inbox.pause();
        }
        let progress = &mut self.state.lock().progress;
        progress.stage = Stage::Queued;
        self.store.inbox.queue(self.clone());
        if progress.is_urgent {
            self.store.inbox.hurry();
        }
    }

    /// What was synced before a cut says nothing of the records that have those offsets since.
    pub(in crate::log) fn advance_durable(&self, era: Era, durable: Offset) {
        let mut state = self.state.lock();
        if state.era == era {
            state.progress.durable = state.progress.durable.max(durable);
        }
        drop(state);
        self.tell_watcher();
    }
}
