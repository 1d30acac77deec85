//! Offsets that a link brings from its primary, and offsets on a topic that is cut back.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::record::Record;
use super::{Committed, Groups, Name, Step, limits};
use crate::group::offsets::weight;
use crate::metadata::{Image, Phase};
use crate::types::{LeaderEpoch, Offset, PartitionIndex, PartitionKey, Timestamp, TopicId};

/// What a group has committed on the primary, for one partition of a mirror.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Copied {
    pub partition: PartitionKey,
    pub offset: Offset,
    pub leader_epoch: Option<LeaderEpoch>,
    pub metadata: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CopyOutcome {
    Same,
    /// Some offsets were not the primary's. They are now, unless it was a dry run.
    Differed,
    /// The group has committed on a mirror here, and is left alone.
    Own,
    NoRoom,
}

impl Groups {
    /// `read_at` is when the primary was asked, so that a slow copy cannot undo a later one.
    pub fn copy_offsets(
        &mut self,
        id: &str,
        copies: &[Copied],
        read_at: Timestamp,
        dry_run: bool,
        step: &mut Step,
    ) -> CopyOutcome {
        if self.commits_on_mirrors(id, step.image) {
            return CopyOutcome::Own;
        }
        let news = copies.iter().filter_map(|it| self.news(id, it, read_at, step.image));
        let news: Vec<_> = news.collect();
        if news.is_empty() {
            return CopyOutcome::Same;
        }
        let growth = news.iter().map(|(topic, partition, new)| {
            let old = self.offset(id, topic, *partition);
            let before = old.map_or(0, |old| weight(id, topic, &old.metadata));
            weight(id, topic, &new.metadata).saturating_sub(before)
        });
        let fits = self.room_for(id).is_some_and(|room| growth.sum::<usize>() <= room);
        if !fits || id.len() > limits::NAME_BYTES {
            return CopyOutcome::NoRoom;
        }
        for (topic, partition, new) in news.into_iter().filter(|_| !dry_run) {
            let value = Some(new);
            self.write(Record::Offset { group: id.into(), topic, partition, value }, step);
        }
        self.review_soon(id, step.now);
        CopyOutcome::Differed
    }

    fn news(
        &self,
        id: &str,
        copy: &Copied,
        read_at: Timestamp,
        image: &Image,
    ) -> Option<(Name, PartitionIndex, Committed)> {
        let PartitionKey { topic, index } = copy.partition;
        let topic = image.topic_by_id(topic).filter(|it| it.phase() == Some(&Phase::Copying))?;
        // Clients ignore metadata whose epoch is older than the one committed.
        let epoch = topic.placement(index)?.epoch;
        let fits = copy.metadata.encode_utf16().nth(limits::OFFSET_METADATA_CHARS).is_none();
        let new = Committed {
            offset: copy.offset,
            leader_epoch: copy.leader_epoch.filter(|it| *it <= epoch),
            metadata: if fits { copy.metadata.as_str().into() } else { "".into() },
            topic_id: topic.id,
            committed_at: read_at,
            expires_at: None,
            copied: true,
            fenced: false,
        };
        let stands = |old: &Committed| {
            *old == Committed { committed_at: old.committed_at, fenced: old.fenced, ..new.clone() }
                || old.copied && old.committed_at > read_at
        };
        let stands = self.offset(id, &topic.name, index).is_some_and(stands);
        (!stands).then(|| (topic.name.clone(), index, new))
    }

    fn commits_on_mirrors(&self, id: &str, image: &Image) -> bool {
        let Some(group) = self.groups.get(id) else { return false };
        group.offsets.iter().chain(group.offsets.pending.iter()).any(|(_, _, it)| {
            let mirror = image.topic_by_id(it.topic_id).and_then(|topic| topic.mirror());
            !it.copied && mirror.is_some_and(|mirror| it.committed_at >= mirror.since)
        })
    }

    /// Brings back the offsets that lie beyond these ends of a topic's partitions.
    pub fn clamp_offsets(
        &mut self,
        topic: TopicId,
        ends: &BTreeMap<PartitionIndex, Offset>,
        step: &mut Step,
    ) {
        let mut clamped = Vec::new();
        for (id, group) in self.groups.iter().filter(|_| self.topics.contains(&topic)) {
            for (name, partition, old) in group.offsets.iter() {
                let end = ends.get(&partition).filter(|_| old.topic_id == topic);
                if let Some(&offset) = end.filter(|end| old.offset >= **end) {
                    // The epoch may be that of a record which is gone.
                    let value = Some(Committed { offset, leader_epoch: None, ..old.clone() });
                    let (group, topic) = (id.clone(), name.clone());
                    let is_news = value.as_ref() != Some(old);
                    clamped.extend(is_news.then_some(Record::Offset {
                        group,
                        topic,
                        partition,
                        value,
                    }));
                }
            }
        }
        clamped.into_iter().for_each(|record| self.write(record, step));
    }

    /// The groups that have an offset on any of these topics.
    pub fn readers_of(&self, topics: &BTreeSet<TopicId>) -> Vec<Name> {
        let reads = |id: &&Name| self.offsets(id).any(|(_, _, it)| topics.contains(&it.topic_id));
        self.groups.keys().filter(reads).cloned().collect()
    }
}
