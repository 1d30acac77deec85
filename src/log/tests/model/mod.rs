//! Seeded runs of everything that a replica does to its log, with crashes at any point.

mod list;

use std::time::Duration;

use self::list::{Item, List};
use super::*;

const SEEDS: u64 = 16;
const STEPS: usize = 80;

struct Run {
    rng: Rng,
    list: List,
    producers: [ProducerId; 3],
    serial: i64,
}

/// The changes that are durable on return.
#[derive(Clone, Copy, Debug)]
enum Change {
    Truncate(i64),
    Reset(i64),
    DeleteBefore(i64),
    Compact,
    Snapshot,
}

impl Change {
    fn make(self, rig: &Rig, stable: Offset) -> Result<(), LogError> {
        match self {
            Self::Truncate(end) => rig.log.truncate(Offset(end)),
            Self::Reset(at) => rig.log.reset(Offset(at)),
            Self::DeleteBefore(start) => rig.log.delete_before(Offset(start)),
            Self::Compact => rig.log.compact(&rig.config, stable, rig.now, true).map(drop),
            Self::Snapshot => rig.log.persist(Vec::new()),
        }
    }

    fn apply(self, list: &mut List) {
        match self {
            Self::Truncate(end) => list.truncate(end),
            Self::Reset(at) => {
                *list = List { start: at, end: at, committed: at, ..List::default() }
            }
            Self::DeleteBefore(start) => list.delete_before(start),
            Self::Compact | Self::Snapshot => {}
        }
    }
}

impl Run {
    fn step(&mut self, mut rig: Rig) -> Rig {
        rig.now = rig.now.plus(Duration::from_secs(1));
        match self.rng.u8(..20) {
            0..5 => (0..self.rng.usize(1..25)).for_each(|_| self.append(&rig)),
            5..8 => self.copy(&rig),
            8 => rig.log.begin_epoch(LeaderEpoch(self.epoch() + self.rng.i32(1..4))),
            9 => _ = self.commit(&rig),
            10 => rig = rig.restarted(|_| {}),
            11..16 => {
                let (change, stable) = self.change(&rig);
                change.make(&rig, stable).unwrap();
                self.note(change, &rig);
            }
            _ => rig = self.crash(rig),
        }
        self.list.check(&rig);
        for id in &mut self.producers {
            if self.list.hazy.contains(id) {
                self.serial += 1;
                *id = ProducerId(self.serial);
            }
            self.list.check_producer(&rig, *id);
        }
        rig
    }

    fn epoch(&self) -> i32 {
        self.list.items.last().map_or(0, |last| last.epoch)
    }

    /// Makes up the next batch, and adds it to the list.
    fn invent(&mut self, copied: bool) -> Item {
        let epoch = self.epoch() + i32::from(self.rng.u8(..10) == 0);
        let rng = &mut self.rng;
        let id = self.producers[rng.usize(..3).min(rng.usize(..3))];
        let mut next = self.list.next_of(id).unwrap_or(producer(id.0, 0));
        if rng.u8(..25) == 0 {
            (next.epoch, next.first_sequence) = (next.epoch + 1, 0);
        }
        let marker =
            [Marker::Abort, Marker::Commit].get(rng.usize(..5)).copied().filter(|_| copied);
        let producer = match marker {
            Some(_) => Some(Producer { first_sequence: -1, ..next }),
            None => (rng.u8(..5) > 0).then_some(next),
        };
        let base = self.list.end + if copied && rng.u8(..8) == 0 { rng.i64(1..5) } else { 0 };
        // Some are too large for the journal.
        let size = if rng.u8(..150) == 0 { 70_000 } else { [1, 1, 300, 3000][rng.usize(..4)] };
        self.serial += 1;
        let item = Item {
            base,
            end: base + if marker.is_some() { 1 } else { rng.i64(1..4) },
            epoch,
            producer,
            transactional: producer.is_some() && marker.is_none() && rng.u8(..4) == 0,
            marker,
            key: rng.u8(..12),
            value: format!("{}{}", self.serial, "v".repeat(size)),
            gone: false,
        };
        self.list.end = item.end;
        self.list.items.push(item.clone());
        item
    }

    fn append(&mut self, rig: &Rig) {
        self.invent(false);
        let item = self.list.items.last_mut().unwrap();
        let open_from = |id| rig.log.state.lock().ledger.transactions.open_from(id);
        item.transactional |= item.producer.is_some_and(|it| open_from(it.id).is_some());
        let (built, epoch) = (item.build(rig.now), LeaderEpoch(item.epoch));
        let at = rig.append_cleared(&built, epoch).unwrap();
        assert_eq!((at.base.0, rig.log.latest_epoch()), (item.base, Some(epoch)));
    }

    fn copy(&mut self, rig: &Rig) {
        let mut bytes = Vec::new();
        for _ in 0..self.rng.usize(1..15) {
            let item = self.invent(true);
            let built = item.build(rig.now);
            let mut batch = built.batch();
            batch.header.stamp(Offset(item.base), LeaderEpoch(item.epoch));
            bytes.extend(bytes_of(batch));
        }
        // A fetch may end inside a batch, and the next may bring again what is there.
        for len in [self.rng.usize(..bytes.len()), bytes.len()] {
            rig.log.append_copies(&bytes[..len], &rig.config, rig.now).unwrap();
        }
    }

    /// Raises the high watermark, and gives the last stable offset.
    fn commit(&mut self, rig: &Rig) -> Offset {
        self.list.committed = self.rng.i64(self.list.committed..=self.list.end);
        rig.log.last_stable(Offset(self.list.committed))
    }

    fn change(&mut self, rig: &Rig) -> (Change, Offset) {
        let (stable, List { start, end, .. }) = (self.commit(rig), &self.list);
        let change = match self.rng.u8(..20) {
            0..7 => Change::Truncate((end - self.rng.i64(0..15)).max(0)),
            7..10 => Change::Truncate(self.rng.i64((start - 3).max(0)..end + 3)),
            10 => Change::Reset(self.rng.i64(0..end + 20) * self.rng.i64(0..2)),
            11..13 => Change::DeleteBefore(self.rng.i64(*start..=start.midpoint(*end))),
            13..18 => Change::Compact,
            _ => Change::Snapshot,
        };
        (change, stable)
    }

    fn note(&mut self, change: Change, rig: &Rig) {
        change.apply(&mut self.list);
        if matches!(change, Change::Compact) {
            self.list.learn_compaction(rig);
        }
    }

    fn crash(&mut self, rig: Rig) -> Rig {
        if rig.log.bounds().unwrap().durable == Offset(0) {
            // A new log that keeps only its second file looks like one with the wrong checkpoint.
            rig.await_durable();
        }
        let (change, stable) = self.change(&rig);
        let (before, era) = (rig.log.bounds().unwrap(), rig.log.state.lock().era);
        let (changes, kill, mut rng) = (self.rng.u64(..12), self.rng.u8(..3) == 0, self.rng.fork());
        let stop = |it: &SimDisk| if kill { it.after_kill() } else { it.after_power_cut(&mut rng) };
        let (rig, done) = rig.crashing(changes, stop, |rig| change.make(rig, stable));

        let after = rig.log.bounds().unwrap();
        let cut = rig.log.state.lock().era != era;
        match change {
            Change::Truncate(end) if end >= before.end.0 => {}
            Change::Truncate(_) | Change::Reset(_) if !done && !cut => {}
            Change::DeleteBefore(_) if !done && after.start == before.start => {}
            _ => change.apply(&mut self.list),
        }
        if !cut && after.end.0 < self.list.end {
            assert!(after.end >= before.durable, "{change:?} lost {before:?}, leaving {after:?}");
            self.list.end_at(after.end.0);
        }
        if matches!(change, Change::Compact) {
            self.list.learn_compaction(&rig);
        }
        assert!(after.committed.0 <= self.list.committed);
        self.list.committed = after.committed.0;
        rig
    }
}

#[test]
fn a_log_answers_as_a_list_of_its_batches_would() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let mut rig = Rig::new([2000, 30_000, 1 << 30][rng.usize(..3)]);
        (rig.config.compact, rig.config.min_dirty_ratio) = (seed % 2 == 0, 0.0);
        rig.config.delete_retention = Duration::from_secs(3);
        let producers = [0, 1, 2].map(ProducerId);
        let mut run = Run { rng, list: List::default(), producers, serial: 2 };
        for _ in 0..STEPS {
            rig = run.step(rig);
        }
    }
}
