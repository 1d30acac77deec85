//! Asking a partition for records, offsets and epochs.

use std::ops::ControlFlow;
use std::time::Duration;

use super::error::PartitionError;
use super::state::{Marks, Partition};
use crate::log::{Found, Slice, Wanted};
use crate::protocol::{Batch, Header};
use crate::types::{LeaderEpoch, Offset, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

/// An offset that a client can ask for by description.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    Start,
    End,
    FirstAtOrAfter(Timestamp),
    LatestTime,
}

impl Marks {
    /// The end of what a consumer may read.
    pub fn readable_end(&self, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::ReadUncommitted => self.high_watermark,
            Isolation::ReadCommitted => self.last_stable,
        }
    }
}

impl Lookup {
    pub fn reads_disk(self) -> bool {
        matches!(self, Self::FirstAtOrAfter(_) | Self::LatestTime)
    }
}

impl Partition {
    /// Never blocks. None means that only [`Partition::read`] can answer.
    pub fn read_fresh(&self, wanted: Wanted) -> Result<Option<Slice>, PartitionError> {
        Ok(self.log.read_fresh(wanted)?)
    }

    /// Blocks.
    pub fn read(&self, wanted: Wanted) -> Result<Slice, PartitionError> {
        Ok(self.log.read(wanted)?)
    }

    /// Visits every batch in the log, committed or not, until the visitor breaks. Blocks.
    pub fn replay<T>(
        &self,
        mut visit: impl FnMut(&Batch) -> ControlFlow<T>,
    ) -> Result<Option<T>, PartitionError> {
        Ok(self.log.scan(self.marks(None)?.start, |batch| Ok(visit(batch)))?)
    }

    /// The offset that the next record gets, and the latest epoch in the history.
    pub fn end(&self) -> Result<(Offset, Option<LeaderEpoch>), PartitionError> {
        Ok((self.log.bounds()?.end, self.log.latest_epoch()))
    }

    /// Unlike [`Partition::end`]'s, never an epoch in which nothing was written.
    pub fn epoch_of_last_record(&self) -> Option<LeaderEpoch> {
        self.log.epoch_of_last_record()
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.log.epoch_at(offset)
    }

    /// About how long it is until retention takes the record at `offset`, if it ever does.
    pub fn time_left(&self, offset: Offset) -> Option<Duration> {
        self.log.time_left(offset, &self.topic().config, Timestamp::now())
    }

    /// The header of the first batch that ends after `offset`. Blocks.
    pub fn header_at(&self, offset: Offset) -> Result<Option<Header>, PartitionError> {
        Ok(self.log.scan(offset, |batch| Ok(ControlFlow::Break(batch.header)))?)
    }

    /// Blocks if the lookup reads the disk.
    pub fn look_up(
        &self,
        lookup: Lookup,
        isolation: Isolation,
        epoch: Option<LeaderEpoch>,
    ) -> Result<Option<Found>, PartitionError> {
        let marks = self.marks(epoch)?;
        let end = marks.readable_end(isolation);
        // An end below the last owner's would look like a loss of records (KIP-207).
        let began_at = self.standing.lock().replica.owner().map(|owner| owner.began_at);
        let end_is_known = began_at.is_some_and(|began_at| marks.high_watermark >= began_at);
        let edge = |offset, epoch| Ok(Some(Found { offset, timestamp: Timestamp::NONE, epoch }));
        let found = match lookup {
            Lookup::Start => return edge(marks.start, self.log.epoch_at(marks.start)),
            Lookup::End | Lookup::LatestTime if !end_is_known => Err(PartitionError::EndUnknown)?,
            Lookup::End => return edge(end, self.log.latest_epoch()),
            Lookup::FirstAtOrAfter(time) => self.log.find_time(time)?,
            Lookup::LatestTime => self.log.find_latest_time(end)?,
        };
        match found {
            Some(found) if found.offset >= end && !end_is_known => Err(PartitionError::EndUnknown),
            found => Ok(found.filter(|found| found.offset < end)),
        }
    }

    /// The latest epoch in the history that is not after `epoch`, and where it ends.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.log.end_of_epoch(epoch).or_else(|| {
            // A mirror's owner epoch runs ahead of its history, and a client may ask about that one.
            let known = Some(epoch) <= self.role.read().epoch;
            let (end, latest) = self.end().ok().filter(|_| known)?;
            Some((latest.unwrap_or(epoch), end))
        })
    }
}
