//! Makes `topic consume` a member of a group, by the protocol of KIP-848.
//!
//! It commits after each round, before it sends a heartbeat. So it can give a partition up at once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::{FencedMemberEpoch, UnknownMemberId};
use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use tokio::signal::unix::{SignalKind, signal};
use uuid::Uuid;

use crate::cli::kafka::{Kafka, KafkaError, check_message, text};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
const REBALANCE_TIMEOUT_MS: i32 = 300_000;

/// Without partitions it asks sooner than it is told to, since it has nothing else to do.
const IDLE_INTERVAL: Duration = Duration::from_millis(250);

/// How long it has to leave after a signal. It may be stuck on a pipe that nobody reads.
const GRACE: Duration = Duration::from_secs(3);

pub struct Member {
    /// All but the epoch and the partitions.
    request: ConsumerGroupHeartbeatRequest,
    pub id: String,
    pub epoch: i32,
    assigned: Vec<TopicPartitions>,
    due: Instant,
    is_told_to_stop: Arc<AtomicBool>,
}

impl Member {
    /// None if the coordinator is too old for this protocol.
    pub fn join(
        kafka: &mut Kafka,
        group: &str,
        topic: &str,
        rack: Option<&str>,
    ) -> anyhow::Result<Option<Self>> {
        let id = Uuid::new_v4().to_string();
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(text(group).into())
            .with_member_id(text(&id))
            .with_rack_id(rack.map(text))
            .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
            .with_subscribed_topic_names(Some(vec![text(topic).into()]));
        let (assigned, due, is_told_to_stop) = (Vec::new(), Instant::now(), Arc::default());
        let mut member = Self { request, id, epoch: JOINING, assigned, due, is_told_to_stop };
        match member.beat(kafka) {
            Err(error) if matches!(error.downcast_ref(), Some(KafkaError::Unsupported(..))) => {
                Ok(None)
            }
            joined => joined.and_then(|_| member.catch_signals()).map(|()| Some(member)),
        }
    }

    pub fn partitions(&self) -> BTreeSet<i32> {
        self.assigned.iter().flat_map(|it| &it.partitions).copied().collect()
    }

    pub fn is_told_to_stop(&self) -> bool {
        self.is_told_to_stop.load(Ordering::Relaxed)
    }

    /// Sends a heartbeat if one is due. If the group has dropped it, it is left with no partitions.
    pub fn beat(&mut self, kafka: &mut Kafka) -> anyhow::Result<()> {
        if self.partitions().is_empty() {
            std::thread::sleep(
                IDLE_INTERVAL.min(self.due.saturating_duration_since(Instant::now())),
            );
        } else if Instant::now() < self.due {
            return Ok(());
        }
        let Some(answer) = kafka.patiently(|kafka| self.send(kafka))? else {
            (self.epoch, self.assigned) = (JOINING, Vec::new());
            return Ok(());
        };
        let (before, wait) = (self.partitions(), answer.heartbeat_interval_ms.max(0) as u64);
        self.epoch = answer.member_epoch;
        if let Some(assignment) = answer.assignment {
            let topics = assignment.topic_partitions.into_iter();
            let owned = topics.map(|it| {
                TopicPartitions::default().with_topic_id(it.topic_id).with_partitions(it.partitions)
            });
            self.assigned = owned.collect();
        }
        // A change is acknowledged at once, since another member may be waiting for that.
        let wait = if self.partitions() == before { wait } else { 0 };
        self.due = Instant::now() + Duration::from_millis(wait);
        Ok(())
    }

    /// Has the next [`Self::beat`] ask how things stand.
    pub fn doubt(&mut self) {
        self.due = Instant::now();
    }

    /// If that fails, the group drops it after its session timeout.
    pub fn leave(mut self, kafka: &mut Kafka) {
        self.epoch = LEAVING;
        let _left_or_not = self.send(kafka);
    }

    /// None if the group has dropped it.
    fn send(
        &self,
        kafka: &mut Kafka,
    ) -> Result<Option<ConsumerGroupHeartbeatResponse>, KafkaError> {
        let request = self.request.clone().with_member_epoch(self.epoch);
        let request = request.with_topic_partitions(Some(self.assigned.clone()));
        let coordinator = kafka.coordinator(&request.group_id)?;
        let answer = kafka.ask(&coordinator, &request, 1..=1)?;
        if self.epoch != JOINING
            && [FencedMemberEpoch.code(), UnknownMemberId.code()].contains(&answer.error_code)
        {
            return Ok(None);
        }
        check_message(answer.error_code, &answer.error_message, "be a member of the group")?;
        Ok(Some(answer))
    }

    /// A member that just vanishes keeps its partitions from the others for 45 s.
    fn catch_signals(&self) -> anyhow::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let [interrupt, terminate] = [SignalKind::interrupt(), SignalKind::terminate()]
            .map(|kind| runtime.block_on(async { signal(kind) }));
        let (mut interrupt, mut terminate, told) =
            (interrupt?, terminate?, self.is_told_to_stop.clone());
        std::thread::Builder::new().spawn(move || {
            runtime.block_on(async {
                tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            });
            told.store(true, Ordering::Relaxed);
            std::thread::sleep(GRACE);
            std::process::exit(1);
        })?;
        Ok(())
    }
}
