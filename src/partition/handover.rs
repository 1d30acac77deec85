//! A partition's part when its topic passes from one site to another.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::copy::Surgery;
use super::error::PartitionError;
use super::state::{Partition, Source};
use super::write::Written;
use crate::log::{ActiveProducer, Ending};
use crate::metadata::{Cut, Phase, Promotion};
use crate::protocol::Marker;
use crate::types::{Author, LeaderEpoch, Offset, Timestamp};

impl Partition {
    /// As owner, its epoch and where its records end, once every replica that could be elected
    /// has said that it holds exactly those.
    pub fn settled(&self) -> Option<(LeaderEpoch, Cut)> {
        let standing = self.standing.lock();
        let (owner, end) = (standing.replica.owner()?, self.log.bounds().ok()?.end);
        let marks = standing.marks(None, Source::Owner).ok()?;
        let open_from = Some(marks.last_stable).filter(|it| *it < end);
        (marks.high_watermark == end && owner.committable(end) == Some(end))
            .then(|| (owner.epoch, Cut(end, self.log.epoch_of_last_record(), open_from)))
    }

    /// From where its records are not those of a copy that has had these promotions.
    pub fn parting(&self, promotions: &[Promotion]) -> Option<Offset> {
        let last = self.log.epoch_of_last_record();
        let end_of = |epoch| self.log.end_of_epoch(epoch).map(|(_, end)| end);
        promotions.iter().filter_map(|it| it.parting(self.index(), last, end_of)).min()
    }

    /// Whether a replica may have dropped a record before `offset` for one that comes after it.
    pub fn may_be_compacted_past(&self, offset: Offset) -> bool {
        let topic = self.topic();
        // Each replica compacts by itself.
        let has_others = topic.placement(self.index()).is_some_and(|it| it.replicas.len() > 1);
        self.log.compacted_to() > offset || topic.config.compact && has_others
    }

    /// The first whole batches that reach into `offsets`, of about `size` bytes, and where they
    /// end. Blocks.
    pub fn copy_out(
        &self,
        offsets: Range<Offset>,
        size: usize,
    ) -> Result<(Vec<u8>, Offset), PartitionError> {
        let (mut bytes, mut end) = (Vec::new(), offsets.start);
        self.log.scan(offsets.start, |batch| {
            if batch.header.base_offset() >= offsets.end {
                return Ok(ControlFlow::Break(()));
            }
            bytes.extend_from_slice(batch.header.as_bytes());
            bytes.extend_from_slice(batch.body);
            end = batch.header.end_offset();
            Ok(if bytes.len() < size { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok((bytes, end))
    }

    /// Whether there is anything but markers from `from` on. Blocks.
    pub fn has_records_from(&self, from: Offset) -> Result<bool, PartitionError> {
        let found = self.log.scan(from, |batch| match batch.header.is_control() {
            true => Ok(ControlFlow::Continue(())),
            false => Ok(ControlFlow::Break(())),
        })?;
        Ok(found.is_some())
    }

    /// As the owner of `epoch`, cuts a rewinding mirror. Its followers then cut as after an election.
    pub fn rewind(self: &Arc<Self>, epoch: LeaderEpoch, end: Offset) -> Option<Surgery> {
        self.begin(super::copy::Cut::Rewind(end), |role| {
            role.epoch == Some(epoch) && matches!(role.topic.phase(), Some(Phase::Rewinding(_)))
        })
    }

    /// Aborts the transactions that were open at its promotion: their coordinator is elsewhere.
    pub fn abort_inherited(&self, before: Offset) -> Result<(), PartitionError> {
        let inherited = |it: &ActiveProducer| it.open_from.is_some_and(|from| from < before);
        for producer in self.active_producers()?.into_iter().filter(inherited) {
            self.mark(&abort(producer), None)?;
        }
        Ok(())
    }

    /// A mirror is about to skip to `resume_at`. The markers of its open transactions may lie in the
    /// gap, and readers would wait for them for ever, so aborts take the first of its offsets.
    pub fn abort_into_gap(&self, resume_at: Offset) -> Result<(), PartitionError> {
        let role = self.role.read();
        let is_copying = role.epoch.is_some() && role.topic.phase() == Some(&Phase::Copying);
        let Some(epoch) = self.log.epoch_of_last_record().filter(|_| is_copying) else {
            return Ok(());
        };
        let room = usize::try_from(resume_at - self.log.bounds()?.end).unwrap_or(0);
        let open = self.log.active_producers()?.into_iter().filter(|it| it.open_from.is_some());
        for producer in open.take(room) {
            self.log.mark(&abort(producer), epoch, &role.topic.config, Timestamp::now())?;
        }
        self.appended();
        Ok(())
    }

    /// Waits until everything that is in the log now is committed.
    pub async fn all_committed(&self) -> Result<(), PartitionError> {
        let epoch = self.role.read().epoch.ok_or(PartitionError::NotOwner)?;
        let bounds = self.log.bounds()?;
        self.committed(Written::up_to(bounds.end, epoch, bounds.start)).await
    }
}

/// It takes the producer's next epoch, as a coordinator's abort does.
fn abort(ActiveProducer { author, coordinator, .. }: ActiveProducer) -> Ending {
    Ending {
        author: Author { epoch: author.epoch.saturating_add(1), ..author },
        marker: Marker::Abort,
        coordinator: coordinator.unwrap_or_default(),
        serial: None,
    }
}
