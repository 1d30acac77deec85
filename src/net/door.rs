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

use crate::security::Source;

/// Strangers take no share of `flow.memory`, so this is what bounds their buffers.
const MAX_STRANGERS: usize = 4096;
const MAX_STRANGERS_PER_SOURCE: usize = MAX_STRANGERS / 8;

/// How long a stranger may stay while the listener is full.
const GRACE: Duration = Duration::from_secs(2);

/// How many are closed at a time, so that a crowd of honest clients still gets through.
const EVICTIONS: usize = 32;

#[derive(Clone)]
pub struct Door {
    inside: Arc<Mutex<Inside>>,
    max_per_source: usize,
    /// Whether the listener has TLS or SASL. Otherwise nobody stays a stranger.
    is_guarded: bool,
}

#[derive(Default)]
struct Inside {
    by_source: HashMap<Source, Count>,
    /// In order of arrival. Dropping a sender closes its connection.
    strangers: BTreeMap<u64, (Instant, oneshot::Sender<()>)>,
    arrivals: u64,
}

#[derive(Default)]
struct Count {
    all: usize,
    strangers: usize,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Crowded {
    #[error("listener.max_connections_per_address allows no more")]
    Connections,
    #[error("{MAX_STRANGERS_PER_SOURCE} of its connections have yet to log in")]
    Strangers,
}

/// One connection's place, which is given up when this is dropped.
pub struct Seat {
    inside: Arc<Mutex<Inside>>,
    source: Source,
    number: u64,
    is_stranger: bool,
}

impl Door {
    pub fn new(max_per_source: usize, is_guarded: bool) -> Self {
        Self { inside: Arc::default(), max_per_source, is_guarded }
    }

    /// The receiver ends if the connection is to make room while it is a stranger.
    pub fn enter(&self, address: IpAddr) -> Result<(Seat, oneshot::Receiver<()>), Crowded> {
        let (mut inside, source) = (self.inside.lock(), Source::of(address));
        let count = inside.by_source.entry(source).or_default();
        if count.all >= self.max_per_source {
            return Err(Crowded::Connections);
        } else if self.is_guarded && count.strangers >= MAX_STRANGERS_PER_SOURCE {
            return Err(Crowded::Strangers);
        }
        count.all += 1;
        count.strangers += 1;
        inside.arrivals += 1;
        let (number, (evict, evicted)) = (inside.arrivals, oneshot::channel());
        inside.strangers.insert(number, (Instant::now(), evict));
        Ok((Seat { inside: self.inside.clone(), source, number, is_stranger: true }, evicted))
    }

    pub fn is_full_of_strangers(&self) -> bool {
        self.inside.lock().strangers.len() >= MAX_STRANGERS
    }

    /// Closes the oldest few of the strangers that have had their grace.
    pub fn make_room(&self) {
        let strangers = &mut self.inside.lock().strangers;
        let overdue = strangers.values().take_while(|(since, _)| since.elapsed() >= GRACE);
        for _ in 0..overdue.take(EVICTIONS).count() {
            strangers.pop_first();
        }
    }
}

impl Seat {
    /// Gives up its place among the strangers.
    pub fn admit(&mut self) {
        if std::mem::take(&mut self.is_stranger) {
            let mut inside = self.inside.lock();
            inside.strangers.remove(&self.number);
            inside.by_source.entry(self.source).and_modify(|count| count.strangers -= 1);
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.admit();
        if let Entry::Occupied(mut count) = self.inside.lock().by_source.entry(self.source) {
            count.get_mut().all -= 1;
            if count.get().all == 0 {
                count.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn enter(door: &Door, address: &str) -> Result<Seat, Crowded> {
        door.enter(address.parse().unwrap()).map(|(seat, _)| seat)
    }

    #[test]
    fn an_ipv6_network_is_one_source_and_so_is_an_ipv4_address_in_either_form() {
        let door = Door::new(1, false);
        let addresses = [
            "fd00::1",
            "fd00::8:0:0:2",
            "fd00:0:0:1::1",
            "10.0.0.1",
            "::ffff:10.0.0.1",
            "::ffff:10.0.0.2",
        ];
        let seats = addresses.map(|it| enter(&door, it));
        assert_eq!(seats.each_ref().map(Result::is_ok), [true, false, true, true, false, true]);
        drop(seats);
        assert!(door.inside.lock().by_source.is_empty());
    }

    #[test]
    fn one_source_has_only_a_share_of_the_places_for_strangers() {
        let door = Door::new(usize::MAX, true);
        let mut seats = Vec::from_iter((0..MAX_STRANGERS).flat_map(|_| enter(&door, "10.0.0.1")));
        assert_eq!(seats.len(), MAX_STRANGERS_PER_SOURCE);
        assert!(!door.is_full_of_strangers() && enter(&door, "10.0.0.2").is_ok());
        seats[0].admit();
        seats.pop();
        let more = [(); 3].map(|()| enter(&door, "10.0.0.1"));
        assert_eq!(more.map(Result::err), [None, None, Some(Crowded::Strangers)]);
    }
}
