//! Why a selected topic is not being copied. None of these ever changes a mirror's data.

use kafka_protocol::ResponseError;

use super::status::TopicState;
use crate::types::{Address, ClusterId, PartitionIndex};

/// Its text goes to the status, and once to the log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trouble {
    #[error("a local topic has this name; delete it, or leave it out of the link")]
    LocalTopic,
    #[error("link {0} selects it too; leave it out of one")]
    TwoLinks(String),
    #[error("it is a mirror of link {0}; leave it out of this one, or delete the mirror")]
    OtherLink(String),
    #[error(
        "it has been promoted elsewhere, and is read-only here; `link reverse` follows that site"
    )]
    Superseded,
    #[error("the site {:?} has taken it over too, and may take records; link to that site", .0.0)]
    Rival(ClusterId),
    #[error(
        "the primary's topic has another origin than the mirror; `link reset` copies it afresh"
    )]
    OtherOrigin,
    #[error("it and the primary's topic were promoted apart; `link reset` copies it afresh")]
    OtherHistory,
    #[error("the primary has lost records of partition {0}; `link reset` copies the topic afresh")]
    Diverged(PartitionIndex),
    #[error(
        "an owner on the primary is in an older epoch than the mirror's records. If it is only cut \
         off, this passes; if the primary was restored, `link reset` copies the topic afresh"
    )]
    OutdatedOwner,
    #[error("the primary no longer shows it; the mirror is kept")]
    Gone,
    #[error("the link no longer selects it; the mirror is kept")]
    Unselected,
    #[error("the primary's copy is from before a promotion; point `url` at the promoted site")]
    StalePrimary,
    #[error("the primary lacks records that the mirror has")]
    AheadOfPrimary,
    #[error("no instance of the primary answers")]
    NoPrimary,
    #[error("the primary has yet to be asked about it")]
    NotYet,
    #[error("its owner cannot be fetched from at {:?}: {why}", address.to_string())]
    Unreachable { address: Address, why: String },
    #[error("the primary answers {request} with {error:?}")]
    Refused { request: &'static str, error: ResponseError },
    #[error("one of its partitions has no owner on the primary")]
    NoOwner,
    #[error("this site cannot store it: {0}")]
    Storage(String),
}

impl Trouble {
    pub fn storage(error: impl ToString) -> Self {
        Self::Storage(error.to_string())
    }

    pub fn state(&self) -> TopicState {
        use Trouble::*;
        match self {
            LocalTopic | TwoLinks(_) | OtherLink(_) | Superseded | Rival(_) => TopicState::Conflict,
            OtherOrigin | OtherHistory | Diverged(_) | OutdatedOwner => TopicState::Diverged,
            Gone | Unselected => TopicState::Gone,
            StalePrimary | AheadOfPrimary | NoPrimary | NotYet | NoOwner | Storage(_) => {
                TopicState::Stalled
            }
            Unreachable { .. } | Refused { .. } => TopicState::Stalled,
        }
    }
}
