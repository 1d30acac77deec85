//! Why a selected topic is not being copied. None of these ever changes a mirror's data.

use kafka_protocol::ResponseError;

use crate::types::Offset;

/// Its text goes to the log, once.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trouble {
    #[error("a local topic has this name; delete it, or leave it out of the link")]
    LocalTopic,
    #[error("link {0} selects it too; leave it out of one")]
    TwoLinks(String),
    #[error("it is a mirror of link {0}; leave it out of this one, or delete the mirror")]
    OtherLink(String),
    #[error(
        "the primary's topic has another origin than the mirror; delete the mirror to copy afresh"
    )]
    OtherOrigin,
    #[error(
        "the primary was truncated below the mirror's end, {mirror_end}; delete the mirror to \
         copy afresh"
    )]
    Truncated { mirror_end: Offset },
    #[error("the primary no longer shows it; the mirror is kept")]
    Gone,
    #[error("its owner cannot be fetched from")]
    Unreachable,
    #[error("the primary answers {request} with {error:?}")]
    Refused { request: &'static str, error: ResponseError },
    #[error("one of its partitions has no owner on the primary")]
    NoOwner,
    #[error("this site cannot store it: {0}")]
    Storage(String),
}

/// What the metrics count a link's topics by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopicState {
    Mirroring,
    /// It resumes by itself when the cause passes.
    Stalled,
    Gone,
    Conflict,
    Diverged,
}

impl Trouble {
    pub fn storage(error: impl ToString) -> Self {
        Self::Storage(error.to_string())
    }

    pub fn state(&self) -> TopicState {
        match self {
            Self::LocalTopic | Self::TwoLinks(_) | Self::OtherLink(_) => TopicState::Conflict,
            Self::OtherOrigin | Self::Truncated { .. } => TopicState::Diverged,
            Self::Gone => TopicState::Gone,
            Self::Unreachable | Self::Refused { .. } | Self::NoOwner | Self::Storage(_) => {
                TopicState::Stalled
            }
        }
    }
}

impl TopicState {
    pub const ALL: [Self; 5] =
        [Self::Mirroring, Self::Stalled, Self::Gone, Self::Conflict, Self::Diverged];

    pub fn name(self) -> &'static str {
        match self {
            Self::Mirroring => "mirroring",
            Self::Stalled => "stalled",
            Self::Gone => "gone",
            Self::Conflict => "conflict",
            Self::Diverged => "diverged",
        }
    }
}
