//! Changing a partition: appends by producers, coordinators and links, and deleting old records.

use uuid::Uuid;

use super::error::PartitionError;
use super::state::{Partition, Role, Source};
use super::transact::Clearance;
use crate::config::SyncMode;
use crate::log::{Appended, LogError};
use crate::metadata::{Custody, Mirror, Phase};
use crate::protocol::{Batch, Batches, Header, Producer};
use crate::types::{LeaderEpoch, Offset, Timestamp};

/// What a producer waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    /// Nothing: it gets no answer.
    None,
    /// The owner's append.
    Owner,
    /// The commit.
    All,
}

/// A batch that is in the log, and may not be committed yet.
#[derive(Clone, Copy, Debug)]
pub struct Written {
    pub at: Appended,
    pub epoch: LeaderEpoch,
    /// The partition's start at the time.
    pub start: Offset,
}

impl Written {
    /// The log as far as `end`, as one write to wait for.
    pub fn up_to(end: Offset, epoch: LeaderEpoch, start: Offset) -> Self {
        Self { at: Appended { base: start, end, max_timestamp: Timestamp::NONE }, epoch, start }
    }
}

impl Partition {
    /// Appends a producer's batch, which has been admitted.
    pub fn produce(
        &self,
        batch: Batch,
        clearance: Option<Clearance>,
        acks: Acks,
        now: Timestamp,
    ) -> Result<Written, PartitionError> {
        let role = self.role.read();
        // A batch that was stored before the seal has gone to the other site, so it must not fail.
        if matches!(role.topic.custody, Custody::Sealed(_))
            && let Some(at) = self.log.place_of(&batch.header)
        {
            let epoch = role.epoch.ok_or(PartitionError::NotOwner)?;
            return Ok(Written { at, epoch, start: self.appended() });
        }
        role.check_writable()?;
        let config = &role.topic.config;
        let placement = role.placement(self.index()).filter(|it| it.replicas.contains(&self.here));
        let placement = placement.ok_or(PartitionError::NotOwner)?;
        let owns = role.epoch.is_some_and(|epoch| clearance.is_none_or(|it| it.epoch == epoch));
        if !owns || acks == Acks::All && !placement.may_commit(config) {
            self.log.expect_retry(&batch.header, now);
            return Err(if owns {
                PartitionError::TooFewReplicas
            } else {
                PartitionError::NotOwner
            });
        }
        self.check_space(&role).inspect_err(|_| self.log.expect_retry(&batch.header, now))?;
        if batch.header.size() as u64 > config.segment_bytes {
            return Err(PartitionError::LargerThanSegment);
        }
        self.append_as(&role, batch, clearance, now)
    }

    /// What is left of a low disk is for commits, markers and clean-up.
    pub(super) fn check_space(&self, role: &Role) -> Result<(), PartitionError> {
        let is_refused = self.log.is_low_on_space() && !role.topic.is_internal();
        if is_refused { Err(PartitionError::LowDisk) } else { Ok(()) }
    }

    /// Whether a producer's batch has been appended before.
    pub fn holds(&self, header: &Header) -> bool {
        self.log.place_of(header).is_some()
    }

    /// Whether the log knows of anything to hold this batch's sequence against.
    pub fn can_judge(&self, producer: Producer) -> bool {
        self.log.can_judge(producer)
    }

    /// Notes that a batch was refused before it came here, with an error that has it sent again.
    pub fn expect_retry(&self, header: &Header) {
        if self.role.read().is_replica(self.index(), self.here) {
            self.log.expect_retry(header, Timestamp::now());
        }
    }

    /// Appends a coordinator's batch, on condition that `epoch` has not ended.
    pub fn append(
        &self,
        batch: Batch,
        clearance: Option<Clearance>,
        epoch: LeaderEpoch,
    ) -> Result<Written, PartitionError> {
        let role = self.role.read();
        if role.epoch != Some(epoch) {
            return Err(PartitionError::NotOwner);
        }
        self.append_as(&role, batch, clearance, Timestamp::now())
    }

    fn append_as(
        &self,
        role: &Role,
        batch: Batch,
        clearance: Option<Clearance>,
        now: Timestamp,
    ) -> Result<Written, PartitionError> {
        let epoch = role.epoch.ok_or(PartitionError::NotOwner)?;
        let pass = clearance.and_then(|it| it.pass);
        let at = self.log.append(batch, pass, epoch, &role.topic.config, now)?;
        Ok(Written { at, epoch, start: self.appended() })
    }

    /// Stores a primary's batches as they are. Those already here, and a last one that is cut
    /// short, are skipped. If one has an epoch above the owner's, that must be raised first:
    /// nothing is stored, and the error is `UnknownEpoch`. `head` is the latest promotion of the
    /// copy that they come from.
    pub fn append_mirrored(
        &self,
        batches: &[u8],
        head: Option<Uuid>,
    ) -> Result<(), PartitionError> {
        let role = self.role.read();
        let is_open = matches!(role.topic.phase(), Some(Phase::Copying | Phase::Filling));
        let epoch = role.epoch.filter(|_| is_open && role.topic.head() == head);
        let epoch = epoch.ok_or(PartitionError::NotOwner)?;
        if Batches(batches).flatten().any(|batch| batch.header.leader_epoch() > Some(epoch)) {
            return Err(PartitionError::UnknownEpoch);
        }
        if !batches.is_empty() {
            self.check_space(&role)?;
        }
        let appended = self.log.append_copies(batches, &role.topic.config, Timestamp::now());
        self.appended();
        Ok(appended?)
    }

    /// Gives the partition's start. When acknowledgements wait for the sync, it is the sync that
    /// moves the marks.
    pub(super) fn appended(&self) -> Offset {
        let mut standing = self.standing.lock();
        standing.tell_followers(self.key);
        let start = standing.marks.start;
        if self.sync == SyncMode::Interval {
            self.publish(standing, false);
        }
        start
    }

    /// Whether the batch is committed, under the ownership that it was written in.
    pub fn is_committed(&self, written: Written) -> Result<bool, PartitionError> {
        let standing = self.standing.lock();
        let may_commit = standing.replica.owner().is_some_and(|owner| owner.may_commit);
        match standing.marks(Some(written.epoch), Source::Owner) {
            Ok(marks) if marks.high_watermark >= written.at.end => Ok(true),
            Ok(_) if may_commit => Ok(false),
            Ok(_) => Err(PartitionError::TooFewToCommit),
            Err(PartitionError::StaleEpoch) => Err(PartitionError::NotOwner),
            Err(error) => Err(error),
        }
    }

    pub async fn committed(&self, written: Written) -> Result<(), PartitionError> {
        self.until(|| self.is_committed(written).map(|done| done.then_some(())).transpose()).await
    }

    /// Deletes the records before `offset`, or all that are committed. Gives the new start. Blocks.
    pub fn delete_records(&self, offset: Option<Offset>) -> Result<Offset, PartitionError> {
        let marks = self.marks(None)?;
        let role = self.role.read();
        role.check_writable()?;
        if !role.topic.config.delete {
            return Err(PartitionError::KeepsRecords);
        }
        drop(role);
        let offset = offset.unwrap_or(marks.high_watermark);
        if !(Offset(0)..=marks.high_watermark).contains(&offset) {
            return Err(LogError::OutOfRange(offset).into());
        }
        self.advance_start(offset)
    }

    /// Durably moves the start forward; a mirror's even past its end. Gives the new start. Blocks.
    pub fn advance_start(&self, start: Offset) -> Result<Offset, PartitionError> {
        // Repeated for a start that is there already, which may not be durable yet.
        if start >= self.marks(None)?.start && start > Offset(0) {
            self.trim(start)?;
        }
        Ok(self.marks(None)?.start)
    }
}

impl Role {
    pub(super) fn check_writable(&self) -> Result<(), PartitionError> {
        match &self.topic.custody {
            Custody::Sealed(by) => Err(PartitionError::Sealed(by.clone())),
            _ => self.check_no_mirror(),
        }
    }

    pub(super) fn check_no_mirror(&self) -> Result<(), PartitionError> {
        let Some(Mirror { link, primary, .. }) = self.topic.mirror() else { return Ok(()) };
        Err(PartitionError::Mirror { link: link.clone(), url: primary.url.clone() })
    }
}
