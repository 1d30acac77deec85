//! One partition on this instance: it follows the metadata and its log, and wakes those who wait.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard, RwLock};
use tokio::sync::{Notify, watch};

use super::error::PartitionError;
use super::news::News;
use super::replica::{Duty, Replica};
use crate::config::SyncMode;
use crate::log::{Log, LogError, Watcher};
use crate::metadata::{Placement, Topic};
use crate::types::{InstanceId, LeaderEpoch, Offset, PartitionIndex, PartitionKey};

pub struct Partition {
    pub(super) key: PartitionKey,
    pub(super) log: Arc<Log>,
    pub(super) sync: SyncMode,
    pub(super) here: InstanceId,
    /// Read for the length of an append, so that no batch is written under an epoch that has ended.
    /// Never taken while `standing` is held.
    pub(super) role: RwLock<Role>,
    pub(super) standing: Mutex<Standing>,
    ownership: watch::Sender<Option<LeaderEpoch>>,
    /// Told whenever the standing or the log changes.
    pub(super) changed: Notify,
}

pub(super) struct Role {
    pub topic: Arc<Topic>,
    pub deleted: bool,
    /// Set while this instance is the owner.
    pub epoch: Option<LeaderEpoch>,
    /// While the log is being cut, the partition is idle whatever its placement.
    pub under_repair: bool,
}

pub(super) struct Standing {
    pub replica: Replica,
    pub marks: Marks,
    pub fault: Option<LogError>,
    /// Consumers' fetches to wake when the marks or the duty next change.
    waiting: Vec<Weak<Notify>>,
    /// Followers' connections to tell of that, and of the next append.
    pub followers: Vec<Weak<News>>,
}

/// The offsets that bound what may be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub start: Offset,
    pub last_stable: Offset,
    pub high_watermark: Offset,
}

/// Which replica a consumer will read from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Owner,
    /// An in-sync follower will do (KIP-392).
    InSync,
}

impl Partition {
    pub(super) fn new(
        topic: &Arc<Topic>,
        index: PartitionIndex,
        log: Arc<Log>,
        here: InstanceId,
        sync: SyncMode,
    ) -> Arc<Self> {
        let role = Role { topic: topic.clone(), deleted: false, epoch: None, under_repair: false };
        let partition = Arc::new(Self {
            key: PartitionKey { topic: topic.id, index },
            log,
            sync,
            here,
            role: RwLock::new(role),
            standing: Mutex::new(Standing {
                replica: Replica::new(here, sync),
                marks: Marks::default(),
                fault: None,
                waiting: Vec::new(),
                followers: Vec::new(),
            }),
            ownership: watch::Sender::new(None),
            changed: Notify::new(),
        });
        partition.log.watch(Arc::<Self>::downgrade(&partition));
        partition.change_role(|_| {});
        partition
    }

    pub fn key(&self) -> PartitionKey {
        self.key
    }

    pub fn index(&self) -> PartitionIndex {
        self.key.index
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
        self.standing.lock().marks(epoch, Source::Owner)
    }

    /// Gives the marks, and has `waiter` told when they next change.
    pub fn marks_and_wake(
        &self,
        epoch: Option<LeaderEpoch>,
        source: Source,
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
        standing.marks(epoch, source)
    }

    /// Takes on the topic as it is now.
    pub(super) fn follow(&self, topic: &Arc<Topic>) {
        let (old, index) = (self.topic(), self.index());
        if old.placement(index) == topic.placement(index) && old.config == topic.config {
            self.role.write().topic = topic.clone();
        } else {
            self.change_role(|role| role.topic = topic.clone());
        }
    }

    /// Changes the role, and takes the duty that follows from it.
    pub(super) fn change_role(&self, change: impl FnOnce(&mut Role)) {
        let mut role = self.role.write();
        change(&mut role);
        let mut standing = self.standing.lock();
        let end = self.log.bounds().map_or(Offset(0), |bounds| bounds.end);
        match role.placement(self.index()).filter(|_| !role.under_repair) {
            Some(placement) => standing.replica.on_placement(placement, &role.topic.config, end),
            None => standing.replica.duty = Duty::Idle,
        }
        let epoch = standing.replica.owner().map(|owner| owner.epoch);
        // A mirror's history comes from its primary's batches alone.
        if let Some(epoch) = epoch.filter(|_| role.topic.mirror().is_none()) {
            self.log.begin_epoch(epoch);
        }
        role.epoch = epoch;
        self.publish(standing, true);
        self.ownership.send_if_modified(|owned| std::mem::replace(owned, epoch) != epoch);
    }

    pub(super) fn refresh(&self) {
        self.publish(self.standing.lock(), false);
    }

    /// Works the marks out again from the log, and wakes those for whom that is news.
    pub(super) fn publish(&self, mut standing: MutexGuard<Standing>, mut is_news: bool) {
        let bounds = self.log.bounds();
        if let Ok(bounds) = bounds {
            standing.replica.on_log(bounds);
            let high_watermark = standing.replica.high_watermark();
            let last_stable = self.log.last_stable(high_watermark);
            let marks = Marks { start: bounds.start, last_stable, high_watermark };
            is_news |= std::mem::replace(&mut standing.marks, marks) != marks;
        }
        standing.fault = bounds.err();
        let mut waiting = Vec::new();
        if is_news || standing.fault.is_some() {
            waiting = std::mem::take(&mut standing.waiting);
            standing.tell_followers(self.key);
        }
        drop(standing);
        self.changed.notify_waiters();
        waiting.iter().filter_map(Weak::upgrade).for_each(|waiter| waiter.notify_one());
    }

    /// Waits until `find` finds something, looking again after each change.
    pub(super) async fn until<T>(&self, find: impl Fn() -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = find() {
                return found;
            }
            changed.await;
        }
    }
}

impl std::fmt::Display for Partition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.topic().name, self.index())
    }
}

impl Watcher for Partition {
    fn log_changed(&self) {
        self.refresh();
    }
}

impl Role {
    pub fn placement(&self, index: PartitionIndex) -> Option<&Placement> {
        self.topic.placement(index).filter(|_| !self.deleted)
    }

    pub fn is_replica(&self, index: PartitionIndex, id: InstanceId) -> bool {
        self.placement(index).is_some_and(|placement| placement.replicas.contains(&id))
    }
}

impl Standing {
    pub fn marks(
        &self,
        epoch: Option<LeaderEpoch>,
        source: Source,
    ) -> Result<Marks, PartitionError> {
        let current = match self.replica.duty {
            Duty::Own(ref owner) => owner.epoch,
            Duty::Follow { epoch, in_sync: true } if source == Source::InSync => epoch,
            _ => return Err(PartitionError::NotOwner),
        };
        match (epoch, &self.fault) {
            (_, Some(fault)) => Err(fault.clone().into()),
            (Some(epoch), _) if epoch < current => Err(PartitionError::StaleEpoch),
            (Some(epoch), _) if epoch > current => Err(PartitionError::UnknownEpoch),
            _ => Ok(self.marks),
        }
    }

    pub fn tell_followers(&mut self, key: PartitionKey) {
        self.followers.drain(..).filter_map(|it| it.upgrade()).for_each(|news| news.tell(key));
    }
}
