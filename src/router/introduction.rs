//! How a router or a link tells the other site what its connection is for.
//!
//! It is a tagged field on the first request, so Apache Kafka skips it. Anyone can send one, even
//! before a login. An origin decides where a connection belongs, and so which topics it is shown:
//! it counts only from one of `trusted_relays`.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::Router;
use super::key::{Key, Known};
use crate::config::Relayer;
use crate::net::Tags;
use crate::security::Principal;

/// Far above the tags that Kafka gives out. Another layout would take another tag.
const TAG: i32 = 9640;

const MAX_BYTES: usize = 4096;

/// An empty role takes one byte to send, and far more to keep.
const MAX_ROLES: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum IntroductionError {
    #[error("it has more than {MAX_BYTES} bytes or {MAX_ROLES} roles")]
    TooLarge,
    #[error(transparent)]
    Malformed(#[from] postcard::Error),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Introduction {
    /// It asks only which site this is, so the target's own router is to leave it alone.
    Check,
    Relay(Origin),
    /// A link of another site's, which means this site whichever one takes records.
    Link,
}

/// Where a connection's requests come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    /// These four are the client's, so that a target with the same rule finds the same key.
    pub source_ip: IpAddr,
    pub sni_host: String,
    pub user_name: String,
    pub roles: Vec<String>,
    /// The routers that have relayed them so far.
    pub trail: Vec<u64>,
}

impl Introduction {
    pub fn find(tags: &Tags) -> Result<Option<Self>, IntroductionError> {
        tags.get(&TAG).map(|bytes| Self::decode(bytes)).transpose()
    }

    /// Fails if a target would refuse it. Leaving a part out could change the client's key.
    pub fn tags(&self) -> Result<Tags, IntroductionError> {
        let bytes = postcard::to_stdvec(self)?;
        Self::decode(&bytes)?;
        Ok(Tags::from([(TAG, bytes.into())]))
    }

    fn decode(bytes: &[u8]) -> Result<Self, IntroductionError> {
        if bytes.len() > MAX_BYTES {
            return Err(IntroductionError::TooLarge);
        }
        match postcard::from_bytes(bytes)? {
            Self::Relay(origin) if origin.roles.len() > MAX_ROLES => {
                Err(IntroductionError::TooLarge)
            }
            introduction => Ok(introduction),
        }
    }
}

impl Origin {
    pub fn known<'a>(&'a self, client_id: &'a str) -> Known<'a> {
        let Self { source_ip, sni_host, user_name, roles, .. } = self;
        Known { source_ip: Some(*source_ip), client_id, sni_host, user_name, roles }
    }
}

impl Router {
    /// The origin to go by, for a connection of `principal` from `own` that has `claimed` another.
    /// None refuses it.
    pub fn weigh(&self, claimed: Origin, own: Origin, principal: &Principal) -> Option<Origin> {
        let address = own.source_ip.to_canonical();
        let is_caller = |trusted: &Relayer| match trusted {
            Relayer::Address(ip) => *ip == address,
            Relayer::User(name) => name == principal.name(),
        };
        if self.config.trusted_relays.iter().any(is_caller) {
            return Some(claimed);
        }
        // A real router's client would be sent to where the router's own key belongs.
        let key = |origin: &Origin| Key::of(&self.config, &origin.known(""));
        if key(&claimed) != key(&own) && !self.config.has_site_pool() {
            self.meters.untrusted.increment(1);
            let why = "it claims another's key, and is not in `trusted_relays`";
            self.warn(|it| &it.claim, format_args!("refusing {principal} at {address}: {why}"));
            return None;
        }
        // A trail can only have its own connection refused.
        Some(Origin { trail: claimed.trail, ..own })
    }
}
