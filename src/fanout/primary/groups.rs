//! Questions about groups' committed offsets.

use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::offset_fetch_response::OffsetFetchResponseGroup;
use kafka_protocol::messages::{ListGroupsRequest, OffsetFetchRequest};

use super::{Primary, PrimaryError, outcome};
use crate::types::{LeaderEpoch, Offset, PartitionIndex};

const LIST_GROUPS: RangeInclusive<i16> = 0..=4;
/// From where one request takes many groups (KIP-709).
const OFFSET_FETCH: RangeInclusive<i16> = 8..=9;

/// The most groups in one request.
const GROUPS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Commit {
    pub group: String,
    pub topic: String,
    pub partition: PartitionIndex,
    pub offset: Offset,
    pub leader_epoch: Option<LeaderEpoch>,
    pub metadata: String,
}

impl Primary {
    /// The offsets of the `wanted` groups among those that this instance coordinates. One that
    /// is `refused` keeps none of the others from being read.
    pub async fn commits(
        &mut self,
        wanted: impl Fn(&str) -> bool,
        mut refused: impl FnMut(&str, ResponseError),
    ) -> Result<Vec<Commit>, PrimaryError> {
        let listed =
            self.client.call(&ListGroupsRequest::default(), LIST_GROUPS, Duration::ZERO).await?;
        outcome(listed.error_code).map_err(|error| PrimaryError::Refused("ListGroups", error))?;
        let groups = listed.groups.into_iter().filter(|it| wanted(&it.group_id));
        let groups: Vec<_> = groups
            .map(|it| {
                OffsetFetchRequestGroup::default().with_group_id(it.group_id).with_topics(None)
            })
            .collect();
        let mut found = Vec::new();
        for some in groups.chunks(GROUPS) {
            let request = OffsetFetchRequest::default().with_groups(some.to_vec());
            for group in self.client.call(&request, OFFSET_FETCH, Duration::ZERO).await?.groups {
                match outcome(group.error_code) {
                    Ok(()) => found.extend(commits(&group)),
                    // It has gone since, or is of a kind that has no offsets.
                    Err(ResponseError::GroupIdNotFound) => {}
                    Err(error) => refused(&group.group_id, error),
                }
            }
        }
        Ok(found)
    }
}

fn commits(group: &OffsetFetchResponseGroup) -> impl Iterator<Item = Commit> {
    group.topics.iter().flat_map(move |topic| {
        let known =
            topic.partitions.iter().filter(|it| it.error_code == 0 && it.committed_offset >= 0);
        known.map(move |it| Commit {
            group: group.group_id.to_string(),
            topic: topic.name.to_string(),
            partition: PartitionIndex(it.partition_index),
            offset: Offset(it.committed_offset),
            leader_epoch: LeaderEpoch::from_wire(it.committed_leader_epoch),
            metadata: it.metadata.as_deref().unwrap_or_default().to_owned(),
        })
    })
}
