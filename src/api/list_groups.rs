//! ListGroups: the groups that this instance coordinates, by state (KIP-518) and type (KIP-848).

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{GroupId, ListGroupsRequest, ListGroupsResponse};
use kafka_protocol::protocol::StrBytes;

use super::groups::{consumer_state_name, state_name};
use super::wire::text;
use super::{Context, Handler};
use crate::group::Status;

/// Every state that a group can be listed in.
const STATES: [&str; 6] =
    ["Empty", "PreparingRebalance", "CompletingRebalance", "Assigning", "Reconciling", "Stable"];
const CLASSIC: &str = "classic";
const CONSUMER: &str = "consumer";

impl Handler for ListGroupsRequest {
    async fn handle(self, context: &Context) -> ListGroupsResponse {
        let states = passing(&self.states_filter, &STATES);
        let types = passing(&self.types_filter, &[CLASSIC, CONSUMER]);
        let shards = context.groups.read_all(|groups| {
            let listed = groups.list().filter_map(|group| {
                let (kind, state) = match group.status {
                    Status::Classic(state) => (CLASSIC, state_name(state)),
                    Status::Consumer(state) => (CONSUMER, consumer_state_name(state)),
                };
                (types.contains(&kind) && states.contains(&state)).then(|| {
                    ListedGroup::default()
                        .with_group_id(GroupId(text(&group.id)))
                        .with_protocol_type(text(group.protocol_type.as_deref().unwrap_or("")))
                        .with_group_state(state.into())
                        .with_group_type(kind.into())
                })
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

/// A filter can be long, so it is read once and not for each group.
fn passing(filter: &[StrBytes], names: &[&'static str]) -> Vec<&'static str> {
    let is_named = |name: &str| filter.iter().any(|it| it.trim().eq_ignore_ascii_case(name));
    names.iter().copied().filter(|name| filter.is_empty() || is_named(name)).collect()
}
