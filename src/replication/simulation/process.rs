//! One run of an instance. It takes an input, and then lets each of its tasks do what is due.

use std::rc::Rc;

use super::etcd::{Image, Revision};
use super::fetcher::{Connection, Fetch, Fetcher};
use super::hosted::{Chore, Hosted};
use super::jobs::{Job, Jobs};
use super::log::Batch;
use super::supplier::Supplier;
use super::tasks::Tasks;
use super::transactions::{Message, Part};
use super::world::{Millis, World, slot};
use crate::partition::Verdict;
use crate::types::{Incarnation, InstanceId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProcessId {
    pub instance: InstanceId,
    serial: u64,
}

pub enum Input {
    Alarm,
    Changed(Rc<Image>),
    OutOfTouch,
    InTouch(Rc<Image>),
    /// Whether a write was committed, and the revision. None leaves that open.
    Outcome(Option<(bool, Revision)>),
    Submit(Job),
    Fetch(Fetch),
    Hurry(Connection),
    Answer(Connection, Vec<(usize, Verdict, Vec<Batch>)>),
    Synced(usize),
    /// Slow work on a log gets its turn. A fetcher may be waiting for it.
    Chore(usize, Chore, Option<Connection>),
    Produce(usize),
    DeleteRecords(usize),
    Damage(usize),
    Transaction(Message),
    Terminate,
}

pub struct Process {
    pub id: ProcessId,
    pub here: InstanceId,
    pub incarnation: Incarnation,
    pub image: Rc<Image>,
    pub out_of_touch: bool,
    pub reconnections: u64,
    /// Empty until it has joined.
    pub hosted: Vec<Hosted>,
    pub fetchers: Vec<Fetcher>,
    pub suppliers: Vec<Supplier>,
    pub jobs: Jobs,
    pub tasks: Tasks,
    pub part: Part,
    /// While it is paused, what has come for it.
    pub backlog: Option<Vec<Input>>,
    /// When it stops by itself, with its logs synced.
    pub exit_at: Option<Millis>,
    /// The next moment at which a task has something to do, and that of the alarm that is set.
    next_due: Millis,
    alarm: Millis,
}

impl Process {
    pub fn start(here: InstanceId, world: &mut World) -> Self {
        let id = ProcessId { instance: here, serial: world.fresh_id() };
        world.note(None, format_args!("{here} starts"));
        world.connect(id);
        world.tell(2, id, Input::Submit(Job::Claim));
        Self {
            id,
            here,
            incarnation: Incarnation::default(),
            image: world.etcd.image.clone(),
            out_of_touch: true,
            reconnections: 0,
            hosted: Vec::new(),
            fetchers: Vec::new(),
            suppliers: Vec::new(),
            jobs: Jobs::default(),
            tasks: Tasks::new(),
            part: Part::default(),
            backlog: None,
            exit_at: None,
            next_due: Millis::MAX,
            alarm: 0,
        }
    }

    /// Opens the logs and the peer port.
    pub fn serve(&mut self, world: &mut World) {
        world.partitions().for_each(|partition| self.host(partition, world));
        self.fetchers = world.instances().filter(|id| *id != self.here).map(Fetcher::new).collect();
        world.listening[slot(self.here)] = Some(self.id);
    }

    pub fn take(&mut self, input: Input, world: &mut World) {
        if let Some(backlog) = &mut self.backlog {
            return backlog.push(input);
        }
        match input {
            Input::Alarm => {}
            Input::Changed(image) => self.follow(image, world),
            Input::OutOfTouch => (self.out_of_touch, self.tasks.unseen_change) = (true, true),
            Input::InTouch(image) => {
                (self.out_of_touch, self.reconnections) = (false, self.reconnections + 1);
                self.follow(image, world);
            }
            Input::Outcome(outcome) => self.jobs.on_outcome(outcome),
            Input::Submit(job) => self.jobs.submit(job),
            Input::Fetch(fetch) => self.on_fetch(fetch, world),
            Input::Hurry(connection) => self.on_hurry(connection),
            Input::Answer(connection, parts) => self.on_answer(connection, parts, world),
            Input::Synced(partition) => self.on_synced(partition, world),
            Input::Chore(partition, chore, connection) => {
                self.perform(partition, chore, world);
                self.fetchers.iter_mut().for_each(|it| it.on_chore_done(partition, connection));
            }
            Input::Produce(_) | Input::DeleteRecords(_) | Input::Damage(_) | Input::Terminate
                if self.hosted.is_empty() => {}
            Input::Produce(partition) => self.produce(partition, world),
            Input::DeleteRecords(partition) => self.delete_records(partition, world),
            Input::Damage(partition) => self.suffer_damage(partition, world),
            Input::Transaction(message) => self.on_transaction(message, world),
            Input::Terminate => self.leave(),
        }
        self.stir(world);
    }

    fn follow(&mut self, image: Rc<Image>, world: &mut World) {
        self.image = image;
        (0..self.hosted.len()).for_each(|partition| self.follow_topic(partition, world));
        self.tasks.unseen_change = true;
        self.fetchers.iter_mut().for_each(|fetcher| fetcher.unseen_change = true);
    }

    fn stir(&mut self, world: &mut World) {
        loop {
            self.next_due = self.exit_at.unwrap_or(Millis::MAX);
            if !self.hosted.is_empty() {
                self.run_transactions(world);
                self.run_suppliers(world);
                self.run_fetchers(world);
                self.run_tasks(world);
            }
            let Some((job, result)) = self.run_jobs(world) else { break };
            self.on_done(job, result, world);
        }
        if self.next_due != Millis::MAX && (self.alarm <= world.now || self.next_due < self.alarm) {
            self.alarm = self.next_due;
            world.tell(self.alarm.saturating_sub(world.now), self.id, Input::Alarm);
        }
    }

    /// Whether `at` has come. If not, the process is woken then.
    pub fn is_due(&mut self, at: Millis, world: &World) -> bool {
        if at > world.now && at < self.next_due {
            self.next_due = at;
        }
        at <= world.now
    }
}
