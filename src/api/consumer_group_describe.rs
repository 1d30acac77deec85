//! ConsumerGroupDescribe: each group's epochs, and what its members have and are to have (KIP-848).

use std::collections::HashSet;

use kafka_protocol::messages::consumer_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use super::failure::Failure;
use super::groups::consumer_state_name;
use super::wire::{operations_if, text, topic_name};
use super::{Context, Handler, home_tag};
use crate::group::consumer::{ConsumerDescription, DescribedMember, PartitionSet};
use crate::metadata::Image;
use crate::net::Tags;
use crate::security::acl::Resource;

impl Handler for ConsumerGroupDescribeRequest {
    async fn handle(mut self, context: &Context) -> ConsumerGroupDescribeResponse {
        // Repeating a large group would make a small request ask for a huge answer.
        let mut seen = HashSet::new();
        self.group_ids.retain(|id| seen.insert(id.clone()));
        let ids = &self.group_ids;
        let found = context.groups.run_each(ids, |id| id, |id, it, _| it.describe_consumers(id));
        let groups = found.await.into_iter().zip(self.group_ids).map(|(found, id)| {
            let group = match found.map_err(Failure::from).and_then(|found| Ok(found?)) {
                Ok(description) => {
                    described(description, &context.metadata.image(), &self.unknown_tagged_fields)
                }
                Err(failure) => DescribedGroup::default()
                    .with_error_code(failure.code())
                    .with_error_message(failure.message),
            };
            let asked = self.include_authorized_operations && group.error_code == 0;
            group
                .with_group_id(id)
                .with_authorized_operations(operations_if(asked, Resource::Group))
        });
        ConsumerGroupDescribeResponse::default().with_groups(groups.collect())
    }
}

fn described(group: ConsumerDescription, image: &Image, asked: &Tags) -> DescribedGroup {
    DescribedGroup::default()
        .with_group_state(consumer_state_name(group.state).into())
        .with_group_epoch(group.epoch.0)
        .with_assignment_epoch(group.target_epoch.0)
        .with_assignor_name(group.assignor.name().into())
        .with_members(group.members.iter().map(|it| member(it, image, asked)).collect())
}

fn member(
    DescribedMember { member, share, target }: &DescribedMember,
    image: &Image,
    asked: &Tags,
) -> Member {
    let subscription = &member.subscription;
    Member::default()
        .with_member_id(text(&member.id))
        .with_instance_id(member.instance_id.as_deref().map(text))
        .with_rack_id(member.whereabouts.rack.as_deref().map(text))
        .with_member_epoch(share.epoch.0)
        .with_client_id(text(&member.client_id))
        .with_client_host(text(&member.client_host))
        .with_subscribed_topic_names(subscription.topics.iter().map(|it| topic_name(it)).collect())
        .with_subscribed_topic_regex(Some(text(subscription.pattern.as_deref().unwrap_or(""))))
        .with_assignment(assignment(&share.assigned, image))
        .with_target_assignment(assignment(target, image))
        .with_member_type(member.classic.is_none().into())
        .with_unknown_tagged_fields(home_tag::tell(image, asked, &member.whereabouts))
}

fn assignment(partitions: &PartitionSet, image: &Image) -> Assignment {
    let topics = partitions.named(image).map(|(name, id, indexes)| {
        TopicPartitions::default()
            .with_topic_id(id.0)
            .with_topic_name(topic_name(name))
            .with_partitions(indexes)
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
