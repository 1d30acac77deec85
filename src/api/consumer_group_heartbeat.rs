//! ConsumerGroupHeartbeat: joins a group, stays in it, follows its assignment and leaves (KIP-848).

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use kafka_protocol::protocol::StrBytes;
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::failure::Failure;
use super::groups::{client_host, log_member};
use super::wire::text;
use super::{Context, Handler};
use crate::group::consumer::{Assignor, Beat, Epoch, PartitionSet, Standing, check_pattern};
use crate::group::{Name, Reply};
use crate::types::{TopicId, blocking};

const UNCHANGED: i32 = -1;

/// Regexes are compiled on the threads that read from disk, and may take only one of them.
static REGEX_TURN: Semaphore = Semaphore::const_new(1);

impl Handler for ConsumerGroupHeartbeatRequest {
    async fn handle(self, context: &Context) -> ConsumerGroupHeartbeatResponse {
        match beat(self, context).await {
            Ok(standing) => answer(standing),
            Err(failure) => ConsumerGroupHeartbeatResponse::default()
                .with_error_code(failure.code())
                .with_error_message(failure.message),
        }
    }
}

async fn beat(
    request: ConsumerGroupHeartbeatRequest,
    context: &Context,
) -> Result<Standing, Failure> {
    check(&request, context.version)
        .map_err(|it| Failure::new(ResponseError::InvalidRequest, it))?;
    let (id, beat) = read(request, context)?;
    if let Some(pattern) = beat.pattern.clone().filter(|it| !it.is_empty() && beat.epoch.0 >= 0) {
        check_in_turn(pattern).await?;
    }
    let event = match beat.epoch {
        Epoch::JOIN => Some("joined"),
        Epoch::LEAVE | Epoch::AWAY => Some("left"),
        _ => None,
    };
    let reply =
        context.groups.ask(&id, |groups, ticket, step| groups.beat(&id, beat, ticket, step));
    let Reply::Beat(standing) = reply.await? else {
        unreachable!("a heartbeat is answered as one")
    };
    if let (Ok(standing), Some(event)) = (&standing, event) {
        log_member(context, &id, &standing.member_id, event);
    }
    Ok(standing?)
}

async fn check_in_turn(pattern: Name) -> Result<(), Failure> {
    let turn = REGEX_TURN.acquire().await.expect("it is never closed");
    let (checked, _) = blocking(move || (check_pattern(&pattern), turn)).await;
    checked.map_err(|error| Failure::new(ResponseError::InvalidRegularExpression, error))
}

fn check(request: &ConsumerGroupHeartbeatRequest, version: i16) -> Result<(), &'static str> {
    let is_blank = |text: &StrBytes| text.trim().is_empty();
    let joins = Epoch(request.member_epoch) == Epoch::JOIN;
    let faults = [
        (is_blank(&request.group_id), "the group id is empty"),
        // Only in v0 does the coordinator choose it (KIP-1082).
        (is_blank(&request.member_id) && (version >= 1 || !joins), "the member id is empty"),
        (request.instance_id.as_ref().is_some_and(is_blank), "the instance id is empty"),
        (request.rack_id.as_ref().is_some_and(is_blank), "the rack is empty"),
        (request.member_epoch < Epoch::AWAY.0, "the member epoch is below -2"),
        (
            request.member_epoch == Epoch::AWAY.0 && request.instance_id.is_none(),
            "only a static member can leave with epoch -2",
        ),
        (joins && request.rebalance_timeout_ms == UNCHANGED, "a join needs a rebalance timeout"),
        (
            joins && request.topic_partitions.as_ref().is_none_or(|owned| !owned.is_empty()),
            "a join must list its partitions, and have none",
        ),
        (
            joins
                && request.subscribed_topic_names.is_none()
                && request.subscribed_topic_regex.is_none(),
            "a join needs topics or a regex",
        ),
    ];
    faults.into_iter().find(|(found, _)| *found).map_or(Ok(()), |(_, fault)| Err(fault))
}

/// Copies everything, so that a wait does not pin the request's frame.
fn read(
    request: ConsumerGroupHeartbeatRequest,
    context: &Context,
) -> Result<(Name, Beat), Failure> {
    let unsupported = || {
        let known = Assignor::ALL.map(Assignor::name).join(", ");
        Failure::new(ResponseError::UnsupportedAssignor, format!("the assignors are {known}"))
    };
    let assignor =
        request.server_assignor.map(|name| Assignor::named(&name).ok_or_else(unsupported));
    let timeout = Some(request.rebalance_timeout_ms).filter(|&ms| ms != UNCHANGED);
    let topics = request.subscribed_topic_names;
    let beat = Beat {
        member_id: match request.member_id.as_str() {
            "" => Uuid::new_v4().to_string().into(),
            id => id.into(),
        },
        instance_id: request.instance_id.as_deref().map(Name::from),
        epoch: Epoch(request.member_epoch),
        client_id: context.caller.client_id.as_str().into(),
        client_host: client_host(context),
        whereabouts: context.whereabouts(request.rack_id.as_deref()),
        subject: context.subject(),
        rebalance_timeout: timeout.map(|ms| Duration::from_millis(ms.try_into().unwrap_or(0))),
        topics: topics.map(|names| names.iter().map(|name| name.as_str().into()).collect()),
        pattern: request.subscribed_topic_regex.as_deref().map(Name::from),
        assignor: assignor.transpose()?,
        owned: request.topic_partitions.map(|owned| {
            PartitionSet::from_wire(
                owned.iter().map(|it| (TopicId(it.topic_id), &it.partitions[..])),
            )
        }),
    };
    Ok((request.group_id.as_str().into(), beat))
}

fn answer(standing: Standing) -> ConsumerGroupHeartbeatResponse {
    let assignment = standing.assignment.map(|partitions| {
        let topics = partitions.to_wire().map(|(id, indexes)| {
            TopicPartitions::default().with_topic_id(id.0).with_partitions(indexes)
        });
        Assignment::default().with_topic_partitions(topics.collect())
    });
    ConsumerGroupHeartbeatResponse::default()
        .with_member_id(Some(text(&standing.member_id)))
        .with_member_epoch(standing.epoch.0)
        .with_heartbeat_interval_ms(standing.interval.as_millis().try_into().unwrap_or(i32::MAX))
        .with_assignment(assignment)
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};

    use super::*;

    #[tokio::test]
    async fn regexes_are_checked_one_at_a_time() {
        let turn = REGEX_TURN.acquire().await.unwrap();
        let mut check = std::pin::pin!(check_in_turn("(".into()));
        assert!(check.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        drop(turn);
        assert_eq!(REGEX_TURN.available_permits(), 0, "the check has the next turn");
        assert!(check.await.is_err());
    }
}
