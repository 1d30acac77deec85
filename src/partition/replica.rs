//! One partition on this instance: it follows the metadata and its log, and wakes those who wait.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};

use super::error::PartitionError;
use super::owner::Owner;
use crate::config::SyncMode;
use crate::log::{Log, LogError, Watcher};
use crate::metadata::{Placement, Topic};
use crate::types::{InstanceId, LeaderEpoch, Offset, PartitionIndex};

pub struct Partition {
    pub(super) index: PartitionIndex,
    pub(super) log: Arc<Log>,
    pub(super) sync: SyncMode,
    here: InstanceId,
    /// Read for the length of an append, so that no batch is written under an epoch that has ended.
    pub(super) role: RwLock<Role>,
    standing: Mutex<Standing>,
    ownership: watch::Sender<Option<LeaderEpoch>>,
    /// Told whenever the standing changes.
    pub(super) changed: Notify,
}

pub(super) struct Role {
    pub topic: Arc<Topic>,
    /// Set while this instance is the owner.
    pub epoch: Option<LeaderEpoch>,
}

#[derive(Default)]
struct Standing {
    owner: Option<Owner>,
    marks: Marks,
    fault: Option<LogError>,
    /// Fetches to wake at the next change.
    waiting: Vec<Weak<Notify>>,
}

/// The offsets that bound what may be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub start: Offset,
    pub last_stable: Offset,
    pub high_watermark: Offset,
}

impl Partition {
    pub(super) fn new(
        topic: &Arc<Topic>,
        index: PartitionIndex,
        log: Arc<Log>,
        here: InstanceId,
        sync: SyncMode,
    ) -> Arc<Self> {
        let partition = Arc::new(Self {
            index,
            log,
            sync,
            here,
            role: RwLock::new(Role { topic: topic.clone(), epoch: None }),
            standing: Mutex::default(),
            ownership: watch::Sender::new(None),
            changed: Notify::new(),
        });
        partition.log.watch(Arc::<Self>::downgrade(&partition));
        partition
    }

    pub fn index(&self) -> PartitionIndex {
        self.index
    }

    pub fn topic(&self) -> Arc<Topic> {
        self.role.read().topic.clone()
    }

    /// The owner epoch while this instance is the owner.
    pub fn ownership(&self) -> watch::Receiver<Option<LeaderEpoch>> {
        self.ownership.subscribe()
    }

    /// The bytes that it takes on disk.
    pub fn size(&self) -> u64 {
        self.log.size()
    }

    /// Whether damage has stopped its log.
    pub fn is_offline(&self) -> bool {
        self.standing.lock().fault.is_some()
    }

    /// Fails unless this instance is the owner, under `epoch` if one is given (KIP-320).
    pub fn marks(&self, epoch: Option<LeaderEpoch>) -> Result<Marks, PartitionError> {
        self.standing.lock().marks(epoch)
    }

    /// Gives the marks, and has `waiter` told when they next change.
    pub fn marks_and_wake(
        &self,
        epoch: Option<LeaderEpoch>,
        waiter: &Arc<Notify>,
    ) -> Result<Marks, PartitionError> {
        let mut standing = self.standing.lock();
        let waiting = &mut standing.waiting;
        if waiting.len() == waiting.capacity() {
            // On a quiet partition nothing else clears out the fetches that gave up or came again.
            waiting.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(waiter));
            waiting.reserve(waiting.len());
        }
        waiting.push(Arc::downgrade(waiter));
        standing.marks(epoch)
    }

    /// Takes on the topic as it is now. Without a placement the partition has been deleted.
    pub(super) fn follow(&self, topic: &Arc<Topic>, placement: Option<&Placement>) {
        let owned = placement.filter(|placement| placement.owner == self.here);
        let epoch = owned.map(|placement| placement.epoch);
        let mut role = self.role.write();
        role.topic = topic.clone();
        if std::mem::replace(&mut role.epoch, epoch) == epoch {
            return;
        }
        // A mirror's history comes from its primary's batches alone.
        if let Some(epoch) = epoch.filter(|_| topic.mirror.is_none()) {
            self.log.begin_epoch(epoch);
        }
        let mut standing = self.standing.lock();
        let committed = standing.marks.high_watermark;
        standing.owner = owned.map(|it| Owner::elected(it.epoch, &it.in_sync, committed));
        drop((standing, role));
        self.refresh();
        self.ownership.send_replace(epoch);
    }

    /// Works the marks out again from the log, and wakes those who wait.
    pub(super) fn refresh(&self) {
        let mut standing = self.standing.lock();
        match (self.log.bounds(), &mut standing.owner) {
            (Err(fault), _) => standing.fault = Some(fault),
            (Ok(_), None) => {}
            (Ok(bounds), Some(owner)) => {
                let held = if self.sync == SyncMode::Always { bounds.durable } else { bounds.end };
                let high_watermark = owner.on_replica_end(self.here, held.max(bounds.start));
                let last_stable = self.log.last_stable(high_watermark);
                standing.marks = Marks { start: bounds.start, last_stable, high_watermark };
            }
        }
        let waiting = std::mem::take(&mut standing.waiting);
        drop(standing);
        self.changed.notify_waiters();
        waiting.iter().filter_map(Weak::upgrade).for_each(|waiter| waiter.notify_one());
    }
}

impl Watcher for Partition {
    fn log_changed(&self) {
        self.refresh();
    }
}

impl Standing {
    fn marks(&self, epoch: Option<LeaderEpoch>) -> Result<Marks, PartitionError> {
        let current = self.owner.as_ref().ok_or(PartitionError::NotOwner)?.epoch();
        match (epoch, &self.fault) {
            (_, Some(fault)) => Err(fault.clone().into()),
            (Some(epoch), _) if epoch < current => Err(PartitionError::StaleEpoch),
            (Some(epoch), _) if epoch > current => Err(PartitionError::UnknownEpoch),
            _ => Ok(self.marks),
        }
    }
}
