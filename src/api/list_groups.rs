//! ListGroups: the groups that this instance coordinates, by state (KIP-518) and type (KIP-848).

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{GroupId, ListGroupsRequest, ListGroupsResponse};
use kafka_protocol::protocol::StrBytes;

use super::groups::state_name;
use super::wire::text;
use super::{Context, Handler};
use crate::group::State;

const CLASSIC: &str = "classic";

impl Handler for ListGroupsRequest {
    async fn handle(self, context: &Context) -> ListGroupsResponse {
        let mut states = State::ALL.to_vec();
        states.retain(|&state| passes(&self.states_filter, state_name(state)));
        let classic = passes(&self.types_filter, CLASSIC);
        let shards = context.groups.read_all(|groups| {
            let wanted = groups.list().filter(|group| classic && states.contains(&group.state));
            let listed = wanted.map(|group| {
                ListedGroup::default()
                    .with_group_id(GroupId(text(&group.id)))
                    .with_protocol_type(text(group.protocol_type.as_deref().unwrap_or_default()))
                    .with_group_state(state_name(group.state).into())
                    .with_group_type(CLASSIC.into())
            });
            listed.collect::<Vec<_>>()
        });
        let response = ListGroupsResponse::default();
        match shards.await {
            Ok(shards) => response.with_groups(shards.into_iter().flatten().collect()),
            Err(error) => response.with_error_code(ResponseError::from(error).code()),
        }
    }
}

fn passes(filter: &[StrBytes], name: &str) -> bool {
    filter.is_empty() || filter.iter().any(|wanted| wanted.trim().eq_ignore_ascii_case(name))
}
