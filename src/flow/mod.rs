//! What holds a client back: queue rules, quotas, the warm-up and a low disk. Readiness is the same
//! questions, asked ahead of a publish.
//!
//! A queue is measured where its partition is owned, against positions that [`board`] has from the
//! coordinators and the forwards. So a produce waits for no other instance.

mod board;
mod disk;
mod drops;
mod gossip;
mod overseer;
mod queue;
mod quotas;
mod readiness;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::board::{Board, Posting};
pub use self::disk::Reserve;
pub use self::drops::Drops;
use self::gossip::{Gossip, Hindrances};
use self::overseer::Unsubscribe;
pub use self::queue::{Queue, Subscriber};
pub use self::quotas::{Allowance, Direction, Quotas};
use crate::config::{Backpressure, Config};
use crate::coordinator::Coordinator;
use crate::group::Groups;
use crate::metadata::{Custody, Metadata, Topic};
use crate::net::{Budget, Calls, Credentials, Purpose};
use crate::partition::{Partition, Partitions};
use crate::protocol::Header;
use crate::site::{Question, desk};
use crate::types::{InstanceId, Seldom, TopicId};

/// How often queues are looked at, and other instances asked, while the site has queue rules.
const PERIOD: Duration = Duration::from_millis(100);
const PERIOD_WITHOUT_RULES: Duration = Duration::from_secs(1);

pub struct Flow {
    pub board: Arc<Board>,
    pub quotas: Quotas,
    pub budget: Arc<Budget>,
    metadata: Arc<Metadata>,
    partitions: Arc<Partitions>,
    groups: Arc<Coordinator<Groups>>,
    calls: Calls<Call, Vec<u8>>,
    warmup: Duration,
    /// Set when the instance begins to serve.
    warm_at: OnceLock<Instant>,
    /// The topics that have a full queue here, as of the overseer's last look.
    full: Mutex<HashMap<TopicId, String>>,
    elsewhere: Mutex<HashMap<InstanceId, Hindrances>>,
    refusals: Seldom,
    drops: Seldom,
}

desk!(Flow: Gossip, Unsubscribe);

/// Why a batch was not stored.
pub struct HeldBack {
    pub pressure: Backpressure,
    pub why: String,
}

impl Flow {
    pub fn new(
        config: &Config,
        board: Arc<Board>,
        metadata: Arc<Metadata>,
        partitions: Arc<Partitions>,
        groups: Arc<Coordinator<Groups>>,
        credentials: Option<Arc<Credentials>>,
    ) -> Self {
        Self {
            board,
            quotas: Quotas::default(),
            budget: Budget::new(config.flow.memory, config.instance.network_threads),
            metadata,
            partitions,
            groups,
            calls: Calls::new(Purpose::Flow, credentials),
            warmup: config.flow.warmup,
            warm_at: OnceLock::new(),
            full: Mutex::default(),
            elsewhere: Mutex::default(),
            refusals: Seldom::default(),
            drops: Seldom::default(),
        }
    }

    /// Runs for ever.
    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.oversee(), self.clone().listen());
    }

    pub fn begin_warmup(&self) {
        self.warm_at.get_or_init(|| Instant::now() + self.warmup);
    }

    /// What is left of the warm-up.
    pub fn warming(&self) -> Option<Duration> {
        if self.warmup.is_zero() {
            return None;
        }
        self.warm_at.get().map_or(Some(self.warmup), |at| at.checked_duration_since(Instant::now()))
    }

    /// Calls `append` unless the batch is to be held back. No other batch for a partition with
    /// queues is admitted meanwhile.
    pub fn admit<T>(
        &self,
        topic: &Topic,
        partition: &Partition,
        header: &Header,
        append: impl FnOnce() -> T,
    ) -> Result<T, HeldBack> {
        let (warming, mut queues) = (self.warming(), self.board.lock(partition.key()));
        if warming.is_none() && queues.is_none() {
            return Ok(append());
        }
        // The partition has a better answer for all of these.
        if topic.custody != Custody::Writable
            || partition.marks(None).is_err()
            || partition.holds(header)
        {
            return Ok(append());
        }
        let (cause, held) = match warming {
            Some(_) => {
                let why = "the instance is warming up".into();
                ("warmup", HeldBack { pressure: Backpressure::Wait, why })
            }
            None => match queues
                .as_mut()
                .and_then(|it| it.refusal(partition, header.record_count().into()))
            {
                Some(held) => ("queue", held),
                None => return Ok(append()),
            },
        };
        drop(queues);
        if held.pressure == Backpressure::Wait {
            partition.expect_retry(header);
        }
        self.note_refusal(cause, partition, &held.why);
        Err(held)
    }

    pub fn note_refusal(&self, cause: &'static str, partition: &Partition, why: &str) {
        metrics::counter!("sluicegate_flow_refused_batches_total", "cause" => cause).increment(1);
        if self.refusals.is_due() {
            tracing::warn!("refusing a batch for {partition}: {why}");
        }
    }

    async fn pause(&self) {
        let has_rules = self.metadata.wait_for(|image| image.queue_rules().first().map(drop));
        if tokio::time::timeout(PERIOD_WITHOUT_RULES, has_rules).await.is_ok() {
            tokio::time::sleep(PERIOD).await;
        }
    }
}
