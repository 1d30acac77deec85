//! A forward's position in one partition, as it is stored: as the metadata of a committed offset,
//! on the target and on this site.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use crate::partition::{Partition, PartitionError};
use crate::protocol::{MAX_INFLATED, Record};
use crate::types::{
    ClusterId, FORWARD_IDS, InstanceId, LOCAL_COPY, LeaderEpoch, Offset, PartitionIndex, TopicId,
};

const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    format: u32,
    /// A position means nothing in a later topic of the same name.
    topic: TopicId,
    /// The next to send.
    pub offset: Offset,
    /// Of the record before it. If this site loses that record, others may take its offset (KIP-320).
    epoch: Option<LeaderEpoch>,
    /// Only on the target: the [`fingerprint`] of that record. A site that is restored from a backup
    /// uses epochs a second time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last: Option<u32>,
    /// From here on, only on this site. The target's partition that has taken its records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<i32>,
    #[serde(default, skip_serializing_if = "Missed::is_none")]
    pub missed: Missed,
}

/// The offsets that were never sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Missed {
    /// Retention took them first.
    pub lost: u64,
    /// By `drop_update`.
    pub dropped: u64,
    /// By `forward skip`.
    pub skipped: u64,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("its stored position is not one that this release can read")]
pub struct Unreadable;

impl Missed {
    fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

impl Bookmark {
    pub fn at(offset: Offset, partition: &Partition) -> Self {
        let (topic, (epoch, last, slot, missed)) = (partition.key().topic, Default::default());
        Self { format: FORMAT, topic, offset, epoch, last, slot, missed }
            .moved_to(offset, partition)
    }

    /// For the target, after the last record that it has taken.
    pub fn after((offset, fingerprint): (Offset, u32), partition: &Partition) -> Self {
        Self { last: Some(fingerprint), ..Self::at(offset + 1, partition) }
    }

    pub fn moved_to(self, offset: Offset, partition: &Partition) -> Self {
        Self { offset, epoch: partition.epoch_at(offset + -1), ..self }
    }

    /// Whether the target's bookmark is about the records that the partition has now. Blocks.
    pub fn is_about(&self, partition: &Partition) -> Result<bool, PartitionError> {
        let (last, mut found) = (self.offset + -1, None);
        if self.offset_in(partition) < self.offset {
            return Ok(false);
        } else if last < partition.marks(None)?.start {
            return Ok(true);
        }
        partition.read_committed(last..self.offset, usize::MAX, |batch| {
            let scratch = &mut Vec::new();
            let mut records = batch.records(scratch, MAX_INFLATED).into_iter().flatten().flatten();
            found = records.find(|it| it.offset == last).map(|it| fingerprint(&it));
            ControlFlow::Break(self.offset)
        })?;
        Ok(found.map_or(partition.topic().config.compact, |it| Some(it) == self.last))
    }

    /// None if it is about another topic, or if nothing is stored.
    pub fn read(text: &str, topic: TopicId) -> Result<Option<Self>, Unreadable> {
        if text.is_empty() {
            return Ok(None);
        }
        let stored = serde_json::from_str(text)
            .ok()
            .filter(|it: &Self| it.format == FORMAT && it.offset >= Offset(0));
        Ok(Some(stored.ok_or(Unreadable)?).filter(|it| it.topic == topic))
    }

    pub fn text(&self) -> String {
        serde_json::to_string(self).expect("it has no map")
    }

    /// Its offset, or where the log has since been cut before that.
    pub fn offset_in(&self, partition: &Partition) -> Offset {
        let cut = self.epoch.and_then(|epoch| partition.end_of_epoch(epoch)).map(|(_, end)| end);
        let end = partition.end().map(|(end, _)| end);
        cut.into_iter().chain(end).fold(self.offset, Offset::min)
    }
}

/// Compaction leaves it as it is.
pub fn fingerprint(record: &Record) -> u32 {
    let fields = [record.key, record.value].into_iter().flatten();
    fields.fold(crc32c::crc32c(&record.timestamp.0.to_be_bytes()), crc32c::crc32c_append)
}

/// The names that a forward goes by. They differ from site to site, whatever their files say.
pub struct Ids(String);

impl Ids {
    pub fn new(site: &ClusterId, forward: &str) -> Self {
        Self(format!("{FORWARD_IDS}{site}.{forward}"))
    }

    pub fn transactional(&self, instance: InstanceId) -> String {
        format!("{}@{instance}", self.0)
    }

    /// The group on the target that has the position of each partition under its own number.
    pub fn group(&self) -> String {
        self.0.clone()
    }

    /// The group that has it under number 0, for a target's topic that lacks its number.
    pub fn spare_group(&self, index: PartitionIndex) -> String {
        format!("{}#{index}", self.0)
    }

    /// The group on this site. A link may bring the target's groups here.
    pub fn local_group(&self) -> String {
        format!("{}{LOCAL_COPY}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_stored_is_read_only_for_its_topic_and_in_its_format() {
        let topic = TopicId(uuid::Uuid::from_u128(7));
        let text = format!(r#"{{"format":1,"topic":"{}","offset":42,"epoch":3}}"#, topic.0);
        let read = Bookmark::read(&text, topic).unwrap().unwrap();
        assert_eq!((read.offset, read.text()), (Offset(42), text.clone()));
        assert_eq!(Bookmark::read(&text, TopicId::random()), Ok(None));
        assert_eq!(Bookmark::read(&text.replace(":1,", ":2,"), topic), Err(Unreadable));
    }
}
