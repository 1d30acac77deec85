use std::time::Duration;

use super::*;

/// Three segments of three batches, a minute apart.
fn three_segments() -> Rig {
    let mut rig = Rig::new(3300);
    for _ in 0..3 {
        rig.now = rig.now.plus(Duration::from_secs(60));
        rig.fill(3, 1000);
    }
    rig
}

fn start_after_retention(rig: &Rig, committed: i64) -> i64 {
    rig.log.apply_retention(&rig.config, Offset(committed), rig.now).unwrap();
    rig.log.bounds().unwrap().start.0
}

#[test]
fn jitter_cuts_each_segments_age_short_by_its_own_amount() {
    let mut rig = Rig::new(1 << 20);
    rig.config.segment_age = Duration::from_secs(20);
    rig.config.segment_jitter = Duration::from_secs(10);
    for _ in 0..200 {
        rig.now = rig.now.plus(Duration::from_secs(1));
        rig.write(&[("k", "v")]);
    }
    let bases: Vec<_> = rig.log.state.lock().segments.iter().map(|it| it.id().base.0).collect();
    let seconds: Vec<_> = bases.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(seconds.iter().all(|it| (11..=21).contains(it)), "{seconds:?}");
    assert!(seconds.iter().any(|it| *it != seconds[0]), "{seconds:?}");
}

#[test]
fn retention_by_size_keeps_at_least_the_limit() {
    let mut rig = three_segments();
    rig.config.retention_bytes = Some(4000);
    assert_eq!(start_after_retention(&rig, 9), 3);
    assert_eq!(rig.files().len(), 2);
}

#[test]
fn retention_by_time_takes_only_committed_segments_and_may_take_them_all() {
    let mut rig = three_segments();
    rig.config.retention = Some(Duration::from_secs(30));
    assert_eq!(start_after_retention(&rig, 5), 3);
    assert_eq!(start_after_retention(&rig, 9), 6);
    rig.now = rig.now.plus(Duration::from_secs(31));
    rig.config.delete = false;
    assert_eq!(start_after_retention(&rig, 9), 6);
    rig.config.delete = true;
    assert_eq!(start_after_retention(&rig, 9), 9);
    let rig = rig.after_power_cut(1, |_| {});
    assert_eq!(rig.write(&[("k", "v")]).base, Offset(9));
}

#[test]
fn no_replay_brings_deleted_records_or_logs_back() {
    for seed in 0..20 {
        let rig = three_segments();
        rig.log.delete_before(Offset(4)).unwrap();
        let rig = rig.after_power_cut(seed, |_| {});
        assert_eq!(rig.offsets(), [4, 5, 6, 7, 8]);
        assert!(!rig.files().contains(&"00000000000000000000.log".into()));

        rig.fill(1, 10);
        rig.store.remove(&rig.store.names()).unwrap();
        let disk = rig.disk.after_power_cut(&mut Rng::with_seed(seed));
        assert_eq!(open(&disk).unwrap().names(), []);
        assert!(disk.list(LOG_DIR.as_ref()).is_err());
    }
}

#[test]
fn a_segment_that_is_being_sent_outlives_its_deletion() {
    let rig = Rig::new(20_000);
    rig.fill(2, 15_000);
    let sending = rig.log.read(wanted(0, 2, 1 << 20)).unwrap();
    rig.log.delete_before(Offset(1)).unwrap();
    (0..2).for_each(|_| rig.store.tidy());
    assert_eq!(bases(&sending), [0]);
    drop(sending);
    rig.store.tidy();
    assert_eq!(rig.files(), ["00000000000000000001.log"]);
}

#[test]
fn a_transaction_holds_readers_back_only_while_it_has_records_left() {
    let rig = Rig::new(1 << 30);
    rig.write_in_transaction(1, 0, &[("a", "0"), ("a", "1")]);
    rig.write(&[("b", "2")]);
    for (start, stable) in [(1, 1), (2, 3)] {
        rig.log.delete_before(Offset(start)).unwrap();
        assert_eq!(rig.log.last_stable(Offset(3)), Offset(stable));
    }
}

#[test]
fn segments_dropped_while_the_disk_was_full_are_removed_later() {
    // The write that fails is the second segment's index. This is too little for a checkpoint,
    // which could write that first, and leave a journal that waits for space.
    let rig = Rig::new(30_000);
    rig.fill(2, 17_000);
    rig.fill(1, 1_000);
    rig.disk.set_full(true);
    assert!(matches!(rig.log.delete_before(Offset(1)), Err(LogError::Disk(_))));
    let first = "00000000000000000000.log".to_owned();
    assert!(rig.files().contains(&first));
    rig.disk.set_full(false);
    assert_eq!(start_after_retention(&rig, 3), 1);
    assert!(!rig.files().contains(&first));
}
