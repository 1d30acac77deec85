//! Finds the addresses that a client on this instance's host would connect from.
//!
//! They are those of the host's interfaces, whatever the instance binds: the kernel picks a
//! client's address by its route. An advertised address adds nothing, since it is either one of
//! them or that of a proxy, behind which any client may be.

use std::collections::BTreeSet;
use std::net::IpAddr;

/// They are stored in the metadata, and a host of containers can have thousands.
const MAX_INTERFACE_ADDRESSES: usize = 64;

/// `bound` are the addresses of the instance's sockets. One such as 127.0.0.2 is on no interface's
/// list, and lets a client that binds it pick out one of several instances on a machine.
pub fn find(bound: impl IntoIterator<Item = IpAddr>) -> BTreeSet<IpAddr> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_else(|error| {
        tracing::warn!(
            "cannot list this host's addresses, so its clients may have no home: {error}"
        );
        Vec::new()
    });
    let listed = interfaces.iter().map(if_addrs::Interface::ip).take(MAX_INTERFACE_ADDRESSES);
    listed.chain(bound).map(|ip| ip.to_canonical()).filter(|ip| !ip.is_unspecified()).collect()
}
