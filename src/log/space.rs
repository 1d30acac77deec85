//! How much more the logs may take of the disk. Appends count it down between measurements, since
//! the page cache takes hundreds of megabytes in that time.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

pub struct Space {
    allowance: AtomicI64,
    ran_out: AtomicBool,
}

impl Default for Space {
    fn default() -> Self {
        Self { allowance: i64::MAX.into(), ran_out: false.into() }
    }
}

impl Space {
    pub fn allow(&self, bytes: u64) {
        self.allowance.store(bytes.try_into().unwrap_or(i64::MAX), Relaxed);
    }

    pub fn is_low(&self) -> bool {
        self.allowance.load(Relaxed) <= 0
    }

    /// Whether a write has found the disk full since the last call. Only a write can tell of a quota.
    pub fn take_ran_out(&self) -> bool {
        self.ran_out.swap(false, Relaxed)
    }

    pub(super) fn spend(&self, bytes: u64) {
        self.allowance.fetch_sub(bytes as i64, Relaxed);
    }

    pub(super) fn run_out(&self) {
        self.ran_out.store(true, Relaxed);
    }
}
