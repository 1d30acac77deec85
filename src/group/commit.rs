//! Committing, reading and deleting offsets.

use std::collections::BTreeSet;
use std::time::Duration;

use metrics::counter;

use super::classic::{Claim, Generation};
use super::entry::Group;
use super::metrics::{OFFSETS_COMMITTED, at_limit};
use super::offsets::weight;
use super::record::Record;
use super::shard::{check_id, check_open};
use super::{Committed, GroupError, Groups, Name, Step, limits};
use crate::coordinator::Machine;
use crate::types::{LeaderEpoch, Offset, PartitionIndex, ProducerId, TopicId};

pub struct Commit<'a> {
    pub claim: Claim<'a>,
    /// `None` from a consumer that assigns its own partitions, or from a tool.
    pub generation: Option<Generation>,
    /// The client can give a member's epoch as the generation (KIP-848).
    pub knows_member_epochs: bool,
    /// Replaces the site's retention for these offsets.
    pub retention: Option<Duration>,
    pub partitions: Vec<PartitionCommit<'a>>,
}

pub struct PartitionCommit<'a> {
    pub topic: Name,
    pub topic_id: TopicId,
    pub partition: PartitionIndex,
    pub offset: Offset,
    pub leader_epoch: Option<LeaderEpoch>,
    pub metadata: &'a str,
}

impl PartitionCommit<'_> {
    fn check(&self) -> Result<(), GroupError> {
        let fits = self.metadata.encode_utf16().nth(limits::OFFSET_METADATA_CHARS).is_none();
        fits.then_some(()).ok_or(GroupError::OffsetMetadataTooLarge)
    }
}

impl Groups {
    /// Returns an outcome for each of the commit's partitions.
    pub fn commit(
        &mut self,
        id: &str,
        commit: &Commit,
        step: &mut Step,
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        // The empty id is allowed here alone: old clients commit under it by default.
        if id.len() > limits::NAME_BYTES {
            return Err(GroupError::InvalidGroupId);
        }
        check_open(id)?;
        // A member that is fenced may forget its epoch, and must not pass for an operator.
        if !commit.claim.member_id.is_empty() {
            self.check_unfenced(id)?;
        }
        self.admit_commit(id, commit, step)?;
        self.store(id, commit, None, step)
    }

    /// The same, in a producer's transaction. Only a member that is named is checked (KIP-447).
    pub fn commit_pending(
        &mut self,
        id: &str,
        commit: &Commit,
        producer: ProducerId,
        step: &mut Step,
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        check_id(id)?;
        check_open(id)?;
        self.check_unfenced(id)?;
        let Commit { claim: Claim { member_id, instance_id }, generation, .. } = *commit;
        if generation.is_some() || !member_id.is_empty() || instance_id.is_some() {
            match self.admit_commit(id, commit, step) {
                // A producer cannot take part in a rebalance, and need not wait for its end.
                Err(GroupError::RebalanceInProgress) => {}
                Err(GroupError::GroupNotFound | GroupError::StaleMemberEpoch) => {
                    return Err(GroupError::IllegalGeneration);
                }
                admitted => admitted?,
            }
        }
        self.store(id, commit, Some(producer), step)
    }

    fn admit_commit(&mut self, id: &str, commit: &Commit, step: &Step) -> Result<(), GroupError> {
        let Commit { claim, generation, knows_member_epochs, .. } = *commit;
        let admit = |group: &mut Group| match group.consumer() {
            Some(group) => group.admit_commit(claim.member_id, generation, knows_member_epochs),
            None => group.classic.admit_commit(claim, generation, step.now),
        };
        match self.edit(id, admit) {
            Some(admitted) => admitted,
            None if generation.is_some() => Err(GroupError::GroupNotFound),
            None => Ok(()),
        }
    }

    /// Commits whoever asks.
    pub fn store(
        &mut self,
        id: &str,
        commit: &Commit,
        transaction: Option<ProducerId>,
        step: &mut Step,
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        let accepted = commit.partitions.iter().filter(|partition| partition.check().is_ok());
        self.check_room(id, accepted.clone(), transaction.is_some())?;
        counter!(OFFSETS_COMMITTED).increment(accepted.clone().count() as u64);

        let group = Name::from(id);
        for new in accepted {
            let value = Some(Committed {
                offset: new.offset,
                leader_epoch: new.leader_epoch,
                metadata: new.metadata.into(),
                topic_id: new.topic_id,
                committed_at: step.now.wall,
                expires_at: commit.retention.map(|retention| step.now.wall.plus(retention)),
                copied: false,
                fenced: false,
            });
            let (group, topic) = (group.clone(), new.topic.clone());
            let record = Record::Offset { group, topic, partition: new.partition, value };
            match transaction {
                Some(producer) => self.apply_pending(&record, producer),
                None => self.apply(&record),
            }
            step.records.push(record);
        }
        self.review_soon(id, step.now);
        Ok(commit.partitions.iter().map(PartitionCommit::check).collect())
    }

    fn check_room<'a>(
        &self,
        id: &str,
        partitions: impl Iterator<Item = &'a PartitionCommit<'a>>,
        is_pending: bool,
    ) -> Result<(), GroupError> {
        let (mut size, mut growth) = (0, 0);
        for new in partitions {
            let old = self.offset(id, &new.topic, new.partition);
            let before = old.map_or(0, |old| weight(id, &new.topic, &old.metadata));
            let after = weight(id, &new.topic, new.metadata);
            size += after;
            growth += after.saturating_sub(before);
        }
        // Until its marker, a pending offset is held beside the one that it replaces.
        let fits = size <= limits::COMMIT_BYTES && (!is_pending || size <= self.room_for_pending());
        if !fits || self.room_for(id).is_none_or(|room| growth > room) {
            return Err(at_limit("commit", GroupError::CommitTooLarge));
        }
        Ok(())
    }

    /// Anyone may read offsets. A member of the consumer protocol names itself and its epoch, so that
    /// it learns if the partitions that it is about to read are no longer its own.
    pub fn admit_fetch(
        &self,
        id: &str,
        member_id: Option<&str>,
        epoch: Option<Generation>,
    ) -> Result<(), GroupError> {
        match self.consumer(id).filter(|_| member_id.is_some() || epoch.is_some()) {
            Some(group) => group.check_epoch(member_id.unwrap_or_default(), epoch),
            None => Ok(()),
        }
    }

    /// The caller compares the topic id, since a topic's offsets outlive it by a moment.
    pub fn offset(&self, id: &str, topic: &str, partition: PartitionIndex) -> Option<&Committed> {
        self.groups.get(id)?.offsets.get(topic, partition)
    }

    /// Whether an open transaction has an offset for the partition.
    pub fn is_pending(&self, id: &str, topic: &str, partition: PartitionIndex) -> bool {
        self.groups.get(id).is_some_and(|group| group.offsets.pending.holds(topic, partition))
    }

    /// All of a group's offsets, in order of topic and partition.
    pub fn offsets(&self, id: &str) -> impl Iterator<Item = (&Name, PartitionIndex, &Committed)> {
        self.groups.get(id).into_iter().flat_map(|group| group.offsets.iter())
    }

    /// Deletes offsets that no member is using (KIP-496). Returns an outcome for each partition.
    pub fn delete_offsets(
        &mut self,
        id: &str,
        partitions: &[(&str, PartitionIndex)],
        step: &mut Step,
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        check_id(id)?;
        let group = self.groups.get(id).ok_or(GroupError::GroupNotFound)?;
        if !group.is_empty() && group.consumer().is_none() && !group.classic.is_of_consumers() {
            return Err(GroupError::GroupNotEmpty);
        }
        let (group, subscribed) = (group.id().clone(), group.subscribed_topics());
        let outcomes = partitions.iter().map(|&(topic, partition)| {
            if subscribed.as_ref().is_none_or(|topics| topics.contains(topic.as_bytes())) {
                return Err(GroupError::SubscribedToTopic);
            }
            if self.offset(id, topic, partition).is_some() || self.is_pending(id, topic, partition)
            {
                let (group, topic) = (group.clone(), topic.into());
                self.write(Record::Offset { group, topic, partition, value: None }, step);
            }
            Ok(())
        });
        let outcomes = outcomes.collect();
        self.review_soon(id, step.now);
        Ok(outcomes)
    }

    /// Deletes the offsets of a group that are `doomed`, and returns how many there were. It is told
    /// of pending ones too, and whether their partition has any.
    pub(super) fn delete_offsets_where(
        &mut self,
        id: &Name,
        step: &mut Step,
        mut doomed: impl FnMut(&str, &Committed, bool) -> bool,
    ) -> usize {
        let Some(Group { offsets, .. }) = self.groups.get(id) else { return 0 };
        let tombstones: BTreeSet<_> = (offsets.iter().chain(offsets.pending.iter()))
            .filter(|(topic, index, it)| doomed(topic, it, offsets.pending.holds(topic, *index)))
            .map(|(topic, partition, _)| (topic.clone(), partition))
            .collect();
        let count = tombstones.len();
        for (topic, partition) in tombstones {
            self.write(Record::Offset { group: id.clone(), topic, partition, value: None }, step);
        }
        count
    }
}
