//! A disk in memory that keeps only the promises of a real one.
//!
//! After a power cut, each unsynced sector of a file is kept, lost or garbled by chance, and so is
//! its size. Each unsynced directory entry is as it was at the last sync, or as it is now.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::RangeInclusive;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::{Disk, DiskError, Doing, File};

const SECTOR: usize = 512;

/// Leaves other threads time to append, and to answer too early, while a sync is under way.
const SYNC_TIME: Duration = Duration::from_micros(150);

#[derive(Clone, Debug, Default)]
pub struct SimDisk(Arc<Mutex<Platter>>);

#[derive(Debug, Default)]
struct Platter {
    files: Vec<Contents>,
    entries: BTreeMap<PathBuf, Entry>,
    synced_entries: BTreeMap<PathBuf, Entry>,
    /// How many more changes the disk makes before the power goes.
    changes_left: Option<u64>,
    full: bool,
    syncs_fail: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Entry {
    Dir,
    File(usize),
}

#[derive(Debug, Default)]
struct Contents {
    now: Vec<u8>,
    synced: Vec<u8>,
    /// The ranges written since the last sync.
    written: Vec<(usize, usize)>,
    /// The sizes that it has had since then. A write grows it bit by bit, and `set_size` at once.
    sizes: Vec<RangeInclusive<usize>>,
}

impl SimDisk {
    /// A disk that holds one empty directory.
    pub fn with_dir(dir: &Path) -> Self {
        let entries = BTreeMap::from([(dir.to_owned(), Entry::Dir)]);
        let platter = Platter { synced_entries: entries.clone(), entries, ..Platter::default() };
        Self(Arc::new(Mutex::new(platter)))
    }

    pub fn cut_power_after(&self, changes: u64) {
        self.0.lock().changes_left = Some(changes);
    }

    pub fn is_off(&self) -> bool {
        self.0.lock().changes_left == Some(0)
    }

    pub fn set_full(&self, full: bool) {
        self.0.lock().full = full;
    }

    pub fn fail_syncs(&self) {
        self.0.lock().syncs_fail = true;
    }

    /// Cuts the power, and gives the disk as it is found afterwards.
    pub fn after_power_cut(&self, rng: &mut Rng) -> Self {
        let mut old = self.0.lock();
        old.changes_left = Some(0);
        let mut new = Platter::default();
        let paths: BTreeSet<_> = old.entries.keys().chain(old.synced_entries.keys()).collect();
        for path in paths {
            let side = if rng.bool() { &old.entries } else { &old.synced_entries };
            let orphan = !new.entries.is_empty() && !new.entries.contains_key(parent(path));
            let entry = match side.get(path).filter(|_| !orphan) {
                None => continue,
                Some(Entry::Dir) => Entry::Dir,
                Some(Entry::File(file)) => {
                    let now = old.files[*file].torn(rng);
                    new.files.push(Contents { synced: now.clone(), now, ..Contents::default() });
                    Entry::File(new.files.len() - 1)
                }
            };
            new.entries.insert(path.clone(), entry);
        }
        new.synced_entries = new.entries.clone();
        Self(Arc::new(Mutex::new(new)))
    }

    /// Kills the process alone, and gives the disk with its unsynced changes still pending.
    pub fn after_kill(&self) -> Self {
        let mut old = self.0.lock();
        let new = Platter { changes_left: None, ..std::mem::take(&mut *old) };
        old.changes_left = Some(0);
        Self(Arc::new(Mutex::new(new)))
    }

    fn powered(&self) -> io::Result<MutexGuard<'_, Platter>> {
        let platter = self.0.lock();
        if platter.changes_left == Some(0) {
            Err(io::Error::other("no power"))
        } else {
            Ok(platter)
        }
    }

    fn change(&self) -> io::Result<MutexGuard<'_, Platter>> {
        let mut platter = self.powered()?;
        platter.changes_left = platter.changes_left.map(|left| left - 1);
        Ok(platter)
    }
}

impl Contents {
    fn torn(&self, rng: &mut Rng) -> Vec<u8> {
        let size = match (rng.u8(..3), rng.choice(&self.sizes)) {
            (0, _) | (_, None) => self.synced.len(),
            (1, _) => self.now.len(),
            (_, Some(sizes)) => rng.usize(sizes.clone()),
        };
        let mut found = self.synced.clone();
        resize(&mut found, size);
        let survival = [0.0, 0.5, 0.95, 1.0][rng.usize(..4)];
        for &(start, end) in &self.written {
            let (mut from, end) = (start, end.min(found.len()).min(self.now.len()));
            while from < end {
                let to = (from + 1).next_multiple_of(SECTOR).min(end);
                if rng.f64() < survival {
                    found[from..to].copy_from_slice(&self.now[from..to]);
                } else if from >= self.synced.len() && rng.u8(..4) == 0 {
                    rng.fill(&mut found[from..to]);
                }
                from = to;
            }
        }
        found
    }
}

/// `Vec::resize` goes byte by byte in a debug build.
fn resize(bytes: &mut Vec<u8>, size: usize) {
    bytes.truncate(size);
    bytes.extend_from_slice(&vec![0; size - bytes.len()]);
}

fn parent(path: &Path) -> &Path {
    path.parent().expect("the root is not on this disk")
}

impl Platter {
    fn get(&self, path: &Path) -> io::Result<Entry> {
        self.entries.get(path).copied().ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path, create: bool) -> io::Result<Arc<dyn File>> {
        let mut platter = self.powered()?;
        if create && platter.get(path).is_err() {
            platter.get(parent(path))?;
            let entry = Entry::File(platter.files.len());
            platter.files.push(Contents::default());
            platter.entries.insert(path.to_owned(), entry);
        }
        match platter.get(path)? {
            Entry::File(file) => Ok(Arc::new(SimFile { disk: self.clone(), file })),
            Entry::Dir => Err(io::ErrorKind::IsADirectory.into()),
        }
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let platter = self.powered()?;
        platter.get(dir)?;
        let children = platter.entries.keys().filter(|path| parent(path) == dir);
        Ok(children.map(|path| path.file_name().unwrap().to_string_lossy().into()).collect())
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.change()?.entries.insert(dir.to_owned(), Entry::Dir);
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> Result<(), DiskError> {
        self.powered().and_then(|platter| platter.get(dir)).doing("open", dir)?;
        let Platter { entries, synced_entries, .. } = &mut *self.change().syncing(dir)?;
        synced_entries.retain(|path, _| parent(path) != dir);
        let children = entries.iter().filter(|(path, _)| parent(path) == dir);
        synced_entries.extend(children.map(|(path, entry)| (path.clone(), *entry)));
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut platter = self.change()?;
        let entry = platter.entries.remove(from).ok_or(io::ErrorKind::NotFound)?;
        platter.entries.insert(to.to_owned(), entry);
        // A directory's entries go with it, as durable as they were.
        let Platter { entries, synced_entries, .. } = &mut *platter;
        let moved = |entries: &BTreeMap<PathBuf, Entry>| -> Vec<_> {
            let inside = entries.iter().filter(|(path, _)| parent(path) == from);
            inside.map(|(path, entry)| (to.join(path.file_name().unwrap()), *entry)).collect()
        };
        synced_entries.extend(moved(synced_entries));
        entries.extend(moved(entries));
        entries.retain(|path, _| parent(path) != from);
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.change()?.entries.remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        let mut platter = self.change()?;
        platter.get(dir)?;
        platter.entries.retain(|path, _| !path.starts_with(dir));
        Ok(())
    }
}

#[derive(Debug)]
struct SimFile {
    disk: SimDisk,
    file: usize,
}

impl File for SimFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.powered()?.files[self.file].now.len() as u64)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        let contents = &mut self.disk.change()?.files[self.file];
        contents.written.push((contents.now.len(), size as usize));
        contents.sizes.push(size as usize..=size as usize);
        resize(&mut contents.now, size as usize);
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let contents = &self.disk.powered()?.files[self.file];
        let range = position as usize..position as usize + buffer.len();
        buffer.copy_from_slice(contents.now.get(range).ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, head: &[u8], rest: &[u8], position: u64) -> io::Result<()> {
        let mut platter = self.disk.change()?;
        let Platter { files, full, .. } = &mut *platter;
        let (contents, mut bytes) = (&mut files[self.file], [head, rest].concat());
        let start = position as usize;
        let short = *full && start + bytes.len() > contents.now.len();
        if short {
            bytes.truncate(bytes.len() / 2);
        }
        let end = start + bytes.len();
        contents.sizes.push(contents.now.len()..=end.max(contents.now.len()));
        let size = end.max(contents.now.len());
        resize(&mut contents.now, size);
        contents.now[start..end].copy_from_slice(&bytes);
        contents.written.push((start, end));
        if short { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn sync(&self) -> io::Result<()> {
        std::thread::sleep(SYNC_TIME);
        let mut platter = self.disk.change()?;
        if platter.syncs_fail {
            return Err(io::Error::other("the device refused"));
        }
        let Contents { now, synced, written, sizes } = &mut platter.files[self.file];
        sizes.clear();
        synced.truncate(now.len());
        synced.extend_from_slice(&now[synced.len()..]);
        for (start, end) in written.drain(..) {
            let range = start.min(end).min(now.len())..end.min(now.len());
            synced[range.clone()].copy_from_slice(&now[range]);
        }
        Ok(())
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
