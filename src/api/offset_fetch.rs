//! OffsetFetch: reads committed offsets. Before v8 a request is for one group, in other fields.
//!
//! A group or an offset that is named twice is given once, so the answer cannot outgrow the state.

use std::collections::HashSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::groups::settle;
use super::wire::{text, topic_name};
use super::{Context, Handler};
use crate::group::{Committed, Generation, Groups};
use crate::metadata::Image;
use crate::types::{LeaderEpoch, PartitionIndex};

/// An empty tagged field (KIP-482). If the request has it, so has each offset in the answer that
/// keeps its group unsubscribed. It is beside [`super::home_tag`]'s.
pub const FENCE_TAG: i32 = 16_001;

impl Handler for OffsetFetchRequest {
    async fn handle(self, context: &Context) -> OffsetFetchResponse {
        let (batched, require_stable) = (context.version >= 8, self.require_stable);
        let tells_fences = self.unknown_tagged_fields.contains_key(&FENCE_TAG);
        let mut wanted = if batched { self.groups } else { vec![only_group(self)] };
        let mut seen = HashSet::new();
        wanted.retain(|group| seen.insert(group.group_id.clone()));
        let found = context.groups.run_each(
            &wanted,
            |group| &group.group_id,
            |group, groups, step| {
                let (id, image) = (group.group_id.as_str(), step.image);
                let epoch = (group.member_epoch >= 0).then_some(Generation(group.member_epoch));
                groups.admit_fetch(id, group.member_id.as_deref(), epoch)?;
                let mut topics = match &group.topics {
                    Some(topics) => named(topics, |topic, index| {
                        groups.offset(id, topic, index).filter(|it| is_current(it, image))
                    }),
                    None => all(groups, id, image),
                };
                if tells_fences {
                    mark_fenced(&mut topics, groups, id);
                }
                if require_stable {
                    withhold_unstable(&mut topics, groups, id);
                }
                Ok(topics)
            },
        );
        let mut groups = found.await.into_iter().zip(&wanted).map(|(found, group)| {
            let answer = OffsetFetchResponseGroup::default().with_group_id(group.group_id.clone());
            match settle(found) {
                Ok(topics) => answer.with_topics(topics),
                Err(error) if context.version >= 2 => answer.with_error_code(error.code()),
                Err(error) => answer.with_topics(refuse_each_partition(group, error)),
            }
        });
        if batched {
            return OffsetFetchResponse::default().with_groups(groups.collect());
        }
        unbatched(groups.next().expect("one group was asked for"))
    }
}

/// An offset outlives its topic for a moment, and must not show in a new one of the same name.
fn is_current(committed: &Committed, image: &Image) -> bool {
    image.topic_by_id(committed.topic_id).is_some()
}

fn named<'a>(
    topics: &[OffsetFetchRequestTopics],
    find: impl Fn(&str, PartitionIndex) -> Option<&'a Committed>,
) -> Vec<OffsetFetchResponseTopics> {
    let mut given = HashSet::new();
    let topics = topics.iter().map(|topic| {
        let partitions = topic.partition_indexes.iter().filter_map(|&index| {
            let committed = find(&topic.name, PartitionIndex(index));
            let repeated = committed.is_some() && !given.insert((&topic.name, index));
            (!repeated).then(|| partition(index, committed))
        });
        OffsetFetchResponseTopics::default()
            .with_name(topic.name.clone())
            .with_partitions(partitions.collect())
    });
    topics.collect()
}

fn all(groups: &Groups, id: &str, image: &Image) -> Vec<OffsetFetchResponseTopics> {
    let offsets: Vec<_> = groups.offsets(id).filter(|(.., it)| is_current(it, image)).collect();
    let topics = offsets.chunk_by(|a, b| a.0 == b.0).map(|offsets| {
        let partitions = offsets.iter().map(|(_, index, it)| partition(index.0, Some(it)));
        OffsetFetchResponseTopics::default()
            .with_name(topic_name(offsets[0].0))
            .with_partitions(partitions.collect())
    });
    topics.collect()
}

fn mark_fenced(topics: &mut [OffsetFetchResponseTopics], groups: &Groups, id: &str) {
    for OffsetFetchResponseTopics { name, partitions, .. } in topics {
        for found in partitions {
            if groups
                .offset(id, name, PartitionIndex(found.partition_index))
                .is_some_and(|it| it.fenced)
            {
                found.unknown_tagged_fields.insert(FENCE_TAG, Default::default());
            }
        }
    }
}

/// A transaction may yet move these, so their reader is to ask again (KIP-447).
fn withhold_unstable(topics: &mut [OffsetFetchResponseTopics], groups: &Groups, id: &str) {
    for OffsetFetchResponseTopics { name, partitions, .. } in topics {
        for found in partitions {
            if groups.is_pending(id, name, PartitionIndex(found.partition_index)) {
                let code = ResponseError::UnstableOffsetCommit.code();
                *found = partition(found.partition_index, None).with_error_code(code);
            }
        }
    }
}

fn partition(index: i32, committed: Option<&Committed>) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions::default()
        .with_partition_index(index)
        .with_committed_offset(committed.map_or(-1, |it| it.offset.0))
        .with_committed_leader_epoch(LeaderEpoch::to_wire(committed.and_then(|it| it.leader_epoch)))
        .with_metadata(Some(text(committed.map_or("", |it| &it.metadata))))
}

/// v1 has no field for a group's error.
fn refuse_each_partition(
    group: &OffsetFetchRequestGroup,
    error: ResponseError,
) -> Vec<OffsetFetchResponseTopics> {
    let mut topics = named(group.topics.as_deref().unwrap_or_default(), |_, _| None);
    for partition in topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
        partition.error_code = error.code();
    }
    topics
}

fn only_group(request: OffsetFetchRequest) -> OffsetFetchRequestGroup {
    let topics = request.topics.map(|topics| {
        let topics = topics.into_iter().map(|topic| {
            OffsetFetchRequestTopics::default()
                .with_name(topic.name)
                .with_partition_indexes(topic.partition_indexes)
        });
        topics.collect()
    });
    OffsetFetchRequestGroup::default().with_group_id(request.group_id).with_topics(topics)
}

fn unbatched(group: OffsetFetchResponseGroup) -> OffsetFetchResponse {
    let topics = group.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|partition| {
            OffsetFetchResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_committed_offset(partition.committed_offset)
                .with_committed_leader_epoch(partition.committed_leader_epoch)
                .with_metadata(partition.metadata)
                .with_error_code(partition.error_code)
                .with_unknown_tagged_fields(partition.unknown_tagged_fields)
        });
        OffsetFetchResponseTopic::default()
            .with_name(topic.name)
            .with_partitions(partitions.collect())
    });
    OffsetFetchResponse::default().with_error_code(group.error_code).with_topics(topics.collect())
}
