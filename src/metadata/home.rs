//! A client's home: the rack in which it runs, as far as the site can tell.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use super::{Distance, Image, Metadata};
use crate::types::InstanceId;

/// What is known of where a client runs. It is kept in place of the home, which changes with the
/// site's instances.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Whereabouts {
    /// Its `client.rack`.
    pub rack: Option<Arc<str>>,
    /// The instance that its listener's site router picked for it.
    pub routed: Option<InstanceId>,
    /// Where its connection comes from, as [`Image::host_of`] gives it.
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
    /// The word for it in metrics and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClientRack => "client_rack",
            Self::Router => "router",
            Self::Host => "host",
        }
    }
}

impl Metadata {
    /// How far a rack is from this instance.
    pub fn distance_to(&self, image: &Image, rack: Option<&str>) -> Distance {
        Distance::between(image.rack_of(self.here), rack)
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

    /// A client's address, as one that means the same on every instance. Localhost is the host of
    /// the instance that sees it, and becomes that host's least shared address: many hosts have
    /// one and the same on a bridge for containers.
    pub fn host_of(&self, client: IpAddr, seen_by: InstanceId) -> IpAddr {
        let client = client.to_canonical();
        let is_local = client == Ipv4Addr::LOCALHOST || client == Ipv6Addr::LOCALHOST;
        let sharers =
            |ip: &IpAddr| self.instances().values().filter(|it| it.hosts.contains(ip)).count();
        let host = self.instances().get(&seen_by).filter(|_| is_local);
        let addresses = host.into_iter().flat_map(|it| it.hosts.iter().copied());
        addresses.filter(|ip| !ip.is_loopback()).min_by_key(sharers).unwrap_or(client)
    }

    pub fn rack_of(&self, id: InstanceId) -> Option<&str> {
        self.instances().get(&id).map(|instance| instance.rack.as_str())
    }

    pub fn has_several_racks(&self) -> bool {
        let mut racks = self.instances().values().map(|instance| &instance.rack);
        racks.next().is_some_and(|first| racks.any(|rack| rack != first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::Instance;
    use crate::metadata::image::Update;

    /// Instances 1 and up, each in a rack named after it, with these addresses beside localhost.
    fn site(hosts: &[&[&str]]) -> Image {
        let instances = hosts.iter().zip(1..).map(|(hosts, id)| {
            let hosts = hosts.iter().chain(&["127.0.0.1"]).map(|it| it.parse().unwrap()).collect();
            (InstanceId(id), Some(Instance { rack: id.to_string(), hosts, ..Default::default() }))
        });
        let mut image = Image::default();
        image.apply(Update { instances: instances.collect(), ..Default::default() });
        image
    }

    #[test]
    fn the_strongest_clue_that_fits_an_instance_gives_the_home() {
        let image = site(&[&["10.0.0.1"], &["10.0.0.2"], &["10.0.0.3"], &["10.0.0.3"]]);
        let home = |rack: &str, routed, host: &str| {
            let (rack, routed) = (Some(rack.into()), Some(InstanceId(routed)));
            let home = image.home(&Whereabouts { rack, routed, host: host.parse().ok() });
            home.map(|home| (home.rack, home.clue))
        };
        assert_eq!(home("3", 2, "10.0.0.1"), Some(("3", Clue::ClientRack)));
        assert_eq!(home("9", 2, "10.0.0.1"), Some(("2", Clue::Router)));
        assert_eq!(home("9", 9, "::ffff:10.0.0.1"), Some(("1", Clue::Host)));
        assert_eq!(home("9", 9, "10.0.0.3"), None);
        assert_eq!(home("9", 9, "10.0.0.9"), None);
    }

    #[test]
    fn localhost_is_the_home_of_the_instance_that_sees_it_unless_another_shares_the_host() {
        let (first, shared) = (["172.17.0.1", "192.168.0.1"], ["172.17.0.1", "192.168.0.2"]);
        let image = site(&[&first, &shared, &[shared[0], shared[1], "127.0.0.3"]]);
        let home = |seen_by| {
            let host = Some(image.host_of(Ipv4Addr::LOCALHOST.into(), InstanceId(seen_by)));
            image.home(&Whereabouts { host, ..Default::default() }).map(|home| home.rack)
        };
        assert_eq!([1, 2, 3].map(home), [Some("1"), None, None]);
    }
}
