//! The forward's positions on the target, which are committed offsets of its groups.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use futures_util::future::try_join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, OffsetFetchRequest, TxnOffsetCommitRequest,
};
use kafka_protocol::protocol::Request;

use super::{
    KeyType, LEFT_OUT, Line, NAMES, Refusal, Slot, Target, TargetError, Transactor, by_topic,
    outcome, refused, text,
};
use crate::forward::bookmark::Bookmark;
use crate::types::Address;

/// From where one request takes many groups (KIP-709).
const OFFSET_FETCH: RangeInclusive<i16> = 8..=9;
const ADD_OFFSETS: RangeInclusive<i16> = 0..=3;
/// Version 5 belongs to KIP-890's flow.
const TXN_OFFSET_COMMIT: RangeInclusive<i16> = 3..=4;

/// The most requests that are sent before their answers are read.
const PIPELINE: usize = 32;

/// A group, and the partition that it has an offset for.
pub type Place = (String, Slot);

impl Target {
    /// The text at each place, which is empty where nothing is committed. One that a transaction
    /// may yet change is refused.
    pub async fn positions(
        &mut self,
        places: &[Place],
    ) -> Result<HashMap<Place, Result<String, Refusal>>, TargetError> {
        const NAME: &str = "OffsetFetch";
        let mut found = HashMap::new();
        for (coordinator, groups) in
            self.by_coordinator(places.iter().map(|it| (it, it.1.1))).await?
        {
            let groups = Vec::from_iter(groups.into_iter().map(|(group, indexes)| {
                let topics = by_topic(indexes.into_iter()).map(|(name, it)| {
                    OffsetFetchRequestTopics::default()
                        .with_name(text(name))
                        .with_partition_indexes(it)
                });
                OffsetFetchRequestGroup::default()
                    .with_group_id(text(group))
                    .with_topics(Some(topics.collect()))
            }));
            for some in groups.chunks(NAMES) {
                let request = OffsetFetchRequest::default()
                    .with_groups(some.to_vec())
                    .with_require_stable(true);
                for group in self.call(&coordinator, &request, OFFSET_FETCH).await?.groups {
                    outcome(group.error_code).map_err(refused(NAME))?;
                    for (topic, it) in group
                        .topics
                        .iter()
                        .flat_map(|topic| topic.partitions.iter().map(move |it| (topic, it)))
                    {
                        let stored = Refusal::check(NAME, it.error_code, None)
                            .map(|()| it.metadata.as_deref().unwrap_or_default().into());
                        found.insert(
                            (
                                group.group_id.to_string(),
                                (topic.name.to_string(), it.partition_index),
                            ),
                            stored,
                        );
                    }
                }
            }
        }
        let is_whole = places.iter().all(|place| found.contains_key(place));
        if is_whole { Ok(found) } else { Err(refused(NAME)(LEFT_OUT)) }
    }

    /// Adds positions to the open transaction. Gives the places whose topics refuse that.
    pub async fn stage(
        &mut self,
        by: &Transactor,
        bookmarks: &[(Place, Bookmark)],
    ) -> Result<HashMap<Place, Refusal>, TargetError> {
        const NAME: &str = "TxnOffsetCommit";
        let partitions = bookmarks.iter().map(|(place @ (_, (_, index)), bookmark)| {
            let partition = TxnOffsetCommitRequestPartition::default()
                .with_partition_index(*index)
                .with_committed_offset(bookmark.offset.0)
                .with_committed_metadata(Some(text(&bookmark.text())));
            (place, partition)
        });
        let coordinators = self.by_coordinator(partitions).await?;
        let additions = coordinators.values().flat_map(BTreeMap::keys).map(|group| {
            AddOffsetsToTxnRequest::default()
                .with_transactional_id(text(&by.id))
                .with_producer_id(by.author.id.0.into())
                .with_producer_epoch(by.author.epoch)
                .with_group_id(text(group))
        });
        for answer in
            self.call_each(&by.coordinator, &Vec::from_iter(additions), ADD_OFFSETS).await?
        {
            outcome(answer.error_code).map_err(refused("AddOffsetsToTxn"))?;
        }
        let commit = |(group, partitions): (&str, Vec<_>)| {
            let topics = by_topic(partitions.into_iter()).map(|(name, it)| {
                TxnOffsetCommitRequestTopic::default().with_name(text(name)).with_partitions(it)
            });
            TxnOffsetCommitRequest::default()
                .with_transactional_id(text(&by.id))
                .with_group_id(text(group))
                .with_producer_id(by.author.id.0.into())
                .with_producer_epoch(by.author.epoch)
                .with_topics(topics.collect())
        };
        let commits = Vec::from_iter(
            coordinators
                .into_iter()
                .map(|(at, groups)| (at, Vec::from_iter(groups.into_iter().map(commit)))),
        );
        let answers =
            try_join_all(commits.iter().map(|(at, it)| self.call_each(at, it, TXN_OFFSET_COMMIT)))
                .await?;
        let mut culprits = HashMap::new();
        for (request, answer) in commits.iter().flat_map(|(_, it)| it).zip(answers.iter().flatten())
        {
            for (topic, it) in answer
                .topics
                .iter()
                .flat_map(|topic| topic.partitions.iter().map(move |it| (topic, it)))
            {
                use ResponseError::{TopicAuthorizationFailed, UnknownTopicOrPartition};
                match outcome(it.error_code) {
                    Err(error @ (TopicAuthorizationFailed | UnknownTopicOrPartition)) => {
                        let place = (
                            request.group_id.to_string(),
                            (topic.name.to_string(), it.partition_index),
                        );
                        culprits.insert(place, Refusal::new(NAME, error));
                    }
                    other => other.map_err(refused(NAME))?,
                }
            }
        }
        Ok(culprits)
    }

    /// Sorts items by the coordinators of their places, and then by group. Each keeps its topic.
    async fn by_coordinator<'a, T>(
        &mut self,
        items: impl Iterator<Item = (&'a Place, T)>,
    ) -> Result<BTreeMap<Address, BTreeMap<&'a str, Vec<(&'a str, T)>>>, TargetError> {
        let mut groups = BTreeMap::<&str, Vec<_>>::new();
        items.for_each(|((group, (topic, _)), item)| {
            groups.entry(group).or_default().push((topic.as_str(), item))
        });
        self.locate(KeyType::Group, Vec::from_iter(groups.keys().map(|it| it.to_string()))).await?;
        let mut sorted = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (group, items) in groups {
            sorted.entry(self.coordinators[group].clone()).or_default().insert(group, items);
        }
        Ok(sorted)
    }

    async fn call_each<R: Request>(
        &self,
        at: &Address,
        requests: &[R],
        versions: RangeInclusive<i16>,
    ) -> Result<Vec<R::Response>, TargetError> {
        let mut answers = Vec::new();
        for some in requests.chunks(PIPELINE) {
            let (versions, answered) = (versions.clone(), |answer| answers.push(answer));
            self.with_connection(at, Line::Control, async |it| {
                it.call_each(some, versions, answered).await
            })
            .await?;
        }
        Ok(answers)
    }
}
