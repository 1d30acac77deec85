//! The follower's end of a connection.

use super::super::message::LONGEST_WAIT;
use super::hosted::Chore;
use super::log::Batch;
use super::process::{Input, Process, ProcessId};
use super::world::{Millis, World, slot};
use crate::partition::{Duty, Position, Verdict};
use crate::types::{Incarnation, InstanceId, LeaderEpoch};

const WAIT: Millis = LONGEST_WAIT.as_millis() as Millis;
const REDIAL_DELAY: Millis = 150;
const RETRY_DELAY: Millis = 100;

/// How long an answer may take before the connection is given up.
const SILENCE: Millis = WAIT + 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Connection(u64);

#[derive(Clone)]
pub struct Fetch {
    pub connection: Connection,
    /// Whether it is the first on its connection.
    pub opens: bool,
    pub follower: ProcessId,
    pub incarnation: Incarnation,
    pub positions: Vec<(usize, Position)>,
}

pub struct Fetcher {
    owner: InstanceId,
    pub unseen_change: bool,
    step: Step,
    line: Option<(Connection, ProcessId)>,
    followed: Vec<Followed>,
    chore_done: bool,
    retry_at: Option<Millis>,
    remind_at: Millis,
}

enum Step {
    /// It follows nothing of this owner's.
    Idle,
    Dial {
        at: Millis,
    },
    Listen {
        until: Millis,
        hurried: bool,
    },
    Sync {
        until: Millis,
        copied: Vec<usize>,
    },
}

#[derive(Clone, Copy, Default)]
struct Followed {
    /// None if the partition is not followed on this connection.
    epoch: Option<LeaderEpoch>,
    in_sync: bool,
    asked: Option<Position>,
    due: bool,
    resting: bool,
    busy: bool,
}

impl Fetcher {
    pub fn new(owner: InstanceId) -> Self {
        Self {
            owner,
            unseen_change: true,
            step: Step::Idle,
            line: None,
            followed: Vec::new(),
            chore_done: false,
            retry_at: None,
            remind_at: 0,
        }
    }

    pub fn on_chore_done(&mut self, partition: usize, waiter: Option<Connection>) {
        if self.line.is_some_and(|(connection, _)| Some(connection) == waiter) {
            let followed = &mut self.followed[partition];
            (followed.busy, followed.due, self.chore_done) = (false, true, true);
        }
    }

    fn hang_up(&mut self, world: &World) {
        *self = Self { step: Step::Dial { at: world.now + REDIAL_DELAY }, ..Self::new(self.owner) };
    }

    fn rest(&mut self, partition: usize, world: &World) {
        self.retry_at.get_or_insert(world.now + RETRY_DELAY);
        self.followed[partition].resting = true;
    }
}

impl Process {
    pub fn run_fetchers(&mut self, world: &mut World) {
        let mut fetchers = std::mem::take(&mut self.fetchers);
        for fetcher in &mut fetchers {
            while self.advance(fetcher, world) {}
        }
        self.fetchers = fetchers;
    }

    /// Takes the next step if it is due, and says whether it was.
    fn advance(&mut self, fetcher: &mut Fetcher, world: &mut World) -> bool {
        match fetcher.step {
            Step::Idle if fetcher.unseen_change => self.ask(fetcher, world),
            Step::Dial { at } if self.is_due(at, world) => self.ask(fetcher, world),
            Step::Listen { until, .. } if self.is_due(until, world) => {
                world.met.push("abandoned connections");
                fetcher.hang_up(world);
            }
            Step::Listen { until, hurried: false }
                if fetcher.unseen_change
                    || fetcher.chore_done
                    || fetcher.retry_at.is_some_and(|at| self.is_due(at, world)) =>
            {
                let (connection, owner) = fetcher.line.expect("it has asked");
                world.send(self.here, owner, Input::Hurry(connection));
                fetcher.step = Step::Listen { until, hurried: true };
            }
            Step::Sync { until, ref copied }
                if copied.iter().all(|it| self.is_held(*it, world))
                    || self.is_due(until, world) =>
            {
                self.ask(fetcher, world);
            }
            _ => return false,
        }
        true
    }

    fn is_held(&self, partition: usize, world: &World) -> bool {
        !matches!(self.hosted[partition].replica.duty, Duty::Follow { .. })
            || self.bounds(partition, world).is_none()
            || self.position(partition, world).is_some()
    }

    fn survey(&self, fetcher: &mut Fetcher) {
        fetcher.followed.resize(self.hosted.len(), Followed::default());
        for (followed, hosted) in fetcher.followed.iter_mut().zip(&self.hosted) {
            let placement = &hosted.topic.placement;
            let follows =
                placement.owner == Some(fetcher.owner) && placement.replicas.contains(&self.here);
            let epoch = follows.then_some(placement.epoch);
            if std::mem::replace(&mut followed.epoch, epoch) != epoch {
                followed.asked = None;
            }
            followed.due |= followed.asked.is_none();
            followed.in_sync = follows && placement.in_sync.contains(&self.here);
        }
    }

    fn ask(&mut self, fetcher: &mut Fetcher, world: &mut World) {
        if std::mem::take(&mut fetcher.unseen_change) {
            self.survey(fetcher);
            if fetcher.followed.iter().all(|it| it.epoch.is_none()) {
                return *fetcher = Fetcher { unseen_change: false, ..Fetcher::new(fetcher.owner) };
            }
        }
        let opens = fetcher.line.is_none();
        let dial = || {
            let owner = world.listening[slot(fetcher.owner)]?;
            Some((Connection(world.fresh_id()), owner))
        };
        fetcher.line = fetcher.line.or_else(dial);
        let Some((connection, owner)) = fetcher.line else { return fetcher.hang_up(world) };

        let (follower, incarnation) = (self.id, self.incarnation);
        let positions = self.due_positions(fetcher, world);
        let fetch = Fetch { connection, opens, follower, incarnation, positions };
        // A repeat can only come on another connection, where it may be overtaken by many others.
        if world.chance(world.weather.lost_message) {
            world.met.push("duplicated fetches");
            let (connection, delay) = (Connection(world.fresh_id()), world.rng.u64(..2500));
            let repeat = Fetch { connection, opens: true, ..fetch.clone() };
            world.tell(delay, owner, Input::Fetch(repeat));
        }
        world.send(self.here, owner, Input::Fetch(fetch));
        fetcher.step = Step::Listen { until: world.now + SILENCE, hurried: false };
    }

    fn due_positions(&self, fetcher: &mut Fetcher, world: &World) -> Vec<(usize, Position)> {
        let retry = fetcher.retry_at.take_if(|at| *at <= world.now).is_some();
        let remind = fetcher.remind_at <= world.now;
        if remind {
            fetcher.remind_at = world.now + WAIT;
        }
        fetcher.chore_done = false;
        let mut positions = Vec::new();
        for partition in 0..self.hosted.len() {
            let it = &mut fetcher.followed[partition];
            let due = it.due || retry && it.resting || remind && !it.in_sync;
            (it.due, it.resting) = (false, it.resting && !retry);
            if due && let Some(epoch) = it.epoch {
                it.asked = self.position(partition, world).filter(|at| at.epoch == epoch);
                match it.asked {
                    Some(position) => positions.push((partition, position)),
                    None => fetcher.rest(partition, world),
                }
            }
        }
        positions
    }

    pub fn on_answer(
        &mut self,
        connection: Connection,
        parts: Vec<(usize, Verdict, Vec<Batch>)>,
        world: &mut World,
    ) {
        let mut fetchers = std::mem::take(&mut self.fetchers);
        if let Some(it) =
            fetchers.iter_mut().find(|it| it.line.is_some_and(|it| it.0 == connection))
        {
            let copied = parts.into_iter().filter_map(|part| self.take_part(it, part, world));
            it.step = Step::Sync { copied: copied.collect(), until: world.now + WAIT };
        }
        self.fetchers = fetchers;
    }

    /// Gives the partition if it now has records to sync.
    fn take_part(
        &mut self,
        fetcher: &mut Fetcher,
        (partition, verdict, batches): (usize, Verdict, Vec<Batch>),
        world: &mut World,
    ) -> Option<usize> {
        let (followed, waiter) = (&mut fetcher.followed[partition], fetcher.line.map(|it| it.0));
        let asked = followed.asked?;
        if !batches.is_empty() || !matches!(verdict, Verdict::Agreed { .. }) {
            followed.asked = None;
        }
        match (self.copy(partition, (asked, verdict), &batches, world), verdict) {
            (Some(Some(repair)), _) => {
                followed.busy = true;
                self.begin(partition, Chore::Repair(repair), waiter, world);
            }
            (Some(None), Verdict::Agreed { start, .. }) => {
                if start > asked.start && !std::mem::replace(&mut followed.busy, true) {
                    self.begin(partition, Chore::Trim(start), waiter, world);
                }
                followed.due |= !batches.is_empty();
                return batches.first().map(|_| partition);
            }
            _ => fetcher.rest(partition, world),
        }
        None
    }
}
