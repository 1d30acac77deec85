//! Offsets that were committed in a transaction, and wait for its marker (KIP-447).
//!
//! Of all the records for one partition, the last in the log that is not aborted wins, whichever
//! transaction ends first. Compaction keeps that one, so it changes nothing about a replay.

use std::collections::BTreeMap;

use super::offsets::weight;
use super::{Committed, Name};
use crate::protocol::Marker;
use crate::types::{PartitionIndex, ProducerId};

#[derive(Default)]
pub struct Pending {
    /// In the log's order, with one candidate for each producer.
    topics: BTreeMap<Name, BTreeMap<PartitionIndex, Vec<Candidate>>>,
    bytes: usize,
}

struct Candidate {
    producer: ProducerId,
    value: Committed,
    /// A later record counts already.
    outdated: bool,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn holds(&self, topic: &str, partition: PartitionIndex) -> bool {
        self.topics.get(topic).is_some_and(|partitions| partitions.contains_key(&partition))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, PartitionIndex, &Committed)> {
        self.topics.iter().flat_map(|(topic, partitions)| {
            partitions.iter().flat_map(move |(&partition, candidates)| {
                candidates.iter().map(move |it| (topic, partition, &it.value))
            })
        })
    }

    pub fn insert(
        &mut self,
        (group, topic, partition): (&str, &Name, PartitionIndex),
        producer: ProducerId,
        value: Committed,
    ) {
        self.bytes += weight(group, topic, &value.metadata);
        let candidates =
            self.topics.entry(topic.clone()).or_default().entry(partition).or_default();
        for old in candidates.extract_if(.., |it| it.producer == producer) {
            self.bytes -= weight(group, topic, &old.value.metadata);
        }
        candidates.push(Candidate { producer, value, outdated: false });
    }

    /// Notes an offset that was committed outside any transaction.
    pub fn outdate(&mut self, topic: &str, partition: PartitionIndex) {
        let candidates = self.topics.get_mut(topic).and_then(|it| it.get_mut(&partition));
        candidates.into_iter().flatten().for_each(|it| it.outdated = true);
    }

    pub fn remove(&mut self, group: &str, topic: &str, partition: PartitionIndex) {
        let Some(partitions) = self.topics.get_mut(topic) else { return };
        for old in partitions.remove(&partition).into_iter().flatten() {
            self.bytes -= weight(group, topic, &old.value.metadata);
        }
        if partitions.is_empty() {
            self.topics.remove(topic);
        }
    }

    /// Ends a producer's transaction. Gives the offsets that count from now on.
    pub fn settle(
        &mut self,
        group: &str,
        producer: ProducerId,
        marker: Marker,
    ) -> Vec<(Name, PartitionIndex, Committed)> {
        let mut winners = Vec::new();
        self.topics.retain(|topic, partitions| {
            partitions.retain(|&partition, candidates| {
                if let Some(place) = candidates.iter().position(|it| it.producer == producer) {
                    let Candidate { value, outdated, .. } = candidates.remove(place);
                    self.bytes -= weight(group, topic, &value.metadata);
                    if marker == Marker::Commit && !outdated {
                        candidates[..place].iter_mut().for_each(|it| it.outdated = true);
                        winners.push((topic.clone(), partition, value));
                    }
                }
                !candidates.is_empty()
            });
            !partitions.is_empty()
        });
        winners
    }
}
