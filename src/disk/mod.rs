//! The file layer. Everything stored goes through it, so that tests can put a disk in its place
//! that loses and tears whatever was not synced.

mod draft;
mod os;
#[cfg(test)]
pub mod sim;

use std::fmt::Debug;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use draft::DraftDisk;
pub use os::OsDisk;

pub trait Disk: Debug + Send + Sync {
    /// Opens a file for reading and writing.
    fn open(&self, path: &Path, create: bool) -> io::Result<Arc<dyn File>>;
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// Succeeds if the directory is already there.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    /// Makes the directory's entries durable: creations, renames and removals.
    fn sync_dir(&self, dir: &Path) -> Result<(), DiskError>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn remove_dir_all(&self, dir: &Path) -> io::Result<()>;
}

pub trait File: Debug + Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn set_size(&self, size: u64) -> io::Result<()>;
    /// Fills all of `buffer`.
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;
    /// Writes `head` and then `rest`, whole.
    fn write_at(&self, head: &[u8], rest: &[u8], position: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// The descriptor for `sendfile`, if the kernel holds this file.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;
}

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct DiskError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

const SYNC: &str = "sync";

impl DiskError {
    /// After a failed sync the kernel may have dropped the data and forgotten that it did, so a
    /// second sync proves nothing. Any other failure can be tried again.
    pub fn is_failed_sync(&self) -> bool {
        self.action == SYNC
    }

    pub fn kind(&self) -> io::ErrorKind {
        self.cause.kind()
    }
}

/// Says what was being done to which file.
pub trait Doing<T>: Sized {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, DiskError>;

    fn syncing(self, path: &Path) -> Result<T, DiskError> {
        self.doing(SYNC, path)
    }
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T, DiskError> {
        self.map_err(|cause| DiskError { action, path: path.to_owned(), cause })
    }
}

pub fn is_for_want_of_room(kind: io::ErrorKind) -> bool {
    matches!(kind, io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Turns "no such file" into None.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl dyn Disk {
    /// The whole of a file, if it exists.
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, DiskError> {
        let read = self.open(path, false).and_then(|file| {
            let mut bytes = vec![0; file.size()? as usize];
            file.read_at(&mut bytes, 0)?;
            Ok(bytes)
        });
        if_present(read).doing("read", path)
    }

    /// Replaces a file durably. A crash leaves the old contents or the new.
    pub fn replace(&self, path: &Path, contents: &[u8]) -> Result<(), DiskError> {
        let draft = path.with_extension("new");
        let file = self.open(&draft, true).doing("create", &draft)?;
        file.set_size(0).and_then(|()| file.write_at(contents, &[], 0)).doing("write", &draft)?;
        file.sync().syncing(&draft)?;
        self.rename(&draft, path).doing("replace", path)?;
        self.sync_dir(path.parent().expect("a file lies in a directory"))
    }
}
