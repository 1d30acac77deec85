//! One look at every partition of a fetch.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use tokio::sync::Notify;

use super::sessions::{Entry, TopicKey};
use crate::api::access::Sight;
use crate::api::failure::Failure;
use crate::flow::Drops;
use crate::log::{LogError, Payload, Slice, Wanted};
use crate::partition::{HostedTopic, Isolation, Marks, Partition, PartitionError, Source};
use crate::types::{InstanceId, LeaderEpoch, Offset, PartitionKey};

pub struct Plan {
    pub sight: Sight,
    pub entries: Vec<Entry>,
    pub isolation: Isolation,
    pub max_bytes: u64,
    pub source: Source,
    /// The instances at the reader's home, if it is to be sent there.
    pub nearby: Vec<InstanceId>,
    pub drops: Option<Drops>,
    /// Told when any partition that was looked at changes.
    pub woken: Arc<Notify>,
}

pub enum Outcome {
    Records(Marks, Slice),
    /// The reader's log parts from this one at the end of this epoch (KIP-595).
    Diverged(Marks, LeaderEpoch, Offset),
    /// This follower is nearer to the reader (KIP-392).
    Nearer(Marks, InstanceId),
    /// The reader's idea of the owner, or of its epoch, is out of date.
    Misdirected(ResponseError, PartitionKey),
    Failed(Failure),
}

impl Outcome {
    pub fn size(&self) -> u64 {
        match self {
            Self::Records(_, slice) => slice.payload.size(),
            _ => 0,
        }
    }

    /// Whether waiting could not make the answer better.
    pub fn is_urgent(&self) -> bool {
        match self {
            Self::Records(_, slice) => slice.cut_short && slice.payload.size() > 0,
            _ => true,
        }
    }
}

/// Past this, even small runs of records are sent from their files, and take no memory.
const MAX_COPIED: u64 = 256 << 10;

/// The bytes of the answer that are spoken for.
#[derive(Clone, Copy, Default)]
struct Used {
    records: u64,
    copied: u64,
    /// Room that was too small for a partition's next batch. Kafka fills it with a part of that
    /// batch. Offering it again would have every further partition read for nothing.
    forfeited: u64,
}

impl Used {
    fn add(&mut self, outcome: &Outcome, room: u64) {
        let Outcome::Records(_, Slice { payload, cut_short, .. }) = outcome else { return };
        self.records += payload.size();
        match payload {
            _ if payload.size() == 0 && *cut_short => self.forfeited += room,
            Payload::Copied(_) => self.copied += payload.size(),
            Payload::InFile { .. } => {}
        }
    }
}

type Read = fn(&Partition, Wanted) -> Result<Option<Slice>, PartitionError>;

impl Plan {
    /// Never blocks. None means that some records have to come from the disk.
    pub fn gather_fresh(&self) -> Option<Vec<Outcome>> {
        self.gather_by(Partition::read_fresh)
    }

    /// Blocks.
    pub fn gather(&self) -> Vec<Outcome> {
        let read: Read = |partition, wanted| match partition.read_fresh(wanted)? {
            None => partition.read(wanted).map(Some),
            fresh => Ok(fresh),
        };
        self.gather_by(read).expect("a read from the disk always answers")
    }

    fn gather_by(&self, read: Read) -> Option<Vec<Outcome>> {
        let mut outcomes = Vec::with_capacity(self.entries.len());
        let mut used = Used::default();
        for run in self.entries.chunk_by(|a, b| a.topic == b.topic) {
            let hosted = self.find(&run[0].topic);
            for entry in run {
                let partition = hosted.as_ref().map_err(|error| *error).and_then(|hosted| {
                    hosted.partition(entry.index).ok_or(ResponseError::UnknownTopicOrPartition)
                });
                let outcome =
                    match partition.map(|it| (it, self.look_as_replica(it, entry, used, read))) {
                        Ok((_, Ok(outcome))) => outcome?,
                        Ok((it, Err(PartitionError::StaleEpoch))) => {
                            Outcome::Misdirected(ResponseError::FencedLeaderEpoch, it.key())
                        }
                        Ok((it, Err(PartitionError::NotOwner))) => {
                            Outcome::Misdirected(ResponseError::NotLeaderOrFollower, it.key())
                        }
                        Ok((_, Err(error))) => Outcome::Failed(error.into()),
                        Err(error) => Outcome::Failed(error.into()),
                    };
                used.add(&outcome, self.room_for(entry, used));
                outcomes.push(outcome);
            }
        }
        Some(outcomes)
    }

    fn room_for(&self, entry: &Entry, used: Used) -> u64 {
        entry.max_bytes.min(self.max_bytes.saturating_sub(used.records + used.forfeited))
    }

    /// Where the records begin that a reader under `drop_update` may still be given.
    pub fn newest(&self, partition: &Partition, marks: Marks) -> Option<Offset> {
        Some(marks.last_stable + -self.drops.as_ref()?.limit(&partition.topic().name)?)
    }

    pub fn partition(&self, entry: &Entry) -> Option<Arc<Partition>> {
        self.find(&entry.topic).ok()?.partition(entry.index).cloned()
    }

    /// The entry's partition, if `outcome` says that the reader has more than its log.
    pub fn outrun(&self, entry: &Entry, outcome: &Outcome) -> Option<PartitionKey> {
        let is_wrong = match outcome {
            Outcome::Failed(failure) => failure.error == ResponseError::OffsetOutOfRange,
            _ => matches!(outcome, Outcome::Diverged(..)),
        };
        let partition = is_wrong.then(|| self.partition(entry))??;
        let is_expired = partition.marks(None).is_ok_and(|marks| entry.offset < marks.start);
        (!is_expired).then(|| partition.key())
    }

    fn find(&self, topic: &TopicKey) -> Result<Arc<HostedTopic>, ResponseError> {
        match topic {
            TopicKey::Name(name) => self.sight.topic(name),
            TopicKey::Id(id) => self.sight.topic_by_id(*id),
        }
    }

    /// A follower may lag, so it leaves it to the owner to tell a reader that its offset is wrong.
    fn look_as_replica(
        &self,
        partition: &Partition,
        entry: &Entry,
        used: Used,
        read: Read,
    ) -> Result<Option<Outcome>, PartitionError> {
        match self.look(partition, entry, self.source, used, read) {
            Ok(Some(Outcome::Diverged(..))) | Err(PartitionError::Log(LogError::OutOfRange(_))) => {
                let looked = self.look(partition, entry, Source::Owner, used, read);
                // Nor does an owner's word count if it became a follower meanwhile.
                partition.marks(None).and(looked)
            }
            looked => looked,
        }
    }

    fn look(
        &self,
        partition: &Partition,
        entry: &Entry,
        source: Source,
        used: Used,
        read: Read,
    ) -> Result<Option<Outcome>, PartitionError> {
        let (marks, from) =
            (partition.marks_and_wake(entry.owner_epoch, source, &self.woken)?, entry.offset);
        if let Some(last) = entry.last_fetched_epoch {
            let found = partition.end_of_epoch(last).filter(|_| from >= marks.start);
            let (epoch, end) = found.ok_or(LogError::OutOfRange(from))?;
            if epoch < last || end < from {
                return Ok(Some(Outcome::Diverged(marks, epoch, end)));
            }
        }
        if let Some(follower) = partition.follower_among(&self.nearby, from) {
            return Ok(Some(Outcome::Nearer(marks, follower)));
        }
        let to = marks.readable_end(self.isolation);
        let from = self
            .newest(partition, marks)
            .filter(|it| (marks.start..*it).contains(&from))
            .unwrap_or(from);
        let max_bytes = self.room_for(entry, used);
        // The first batch goes out even if it is too large, or the reader would be stuck (KIP-74).
        let at_least_one = used.records == 0;
        if from == to || max_bytes == 0 && !at_least_one && (marks.start..to).contains(&from) {
            return Ok(Some(Outcome::Records(marks, Slice::default())));
        }
        let list_aborted = self.isolation == Isolation::ReadCommitted;
        let may_copy = used.copied < MAX_COPIED;
        let slice =
            read(partition, Wanted { from, to, max_bytes, at_least_one, list_aborted, may_copy })?;
        Ok(slice.map(|slice| Outcome::Records(marks, slice)))
    }
}
