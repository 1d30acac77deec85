//! The store: one segmented log of Kafka batches per partition, and what makes them durable.
//!
//! An append goes to its segment's page cache at once. [`durability`] then makes it survive a power
//! cut, and recovery tells what was promised from what was not. `docs/storage.md` has the formats.

mod append;
mod compaction;
mod cut;
mod durability;
mod error;
mod files;
mod index;
mod ledger;
mod read;
mod repair;
mod retention;
mod rewind;
mod rewrite;
mod scan;
mod segment;
mod space;
mod state;
mod store;
mod survey;
#[cfg(test)]
mod tests;
mod transact;

pub use append::Appended;
pub use error::{LogError, StoreError};
pub use ledger::{ActiveProducer, Ending, Pass, SequenceError};
#[cfg(test)]
pub use ledger::{Epochs, Ledger};
pub use read::{Payload, SegmentFile, Slice, Wanted};
pub use scan::Found;
pub use space::Space;
pub use state::{Bounds, Log, LogName, Watcher};
pub use store::{LogStore, StoreOptions};
pub use survey::{Flaw, Met};
