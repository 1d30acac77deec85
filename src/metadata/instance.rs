//! What the site knows of each instance.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::config::Rules;
use crate::types::{Address, Incarnation};

/// It stays while the instance is stopped, until `site remove`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub incarnation: Incarnation,
    pub rack: String,
    /// Where clients reach each of its listeners, by name.
    pub listeners: BTreeMap<String, Address>,
    pub peer: Option<Address>,
    /// The addresses that a client on its host would connect from.
    pub hosts: BTreeSet<IpAddr>,
    /// The `local_target_filter` of each of its routers with a site pool, by the router's name.
    pub filters: BTreeMap<String, String>,
    /// Its `security.authorize`.
    pub authorizes: bool,
    /// The rules in its file when it last read that. None if it never has.
    pub file: Option<Arc<Rules>>,
    pub release: String,
    /// The newest metadata format that it reads. None writes a format that another cannot read.
    pub format: u32,
    pub orders: Orders,
}

/// What an operator has asked of an instance. It outlasts a restart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Orders {
    /// It is to hold no replica that another instance could hold.
    pub draining: bool,
    /// Bytes per second that it sends to replicas being added, in place of `site.move_rate`.
    pub send_rate: Option<u64>,
    /// Likewise, what it takes as such a replica.
    pub take_rate: Option<u64>,
}

/// A running process's hold on an instance id. It ends with that process's lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Presence {
    pub process: Uuid,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Its partitions do not yet show what its restart may have cost them.
    Joining,
    Serving,
    Leaving,
}
