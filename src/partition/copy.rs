//! A partition's work as follower: stating its position, storing what it is sent, and cutting its
//! log when it must.

use std::sync::Arc;
use std::time::Duration;

use super::error::PartitionError;
use super::replica::{Duty, History, Position, Repair, Verdict};
use super::state::{Partition, Role};
use crate::log::{Log, LogError};
use crate::metadata::Holdings;
use crate::types::{LeaderEpoch, Offset, Timestamp};

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Slow work on a log. From the moment that it is decided until it is dropped the partition is
/// idle, so nothing can be stored that the decision did not see.
pub struct Surgery {
    partition: Arc<Partition>,
    cut: Cut,
}

#[derive(Clone, Copy)]
pub(super) enum Cut {
    Repair(Repair),
    /// An owner drops what the site that took over its topic lacks.
    Rewind(Offset),
    /// Removes a log of which this instance is no longer a replica.
    Discard,
    SetAside,
}

impl History for Log {
    fn epoch_of_last_record(&self) -> Option<LeaderEpoch> {
        self.epoch_of_last_record()
    }

    fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.end_of_epoch(epoch)
    }
}

impl Partition {
    /// What to tell the owner of `epoch`, if anything can be told now.
    pub fn position(&self, epoch: LeaderEpoch) -> Option<Position> {
        let standing = self.standing.lock();
        let position = standing.replica.position(self.log.bounds().ok()?, &*self.log);
        position.filter(|position| position.epoch == epoch)
    }

    /// Waits until what has been copied counts as held, or will never be asked about.
    pub async fn held(&self) {
        self.until(|| {
            let replica = &self.standing.lock().replica;
            let following = matches!(replica.duty, Duty::Follow { .. });
            let syncing = |bounds| following && replica.position(bounds, &*self.log).is_none();
            (!self.log.bounds().is_ok_and(syncing)).then_some(())
        })
        .await;
    }

    /// Takes the owner's answer to `asked`. One that no longer applies changes nothing.
    pub fn copy(
        self: &Arc<Self>,
        asked: Position,
        verdict: Verdict,
        records: &[u8],
    ) -> Result<Option<Surgery>, PartitionError> {
        let role = self.role.read();
        if !self.is_at(asked) {
            return Err(PartitionError::StaleEpoch);
        }
        if !records.is_empty() {
            self.check_space(&role)?;
            self.log.append_copies(records, &role.topic.config, Timestamp::now())?;
        }
        let mut standing = self.standing.lock();
        let repair = standing.replica.on_verdict(verdict, self.log.bounds()?, &*self.log);
        self.publish(standing, false);
        drop(role);
        Ok(repair.and_then(|repair| self.begin(Cut::Repair(repair), |_| self.is_at(asked))))
    }

    fn is_at(&self, asked: Position) -> bool {
        let standing = self.standing.lock();
        self.log.bounds().is_ok_and(|bounds| standing.replica.is_at(asked, bounds))
    }

    /// Drops what the owner has dropped. It is committed, so this is safe in any role. Blocks.
    pub fn trim(&self, start: Offset) -> Result<(), PartitionError> {
        self.log.delete_before(start)?;
        self.refresh();
        Ok(())
    }

    /// What is left of a damaged log, if other replicas can take its place.
    pub fn should_withdraw(&self) -> Option<Holdings> {
        if !matches!(self.standing.lock().fault, Some(LogError::Damaged(_))) {
            return None;
        }
        let holdings = if self.log.was_emptied() { Holdings::Nothing } else { Holdings::Most };
        let role = self.role.read();
        let placement = role.placement(self.index()).filter(|_| !role.under_repair)?;
        placement.must_give_way(self.here, holdings).then_some(holdings)
    }

    /// Makes way for a fresh copy of a damaged log, once nothing relies on that log.
    pub fn set_aside(self: &Arc<Self>) -> Option<Surgery> {
        self.begin(Cut::SetAside, |role| {
            role.placement(self.index()).is_some_and(|it| it.holders().all(|id| id != self.here))
        })
    }

    /// Removes a log that a move has made surplus.
    pub fn discard(self: &Arc<Self>) -> Option<Surgery> {
        let surplus = |role: &Role| {
            role.placement(self.index()).is_some_and(|it| !it.replicas.contains(&self.here))
                && self.log.bounds().is_ok_and(|bounds| bounds.end > Offset(0))
        };
        let worth_a_write_lock = surplus(&self.role.read());
        worth_a_write_lock.then(|| self.begin(Cut::Discard, surplus)).flatten()
    }

    pub(super) fn begin(
        self: &Arc<Self>,
        cut: Cut,
        due: impl FnOnce(&Role) -> bool,
    ) -> Option<Surgery> {
        let mut begun = false;
        self.change_role(|role| {
            begun = !role.under_repair && due(role);
            role.under_repair |= begun;
        });
        begun.then(|| Surgery { partition: self.clone(), cut })
    }
}

impl Surgery {
    /// Blocks, for as long as the disk refuses: until the cut is durable the log takes no append.
    pub fn perform(self) {
        let Self { partition, cut } = &self;
        match cut {
            Cut::Repair(Repair::Truncate(end)) => {
                metrics::counter!("sluicegate_replica_truncations_total").increment(1);
                tracing::info!("{partition} parts from its owner's log at {end}, and is cut there");
            }
            Cut::Discard => tracing::info!("{partition} has moved away, and is removed here"),
            Cut::Rewind(end) => tracing::info!("{partition} is cut back to {end}"),
            Cut::Repair(Repair::Reset(_)) | Cut::SetAside => {}
        }
        let attempt = || match *cut {
            Cut::Repair(Repair::Truncate(end)) | Cut::Rewind(end) => partition.log.truncate(end),
            Cut::Repair(Repair::Reset(start)) => partition.log.reset(start),
            Cut::Discard => partition.log.reset(Offset(0)),
            Cut::SetAside => partition.log.set_aside(),
        };
        // The log reports its own errors. After any other kind it no longer serves.
        while let Err(LogError::Disk(_)) = attempt() {
            std::thread::sleep(RETRY_DELAY);
        }
    }
}

impl Drop for Surgery {
    fn drop(&mut self) {
        self.partition.change_role(|role| role.under_repair = false);
    }
}
