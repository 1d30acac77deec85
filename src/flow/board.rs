//! Where the subscribers stand that a queue rule picks, as this instance last heard.
//!
//! Each shard of the group coordinator posts a sheet of its groups' commits, which other instances
//! copy. A sheet stands until a newer one replaces it, so queues hold while a coordinator moves.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use dashmap::DashMap;
use dashmap::mapref::one::RefMut;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::queue::{Queue, Queues, Subscriber};
use crate::config::{QueueRule, Subscribers};
use crate::coordinator::{Attendant, Tenure};
use crate::group::Groups;
use crate::metadata::Metadata;
use crate::types::{FORWARD_IDS, LeaderEpoch, PartitionIndex, PartitionKey};

/// A shard posts under its index, and a forward under a number from here.
const FIRST_POSTING: u64 = 1 << 32;

/// A shard whose sheet takes longer to make spends a tenth of its time on that.
const QUICK: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Board {
    queues: DashMap<PartitionKey, Queues>,
    /// Taken before any of `queues`.
    sheets: Mutex<HashMap<PartitionIndex, Arc<Sheet>>>,
    postings: AtomicU64,
    posted: Notify,
}

#[derive(Serialize, Deserialize)]
pub struct Sheet {
    pub shard: PartitionIndex,
    /// The coordinator's epoch, and how many sheets came before it in that.
    pub edition: Edition,
    queues: HashMap<PartitionKey, Vec<Queue>>,
}

pub type Edition = (LeaderEpoch, u64);

/// A forward's queues on one partition, for as long as this lives.
pub struct Posting {
    board: Arc<Board>,
    key: PartitionKey,
    number: u64,
}

impl Board {
    pub fn posting(self: &Arc<Self>, key: PartitionKey) -> Posting {
        Posting {
            board: self.clone(),
            key,
            number: FIRST_POSTING + self.postings.fetch_add(1, Relaxed),
        }
    }

    /// None if the partition has no queue.
    pub(super) fn lock(&self, key: PartitionKey) -> Option<RefMut<'_, PartitionKey, Queues>> {
        self.queues.contains_key(&key).then(|| self.queues.get_mut(&key))?
    }

    pub(super) fn partitions(&self) -> Vec<PartitionKey> {
        self.queues.iter().map(|it| *it.key()).collect()
    }

    pub(super) fn sheets(&self) -> Vec<Arc<Sheet>> {
        self.sheets.lock().values().cloned().collect()
    }

    /// Returns once this many shards have been heard of.
    pub async fn await_sheets(&self, count: usize) {
        loop {
            let posted = self.posted.notified();
            if self.sheets.lock().len() >= count {
                return;
            }
            posted.await;
        }
    }

    pub(super) fn copy(&self, sheet: Arc<Sheet>) {
        let mut sheets = self.sheets.lock();
        let old = sheets.get(&sheet.shard);
        if old.is_some_and(|old| old.edition >= sheet.edition) {
            return;
        }
        let (poster, before) = (sheet.shard.0 as u64, old.map(|it| &it.queues));
        for key in
            before.iter().flat_map(|it| it.keys()).filter(|it| !sheet.queues.contains_key(it))
        {
            self.post(*key, poster, Vec::new());
        }
        for (key, queues) in &sheet.queues {
            if before.and_then(|it| it.get(key)) != Some(queues) {
                self.post(*key, poster, queues.clone());
            }
        }
        sheets.insert(sheet.shard, sheet);
        self.posted.notify_waiters();
    }

    fn post(&self, key: PartitionKey, poster: u64, queues: Vec<Queue>) {
        self.queues.entry(key).or_default().replace(poster, queues);
        self.queues.remove_if(&key, |_, it| it.all.is_empty());
    }

    /// Keeps the sheet of each shard that this instance coordinates.
    pub fn attendant(self: &Arc<Self>, metadata: &Arc<Metadata>) -> Attendant<Groups> {
        let (board, metadata) = (self.clone(), metadata.clone());
        Arc::new(move |tenure| Box::pin(board.clone().attend(tenure, metadata.clone())))
    }

    async fn attend(self: Arc<Self>, tenure: Tenure<Groups>, metadata: Arc<Metadata>) {
        loop {
            let (rules, began) = (metadata.image().rules(), Instant::now());
            let Some((queues, _)) = tenure.run(|groups, _| queues_of(groups, &rules.queues)) else {
                return;
            };
            let last = self.sheets.lock().get(&tenure.index).cloned();
            let last = last.filter(|it| it.edition.0 == tenure.epoch);
            if last.as_ref().is_none_or(|it| it.queues != queues) {
                let edition = (tenure.epoch, last.map_or(0, |it| it.edition.1 + 1));
                self.copy(Arc::new(Sheet { shard: tenure.index, edition, queues }));
            }
            if began.elapsed() > QUICK {
                tokio::time::sleep(9 * began.elapsed()).await;
            }
            let picks_groups =
                rules.queues.iter().any(|it| matches!(it.subscribers, Subscribers::Groups(_)));
            tokio::select! {
                () = tenure.written(), if picks_groups => {}
                () = metadata.wait_for(|image| (image.queue_rules() != rules.queues).then_some(())) => {}
            }
        }
    }
}

fn queues_of(groups: &Groups, rules: &[QueueRule]) -> HashMap<PartitionKey, Vec<Queue>> {
    let mut queues = HashMap::<_, Vec<_>>::new();
    for QueueRule { selector, subscribers, max, overflow } in rules {
        let Subscribers::Groups(pattern) = subscribers else { continue };
        // A forward's group holds offsets of another site's.
        for id in
            groups.subscribers().filter(|id| !id.starts_with(FORWARD_IDS) && pattern.matches(id))
        {
            let offsets = Vec::from_iter(groups.offsets(id));
            let selected =
                offsets.chunk_by(|a, b| a.0 == b.0).filter(|run| selector.selects(run[0].0));
            for &(_, index, committed) in selected.flatten().filter(|(.., it)| it.offset.0 >= 0) {
                let (subscriber, position) = (Subscriber::Group(id.clone()), committed.offset);
                let queue = Queue { subscriber, position, max: *max, overflow: *overflow };
                queues
                    .entry(PartitionKey { topic: committed.topic_id, index })
                    .or_default()
                    .push(queue);
            }
        }
    }
    queues
}

impl Posting {
    pub fn set(&self, queues: Vec<Queue>) {
        self.board.post(self.key, self.number, queues);
    }
}

impl Drop for Posting {
    fn drop(&mut self) {
        self.set(Vec::new());
    }
}
