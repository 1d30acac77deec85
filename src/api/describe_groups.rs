//! DescribeGroups: each group's state and members.

use std::collections::HashSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::groups::{settle, state_name};
use super::wire::{operations_if, text};
use super::{Context, Handler, home_tag};
use crate::group::Description;
use crate::metadata::Image;
use crate::net::Tags;
use crate::security::acl::Resource;

impl Handler for DescribeGroupsRequest {
    async fn handle(mut self, context: &Context) -> DescribeGroupsResponse {
        // Repeating a large group would make a small request ask for a huge answer.
        let mut seen = HashSet::new();
        self.groups.retain(|id| seen.insert(id.clone()));
        let found =
            context.groups.run_each(&self.groups, |id| id, |id, groups, _| groups.describe(id));
        let groups = found.await.into_iter().zip(self.groups).map(|(found, id)| {
            let group = match settle(found) {
                Ok(description) => {
                    described(description, &context.metadata.image(), &self.unknown_tagged_fields)
                }
                Err(ResponseError::GroupIdNotFound) => missing(context.version),
                Err(error) => DescribedGroup::default().with_error_code(error.code()),
            };
            let asked = self.include_authorized_operations && group.error_code == 0;
            group
                .with_group_id(id)
                .with_authorized_operations(operations_if(asked, Resource::Group))
        });
        DescribeGroupsResponse::default().with_groups(groups.collect())
    }
}

fn described(group: Description, image: &Image, asked: &Tags) -> DescribedGroup {
    let members = group.members.into_iter().map(|member| {
        DescribedGroupMember::default()
            .with_member_id(text(&member.profile.id))
            .with_group_instance_id(member.profile.instance_id.as_deref().map(text))
            .with_client_id(text(&member.profile.client_id))
            .with_client_host(text(&member.profile.client_host))
            .with_member_metadata(member.subscription)
            .with_member_assignment(member.assignment)
            .with_unknown_tagged_fields(home_tag::tell(image, asked, &member.profile.whereabouts))
    });
    DescribedGroup::default()
        .with_group_state(state_name(group.state).into())
        .with_protocol_type(text(group.protocol_type.as_deref().unwrap_or_default()))
        .with_protocol_data(text(group.protocol.as_deref().unwrap_or_default()))
        .with_members(members.collect())
}

/// A missing group is an error only from v6 (KIP-1043).
fn missing(version: i16) -> DescribedGroup {
    let dead = DescribedGroup::default().with_group_state("Dead".into());
    if version < 6 {
        return dead;
    }
    dead.with_error_code(ResponseError::GroupIdNotFound.code())
        .with_error_message(Some("no group of the classic protocol has this id".into()))
}
