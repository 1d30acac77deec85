//! The tasks that write to etcd: joining, staying, leaving, the controller and the keeper.

use std::collections::BTreeMap;
use std::time::Duration;

use super::hosted::Chore;
use super::jobs::{Failure, Job};
use super::process::{Input, Process};
use super::world::{FAILURE_TIMEOUT, LAG_TIMEOUT, Millis, RETURN_DELAY, World, slot};
use crate::config::{SiteConfig, SyncMode};
use crate::metadata::{Fence, Holdings, Stage};
use crate::site::Attendance;
use crate::types::{Incarnation, Offset};

const RETRY_DELAY: Millis = 150;
const FAREWELL: Millis = 250;

/// The time of a task that waits for a job, or for a change.
const NEVER: Millis = Millis::MAX;

pub struct Tasks {
    leaving: bool,
    stay_at: Millis,
    attendance: Attendance,
    /// Whether the image has changed since attendance was last taken.
    pub unseen_change: bool,
    tending: bool,
    control_at: Millis,
    pub look_over_at: Millis,
    /// While the keeper is at work, the jobs that it has yet to submit, last first.
    keeping: Option<Vec<Job>>,
}

impl Tasks {
    pub fn new() -> Self {
        let config = SiteConfig {
            failure_timeout: Duration::from_millis(FAILURE_TIMEOUT),
            return_delay: Duration::from_millis(RETURN_DELAY),
            ..SiteConfig::default()
        };
        Self {
            leaving: false,
            stay_at: 0,
            attendance: Attendance::new(&config),
            unseen_change: true,
            tending: false,
            control_at: NEVER,
            look_over_at: 0,
            keeping: None,
        }
    }
}

impl Process {
    pub fn run_tasks(&mut self, world: &mut World) {
        if !self.tasks.leaving {
            self.stay(world);
            self.control(world);
        }
        if self.tasks.keeping.is_none() && self.is_due(self.tasks.look_over_at, world) {
            self.look_over(world);
        }
    }

    pub fn leave(&mut self) {
        if !std::mem::replace(&mut self.tasks.leaving, true) {
            self.jobs.submit(Job::Appear(Stage::Leaving));
        }
    }

    fn stay(&mut self, world: &World) {
        let member = self.is_member();
        let needed = !self.out_of_touch && (!member || self.image.controller.is_none());
        if needed && self.is_due(self.tasks.stay_at, world) {
            self.tasks.stay_at = NEVER;
            let job = if member { Job::StandForController } else { Job::Appear(Stage::Serving) };
            self.jobs.submit(job);
        }
    }

    fn control(&mut self, world: &World) {
        if self.tasks.tending
            || !self.tasks.unseen_change && !self.is_due(self.tasks.control_at, world)
        {
            return;
        }
        let (now, in_charge) = (world.instant(), self.is_controller() && !self.out_of_touch);
        let (image, tasks) = (&self.image, &mut self.tasks);
        let known = world.instances().filter(|id| image.incarnation(*id).is_some());
        tasks.attendance.observe(known.map(|id| (id, image.serves(id))), self.reconnections, now);
        let deadline = tasks.attendance.next_deadline(now);
        tasks.control_at = deadline.map_or(NEVER, |at| (at - world.began).as_millis() as Millis);
        (tasks.unseen_change, tasks.tending) = (false, in_charge);
        if in_charge {
            self.jobs.submit(Job::Tend(tasks.attendance.roll(now)));
        }
        self.is_due(self.tasks.control_at, world);
    }

    fn look_over(&mut self, world: &mut World) {
        let (mut proposals, mut damaged) = (BTreeMap::<Fence, Vec<_>>::new(), Vec::new());
        let (here, now, lag_timeout) = (self.here, world.instant(), LAG_TIMEOUT);
        for partition in world.partitions() {
            let (hosted, log) = (&mut self.hosted[partition], world.log(here, partition));
            if let Some(owner) = hosted.replica.owner_mut().filter(|_| !log.damaged) {
                for proposal in owner.review(log.end, now, Duration::from_millis(lag_timeout)) {
                    proposals.entry(proposal.fence()).or_default().push((partition, proposal));
                }
            }
            let held = if log.emptied { Holdings::Nothing } else { Holdings::Most };
            let placement = &hosted.topic.placement;
            if hosted.under_repair {
                continue;
            } else if log.damaged && placement.must_give_way(here, held) {
                damaged.push((partition, held));
            } else if !log.damaged && log.end > Offset(0) && !placement.replicas.contains(&here) {
                self.begin(partition, Chore::Discard, None, world);
            }
        }
        let withdrawal = (!damaged.is_empty()).then_some(Job::Withdraw(damaged));
        let proposals = proposals.into_iter().map(|(fence, it)| Job::Propose(fence, it));
        self.tasks.keeping = Some(proposals.chain(withdrawal).rev().collect());
        self.tasks.look_over_at = NEVER;
        self.keep_on(true, world);
    }

    /// Submits the keeper's next job, or lets it pause.
    fn keep_on(&mut self, go_on: bool, world: &World) {
        match self.tasks.keeping.as_mut().and_then(Vec::pop).filter(|_| go_on) {
            Some(job) => self.jobs.submit(job),
            None => {
                let at = self.tasks.look_over_at.min(world.now + LAG_TIMEOUT / 4);
                (self.tasks.keeping, self.tasks.look_over_at) = (None, at);
                self.is_due(at, world);
            }
        }
    }

    /// Lets the task that submitted a job go on.
    pub fn on_done(&mut self, job: Job, result: Result<(), Failure>, world: &mut World) {
        let (here, unavailable) = (self.here, result == Err(Failure::Unavailable));
        match job {
            Job::Claim | Job::Restart(_) | Job::Announce if result.is_err() => {
                world.tell(RETRY_DELAY, self.id, Input::Submit(Job::Claim));
            }
            Job::Claim => {
                let identity = world.disks[slot(here)].identity;
                let held = Holdings::at_start(identity, self.image.incarnation(here));
                world.note(None, format_args!("{here} holds {held:?}"));
                self.jobs.submit(Job::Restart(held));
            }
            Job::Restart(_) => {
                self.incarnation = Incarnation(self.image.revision);
                let disk = &mut world.disks[slot(here)];
                disk.identity = Some((self.incarnation, world.sync == SyncMode::Interval));
                for (log, (topic, _)) in disk.logs.iter_mut().zip(&self.image.topics) {
                    log.robbed = false;
                    log.rolled_back &= topic.placement.holders().any(|id| id == here);
                }
                world.partitions().for_each(|partition| world.audit_holders(partition));
                let opening = world.delay(world.weather.slow_disk, 500);
                world.tell(opening, self.id, Input::Submit(Job::Announce));
            }
            Job::Announce => self.serve(world),
            Job::Appear(Stage::Leaving) if result.is_ok() => self.jobs.submit(Job::HandOver),
            Job::HandOver if result.is_ok() => {
                world.met.push("handovers");
                world.revoke(world.etcd.lease_of(here));
                self.exit_at = Some(world.now + FAREWELL);
            }
            Job::Appear(Stage::Leaving) | Job::HandOver => self.exit_at = Some(world.now),
            Job::Appear(_) if result == Err(Failure::Fenced) => self.exit_at = Some(world.now),
            Job::Appear(_) | Job::StandForController => {
                self.tasks.stay_at = world.now + if unavailable { RETRY_DELAY } else { 0 };
            }
            Job::Tend(_) => {
                self.tasks.tending = false;
                if unavailable {
                    self.tasks.control_at = world.now + RETRY_DELAY;
                }
            }
            Job::Propose(fence, proposals) => {
                match (fence, result) {
                    (Fence::None, Ok(())) => world.met.push("expulsions for lag"),
                    (Fence::Member, Ok(())) => world.met.push("resignations"),
                    (Fence::Serving(..), Err(Failure::Fenced)) => {
                        world.met.push("fenced admissions")
                    }
                    _ => {}
                }
                for (partition, proposal) in proposals.into_iter().filter(|_| !unavailable) {
                    if let Some(owner) = self.hosted[partition].replica.owner_mut() {
                        owner.on_settled(proposal);
                    }
                    self.publish(partition, world);
                }
                self.keep_on(!unavailable, world);
            }
            Job::Withdraw(damaged) => {
                for (partition, _) in damaged.into_iter().filter(|_| result.is_ok()) {
                    if self.hosted[partition].topic.placement.holders().all(|id| id != here) {
                        self.begin(partition, Chore::SetAside, None, world);
                    }
                }
                self.keep_on(false, world);
            }
            Job::Remove(_) if result.is_ok() => self.jobs.submit(job),
            Job::Order(..) | Job::Remove(_) => {}
        }
    }
}
