//! Counts a listener's connections by address, and knows its strangers: those that have yet to
//! finish their TLS handshake or to log in.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

/// How long a stranger may stay while the listener is full.
const GRACE: Duration = Duration::from_secs(2);

/// How many are closed at a time, so that a crowd of honest clients still gets through.
const EVICTIONS: usize = 32;

#[derive(Clone, Default)]
pub struct Door(Arc<Mutex<Inside>>);

#[derive(Default)]
struct Inside {
    by_address: HashMap<IpAddr, usize>,
    /// In order of arrival. Dropping a sender closes its connection.
    strangers: BTreeMap<u64, (Instant, oneshot::Sender<()>)>,
    arrivals: u64,
}

/// One connection's place, which is given up when this is dropped.
pub struct Seat {
    door: Door,
    address: IpAddr,
    number: u64,
}

impl Door {
    /// None if `address` has `limit` connections already. The receiver ends if the connection is
    /// to make room while it is a stranger.
    pub fn enter(&self, address: IpAddr, limit: usize) -> Option<(Seat, oneshot::Receiver<()>)> {
        let mut inside = self.0.lock();
        let count = inside.by_address.entry(address).or_default();
        *count = Some(*count + 1).filter(|count| *count <= limit)?;
        inside.arrivals += 1;
        let (number, (evict, evicted)) = (inside.arrivals, oneshot::channel());
        inside.strangers.insert(number, (Instant::now(), evict));
        Some((Seat { door: self.clone(), address, number }, evicted))
    }

    pub fn strangers(&self) -> usize {
        self.0.lock().strangers.len()
    }

    /// Closes the oldest few of the strangers that have had their grace.
    pub fn make_room(&self) {
        let strangers = &mut self.0.lock().strangers;
        let overdue = strangers.values().take_while(|(since, _)| since.elapsed() >= GRACE);
        for _ in 0..overdue.take(EVICTIONS).count() {
            strangers.pop_first();
        }
    }
}

impl Seat {
    pub fn admit(&self) {
        self.door.0.lock().strangers.remove(&self.number);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut inside = self.door.0.lock();
        inside.strangers.remove(&self.number);
        if let Entry::Occupied(mut count) = inside.by_address.entry(self.address) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}
