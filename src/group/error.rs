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
    /// The member must give up its partitions, and join again.
    FencedMemberEpoch,
    /// An offset request came in another epoch than the member's.
    StaleMemberEpoch,
    /// Another member has the instance id, and has not left.
    UnreleasedInstance,
    /// The request's version cannot carry a member's epoch.
    RequestTooOld,
    /// A classic group has members that the consumer protocol cannot take over.
    NotUpgradable,
    GroupNotFound,
    GroupNotEmpty,
    SubscribedToTopic,
    /// There is no room for the member.
    GroupFull,
    /// Its queue has overflowed, and nobody has set its position since.
    Overflowed,
    AssignmentTooLarge,
    CommitTooLarge,
    OffsetMetadataTooLarge,
}
