//! What a log knows of producers, transactions and epochs when it is a replica.

use super::*;

impl Rig {
    fn aborted(&self) -> Vec<(i64, i64)> {
        let slice = self.log.read(wanted(0, self.end().0, 1 << 20)).unwrap();
        slice.aborted.iter().map(|it| (it.first.0, it.marker.0)).collect()
    }

    fn committed(&self) -> i64 {
        self.log.bounds().unwrap().committed.0
    }
}

#[test]
fn a_cut_batch_is_stored_again_and_the_five_before_it_are_still_known() {
    for cut in [1, 5, 6, 30] {
        let rig = Rig::new(500);
        (0..10 + cut).for_each(|sequence| _ = rig.send(1, sequence).unwrap());
        let rig = rig.restarted(|_| {});
        rig.truncate(10);
        let rig = rig.after_power_cut(1, |_| {});
        rig.fill(1, 10);
        assert_eq!([5, 6, 7, 8, 9].map(|it| rig.send(1, it).unwrap()), [5, 6, 7, 8, 9]);
        assert_eq!(rig.send(1, 11), Err(SequenceError::OutOfOrder { found: 11, expected: 10 }));
        assert_eq!(rig.send(1, 10), Ok(11));
    }
}

#[test]
fn an_uncommitted_tail_is_undone_without_reading_what_came_before() {
    let rig = Rig::new(1 << 30);
    (0..20).for_each(|sequence| _ = rig.send(1, sequence).unwrap());
    rig.write_in_transaction(2, 0, &[("a", "20")]);
    rig.fill(3, 20_000);
    rig.log.last_stable(rig.end());
    (20..25).for_each(|sequence| _ = rig.send(1, sequence).unwrap());
    rig.end_transaction(2, Marker::Commit);
    rig.send(3, 7).unwrap();
    // To read the first block would be to find this.
    let rig = rig.restarted(|disk| flip_bit(disk, &segment_path(0, "log"), 100));
    rig.truncate(24);
    assert_eq!([15, 20].map(|sequence| rig.send(1, sequence)), [Ok(15), Ok(24)]);
    assert_eq!(rig.log.last_stable(rig.end()), Offset(20));
}

#[test]
fn the_next_sequence_is_right_though_compaction_took_the_batch_before_the_cut() {
    let mut rig = Rig::new(1);
    (rig.config.compact, rig.config.min_dirty_ratio) = (true, 0.0);
    rig.write_with(BatchBuilder::new(rig.now).by(producer(1, 0)), Codec::None, &[("kept", "v")]);
    rig.send(1, 1).unwrap();
    rig.fill(1, 10);
    (2..20).for_each(|sequence| _ = rig.send(1, sequence).unwrap());
    rig.await_durable();
    assert!(rig.log.compact(&rig.config, Offset(3), rig.now, true).unwrap());
    rig.truncate(3);
    assert_eq!((rig.offsets(), rig.send(1, 2)), (vec![0, 2], Ok(3)));
}

#[test]
fn a_transaction_whose_marker_is_cut_is_open_again() {
    for (marker, committed) in [(Marker::Abort, 0), (Marker::Abort, 7), (Marker::Commit, 7)] {
        let rig = Rig::new(1 << 30);
        rig.write_in_transaction(1, 0, &[("a", "0")]);
        rig.end_transaction(1, Marker::Abort);
        rig.write_in_transaction(1, 1, &[("a", "2")]);
        rig.write_in_transaction(1, 2, &[("a", "3")]);
        rig.end_transaction(1, marker);
        rig.write_in_transaction(2, 0, &[("b", "5")]);
        rig.write(&[("c", "6")]);
        rig.log.last_stable(Offset(committed));
        rig.truncate(4);
        let rig = rig.after_power_cut(1, |_| {});
        assert_eq!((rig.log.last_stable(Offset(4)), rig.aborted()), (Offset(2), vec![(0, 1)]));
        rig.fill(2, 10);
        rig.end_transaction(1, Marker::Abort);
        assert_eq!(rig.log.last_stable(Offset(7)), Offset(7));
        assert_eq!(rig.aborted(), [(0, 1), (2, 6)]);
    }
}

#[test]
fn the_committed_hint_is_exact_after_a_stop_and_never_too_high_after_a_crash() {
    let rig = Rig::new(1 << 30);
    rig.fill(6, 10);
    let rig = rig.restarted(|_| {});
    [4, 2].into_iter().for_each(|high| _ = rig.log.last_stable(Offset(high)));
    let rig = rig.restarted(|_| {});
    assert_eq!(rig.committed(), 4);
    rig.log.last_stable(Offset(99));
    assert_eq!(rig.committed(), 6);
    let rig = rig.after_power_cut(1, |_| {});
    assert_eq!(rig.committed(), 4);
    rig.truncate(3);
    rig.fill(3, 10);
    let rig = rig.after_power_cut(1, |_| {});
    assert_eq!(rig.committed(), 3);
    rig.log.delete_before(Offset(5)).unwrap();
    assert_eq!(rig.committed(), 5);
}

#[test]
fn a_batch_displaces_an_epoch_in_which_nothing_was_written() {
    for copied in [3, 7] {
        let rig = Rig::new(1 << 30);
        assert_eq!(rig.log.epoch_of_last_record(), None);
        rig.copy_in_epoch(0, 2);
        rig.log.begin_epoch(LeaderEpoch(5));
        let rig = rig.restarted(|_| {});
        assert_eq!(rig.log.latest_epoch(), Some(LeaderEpoch(5)));
        assert_eq!(rig.log.epoch_of_last_record(), Some(LeaderEpoch(2)));
        rig.copy_in_epoch(4, copied);
        rig.await_durable();

        let mut expected = Epochs::default();
        expected.begin(LeaderEpoch(2), Offset(0));
        expected.begin(LeaderEpoch(copied), Offset(4));
        assert_eq!(rig.log.state.lock().ledger.epochs, expected);
        let rig = rig.after_power_cut(1, |_| {});
        assert_eq!(rig.log.state.lock().ledger.epochs, expected);
        assert_eq!(rig.log.epoch_of_last_record(), Some(LeaderEpoch(copied)));
        rig.log.delete_before(rig.end()).unwrap();
        assert_eq!(rig.log.epoch_of_last_record(), None);
    }
}
