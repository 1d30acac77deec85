//! LeaveGroup: removes members without waiting for their sessions to end.

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::groups::{claim, error_code, log_member, settle};
use super::{Context, Handler};

impl Handler for LeaveGroupRequest {
    async fn handle(self, context: &Context) -> LeaveGroupResponse {
        let batched = context.version >= 3;
        let claims: Vec<_> = if batched {
            self.members.iter().map(|it| claim(&it.member_id, &it.group_instance_id)).collect()
        } else {
            vec![claim(&self.member_id, &None)]
        };
        let id = self.group_id.as_str();
        let left = context.groups.run(id, |groups, step| groups.leave(id, &claims, step)).await;
        for (claim, _) in
            claims.iter().zip(left.iter().flatten().flatten()).filter(|(_, it)| it.is_ok())
        {
            log_member(context, id, claim.member_id, "left");
        }
        let response = LeaveGroupResponse::default();
        match settle(left) {
            Err(error) => response.with_error_code(error.code()),
            Ok(outcomes) if !batched => response.with_error_code(error_code(outcomes[0])),
            Ok(outcomes) => {
                let members = self.members.into_iter().zip(outcomes).map(|(member, outcome)| {
                    MemberResponse::default()
                        .with_member_id(member.member_id)
                        .with_group_instance_id(member.group_instance_id)
                        .with_error_code(error_code(outcome))
                });
                response.with_members(members.collect())
            }
        }
    }
}
