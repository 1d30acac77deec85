//! What counts as one caller, wherever callers are limited by their address.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};

use tokio::sync::{Mutex, MutexGuard};

const LANES: usize = 256;

/// An IPv4 address, or an IPv6 network of 64 bits, in which one host can take any address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Source(IpAddr);

impl Source {
    pub fn of(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }
}

/// Has each source's requests take turns. Sources are hashed into a fixed number of lanes.
pub struct Lanes<T> {
    lanes: Vec<Mutex<T>>,
    hasher: RandomState,
}

impl<T: Default> Default for Lanes<T> {
    fn default() -> Self {
        Self { lanes: (0..LANES).map(|_| Mutex::default()).collect(), hasher: RandomState::new() }
    }
}

impl<T> Lanes<T> {
    pub async fn enter(&self, from: IpAddr) -> MutexGuard<'_, T> {
        self.lanes[self.hasher.hash_one(Source::of(from)) as usize % LANES].lock().await
    }
}
