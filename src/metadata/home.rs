//! A client's home: the rack in which it runs, as far as the site can tell.

use std::net::IpAddr;
use std::sync::Arc;

use super::Image;
use crate::types::InstanceId;

/// What is known of where a client runs. It is kept in place of the home, which changes with the
/// site's instances.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Whereabouts {
    /// Its `client.rack`.
    pub rack: Option<Arc<str>>,
    /// The instance that its listener's site router picked for it.
    pub routed: Option<InstanceId>,
    /// Where its connection comes from.
    pub host: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Home<'a> {
    pub rack: &'a str,
    pub clue: Clue,
}

/// Why a client has its home, from the strongest reason to the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clue {
    ClientRack,
    Router,
    Host,
}

impl Clue {
    pub const ALL: [Self; 3] = [Self::ClientRack, Self::Router, Self::Host];

    /// The word for it in metrics and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClientRack => "client_rack",
            Self::Router => "router",
            Self::Host => "host",
        }
    }
}

impl Image {
    /// Stopped instances count, so a restart changes nobody's home.
    pub fn home(&self, client: &Whereabouts) -> Option<Home<'_>> {
        let instances = || self.instances().values();
        let by_rack = || {
            let named = client.rack.as_deref()?;
            instances().find(|instance| instance.rack == named).zip(Some(Clue::ClientRack))
        };
        let by_router = || self.instances().get(&client.routed?).zip(Some(Clue::Router));
        let by_host = || {
            let host = client.host?.to_canonical();
            let mut neighbours = instances().filter(|instance| instance.hosts.contains(&host));
            neighbours.next().filter(|_| neighbours.next().is_none()).zip(Some(Clue::Host))
        };
        let (instance, clue) = by_rack().or_else(by_router).or_else(by_host)?;
        Some(Home { rack: &instance.rack, clue })
    }

    pub fn rack_of(&self, id: InstanceId) -> Option<&str> {
        self.instances().get(&id).map(|instance| instance.rack.as_str())
    }

    pub fn has_several_racks(&self) -> bool {
        let mut racks = self.instances().values().map(|instance| &instance.rack);
        racks.next().is_some_and(|first| racks.any(|rack| rack != first))
    }
}
