//! Which transactions are open and which were aborted: what `read_committed` needs (KIP-98).

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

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
    /// Each open transaction's first offset, and its end so far.
    open: HashMap<ProducerId, Range<Offset>>,
    /// By first offset: the open ones, and those whose marker may not be committed yet.
    unstable: BTreeMap<Offset, Option<(ProducerId, Offset)>>,
    /// The markers of those that have left `unstable` all lie before this.
    settled: Offset,
    /// The most offsets that one of those spanned, which bounds a search for their beginnings.
    longest: i64,
    /// In the order of their markers.
    aborted: Vec<Aborted>,
}

impl Transactions {
    pub fn note(&mut self, producer: ProducerId, batch: &Batch) {
        let offset = batch.header.base_offset();
        if let Some(outcome) = batch.marker() {
            self.end(producer, offset, outcome);
        } else if batch.header.is_transactional() && !batch.header.is_control() {
            let span = self.open.entry(producer).or_insert(offset..offset);
            span.end = batch.header.end_offset();
            self.unstable.insert(span.start, None);
        }
    }

    fn end(&mut self, producer: ProducerId, marker: Offset, outcome: Marker) {
        let Some(Range { start: first, .. }) = self.open.remove(&producer) else { return };
        self.unstable.insert(first, Some((producer, marker)));
        if outcome == Marker::Abort {
            let oldest_open = self.open.values().map(|span| span.start).min().unwrap_or(marker);
            self.aborted.push(Aborted { producer, first, marker, oldest_open });
        }
    }

    /// Where a producer's open transaction begins.
    pub fn open_from(&self, producer: ProducerId) -> Option<Offset> {
        self.open.get(&producer).map(|span| span.start)
    }

    /// The offset below which every transaction's outcome is committed. It never passes the high
    /// watermark. A marker that was committed once stays so until it is cut, even if that falls.
    pub fn last_stable(&mut self, high_watermark: Offset) -> Offset {
        while let Some(oldest) = self.unstable.first_entry() {
            let first = *oldest.key();
            let Some((_, marker)) = oldest.get().filter(|(_, marker)| *marker < high_watermark)
            else {
                return high_watermark.min(first);
            };
            self.settled = self.settled.max(marker + 1);
            self.longest = self.longest.max(marker - first);
            oldest.remove();
        }
        high_watermark
    }

    /// If a truncation at `end` cuts committed markers: from where the log must be replayed to find
    /// the transactions that they ended.
    pub fn replay_from(&self, end: Offset) -> Option<Offset> {
        (end < self.settled).then(|| end + -self.longest)
    }

    /// Undoes what lies at or after `end`. `end_of` says where a producer's last batch then ends.
    pub fn truncate(
        &mut self,
        end: Offset,
        replayed: Self,
        end_of: impl Fn(ProducerId) -> Option<Offset>,
    ) {
        self.aborted.truncate(self.aborted.partition_point(|aborted| aborted.marker < end));
        self.settled = self.settled.min(end);
        self.open.retain(|_, span| span.start < end);
        self.unstable.retain(|first, _| *first < end);
        for (first, ending) in &mut self.unstable {
            if let Some((producer, _)) = ending.take_if(|(_, marker)| *marker >= end) {
                self.open.insert(producer, *first..end);
            }
        }
        for (producer, span) in replayed.open {
            self.unstable.insert(self.open.entry(producer).or_insert(span).start, None);
        }
        for (producer, span) in &mut self.open {
            span.end = span.end.min(end_of(*producer).unwrap_or(end));
        }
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

    /// An open transaction with no record left goes too. Its marker may have been deleted on a
    /// mirror's primary before it could be copied, and would then be waited for for ever.
    pub fn forget_before(&mut self, start: Offset) {
        for (_, span) in self.open.extract_if(|_, span| span.end <= start) {
            self.unstable.remove(&span.start);
        }
        self.aborted.drain(..self.aborted.partition_point(|aborted| aborted.marker < start));
    }
}
