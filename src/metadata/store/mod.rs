//! The one interface to where metadata is kept: compare-and-swap, and watch.
//!
//! It is what etcd offers, limits included, so that whatever works on one store works on any.

mod embedded;
mod etcd;

use std::pin::Pin;

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

pub use self::embedded::EmbeddedStore;
pub use self::etcd::EtcdStore;
use super::error::MetadataError;

/// Orders the store's changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Revision(pub u64);

pub type Pending<'a, T> = Pin<Box<dyn Future<Output = Result<T, MetadataError>> + Send + 'a>>;

pub trait Store: Send + Sync {
    /// Everything that is stored, as one change, and then what follows in order. Called once.
    fn watch(&self) -> Pending<'_, (Change, mpsc::Receiver<Event>)>;

    /// Makes all of the writes durably, or none. One with no writes only checks its conditions.
    fn commit(&self, txn: Transaction) -> Pending<'_, Outcome>;

    /// Watches a leased key for a while. True only if its process was seen to keep it alive.
    fn is_renewed<'a>(&'a self, key: &'a str) -> Pending<'a, bool>;

    /// Removes this process's leased keys now.
    fn release(&self) -> Pending<'_, ()>;
}

#[derive(Debug)]
pub enum Event {
    Changed(Change),
    /// Changes may be happening unseen, and the lease may run out.
    OutOfTouch,
    /// Ends that, with the difference that the unseen changes made.
    InTouch(Change),
    /// Nothing follows this.
    Failed(MetadataError),
}

#[derive(Debug)]
pub struct Change {
    /// That of the latest commit so far. A lease that runs out is a change, but not a commit.
    pub revision: Revision,
    pub items: Vec<Item>,
}

#[derive(Debug)]
pub struct Item {
    pub key: String,
    /// None if the key was removed.
    pub value: Option<Vec<u8>>,
    /// When the key was last written.
    pub revision: Revision,
}

#[derive(Debug, Default)]
pub struct Transaction {
    /// Each key must have been last written at this revision, or for None be absent.
    pub unchanged: Vec<(String, Option<Revision>)>,
    /// None removes the key.
    pub writes: Vec<(String, Option<Vec<u8>>)>,
    /// Writes of keys that vanish when this process stops, or has been out of touch for too long.
    pub leased: Vec<(String, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// False if a key had changed.
    pub committed: bool,
    /// That of the latest commit: this one, if it wrote anything.
    pub revision: Revision,
}

impl Transaction {
    // etcd's defaults for `--max-txn-ops` and `--max-request-bytes`, less what its store adds.
    pub const MAX_OPERATIONS: usize = 127;
    const MAX_BYTES: usize = (1536 - 64) << 10;

    pub fn writes_nothing(&self) -> bool {
        self.writes.is_empty() && self.leased.is_empty()
    }

    pub fn is_within_limits(&self) -> bool {
        self.fits_with(&Self::default())
    }

    /// Adds `other` if this is empty or both fit into one. Says whether it did.
    pub fn absorb(&mut self, other: Self) -> bool {
        let fits = self.writes_nothing() || self.fits_with(&other);
        if fits {
            self.unchanged.extend(other.unchanged);
            self.writes.retain(|(key, _)| other.writes.iter().all(|(later, _)| later != key));
            self.writes.extend(other.writes);
            self.leased.extend(other.leased);
        }
        fits
    }

    fn fits_with(&self, other: &Self) -> bool {
        let conditions = self.unchanged.iter().chain(&other.unchanged).map(|(key, _)| key.len());
        let writes = self.writes.iter().chain(&other.writes);
        let writes = writes.map(|(key, value)| key.len() + value.as_ref().map_or(0, Vec::len));
        let leased = self.leased.iter().chain(&other.leased);
        let writes = writes.chain(leased.map(|(key, value)| key.len() + value.len()));
        conditions.clone().count().max(writes.clone().count()) <= Self::MAX_OPERATIONS
            && conditions.chain(writes).sum::<usize>() <= Self::MAX_BYTES
    }
}
