use super::*;

/// The size of a batch from `fill(_, 1000)`.
const BATCH: u64 = 1071;

fn damage(rig: &Rig) -> String {
    let error = rig.records().unwrap_err();
    assert!(matches!(error, LogError::Damaged(_)), "{error}");
    let refused = rig.log.append(
        BatchBuilder::new(rig.now).finish(Codec::None).batch(),
        None,
        LeaderEpoch(0),
        &rig.config,
        rig.now,
    );
    assert!(matches!(refused, Err(LogError::Damaged(_))));
    error.to_string()
}

#[test]
fn a_torn_tail_is_cut_and_the_log_goes_on() {
    let rig = Rig::new(1 << 30);
    rig.fill(3, 1000);
    let rig = rig.restarted(|disk| {
        let file = disk.open(&segment_path(0, "log"), false).unwrap();
        file.write_at(&[2; 500], &[], 3 * BATCH).unwrap();
    });
    rig.fill(1, 1000);
    assert_eq!(rig.restarted(|_| {}).offsets(), [0, 1, 2, 3]);
}

#[test]
fn a_change_to_any_byte_of_a_batch_is_damage_and_is_never_served() {
    for byte in (0..70).chain([BATCH - 1]) {
        let rig = Rig::new(1 << 30);
        rig.fill(40, 1000);
        let rig = rig.restarted(|disk| flip_bit(disk, &segment_path(0, "log"), 16 * BATCH + byte));
        assert_eq!(bases(&rig.log.read(wanted(0, 3, 1 << 20)).unwrap()), [0, 1, 2]);
        assert!(rig.log.read(wanted(16, 17, 1)).is_err());
        let place =
            format!("{} is damaged at byte {}:", segment_path(0, "log").display(), 16 * BATCH);
        assert!(damage(&rig).starts_with(&place), "byte {byte}: {}", damage(&rig));
    }
}

#[test]
fn damage_that_only_the_journal_can_tell_from_a_tail_is_never_cut() {
    let rig = Rig::new(1 << 30);
    rig.fill(1, 200_000);
    rig.fill(1, 200_000);
    let flip = |disk: &SimDisk| flip_bit(disk, &segment_path(0, "log"), 300_000);
    let rig = rig.after_power_cut(1, flip);
    assert!(damage(&rig).contains("at byte 200073"), "{}", damage(&rig));
    let rig = rig.restarted(|_| {});
    assert!(damage(&rig).contains("at byte 200073"));
    assert_eq!(rig.restarted(flip).offsets(), [0, 1]);
}

#[test]
fn a_missing_or_shortened_segment_is_damage() {
    let filled = || {
        let rig = Rig::new(3 * BATCH);
        rig.fill(9, 1000);
        rig
    };
    let rig = filled().restarted(|disk| disk.remove_file(&segment_path(3, "log")).unwrap());
    assert!(damage(&rig).ends_with("3.log is damaged at byte 0: the file is missing"));
    let shorten = |disk: &SimDisk| {
        disk.open(&segment_path(6, "log"), false).unwrap().set_size(BATCH).unwrap()
    };
    assert!(damage(&filled().restarted(shorten)).ends_with("at byte 1071: the file is cut short"));
}

#[test]
fn a_lost_or_damaged_index_is_made_again() {
    let index = segment_path(0, "index");
    let meddlers: [&dyn Fn(&SimDisk); 2] =
        [&|disk| disk.remove_file(&index).unwrap(), &|disk| flip_bit(disk, &index, 50)];
    for meddle in meddlers {
        let (rig, mut before) = (Rig::new(1 << 30), None);
        rig.fill(100, 1000);
        let rig = rig.restarted(|disk| {
            before = (disk as &dyn Disk).read(&index).unwrap();
            meddle(disk);
        });
        assert_eq!(rig.offsets(), Vec::from_iter(0..100));
        assert_eq!((&rig.disk as &dyn Disk).read(&index).unwrap(), before);
    }
}

#[test]
fn a_damaged_or_missing_journal_refuses_the_start_until_it_is_emptied() {
    let rig = Rig::new(1 << 30);
    (0..3).for_each(|_| rig.fill(1, 1000));
    let disk = rig.disk.after_power_cut(&mut Rng::with_seed(1));
    flip_bit(&disk, "/data/journal-0".as_ref(), 500);
    let error = open(&disk).err().unwrap().to_string();
    assert!(error.starts_with("/data/journal-0 is damaged at byte 0"), "{error}");
    disk.remove_file("/data/journal-0".as_ref()).unwrap();
    assert!(matches!(open(&disk), Err(StoreError::Missing(_))));
    disk.open("/data/journal-0".as_ref(), true).unwrap();
    assert!(open(&disk).is_ok());
}

#[test]
fn a_checkpoint_that_is_newer_damaged_or_missing_refuses_the_start() {
    let rig = Rig::new(1 << 30);
    rig.fill(1, 10);
    rig.store.close().unwrap();
    let (path, disk) = (Path::new("/data/checkpoint"), &rig.disk);
    flip_bit(disk, path, 20);
    assert!(matches!(open(disk), Err(StoreError::Damaged(_))));
    flip_bit(disk, path, 2);
    assert!(matches!(open(disk), Err(StoreError::Newer { found: 257, .. })));
    disk.remove_file(path).unwrap();
    assert!(matches!(open(disk), Err(StoreError::Missing(_))));
    assert_eq!(rig.files(), ["00000000000000000000.log"]);
}

#[test]
fn a_retry_is_known_after_a_power_cut() {
    let send = |rig: &Rig, sequence| rig.send(7, sequence).unwrap();
    let rig = Rig::new(1 << 30);
    assert_eq!(send(&rig, 0), 0);
    let rig = rig.restarted(|_| {});
    assert_eq!(send(&rig, 1), 1);
    rig.await_durable();
    let rig = rig.after_power_cut(2, |_| {});
    assert_eq!([0, 1, 2].map(|sequence| send(&rig, sequence)), [0, 1, 2]);
}

#[test]
fn a_full_disk_refuses_the_append_and_nothing_else() {
    let rig = Rig::new(1 << 30);
    rig.fill(1, 1000);
    assert!(!rig.store.space().take_ran_out());
    rig.disk.set_full(true);
    let mut builder = BatchBuilder::new(rig.now);
    builder.push(Some(b"k"), Some(&[b'v'; 5000]));
    let refused = rig.log.append(
        builder.finish(Codec::None).batch(),
        None,
        LeaderEpoch(0),
        &rig.config,
        rig.now,
    );
    assert!(matches!(refused, Err(LogError::Disk(_))));
    assert!(rig.store.space().take_ran_out());
    rig.disk.set_full(false);
    rig.fill(1, 1000);
    assert_eq!(rig.after_power_cut(1, |_| {}).offsets(), [0, 1]);
}

#[tokio::test]
async fn a_failed_sync_makes_nothing_durable_and_stops_the_store() {
    for size in [10, 200_000] {
        let rig = Rig::new(1 << 30);
        rig.disk.fail_syncs();
        rig.write(&[("k", &"v".repeat(size))]);
        assert!(matches!(rig.store.failed().await, StoreError::SyncFailed(_)));
        assert!(rig.store.close().is_err());
        assert_eq!(rig.log.bounds().unwrap().durable, Offset(0));
    }
}

#[test]
fn a_checkpoint_from_before_the_log_costs_it_no_file() {
    let (rig, path) = (Rig::new(3 * BATCH), Path::new("/data/checkpoint"));
    let read = |disk: &SimDisk| (disk as &dyn Disk).read(path).unwrap().unwrap();
    let put = |disk: &SimDisk, bytes: &[u8]| (disk as &dyn Disk).replace(path, bytes).unwrap();
    let (old, mut right) = (read(&rig.disk), Vec::new());
    rig.fill(9, 1000);
    rig.log.delete_before(Offset(3)).unwrap();
    let rig = rig.restarted(|disk| {
        right = read(disk);
        put(disk, &old);
    });
    assert!(damage(&rig).ends_with("the checkpoint knows nothing of it"));
    let rig = rig.restarted(|_| {});
    assert!(damage(&rig).ends_with("the checkpoint knows nothing of it"));
    assert_eq!(rig.restarted(|disk| put(disk, &right)).offsets(), [3, 4, 5, 6, 7, 8]);
}

#[test]
fn a_segment_beyond_a_torn_tail_is_set_aside() {
    let rig = Rig::new(1 << 30);
    rig.fill(1, 10);
    let rig = rig.restarted(|disk| drop(disk.open(&segment_path(5, "log"), true).unwrap()));
    assert_eq!(rig.files(), ["00000000000000000000.log", "00000000000000000005.torn"]);
}

#[test]
fn a_promised_segment_is_found_even_if_the_jump_before_it_was_lost() {
    let rig = Rig::new(1);
    rig.fill(1, 10);
    rig.log.state.lock().ledger.advance_start(Offset(50));
    rig.fill(1, 10);
    assert_eq!(rig.after_power_cut(1, |_| {}).offsets(), [0, 50]);
}

#[test]
fn emptying_a_damaged_logs_directory_lets_it_go_on_from_its_end() {
    let rig = Rig::new(1 << 30);
    rig.fill(3, 1000);
    let rig = rig.restarted(|disk| disk.remove_dir_all(LOG_DIR.as_ref()).unwrap());
    assert!(damage(&rig).ends_with("the file is missing"));
    let rig = rig.restarted(|disk| disk.create_dir(LOG_DIR.as_ref()).unwrap());
    assert!(damage(&rig).ends_with("all its files were removed"));
    rig.log.last_stable(Offset(3));
    let rig = rig.restarted(|_| {}).after_power_cut(1, |_| {});
    assert!(rig.log.was_emptied() && rig.log.bounds().is_err());
    rig.log.resume_empty().unwrap();
    let rig = rig.after_power_cut(1, |_| {});
    assert!(!rig.log.was_emptied());
    rig.fill(1, 1000);
    assert_eq!(rig.after_power_cut(1, |_| {}).offsets(), [3]);
}
