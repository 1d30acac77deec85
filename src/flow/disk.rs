//! Stops records before the disk is full, and makes room when it fills anyway.
//!
//! Freeing space takes space: retention and deletion are journalled before a file goes. So a file
//! is kept in reserve, and given up when the disk is full. No records are taken until it is back.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use rustix::fs::{FallocateFlags, fallocate, statvfs};

use crate::disk::{if_present, is_for_want_of_room};
use crate::log::{LogStore, Space};
use crate::types::{Seldom, blocking};

const PERIOD: Duration = Duration::from_millis(250);

/// With less free than this, the disk counts as full.
const MARGIN: u64 = 512 << 10;

pub struct Reserve {
    dir: PathBuf,
    min_free: u64,
    is_held: bool,
    was_low: bool,
    warning: Seldom,
}

impl Reserve {
    /// On a disk that is nearly full, it gives up the file of an earlier run to make room for recovery.
    pub fn new(dir: &Path, min_free: u64) -> io::Result<Self> {
        let reserve = Self {
            dir: dir.into(),
            min_free,
            is_held: false,
            was_low: false,
            warning: Seldom::default(),
        };
        let (free, size) = reserve.survey()?;
        if free < size + 4 * MARGIN {
            if_present(fs::remove_file(reserve.path()))?;
        }
        Ok(reserve)
    }

    /// Measures once. The future that it gives goes on doing so.
    pub async fn keep(self, store: Arc<LogStore>) -> impl Future<Output = ()> {
        let measure = move |mut reserve: Self| {
            let store = store.clone();
            blocking(move || {
                if let Err(error) = reserve.measure(store.space())
                    && reserve.warning.is_due()
                {
                    tracing::warn!("cannot look after the disk's free space: {error}");
                }
                reserve
            })
        };
        let mut reserve = measure(self).await;
        async move {
            loop {
                tokio::time::sleep(PERIOD).await;
                reserve = measure(reserve).await;
            }
        }
    }

    fn measure(&mut self, space: &Space) -> io::Result<()> {
        let (free, size) = self.survey()?;
        if space.take_ran_out() || free < MARGIN {
            self.is_held = false;
            space.allow(0);
            if_present(fs::remove_file(self.path()))?;
        } else if !self.is_held && free >= size + 4 * MARGIN {
            self.is_held = self.take(size)?;
        }
        let (free, _) = self.survey()?;
        space.allow(if self.is_held { free.saturating_sub(self.min_free) } else { 0 });
        metrics::gauge!("sluicegate_storage_free_bytes").set(free as f64);
        let (is_low, free) = (space.is_low(), ByteSize(free));
        match (std::mem::replace(&mut self.was_low, is_low), is_low) {
            (false, true) => tracing::warn!(
                "the disk has {free} free, so no records are taken until it has more"
            ),
            (true, false) => {
                tracing::info!("the disk has {free} free, and records are taken again")
            }
            _ => {}
        }
        Ok(())
    }

    /// The free bytes, and the size that the reserve should have.
    fn survey(&self) -> io::Result<(u64, u64)> {
        let disk = statvfs(&self.dir)?;
        Ok((
            disk.f_bavail * disk.f_frsize,
            (disk.f_blocks * disk.f_frsize / 32).clamp(1 << 20, 32 << 20),
        ))
    }

    /// Says whether there was room. It asks for more than it keeps, since a quota shows in no other way.
    fn take(&self, size: u64) -> io::Result<bool> {
        let taken = fs::File::create(self.path()).and_then(|file| {
            fallocate(&file, FallocateFlags::empty(), 0, size + 2 * MARGIN)?;
            file.set_len(size)
        });
        match taken {
            Err(error) if is_for_want_of_room(error.kind()) => {
                if_present(fs::remove_file(self.path())).map(|_| false)
            }
            Err(error) => {
                tracing::warn!("no disk space is kept in reserve: {error}");
                Ok(true)
            }
            Ok(()) => Ok(true),
        }
    }

    fn path(&self) -> PathBuf {
        self.dir.join("reserve")
    }
}
