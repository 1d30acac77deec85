//! Brings every log back: snapshot, then journal, then whatever tail is sound.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::checkpoint::{self, Checkpoint};
use super::journal::{self, Entry, Generation};
use super::snapshot::{Contents, Revision, Snapshot};
use crate::disk::{Doing, if_present};
use crate::log::cut::is_set_aside;
use crate::log::error::{Damage, LogError, StoreError};
use crate::log::segment::{Era, Segment, SegmentId, walk};
use crate::log::state::{Log, LogName, State};
use crate::log::store::Shared;
use crate::types::{Offset, Timestamp};

/// What the checkpoint and the journal say of one log.
#[derive(Default)]
struct Account {
    /// Records below this are void.
    revision: Revision,
    snapshot: Option<Snapshot>,
    removed: bool,
    promised: BTreeMap<SegmentId, u64>,
}

/// Fills the store with its logs, and gives the generation that the journal starts anew with.
pub fn recover(store: &Arc<Shared>) -> Result<Generation, StoreError> {
    let disk = &*store.disk;
    let dirs = if_present(disk.list(&store.logs_dir)).doing("list", &store.logs_dir)?;
    let dirs = dirs.unwrap_or_default();
    // A killed process may have left a checkpoint that is not durable yet. Files are about to be
    // removed on its word.
    disk.sync_dir(&store.dir)?;
    let mut accounts = match checkpoint::read(disk, &store.dir)? {
        Some(checkpoint) => replay(store, checkpoint)?,
        None if dirs.is_empty() && journal::create_unused(disk, &store.dir)? => HashMap::new(),
        None => return Err(StoreError::Missing(checkpoint::path(&store.dir))),
    };
    disk.create_dir(&store.logs_dir).doing("create", &store.logs_dir)?;
    for dir in dirs.into_iter().filter(|dir| !is_set_aside(dir)) {
        accounts.entry(LogName(dir.into())).or_default();
    }

    let latest = accounts.values().map(|account| account.revision).max();
    store.skip_revisions_to(latest.unwrap_or_default());
    for (name, account) in accounts {
        if account.removed {
            store.remove_dir(&name)?;
        } else {
            recover_log(&store.log(name), account)?;
        }
    }
    disk.sync_dir(&store.logs_dir)?;

    let generation = Generation::fresh();
    checkpoint::write(store, generation)?;
    for log in store.all_logs() {
        let State { ledger, segments, progress, .. } = &mut *log.state.lock();
        progress.durable = ledger.end;
        segments.iter_mut().for_each(|segment| segment.covered = segment.end());
    }
    Ok(generation)
}

/// Writes the journal's bytes back into their segments.
fn replay(store: &Shared, from: Checkpoint) -> Result<HashMap<LogName, Account>, StoreError> {
    let account = |snapshot: Snapshot| Account {
        revision: snapshot.revision,
        snapshot: Some(snapshot),
        ..Account::default()
    };
    let mut accounts: HashMap<_, _> =
        from.logs.into_iter().map(|(name, snapshot)| (name, account(snapshot))).collect();

    // Snapshots and removals go first, since they void records that lie before them.
    journal::replay(&*store.disk, &store.dir, from.generation, |record, payload| {
        let (known, revision) =
            (accounts.entry(LogName(record.log.into())).or_default(), record.revision);
        match record.entry {
            _ if revision <= known.revision => {}
            Entry::Snapshot => *known = account(Snapshot { revision, bytes: payload.into() }),
            Entry::Removed => *known = Account { revision, removed: true, ..Account::default() },
            Entry::Bytes { .. } | Entry::Synced { .. } => {}
        }
        Ok(())
    })?;

    journal::replay(&*store.disk, &store.dir, from.generation, |record, payload| {
        let known = accounts.entry(LogName(record.log.into())).or_default();
        let (segment, size) = match record.entry {
            _ if record.revision < known.revision => return Ok(()),
            Entry::Snapshot | Entry::Removed => return Ok(()),
            Entry::Synced { segment, size } => (segment, size),
            Entry::Bytes { segment, position } => {
                let dir = store.logs_dir.join(record.log);
                let path = dir.join(segment.file_name("log"));
                store.disk.create_dir(&dir).doing("create", &dir)?;
                let file = store.disk.open(&path, true).doing("create", &path)?;
                file.write_at(payload, &[], position).doing("write", &path)?;
                (segment, position + payload.len() as u64)
            }
        };
        known.removed = false;
        known.promised.insert(segment, size);
        Ok(())
    })?;
    Ok(accounts)
}

fn recover_log(log: &Log, account: Account) -> Result<(), StoreError> {
    let mut contents = match &account.snapshot {
        Some(snapshot) => postcard::from_bytes(&snapshot.bytes).map_err(|_| {
            let what = format!("the snapshot of {} cannot be read", log.name);
            Damage::at(&checkpoint::path(&log.store.dir), 0, what)
        })?,
        None => Contents::default(),
    };
    contents.promised.extend(account.promised);
    *log.snapshot.lock() = account.snapshot;

    let names = if_present(log.store.disk.list(&log.dir)).doing("list", &log.dir)?;
    // No crash leaves this. It is how an operator gives up a damaged log that has no backup.
    let emptied = names.as_ref().is_some_and(Vec::is_empty) && contents.holds_records();
    let mut recovery = Recovery {
        log,
        files: names.into_iter().flatten().collect(),
        promised: &contents.promised,
    };
    let mut state = log.state.lock();
    state.ledger = contents.ledger.clone().into_owned();
    (state.era, state.progress.saved_era, state.emptied) = (contents.era, contents.era, emptied);
    let restored = if emptied {
        let end = contents.promised.keys().map(|id| id.base).fold(state.ledger.end, Offset::max);
        state.ledger.advance_start(end);
        Err(Damage::at(&log.dir, 0, "all its files were removed").into())
    } else {
        recovery.restore(&mut state, &contents)
    };
    drop(state);
    match restored {
        Err(error @ LogError::Damaged(_)) => {
            // Keep all that is known, so that a repaired file brings the log back whole.
            recovery.sync_promised()?;
            log.state.lock().progress.changed = false;
            if !contents.promised.is_empty() {
                *log.snapshot.lock() = Some(contents.encode(log.store.next_revision()));
            }
            log.suffer(error);
            Ok(())
        }
        other => Ok(other?),
    }
}

struct Recovery<'a> {
    log: &'a Log,
    /// The names in the log's directory.
    files: BTreeSet<String>,
    promised: &'a BTreeMap<SegmentId, u64>,
}

impl Recovery<'_> {
    fn restore(&mut self, state: &mut State, contents: &Contents) -> Result<(), LogError> {
        let Log { store, dir, .. } = self.log;
        let mut overlong = Vec::new();
        for outline in &contents.segments {
            let segment = Segment::new(&store.files, dir, outline.clone());
            if self.require(&segment, segment.size())? > segment.size()
                && outline.id.era < state.era
            {
                overlong.push(segment.clone());
            }
            state.segments.push(segment);
        }
        self.require_known(state)?;
        loop {
            self.read_tail(state)?;
            let Some(next) = self.next_segment(state) else { break };
            state.segments.push(Segment::empty(&store.files, dir, next));
        }
        // A truncation leaves the bytes that it cut to their readers, and there are none any more.
        for segment in overlong {
            segment.data.open()?.set_size(segment.size()).doing("cut", segment.data.path())?;
        }
        self.clear_leftovers(state)
    }

    /// A log of which nothing is known is new, and begins at zero; and no era has files before it
    /// is durable. Any others were put here by hand, or the checkpoint is not the one for them.
    fn require_known(&self, state: &State) -> Result<(), LogError> {
        let mut ids = self.files.iter().filter_map(|name| SegmentId::of_file(name));
        let origin = SegmentId::appended(Offset(0), Era(0));
        let new = SegmentId::appended(state.ledger.end, state.era) == origin;
        let first = ids.clone().min().filter(|it| new && self.promised.is_empty() && *it != origin);
        match first.or_else(|| ids.find(|id| id.era > state.era)) {
            Some(unknown) => {
                let file = self.log.dir.join(unknown.file_name("log"));
                Err(Damage::at(&file, 0, "the checkpoint knows nothing of it").into())
            }
            None => Ok(()),
        }
    }

    /// The next segment that was promised, or failing that one that begins at the log's end.
    fn next_segment(&self, state: &State) -> Option<SegmentId> {
        let last = state.segments.last().map(|segment| segment.id().base);
        let promised = self.promised.keys().copied().find(|id| Some(id.base) > last);
        let at_end = SegmentId::appended(state.ledger.end, state.era);
        let follows = Some(at_end.base) > last && self.files.contains(&at_end.file_name("log"));
        promised.or(follows.then_some(at_end))
    }

    /// The file's size, which must be at least `size`.
    fn require(&self, segment: &Segment, size: u64) -> Result<u64, LogError> {
        if !self.files.contains(&segment.id().file_name("log")) {
            return Err(segment.data.damage(0, "the file is missing"));
        }
        match segment.data.open()?.size().doing("read", segment.data.path())? {
            found if found < size => Err(segment.data.damage(found, "the file is cut short")),
            found => Ok(found),
        }
    }

    /// Takes in what the last segment's file holds beyond what is known, and cuts a torn end.
    fn read_tail(&self, state: &mut State) -> Result<(), LogError> {
        let State { ledger, segments, era, progress, .. } = state;
        let Some(segment) = segments.last_mut().filter(|last| last.id().era == *era) else {
            return Ok(());
        };
        let promised = self.promised.get(&segment.id()).copied().unwrap_or(0);
        let size = self.require(segment, promised)?;
        if size == segment.size() {
            return Ok(());
        }
        progress.changed = true;
        let (data, now) = (segment.data.clone(), Timestamp::now());
        let (file, mut rewritten) = (data.open()?, Ok(()));
        let stop = walk(&data, segment.size(), size, |position, batch| {
            let header = &batch.header;
            if position < promised {
                // Only a mirror has gaps, and only its first batch can begin before its start.
                if segment.size() > 0 && header.base_offset() < segment.end().offset {
                    return false;
                }
            } else if header.base_offset() == ledger.end {
                // After a failed sync the page cache can hold bytes that it will never write.
                rewritten = file.write_at(header.as_bytes(), batch.body, position);
            } else {
                // No checksum covers an offset, so one that nothing vouches for must be the next.
                return false;
            }
            segment.note(header, now);
            ledger.note(batch, now);
            rewritten.is_ok()
        })?;
        rewritten.doing("write", data.path())?;
        if stop.position < promised {
            return Err(data.damage(stop.position, stop.reason()));
        }
        if stop.position < size {
            let (path, position) = (data.path(), stop.position);
            tracing::warn!("cutting a torn tail from {} at byte {position}", path.display());
            file.set_size(position).doing("cut", path)?;
            file.sync().syncing(path)?;
        }
        Ok(())
    }

    /// Removes segments that were dropped or never finished. One beyond the end was begun after a
    /// torn tail; it is only set aside, since nothing else says that its records may go.
    fn clear_leftovers(&mut self, state: &State) -> Result<(), LogError> {
        let kept: BTreeSet<_> = state.segments.iter().map(Segment::id).collect();
        let only_segments = self.files.iter().all(|name| SegmentId::of_file(name).is_some());
        let of_this_era = |name: &String| SegmentId::of_file(name).filter(|id| id.era == state.era);
        if state.era > Era(0)
            && state.ledger.end == Offset(0)
            && only_segments
            && self.files.iter().all(|name| of_this_era(name).is_none())
        {
            return Ok(self.log.store.remove_dir(&self.log.name)?);
        }
        self.files.retain(|name| SegmentId::of_file(name).is_some_and(|id| !kept.contains(&id)));
        for name in &self.files {
            let path = self.log.dir.join(name);
            let beyond = of_this_era(name).is_some_and(|id| id.base >= state.ledger.end);
            if beyond && name.ends_with(".log") {
                let aside = path.with_extension("torn");
                tracing::warn!("setting aside {}, which lies beyond a torn tail", aside.display());
                self.log.store.disk.rename(&path, &aside).doing("set aside", &path)?;
            } else {
                self.log.store.disk.remove_file(&path).doing("remove", &path)?;
            }
        }
        if !self.files.is_empty() {
            self.log.store.disk.sync_dir(&self.log.dir)?;
        }
        Ok(())
    }

    /// Syncs what the journal wrote back, since the journal is about to be overwritten.
    fn sync_promised(&self) -> Result<(), StoreError> {
        let disk = &self.log.store.disk;
        for id in self.promised.keys() {
            let name = id.file_name("log");
            if self.files.contains(&name) {
                let path = self.log.dir.join(name);
                disk.open(&path, false).doing("open", &path)?.sync().syncing(&path)?;
                disk.sync_dir(&self.log.dir)?;
            }
        }
        Ok(())
    }
}
