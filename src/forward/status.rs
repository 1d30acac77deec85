//! What `forward status` and the metrics show. Each instance knows its own part, and those are merged.

use std::collections::BTreeMap;

use metrics::gauge;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Forwards;
use super::bookmark::Missed;
use super::lane::{Lane, Trouble};
use super::running::Forward;
use crate::config::ForwardConfig;
use crate::site::{Desk, Question};
use crate::types::{Address, ClusterId, InstanceId, Offset, PartitionIndex, states};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ForwardsStatus")]
pub struct Status {
    pub forwards: Vec<ForwardStatus>,
    /// The instances that serve and did not answer, so that their partitions are left out.
    pub silent: Vec<InstanceId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ForwardStatus {
    pub name: String,
    pub target: Vec<Address>,
    pub state: State,
    /// Why it is paused.
    pub paused: Option<String>,
    /// The site that answered last.
    pub cluster: Option<ClusterId>,
    pub last_error: Option<String>,
    pub bytes_per_second: f64,
    pub total: Backlog,
    /// By their names here.
    pub topics: BTreeMap<String, Backlog>,
    pub held_up: Vec<HeldUp>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Backlog {
    /// In offsets.
    pub lag: i64,
    /// About how long it is until retention takes a record that has not been sent.
    pub seconds_left: Option<f64>,
    pub lost: u64,
    pub dropped: u64,
    pub skipped: u64,
}

/// A partition whose last attempt has failed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct HeldUp {
    pub topic: String,
    pub partition: PartitionIndex,
    pub offset: Offset,
    /// Whether the target refuses its next record for good.
    pub stopped: bool,
    pub reason: String,
}

states! {
    /// Best first. The site's is the worst of its instances'.
    #[schemars(rename = "ForwardState")]
    State {
        Live = "live",
        Connecting = "connecting",
        /// Some partition has.
        Stopped = "stopped",
        Retrying = "retrying",
        Paused = "paused",
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Report;

impl Question<Forwards> for Report {
    type Answer = Vec<ForwardStatus>;

    async fn answer(self, site: &Forwards) -> Self::Answer {
        let rules = site.metadata.image().rules();
        let report = |config: &ForwardConfig| match site.named(&config.name) {
            Some(forward) => forward.report(site),
            None => {
                let why = format!(
                    "instance {} does not run it; `site status` says why",
                    site.metadata.here()
                );
                ForwardStatus { last_error: Some(why), ..ForwardStatus::blank(config) }
            }
        };
        rules.forwards().map(report).collect()
    }
}

impl Forwards {
    pub async fn status(&self) -> Status {
        let (mut forwards, mut silent) = (Report.answer(self).await, Vec::new());
        for (id, report) in self.ask_others(Report).await {
            silent.extend(report.is_none().then_some(id));
            for theirs in report.into_iter().flatten() {
                if let Some(own) = forwards.iter_mut().find(|it| it.name == theirs.name) {
                    own.merge(theirs);
                }
            }
        }
        Status { forwards, silent }
    }
}

impl Forward {
    fn report(&self, site: &Forwards) -> ForwardStatus {
        let mut status = ForwardStatus::blank(&self.config);
        // Its lag is not in the total, so nobody may take that to be all.
        let at_best = if self.lacks_a_lane(site) { State::Connecting } else { State::Live };
        let (state, total) = self.gauges(site);
        (status.state, status.total) = (state.max(at_best), total);
        status.paused = self.pause(&site.metadata.image()).cloned();
        status.bytes_per_second = self.meters.rate.per_second();
        for lane in self.lanes() {
            let (topic, partition) =
                (lane.partition.topic().name.to_string(), lane.partition.index());
            status.topics.entry(topic.clone()).or_default().add(Backlog::of(&lane));
            let state = lane.state.lock();
            let offline = lane.partition.is_offline().then(|| (false, "its log is offline".into()));
            let trouble = state.trouble.as_ref().map(|it| (it.skip_to.is_some(), it.why.clone()));
            let offset = state.held_at();
            status.held_up.extend(offline.or(trouble).map(|(stopped, reason)| HeldUp {
                topic,
                partition,
                offset,
                stopped,
                reason,
            }));
        }
        let contact = self.contact.lock();
        ForwardStatus {
            cluster: contact.target.clone(),
            last_error: contact.own_fault.clone().or(contact.last_error.clone()),
            ..status
        }
    }

    pub(super) fn gauges(&self, site: &Forwards) -> (State, Backlog) {
        let (mut state, mut total) = (self.contact.lock().worst(), Backlog::default());
        for lane in self.lanes() {
            total.add(Backlog::of(&lane));
            state = state.max(match lane.state.lock().trouble {
                Some(Trouble { skip_to: Some(_), .. }) => State::Stopped,
                Some(Trouble { failures: Trouble::LASTING.., .. }) => State::Retrying,
                _ => State::Live,
            });
        }
        (if self.pause(&site.metadata.image()).is_some() { State::Paused } else { state }, total)
    }
}

impl ForwardStatus {
    fn blank(config: &ForwardConfig) -> Self {
        let (name, target) = (config.name.clone(), config.target.clone());
        let (paused, cluster, last_error, bytes_per_second, total, topics, held_up) =
            Default::default();
        Self {
            name,
            target,
            state: State::Connecting,
            paused,
            cluster,
            last_error,
            bytes_per_second,
            total,
            topics,
            held_up,
        }
    }

    fn merge(&mut self, other: Self) {
        let errors = (self.last_error.take(), other.last_error);
        self.last_error =
            if other.state > self.state { errors.1.or(errors.0) } else { errors.0.or(errors.1) };
        self.state = self.state.max(other.state);
        self.cluster = self.cluster.take().or(other.cluster);
        self.bytes_per_second += other.bytes_per_second;
        self.total.add(other.total);
        other
            .topics
            .into_iter()
            .for_each(|(name, it)| self.topics.entry(name).or_default().add(it));
        self.held_up.extend(other.held_up);
    }
}

impl Backlog {
    fn of(lane: &Lane) -> Self {
        let (lag, bookmark) = (lane.lag(), lane.state.lock().bookmark);
        let left = (lag > 0).then(|| lane.partition.time_left(bookmark.offset)).flatten();
        let Missed { lost, dropped, skipped } = bookmark.missed;
        Self { lag, seconds_left: left.map(|it| it.as_secs_f64()), lost, dropped, skipped }
    }

    fn add(&mut self, other: Self) {
        self.lag += other.lag;
        self.seconds_left =
            self.seconds_left.into_iter().chain(other.seconds_left).reduce(f64::min);
        self.lost += other.lost;
        self.dropped += other.dropped;
        self.skipped += other.skipped;
    }
}

/// None is for a forward that has been removed.
pub(super) fn publish(name: &str, gauges: Option<(State, Backlog)>) {
    let (name, (now, backlog)) = (|| name.to_owned(), gauges.unzip());
    for state in State::ALL {
        gauge!("sluicegate_forward_state", "forward" => name(), "state" => state.name())
            .set(u8::from(now == Some(*state)));
    }
    let Backlog { lag, seconds_left, .. } = backlog.unwrap_or_default();
    gauge!("sluicegate_forward_lag_offsets", "forward" => name()).set(lag as f64);
    gauge!("sluicegate_forward_seconds_left", "forward" => name())
        .set(seconds_left.unwrap_or(f64::INFINITY));
}
