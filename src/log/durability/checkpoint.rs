//! The checkpoint file: every log's snapshot, and where in the journal to go on from.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::journal::Generation;
use super::snapshot::Snapshot;
use crate::disk::Disk;
use crate::log::error::{Damage, LogError, StoreError};
use crate::log::state::LogName;
use crate::log::store::Shared;

/// The version of this file, and of the journal, snapshots and indexes that it leads to.
const FORMAT: u32 = 1;

/// A disk finishes several syncs at once in little more than the time of one.
const SYNCING_THREADS: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub generation: Generation,
    pub logs: Vec<(LogName, Snapshot)>,
}

pub fn path(dir: &Path) -> PathBuf {
    dir.join("checkpoint")
}

pub fn read(disk: &(dyn Disk + 'static), dir: &Path) -> Result<Option<Checkpoint>, StoreError> {
    let file = path(dir);
    let Some(bytes) = disk.read(&file)? else { return Ok(None) };
    let damage = || Damage::at(&file, 0, "it does not match its checksum");
    let (mut header, body) = bytes.split_at_checked(8).ok_or_else(damage)?;
    match (header.get_u32(), header.get_u32()) {
        (found, _) if found > FORMAT => Err(StoreError::Newer { file, found }),
        (FORMAT, checksum) if checksum == crc32c::crc32c(body) => {
            Ok(Some(postcard::from_bytes(body).map_err(|_| damage())?))
        }
        _ => Err(damage().into()),
    }
}

/// Syncs every log that has changed. Afterwards recovery needs no generation before `generation`.
pub fn write(store: &Shared, generation: Generation) -> Result<(), LogError> {
    let checkpoint = Checkpoint { generation, logs: snapshots(store)? };
    let body = postcard::to_stdvec(&checkpoint).expect("a vector takes any checkpoint");
    let mut bytes = Vec::with_capacity(8 + body.len());
    bytes.put_u32(FORMAT);
    bytes.put_u32(crc32c::crc32c(&body));
    bytes.put_slice(&body);
    store.disk.replace(&path(&store.dir), &bytes).inspect_err(|error| store.disk_failed(error))?;
    metrics::counter!("sluicegate_storage_checkpoints_total").increment(1);
    Ok(())
}

fn snapshots(store: &Shared) -> Result<Vec<(LogName, Snapshot)>, LogError> {
    let logs = store.all_logs();
    let next = AtomicUsize::new(0);
    let work = || {
        let mut taken = Vec::new();
        while let Some(log) = logs.get(next.fetch_add(1, Relaxed)) {
            taken.extend(log.take_snapshot()?.map(|snapshot| (log.name.clone(), snapshot)));
        }
        Ok::<_, LogError>(taken)
    };
    let changed = logs.iter().filter(|log| log.state.lock().progress.changed).count();
    std::thread::scope(|scope| {
        // A thread that cannot be started leaves its share to the others.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..changed.min(SYNCING_THREADS)).filter_map(spawn).collect();
        let mut taken = work()?;
        for helper in helpers {
            taken.extend(helper.join().expect("a panic stops the process")?);
        }
        Ok(taken)
    })
}
