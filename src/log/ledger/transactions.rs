//! Which transactions are open and which were aborted: what `read_committed` needs (KIP-98).

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::protocol::{Batch, Marker};
use crate::types::{Offset, ProducerId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Aborted {
    pub producer: ProducerId,
    pub first: Offset,
    pub marker: Offset,
    /// No transaction that was aborted later begins before this, so a search can stop here.
    oldest_open: Offset,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Transactions {
    /// Each open transaction's first offset.
    open: HashMap<ProducerId, Offset>,
    /// By first offset: the open ones, and those whose marker may not be committed yet.
    unstable: BTreeMap<Offset, Option<Offset>>,
    /// In the order of their markers.
    aborted: Vec<Aborted>,
}

impl Transactions {
    pub fn note(&mut self, producer: ProducerId, batch: &Batch) {
        let offset = batch.header.base_offset();
        if let Some(outcome) = batch.marker() {
            self.end(producer, offset, outcome);
        } else if batch.header.is_transactional() && !batch.header.is_control() {
            let first = *self.open.entry(producer).or_insert(offset);
            self.unstable.insert(first, None);
        }
    }

    fn end(&mut self, producer: ProducerId, marker: Offset, outcome: Marker) {
        let Some(first) = self.open.remove(&producer) else { return };
        self.unstable.insert(first, Some(marker));
        if outcome == Marker::Abort {
            let oldest_open = self.open.values().copied().min().unwrap_or(marker);
            self.aborted.push(Aborted { producer, first, marker, oldest_open });
        }
    }

    /// The offset below which every transaction's outcome is committed. It never passes the high
    /// watermark, which must not fall between calls.
    pub fn last_stable(&mut self, high_watermark: Offset) -> Offset {
        while let Some(oldest) = self.unstable.first_entry() {
            if oldest.get().is_none_or(|marker| marker >= high_watermark) {
                return high_watermark.min(*oldest.key());
            }
            oldest.remove();
        }
        high_watermark
    }

    /// The aborted transactions that overlap `from..to`, by first offset.
    pub fn aborted_in(&self, from: Offset, to: Offset) -> Vec<Aborted> {
        let mut found = Vec::new();
        for aborted in &self.aborted[self.aborted.partition_point(|txn| txn.marker < from)..] {
            if aborted.first < to {
                found.push(*aborted);
            }
            if aborted.oldest_open >= to {
                break;
            }
        }
        found.sort_by_key(|aborted| aborted.first);
        found
    }

    /// Forgets the transactions whose markers compaction dropped. A consumer that was told of one
    /// would wait for its marker, and skip that producer's later records.
    pub fn forget_markers(&mut self, sorted: &[Offset]) {
        self.aborted.retain(|aborted| sorted.binary_search(&aborted.marker).is_err());
    }

    pub fn forget_before(&mut self, start: Offset) {
        self.aborted.drain(..self.aborted.partition_point(|aborted| aborted.marker < start));
    }
}
