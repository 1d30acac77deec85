//! SyncGroup: the leader hands in the assignment, and each member waits for its share.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::groups::claim;
use super::wire::text;
use super::{Context, Handler};
use crate::group::{Assigned, Generation, Name, Reply, Sync};

impl Handler for SyncGroupRequest {
    async fn handle(self, context: &Context) -> SyncGroupResponse {
        match sync(self, context).await {
            Ok(assigned) => SyncGroupResponse::default()
                .with_protocol_type(assigned.protocol_type.as_deref().map(text))
                .with_protocol_name(assigned.protocol.as_deref().map(text))
                .with_assignment(assigned.assignment),
            Err(error) => SyncGroupResponse::default().with_error_code(error.code()),
        }
    }
}

async fn sync(request: SyncGroupRequest, context: &Context) -> Result<Assigned, ResponseError> {
    // Both are required from v5 (KIP-559).
    if context.version >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none())
    {
        return Err(ResponseError::InconsistentGroupProtocol);
    }
    let id = Name::from(request.group_id.as_str());
    // The operation takes the request with it, so the wait does not pin its frame.
    let reply = context.groups.ask(&id, move |groups, ticket, step| {
        groups.sync(&request.group_id, &read(&request), ticket, step);
    });
    match reply.await? {
        Reply::Sync(assigned) => Ok(assigned?),
        _ => unreachable!("a sync is answered as one"),
    }
}

fn read(request: &SyncGroupRequest) -> Sync<'_> {
    let assignments = request.assignments.iter();
    Sync {
        claim: claim(&request.member_id, &request.group_instance_id),
        generation: Generation(request.generation_id),
        protocol_type: request.protocol_type.as_deref(),
        protocol: request.protocol_name.as_deref(),
        assignments: assignments.map(|each| (&*each.member_id, &*each.assignment)).collect(),
    }
}
