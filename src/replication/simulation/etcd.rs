//! etcd: revisions, compare-and-swap, leases and watches. Each topic has one partition.

use std::mem::take;
use std::rc::Rc;

use super::process::{Input, ProcessId};
use super::world::{Event, FAILURE_TIMEOUT, Millis, World, slot};
use crate::config::TopicConfig;
use crate::metadata::{Placement, Stage};
use crate::types::{Incarnation, InstanceId};

pub type Revision = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease(u64);

#[derive(Clone, PartialEq)]
pub struct Topic {
    pub placement: Placement,
    pub config: TopicConfig,
}

/// A value, and when it was written.
pub type Stored<T> = Option<(T, Revision)>;

/// All that is stored at one revision.
#[derive(Clone)]
pub struct Image {
    pub revision: Revision,
    pub topics: Vec<(Rc<Topic>, Revision)>,
    pub instances: Vec<Stored<Incarnation>>,
    pub present: Vec<Stored<(ProcessId, Stage, Lease)>>,
    pub controller: Stored<(InstanceId, Lease)>,
}

#[derive(Clone, Copy)]
pub enum Key {
    Topic(usize),
    Instance(InstanceId),
    Presence(InstanceId),
    Controller,
}

pub enum Write {
    Topic(usize, Rc<Topic>),
    Instance(InstanceId, Option<Incarnation>),
    Presence(ProcessId, Stage, Lease),
    Controller(InstanceId, Lease),
}

#[derive(Default)]
pub struct Transaction {
    pub unchanged: Vec<(Key, Option<Revision>)>,
    pub writes: Vec<Write>,
}

pub struct Etcd {
    pub image: Rc<Image>,
    /// How much longer the next write takes to arrive.
    pub stall: Millis,
    /// The leases that last, each with its end if it is not being renewed.
    leases: Vec<(Lease, Option<Millis>)>,
    clients: Vec<Option<Client>>,
    /// Until when each instance cannot reach it.
    unreachable: Vec<Millis>,
}

struct Client {
    process: ProcessId,
    lease: Lease,
    in_touch: bool,
    /// When the last event on its watch arrives. None overtakes another.
    watched_to: Millis,
}

impl Image {
    pub fn topic(&self, partition: usize) -> &Rc<Topic> {
        &self.topics[partition].0
    }

    pub fn incarnation(&self, id: InstanceId) -> Option<Incarnation> {
        self.instances[slot(id)].map(|(incarnation, _)| incarnation)
    }

    pub fn holder_of(&self, id: InstanceId) -> Option<ProcessId> {
        self.present[slot(id)].map(|((process, ..), _)| process)
    }

    pub fn serves(&self, id: InstanceId) -> bool {
        matches!(self.present[slot(id)], Some(((_, Stage::Serving, _), _)))
    }

    pub fn serves_as(&self, id: InstanceId, incarnation: Incarnation) -> bool {
        self.serves(id) && self.incarnation(id) == Some(incarnation)
    }

    pub fn revision_of(&self, key: Key) -> Option<Revision> {
        match key {
            Key::Topic(partition) => Some(self.topics[partition].1),
            Key::Instance(id) => self.instances[slot(id)].map(|it| it.1),
            Key::Presence(id) => self.present[slot(id)].map(|it| it.1),
            Key::Controller => self.controller.map(|it| it.1),
        }
    }
}

impl Etcd {
    pub fn new(image: Image) -> Self {
        let clients = image.instances.iter().map(|_| None).collect();
        let unreachable = vec![0; image.instances.len()];
        Self { image: Rc::new(image), stall: 0, leases: Vec::new(), clients, unreachable }
    }

    pub fn lease_of(&self, id: InstanceId) -> Lease {
        self.clients[slot(id)].as_ref().expect("its process runs").lease
    }

    fn lasts(&self, lease: Lease) -> bool {
        self.leases.iter().any(|it| it.0 == lease)
    }
}

impl World {
    pub fn connect(&mut self, process: ProcessId) {
        let client = Client { process, lease: Lease(0), in_touch: false, watched_to: 0 };
        self.etcd.clients[slot(process.instance)] = Some(client);
        self.reconnect(process);
    }

    /// Goes on with a fresh listing, and with a fresh lease if the last has ended.
    pub fn reconnect(&mut self, process: ProcessId) {
        let (at, fresh) = (slot(process.instance), Lease(self.fresh_id()));
        let Etcd { clients, leases, unreachable, .. } = &mut self.etcd;
        let cut_off = |it: &&mut Client| it.process == process && !it.in_touch;
        let Some(client) = clients[at].as_mut().filter(cut_off) else { return };
        if unreachable[at] > self.now {
            let wait = unreachable[at] - self.now;
            return self.after(wait, Event::Reconnect(process));
        }
        client.in_touch = true;
        match leases.iter_mut().find(|it| it.0 == client.lease) {
            Some((_, end)) => *end = None,
            None => {
                client.lease = fresh;
                leases.push((fresh, None));
            }
        }
        self.watch(at, 1, Input::InTouch(self.etcd.image.clone()));
    }

    /// If etcd itself is `down`, no lease runs out until it is back.
    pub fn cut_from_etcd(&mut self, id: InstanceId, length: Millis, down: bool) {
        let at = slot(id);
        self.etcd.unreachable[at] = self.etcd.unreachable[at].max(self.now + length);
        let Some(client) = self.etcd.clients[at].as_mut().filter(|it| it.in_touch) else { return };
        client.in_touch = false;
        let (process, lease, noticed) = (client.process, client.lease, self.rng.u64(..=length));
        self.stop_renewing(lease, if down { length } else { 0 });
        self.watch(at, noticed, Input::OutOfTouch);
        self.after(length, Event::Reconnect(process));
    }

    pub fn disconnect(&mut self, id: InstanceId) {
        if let Some(client) = self.etcd.clients[slot(id)].take().filter(|it| it.in_touch) {
            self.stop_renewing(client.lease, 0);
        }
    }

    fn stop_renewing(&mut self, lease: Lease, grace: Millis) {
        let left = grace + self.rng.u64(FAILURE_TIMEOUT * 3 / 4..FAILURE_TIMEOUT * 5 / 4);
        if let Some((_, end)) = self.etcd.leases.iter_mut().find(|it| it.0 == lease) {
            *end = Some(self.now + left);
            self.after(left, Event::Expire(lease));
        }
    }

    pub fn expire(&mut self, lease: Lease) {
        if self.etcd.leases.contains(&(lease, Some(self.now))) {
            self.met.push("expired leases");
            self.revoke(lease);
        }
    }

    pub fn revoke(&mut self, lease: Lease) {
        self.etcd.leases.retain(|it| it.0 != lease);
        let mut image = Image::clone(&self.etcd.image);
        image.controller.take_if(|((_, held), _)| *held == lease);
        let ended = image.present.iter_mut().find_map(|it| it.take_if(|it| it.0.2 == lease));
        if let Some(((process, ..), _)) = ended {
            self.note(None, format_args!("the lease of {} ends", process.instance));
            image.revision += 1;
            self.publish(image);
        }
    }

    /// Sends a write, whose sender gets an [`Input::Outcome`] in any case.
    pub fn commit(&mut self, process: ProcessId, txn: Transaction) {
        if self.etcd.unreachable[slot(process.instance)] > self.now {
            let patience = self.rng.u64(50..400);
            self.tell(patience, process, Input::Outcome(None));
        } else if self.chance(self.weather.write_timeout) {
            let (patience, lands) = (self.rng.u64(1..300), self.rng.u64(1..900));
            self.tell(patience, process, Input::Outcome(None));
            if self.chance(750) {
                self.after(lands, Event::Land(txn, None));
            }
        } else {
            let delay = self.delay(self.weather.slow_etcd, 1200) + take(&mut self.etcd.stall);
            self.after(delay, Event::Land(txn, Some(process)));
        }
    }

    pub fn land(&mut self, txn: Transaction, sender: Option<ProcessId>) {
        let (etcd, before) = (&self.etcd, self.etcd.image.clone());
        let committed = txn.unchanged.iter().all(|(key, was)| before.revision_of(*key) == *was)
            && txn.writes.iter().all(|write| match write {
                Write::Presence(.., lease) | Write::Controller(_, lease) => etcd.lasts(*lease),
                _ => true,
            });
        if committed {
            let mut image = Image::clone(&before);
            image.revision += 1;
            txn.writes.into_iter().for_each(|write| self.apply(write, &mut image));
            self.publish(image);
            self.audit_change(&before);
        }
        match (committed, sender) {
            (true, None) => self.met.push("late writes that landed"),
            (false, _) => self.met.push("lost races"),
            (true, Some(_)) => {}
        }
        if let Some(sender) = sender {
            let delay = self.delay(self.weather.slow_etcd, 300);
            self.tell(delay, sender, Input::Outcome(Some((committed, self.etcd.image.revision))));
        }
    }

    fn apply(&mut self, write: Write, image: &mut Image) {
        let revision = image.revision;
        match write {
            Write::Topic(partition, topic) => image.topics[partition] = (topic, revision),
            Write::Instance(id, incarnation) => {
                self.met.extend(incarnation.is_none().then_some("removed instances"));
                image.instances[slot(id)] = incarnation.map(|it| (it, revision));
            }
            Write::Presence(process, stage, lease) => {
                self.note(None, format_args!("{} is {stage:?}", process.instance));
                image.present[slot(process.instance)] = Some(((process, stage, lease), revision));
            }
            Write::Controller(id, lease) => {
                self.note(None, format_args!("{id} is the controller"));
                image.controller = Some(((id, lease), revision));
            }
        }
    }

    fn publish(&mut self, image: Image) {
        self.etcd.image = Rc::new(image);
        for at in 0..self.disks.len() {
            if self.etcd.clients[at].as_ref().is_some_and(|client| client.in_touch) {
                let delay = self.delay(self.weather.slow_etcd, 900);
                self.watch(at, delay, Input::Changed(self.etcd.image.clone()));
            }
        }
    }

    fn watch(&mut self, at: usize, delay: Millis, event: Input) {
        let client = self.etcd.clients[at].as_mut().expect("its process runs");
        client.watched_to = client.watched_to.max(self.now + delay);
        let (delay, process) = (client.watched_to - self.now, client.process);
        self.tell(delay, process, event);
    }
}
