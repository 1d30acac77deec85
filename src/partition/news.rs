//! Tells one follower's connection which partitions to look at, so that it never scans them all.

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::types::PartitionKey;

/// A partition tells it once for each time that it is asked to, which bounds it.
#[derive(Default)]
pub struct News {
    changed: Mutex<Vec<PartitionKey>>,
    told: Notify,
}

impl News {
    pub(super) fn tell(&self, key: PartitionKey) {
        let mut changed = self.changed.lock();
        changed.push(key);
        if changed.len() == 1 {
            self.told.notify_one();
        }
    }

    pub fn take(&self) -> Vec<PartitionKey> {
        std::mem::take(&mut self.changed.lock())
    }

    /// It may also return when there is nothing to take.
    pub async fn wait(&self) {
        self.told.notified().await;
    }
}
