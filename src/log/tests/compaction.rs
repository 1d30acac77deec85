use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::*;

const GRACE: Duration = Duration::from_secs(100);

/// A compacted log in which each batch has a segment to itself.
fn rig() -> Rig {
    let mut rig = Rig::new(1);
    rig.config =
        TopicConfig { compact: true, min_dirty_ratio: 0.0, delete_retention: GRACE, ..rig.config };
    rig
}

impl Rig {
    /// Runs passes until none is called for.
    fn compact(&self) {
        self.await_durable();
        let stable = self.log.last_stable(self.end());
        let passes = (0..1000)
            .take_while(|_| self.log.compact(&self.config, stable, self.now, true).unwrap());
        assert!(passes.count() < 1000, "compaction never comes to rest");
    }

    fn compact_after_grace(&mut self) {
        self.now = self.now.plus(GRACE);
        self.compact();
    }

    /// Each batch's base offset and record count.
    fn batches(&self) -> Vec<(i64, i32)> {
        let mut batches = Vec::new();
        let visit = |batch: &Batch| {
            batches.push((batch.header.base_offset().0, batch.header.record_count()));
            Ok(ControlFlow::<()>::Continue(()))
        };
        self.log.scan(Offset(0), visit).unwrap();
        batches
    }

    /// Each key's last value, as a `read_committed` consumer of Kafka's works it out.
    fn committed_table(&self) -> BTreeMap<String, (i64, String)> {
        let stable = self.log.last_stable(self.end());
        let mut aborted = self.log.state.lock().ledger.transactions.aborted_in(Offset(0), stable);
        let (mut skipping, mut hidden) = (HashSet::new(), Vec::new());
        let visit = |batch: &Batch| {
            let (header, id) = (batch.header, batch.header.producer().map(|it| it.id));
            skipping.extend(
                aborted
                    .extract_if(.., |it| it.first < header.end_offset())
                    .map(|it| Some(it.producer)),
            );
            if batch.marker() == Some(Marker::Abort) {
                skipping.remove(&id);
            } else if header.is_transactional() && skipping.contains(&id) {
                hidden.extend(header.base_offset().0..header.end_offset().0);
            }
            Ok(ControlFlow::<()>::Continue(()))
        };
        self.log.scan(Offset(0), visit).unwrap();
        let mut table = BTreeMap::new();
        for (offset, key, value) in self.records().unwrap() {
            if offset < stable.0 && !hidden.contains(&offset) {
                match value {
                    Some(value) => table.insert(key, (offset, value)),
                    None => table.remove(&key),
                };
            }
        }
        table
    }
}

#[test]
fn each_key_keeps_its_last_value_at_its_offset_and_the_last_segment_is_left_alone() {
    let rig = rig();
    rig.write_with(BatchBuilder::new(rig.now), Codec::Zstd, &[("a", "0"), ("b", "1"), ("a", "2")]);
    rig.write(&[("c", "3")]);
    rig.write(&[("c", "4")]);
    rig.write(&[("b", "5"), ("b", "6")]);
    rig.compact();
    assert_eq!(rig.after_power_cut(1, |_| {}).offsets(), [1, 2, 4, 5, 6]);
}

#[test]
fn a_tombstone_outlives_its_value_by_the_grace_period() {
    let mut rig = rig();
    for record in [("a", "0"), ("a", ""), ("b", "2"), ("c", "3")] {
        rig.write(&[record]);
    }
    rig.compact();
    assert_eq!(
        rig.log.find_time(rig.now).unwrap().map(|it| (it.offset.0, it.timestamp)),
        Some((1, rig.now))
    );
    rig.now = rig.now.plus(GRACE / 2);
    rig.compact();
    assert_eq!(rig.offsets(), [1, 2, 3]);
    let mut rig = rig.restarted(|_| {});
    rig.compact_after_grace();
    assert_eq!(rig.offsets(), [2, 3]);
}

#[test]
fn tombstones_and_markers_wait_for_every_replica_without_keeping_compaction_busy() {
    let mut rig = rig();
    rig.write_in_transaction(1, 0, &[("a", "0")]);
    rig.end_transaction(1, Marker::Commit);
    rig.write_in_transaction(1, 1, &[("a", "")]);
    rig.end_transaction(1, Marker::Commit);
    rig.write(&[("b", "")]);
    rig.fill(2, 1);
    rig.compact();
    rig.now = rig.now.plus(GRACE);
    let pass = |rig: &Rig| rig.log.compact(&rig.config, rig.end(), rig.now, false).unwrap();
    assert!(!pass(&rig));
    rig.fill(1, 1);
    assert_eq!([pass(&rig), pass(&rig)], [true, false]);
    assert_eq!(rig.batches(), [(1, 1), (2, 1), (3, 1), (4, 1), (6, 1), (7, 1)]);
    rig.compact();
    assert_eq!(rig.batches(), [(2, 0), (3, 1), (6, 1), (7, 1)]);
}

#[test]
fn the_lag_settings_hold_compaction_back_and_force_it() {
    let mut rig = rig();
    (0..10).for_each(|key| _ = rig.write(&[(&key.to_string(), "v")]));
    rig.compact();
    (0..3).for_each(|_| _ = rig.write(&[("0", "v")]));
    rig.config.min_dirty_ratio = 0.9;
    rig.config.min_compaction_lag = 2 * GRACE;
    rig.config.max_compaction_lag = 3 * GRACE;
    for expected in [13, 13, 13, 11] {
        rig.compact_after_grace();
        assert_eq!(rig.offsets().len(), expected);
    }
}

#[test]
fn aborted_records_go_and_an_open_transaction_stops_compaction() {
    let mut rig = rig();
    rig.write(&[("a", "kept")]);
    rig.write_in_transaction(1, 0, &[("a", "aborted")]);
    rig.end_transaction(1, Marker::Abort);
    rig.write_in_transaction(1, 1, &[("b", "committed")]);
    rig.end_transaction(1, Marker::Commit);
    rig.write_in_transaction(2, 0, &[("b", "open")]);
    rig.write(&[("a", "behind the open one")]);
    rig.compact();
    assert_eq!(rig.batches(), [(0, 1), (2, 1), (3, 1), (4, 1), (5, 1), (6, 1)]);
    rig.compact_after_grace();
    assert_eq!(rig.batches(), [(0, 1), (3, 1), (4, 1), (5, 1), (6, 1)]);
    assert_eq!(rig.log.read(wanted(1, 5, 1000)).unwrap().aborted, []);
}

#[test]
fn a_producers_last_batch_stays_as_a_header() {
    let rig = rig();
    for sequence in 0..2 {
        rig.write_with(
            BatchBuilder::new(rig.now).by(producer(1, sequence)),
            Codec::Lz4,
            &[("a", "old")],
        );
    }
    (0..2).for_each(|_| _ = rig.write(&[("a", "new")]));
    rig.compact();
    assert_eq!(rig.batches(), [(1, 0), (2, 1), (3, 1)]);
}

#[test]
fn compaction_never_changes_what_a_reader_ends_up_with() {
    for seed in 0..25 {
        let (mut rng, mut rig) = (Rng::with_seed(seed), rig());
        rig.config.segment_bytes = rng.u64(100..3000);
        let mut sequences = [0; 3];
        for round in 0..4 {
            for _ in 0..60 {
                // More keys than one pass maps.
                let keys: Vec<_> =
                    (0..rng.usize(1..8)).map(|_| rng.u8(..120).to_string()).collect();
                let records: Vec<_> =
                    keys.iter().map(|key| (&**key, ["", "x", "y"][rng.usize(..3)])).collect();
                match (rng.u8(..8), rng.usize(..3)) {
                    (0, id) => rig.end_transaction(id as i64, Marker::Abort),
                    (1, id) => rig.end_transaction(id as i64, Marker::Commit),
                    (2..5, id) => {
                        rig.write_in_transaction(id as i64, sequences[id], &records);
                        sequences[id] += records.len() as i32;
                    }
                    _ => _ = rig.write_with(BatchBuilder::new(rig.now), Codec::Snappy, &records),
                }
            }
            let (table, count) = (rig.committed_table(), rig.offsets().len());
            rig.compact_after_grace();
            rig = rig.after_power_cut(seed, |_| {});
            assert_eq!(rig.committed_table(), table, "seed {seed}, round {round}");
            assert!(round < 3 || rig.offsets().len() < count, "seed {seed}");
        }
    }
}

#[test]
fn a_quiet_log_begins_a_new_segment_within_the_maximum_lag() {
    let mut rig = rig();
    (rig.config.segment_bytes, rig.config.max_compaction_lag) = (1 << 30, GRACE / 2);
    for _ in 0..4 {
        rig.write(&[("a", "v")]);
        rig.compact_after_grace();
    }
    assert_eq!(rig.offsets(), [2, 3]);
}
