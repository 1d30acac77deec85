//! A partition as part of transactions: who may write in one, and the markers that end them.

use super::error::PartitionError;
use super::state::Partition;
use super::write::Written;
use crate::log::{ActiveProducer, Ending, LogError, Pass, SequenceError};
use crate::types::{Author, LeaderEpoch, Offset, Timestamp};

/// Leave to write in a transaction. It lapses with the owner epoch, since the log may be cut.
#[derive(Clone, Copy, Debug)]
pub struct Clearance {
    pub(super) epoch: LeaderEpoch,
    /// None if the transaction was open here already.
    pub(super) pass: Option<Pass>,
}

/// How a partition stood for a producer before its coordinator was asked.
#[derive(Clone, Copy, Debug)]
pub struct Guard {
    epoch: LeaderEpoch,
    end: Offset,
    is_open: bool,
}

impl Guard {
    /// The clearance that a transaction needs no coordinator for, if it is open here.
    pub fn unasked(self) -> Option<Clearance> {
        self.is_open.then_some(Clearance { epoch: self.epoch, pass: None })
    }

    pub fn vouched(self, coordinator: LeaderEpoch, fresh_epoch: bool) -> Clearance {
        let pass = Pass { since: self.end, coordinator, fresh_epoch };
        Clearance { epoch: self.epoch, pass: Some(pass) }
    }
}

impl Partition {
    pub fn guard(&self, author: Author) -> Result<Guard, PartitionError> {
        let role = self.role.read();
        role.check_writable()?;
        let (epoch, end) = (role.epoch.ok_or(PartitionError::NotOwner)?, self.log.bounds()?.end);
        match self.log.check_pass(author, None) {
            Ok(()) => Ok(Guard { epoch, end, is_open: true }),
            Err(LogError::Sequence(SequenceError::NotInTransaction)) => {
                Ok(Guard { epoch, end, is_open: false })
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Whether a write with this clearance would be taken now.
    pub fn check_clearance(&self, author: Author, it: Clearance) -> Result<(), PartitionError> {
        if self.role.read().epoch != Some(it.epoch) {
            return Err(PartitionError::NotOwner);
        }
        Ok(self.log.check_pass(author, it.pass)?)
    }

    /// Appends a marker, under `epoch` if one is given. Gives what must be committed for the marker
    /// to count, and says no if the log was past it already.
    pub fn mark(
        &self,
        ending: &Ending,
        epoch: Option<LeaderEpoch>,
    ) -> Result<(Written, bool), PartitionError> {
        let role = self.role.read();
        role.check_no_mirror()?;
        let owned = role.epoch.filter(|owned| epoch.is_none_or(|epoch| epoch == *owned));
        let (epoch, config) = (owned.ok_or(PartitionError::NotOwner)?, &role.topic.config);
        if !role.placement(self.index()).is_some_and(|it| it.may_commit(config)) {
            return Err(PartitionError::TooFewReplicas);
        }
        let (is_new, end) = self.log.mark(ending, epoch, config, Timestamp::now())?;
        Ok((Written::up_to(end, epoch, self.appended()), is_new))
    }

    /// Returns once the high watermark is at `end` under `epoch`, which may be never.
    pub async fn reaches(&self, end: Offset, epoch: LeaderEpoch) {
        self.until(|| self.marks(Some(epoch)).ok().filter(|it| it.high_watermark >= end)).await;
    }

    /// Any replica answers, from its own log (KIP-664).
    pub fn active_producers(&self) -> Result<Vec<ActiveProducer>, PartitionError> {
        if !self.role.read().is_replica(self.index(), self.here) {
            return Err(PartitionError::NotOwner);
        }
        Ok(self.log.active_producers()?)
    }
}
