use super::*;
use crate::log::segment::Era;

type Job<T> = fn(&T) -> Result<(), LogError>;

impl Rig {
    fn span(&self) -> (i64, i64) {
        let bounds = self.log.bounds().unwrap();
        (bounds.start.0, bounds.end.0)
    }

    fn dirs(&self) -> Vec<String> {
        self.disk.list("/data/logs".as_ref()).unwrap()
    }

    fn size_set_aside(&self) -> u64 {
        let path = "/data/logs/topic-0.damaged/00000000000000000000.log";
        self.disk.open(path.as_ref(), false).unwrap().size().unwrap()
    }

    fn values(&self) -> Vec<String> {
        self.records().unwrap().into_iter().filter_map(|(.., value)| value).collect()
    }
}

#[test]
fn a_batch_that_straddles_the_cut_goes_whole() {
    let rig = Rig::new(1 << 30);
    rig.write(&[("k", "0")]);
    rig.write(&[("k", "1"), ("k", "2")]);
    rig.truncate(2);
    assert_eq!(rig.log.bounds().unwrap().durable, Offset(1));
    rig.write(&[("k", "other")]);
    rig.await_durable();
    assert_eq!(rig.after_power_cut(1, |_| {}).values(), ["0", "other"]);
}

#[test]
fn a_cut_in_a_gap_ends_the_log_before_the_gap() {
    let rig = Rig::new(1);
    [0, 10, 20].into_iter().for_each(|offset| rig.copy_in_epoch(offset, 0));
    rig.truncate(15);
    assert_eq!(rig.span(), (0, 11));
    rig.truncate(10);
    assert_eq!(rig.span(), (0, 1));
}

#[test]
fn a_cut_that_leaves_nothing_to_read_empties_the_log() {
    for (end, expected) in [(3, 2), (2, 2), (1, 1)] {
        let rig = Rig::new(1 << 30);
        rig.write(&[("k", "0")]);
        rig.write(&[("k", "1"), ("k", "2"), ("k", "3")]);
        rig.log.delete_before(Offset(2)).unwrap();
        rig.truncate(end);
        let rig = rig.after_power_cut(1, |_| {});
        assert_eq!((rig.span(), rig.log.latest_epoch()), ((expected, expected), None));
        assert_eq!(rig.files(), [""; 0]);
    }
}

#[test]
fn cutting_nothing_touches_no_disk() {
    let rig = Rig::new(1 << 30);
    let unused = rig.store.log(LogName("topic-1".into()));
    rig.fill(2, 10);
    rig.log.begin_epoch(LeaderEpoch(5));
    rig.disk.cut_power_after(0);
    rig.truncate(9);
    rig.truncate(2);
    assert_eq!((rig.span(), rig.log.latest_epoch()), ((0, 2), Some(LeaderEpoch(0))));
    unused.reset(Offset(0)).unwrap();
}

#[test]
fn a_response_under_way_sends_the_old_records_or_fails() {
    let cuts: [Job<Log>; 3] =
        [|log| log.truncate(Offset(1)), |log| log.reset(Offset(1)), |log| log.reset(Offset(0))];
    for (cut, fails) in cuts.into_iter().zip([false, false, true]) {
        let rig = Rig::new(1 << 30);
        rig.fill(3, 10_000);
        let sending = rig.log.read(wanted(1, 3, 1 << 20)).unwrap();
        let Payload::InFile { file, position, len } = sending.payload else { panic!() };
        cut(&rig.log).unwrap();
        (0..3).for_each(|_| _ = rig.write(&[("k", &"!".repeat(10_000))]));
        (0..2).for_each(|_| rig.store.tidy());

        let mut sent = vec![0; len as usize];
        let read = file.open().map(|file| file.read_at(&mut sent, position).unwrap());
        assert_eq!(read.is_err(), fails);
        assert!(!sent.windows(9).any(|bytes| bytes == b"!!!!!!!!!"));
    }
}

#[test]
fn a_reader_whose_files_vanish_finds_no_damage() {
    let rig = Rig::new(1 << 30);
    rig.fill(3, 20_000);
    let scanned = rig.log.scan::<()>(Offset(0), |_| {
        rig.log.reset(Offset(0))?;
        (0..2).for_each(|_| rig.store.tidy());
        Ok(ControlFlow::Continue(()))
    });
    assert!(matches!(scanned, Err(LogError::OutOfRange(_))), "{scanned:?}");
    assert_eq!(rig.span(), (0, 0));
}

#[test]
fn a_sync_from_before_the_cut_makes_no_later_append_durable() {
    let rig = Rig::new(1 << 30);
    rig.fill(3, 10);
    rig.truncate(1);
    rig.log.advance_durable(Era(0), Offset(3));
    assert_eq!(rig.log.bounds().unwrap().durable, Offset(1));
}

#[test]
fn the_next_start_frees_the_bytes_that_were_cut() {
    let rig = Rig::new(1 << 30);
    rig.fill(50, 1000);
    rig.truncate(20);
    let rig = rig.restarted(|_| {});
    let file = rig.disk.open(&segment_path(0, "log"), false).unwrap();
    assert_eq!((file.size().unwrap(), rig.offsets().len()), (rig.log.size(), 20));
}

#[test]
fn a_cut_that_a_full_disk_held_up_refuses_appends_until_it_is_finished() {
    let rig = Rig::new(1 << 30);
    rig.fill(3, 17_000);
    rig.disk.set_full(true);
    assert!(matches!(rig.log.truncate(Offset(2)), Err(LogError::Disk(_))));
    rig.disk.set_full(false);
    assert!(matches!(rig.copy_at(2, &rig.one_record()), Err(LogError::Disk(_))));
    rig.truncate(2);
    rig.copy_at(2, &rig.one_record()).unwrap();
    rig.await_durable();
    assert_eq!(rig.after_power_cut(1, |_| {}).values()[2], "v");
}

#[test]
fn a_checkpoint_from_before_a_cut_costs_the_log_no_file() {
    let (rig, path, mut old) = (Rig::new(1 << 30), Path::new("/data/checkpoint"), None);
    rig.fill(3, 10);
    let rig = rig.restarted(|disk| old = (disk as &dyn Disk).read(path).unwrap());
    rig.truncate(1);
    rig.fill(1, 10);
    let rig = rig.restarted(|disk| (disk as &dyn Disk).replace(path, &old.unwrap()).unwrap());
    assert!(matches!(rig.log.bounds(), Err(LogError::Damaged(_))));
    assert_eq!(rig.files(), ["00000000000000000000.log", "00000000000000000001_1.log"]);
}

#[test]
fn a_reset_forgets_everything_and_at_zero_takes_the_directory() {
    for at in [0, 1, 50] {
        let rig = Rig::new(1 << 30);
        rig.write_in_transaction(1, 0, &[("a", "0"), ("a", "1")]);
        rig.log.last_stable(Offset(2));
        rig.log.reset(Offset(at)).unwrap();
        assert_eq!(rig.dirs().is_empty(), at == 0);
        let rig = rig.after_power_cut(at as u64, |_| {});
        assert!(at > 0 || rig.dirs().is_empty());
        assert_eq!((rig.span(), rig.log.latest_epoch()), ((at, at), None));
        assert_eq!(rig.log.bounds().unwrap().committed, Offset(at));
        assert_eq!(rig.send(1, 0), Ok(at));
        assert_eq!(rig.log.last_stable(rig.end()), rig.end());
    }
}

#[test]
fn a_damaged_log_is_set_aside_with_its_files_and_begins_again() {
    let mut rig = Rig::new(1 << 30);
    for _ in 0..2 {
        rig.fill(3, 1000);
        rig.log.set_aside().unwrap();
        assert_eq!(rig.span(), (0, 3), "a sound log stays");
        let file = Path::new(LOG_DIR).join(&rig.files()[0]);
        rig = rig.restarted(|disk| flip_bit(disk, &file, 100));
        assert!(rig.records().is_err());
        rig.log.set_aside().unwrap();
        assert_eq!(rig.span(), (0, 0));
    }
    rig.fill(1, 10);
    let rig = rig.after_power_cut(1, |_| {});
    assert_eq!(rig.offsets(), [0]);
    assert_eq!(rig.dirs(), ["topic-0", "topic-0.damaged", "topic-0.damaged-2"]);
    assert_eq!(rig.store.names(), [LogName("topic-0".into())]);
    assert_eq!(rig.size_set_aside(), 3 * 1071);
}

#[test]
fn what_only_the_journal_held_is_set_aside_too() {
    for seed in 0..5 {
        let rig = Rig::new(1 << 30);
        rig.fill(3, 1000);
        rig.log.suffer(error::Damage::at(LOG_DIR.as_ref(), 0, "planted").into());
        rig.log.set_aside().unwrap();
        let rig = rig.after_power_cut(seed, |_| {});
        assert_eq!(rig.size_set_aside(), 3 * 1071);
    }
}

#[test]
fn a_kill_while_a_log_is_set_aside_loses_none_of_its_files() {
    for changes in 0..8 {
        let rig = Rig::new(1);
        rig.fill(3, 1000);
        let rig = rig.restarted(|disk| disk.remove_file(&segment_path(1, "log")).unwrap());
        let (rig, done) = rig.crashing(changes, SimDisk::after_kill, |rig| rig.log.set_aside());
        assert!(rig.log.bounds().map_or(!done, |bounds| bounds.end == Offset(0)));
        rig.log.set_aside().unwrap();
        assert_eq!(rig.dirs(), ["topic-0.damaged"]);
        assert_eq!(rig.disk.list("/data/logs/topic-0.damaged".as_ref()).unwrap().len(), 2);
    }
}

#[test]
fn a_log_that_went_offline_while_it_waited_for_a_sync_is_synced_again_afterwards() {
    let rig = Rig::new(1 << 30);
    let mut state = rig.log.state.lock();
    rig.log.schedule_sync(&mut state, 0, false);
    state.stopped = Some(error::Damage::at(LOG_DIR.as_ref(), 0, "planted").into());
    drop(state);
    // The journal takes its work in order, so after this it has come to the log.
    rig.log.store.inbox.record(Vec::new()).unwrap();
    rig.log.set_aside().unwrap();
    rig.fill(1, 10);
    assert_eq!(rig.log.bounds().unwrap().durable, Offset(1));
}

#[test]
fn cuts_may_run_beside_compaction_retention_checkpoints_and_readers() {
    let mut rig = Rig::new(20_000);
    (rig.config.compact, rig.config.min_dirty_ratio) = (true, 0.0);
    let (mut rng, filler) = (Rng::with_seed(1), "v".repeat(3000));
    let chores: [Job<Rig>; 4] = [
        |rig| rig.log.compact(&rig.config, rig.end(), rig.now, true).map(drop),
        |rig| {
            let config = TopicConfig { retention_bytes: Some(80_000), ..rig.config.clone() };
            rig.log.apply_retention(&config, rig.end(), rig.now)
        },
        |rig| rig.log.persist(Vec::new()),
        |rig| {
            rig.log.read(wanted(rig.span().0, rig.span().1, 1 << 20)).and(rig.records()).map(drop)
        },
    ];
    for round in 0..40 {
        // Every key differs, so compaction rewrites segments and drops nothing.
        (0..30).for_each(|key| _ = rig.write(&[(&format!("{round}-{key}"), &filler)]));
        rig.await_durable();
        let (before, (start, end)) = (rig.records().unwrap(), rig.span());
        let at = if round % 8 == 7 { 0 } else { rng.i64(start..end) };
        let delay = rng.usize(..4);
        std::thread::scope(|scope| {
            for chore in chores {
                let rig = &rig;
                scope.spawn(move || match chore(rig) {
                    Ok(()) | Err(LogError::OutOfRange(_)) => {}
                    Err(error) => panic!("round {round}: {error}"),
                });
            }
            (0..delay).for_each(|_| rig.log.persist(Vec::new()).unwrap());
            rig.truncate(at);
        });
        if round % 3 == 0 {
            rig = rig.after_power_cut(round, |_| {});
        }
        let (start, end) = rig.span();
        let left = before.into_iter().filter(|(offset, ..)| (start..end).contains(offset));
        assert_eq!(end, at);
        assert!(rig.records().unwrap().into_iter().eq(left), "round {round}");
    }
}
