//! Everything outside the processes: time, chance, the network, the disks and etcd.

use std::fmt::Arguments;
use std::ops::Range;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::audit::{Breach, Record};
use super::etcd::{Etcd, Lease, Transaction};
use super::log::{Disk, Log};
use super::process::{Input, ProcessId};
use super::transactions::{Call, Dealings};
use crate::config::SyncMode;
use crate::types::InstanceId;

/// Virtual time.
pub type Millis = u64;

// Shorter than the defaults, so that more happens in a run.
pub const FAILURE_TIMEOUT: Millis = 800;
pub const LAG_TIMEOUT: Millis = 1200;
pub const RETURN_DELAY: Millis = 800;

/// How many lines a failure shows about its partition, and as many about the site.
const SHOWN: usize = 30;

/// A mistake that the simulated drivers can be told to make, to show that it would be noticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plant {
    TruncateToHighWatermark,
    AcknowledgeBeforeSync,
    ElectAnyReplica,
    AnswerBeforeDecisionCommits,
    MarkBeforeDecisionCommits,
    CountMarkerBeforeItCommits,
    IgnoreMarkersWhileVerifying,
    RepeatMarkers,
}

pub enum Event {
    /// It is dropped if the process has ended, and waits if it is paused.
    Input(ProcessId, Input),
    /// A write reaches etcd. Its sender may have stopped waiting.
    Land(Transaction, Option<ProcessId>),
    Expire(Lease),
    Reconnect(ProcessId),
    Start(InstanceId),
    Resume(ProcessId),
    Produce,
    Producer(Call),
    Fault,
    /// A fault that is aimed at this replica of this partition.
    Ambush(InstanceId, usize),
    Inspect,
}

/// In how many of a thousand cases each thing goes wrong.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    pub slow_message: u32,
    pub lost_message: u32,
    pub slow_disk: u32,
    pub slow_etcd: u32,
    pub write_timeout: u32,
    pub ambush: u32,
}

pub struct World {
    pub seed: u64,
    pub rng: Rng,
    pub plant: Option<Plant>,
    pub sync: SyncMode,
    pub weather: Weather,
    pub now: Millis,
    pub began: Instant,
    /// The next event is last.
    pub agenda: Vec<(Millis, Event)>,
    pub last_id: u64,
    pub etcd: Etcd,
    pub disks: Vec<Disk>,
    /// The process on each instance's peer port.
    pub listening: Vec<Option<ProcessId>>,
    /// Who cannot reach whom, and until when.
    pub cuts: Vec<(InstanceId, InstanceId, Millis)>,
    pub records: Vec<Record>,
    pub dealings: Dealings,
    pub breach: Option<Breach>,
    pub met: Vec<&'static str>,
    /// Each line, and the partition that it is about.
    pub trace: Option<Vec<(Option<usize>, String)>>,
}

impl World {
    pub fn instant(&self) -> Instant {
        self.began + Duration::from_millis(self.now)
    }

    /// Events of one moment happen in the order in which they were planned.
    pub fn after(&mut self, delay: Millis, event: Event) {
        let at = self.now + delay;
        let place = self.agenda.partition_point(|(other, _)| *other > at);
        self.agenda.insert(place, (at, event));
    }

    pub fn tell(&mut self, delay: Millis, process: ProcessId, input: Input) {
        self.after(delay, Event::Input(process, input));
    }

    pub fn fresh_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn chance(&mut self, in_a_thousand: u32) -> bool {
        in_a_thousand > 0 && self.rng.u32(..1000) < in_a_thousand
    }

    /// A few milliseconds, or by `chance` up to `worst`.
    pub fn delay(&mut self, chance: u32, worst: Millis) -> Millis {
        let most = if self.chance(chance) { worst } else { 5 };
        self.rng.u64(1..=most)
    }

    pub fn instances(&self) -> impl Iterator<Item = InstanceId> + use<> {
        (0..self.disks.len() as i32).map(InstanceId)
    }

    pub fn partitions(&self) -> Range<usize> {
        0..self.records.len()
    }

    pub fn log(&mut self, id: InstanceId, partition: usize) -> &mut Log {
        &mut self.disks[slot(id)].logs[partition]
    }

    /// As on TCP, a message that is lost costs its connection: the follower hears no more on it.
    pub fn send(&mut self, from: InstanceId, to: ProcessId, message: Input) {
        let cut = self.cuts.iter().any(|it| (it.0, it.1) == (from, to.instance) && it.2 > self.now);
        if cut || self.chance(self.weather.lost_message) {
            return self.met.push("lost messages");
        }
        let delay = self.delay(self.weather.slow_message, 1500);
        self.tell(delay, to, message);
    }

    pub fn note(&mut self, partition: Option<usize>, what: Arguments) {
        if let Some(trace) = &mut self.trace {
            trace.push((partition, format!("{:>6} ms  {what}", self.now)));
        }
    }

    /// The breach and what led to it: all of that, or the last of it.
    pub fn report(&self, in_full: bool) -> String {
        let Breach { promise, partition, what } = self.breach.as_ref().expect("a run repeats");
        let (seed, sync, mut shown) = (self.seed, self.sync, [0, 0]);
        let mut lines = Vec::new();
        for (about, line) in self.trace.iter().flatten().rev() {
            let shown = &mut shown[usize::from(about.is_some())];
            if about.is_none_or(|it| it == *partition) && (in_full || *shown < SHOWN) {
                *shown += 1;
                lines.insert(0, line.as_str());
            }
        }
        let (trace, next) = (lines.join("\n"), seed + 1);
        format!(
            "{trace}\nSIMULATION_SEEDS={seed}..{next} (sync: {sync:?}) breaks {promise:?}: {what}"
        )
    }
}

/// An instance's place in the lists that have one entry for each.
pub fn slot(id: InstanceId) -> usize {
    id.0 as usize
}
