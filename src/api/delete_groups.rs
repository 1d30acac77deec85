//! DeleteGroups: removes groups that have no members, with their offsets.

use std::collections::HashSet;

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use super::groups::{error_code, settle};
use super::{Context, Handler};

impl Handler for DeleteGroupsRequest {
    async fn handle(self, context: &Context) -> DeleteGroupsResponse {
        let (mut ids, mut seen) = (self.groups_names, HashSet::new());
        ids.retain(|id| seen.insert(id.clone()));
        let deleted =
            context.groups.run_each(&ids, |id| id, |id, groups, step| groups.delete(id, step));
        let results = deleted.await.into_iter().zip(ids).map(|(outcome, id)| {
            DeletableGroupResult::default()
                .with_group_id(id)
                .with_error_code(error_code(settle(outcome)))
        });
        DeleteGroupsResponse::default().with_results(results.collect())
    }
}
