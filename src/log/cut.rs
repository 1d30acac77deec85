//! Taking records off a log's end, or all of them: what a replica does to agree with its owner.
//!
//! A cut changes no byte of any file. It shortens the log's outline and begins an [`Era`], whose
//! appends go to files with names of their own. So whoever still reads the old records gets them
//! or an error. One snapshot makes the cut durable, and until then the log takes no append.
//!
//! Everything here blocks, and no append may run beside it. After an error, call it again.

use std::path::PathBuf;

use super::error::LogError;
use super::ledger::Ledger;
use super::segment::Era;
use super::state::{Log, State};
use crate::disk::{DiskError, Doing, if_present};
use crate::types::Offset;

const SET_ASIDE: &str = ".damaged";

impl Log {
    /// Drops every batch that ends after `end`. If none is left at or after the log's start, the
    /// log is empty at that start or at `end`, whichever is lower.
    pub fn truncate(&self, end: Offset) -> Result<(), LogError> {
        loop {
            let mut state = self.serving()?;
            let State { ledger, progress, .. } = &mut *state;
            if end >= ledger.end {
                let latest = ledger.epochs.latest();
                ledger.epochs.truncate(ledger.end);
                progress.changed |= ledger.epochs.latest() != latest && ledger.end > Offset(0);
                drop(state);
                return self.finish_cut();
            }
            let before = state.view();
            drop(state);
            let rewound = self.rewind(&before, end);

            let not_syncing = self.snapshot.lock();
            let mut state = self.serving()?;
            // Retention or compaction may have been at work meanwhile.
            if before.is_current(&state) {
                rewound?.apply(&mut state);
                state.begin_era();
                drop((state, not_syncing, before));
                return self.finish_cut();
            }
        }
    }

    /// Drops every record, epoch, producer and transaction, and leaves the log empty at `at`.
    /// At zero its directory goes too.
    pub fn reset(&self, at: Offset) -> Result<(), LogError> {
        let not_syncing = self.snapshot.lock();
        let mut state = self.serving()?;
        let unused = state.segments.is_empty() && state.ledger.end == Offset(0);
        state.ledger = Ledger::default();
        if !unused || at != Offset(0) {
            state.ledger.advance_start(at);
            state.drop_segments_from(0);
            state.progress.durable = Offset(0);
            state.begin_era();
        }
        drop((state, not_syncing));
        self.finish_cut()
    }

    /// Renames a damaged log's directory to `NAME.damaged`, and serves again, empty at offset zero.
    /// A log that is not damaged is left as it is.
    pub fn set_aside(&self) -> Result<(), LogError> {
        // The journal is about to stop vouching for what the files have not synced.
        self.take_snapshot()?;
        let not_syncing = self.snapshot.lock();
        if matches!(self.state.lock().stopped, Some(LogError::Damaged(_))) {
            // The files go first: recovery would remove those that an empty log has no use for.
            self.rename_dir().inspect_err(|error| self.store.disk_failed(error))?;
            let mut state = self.state.lock();
            state.ledger = Ledger::default();
            state.serve_again();
        }
        drop(not_syncing);
        self.finish_cut()
    }

    /// Whether the log is offline because recovery found its directory emptied by hand.
    pub fn was_emptied(&self) -> bool {
        self.state.lock().emptied
    }

    /// Lets a log that was emptied serve again, empty at its end. Any other is left as it is.
    pub fn resume_empty(&self) -> Result<(), LogError> {
        let not_syncing = self.snapshot.lock();
        let mut state = self.state.lock();
        if state.emptied && matches!(state.stopped, Some(LogError::Damaged(_))) {
            let (dir, end) = (self.dir.display(), state.ledger.end);
            tracing::warn!("{dir} was emptied, so the log begins again at offset {end}");
            state.serve_again();
        }
        drop((state, not_syncing));
        self.finish_cut()
    }

    /// Makes the latest cut durable, unless it is already.
    fn finish_cut(&self) -> Result<(), LogError> {
        if !self.serving()?.has_unsaved_cut() {
            return Ok(());
        }
        self.persist(Vec::new())?;
        // This needs no sync, since recovery removes what a crash brings back.
        if self.serving()?.ledger.end == Offset(0)
            && let Err(error) = self.store.remove_dir(&self.name)
        {
            tracing::warn!("{error}; the next start removes it");
        }
        Ok(())
    }

    fn rename_dir(&self) -> Result<(), DiskError> {
        let (disk, logs_dir) = (&self.store.disk, &self.store.logs_dir);
        let files = if_present(disk.list(&self.dir)).doing("list", &self.dir)?;
        if files.is_some_and(|files| !files.is_empty()) {
            let aside = self.free_name(&disk.list(logs_dir).doing("list", logs_dir)?);
            disk.rename(&self.dir, &aside).doing("set aside", &self.dir)?;
            tracing::warn!("the damaged log {} is set aside as {}", self.name, aside.display());
        }
        disk.sync_dir(logs_dir)
    }

    fn free_name(&self, taken: &[String]) -> PathBuf {
        let first = format!("{}{SET_ASIDE}", self.name);
        let numbered = (2_u64..).map(|number| format!("{first}-{number}"));
        let free = std::iter::once(first.clone()).chain(numbered).find(|it| !taken.contains(it));
        self.store.logs_dir.join(free.expect("the numbers do not run out"))
    }
}

/// Whether a directory holds a log that was set aside.
pub fn is_set_aside(name: &str) -> bool {
    let numbered = name.rsplit_once('-').filter(|(_, number)| number.parse::<u64>().is_ok());
    numbered.map_or(name, |(stem, _)| stem).ends_with(SET_ASIDE)
}

impl State {
    /// A crash would undo it, and lose whatever had been appended since.
    pub(super) fn has_unsaved_cut(&self) -> bool {
        self.progress.saved_era < self.era
    }

    pub(super) fn drop_segments_from(&mut self, first: usize) {
        self.dropped.extend(self.segments.drain(first..));
    }

    fn begin_era(&mut self) {
        self.era = Era(self.era.0 + 1);
        self.progress.durable = self.progress.durable.min(self.ledger.end);
        self.progress.changed = true;
    }

    /// Ends the time offline of a log whose files are gone.
    fn serve_again(&mut self) {
        (self.stopped, self.emptied) = (None, false);
        self.segments.clear();
        self.dropped.clear();
        self.begin_era();
    }
}
