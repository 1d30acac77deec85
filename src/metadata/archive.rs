//! A copy of all that etcd has of a site, which each instance keeps so that etcd can be replaced.
//!
//! To restore one is to restore etcd to that revision. So the instances' marks still refuse it if
//! any of them has seen more.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::error::MetadataError;
use super::image::Image;
use super::schema::{self, FORMAT};
use super::store::{Change, Item, Revision, Store, Transaction};
use crate::types::InstanceId;

/// Its name in a data directory.
pub const ARCHIVE_FILE: &str = "site.json";

/// The key whose presence makes a site.
const SITE: &str = "site";

/// etcd's revision rises by one with each write, and only so. More would take many minutes.
const MAX_RAISE: u64 = 1_000_000;
const RAISES_AT_ONCE: u64 = 64;

#[derive(Clone, Serialize, Deserialize)]
pub struct Archive {
    format: u32,
    /// Whose it is.
    pub instance: InstanceId,
    pub revision: Revision,
    /// Without those that end with a lease.
    keys: BTreeMap<Arc<str>, Arc<str>>,
}

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error(
        "etcd has a site under that name; choose an unused site.name for every instance, or an \
         empty etcd"
    )]
    Taken,
    #[error(
        "etcd's revision is {0} below the site's; raise it with `etcdutl snapshot restore \
         --bump-revision {0} --mark-compacted`, and try again"
    )]
    FarBehind(u64),
    #[error(transparent)]
    Metadata(#[from] MetadataError),
}

impl Archive {
    pub(super) fn new(instance: InstanceId) -> Self {
        Self { format: FORMAT, instance, revision: Revision::default(), keys: BTreeMap::new() }
    }

    /// The change must have been read without fault, so its values are JSON.
    pub(super) fn apply(&mut self, change: &Change) {
        self.revision = change.revision;
        for Item { key, value, .. } in change.items.iter().filter(|it| !schema::is_leased(&it.key))
        {
            match value {
                Some(json) => {
                    self.keys.insert((&**key).into(), String::from_utf8_lossy(json).into())
                }
                None => self.keys.remove(&**key),
            };
        }
    }

    /// It fails as a start on this metadata would.
    pub fn image(&self) -> Result<Image, MetadataError> {
        if self.format > FORMAT {
            return Err(MetadataError::Newer { key: SITE.into(), found: self.format });
        }
        let revision = self.revision;
        let items = self.writes().map(|(key, value)| Item { key, value, revision }).collect();
        let mut image = Image::default();
        image.apply(schema::read(&image, &Change { revision, items })?);
        Ok(image)
    }

    fn writes(&self) -> impl Iterator<Item = (String, Option<Vec<u8>>)> {
        self.keys.iter().map(|(key, json)| (key.to_string(), Some(json.as_bytes().to_vec())))
    }

    /// Writes it to a store that has no site. The site appears only with the last write, so an
    /// attempt that is cut off can be repeated. `report` is told how many writes are left.
    pub async fn restore(
        &self,
        store: &dyn Store,
        patience: Duration,
        report: impl Fn(u64),
    ) -> Result<(), RestoreError> {
        let silent = |_| MetadataError::Unavailable("no member answers; check site.etcd".into());
        let (found, mut changes) = timeout(patience, store.watch()).await.map_err(silent)??;
        tokio::spawn(async move { while changes.recv().await.is_some() {} });
        let siteless = |writes| Transaction {
            unchanged: vec![(SITE.into(), None)],
            writes,
            leased: Vec::new(),
        };
        let commit = async |txn| match store.commit(txn).await? {
            outcome if outcome.committed => Ok(outcome.revision),
            _ => Err(RestoreError::Taken),
        };

        // The instances refuse a site whose revision is below one that they have seen.
        let raise = || commit(siteless(vec![(SITE.into(), None)]));
        let mut left = self.revision.0.saturating_sub(raise().await?.0);
        if left > MAX_RAISE {
            return Err(RestoreError::FarBehind(left));
        }
        while left > 0 {
            report(left);
            try_join_all((0..left.min(RAISES_AT_ONCE)).map(|_| raise())).await?;
            left = left.saturating_sub(RAISES_AT_ONCE);
        }

        let leftovers = found.items.into_iter().map(|it| (it.key, None));
        let (site, rest): (Vec<_>, Vec<_>) = self.writes().partition(|(key, _)| key == SITE);
        let mut txn = Transaction::default();
        for write in leftovers.chain(rest) {
            if !txn.absorb(Transaction { writes: vec![write.clone()], ..Transaction::default() }) {
                commit(siteless(std::mem::replace(&mut txn.writes, vec![write]))).await?;
            }
        }
        commit(siteless(txn.writes)).await?;
        commit(siteless(site)).await.map(drop)
    }
}
