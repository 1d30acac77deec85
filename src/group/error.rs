//! Why a group request is refused. `api` maps these to Kafka's codes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupError {
    InvalidGroupId,
    /// An id or a name would not fit the stored format.
    NameTooLong,
    InvalidSessionTimeout,
    /// The member must join again with the id that it was just given (KIP-394).
    MemberIdRequired,
    UnknownMember,
    /// Another process has since joined with the same instance id (KIP-345).
    FencedInstance,
    IllegalGeneration,
    InconsistentProtocol,
    RebalanceInProgress,
    GroupNotFound,
    GroupNotEmpty,
    SubscribedToTopic,
    /// There is no room for the member.
    GroupFull,
    AssignmentTooLarge,
    CommitTooLarge,
    OffsetMetadataTooLarge,
}
