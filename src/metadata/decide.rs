//! Turns a decision into a commit: decide on the image, write on condition that nothing it read
//! has changed, and wait to see the change arrive.

use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::Metadata;
use super::error::{MetadataError, Refused};
use super::image::Image;
use super::store::{Outcome, Revision, Transaction};
use crate::types::{Incarnation, InstanceId};

/// How long one decision may take, lost races included, before its caller is told to try again.
const PATIENCE: Duration = Duration::from_secs(10);

/// A race can be lost to a lease that ran out, which has no revision to wait for.
const EXPIRY_DELAY: Duration = Duration::from_millis(50);

/// What must still hold at the moment of a commit. A lease alone would not fence it: a process can
/// be paused between checking and writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fence {
    None,
    /// This process holds its instance's id.
    Member,
    /// This process is the controller.
    Controller,
    /// That instance serves, and has not started again (KIP-903).
    Serving(InstanceId, Incarnation),
}

impl Metadata {
    /// Waits until the image shows every commit that was made before the call.
    pub async fn catch_up(&self) -> Result<(), MetadataError> {
        let asked = Instant::now();
        let mut last_read = self.last_read.lock().await;
        // Callers that queued up behind one read share the next.
        if *last_read <= asked {
            let (began, deadline) = (Instant::now(), asked + PATIENCE);
            let read = timeout_at(deadline, self.store.commit(Transaction::default())).await;
            self.await_revision(read.map_err(|_| too_slow())??.revision, deadline).await?;
            *last_read = began;
        }
        Ok(())
    }

    /// Commits what `decide` writes. If the store was ahead of the image, decides again.
    pub(super) async fn decide<T>(
        &self,
        decide: impl Fn(&Image, &mut Transaction) -> Result<T, Refused>,
    ) -> Result<T, MetadataError> {
        let before = self.image().revision;
        match self.decide_on_image(&decide).await {
            // Another instance may just have made the change that this one relies on.
            Err(MetadataError::Refused(_))
                if self.catch_up().await.is_ok() && self.image().revision > before =>
            {
                self.decide_on_image(&decide).await
            }
            decided => decided,
        }
    }

    /// Commits what `write` writes for each item, as many to a transaction as fit.
    pub(super) async fn decide_each<I>(
        &self,
        mut items: &[I],
        fence: Fence,
        write: impl Fn(&Image, &I, &mut Transaction),
    ) -> Result<(), MetadataError> {
        while !items.is_empty() {
            let decide = |image: &Image, txn: &mut Transaction| {
                self.fence(fence, image, txn)?;
                let fits = |item: &&I| {
                    let mut part = Transaction::default();
                    write(image, item, &mut part);
                    part.writes_nothing() || txn.absorb(part)
                };
                Ok(items.iter().take_while(fits).count())
            };
            items = &items[self.decide_on_image(&decide).await?..];
        }
        Ok(())
    }

    pub(super) fn fence(
        &self,
        fence: Fence,
        image: &Image,
        txn: &mut Transaction,
    ) -> Result<(), Refused> {
        let guarded = match fence {
            Fence::None => return Ok(()),
            Fence::Member if self.is_member(image) => self.here,
            Fence::Controller if self.is_controller(image) => {
                txn.guard_controller(image);
                self.here
            }
            Fence::Serving(id, incarnation) if image.serves_as(id, incarnation) => id,
            _ => return Err(Refused::Fenced),
        };
        txn.guard_presence(image, guarded);
        Ok(())
    }

    async fn decide_on_image<T>(
        &self,
        decide: &impl Fn(&Image, &mut Transaction) -> Result<T, Refused>,
    ) -> Result<T, MetadataError> {
        let _alone = self.deciding.lock().await;
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            let (mut txn, mut changes) = (Transaction::default(), self.changes());
            let decided = decide(&self.image(), &mut txn)?;
            if txn.writes_nothing() {
                return Ok(decided);
            } else if !txn.is_within_limits() {
                let why = "the change is too large for one of etcd's transactions";
                return Err(Refused::Limit(why.into()).into());
            }
            let Outcome { committed, revision } = self.store.commit(txn).await?;
            self.await_revision(revision, deadline).await?;
            if committed {
                return Ok(decided);
            }
            let _changed_or_not = timeout(EXPIRY_DELAY, changes.changed()).await;
        }
        Err(too_slow())
    }

    async fn await_revision(&self, wanted: Revision, by: Instant) -> Result<(), MetadataError> {
        let mut changes = self.changes();
        while self.image().revision < wanted {
            timeout_at(by, changes.changed()).await.map_err(|_| too_slow())?.expect("this sends");
        }
        Ok(())
    }
}

fn too_slow() -> MetadataError {
    MetadataError::Unavailable(format!("no outcome within {PATIENCE:?}"))
}
