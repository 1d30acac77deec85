//! JoinGroup: enters a group, and waits for its next generation.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use uuid::Uuid;

use super::groups::{client_host, log_member};
use super::wire::text;
use super::{Context, Handler};
use crate::group::{Join, JoinRefused, Joined, Name, Offer, Reply, Subscription};

impl Handler for JoinGroupRequest {
    async fn handle(self, context: &Context) -> JoinGroupResponse {
        let (id, join) = read(self, context);
        let reply = context.groups.ask(&id, |groups, ticket, step| {
            groups.join(&id, join, ticket, step);
        });
        match reply.await {
            Ok(Reply::Join(Ok(joined))) => {
                log_member(
                    context,
                    &id,
                    &joined.member_id,
                    format_args!("joined generation {}", joined.generation.0),
                );
                accepted(joined)
            }
            Ok(Reply::Join(Err(JoinRefused { error, member_id }))) => {
                refused(error.into(), context.version).with_member_id(text(&member_id))
            }
            Ok(_) => unreachable!("a join is answered as one"),
            Err(error) => refused(error.into(), context.version),
        }
    }
}

/// Copies everything, so that a long wait does not pin the request's frame.
fn read(request: JoinGroupRequest, context: &Context) -> (Name, Join) {
    let millis = |ms: i32| u64::try_from(ms).ok().map(Duration::from_millis);
    let rebalance_timeout_ms = match context.version {
        0 => request.session_timeout_ms,
        _ => request.rebalance_timeout_ms,
    };
    let offer = |protocol: &JoinGroupRequestProtocol| Offer {
        protocol: protocol.name.as_str().into(),
        metadata: Bytes::copy_from_slice(&protocol.metadata),
    };
    let subscription = request.protocols.first().filter(|_| &*request.protocol_type == "consumer");
    let rack = subscription.and_then(|offer| Subscription::read(&offer.metadata)?.rack);
    let join = Join {
        member_id: request.member_id.as_str().into(),
        instance_id: request.group_instance_id.as_deref().map(Name::from),
        client_id: context.caller.client_id.as_str().into(),
        client_host: client_host(context),
        whereabouts: context.whereabouts(rack.as_deref()),
        session_timeout: millis(request.session_timeout_ms),
        rebalance_timeout: millis(rebalance_timeout_ms).unwrap_or_default(),
        protocol_type: request.protocol_type.as_str().into(),
        offers: request.protocols.iter().map(offer).collect(),
        nonce: Uuid::new_v4(),
        takes_id_first: context.version >= 4,
        can_skip_assignment: context.version >= 9,
    };
    (request.group_id.as_str().into(), join)
}

fn accepted(joined: Joined) -> JoinGroupResponse {
    let members = joined.members.into_iter().map(|member| {
        JoinGroupResponseMember::default()
            .with_member_id(text(&member.profile.id))
            .with_group_instance_id(member.profile.instance_id.as_deref().map(text))
            .with_metadata(member.subscription)
    });
    JoinGroupResponse::default()
        .with_generation_id(joined.generation.0)
        .with_protocol_type(joined.protocol_type.as_deref().map(text))
        .with_protocol_name(joined.protocol.as_deref().map(text))
        .with_leader(text(joined.leader.as_deref().unwrap_or_default()))
        .with_skip_assignment(joined.skip_assignment)
        .with_member_id(text(&joined.member_id))
        .with_members(members.collect())
}

pub fn refused(error: ResponseError, version: i16) -> JoinGroupResponse {
    // The protocol's name can be null only from v7.
    let protocol = (version < 7).then(|| text(""));
    JoinGroupResponse::default().with_error_code(error.code()).with_protocol_name(protocol)
}
