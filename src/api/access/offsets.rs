//! The requests about a group's offsets.

use std::collections::HashMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopics;
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponsePartitions, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::*;

use super::{Check, Guard, Guarded, Need, Verdict, amend};
use crate::api::misdirected::Refusable;
use crate::security::acl::Operation::*;

impl Guarded for OffsetCommitRequest {
    const NEEDS: &[Need] = &[Need::group(Read, "the group"), Need::topic(Read, "each topic")];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<OffsetCommitResponse> {
        let [group, topic] = guard.checks();
        if let Err(error) = group.require(&self.group_id) {
            return guard.refuse(self, error);
        }
        let denied = Self::default().with_topics(topic.withhold(&mut self.topics, |it| &it.name));
        let refusal = denied.refusal(topic.error(), guard.version);
        amend(|response: &mut Self::Response| response.topics.extend(refusal.topics))
    }
}

impl Guarded for OffsetDeleteRequest {
    const NEEDS: &[Need] = &[Need::group(Delete, "the group"), Need::topic(Read, "each topic")];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<OffsetDeleteResponse> {
        let [group, topic] = guard.checks();
        if let Err(error) = group.require(&self.group_id) {
            return guard.refuse(self, error);
        }
        let code = topic.error().code();
        let refusals = topic.withhold(&mut self.topics, |it| &it.name).into_iter().map(move |it| {
            let partitions = it.partitions.iter().map(|it| {
                OffsetDeleteResponsePartition::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(code)
            });
            OffsetDeleteResponseTopic::default()
                .with_partitions(partitions.collect())
                .with_name(it.name)
        });
        amend(|response: &mut Self::Response| {
            if response.error_code == 0 {
                response.topics.extend(refusals);
            }
        })
    }
}

impl Guarded for OffsetFetchRequest {
    const NEEDS: &[Need] =
        &[Need::group(Describe, "each group"), Need::topic(Describe, "each topic")];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<OffsetFetchResponse> {
        let [group, topic] = guard.checks();
        if guard.version >= 8 {
            return screen_groups(self, &group, topic, guard.version);
        } else if let Err(error) = group.require(&self.group_id) {
            return guard.refuse(self, error);
        }
        let denied = self.topics.as_mut().map(|topics| topic.withhold(topics, |it| &it.name));
        // Version 1 is the one that refuses each partition.
        let refusal = Self::default().with_topics(denied).refusal(topic.error(), 1);
        amend(move |response: &mut Self::Response| {
            response.topics.retain(|it| topic.allows(&it.name));
            if response.error_code == 0 {
                response.topics.extend(refusal.topics);
            }
        })
    }
}

fn screen_groups(
    request: &mut OffsetFetchRequest,
    group: &Check,
    topic: Check,
    version: i16,
) -> Verdict<OffsetFetchResponse> {
    let denied = group.withhold(&mut request.groups, |it| &it.group_id);
    let refusal = OffsetFetchRequest::default().with_groups(denied).refusal(group.error(), version);
    let mut withheld = HashMap::new();
    for it in &mut request.groups {
        let denied = it.topics.as_mut().map(|topics| topic.withhold(topics, |it| &it.name));
        withheld.entry(it.group_id.clone()).or_insert(denied.unwrap_or_default());
    }
    amend(move |response: &mut OffsetFetchResponse| {
        for it in response.groups.iter_mut().filter(|it| it.error_code == 0) {
            it.topics.retain(|it| topic.allows(&it.name));
            let denied = withheld.remove(&it.group_id).into_iter().flatten();
            it.topics.extend(denied.map(|asked| refused(asked, topic.error())));
        }
        response.groups.extend(refusal.groups);
    })
}

fn refused(asked: OffsetFetchRequestTopics, error: ResponseError) -> OffsetFetchResponseTopics {
    let partitions = asked.partition_indexes.into_iter().map(|index| {
        OffsetFetchResponsePartitions::default()
            .with_partition_index(index)
            .with_committed_offset(-1)
            .with_error_code(error.code())
    });
    OffsetFetchResponseTopics::default().with_name(asked.name).with_partitions(partitions.collect())
}
