//! Decides what survives a pass of compaction, batch by batch and in offset order.
//!
//! A tombstone, or a marker with nothing left to mark, goes in two steps (KIP-534): one pass gives
//! its batch a horizon, and a pass after that time drops it. Readers have that long to see it.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::time::Duration;

use super::keys::KeyMap;
use crate::log::ledger::Ledger;
use crate::log::scan::Visited;
use crate::protocol::{Batch, BatchBuilder, BatchError, Built, Header, MAX_INFLATED, Record};
use crate::types::{Codec, Offset, ProducerId, Timestamp};

pub enum Verdict {
    Keep,
    Drop,
    Replace(Built),
}

pub struct Sieve {
    /// What has a horizon up to this goes. None keeps it all.
    expired_by: Option<Timestamp>,
    /// The horizon that this pass gives.
    horizon: Timestamp,
    next_horizon: Option<Timestamp>,
    /// Each producer's aborted transactions, from first offset to marker, in order.
    aborted: HashMap<ProducerId, Vec<(Offset, Offset)>>,
    /// These stay, if only as a header, for a replica to learn each producer's sequence from.
    last_batches: HashSet<Offset>,
    keys: KeyMap,
    /// The keys are mapped below this. Nothing at or after it is touched.
    mapped_to: Offset,
    /// The producers whose current transaction has a batch that stays.
    marked: HashSet<ProducerId>,
    dropped_markers: Vec<Offset>,
    scratch: Vec<u8>,
}

impl Sieve {
    pub fn new(
        ledger: &Ledger,
        end: Offset,
        grace: Duration,
        now: Timestamp,
        may_expire: bool,
    ) -> Self {
        let mut aborted: HashMap<_, Vec<_>> = HashMap::new();
        for txn in ledger.transactions.aborted_in(Offset(0), end) {
            aborted.entry(txn.producer).or_default().push((txn.first, txn.marker));
        }
        Self {
            expired_by: may_expire.then_some(now),
            horizon: now.plus(grace),
            next_horizon: None,
            aborted,
            last_batches: ledger.producers.last_batches().collect(),
            keys: KeyMap::default(),
            mapped_to: end,
            marked: HashSet::new(),
            dropped_markers: Vec::new(),
            scratch: Vec::new(),
        }
    }

    /// Notes the keys of a batch from offset `from` on. Breaks at the first that does not fit.
    pub fn map(&mut self, batch: &Batch, from: Offset, keys: &mut KeyMap) -> Visited<Offset> {
        if batch.header.is_control() || self.is_aborted(&batch.header) {
            return Ok(ControlFlow::Continue(()));
        }
        for record in batch.records(&mut self.scratch, MAX_INFLATED)? {
            let Record { key, offset, .. } = record?;
            if offset >= from && key.is_some_and(|key| !keys.note(key, offset)) {
                return Ok(ControlFlow::Break(offset));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    pub fn begin_sifting(&mut self, keys: KeyMap, mapped_to: Offset) {
        (self.keys, self.mapped_to) = (keys, mapped_to);
    }

    pub fn sift(&mut self, batch: &Batch) -> Result<Verdict, BatchError> {
        let header = &batch.header;
        if header.base_offset() >= self.mapped_to {
            return Ok(Verdict::Keep);
        }
        if header.is_control() {
            return self.sift_marker(batch);
        }
        let verdict = self.sift_records(batch)?;
        if header.is_transactional() && !matches!(verdict, Verdict::Drop) {
            self.marked.extend(header.producer().map(|producer| producer.id));
        }
        Ok(verdict)
    }

    /// The offsets, in order, of the markers dropped since the last call.
    pub fn take_dropped_markers(&mut self) -> Vec<Offset> {
        std::mem::take(&mut self.dropped_markers)
    }

    /// When another pass can drop something that this one kept.
    pub fn next_horizon(&self) -> Option<Timestamp> {
        self.next_horizon
    }

    fn sift_marker(&mut self, batch: &Batch) -> Result<Verdict, BatchError> {
        let header = &batch.header;
        let needed = header.producer().is_some_and(|producer| self.marked.remove(&producer.id));
        if needed || self.is_last(header) {
            return Ok(Verdict::Keep);
        }
        if self.has_expired(header) {
            self.dropped_markers.push(header.base_offset());
            return Ok(Verdict::Drop);
        }
        if self.await_horizon(header).is_none() {
            return Ok(Verdict::Keep);
        }
        let mut builder = BatchBuilder::like(*header).with_delete_horizon(self.horizon);
        for record in batch.records(&mut self.scratch, MAX_INFLATED)? {
            builder.keep(&record?);
        }
        Ok(Verdict::Replace(builder.finish(Codec::None)))
    }

    fn sift_records(&mut self, batch: &Batch) -> Result<Verdict, BatchError> {
        let header = &batch.header;
        let mut scratch = std::mem::take(&mut self.scratch);
        let records = batch.records(&mut scratch, MAX_INFLATED)?;
        let (mut count, mut tombstones) = (0, false);
        let aborted = self.is_aborted(header);
        for record in records.clone().filter(|_| !aborted) {
            let record = record?;
            if self.survives(&record, header) {
                count += 1;
                tombstones |= record.value.is_none();
            }
        }
        // A batch that the map ends inside may hold tombstones whose values are still there.
        let waits = tombstones && header.end_offset() <= self.mapped_to;
        let new_horizon = if waits { self.await_horizon(header) } else { None };
        let pinned = self.is_last(header) || self.last_batches.contains(&header.base_offset());

        let verdict = if count == 0 && !pinned {
            Verdict::Drop
        } else if count == header.record_count() && new_horizon.is_none() {
            Verdict::Keep
        } else {
            let mut builder = BatchBuilder::like(*header);
            if let Some(horizon) = new_horizon {
                builder = builder.with_delete_horizon(horizon);
            }
            let survivors = records.flatten().filter(|it| !aborted && self.survives(it, header));
            survivors.for_each(|record| builder.keep(&record));
            Verdict::Replace(builder.finish(header.codec()?))
        };
        self.scratch = scratch;
        Ok(verdict)
    }

    fn survives(&self, record: &Record, header: &Header) -> bool {
        // As in Kafka, a record without a key, from before the topic was compacted, goes.
        let latest = record.key.is_some_and(|key| !self.keys.is_superseded(key, record.offset));
        record.offset >= self.mapped_to
            || latest && (record.value.is_some() || !self.has_expired(header))
    }

    /// Notes that the batch holds something to drop later. Gives a horizon if it has none yet.
    fn await_horizon(&mut self, header: &Header) -> Option<Timestamp> {
        let horizon = header.delete_horizon().unwrap_or(self.horizon);
        self.next_horizon = Some(self.next_horizon.map_or(horizon, |next| next.min(horizon)));
        header.delete_horizon().is_none().then_some(horizon)
    }

    fn has_expired(&self, header: &Header) -> bool {
        header.delete_horizon().is_some_and(|horizon| Some(horizon) <= self.expired_by)
    }

    /// The pass's last batch stays, so that a consumer's position can reach the offset after it.
    fn is_last(&self, header: &Header) -> bool {
        header.end_offset() >= self.mapped_to
    }

    fn is_aborted(&self, header: &Header) -> bool {
        let offset = header.base_offset();
        let producer = header.producer().filter(|_| header.is_transactional());
        producer.and_then(|producer| self.aborted.get(&producer.id)).is_some_and(|spans| {
            let next = spans.partition_point(|(_, marker)| *marker < offset);
            spans.get(next).is_some_and(|(first, _)| *first <= offset)
        })
    }
}
