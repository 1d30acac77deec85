//! A data directory whose files have changed: segments, indexes, the journal and the checkpoint.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use crate::config::TopicConfig;
use crate::disk::{Disk, DraftDisk};
use crate::log::{LogName, LogStore, Met, StoreOptions, Wanted};
use crate::protocol::{Batch, BatchBuilder, Batches};
use crate::types::{Codec, LeaderEpoch, Offset, Timestamp};

const DIR: &str = "/nowhere";
const LOG_DIR: &str = "/nowhere/logs/t-0";
const BATCHES: i64 = 24;

/// This many lie before the checkpoint. The others' offsets are vouched for only by their order.
const CHECKPOINTED: i64 = 20;

static FILES: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
    let disk = blank();
    let config = TopicConfig { segment_bytes: 50_000, ..TopicConfig::default() };
    let append = |store: &LogStore, offset| {
        let (log, bytes) = (store.log(name()), batch_at(offset));
        log.append(Batch::parse(&bytes).unwrap(), None, LeaderEpoch(0), &config, Timestamp(offset))
            .unwrap();
        while log.bounds().unwrap().durable <= Offset(offset) {
            std::thread::yield_now();
        }
    };
    let store = open(&disk).unwrap();
    (0..CHECKPOINTED).for_each(|offset| append(&store, offset));
    store.close().unwrap();
    let store = open(&disk).unwrap();
    (CHECKPOINTED..BATCHES).for_each(|offset| append(&store, offset));
    drop(store);
    let paths = [DIR, LOG_DIR].into_iter().flat_map(|dir| {
        disk.list(dir.as_ref()).unwrap().into_iter().map(move |it| Path::new(dir).join(it))
    });
    // The journal grows by zeros, which would take most of the harm and of the time.
    let trimmed = |mut bytes: Vec<u8>| {
        bytes.truncate(64 << 10);
        bytes
    };
    paths.filter_map(|path| Some((path.clone(), trimmed(disk.read(&path).unwrap()?)))).collect()
});

fn blank() -> Arc<dyn Disk> {
    let disk = Arc::new(DraftDisk::default());
    disk.create_dir(DIR.as_ref()).unwrap();
    disk
}

fn open(disk: &Arc<dyn Disk>) -> Option<LogStore> {
    LogStore::open(disk.clone(), DIR.into(), StoreOptions { sync_delay: None, max_open_files: 8 })
        .ok()
}

fn name() -> LogName {
    LogName("t-0".into())
}

fn batch_at(offset: i64) -> Vec<u8> {
    let mut builder = BatchBuilder::new(Timestamp(offset));
    builder.push(None, Some(&[offset as u8; 6000]));
    builder.finish(Codec::None).encode(None)
}

fn check(batch: &Batch) {
    let offset = batch.header.base_offset().0;
    assert!(
        batch.body == Batch::parse(&batch_at(offset)).unwrap().body,
        "offset {offset} has changed"
    );
}

pub fn harms() -> Vec<Vec<u8>> {
    // A changed offset: in a block that has other damage too, and in a segment that has lost its index.
    let found = [
        b"\xf7\xff\x94\xa6\xa6\xa6\xa6\xa6\x01\x01".to_vec(),
        b"\x06\x04\x00\x07\x0d\xef\x78\xfe\x00\x00\x0b\x06\x00\x28\x00".to_vec(),
    ];
    (0..FILES.len() as u8)
        .flat_map(|file| [0, 1, 2].map(|kind| vec![file, kind, 0, 40, 1]))
        .chain(found)
        .collect()
}

/// Harms of five bytes each: the file, the kind, the position and a byte. However the directory is
/// then read, it gives an error or the batches that were written.
pub fn open_harmed(input: &[u8]) {
    let (disk, mut files) =
        (blank(), Vec::from_iter(FILES.iter().map(|(path, bytes)| (path, Some(bytes.clone())))));
    for &[file, kind, high, low, byte] in input.as_chunks().0.iter().take(16) {
        let contents = &mut files[usize::from(file) % FILES.len()].1;
        let Some(bytes) = contents.as_mut().filter(|it| !it.is_empty()) else { continue };
        let position = usize::from(u16::from_be_bytes([high, low])) % bytes.len();
        match kind % 8 {
            0 => *contents = None,
            1 => bytes.truncate(position),
            2 => bytes.extend_from_within(position..bytes.len().min(position + (64 << 10))),
            _ => bytes[position] ^= byte,
        }
    }
    ["/nowhere/logs", LOG_DIR].iter().for_each(|dir| disk.create_dir(dir.as_ref()).unwrap());
    for (path, bytes) in files.iter().filter_map(|(path, bytes)| Some((path, bytes.as_ref()?))) {
        disk.open(path, true).unwrap().write_at(bytes, &[], 0).unwrap();
    }

    let Some(store) = open(&disk) else { return };
    let log = store.log(name());
    let surveyed = log.survey(Offset(0), |met| {
        if let Met::Batch(batch) = met {
            check(batch);
        }
        ControlFlow::Continue(())
    });
    surveyed.unwrap();
    if let Ok(bounds) = log.bounds() {
        assert!(bounds.end >= Offset(CHECKPOINTED), "records are gone, and the log serves");
    }
    for offset in (0..BATCHES).step_by(5) {
        let (from, to) = (Offset(offset), Offset(BATCHES));
        let wanted = Wanted {
            from,
            to,
            max_bytes: 30_000,
            at_least_one: true,
            list_aborted: true,
            may_copy: true,
        };
        if let Ok(bytes) = log.read(wanted).and_then(|it| it.payload.load()) {
            Batches(&bytes).for_each(|batch| check(&batch.unwrap()));
        }
        if let Ok(Some(found)) = log.find_time(Timestamp(offset)) {
            assert_eq!(found.offset, from);
        }
    }
}
