//! A persisted cache: one JSON file in the data directory, which is replaced whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::cache::Kept;
use crate::disk::{Disk, DiskError};
use crate::types::blocking;

const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum CacheError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("{} has format {format}, and this release reads {FORMAT}; run a newer one", path.display())]
    Newer { path: PathBuf, format: u32 },
    #[error("{} is damaged ({cause}); remove it, and each key gets a target anew", path.display())]
    Damaged { path: PathBuf, cause: serde_json::Error },
}

#[derive(Serialize, Deserialize)]
struct Contents<K> {
    format: u32,
    keys: K,
}

#[derive(Clone)]
pub struct CacheFile {
    disk: Arc<dyn Disk>,
    path: PathBuf,
}

impl CacheFile {
    pub fn new(disk: Arc<dyn Disk>, data_dir: &Path, router: &str) -> Self {
        Self { disk, path: data_dir.join(format!("router-{router}.json")) }
    }

    pub fn read(&self) -> Result<Vec<Kept>, CacheError> {
        let Some(json) = self.disk.read(&self.path)? else { return Ok(Vec::new()) };
        match self.parse::<Option<IgnoredAny>>(&json)?.format {
            ..=FORMAT => Ok(self.parse(&json)?.keys),
            format => Err(CacheError::Newer { path: self.path.clone(), format }),
        }
    }

    pub async fn write(&self, keys: Vec<Kept>) -> Result<(), DiskError> {
        let Self { disk, path } = self.clone();
        blocking(move || {
            let json = serde_json::to_vec(&Contents { format: FORMAT, keys });
            disk.replace(&path, &json.expect("it has no map"))
        })
        .await
    }

    fn parse<K: DeserializeOwned>(&self, json: &[u8]) -> Result<Contents<K>, CacheError> {
        serde_json::from_slice(json)
            .map_err(|cause| CacheError::Damaged { path: self.path.clone(), cause })
    }
}
