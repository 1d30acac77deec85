//! How appends come to survive a power cut, and how they are found again after one.
//!
//! - The [`syncer`] copies small appends from every log into one [`journal`], so that one sync
//!   covers them all. A large append syncs its own segment, and the journal notes how far.
//! - A [`snapshot`] is one log's state at a moment up to which its files are synced. Dropping or
//!   replacing segments puts one in the journal, so a replay cannot undo it.
//! - A [`checkpoint`] is a snapshot of every log. It lets the journal before it be overwritten.
//! - [`recovery`] starts from those and reads only what came later. What they vouch for is
//!   *promised*: a fault inside it is damage, and a fault after it is a torn tail.

pub(super) mod checkpoint;
mod journal;
mod progress;
pub(super) mod recovery;
mod snapshot;
mod syncer;

pub(super) use journal::{Entry, Generation, Journal};
pub(super) use progress::Progress;
pub(super) use snapshot::{Contents, Revision, Snapshot};
pub(super) use syncer::{Inbox, Syncer};
