//! What the two tasks of one forward share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use metrics::{Counter, counter};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout};

use super::bookmark::{Ids, Missed};
use super::lane::{Lane, Trouble};
use super::pace::{self, Wait};
use super::status::State;
use super::{Forwards, copies};
use crate::config::{ForwardConfig, QueueRule, Subscribers};
use crate::flow::Flow;
use crate::metadata::{Coverage, Image};
use crate::types::{ClusterId, Offset, PartitionKey, Rate, SUBSCRIPTIONS, Seldom};

/// How long a stop or a reload waits for each of its two steps.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Forward {
    pub config: ForwardConfig,
    pub coverage: Coverage,
    pub ids: Ids,
    lanes: Mutex<BTreeMap<PartitionKey, Arc<Lane>>>,
    pub contact: Mutex<Contact>,
    /// Tells the sender that there may be something to send.
    pub woken: Arc<Notify>,
    /// Cuts its pause after a failure short.
    pub nudged: Notify,
    /// Held for the length of a shipment.
    pub turn: Semaphore,
    pub meters: Meters,
    pub warnings: Seldom,
    flow: Arc<Flow>,
}

pub struct Contact {
    pub state: State,
    /// The site that answered last.
    pub target: Option<ClusterId>,
    /// Until a session works again.
    pub last_error: Option<String>,
    /// What keeps the keeper from its work on this site, for as long as it does.
    pub own_fault: Option<String>,
}

/// They exist from the start, so that a rate can be taken.
pub struct Meters {
    pub records: Counter,
    pub bytes: Counter,
    pub rate: Rate,
    pub circled: Counter,
    pub too_far: Counter,
    pub skipped: Counter,
    lost: Counter,
}

impl Contact {
    pub fn worst(&self) -> State {
        if self.own_fault.is_some() { State::Retrying } else { self.state }
    }
}

impl Forward {
    pub fn new(site: &Forwards, config: ForwardConfig, lanes: Vec<Arc<Lane>>) -> Self {
        let name = || config.name.clone();
        let unsent =
            |why| counter!("sluicegate_forward_unsent_total", "forward" => name(), "reason" => why);
        let meters = Meters {
            records: counter!("sluicegate_forward_records_total", "forward" => name()),
            bytes: counter!("sluicegate_forward_bytes_total", "forward" => name()),
            rate: Rate::default(),
            circled: unsent("circle"),
            too_far: unsent("max_hops"),
            skipped: unsent("skip"),
            lost: unsent("retention"),
        };
        for lane in &lanes {
            let mut state = lane.state.lock();
            (state.trouble, state.is_busy) = (None, false);
        }
        Self {
            ids: Ids::new(site.metadata.image().cluster_id(), &config.name),
            coverage: Coverage::of(&config),
            config,
            lanes: Mutex::new(lanes.into_iter().map(|it| (it.partition.key(), it)).collect()),
            contact: Mutex::new(Contact {
                state: State::Connecting,
                target: None,
                last_error: None,
                own_fault: None,
            }),
            woken: Arc::default(),
            nudged: Notify::new(),
            turn: Semaphore::new(1),
            meters,
            warnings: Seldom::default(),
            flow: site.flow.clone(),
        }
    }

    pub fn lanes(&self) -> Vec<Arc<Lane>> {
        self.lanes.lock().values().cloned().collect()
    }

    /// Why it is paused, if it is.
    pub fn pause<'a>(&self, image: &'a Image) -> Option<&'a String> {
        image.forward_orders(&self.config.name)?.paused.as_ref()
    }

    pub fn target_topic(&self, lane: &Lane) -> String {
        format!("{}{}", self.config.prefix, lane.partition.topic().name)
    }

    /// Whether a partition is so new here that [`Self::review_lanes`] has yet to see it.
    pub fn lacks_a_lane(&self, site: &Forwards) -> bool {
        let (topics, here) = (site.partitions.topics(), Some(site.metadata.here()));
        let lanes = self.lanes.lock();
        topics.iter().filter(|it| self.coverage.covers(&it.topic)).any(|hosted| {
            let mut placed = hosted.partitions.iter().zip(&hosted.topic.partitions);
            placed.any(|(partition, it)| it.owner == here && !lanes.contains_key(&partition.key()))
        })
    }

    /// Has a lane for each selected partition that this instance owns, and no other.
    pub fn review_lanes(&self, site: &Forwards) {
        let name = &self.config.name;
        let (rules, here) = (site.metadata.image().rules(), Some(site.metadata.here()));
        let picks =
            |rule: &&QueueRule| matches!(&rule.subscribers, Subscribers::Forward(it) if it == name);
        let (old, mut lanes) = (self.lanes.lock().clone(), BTreeMap::new());
        for hosted in site.partitions.topics() {
            let topic = &hosted.topic;
            if !self.coverage.covers(topic) {
                continue;
            }
            let limits =
                rules.queues.iter().filter(picks).filter(|it| it.selector.selects(&topic.name));
            let limits = Vec::from_iter(limits.map(|rule| (rule.max, rule.overflow)));
            let placed = hosted.partitions.iter().zip(&topic.partitions);
            for (partition, placement) in placed.filter(|(_, it)| it.owner == here) {
                let key = partition.key();
                let lane = old.get(&key).filter(|it| it.epoch == placement.epoch).cloned().unwrap_or_else(|| {
                    tracing::info!(target: SUBSCRIPTIONS, "forward {name} takes up {partition}");
                    let posting = self.flow.board.posting(key);
                    Arc::new(Lane::new(partition.clone(), placement.epoch, name.as_str().into(), posting))
                });
                lane.set_limits(limits.clone());
                lanes.insert(key, lane);
            }
        }
        *self.lanes.lock() = lanes;
    }

    /// Blocks.
    pub fn trim(&self, lane: &Lane, even_if_busy: bool) {
        let (Missed { lost, dropped, .. }, name) = (lane.trim(even_if_busy), &self.config.name);
        self.meters.lost.increment(lost);
        if lost > 0 && self.warnings.is_one_of_few() {
            tracing::warn!(
                "forward {name}: {lost} records of {} were deleted before they were sent",
                lane.partition
            );
        }
        if dropped > 0 {
            self.flow.note_drop(
                "forward",
                format_args!("forward {name}"),
                &lane.partition,
                dropped,
            );
        }
    }

    /// Leaves a lane out for a while. With `skip_to`, its next record is refused for good.
    pub fn rest(&self, lane: &Lane, why: String, skip_to: Option<Offset>) {
        let mut state = lane.state.lock();
        let before = state.trouble.take();
        let failures = before.as_ref().map_or(1, |it| it.failures + 1);
        let (is_news, wait) = match skip_to {
            Some(_) => (before.is_none_or(|it| it.skip_to != skip_to), Wait::Long),
            None => (failures == Trouble::LASTING, Wait::Short),
        };
        let retry_at =
            Instant::now() + pace::backoff(self.config.connection.retry_delay, failures, wait);
        state.trouble = Some(Trouble { why: why.clone(), skip_to, failures, retry_at });
        if is_news && self.warnings.is_one_of_few() {
            let (name, verb) =
                (&self.config.name, if skip_to.is_some() { "has stopped" } else { "waits" });
            tracing::warn!(
                "forward {name}: {} {verb} at offset {}: {why}",
                lane.partition,
                state.held_at()
            );
        }
    }

    /// Has whatever has failed tried again now.
    pub fn nudge(&self) {
        for lane in self.lanes() {
            lane.state.lock().trouble.iter_mut().for_each(|it| it.retry_at = Instant::now());
        }
        self.nudged.notify_one();
        self.woken.notify_one();
    }

    /// Lets a shipment end and no other begin, and saves the positions.
    pub async fn wind_down(&self, site: &Forwards) {
        let _taken_or_not = timeout(PATIENCE, self.turn.acquire()).await;
        self.turn.close();
        let _saved_or_not = timeout(PATIENCE, copies::save(site, self)).await;
    }
}
