//! The latest offset of each key, in bounded memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use crate::types::Offset;

/// Keys are known by 128 bits of secretly keyed hash, so their size does not matter and nobody can
/// make two collide.
#[derive(Default)]
pub struct KeyMap {
    hashers: [RandomState; 2],
    latest: HashMap<[u64; 2], Offset>,
    capacity: usize,
}

impl KeyMap {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    /// Notes a key's latest offset so far. Says no if the map is full.
    pub fn note(&mut self, key: &[u8], offset: Offset) -> bool {
        let hash = self.hash(key);
        let fits = self.latest.len() < self.capacity || self.latest.contains_key(&hash);
        if fits {
            self.latest.insert(hash, offset);
        }
        fits
    }

    pub fn is_superseded(&self, key: &[u8], offset: Offset) -> bool {
        self.latest.get(&self.hash(key)).is_some_and(|latest| *latest > offset)
    }

    fn hash(&self, key: &[u8]) -> [u64; 2] {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(key))
    }
}
