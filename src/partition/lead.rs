//! A partition's dealings, as owner, with its followers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::error::PartitionError;
use super::news::News;
use super::owner::{Asker, Proposal};
use super::replica::{Position, Verdict};
use super::state::{Partition, Source};
use crate::log::{Slice, Wanted};
use crate::metadata::Phase;
use crate::types::{InstanceId, LeaderEpoch, Offset};

/// What an owner makes of a follower's position.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub verdict: Verdict,
    /// The end of what there is to send. It need not be synced here yet, so that replicas sync
    /// side by side.
    pub end: Offset,
    /// Whether commits wait for this follower.
    pub awaited: bool,
    /// Whether the position has just led to a [`Proposal`].
    pub proposed: bool,
}

impl Partition {
    /// Judges a position, and has `news` told when the offer may have changed.
    pub fn offer(&self, asker: Asker, mut at: Position, news: &Arc<News>) -> Offer {
        let rewinds = matches!(self.role.read().topic.phase(), Some(Phase::Rewinding(_)));
        let mut standing = self.standing.lock();
        let Ok(bounds) = self.log.bounds() else {
            return Offer {
                verdict: Verdict::Refused,
                end: at.end,
                awaited: false,
                proposed: false,
            };
        };
        if rewinds {
            // This owner lacks committed records on purpose, and is not outdone by them.
            at.high_watermark = at.high_watermark.min(bounds.end);
        }
        let (verdict, proposed) = standing.replica.on_position(asker, at, bounds, &*self.log);
        let awaited = standing.replica.owner().is_some_and(|owner| owner.waits_for(asker.id));
        standing.followers.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(news));
        standing.followers.push(Arc::downgrade(news));
        self.publish(standing, false);
        Offer { verdict, end: bounds.end, awaited, proposed }
    }

    /// Whether a move is adding this replica, so that its copying is held to a rate.
    pub fn is_adding(&self, id: InstanceId) -> bool {
        self.role.read().placement(self.index()).is_some_and(|placement| placement.is_adding(id))
    }

    /// As owner, the first of these followers that can serve a consumer from `offset` (KIP-392).
    pub fn follower_among(&self, nearby: &[InstanceId], offset: Offset) -> Option<InstanceId> {
        nearby.iter().copied().find(|id| {
            self.standing.lock().replica.owner().is_some_and(|it| it.can_serve(*id, offset))
        })
    }

    /// Reads for a follower of `epoch`. It blocks only if `cold`; without that, None means that
    /// the records are not in the page cache.
    pub fn read_for_follower(
        &self,
        epoch: LeaderEpoch,
        wanted: Wanted,
        cold: bool,
    ) -> Result<Option<Slice>, PartitionError> {
        let slice = if cold { Some(self.read(wanted)?) } else { self.read_fresh(wanted)? };
        // Had the epoch ended, these could be another owner's records.
        self.marks(Some(epoch))?;
        Ok(slice)
    }

    /// The changes to the in-sync set that this instance wants as owner.
    pub fn review(&self, now: Instant, lag_timeout: Duration) -> Vec<Proposal> {
        let mut standing = self.standing.lock();
        match (standing.replica.owner_mut(), self.log.bounds()) {
            (Some(owner), Ok(bounds)) => owner.review(bounds.end, now, lag_timeout),
            _ => Vec::new(),
        }
    }

    /// The proposal has been stored, or never will be.
    pub fn settle(&self, proposal: Proposal) {
        let mut standing = self.standing.lock();
        if let Some(owner) = standing.replica.owner_mut() {
            owner.on_settled(proposal);
        }
        self.publish(standing, false);
    }

    /// Waits until every in-sync replica has dropped the records before `start`.
    pub async fn all_start_at(&self, start: Offset) -> Result<(), PartitionError> {
        let reached = || {
            let standing = self.standing.lock();
            let own = standing.marks(None, Source::Owner)?.start;
            Ok(standing.replica.owner().and_then(|owner| owner.lowest_start(own)) >= Some(start))
        };
        self.until(|| reached().map(|reached| reached.then_some(())).transpose()).await
    }
}
