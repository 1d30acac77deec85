//! What members ask, what they are told, and what is stored of them.

use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use crate::group::{GroupError, Name, limits};
use crate::metadata::Whereabouts;
use crate::types::Timestamp;

/// The protocol type of consumers. The metadata of others, such as Kafka Connect, is opaque.
pub const CONSUMERS: &str = "consumer";

/// Counts a group's rebalances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation(pub i32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Empty,
    /// Waiting for the members to join.
    PreparingRebalance,
    /// Waiting for the leader's assignment.
    CompletingRebalance,
    Stable,
}

/// Who a request says that it comes from.
#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    pub member_id: &'a str,
    /// A static member's lasting name (KIP-345).
    pub instance_id: Option<&'a str>,
}

/// A protocol that a member can use (for consumers, an assignor), and what it tells the leader.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub protocol: Name,
    pub metadata: Bytes,
}

impl Offer {
    /// What it counts against the limits.
    pub fn bytes(&self) -> usize {
        limits::ENTRY_COST + self.protocol.len() + self.metadata.len()
    }
}

pub struct Join {
    /// Empty on a first join.
    pub member_id: Name,
    pub instance_id: Option<Name>,
    pub client_id: Name,
    pub client_host: Name,
    pub whereabouts: Whereabouts,
    /// `None` if the client sent a negative one.
    pub session_timeout: Option<Duration>,
    pub rebalance_timeout: Duration,
    pub protocol_type: Name,
    /// In order of preference.
    pub offers: Vec<Offer>,
    /// Makes a new member's id unique.
    pub nonce: Uuid,
    /// The client can be handed its id before it is let in (KIP-394).
    pub takes_id_first: bool,
    /// The client can lead without assigning (KIP-814).
    pub can_skip_assignment: bool,
}

impl Join {
    /// Refuses what no group would accept.
    pub(in crate::group) fn check(&self) -> Result<(), GroupError> {
        if self.protocol_type.is_empty() || self.offers.is_empty() {
            return Err(GroupError::InconsistentProtocol);
        }
        let new_id = self.id_prefix().len() + 1 + Hyphenated::LENGTH;
        let protocols = self.offers.iter().map(|offer| offer.protocol.len());
        let names = [&self.member_id, &self.client_id, &self.protocol_type];
        let mut lengths = protocols.chain([new_id]).chain(names.map(|name| name.len()));
        let fits = lengths.all(|length| length <= limits::NAME_BYTES);
        fits.then_some(()).ok_or(GroupError::NameTooLong)
    }

    /// Gives a new member its id, and drops any second offer of a protocol.
    pub(in crate::group) fn into_profile(self) -> (Profile, Vec<Offer>) {
        let profile = Profile {
            id: if self.member_id.is_empty() { self.new_member_id() } else { self.member_id },
            instance_id: self.instance_id,
            client_id: self.client_id,
            client_host: self.client_host,
            whereabouts: self.whereabouts,
            rebalance_timeout: self.rebalance_timeout,
            session_timeout: self.session_timeout.unwrap_or_default(),
        };
        let (mut offers, mut seen) = (self.offers, HashSet::new());
        offers.retain(|offer| seen.insert(offer.protocol.clone()));
        offers.shrink_to_fit();
        (profile, offers)
    }

    fn new_member_id(&self) -> Name {
        format!("{}-{}", self.id_prefix(), self.nonce).into()
    }

    fn id_prefix(&self) -> &str {
        self.instance_id.as_ref().unwrap_or(&self.client_id)
    }
}

pub struct Sync<'a> {
    pub claim: Claim<'a>,
    pub generation: Generation,
    /// What the member believes, for checking (KIP-559).
    pub protocol_type: Option<&'a str>,
    pub protocol: Option<&'a str>,
    /// From the leader: each member's id and assignment.
    pub assignments: Vec<(&'a str, &'a [u8])>,
}

#[derive(Debug)]
pub struct Joined {
    pub member_id: Name,
    pub generation: Generation,
    pub protocol_type: Option<Name>,
    pub protocol: Option<Name>,
    pub leader: Option<Name>,
    /// Only the leader is told.
    pub members: Vec<StoredMember>,
    pub skip_assignment: bool,
}

#[derive(Debug)]
pub struct JoinRefused {
    pub error: GroupError,
    pub member_id: Name,
}

impl JoinRefused {
    /// A member that is unknown is told to forget its id.
    pub(in crate::group) fn of_member(id: &Name, error: GroupError) -> Self {
        let is_forgotten = error == GroupError::UnknownMember;
        Self { error, member_id: if is_forgotten { Name::default() } else { id.clone() } }
    }
}

#[derive(Debug)]
pub struct Assigned {
    pub protocol_type: Option<Name>,
    pub protocol: Option<Name>,
    pub assignment: Bytes,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Description {
    pub state: State,
    pub protocol_type: Option<Name>,
    /// Given, like the members' subscriptions, only while the group is stable.
    pub protocol: Option<Name>,
    pub members: Vec<StoredMember>,
}

/// A group as it stood when it last became stable or empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredGroup {
    pub protocol_type: Option<Name>,
    pub generation: Generation,
    pub protocol: Option<Name>,
    pub leader: Option<Name>,
    pub since: Timestamp,
    pub members: Vec<StoredMember>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredMember {
    pub profile: Profile,
    /// The metadata of its offer for the group's protocol.
    pub subscription: Bytes,
    pub assignment: Bytes,
    /// The assignment that it is to get, while other members have yet to give up some of that.
    pub target: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub id: Name,
    pub instance_id: Option<Name>,
    pub client_id: Name,
    pub client_host: Name,
    pub whereabouts: Whereabouts,
    pub rebalance_timeout: Duration,
    pub session_timeout: Duration,
}
