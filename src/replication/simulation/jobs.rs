//! A process's writes to etcd. One at a time, each is decided on the image, committed on
//! condition that nothing it read has changed, and waited for.

use std::collections::VecDeque;

use super::etcd::{Image, Key, Revision, Topic, Transaction, Write};
use super::process::Process;
use super::world::{Plant, World};
use crate::metadata::{Fence, Holdings, Stage};
use crate::partition::Proposal;
use crate::site::Roll;
use crate::types::InstanceId;

pub enum Job {
    Claim,
    Restart(Holdings),
    Announce,
    Appear(Stage),
    StandForController,
    Tend(Roll),
    Propose(Fence, Vec<(usize, Proposal)>),
    Withdraw(Vec<(usize, Holdings)>),
    HandOver,
    /// An operator's change to one partition.
    Order(usize, Order),
    /// Takes an instance off the partitions or, once none names it, off the site's list.
    Remove(InstanceId),
}

pub enum Order {
    Move(Vec<InstanceId>),
    CancelMove,
    ElectPreferred,
    MinInSync(Option<usize>),
    AllowUncleanElection,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    Fenced,
    /// The write may have landed, and may yet.
    Unavailable,
}

#[derive(Default)]
pub struct Jobs {
    /// The first is the one under way.
    queue: VecDeque<Job>,
    step: Step,
}

#[derive(Clone, Copy, Default)]
enum Step {
    #[default]
    Decide,
    Commit,
    Learn(Option<(bool, Revision)>),
}

impl Jobs {
    pub fn submit(&mut self, job: Job) {
        self.queue.push_back(job);
    }

    pub fn on_outcome(&mut self, outcome: Option<(bool, Revision)>) {
        self.step = Step::Learn(outcome);
    }
}

/// A transaction, and the image that it depends on.
struct Draft<'a>(&'a Image, Transaction);

impl Draft<'_> {
    fn guard(&mut self, key: Key) {
        self.1.unchanged.push((key, self.0.revision_of(key)));
    }

    fn put(&mut self, write: Write) {
        self.guard(match write {
            Write::Topic(partition, _) => Key::Topic(partition),
            Write::Instance(id, _) => Key::Instance(id),
            Write::Presence(process, ..) => Key::Presence(process.instance),
            Write::Controller(..) => Key::Controller,
        });
        self.1.writes.push(write);
    }

    fn edit_each(&mut self, change: impl Fn(usize, &mut Topic)) {
        for (partition, (old, _)) in self.0.topics.iter().enumerate() {
            let mut new = Topic::clone(old);
            change(partition, &mut new);
            if new != **old {
                self.put(Write::Topic(partition, new.into()));
            }
        }
    }
}

impl Process {
    pub fn is_member(&self) -> bool {
        self.image.holder_of(self.here) == Some(self.id)
    }

    pub fn is_controller(&self) -> bool {
        self.image.controller.is_some_and(|((id, _), _)| id == self.here) && self.is_member()
    }

    /// Takes the first job as far as it can go, and gives it back if it has ended.
    pub fn run_jobs(&mut self, world: &mut World) -> Option<(Job, Result<(), Failure>)> {
        let job = self.jobs.queue.front()?;
        let result = match self.jobs.step {
            Step::Commit => return None,
            Step::Learn(None) => Err(Failure::Unavailable),
            Step::Learn(Some((_, revision))) if self.image.revision < revision => return None,
            Step::Learn(Some((true, _))) => Ok(()),
            Step::Decide | Step::Learn(Some((false, _))) => match self.decide(job, world) {
                Ok(txn) if !txn.writes.is_empty() => {
                    self.jobs.step = Step::Commit;
                    world.commit(self.id, txn);
                    return None;
                }
                decided => decided.map(drop),
            },
        };
        self.jobs.step = Step::Decide;
        Some((self.jobs.queue.pop_front()?, result))
    }

    fn fence(&self, fence: Fence, draft: &mut Draft) -> Result<(), Failure> {
        let guarded = match fence {
            Fence::None => return Ok(()),
            Fence::Member if self.is_member() => self.here,
            Fence::Controller if self.is_controller() => {
                draft.guard(Key::Controller);
                self.here
            }
            Fence::Serving(id, incarnation) if self.image.serves_as(id, incarnation) => id,
            _ => return Err(Failure::Fenced),
        };
        draft.guard(Key::Presence(guarded));
        Ok(())
    }

    fn decide(&self, job: &Job, world: &World) -> Result<Transaction, Failure> {
        let (here, image, lease) = (self.here, &*self.image, world.etcd.lease_of(self.here));
        let free = image.holder_of(here).is_none() || self.is_member();
        let mut draft = Draft(image, Transaction::default());
        let fence = match job {
            Job::Restart(_) | Job::Announce | Job::Withdraw(_) | Job::HandOver => Fence::Member,
            Job::StandForController => Fence::Member,
            Job::Tend(_) => Fence::Controller,
            Job::Propose(fence, _) => *fence,
            Job::Claim | Job::Appear(_) | Job::Order(..) | Job::Remove(_) => Fence::None,
        };
        self.fence(fence, &mut draft)?;
        match job {
            Job::Claim if free => draft.put(Write::Presence(self.id, Stage::Joining, lease)),
            Job::Announce => {
                draft.put(Write::Instance(here, Some(self.incarnation)));
                draft.put(Write::Presence(self.id, Stage::Serving, lease));
            }
            Job::Appear(stage) if free && image.incarnation(here) == Some(self.incarnation) => {
                draft.put(Write::Instance(here, Some(self.incarnation)));
                draft.put(Write::Presence(self.id, *stage, lease));
            }
            Job::Claim | Job::Appear(_) => return Err(Failure::Fenced),
            Job::StandForController if image.controller.is_some() => {}
            Job::StandForController => draft.put(Write::Controller(here, lease)),
            Job::Restart(held) => draft.edit_each(|_, it| {
                it.placement.restart(here, *held, &it.config);
            }),
            Job::Tend(roll) => draft.edit_each(|_, it| {
                roll.tend(&mut it.placement, &it.config);
                if world.plant == Some(Plant::ElectAnyReplica) {
                    it.placement.elect_unclean(|id| image.serves(id));
                }
            }),
            Job::Propose(_, proposals) => draft.edit_each(|partition, it| {
                for (_, proposal) in proposals.iter().filter(|it| it.0 == partition) {
                    proposal.apply(&mut it.placement, &it.config);
                }
            }),
            Job::Withdraw(damaged) => draft.edit_each(|partition, it| {
                for (_, held) in damaged.iter().filter(|it| it.0 == partition) {
                    it.placement.withdraw(here, *held, &it.config);
                }
            }),
            Job::HandOver => draft.edit_each(|_, it| {
                it.placement.hand_over(here, |id| image.serves(id), &it.config);
            }),
            Job::Order(only, order) => draft.edit_each(|partition, it| {
                if partition == *only {
                    order.apply(it, image);
                }
            }),
            Job::Remove(id) => {
                let needed = image.topics.iter().any(|it| it.0.placement.depends_on(*id));
                if needed || image.holder_of(*id).is_some() || image.incarnation(*id).is_none() {
                    return Err(Failure::Fenced);
                }
                draft.guard(Key::Presence(*id));
                draft.edit_each(|_, it| it.placement.abandon(*id, here, &it.config));
                if draft.1.writes.is_empty() {
                    draft.put(Write::Instance(*id, None));
                }
            }
        }
        Ok(draft.1)
    }
}

impl Order {
    /// One that is refused changes nothing.
    fn apply(&self, Topic { placement, config }: &mut Topic, image: &Image) {
        let serves = |id| image.serves(id);
        let moved = match self {
            Self::Move(to) if to.iter().any(|id| image.incarnation(*id).is_none()) => return,
            Self::Move(to) => placement.begin_move(to.clone(), config),
            Self::CancelMove => placement.cancel_move(config),
            Self::ElectPreferred => return placement.elect_preferred(serves),
            Self::MinInSync(min) => {
                config.min_in_sync = *min;
                return placement.settle(config);
            }
            Self::AllowUncleanElection => return config.unclean_election = true,
        };
        if moved.is_ok() {
            placement.finish_move(config);
            placement.elect(serves, config);
        }
    }
}
