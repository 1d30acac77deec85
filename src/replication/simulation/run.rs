//! One seed's run: a time of faults, and then a calm in which the site must put itself right.

use std::rc::Rc;
use std::time::Instant;

use fastrand::Rng;

use super::audit::{Promise, Record};
use super::etcd::{Etcd, Image, Topic};
use super::faults::{Fault, choose_faults, choose_weather};
use super::jobs::Order;
use super::log::{Disk, Log};
use super::process::{Input, Process};
use super::transactions::Dealings;
use super::world::{Event, Millis, Plant, Weather, World, slot};
use crate::config::{SyncMode, TopicConfig};
use crate::metadata::Placement;
use crate::types::{Incarnation, InstanceId};

/// When the faults stop.
const CALM: Millis = 14_000;

/// By when all must be well again. The last faults take up to 5 s to wear off.
const DEADLINE: Millis = CALM + 15_000;

/// Whether a seed's run has transactions.
pub fn transacts(seed: u64) -> bool {
    seed % 4 == 3
}

pub struct Simulation {
    pub world: World,
    pub processes: Vec<Option<Process>>,
    pub faults: Vec<Fault>,
    /// Disks as they once were.
    pub copies: Vec<(InstanceId, Disk)>,
    /// The longest time between two faults.
    respite: Millis,
    /// Values above this were produced after the site had come to rest.
    rested_at: Option<u64>,
}

impl Simulation {
    pub fn new(seed: u64, plant: Option<Plant>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let size = rng.usize(3..=5);
        let partitions = if transacts(seed) { 3 } else { rng.usize(1..=3) };
        let (mut faults, respite) = (choose_faults(&mut rng), [400, 900, 1800][rng.usize(..3)]);
        if transacts(seed) {
            // A coordinator needs all of its log, and the audit all of a transaction's records.
            faults.retain(|it| !matches!(it, Fault::DeleteRecords));
            // Little else loses a decision.
            faults.extend([Fault::PowerCut; 6]);
        }
        let identity = Some((Incarnation(0), false));
        let mut image = Image {
            revision: 0,
            topics: Vec::new(),
            instances: vec![Some((Incarnation(0), 0)); size],
            present: vec![None; size],
            controller: None,
        };
        let mut world = World {
            seed,
            plant,
            sync: if rng.u8(..5) == 0 { SyncMode::Interval } else { SyncMode::Always },
            weather: choose_weather(&mut rng),
            rng,
            now: 0,
            began: Instant::now(),
            agenda: Vec::new(),
            last_id: 0,
            etcd: Etcd::new(image.clone()),
            disks: vec![Disk { identity, logs: vec![Log::default(); partitions] }; size],
            listening: vec![None; size],
            cuts: Vec::new(),
            records: vec![Record::default(); partitions],
            dealings: Dealings::default(),
            breach: None,
            met: Vec::new(),
            trace: None,
        };
        for _ in 0..partitions {
            let placement = Placement::new(world.choose_replicas(), |_| true).expect("all serve");
            let min_in_sync = world.choose_min_in_sync();
            let config = TopicConfig { min_in_sync, ..TopicConfig::default() };
            image.topics.push((Rc::new(Topic { placement, config }), 0));
        }
        world.etcd.image = Rc::new(image);
        world.instances().for_each(|id| world.after(0, Event::Start(id)));
        world.after(50, Event::Produce);
        world.after(400, Event::Fault);
        world.after(CALM, Event::Inspect);
        if transacts(seed) {
            world.start_producers();
        }
        let processes = world.instances().map(|_| None).collect();
        Self { world, processes, faults, copies: Vec::new(), respite, rested_at: None }
    }

    pub fn traced(mut self) -> Self {
        self.world.trace = Some(Vec::new());
        self
    }

    /// Runs until a promise is broken or all is well.
    pub fn run(mut self) -> World {
        let _seed = NamedOnPanic(self.world.seed);
        while self.world.breach.is_none() {
            let event;
            (self.world.now, event) = self.world.agenda.pop().expect("an inspection is planned");
            if matches!(event, Event::Inspect) && self.inspect() {
                break;
            }
            self.happen(event);
        }
        self.world.audit_transactions();
        self.world
    }

    fn happen(&mut self, event: Event) {
        let world = &mut self.world;
        match event {
            Event::Input(to, input) => {
                if self.processes[slot(to.instance)].as_ref().is_some_and(|it| it.id == to) {
                    self.tell(to.instance, input);
                }
            }
            Event::Land(txn, sender) => world.land(txn, sender),
            Event::Expire(lease) => world.expire(lease),
            Event::Reconnect(process) => world.reconnect(process),
            Event::Start(id) => {
                world.disks[slot(id)].logs.iter_mut().for_each(|log| log.recover(&mut world.rng));
                self.processes[slot(id)] = Some(Process::start(id, world));
            }
            Event::Resume(paused) => {
                let process = self.processes[slot(paused.instance)].as_mut();
                let backlog = process.filter(|it| it.id == paused).and_then(|it| it.backlog.take());
                backlog.into_iter().flatten().for_each(|it| self.tell(paused.instance, it));
            }
            Event::Produce | Event::Producer(_) | Event::Fault | Event::Ambush(..)
                if world.now >= CALM => {}
            Event::Produce => {
                let pause = if world.rng.bool() { 10 } else { 300 };
                let pause = world.rng.u64(..pause);
                world.after(pause, Event::Produce);
                self.produce();
            }
            Event::Producer(call) => self.wake_producer(call),
            Event::Fault => self.fault(),
            Event::Ambush(id, partition) => self.strike(id, partition, 400),
            Event::Inspect => world.after(250, Event::Inspect),
        }
    }

    /// Gives an input to the instance's process, if it has one.
    pub fn tell(&mut self, id: InstanceId, input: Input) {
        let world = &mut self.world;
        let Some(process) = &mut self.processes[slot(id)] else { return };
        process.take(input, world);
        if process.backlog.is_none() && process.exit_at.is_some_and(|at| at <= world.now) {
            world.note(None, format_args!("{id} stops"));
            let disk = &mut world.disks[slot(id)];
            disk.logs.iter_mut().for_each(|log| log.durable = log.end);
            disk.identity = disk.identity.map(|(incarnation, _)| (incarnation, false));
            let length = world.rng.u64(..1500);
            self.kill(id, length);
        }
    }

    /// Writes to whichever owner some instance names.
    fn produce(&mut self) {
        let world = &mut self.world;
        let partition = world.rng.usize(world.partitions());
        if let Some(asked) = &self.processes[world.rng.usize(..self.processes.len())]
            && let Some(owner) = asked.image.topic(partition).placement.owner
        {
            self.tell(owner, Input::Produce(partition));
        }
    }

    fn fault(&mut self) {
        self.strike_at_random();
        let world = &mut self.world;
        if world.chance(200) {
            let id = world.choose_instance();
            self.copies.push((id, world.disks[slot(id)].clone()));
        }
        let respite = if world.chance(250) { 20 } else { self.respite };
        let respite = world.rng.u64(..respite);
        world.after(respite, Event::Fault);
        // Most harm is done to a write that is under way.
        for partition in world.partitions() {
            let owner = world.etcd.image.topic(partition).placement.owner;
            if let Some(owner) = owner.and_then(|id| world.listening[slot(id)])
                && world.rng.bool()
            {
                let lead = world.rng.u64(..20);
                world.tell(respite.saturating_sub(lead), owner, Input::Produce(partition));
            }
        }
    }

    /// Says whether all is well. No write helps the site to come to rest; one then tests it.
    fn inspect(&mut self) -> bool {
        self.world.weather = Weather::default();
        self.world.partitions().for_each(|partition| self.salvage(partition));
        let mut trouble = self.world.partitions().find_map(|it| Some((it, self.unrest(it)?)));
        if trouble.is_none() {
            let rested_at = *self.rested_at.get_or_insert(self.world.last_id);
            for partition in self.world.partitions() {
                self.world.audit_holders(partition);
                if self.world.records[partition].last_acknowledged <= rested_at {
                    let owner = self.world.etcd.image.topic(partition).placement.replicas[0];
                    self.tell(owner, Input::Produce(partition));
                    trouble = Some((partition, "no write is acknowledged"));
                }
            }
        }
        if let Some((partition, what)) = trouble.filter(|_| self.world.now >= DEADLINE) {
            let what = format!("{what}; {}", self.world.etcd.image.topic(partition));
            self.world.fail(Promise::Recovery, partition, what);
        }
        trouble.is_none()
    }

    /// What an operator does for a partition that has lost every holder.
    fn salvage(&mut self, partition: usize) {
        if !self.world.records[partition].forfeit {
            return;
        }
        let topic = self.world.etcd.image.topic(partition).clone();
        if !topic.config.unclean_election {
            self.order(InstanceId(0), partition, Order::AllowUncleanElection);
        }
        for id in self.world.instances() {
            let log = self.world.log(id, partition);
            log.emptied = log.damaged;
            let serves = log.damaged && self.world.listening[slot(id)].is_some();
            if serves && topic.placement.replicas == [id] {
                self.tell(id, Input::Terminate);
            }
        }
    }

    fn unrest(&self, partition: usize) -> Option<&'static str> {
        let placement = &self.world.etcd.image.topic(partition).placement;
        let Placement { replicas, in_sync, owner, moving, .. } = placement;
        let log = |id: InstanceId| &self.world.disks[slot(id)].logs[partition];
        let first = log(replicas[0]);
        let is_copy = |id: &InstanceId| {
            let (log, from) = (log(*id), first.start.max(log(*id).start));
            !log.damaged
                && log.start >= first.start
                && (log.end, log.committed) == (first.end, first.end)
                && log.batches_from(from) == first.batches_from(from)
        };
        let surplus = |id| !replicas.contains(&id) && log(id).end.0 > 0;
        Some(match () {
            () if self.world.listening.contains(&None) => "an instance does not serve",
            () if moving.is_some() => "a move is pending",
            () if in_sync.len() < replicas.len() => "a replica is out of sync",
            () if *owner != Some(replicas[0]) => "the preferred replica is not the owner",
            () if !replicas.iter().all(is_copy) => "the logs differ, or are not all committed",
            () if self.world.instances().any(surplus) => "a surplus log is kept",
            () => return self.transactional_unrest(partition),
        })
    }
}

/// Tells which seed made the code under test panic.
struct NamedOnPanic(u64);

impl Drop for NamedOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the panic came of seed {}", self.0);
        }
    }
}
