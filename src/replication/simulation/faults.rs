//! What goes wrong, and what operators do meanwhile. Each seed favours some kinds and leaves
//! others out, since rare states come of the same few faults in a row.

use fastrand::Rng;

use super::jobs::{Job, Order};
use super::log::{Disk, Log};
use super::process::Input;
use super::run::Simulation;
use super::world::{Event, FAILURE_TIMEOUT, Millis, Weather, World, slot};
use crate::config::SyncMode;
use crate::types::InstanceId;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    PowerCut,
    SitePowerCut,
    Wipe,
    StaleDisk,
    Damage,
    Terminate,
    Pause,
    OneWayCut,
    Isolation,
    CutFromEtcd,
    EtcdOutage,
    DeleteRecords,
    Move,
    ChangeOwner,
    CancelMove,
    MinInSync,
    Remove,
}

/// Each kind, as often as this seed favours it.
pub fn choose_faults(rng: &mut Rng) -> Vec<Fault> {
    use Fault::*;
    let often = [PowerCut, Wipe, OneWayCut, Isolation, CutFromEtcd, DeleteRecords, Move];
    let seldom = [Kill, SitePowerCut, StaleDisk, Damage, Terminate, Pause, EtcdOutage];
    let orders = [ChangeOwner, ChangeOwner, CancelMove, MinInSync, Remove];
    let all = often.iter().chain(&often).chain(&seldom).chain(&orders);
    let copies = |it: &Fault| vec![*it; [0, 0, 1, 4][rng.usize(..4)]];
    all.flat_map(copies).chain([PowerCut]).collect()
}

pub fn choose_weather(rng: &mut Rng) -> Weather {
    let mut level = |worst: u32| [0, worst / 10, worst / 3, worst][rng.usize(..4)];
    Weather {
        slow_message: level(60),
        lost_message: level(40),
        slow_disk: level(250),
        slow_etcd: level(200),
        write_timeout: level(400),
        ambush: level(300),
    }
}

impl World {
    /// A replica is at a delicate step, which chance alone would seldom hit. A fault may
    /// then be aimed at it, while the next write to etcd is held up.
    pub fn tempt(&mut self, id: InstanceId, partition: usize) {
        if self.chance(self.weather.ambush) {
            self.etcd.stall = self.rng.u64(..3 * FAILURE_TIMEOUT);
            let delay = self.rng.u64(..15);
            self.after(delay, Event::Ambush(id, partition));
        }
    }

    /// Whether another replica is known to hold every committed record, and does.
    pub fn can_spare(&self, id: InstanceId, partition: usize) -> bool {
        let mut holders = self.etcd.image.topic(partition).placement.holders();
        holders.any(|other| other != id && !self.disks[slot(other)].logs[partition].is_unsound())
    }

    fn can_spare_disk(&self, id: InstanceId) -> bool {
        self.partitions().all(|partition| self.can_spare(id, partition))
    }

    pub fn choose_instance(&mut self) -> InstanceId {
        InstanceId(self.rng.i32(0..self.disks.len() as i32))
    }

    /// From one to four instances.
    pub fn choose_replicas(&mut self) -> Vec<InstanceId> {
        let mut ids: Vec<_> = self.instances().collect();
        self.rng.shuffle(&mut ids);
        ids.truncate([1, 2, 2, 3, 3, 3, 3, 4][self.rng.usize(..8)]);
        ids
    }

    pub fn choose_min_in_sync(&mut self) -> Option<usize> {
        [None, None, Some(1), Some(2), Some(2), Some(3)][self.rng.usize(..6)]
    }
}

impl Simulation {
    pub fn strike_at_random(&mut self) {
        let world = &mut self.world;
        let partition = world.rng.usize(world.partitions());
        let owner = world.etcd.image.topic(partition).placement.owner;
        let id = owner.filter(|_| world.chance(400)).unwrap_or_else(|| world.choose_instance());
        self.strike(id, partition, 3 * FAILURE_TIMEOUT);
    }

    pub fn strike(&mut self, id: InstanceId, partition: usize, longest: Millis) {
        let world = &mut self.world;
        let fault = self.faults[world.rng.usize(..self.faults.len())];
        let owner = world.etcd.image.topic(partition).placement.owner;
        let (other, length) = (world.choose_instance(), world.rng.u64(1..longest));
        world.note(None, format_args!("fault: {fault:?} ({id}, {length} ms)"));
        match fault {
            Fault::Kill => self.kill(id, length),
            Fault::PowerCut => self.cut_power(id, length),
            Fault::SitePowerCut => world.instances().for_each(|id| {
                let length = self.world.rng.u64(..=length);
                self.cut_power(id, length);
            }),
            Fault::Wipe => {
                let logs = vec![Log::default(); world.records.len()];
                self.replace_disk(id, Disk { identity: None, logs }, length, "wiped disks");
            }
            Fault::StaleDisk => self.bring_back_a_copy(length),
            Fault::Damage => self.tell(id, Input::Damage(partition)),
            Fault::Terminate => self.tell(id, Input::Terminate),
            Fault::Pause => self.pause(id, length),
            Fault::OneWayCut => world.cuts.push((id, other, world.now + 2 * length)),
            Fault::Isolation => {
                let until = world.now + length;
                world.cuts.extend(world.instances().map(|other| (id, other, until)));
                if world.rng.bool() {
                    world.cut_from_etcd(id, length, false);
                }
            }
            Fault::CutFromEtcd => world.cut_from_etcd(id, length, false),
            Fault::EtcdOutage => {
                let down = world.rng.bool();
                for id in world.instances() {
                    let length = length + world.rng.u64(..FAILURE_TIMEOUT);
                    world.cut_from_etcd(id, length, down);
                }
            }
            Fault::DeleteRecords => self.tell(owner.unwrap_or(id), Input::DeleteRecords(partition)),
            Fault::Move => {
                let to = world.choose_replicas();
                self.order(other, partition, Order::Move(to));
            }
            Fault::ChangeOwner => {
                let mut to = world.etcd.image.topic(partition).placement.target().to_vec();
                world.rng.shuffle(&mut to);
                self.order(other, partition, Order::Move(to));
                self.order(other, partition, Order::ElectPreferred);
            }
            Fault::CancelMove => {
                let moves = |it: &usize| world.etcd.image.topic(*it).placement.moving.is_some();
                let partition = world.partitions().find(moves).unwrap_or(partition);
                self.order(other, partition, Order::CancelMove);
            }
            Fault::MinInSync => {
                let min = world.choose_min_in_sync();
                self.order(other, partition, Order::MinInSync(min));
            }
            Fault::Remove => {
                let absent = world.instances().find(|id| world.etcd.image.holder_of(*id).is_none());
                self.tell(other, Input::Submit(Job::Remove(absent.unwrap_or(id))));
            }
        }
    }

    pub fn order(&mut self, through: InstanceId, partition: usize, order: Order) {
        self.tell(through, Input::Submit(Job::Order(partition, order)));
    }

    /// Ends the instance's process, if it has one, and starts another after `length`.
    pub fn kill(&mut self, id: InstanceId, length: Millis) {
        if self.processes[slot(id)].take().is_some() {
            let world = &mut self.world;
            world.listening[slot(id)] = None;
            world.disconnect(id);
            world.after(length, Event::Start(id));
        }
    }

    /// Where acknowledgements do not wait for the sync, only the other replicas keep the promise.
    fn cut_power(&mut self, id: InstanceId, length: Millis) {
        self.kill(id, length);
        let (always, world) = (self.world.sync == SyncMode::Always, &mut self.world);
        for partition in world.partitions() {
            let may_lose = always || world.can_spare(id, partition);
            let log = &mut world.disks[slot(id)].logs[partition];
            if may_lose && log.lose_power(&mut world.rng) {
                log.robbed |= !always;
                let end = log.end;
                world.note(Some(partition), format_args!("{id} loses what follows {end}"));
                world.met.push("lost tails");
                world.audit_holders(partition);
            }
        }
    }

    fn bring_back_a_copy(&mut self, length: Millis) {
        if !self.copies.is_empty() {
            let (id, disk) = self.copies.swap_remove(self.world.rng.usize(..self.copies.len()));
            self.replace_disk(id, disk, length, "stale disks");
        }
    }

    fn replace_disk(&mut self, id: InstanceId, mut disk: Disk, length: Millis, kind: &'static str) {
        self.kill(id, length);
        let world = &mut self.world;
        if !world.can_spare_disk(id) {
            return;
        }
        let known = world.etcd.image.incarnation(id);
        let looks_current = disk.identity.is_some_and(|(used_by, _)| Some(used_by) >= known);
        for (log, was) in disk.logs.iter_mut().zip(&world.disks[slot(id)].logs) {
            let same = (log.end, &log.batches) == (was.end, &was.batches) && !was.is_unsound();
            (log.robbed, log.rolled_back) = (true, looks_current && !same);
        }
        world.disks[slot(id)] = disk;
        world.met.push(kind);
        world.note(None, format_args!("{id} gets one of the {kind}"));
    }

    fn pause(&mut self, id: InstanceId, length: Millis) {
        if let Some(process) = self.processes[slot(id)].as_mut().filter(|it| it.backlog.is_none()) {
            process.backlog = Some(Vec::new());
            self.world.after(length, Event::Resume(process.id));
            if length > FAILURE_TIMEOUT / 2 {
                self.world.cut_from_etcd(id, length, false);
            }
        }
    }
}
