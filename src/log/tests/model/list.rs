//! The model: a plain list of batches, and what a log that holds them must answer.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

#[derive(Clone, Debug)]
pub struct Item {
    pub base: i64,
    pub end: i64,
    pub epoch: i32,
    pub producer: Option<Producer>,
    pub transactional: bool,
    pub marker: Option<Marker>,
    pub key: u8,
    /// No two batches have the same, so one that was cut cannot pass for its successor.
    pub value: String,
    /// Compacted away, or before the start.
    pub gone: bool,
}

#[derive(Clone, Default)]
pub struct List {
    pub start: i64,
    pub end: i64,
    pub committed: i64,
    pub items: Vec<Item>,
    /// Producers that were cut back to batches that are gone, which the log may have forgotten.
    pub hazy: BTreeSet<ProducerId>,
}

impl Item {
    pub fn build(&self, now: Timestamp) -> Built {
        let mut builder = BatchBuilder::new(now);
        if let Some(producer) = self.producer {
            builder = builder.by(producer);
        }
        if let Some(marker) = self.marker {
            return builder.marking(marker, LeaderEpoch(0)).finish(Codec::None);
        }
        if self.transactional {
            builder = builder.transactional();
        }
        (self.base..self.end)
            .for_each(|_| builder.push(Some(&[self.key]), Some(self.value.as_ref())));
        builder.finish(Codec::None)
    }

    fn id(&self) -> Option<ProducerId> {
        self.producer.map(|producer| producer.id)
    }
}

impl List {
    pub fn truncate(&mut self, end: i64) {
        if end < self.end {
            let last = self.items.iter().rfind(|it| !it.gone && it.end <= end);
            self.end_at(last.map_or(self.start.min(end), |last| last.end));
        }
    }

    pub fn end_at(&mut self, end: i64) {
        let cut = self.items.split_off(self.items.partition_point(|it| it.end <= end));
        for id in cut.iter().filter_map(Item::id) {
            let own = |it: &&Item| it.id() == Some(id);
            let mut batches = 0;
            let needed = self.items.iter().rev().filter(own).take_while(|it| {
                batches += usize::from(it.marker.is_none());
                batches <= 5
            });
            if needed.chain(cut.iter().filter(own)).any(|it| it.gone) {
                self.hazy.insert(id);
            }
        }
        (self.start, self.end) = (self.start.min(end), end);
        self.committed = self.committed.min(end);
    }

    pub fn delete_before(&mut self, start: i64) {
        (self.start, self.committed) = (self.start.max(start), self.committed.max(start));
        self.items.iter_mut().for_each(|it| it.gone |= it.end <= start);
    }

    /// A producer's epoch and next sequence number.
    pub fn next_of(&self, id: ProducerId) -> Option<Producer> {
        let epoch = self.items.iter().rfind(|it| it.id() == Some(id))?.producer?.epoch;
        let last = self.batches_of(id, epoch).next();
        let next = last.map(|it| it.producer.unwrap().first_sequence + (it.end - it.base) as i32);
        Some(Producer { id, epoch, first_sequence: next.unwrap_or(0) })
    }

    /// Latest first.
    fn batches_of(&self, id: ProducerId, epoch: i16) -> impl Iterator<Item = &Item> {
        let own = move |it: &&Item| it.producer.is_some_and(|it| (it.id, it.epoch) == (id, epoch));
        self.items.iter().rev().filter(own).filter(|it| it.marker.is_none())
    }

    /// The marker that ends a batch's transaction.
    fn marker_of(&self, item: &Item) -> Option<&Item> {
        self.items
            .iter()
            .find(|it| it.base > item.base && it.id() == item.id() && it.marker.is_some())
    }

    fn is_aborted(&self, item: &Item) -> bool {
        item.transactional && self.marker_of(item).and_then(|it| it.marker) == Some(Marker::Abort)
    }

    /// Takes over which batches compaction dropped, each of which must have been needless.
    pub fn learn_compaction(&mut self, rig: &Rig) {
        let found = found(rig);
        for place in 0..self.items.len() {
            let (item, later) = (&self.items[place], &self.items[place + 1..]);
            if !item.gone && !found.contains_key(&item.base) {
                let superseded = later.iter().any(|it| it.key == item.key && it.marker.is_none());
                assert!(item.marker.is_some() || superseded || self.is_aborted(item), "{item:?}");
                self.items[place].gone = true;
            }
        }
    }

    pub fn check(&self, rig: &Rig) {
        let bounds = rig.log.bounds().unwrap();
        assert_eq!((bounds.start.0, bounds.end.0), (self.start, self.end));
        assert_eq!(bounds.committed.0, self.committed);
        assert!(bounds.durable <= bounds.end);

        let (found, held) = (found(rig), self.items.iter().filter(|it| !it.gone));
        assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(held.clone().map(|it| &it.base)));
        for item in held.clone() {
            assert!(found[&item.base].as_ref().is_none_or(|value| *value == item.value));
            let from = item.base.max(self.start);
            assert_eq!(rig.log.epoch_at(Offset(from)), Some(LeaderEpoch(item.epoch)));
        }
        if let Some(last) = held.clone().next_back() {
            let wanted = wanted(self.end - 1, self.end, 1 << 20);
            let slices = [Some(rig.log.read(wanted).unwrap()), rig.log.read_fresh(wanted).unwrap()];
            slices.iter().flatten().for_each(|slice| assert_eq!(bases(slice), [last.base]));
        }
        let last_epoch = held.clone().next_back().map(|last| LeaderEpoch(last.epoch));
        assert_eq!(rig.log.epoch_of_last_record(), last_epoch);
        self.check_transactions(rig);
    }

    fn check_transactions(&self, rig: &Rig) {
        // A copy, since to ask for the last stable offset is to commit what lies below it.
        let mut transactions = rig.log.state.lock().ledger.transactions.clone();
        let aborted = transactions.aborted_in(Offset(self.start), Offset(self.end));
        for txn in &aborted {
            let marker = self.items.iter().find(|it| !it.gone && it.base == txn.marker.0).unwrap();
            assert_eq!((marker.id(), marker.marker), (Some(txn.producer), Some(Marker::Abort)));
        }
        let batches = self.items.iter().filter(|it| it.transactional);
        for item in batches.clone().filter(|it| !it.gone) {
            let mut own = aborted.iter().filter(|txn| Some(txn.producer) == item.id());
            let listed = own.any(|txn| (txn.first.0..txn.marker.0).contains(&item.base));
            assert_eq!(listed, self.is_aborted(item), "{item:?}");
        }
        // A transaction may or may not be held open by batches that are gone.
        let mut open = batches.filter(|it| self.marker_of(it).is_none());
        let lowest = open.clone().next().map_or(self.end, |it| it.base);
        let highest = open.find(|it| !it.gone).map_or(self.end, |it| it.base);
        let stable = transactions.last_stable(Offset(self.end)).0;
        assert!((lowest..=highest).contains(&stable), "{stable} is not in {lowest}..={highest}");
    }

    pub fn check_producer(&self, rig: &Rig, id: ProducerId) {
        let answer = |producer, records| {
            let mut builder = BatchBuilder::new(rig.now).by(producer);
            (0..records).for_each(|_| builder.push(None, None));
            let header = builder.finish(Codec::None).batch().header;
            let answer = rig.log.state.lock().ledger.producers.check(&header);
            answer.map(|earlier| earlier.map(|it| it.base.0))
        };
        let Some(next) = self.next_of(id) else {
            return assert_eq!(answer(producer(id.0, 77), 1), Ok(None));
        };
        (1..4).for_each(|records| assert_eq!(answer(next, records), Ok(None)));
        assert!(answer(Producer { first_sequence: next.first_sequence + 1, ..next }, 1).is_err());
        for (age, item) in self.batches_of(id, next.epoch).take(6).enumerate() {
            let retried = answer(item.producer.unwrap(), item.end - item.base);
            assert_eq!(retried.ok(), (age < 5).then_some(Some(item.base)), "{age} before {next:?}");
        }
    }
}

/// Each batch's base offset and value. A marker has none, nor has a batch that compaction emptied.
fn found(rig: &Rig) -> BTreeMap<i64, Option<String>> {
    let mut found = BTreeMap::new();
    let visit = |batch: &Batch| {
        let mut scratch = Vec::new();
        let record = batch.records(&mut scratch, MAX_INFLATED)?.next().transpose()?;
        let value = record.and_then(|it| it.value).filter(|_| !batch.header.is_control());
        let value = value.map(|bytes| String::from_utf8(bytes.to_vec()).unwrap());
        assert!(found.insert(batch.header.base_offset().0, value).is_none());
        Ok(ControlFlow::<()>::Continue(()))
    };
    rig.log.scan(rig.log.bounds().unwrap().start, visit).unwrap();
    found
}
