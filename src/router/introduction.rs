//! How a router tells a target what its connection is for.
//!
//! It is a tagged field on the first request, so Apache Kafka skips it. Anyone can send one, and it
//! only ever takes rights away: such a connection neither stores nor reads a record.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::net::Tags;

/// Far above the tags that Kafka gives out. Another layout would take another tag.
const TAG: i32 = 9640;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Introduction {
    /// It asks only which site this is, so the target's own router is to leave it alone.
    Check,
    Relay(Origin),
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
    pub fn find(tags: &Tags) -> Result<Option<Self>, postcard::Error> {
        tags.get(&TAG).map(|bytes| postcard::from_bytes(bytes)).transpose()
    }

    pub(super) fn tags(&self) -> Tags {
        Tags::from([(TAG, postcard::to_stdvec(self).expect("its lengths are known").into())])
    }
}
