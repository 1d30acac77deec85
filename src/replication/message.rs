//! What instances say to each other, in version 1 of the peer protocol.
//!
//! A follower sends a [`Fetch`] and the owner an [`Answer`], in turn; both are postcard. An empty
//! message from the follower asks for the answer at once.

use std::time::Duration;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};

use crate::log::Payload;
use crate::net::{ChannelError, Outgoing};
use crate::partition::{Position, Verdict};
use crate::types::PartitionKey;

/// The longest that an owner holds a fetch, so that silence means a broken connection.
pub const LONGEST_WAIT: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub enum PeerError {
    #[error(transparent)]
    Channel(#[from] ChannelError),
    #[error("its message cannot be read: {0}")]
    Malformed(#[from] postcard::Error),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Fetch {
    /// The owner remembers a position until it [ends](Part::ends_position).
    pub positions: Vec<(PartitionKey, Position)>,
    /// How many bytes the follower takes now for replicas that a move is adding.
    pub move_allowance: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Part {
    pub key: PartitionKey,
    pub verdict: Verdict,
    /// The size of its batches, which follow the list of parts in the same order.
    pub len: u64,
    /// Whether they count against the allowance.
    pub moved: bool,
}

#[derive(Default)]
pub struct Answer {
    parts: Vec<Part>,
    payloads: Vec<Payload>,
}

impl Fetch {
    pub fn encode(&self) -> Outgoing {
        postcard::to_stdvec(self).expect("a vector takes any message").into()
    }

    pub fn decode(message: &[u8]) -> Result<Self, PeerError> {
        Ok(postcard::from_bytes(message)?)
    }
}

impl Part {
    /// Whether the follower must state its position again to hear more.
    pub fn ends_position(&self) -> bool {
        self.len > 0 || !matches!(self.verdict, Verdict::Agreed { .. })
    }
}

impl Answer {
    pub fn push(&mut self, key: PartitionKey, verdict: Verdict, payload: Payload, moved: bool) {
        self.parts.push(Part { key, verdict, len: payload.size(), moved });
        self.payloads.push(payload);
    }

    pub fn encode(self) -> Outgoing {
        let list = postcard::to_stdvec(&self.parts).expect("a vector takes any message");
        let mut message = Outgoing::from(list);
        for payload in self.payloads {
            match payload {
                Payload::Copied(bytes) => message.bytes.extend_from_slice(&bytes),
                Payload::InFile { file, position, len } => message.push_file(file, position, len),
            }
        }
        message
    }

    /// Each part with its batches.
    pub fn decode(mut message: Bytes) -> Result<Vec<(Part, Bytes)>, PeerError> {
        let (parts, rest): (Vec<Part>, _) = postcard::take_from_bytes(&message)?;
        message.advance(message.len() - rest.len());
        let with_batches = |part: Part| match usize::try_from(part.len) {
            Ok(len) if len <= message.len() => Ok((part, message.split_to(len))),
            _ => Err(postcard::Error::DeserializeUnexpectedEnd.into()),
        };
        parts.into_iter().map(with_batches).collect()
    }
}
