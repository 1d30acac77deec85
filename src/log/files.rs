//! Keeps a bounded number of files open, so that an idle log holds none.

use std::collections::VecDeque;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::error::{Damage, LogError};
use crate::disk::{Disk, DiskError, Doing, File, if_present};

pub struct OpenFiles {
    disk: Arc<dyn Disk>,
    capacity: usize,
    /// A clock: the hand is at the front, and spares a file once for having been used.
    open: Mutex<VecDeque<Weak<Handle>>>,
}

/// A file that is opened whenever it is needed.
pub struct Handle {
    path: PathBuf,
    files: Arc<OpenFiles>,
    file: Mutex<Option<Arc<dyn File>>>,
    used: AtomicBool,
}

impl OpenFiles {
    pub fn new(disk: Arc<dyn Disk>, capacity: usize) -> Arc<Self> {
        Arc::new(Self { disk, capacity, open: Mutex::default() })
    }

    pub fn handle(self: &Arc<Self>, path: PathBuf) -> Arc<Handle> {
        Arc::new(Handle { path, files: self.clone(), file: Mutex::new(None), used: false.into() })
    }

    /// Closes every file that was not used since the last call.
    pub fn close_idle(&self) {
        let mut open = self.open.lock();
        open.retain(spare);
        metrics::gauge!("sluicegate_storage_open_files").set(open.len() as f64);
    }

    fn admit(&self, handle: Weak<Handle>) {
        let mut open = self.open.lock();
        open.push_back(handle);
        while open.len() > self.capacity {
            let oldest = open.pop_front().filter(spare);
            open.extend(oldest);
        }
    }
}

/// Whether the file stays open for another turn of the clock. If not, it is closed.
fn spare(handle: &Weak<Handle>) -> bool {
    handle.upgrade().is_some_and(|handle| {
        let used = handle.used.swap(false, Relaxed);
        if !used {
            handle.file.lock().take();
        }
        used
    })
}

impl Handle {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn open(self: &Arc<Self>) -> Result<Arc<dyn File>, DiskError> {
        self.get(false).doing("open", &self.path)
    }

    pub fn open_or_create(self: &Arc<Self>) -> Result<Arc<dyn File>, DiskError> {
        self.get(true).doing("create", &self.path)
    }

    /// Reads bytes that were written earlier. That they are gone is damage.
    pub fn read(self: &Arc<Self>, buffer: &mut [u8], position: u64) -> Result<(), LogError> {
        let read = self.get(false).and_then(|file| file.read_at(buffer, position));
        match read.as_ref().map_err(io::Error::kind) {
            Err(io::ErrorKind::NotFound) => Err(self.damage(position, "the file is missing")),
            Err(io::ErrorKind::UnexpectedEof) => {
                Err(self.damage(position, "the file is cut short"))
            }
            _ => Ok(read.doing("read", &self.path)?),
        }
    }

    /// A missing file has none.
    pub fn size(self: &Arc<Self>) -> Result<u64, DiskError> {
        let size = if_present(self.get(false).and_then(|file| file.size()));
        Ok(size.doing("read", &self.path)?.unwrap_or(0))
    }

    pub fn damage(&self, position: u64, what: impl fmt::Display) -> LogError {
        Damage::at(&self.path, position, what).into()
    }

    pub fn remove(&self) -> Result<(), DiskError> {
        self.file.lock().take();
        if_present(self.files.disk.remove_file(&self.path)).map(drop).doing("remove", &self.path)
    }

    fn get(self: &Arc<Self>, create: bool) -> io::Result<Arc<dyn File>> {
        self.used.store(true, Relaxed);
        let mut slot = self.file.lock();
        if let Some(file) = &*slot {
            return Ok(file.clone());
        }
        let file = slot.insert(self.files.disk.open(&self.path, create)?).clone();
        drop(slot);
        self.files.admit(Arc::downgrade(self));
        Ok(file)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}
