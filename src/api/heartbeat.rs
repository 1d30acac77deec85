//! Heartbeat: keeps a member's session alive, and tells it of a rebalance.

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use super::groups::{claim, error_code, settle};
use super::{Context, Handler};
use crate::coordinator::CoordinatorError;
use crate::group::Generation;

impl Handler for HeartbeatRequest {
    async fn handle(self, context: &Context) -> HeartbeatResponse {
        let (id, generation) = (self.group_id.as_str(), Generation(self.generation_id));
        let claim = claim(&self.member_id, &self.group_instance_id);
        let beat = context.groups.run(id, |groups, step| {
            groups.heartbeat(id, claim, generation, step)?;
            if let Some(routed) = context.caller.routed {
                groups.note_route(id, claim.member_id, routed, step.now);
            }
            Ok(())
        });
        let outcome = match beat.await {
            // Clients do not expect that error here, and sessions start afresh after a load.
            Err(CoordinatorError::Loading) => Ok(()),
            outcome => settle(outcome),
        };
        HeartbeatResponse::default().with_error_code(error_code(outcome))
    }
}
