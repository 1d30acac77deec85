//! The data directory's lock, and the file that says what it holds and whose it is.

use std::fs::{self, TryLockError};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::disk::{Disk, DiskError, Doing, OsDisk};
use crate::types::{ClusterId, InstanceId};

/// The version of the directory as a whole. It rises with that of anything in it.
const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum DataDirError {
    #[error("{} is locked by another process; stop that, or choose another with --data-dir", .0.display())]
    Locked(PathBuf),
    #[error("{} has format {found}, and this release reads up to {FORMAT}; use a newer Sluicegate", dir.display())]
    Newer { dir: PathBuf, found: u32 },
    #[error("{} belongs to instance {found}; set instance.id to that, or choose another with --data-dir", dir.display())]
    OtherInstance { dir: PathBuf, found: InstanceId },
    #[error("the metadata in {} is not that of its logs; restore the directory from a backup", .0.display())]
    OtherSite(PathBuf),
    #[error("{} cannot be read ({cause}); restore the data directory from a backup", file.display())]
    Unreadable { file: PathBuf, cause: String },
    #[error(transparent)]
    Disk(#[from] DiskError),
}

/// Written last at the first start, so a directory without one has never served.
#[derive(Debug, Serialize, Deserialize)]
pub struct Identity {
    format: u32,
    pub cluster_id: ClusterId,
    instance_id: InstanceId,
}

/// Makes the directory if need be, and keeps other processes out while the result lives.
pub fn lock(dir: &Path) -> Result<fs::File, DataDirError> {
    let existing = dir.ancestors().position(Path::exists).unwrap_or(0);
    fs::create_dir_all(dir).doing("create", dir)?;
    dir.ancestors().skip(1).take(existing).try_for_each(|parent| OsDisk.sync_dir(parent))?;
    // Locking the directory itself leaves no file behind in one that is then refused.
    let handle = fs::File::open(dir).doing("open", dir)?;
    match handle.try_lock() {
        Ok(()) => Ok(handle),
        Err(TryLockError::WouldBlock) => Err(DataDirError::Locked(dir.to_owned())),
        Err(TryLockError::Error(cause)) => Ok(Err(cause).doing("lock", dir)?),
    }
}

impl Identity {
    pub fn new(instance_id: InstanceId) -> Self {
        Self { format: FORMAT, cluster_id: ClusterId::random(), instance_id }
    }

    /// None if the directory is new.
    pub fn read(
        disk: &(dyn Disk + 'static),
        dir: &Path,
        id: InstanceId,
    ) -> Result<Option<Self>, DataDirError> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let file = Self::path(dir);
        let unreadable = |cause: &dyn ToString| DataDirError::Unreadable {
            file: file.clone(),
            cause: cause.to_string(),
        };
        let Some(json) = disk.read(&file)? else {
            let served = disk.list(dir).doing("list", dir)?.iter().any(|name| name == "logs");
            return if served {
                Err(unreadable(&"it is missing, though there are logs"))
            } else {
                Ok(None)
            };
        };
        let Version { format } =
            serde_json::from_slice(&json).map_err(|error| unreadable(&error))?;
        if format > FORMAT {
            return Err(DataDirError::Newer { dir: dir.to_owned(), found: format });
        }
        let identity: Self = serde_json::from_slice(&json).map_err(|error| unreadable(&error))?;
        if identity.instance_id != id {
            return Err(DataDirError::OtherInstance {
                dir: dir.to_owned(),
                found: identity.instance_id,
            });
        }
        Ok(Some(identity))
    }

    pub fn write(&self, disk: &(dyn Disk + 'static), dir: &Path) -> Result<(), DataDirError> {
        let json = serde_json::to_string_pretty(self).expect("it is plain data") + "\n";
        Ok(disk.replace(&Self::path(dir), json.as_bytes())?)
    }

    fn path(dir: &Path) -> PathBuf {
        dir.join("identity.json")
    }
}
