//! What the group requests share: Kafka's codes and words for the groups' own.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;

use super::Context;
use super::failure::Failure;
use super::wire::abridged;
use crate::coordinator::CoordinatorError;
use crate::group::consumer::ConsumerState;
use crate::group::{Claim, GroupError, Name, State};
use crate::metadata::Topic;
use crate::types::{PartitionIndex, SUBSCRIPTIONS};

impl From<GroupError> for ResponseError {
    fn from(error: GroupError) -> Self {
        match error {
            GroupError::InvalidGroupId => Self::InvalidGroupId,
            GroupError::NameTooLong => Self::InvalidRequest,
            GroupError::InvalidSessionTimeout => Self::InvalidSessionTimeout,
            GroupError::MemberIdRequired => Self::MemberIdRequired,
            GroupError::UnknownMember => Self::UnknownMemberId,
            GroupError::FencedInstance => Self::FencedInstanceId,
            GroupError::IllegalGeneration => Self::IllegalGeneration,
            GroupError::InconsistentProtocol => Self::InconsistentGroupProtocol,
            GroupError::RebalanceInProgress => Self::RebalanceInProgress,
            GroupError::FencedMemberEpoch => Self::FencedMemberEpoch,
            GroupError::StaleMemberEpoch => Self::StaleMemberEpoch,
            GroupError::UnreleasedInstance => Self::UnreleasedInstanceId,
            GroupError::RequestTooOld => Self::UnsupportedVersion,
            GroupError::GroupNotFound | GroupError::NotUpgradable => Self::GroupIdNotFound,
            GroupError::GroupNotEmpty => Self::NonEmptyGroup,
            GroupError::SubscribedToTopic => Self::GroupSubscribedToTopic,
            GroupError::GroupFull => Self::GroupMaxSizeReached,
            GroupError::Overflowed => Self::PolicyViolation,
            GroupError::AssignmentTooLarge => Self::UnknownServerError,
            GroupError::CommitTooLarge => Self::InvalidCommitOffsetSize,
            GroupError::OffsetMetadataTooLarge => Self::OffsetMetadataTooLarge,
        }
    }
}

/// For the requests of the consumer protocol, whose clients show the message.
impl From<GroupError> for Failure {
    fn from(error: GroupError) -> Self {
        let message = match error {
            GroupError::NameTooLong => "the member id or the instance id is too long",
            GroupError::GroupNotFound => "no group of the consumer protocol has this id",
            GroupError::NotUpgradable => {
                "the group is a classic one whose members are not consumers, or whose assignor \
                 keeps data of its own in assignments"
            }
            GroupError::GroupFull => "the group or its coordinator has no room for the member",
            GroupError::Overflowed => {
                "the group fell further behind than its queue rule allows, and is unsubscribed \
                 until its position is set with `sluicegate group seek`"
            }
            GroupError::UnreleasedInstance => "a running member has this instance id",
            _ => return ResponseError::from(error).into(),
        };
        Self::new(error.into(), message)
    }
}

impl From<CoordinatorError> for Failure {
    fn from(error: CoordinatorError) -> Self {
        ResponseError::from(error).into()
    }
}

impl From<CoordinatorError> for ResponseError {
    fn from(error: CoordinatorError) -> Self {
        match error {
            CoordinatorError::NotOwner => Self::NotCoordinator,
            CoordinatorError::Unavailable => Self::CoordinatorNotAvailable,
            CoordinatorError::Loading => Self::CoordinatorLoadInProgress,
        }
    }
}

/// One result for an operation that the coordinator or the group may have refused.
pub fn settle<T>(
    outcome: Result<Result<T, GroupError>, CoordinatorError>,
) -> Result<T, ResponseError> {
    Ok(outcome??)
}

pub fn error_code(outcome: Result<(), impl Into<ResponseError>>) -> i16 {
    outcome.err().map_or(0, |error| error.into().code())
}

pub fn claim<'a>(member_id: &'a StrBytes, instance_id: &'a Option<StrBytes>) -> Claim<'a> {
    Claim { member_id, instance_id: instance_id.as_deref() }
}

pub fn log_member(context: &Context, group: &str, member: &str, event: impl std::fmt::Display) {
    let (group, member) = (abridged(group), abridged(member));
    tracing::info!(target: SUBSCRIPTIONS, "{} {event}, as member {member:?} of group {group:?}", context.caller);
}

/// As Java prints an address, which is what Kafka's tools show.
pub fn client_host(context: &Context) -> Name {
    format!("/{}", context.caller.peer.ip().to_canonical()).into()
}

pub fn consumer_state_name(state: ConsumerState) -> &'static str {
    match state {
        ConsumerState::Empty => "Empty",
        ConsumerState::Assigning => "Assigning",
        ConsumerState::Reconciling => "Reconciling",
        ConsumerState::Stable => "Stable",
    }
}

pub fn state_name(state: State) -> &'static str {
    match state {
        State::Empty => "Empty",
        State::PreparingRebalance => "PreparingRebalance",
        State::CompletingRebalance => "CompletingRebalance",
        State::Stable => "Stable",
    }
}

/// A topic that a request names, if it exists. Only partitions that exist reach the group.
pub struct Known(Option<Arc<Topic>>);

impl Known {
    pub fn topics<'a>(context: &Context, names: impl Iterator<Item = &'a TopicName>) -> Vec<Self> {
        let image = context.metadata.image();
        names.map(|name| Self(image.topic(name).cloned())).collect()
    }

    pub fn holding(&self, partition: i32) -> Option<&Topic> {
        self.0.as_deref().filter(|topic| topic.placement(PartitionIndex(partition)).is_some())
    }

    /// A partition that exists takes the next of the codes that the group gave.
    pub fn error_code(&self, partition: i32, codes: &mut impl Iterator<Item = i16>) -> i16 {
        let code = self.holding(partition).and_then(|_| codes.next());
        code.unwrap_or(ResponseError::UnknownTopicOrPartition.code())
    }
}
