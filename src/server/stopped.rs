//! The data directory of an instance that is not running, as the `log` commands open it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::ServerError;
use super::data_dir::{DataDirError, Home, Identity, METADATA_FILE, lock_existing};
use crate::disk::{Disk, DraftDisk, OsDisk};
use crate::log::{LogStore, StoreOptions};
use crate::metadata::EmbeddedStore;

const OPTIONS: StoreOptions = StoreOptions { sync_delay: None, max_open_files: 64 };

/// No instance can start on it while this lives.
pub struct Stopped {
    pub path: PathBuf,
    identity: Identity,
    _lock: fs::File,
}

impl Stopped {
    pub fn open(path: &Path) -> Result<Self, DataDirError> {
        let lock = lock_existing(path)?;
        let identity = Identity::read(&DraftDisk::default(), path)?;
        let identity = identity.ok_or_else(|| DataDirError::Unused(path.into()))?;
        Ok(Self { path: path.into(), identity, _lock: lock })
    }

    pub fn may_have_replicas(&self) -> bool {
        self.identity.home != Home::Embedded
    }

    pub fn check_metadata(&self) -> Result<(), ServerError> {
        if !matches!(self.identity.home, Home::Etcd { .. }) {
            EmbeddedStore::open(&DraftDisk::default(), &self.path.join(METADATA_FILE))?;
        }
        Ok(())
    }

    /// The logs as a start would find them. Whatever is done to them changes no file.
    pub fn draft(&self) -> Result<LogStore, ServerError> {
        self.logs_on(Arc::new(DraftDisk::default()))
    }

    pub fn recover(&self) -> Result<LogStore, ServerError> {
        self.logs_on(Arc::new(OsDisk))
    }

    fn logs_on(&self, disk: Arc<dyn Disk>) -> Result<LogStore, ServerError> {
        Ok(LogStore::open(disk, self.path.clone(), OPTIONS)?)
    }
}
