//! The target that each key was given, and which keys have a connection open. Pure.
//!
//! A key with a connection stays, whatever the limits: the listener bounds those. Of the others,
//! the one that has been idle longest goes first.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::key::Key;
use super::rule::{History, Name};
use crate::config::CacheConfig;
use crate::types::Timestamp;

pub struct Cache {
    config: CacheConfig,
    entries: HashMap<u64, Entry>,
    idle: BTreeSet<(Timestamp, u64)>,
    /// Each target's live keys, and all of its keys.
    loads: HashMap<Name, (usize, usize)>,
    turn: u64,
}

struct Entry {
    target: Name,
    connections: usize,
    /// When its last connection closed.
    idle_since: Timestamp,
}

/// An entry as it is persisted: the key's digest, its target, and since when it is idle, if it is.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kept(u64, Name, Option<Timestamp>);

impl Cache {
    /// The keys that were live when they were `kept` are idle from `now`.
    pub fn new(config: CacheConfig, kept: Vec<Kept>, now: Timestamp) -> Self {
        let (entries, idle, loads) = Default::default();
        let mut cache = Self { config, entries, idle, loads, turn: kept.len() as u64 };
        for Kept(key, target, idle_since) in kept {
            cache.take(key);
            cache.put(key, Entry { target, connections: 0, idle_since: idle_since.unwrap_or(now) });
        }
        cache.trim(now);
        cache
    }

    pub fn kept(&self) -> Vec<Kept> {
        let keep = |(key, it): (&u64, &Entry)| {
            Kept(*key, it.target.clone(), (it.connections == 0).then_some(it.idle_since))
        };
        self.entries.iter().map(keep).collect()
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn live_keys(&self) -> impl Iterator<Item = u64> {
        self.entries.iter().filter(|(_, entry)| entry.connections > 0).map(|(key, _)| *key)
    }

    /// Notes one more connection of a key, and the target that it was given.
    pub fn open(&mut self, key: u64, target: Name) {
        let old = self.take(key);
        self.turn += u64::from(old.as_ref().is_none_or(|old| old.target != target));
        let connections = old.map_or(0, |old| old.connections) + 1;
        self.put(key, Entry { target, connections, idle_since: Timestamp::NONE });
    }

    pub fn close(&mut self, key: u64, now: Timestamp) {
        let entry = self.take(key).expect("a key with a connection stays");
        self.put(key, Entry { connections: entry.connections - 1, idle_since: now, ..entry });
    }

    /// Drops the keys that have expired or do not fit. Returns how many did not fit.
    pub fn trim(&mut self, now: Timestamp) -> u64 {
        let mut evicted = 0;
        while let Some(&(since, key)) = self.idle.first() {
            if self.config.timeout.is_none_or(|timeout| now.since(since) < timeout) {
                if self.entries.len() <= self.config.size {
                    break;
                }
                evicted += 1;
            }
            self.take(key);
        }
        evicted
    }

    fn take(&mut self, key: u64) -> Option<Entry> {
        let entry = self.entries.remove(&key)?;
        self.idle.remove(&(entry.idle_since, key));
        let (live, all) = self.loads.get_mut(&entry.target).expect("every entry is counted");
        *live -= usize::from(entry.connections > 0);
        *all -= 1;
        if *all == 0 {
            self.loads.remove(&entry.target);
        }
        Some(entry)
    }

    fn put(&mut self, key: u64, entry: Entry) {
        if entry.connections == 0 {
            self.idle.insert((entry.idle_since, key));
        }
        let (live, all) = self.loads.entry(entry.target.clone()).or_default();
        *live += usize::from(entry.connections > 0);
        *all += 1;
        self.entries.insert(key, entry);
    }
}

impl History for Cache {
    fn target_of(&self, key: &Key) -> Option<Name> {
        self.entries.get(&key.digest()).map(|entry| entry.target.clone())
    }

    fn turn(&self) -> u64 {
        self.turn
    }

    fn load(&self, target: &str) -> (usize, usize) {
        self.loads.get(target).copied().unwrap_or_default()
    }
}
