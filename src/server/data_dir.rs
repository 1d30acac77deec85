//! The data directory's lock, and the file that says what it holds and whose it is.

use std::fs::{self, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::disk::{Disk, DiskError, Doing, OsDisk};
use crate::metadata::Revision;
use crate::types::{ClusterId, Incarnation, InstanceId};

/// The version of the directory as a whole. It rises with that of anything in it.
const FORMAT: u32 = 1;

pub const METADATA_FILE: &str = "metadata.redb";

#[derive(Debug, thiserror::Error)]
pub enum DataDirError {
    #[error("{} is locked by another process; stop that, or choose another with --data-dir", .0.display())]
    Locked(PathBuf),
    #[error("{} is no instance's data directory; name one that has an identity.json", .0.display())]
    Unused(PathBuf),
    #[error("{} has format {found}, and this release reads up to {FORMAT}; use a newer Sluicegate", dir.display())]
    Newer { dir: PathBuf, found: u32 },
    #[error("{} belongs to instance {found}; set instance.id to that, or choose another with --data-dir", dir.display())]
    OtherInstance { dir: PathBuf, found: InstanceId },
    #[error("the metadata in {} is not that of its logs; restore the directory from a backup", .0.display())]
    OtherMetadata(PathBuf),
    #[error("{} belongs to another site than the one that etcd has under {site:?}; correct site.name or site.etcd, or choose another directory with --data-dir", dir.display())]
    OtherSite { dir: PathBuf, site: String },
    #[error("{} belongs to a site whose metadata is in etcd; set site.etcd", .0.display())]
    NeedsEtcd(PathBuf),
    #[error("instance {id} has been removed from the site, and {} is left as it is; to join again, choose an empty directory with --data-dir", dir.display())]
    Removed { dir: PathBuf, id: InstanceId },
    #[error("etcd already has another site under {site:?}, so {} cannot bring its own there; choose an unused site.name, start this instance first, and give the others empty directories", dir.display())]
    NameTaken { dir: PathBuf, site: String },
    #[error("{} cannot be read ({cause}); restore the data directory from a backup", file.display())]
    Unreadable { file: PathBuf, cause: String },
    #[error(transparent)]
    Disk(#[from] DiskError),
}

pub struct DataDir {
    pub disk: Arc<dyn Disk>,
    pub path: PathBuf,
    identity: Mutex<Option<Identity>>,
}

/// Written before the logs are first opened, so a directory without one has never served.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub format: u32,
    pub cluster_id: ClusterId,
    pub instance_id: InstanceId,
    pub home: Home,
    /// That of its last start. The site knows a later one if this is a stale copy.
    pub incarnation: Incarnation,
    /// Set while records may have been acknowledged that are only in the page cache. It is the id
    /// of the boot whose cache that is, or empty if the cache cannot be relied on.
    pub unsynced: Option<String>,
}

/// Where the metadata that goes with the logs is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Home {
    Embedded,
    /// It is being copied to etcd, so the embedded store may change no more.
    Moving,
    Etcd {
        /// The site's latest revision that this directory has noted.
        seen: Revision,
        /// What etcd is known to have as this instance's mark. None until it has served.
        marked: Option<Revision>,
    },
}

/// Changes with each start of the kernel. Empty on a system that has none.
pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// Makes the directory if need be, and keeps other processes out while the result lives.
pub fn lock(dir: &Path) -> Result<fs::File, DataDirError> {
    let existing = dir.ancestors().position(Path::exists).unwrap_or(0);
    // It holds every record, and the hashes of passwords.
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).doing("create", dir)?;
    dir.ancestors().skip(1).take(existing).try_for_each(|parent| OsDisk.sync_dir(parent))?;
    lock_existing(dir)
}

/// Locking the directory itself leaves no file behind in one that is then refused.
pub fn lock_existing(dir: &Path) -> Result<fs::File, DataDirError> {
    let handle = fs::File::open(dir).doing("open", dir)?;
    match handle.try_lock() {
        Ok(()) => Ok(handle),
        Err(TryLockError::WouldBlock) => Err(DataDirError::Locked(dir.to_owned())),
        Err(TryLockError::Error(cause)) => Ok(Err(cause).doing("lock", dir)?),
    }
}

impl DataDir {
    pub fn open(disk: Arc<dyn Disk>, path: PathBuf, id: InstanceId) -> Result<Self, DataDirError> {
        let identity = Identity::read(&*disk, &path)?;
        if let Some(found) = identity.as_ref().map(|it| it.instance_id).filter(|it| *it != id) {
            return Err(DataDirError::OtherInstance { dir: path, found });
        }
        Ok(Self { disk, path, identity: Mutex::new(identity) })
    }

    /// None if the directory is new.
    pub fn identity(&self) -> Option<Identity> {
        self.identity.lock().clone()
    }

    pub fn metadata_file(&self) -> PathBuf {
        self.path.join(METADATA_FILE)
    }

    pub fn write(&self, identity: Identity) -> Result<(), DataDirError> {
        self.replace(|_| Some(identity))
    }

    pub fn move_home(&self, home: Home) -> Result<(), DataDirError> {
        self.replace(|old| Some(Identity { home, ..old?.clone() }))
    }

    pub fn note_synced(&self) -> Result<(), DataDirError> {
        self.change_unsynced(None)
    }

    /// After a failed sync the kernel may have dropped what it held.
    pub fn distrust_cache(&self) -> Result<(), DataDirError> {
        self.change_unsynced(Some(String::new()))
    }

    fn change_unsynced(&self, unsynced: Option<String>) -> Result<(), DataDirError> {
        self.replace(|old| {
            Some(Identity { unsynced, ..old.filter(|it| it.unsynced.is_some())?.clone() })
        })
    }

    fn replace(
        &self,
        new: impl FnOnce(Option<&Identity>) -> Option<Identity>,
    ) -> Result<(), DataDirError> {
        let mut current = self.identity.lock();
        let Some(new) = new(current.as_ref()) else { return Ok(()) };
        if current.is_none() {
            // The embedded store must be there whenever this file is.
            self.disk.sync_dir(&self.path)?;
        }
        let json = serde_json::to_string_pretty(&new).expect("it is plain data") + "\n";
        self.disk.replace(&Identity::path(&self.path), json.as_bytes())?;
        *current = Some(new);
        Ok(())
    }
}

impl Identity {
    pub fn new(cluster_id: ClusterId, instance_id: InstanceId) -> Self {
        let (home, incarnation) = (Home::Embedded, Incarnation::default());
        Self { format: FORMAT, cluster_id, instance_id, home, incarnation, unsynced: None }
    }

    /// Whether records that it acknowledged may be gone. Those of a killed process are not.
    pub fn may_have_lost_some(&self) -> bool {
        self.unsynced.as_ref().is_some_and(|boot| boot.is_empty() || *boot != boot_id())
    }

    pub fn read(disk: &(dyn Disk + 'static), dir: &Path) -> Result<Option<Self>, DataDirError> {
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
        serde_json::from_slice(&json).map(Some).map_err(|error| unreadable(&error))
    }

    fn path(dir: &Path) -> PathBuf {
        dir.join("identity.json")
    }
}
