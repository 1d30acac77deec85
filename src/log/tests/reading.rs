use super::*;

#[test]
fn fresh_and_checked_reads_both_give_what_a_list_of_the_batches_would() {
    for seed in 0..10 {
        let mut rng = Rng::with_seed(seed);
        let rig = Rig::new(1 << 30);
        let mut batches = Vec::new();
        for _ in 0..150 {
            let value = "v".repeat(
                [rng.usize(1..100), rng.usize(1..3000), rng.usize(1..20_000)][rng.usize(..3)],
            );
            let before = rig.log.size();
            let at = rig.write(&vec![("k", value.as_str()); rng.usize(1..4)]);
            batches.push((at.base.0, at.end.0, rig.log.size() - before));
        }
        for _ in 0..200 {
            let (from, to) = (rng.i64(0..=rig.end().0), batches[rng.usize(..150)].1);
            let wanted = Wanted {
                at_least_one: rng.bool(),
                may_copy: rng.bool(),
                ..wanted(from, to, rng.u64(0..200_000))
            };
            let in_range =
                batches.iter().filter(|(base, end, _)| from < to && *end > from && *base < to);
            let mut size = 0;
            let fitting = in_range.clone().take_while(|(.., len)| {
                size += len;
                size <= wanted.max_bytes || size == *len && wanted.at_least_one
            });
            let expected: Vec<_> = fitting.map(|(base, ..)| *base).collect();
            let slices = [Some(rig.log.read(wanted).unwrap()), rig.log.read_fresh(wanted).unwrap()];
            for slice in slices.iter().flatten() {
                assert_eq!(bases(slice), expected, "seed {seed}: {wanted:?}");
                assert_eq!(slice.cut_short, expected.len() < in_range.clone().count());
            }
        }
    }
}

#[test]
fn only_what_this_process_appended_is_read_unchecked() {
    let rig = Rig::new(1 << 30);
    rig.fill(3, 10);
    let rig = rig.restarted(|_| {});
    rig.fill(2, 10);
    assert!(rig.log.read_fresh(wanted(2, 5, 1000)).unwrap().is_none());
    assert_eq!(bases(&rig.log.read_fresh(wanted(3, 5, 1000)).unwrap().unwrap()), [3, 4]);
    assert!(matches!(rig.log.read_fresh(wanted(6, 5, 1000)), Err(LogError::OutOfRange(_))));
}

#[test]
fn a_time_finds_the_first_record_that_is_not_earlier() {
    let (mut rig, mut rng, mut times) = (Rig::new(100_000), Rng::with_seed(1), Vec::new());
    for step in 0..300 {
        rig.now = Timestamp(step * 10 + rng.i64(0..500));
        rig.write(&[("k", &"v".repeat(2000))]);
        times.push(rig.now.0);
    }
    let rig = rig.restarted(|_| {});
    rig.log.delete_before(Offset(20)).unwrap();
    for end in 20..=300 {
        let expected = (20..end).rev().max_by_key(|offset| times[*offset as usize]);
        assert_eq!(rig.log.find_latest_time(Offset(end)).unwrap().map(|it| it.offset.0), expected);
    }
    for time in (0..4000).step_by(37) {
        let expected = (20..300).find(|offset| times[*offset as usize] >= time);
        assert_eq!(rig.log.find_time(Timestamp(time)).unwrap().map(|it| it.offset.0), expected);
    }
}

#[test]
fn the_latest_time_is_sought_among_the_records_that_are_left() {
    let mut rig = Rig::new(1 << 30);
    for time in [900, 100, 300, 300, 200] {
        rig.now = Timestamp(time);
        rig.write(&[("k", "v")]);
    }
    let latest = |end| rig.log.find_latest_time(Offset(end)).unwrap().map(|found| found.offset.0);
    assert_eq!([0, 1, 5].map(latest), [None, Some(0), Some(0)]);
    rig.log.delete_before(Offset(1)).unwrap();
    assert_eq!([1, 2, 5].map(latest), [None, Some(1), Some(2)]);
}

#[test]
fn a_transaction_is_unstable_until_its_marker_is_committed() {
    let rig = Rig::new(1 << 30);
    rig.write(&[("plain", "0")]);
    rig.write_in_transaction(1, 0, &[("a", "1")]);
    rig.write_in_transaction(2, 0, &[("b", "2")]);
    rig.end_transaction(2, Marker::Abort);
    rig.end_transaction(1, Marker::Abort);
    rig.write_in_transaction(1, 1, &[("a", "5")]);
    rig.await_durable();
    let rig = rig.after_power_cut(3, |_| {});
    assert_eq!([1, 4, 5, 6].map(|high| rig.log.last_stable(Offset(high)).0), [1, 1, 5, 5]);

    let aborted = |from, to| -> Vec<_> {
        let slice = rig.log.read(wanted(from, to, 10_000)).unwrap();
        slice.aborted.iter().map(|it| (it.producer.0, it.first.0)).collect()
    };
    assert_eq!(aborted(0, 5), [(1, 1), (2, 2)]);
    assert_eq!(aborted(0, 2), [(1, 1)]);
    assert_eq!(aborted(4, 5), [(1, 1)]);
    assert_eq!(aborted(0, 1), []);
}

#[test]
fn copies_keep_their_offsets_and_gaps() {
    let rig = Rig::new(200);
    let mut builder = BatchBuilder::new(rig.now);
    (0..2).for_each(|_| builder.push(Some(b"k"), Some(b"v")));
    let pair = builder.finish(Codec::None);
    rig.log.delete_before(Offset(11)).unwrap();
    for offset in [10, 10, 20, 30, 40] {
        rig.copy_at(offset, &pair).unwrap();
    }
    assert!(matches!(rig.copy_at(41, &pair), Err(LogError::OutOfPlace { .. })));
    rig.await_durable();
    let rig = rig.after_power_cut(5, |_| {});
    assert_eq!(rig.offsets(), [11, 20, 21, 30, 31, 40, 41]);
    assert_eq!(bases(&rig.log.read(wanted(22, 42, 1)).unwrap()), [30]);
}

#[test]
fn one_bad_copy_refuses_the_whole_run() {
    let rig = Rig::new(1 << 30);
    let built = rig.one_record();
    let run = |offsets: [i64; 3]| {
        let mut batch = built.batch();
        let copies = offsets.map(|offset| {
            batch.header.stamp(Offset(offset), LeaderEpoch(0));
            bytes_of(batch)
        });
        copies.concat()
    };
    let copy = |bytes: &[u8]| rig.log.append_copies(bytes, &rig.config, rig.now);
    assert!(matches!(copy(&run([0, 2, 1])), Err(LogError::OutOfPlace { .. })));
    for bad in 1..=3 {
        let mut bytes = run([0, 1, 2]);
        bytes[bad * built.batch().header.size() - 2] ^= 1;
        assert!(matches!(copy(&bytes), Err(LogError::Batch(_))));
    }
    assert_eq!(rig.end(), Offset(0));
}

#[test]
fn a_batch_that_cannot_be_returned_is_not_read() {
    let rig = Rig::new(1 << 30);
    rig.fill(2, 100_000);
    let rig = rig.restarted(|disk| flip_bit(disk, &segment_path(0, "log"), 150_000));
    assert_eq!(bases(&rig.log.read(wanted(0, 2, 150_000)).unwrap()), [0]);
    let slice = rig.log.read(Wanted { at_least_one: false, ..wanted(1, 2, 50_000) }).unwrap();
    assert!(slice.cut_short && slice.payload.size() == 0);
}
