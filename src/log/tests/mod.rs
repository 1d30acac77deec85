//! The store on a simulated disk.

mod admission;
mod compaction;
mod cutting;
mod ledger;
mod model;
mod reading;
mod recovery;
mod retention;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use fastrand::Rng;
use parking_lot::{Condvar, Mutex};

use super::*;
use crate::config::TopicConfig;
use crate::disk::Disk;
use crate::disk::sim::SimDisk;
use crate::protocol::{Batch, BatchBuilder, Batches, Built, MAX_INFLATED, Marker, Producer};
use crate::types::{Codec, LeaderEpoch, Offset, ProducerId, Timestamp};

const DIR: &str = "/data";
const LOG_DIR: &str = "/data/logs/topic-0";

/// One log, its store and its disk, on a clock that the test moves.
struct Rig {
    disk: SimDisk,
    store: LogStore,
    log: Arc<Log>,
    bell: Arc<Bell>,
    config: TopicConfig,
    now: Timestamp,
}

#[derive(Default)]
struct Bell(Mutex<()>, Condvar);

impl Watcher for Bell {
    fn log_changed(&self) {
        drop(self.0.lock());
        self.1.notify_all();
    }
}

/// A record's offset, key and value.
type Seen = (i64, String, Option<String>);

fn open(disk: &SimDisk) -> Result<LogStore, StoreError> {
    let options = StoreOptions { sync_delay: None, max_open_files: 3 };
    LogStore::open(Arc::new(disk.clone()), DIR.into(), options)
}

fn producer(id: i64, first_sequence: i32) -> Producer {
    Producer { id: ProducerId(id), epoch: 0, first_sequence }
}

fn bytes_of(batch: Batch) -> Vec<u8> {
    [&batch.header.as_bytes()[..], batch.body].concat()
}

impl Rig {
    fn new(segment_bytes: u64) -> Self {
        let config = TopicConfig { segment_bytes, ..TopicConfig::default() };
        Self::on(SimDisk::with_dir(DIR.as_ref()), config, Timestamp(1_000_000))
    }

    fn on(disk: SimDisk, config: TopicConfig, now: Timestamp) -> Self {
        let store = open(&disk).unwrap();
        let (log, bell) = (store.log(LogName("topic-0".into())), Arc::new(Bell::default()));
        log.watch(Arc::downgrade(&bell) as Weak<dyn Watcher>);
        Self { disk, store, log, bell, config, now }
    }

    /// Stops cleanly, lets `meddle` at the disk, and starts again.
    fn restarted(self, meddle: impl FnOnce(&SimDisk)) -> Self {
        self.store.close().unwrap();
        self.after_power_cut(0, meddle)
    }

    fn after_power_cut(self, seed: u64, meddle: impl FnOnce(&SimDisk)) -> Self {
        let disk = self.disk.after_power_cut(&mut Rng::with_seed(seed));
        meddle(&disk);
        Self::on(disk, self.config.clone(), self.now)
    }

    /// Runs `work` until the disk has made so many changes, and starts again on what `stop` leaves
    /// of it. Says whether the work reported success.
    fn crashing(
        self,
        changes: u64,
        stop: impl FnOnce(&SimDisk) -> SimDisk,
        work: impl FnOnce(&Self) -> Result<(), LogError> + Send,
    ) -> (Self, bool) {
        self.disk.cut_power_after(changes);
        let (disk, done) = std::thread::scope(|scope| {
            let worker = scope.spawn(|| work(&self));
            while !worker.is_finished() && !self.disk.is_off() {
                std::thread::yield_now();
            }
            let disk = stop(&self.disk);
            // The journal would wait for the disk for ever.
            self.log.store.inbox.stop();
            (disk, worker.join().unwrap().is_ok())
        });
        (Self::on(disk, self.config.clone(), self.now), done)
    }

    fn append(&self, built: &Built) -> Appended {
        self.append_cleared(built, LeaderEpoch(0)).unwrap()
    }

    /// As if a coordinator had just vouched for it.
    fn append_cleared(&self, built: &Built, epoch: LeaderEpoch) -> Result<Appended, LogError> {
        let pass = Pass { since: self.end(), coordinator: LeaderEpoch(0), fresh_epoch: false };
        self.log.append(built.batch(), Some(pass), epoch, &self.config, self.now)
    }

    /// Appends one batch. An empty value is a tombstone.
    fn write_with(
        &self,
        mut builder: BatchBuilder,
        codec: Codec,
        records: &[(&str, &str)],
    ) -> Appended {
        for (key, value) in records {
            builder.push(Some(key.as_bytes()), Some(value.as_bytes()).filter(|it| !it.is_empty()));
        }
        self.append(&builder.finish(codec))
    }

    fn write(&self, records: &[(&str, &str)]) -> Appended {
        self.write_with(BatchBuilder::new(self.now), Codec::None, records)
    }

    /// Appends `count` batches of one record with a value of `size` bytes.
    fn fill(&self, count: usize, size: usize) {
        (0..count).for_each(|_| _ = self.write(&[("k", &"v".repeat(size))]));
        self.await_durable();
    }

    fn write_in_transaction(&self, id: i64, sequence: i32, records: &[(&str, &str)]) {
        let builder = BatchBuilder::new(self.now).by(producer(id, sequence)).transactional();
        self.write_with(builder, Codec::None, records);
    }

    fn end_transaction(&self, id: i64, marker: Marker) {
        let built = BatchBuilder::new(self.now)
            .by(producer(id, -1))
            .marking(marker, LeaderEpoch(0))
            .finish(Codec::None);
        self.copy_at(self.end().0, &built).unwrap();
    }

    fn copy_at(&self, offset: i64, built: &Built) -> Result<(), LogError> {
        let mut batch = built.batch();
        batch.header.stamp(Offset(offset), LeaderEpoch(0));
        self.log.append_copies(&bytes_of(batch), &self.config, self.now)
    }

    fn one_record(&self) -> Built {
        let mut builder = BatchBuilder::new(self.now);
        builder.push(Some(b"k"), Some(b"v"));
        builder.finish(Codec::None)
    }

    fn copy_in_epoch(&self, offset: i64, epoch: i32) {
        let built = self.one_record();
        let mut batch = built.batch();
        batch.header.stamp(Offset(offset), LeaderEpoch(epoch));
        self.log.append_copies(&bytes_of(batch), &self.config, self.now).unwrap();
    }

    /// Sends one record as an idempotent producer, and gives its offset.
    fn send(&self, id: i64, sequence: i32) -> Result<i64, SequenceError> {
        let mut builder = BatchBuilder::new(self.now).by(producer(id, sequence));
        builder.push(Some(b"k"), Some(b"v"));
        let built = builder.finish(Codec::None);
        match self.log.append(built.batch(), None, LeaderEpoch(0), &self.config, self.now) {
            Err(LogError::Sequence(error)) => Err(error),
            other => Ok(other.unwrap().base.0),
        }
    }

    fn truncate(&self, end: i64) {
        self.log.truncate(Offset(end)).unwrap();
    }

    fn end(&self) -> Offset {
        self.log.bounds().unwrap().end
    }

    fn await_durable(&self) {
        let behind = |_: &mut ()| self.log.bounds().is_ok_and(|it| it.durable < it.end);
        self.bell.1.wait_while(&mut self.bell.0.lock(), behind);
    }

    /// Every record but the markers.
    fn records(&self) -> Result<Vec<Seen>, LogError> {
        let (mut seen, start) = (Vec::new(), self.log.bounds()?.start);
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        self.log.scan::<()>(start, |batch| {
            for record in batch.records(&mut Vec::new(), MAX_INFLATED)? {
                let record = record?;
                if record.offset >= start && !batch.header.is_control() {
                    seen.push((record.offset.0, text(record.key.unwrap()), record.value.map(text)));
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(seen)
    }

    fn offsets(&self) -> Vec<i64> {
        self.records().unwrap().into_iter().map(|(offset, ..)| offset).collect()
    }

    fn files(&self) -> Vec<String> {
        self.disk.list(LOG_DIR.as_ref()).unwrap()
    }
}

fn wanted(from: i64, to: i64, max_bytes: u64) -> Wanted {
    Wanted {
        from: Offset(from),
        to: Offset(to),
        max_bytes,
        at_least_one: true,
        list_aborted: true,
        may_copy: true,
    }
}

/// The base offset of each batch in a slice, every one of which must be whole and sound.
fn bases(slice: &Slice) -> Vec<i64> {
    let bytes = match &slice.payload {
        Payload::Copied(bytes) => bytes.to_vec(),
        Payload::InFile { file, position, len } => {
            let mut bytes = vec![0; *len as usize];
            file.open().unwrap().read_at(&mut bytes, *position).unwrap();
            bytes
        }
    };
    let batches: Vec<_> = Batches(&bytes).map(Result::unwrap).collect();
    assert_eq!(batches.iter().map(|it| it.header.size()).sum::<usize>(), bytes.len());
    batches.iter().for_each(|batch| batch.verify().unwrap());
    batches.iter().map(|batch| batch.header.base_offset().0).collect()
}

fn segment_path(base: i64, extension: &str) -> PathBuf {
    Path::new(LOG_DIR).join(format!("{base:020}.{extension}"))
}

fn flip_bit(disk: &SimDisk, path: &Path, position: u64) {
    let (file, mut byte) = (disk.open(path, false).unwrap(), [0]);
    file.read_at(&mut byte, position).unwrap();
    file.write_at(&[byte[0] ^ 1], &[], position).unwrap();
    file.sync().unwrap();
}
