//! A disk that reads the system's files, and keeps every change to them in memory. Recovery on it
//! shows what a start would find, and leaves the directory as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Disk, DiskError, File, OsDisk};

const PAGE: u64 = 4096;

#[derive(Debug, Default)]
pub struct DraftDisk(Mutex<BTreeMap<PathBuf, Entry>>);

/// What stands in the place of whatever the system has at a path, and below it.
#[derive(Debug)]
enum Entry {
    File(Arc<Mutex<Draft>>),
    Directory,
    Removed,
}

#[derive(Debug, Default)]
struct Draft {
    original: Option<PathBuf>,
    /// How much of the original has not been cut off.
    kept: u64,
    size: u64,
    /// The pages that differ, by their position.
    pages: BTreeMap<u64, Vec<u8>>,
}

#[derive(Debug)]
struct DraftFile {
    original: Option<fs::File>,
    draft: Arc<Mutex<Draft>>,
}

impl DraftDisk {
    /// Whether the system's file at `path`, if it has one, can be seen.
    fn shows(&self, path: &Path) -> bool {
        let entries = self.0.lock();
        !path.ancestors().any(|it| entries.contains_key(it))
    }

    fn draft(&self, path: &Path, create: bool) -> io::Result<Arc<Mutex<Draft>>> {
        if let Some(Entry::File(draft)) = self.0.lock().get(path) {
            return Ok(draft.clone());
        }
        let found = if self.shows(path) { fs::metadata(path) } else { Err(missing()) };
        let draft = match found.map(|it| it.len()) {
            Ok(size) => Draft { original: Some(path.into()), kept: size, size, ..Draft::default() },
            Err(error) if create && error.kind() == ErrorKind::NotFound => Draft::default(),
            Err(error) => return Err(error),
        };
        let draft = Arc::new(Mutex::new(draft));
        self.0.lock().insert(path.into(), Entry::File(draft.clone()));
        Ok(draft)
    }
}

fn missing() -> io::Error {
    ErrorKind::NotFound.into()
}

impl Disk for DraftDisk {
    fn open(&self, path: &Path, create: bool) -> io::Result<Arc<dyn File>> {
        let draft = self.draft(path, create)?;
        let original = draft.lock().original.as_ref().map(fs::File::open).transpose()?;
        Ok(Arc::new(DraftFile { original, draft }))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let mut names = match self.shows(dir) {
            true => BTreeSet::from_iter(OsDisk.list(dir)?),
            false if matches!(self.0.lock().get(dir), Some(Entry::Directory)) => BTreeSet::new(),
            false => return Err(missing()),
        };
        let entries = self.0.lock();
        let below = entries.range(dir.to_owned()..).take_while(|(path, _)| path.starts_with(dir));
        for (path, entry) in below.filter(|(path, _)| path.parent() == Some(dir)) {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            match entry {
                Entry::Removed => names.remove(&name),
                _ => names.insert(name),
            };
        }
        Ok(Vec::from_iter(names))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        if !(self.shows(dir) && dir.is_dir()) {
            self.0.lock().insert(dir.into(), Entry::Directory);
        }
        Ok(())
    }

    fn sync_dir(&self, _: &Path) -> Result<(), DiskError> {
        Ok(())
    }

    /// Only a file.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let draft = self.draft(from, false)?;
        self.0.lock().extend([(from.into(), Entry::Removed), (to.into(), Entry::File(draft))]);
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.0.lock().insert(path.into(), Entry::Removed);
        Ok(())
    }

    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.0.lock().retain(|path, _| !path.starts_with(dir));
        self.remove_file(dir)
    }
}

impl DraftFile {
    /// What lies beyond the file's end reads as zeros.
    fn read(&self, draft: &Draft, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let end = position + buffer.len() as u64;
        let (kept, beyond) = buffer.split_at_mut((draft.kept.clamp(position, end) - position) as _);
        self.original.iter().try_for_each(|file| file.read_exact_at(kept, position))?;
        beyond.fill(0);
        for (&start, page) in draft.pages.range(position - position % PAGE..end) {
            let (from, to) = (start.max(position), (start + PAGE).min(end));
            buffer[(from - position) as usize..(to - position) as usize]
                .copy_from_slice(&page[(from - start) as usize..(to - start) as usize]);
        }
        Ok(())
    }

    /// Recovery writes a whole tail back as it was, and that takes no memory.
    fn write(&self, draft: &mut Draft, mut bytes: &[u8], mut position: u64) -> io::Result<()> {
        while !bytes.is_empty() {
            let (start, within) = (position - position % PAGE, (position % PAGE) as usize);
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(PAGE as usize - within));
            let mut page = vec![0; PAGE as usize];
            self.read(draft, &mut page, start)?;
            if page[within..][..part.len()] != *part {
                page[within..][..part.len()].copy_from_slice(part);
                draft.pages.insert(start, page);
            }
            position += part.len() as u64;
            draft.size = draft.size.max(position);
        }
        Ok(())
    }
}

impl File for DraftFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.draft.lock().size)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        let draft = &mut *self.draft.lock();
        (draft.size, draft.kept) = (size, size.min(draft.kept));
        draft.pages.split_off(&size);
        if let Some(last) = draft.pages.get_mut(&(size - size % PAGE)) {
            last[(size % PAGE) as usize..].fill(0);
        }
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let draft = self.draft.lock();
        if position + buffer.len() as u64 > draft.size {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.read(&draft, buffer, position)
    }

    fn write_at(&self, head: &[u8], rest: &[u8], position: u64) -> io::Result<()> {
        let draft = &mut *self.draft.lock();
        self.write(draft, head, position)?;
        self.write(draft, rest, position + head.len() as u64)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_reads_as_a_changed_file_would_and_changes_none() {
        let (dir, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let [drafted, changed] = ["drafted", "changed"].map(|name| dir.path().join(name));
        let original = Vec::from_iter((0..10_000).map(|_| random.u8(..)));
        for _ in 0..50 {
            [&drafted, &changed].iter().for_each(|path| fs::write(path, &original).unwrap());
            let (draft, real): (&dyn Disk, &dyn Disk) = (&DraftDisk::default(), &OsDisk);
            let files = [draft.open(&drafted, false), real.open(&changed, false)];
            for _ in 0..10 {
                let (position, cuts) = (random.u64(..20_000), random.u8(..4) == 0);
                let bytes = vec![random.u8(..3); random.usize(1..9000)];
                for file in files.iter().flatten() {
                    let done = if cuts {
                        file.set_size(position)
                    } else {
                        file.write_at(b"x", &bytes, position)
                    };
                    done.unwrap();
                }
                assert!(draft.read(&drafted).unwrap() == real.read(&changed).unwrap());
            }
            assert!(fs::read(&drafted).unwrap() == original);
        }
    }

    #[test]
    fn names_come_and_go_in_the_draft_alone() {
        let (dir, disk) = (tempfile::tempdir().unwrap(), &DraftDisk::default() as &dyn Disk);
        let path = |name: &str| dir.path().join(name);
        fs::create_dir(path("old")).unwrap();
        for name in ["a", "b", "old/c"] {
            fs::write(path(name), name).unwrap();
        }
        disk.rename(&path("a"), &path("z")).unwrap();
        disk.remove_file(&path("b")).unwrap();
        disk.remove_dir_all(&path("old")).unwrap();
        assert_eq!(disk.list(dir.path()).unwrap(), ["z"]);
        assert_eq!(disk.read(&path("z")).unwrap().unwrap(), b"a");

        disk.create_dir(&path("old")).unwrap();
        disk.open(&path("old/d"), true).unwrap();
        assert_eq!(disk.list(&path("old")).unwrap(), ["d"]);
        assert_eq!(disk.read(&path("old/c")).unwrap(), None);
        assert_eq!(OsDisk.list(dir.path()).unwrap().len(), 3);
        assert_eq!(OsDisk.list(&path("old")).unwrap(), ["c"]);
    }
}
