//! The store for a site of one instance: a redb file in its data directory.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redb::{
    BackendError, Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition,
    TableError,
};
use tokio::sync::mpsc;

use super::{Change, Event, Item, Outcome, Pending, Revision, Store, Transaction};
use crate::disk::{Disk, Doing, File, if_present, is_for_want_of_room};
use crate::metadata::MetadataError;
use crate::types::Seldom;

/// Each key's revision and value.
const ITEMS: TableDefinition<&str, (u64, &[u8])> = TableDefinition::new("items");
const REVISION: TableDefinition<(), u64> = TableDefinition::new("revision");

/// Everything is read once, at the start.
const CACHE_BYTES: usize = 1 << 20;

/// A commit waits while a watcher is this many changes behind.
const WATCH_BACKLOG: usize = 64;

const RETRY_DELAY: Duration = Duration::from_millis(250);

pub struct EmbeddedStore(Arc<Mutex<Inner>>);

struct Inner {
    database: Database,
    watcher: Option<mpsc::Sender<Event>>,
    /// These are not stored, so they end with the process.
    leased: BTreeMap<String, Revision>,
}

impl EmbeddedStore {
    /// Makes an empty store, in place of whatever an interrupted first start left behind.
    pub fn create(disk: &dyn Disk, path: &Path) -> Result<Self, MetadataError> {
        if_present(disk.remove_file(path)).doing("remove", path).map_err(failed)?;
        Self::on(disk.open(path, true).doing("create", path).map_err(failed)?, path)
    }

    pub fn open(disk: &dyn Disk, path: &Path) -> Result<Self, MetadataError> {
        Self::on(disk.open(path, false).doing("open", path).map_err(failed)?, path)
    }

    fn on(file: Arc<dyn File>, path: &Path) -> Result<Self, MetadataError> {
        let database = Database::builder()
            .set_cache_size(CACHE_BYTES)
            .set_check_integrity_on_open(true)
            .create_with_backend(Backend(file))
            .map_err(|error| {
                failed(format_args!(
                    "{} cannot be read ({error}); restore the data directory from a backup",
                    path.display()
                ))
            })?;
        Ok(Self(Arc::new(Mutex::new(Inner { database, watcher: None, leased: BTreeMap::new() }))))
    }

    fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Inner) -> Result<T, redb::Error> + Send + 'static,
    ) -> Pending<'_, T> {
        let inner = self.0.clone();
        let task = tokio::task::spawn_blocking(move || work(&mut inner.lock()));
        Box::pin(async { task.await.map_err(failed)?.map_err(failed) })
    }
}

fn failed(cause: impl ToString) -> MetadataError {
    MetadataError::Store(cause.to_string())
}

impl Store for EmbeddedStore {
    fn watch(&self) -> Pending<'_, (Change, mpsc::Receiver<Event>)> {
        self.blocking(|inner| {
            let (sender, receiver) = mpsc::channel(WATCH_BACKLOG);
            inner.watcher = Some(sender);
            Ok((inner.read_all()?, receiver))
        })
    }

    fn commit(&self, txn: Transaction) -> Pending<'_, Outcome> {
        if !txn.is_within_limits() {
            return Box::pin(async { Err(failed("the change is too large for one transaction")) });
        }
        // redb takes no more writes after a failed one. Closing the watch lets the instance know.
        self.blocking(|inner| inner.commit(txn).inspect_err(|_| inner.watcher = None))
    }

    /// No leased key here outlives its process.
    fn is_renewed<'a>(&'a self, _: &'a str) -> Pending<'a, bool> {
        Box::pin(async { Ok(true) })
    }

    /// Nobody else could see the leased keys go.
    fn release(&self) -> Pending<'_, ()> {
        Box::pin(async { Ok(()) })
    }
}

impl Inner {
    fn read_all(&self) -> Result<Change, redb::Error> {
        let snapshot = self.database.begin_read()?;
        let mut all = Change { revision: Revision(0), items: Vec::new() };
        let revisions = match snapshot.open_table(REVISION) {
            Err(TableError::TableDoesNotExist(_)) => return Ok(all),
            table => table?,
        };
        all.revision = Revision(revisions.get(())?.map_or(0, |stored| stored.value()));
        for row in snapshot.open_table(ITEMS)?.iter()? {
            let (key, stored) = row?;
            let (revision, value) = stored.value();
            let (key, value) = (key.value().to_owned(), Some(value.to_vec()));
            all.items.push(Item { key, value, revision: Revision(revision) });
        }
        Ok(all)
    }

    fn commit(&mut self, txn: Transaction) -> Result<Outcome, redb::Error> {
        let write = self.database.begin_write()?;
        let (mut items, mut revisions) = (write.open_table(ITEMS)?, write.open_table(REVISION)?);
        let current = revisions.get(())?.map_or(0, |stored| stored.value());
        for (key, expected) in &txn.unchanged {
            let stored = items.get(key.as_str())?.map(|stored| Revision(stored.value().0));
            if stored.or(self.leased.get(key).copied()) != *expected {
                return Ok(Outcome { committed: false, revision: Revision(current) });
            }
        }
        if txn.writes_nothing() {
            return Ok(Outcome { committed: true, revision: Revision(current) });
        }
        let revision = Revision(current + 1);
        revisions.insert((), revision.0)?;
        for (key, value) in &txn.writes {
            match value {
                Some(value) => items.insert(key.as_str(), (revision.0, value.as_slice()))?,
                None => items.remove(key.as_str())?,
            };
        }
        drop((items, revisions));
        write.commit()?;

        self.leased.retain(|key, _| txn.writes.iter().all(|(written, _)| written != key));
        self.leased.extend(txn.leased.iter().map(|(key, _)| (key.clone(), revision)));
        let leased = txn.leased.into_iter().map(|(key, value)| (key, Some(value)));
        let item = |(key, value)| Item { key, value, revision };
        let items = txn.writes.into_iter().chain(leased).map(item).collect();
        let changed = Event::Changed(Change { revision, items });
        self.watcher.take_if(|watcher| watcher.blocking_send(changed).is_err());
        Ok(Outcome { committed: true, revision })
    }
}

/// Puts redb on the file layer. The data directory's lock keeps other processes out.
#[derive(Debug)]
struct Backend(Arc<dyn File>);

impl StorageBackend for Backend {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.size()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(self.0.read_at(out, offset)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        Ok(self.0.set_size(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.0.sync()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        // redb takes no more writes after a failed one, so this waits for room, as the journal does.
        let warning = Seldom::default();
        loop {
            match self.0.write_at(data, &[], offset) {
                Err(error) if is_for_want_of_room(error.kind()) => {
                    if warning.is_due() {
                        tracing::warn!("a change to the metadata waits for the disk: {error}");
                    }
                    std::thread::sleep(RETRY_DELAY);
                }
                written => return Ok(written?),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::sim::SimDisk;

    fn put(key: &str, expected: Option<u64>) -> Transaction {
        let unchanged = vec![(key.to_owned(), expected.map(Revision))];
        Transaction { unchanged, writes: vec![(key.to_owned(), Some(vec![1]))], leased: Vec::new() }
    }

    fn new_store() -> EmbeddedStore {
        EmbeddedStore::create(&SimDisk::with_dir("/d".as_ref()), "/d/store".as_ref()).unwrap()
    }

    #[tokio::test]
    async fn a_write_on_a_stale_revision_changes_nothing() {
        let store = new_store();
        let (_, mut changes) = store.watch().await.unwrap();
        for (expected, committed, revision) in
            [(None, true, 1), (None, false, 1), (Some(1), true, 2)]
        {
            let outcome = store.commit(put("a", expected)).await.unwrap();
            assert_eq!(outcome, Outcome { committed, revision: Revision(revision) });
        }
        for revision in [1, 2].map(Revision) {
            let event = changes.recv().await.unwrap();
            assert!(matches!(event, Event::Changed(change) if change.revision == revision));
        }
        assert!(changes.is_empty());
    }

    #[tokio::test]
    async fn etcds_limits_hold_here_too() {
        let store = new_store();
        let writes = |count, len| Transaction {
            writes: (0..count).map(|key: usize| (key.to_string(), Some(vec![0; len]))).collect(),
            ..Transaction::default()
        };
        assert!(store.commit(writes(127, 1)).await.unwrap().committed);
        assert!(store.commit(writes(128, 1)).await.is_err());
        assert!(store.commit(writes(2, 800_000)).await.is_err());
    }
}
