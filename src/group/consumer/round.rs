//! One run of the assignor: what it is given, and whether its answer is worth a new epoch.

use std::collections::HashMap;
use std::sync::Arc;

use super::pattern::Names;
use super::{Assignor, Epoch, Member, PartitionSet, Subscription};
use crate::group::Name;
use crate::group::assignor::{self, Problem, Strategy};
use crate::group::locality::{Terrain, improves_locality};
use crate::types::PartitionKey;

pub struct Round {
    /// The group's, when the round began.
    pub epoch: Epoch,
    pub cause: Cause,
    pub assignor: Assignor,
    pub terrain: Terrain,
    pub members: Vec<Seated>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The group's epoch has been raised.
    Members,
    /// The target may no longer be the partitions that members read.
    Topics,
    /// Owners have settled, and more partitions may be local.
    Owners,
}

pub struct Seated {
    pub member: Arc<Member>,
    /// What its regex gives it.
    pub matched: Option<Names>,
    /// How many matches the group holds for that.
    pub matches: usize,
    /// No earlier round has taken in its subscription.
    pub is_new: bool,
    pub home: Option<Name>,
    pub target: PartitionSet,
}

impl Round {
    /// A target for each member; `None` if those that they have are to stand. Blocks.
    pub fn decide(&self) -> Option<Vec<PartitionSet>> {
        // Static members sit by their lasting names, so that a restart changes nothing.
        let mut order: Vec<_> = (0..self.members.len()).collect();
        order.sort_by_key(|&place| &self.members[place].member.instance_id);
        let problem = self.problem(&order);
        // The round of its own epoch may have gone ahead before its regex was matched.
        let has_latecomer = self.members.iter().any(|it| it.is_new && it.matched.is_some());
        let is_needed = self.cause == Cause::Members || has_latecomer || !self.is_covered(&problem);
        if !is_needed && self.cause == Cause::Topics {
            return None;
        }
        let strategy = match self.assignor {
            // franz-go always names `uniform` or `range`, and nothing in `uniform` forbids locality.
            Assignor::LocalSticky | Assignor::Uniform => Strategy::LocalSticky,
            Assignor::Range => Strategy::Range,
        };
        let assignment = assignor::assign(strategy, &problem);
        if !is_needed && !improves_locality(&problem, &assignment) {
            return None;
        }
        let mut targets = vec![PartitionSet::default(); order.len()];
        for (&place, share) in order.iter().zip(self.terrain.shares(&assignment, order.len())) {
            let keys = share.into_iter().flat_map(|(topic, indexes)| {
                indexes.into_iter().map(|index| PartitionKey { topic: topic.id, index })
            });
            targets[place] = keys.collect();
        }
        let is_news = !targets.iter().eq(self.members.iter().map(|it| &it.target));
        (is_news || self.cause == Cause::Members).then_some(targets)
    }

    fn problem(&self, order: &[usize]) -> Problem {
        let topics = self.terrain.topics().iter().enumerate();
        let places: HashMap<_, _> = topics.map(|(place, topic)| (topic.id, place)).collect();
        let (mut survey, mut numbers) = (self.terrain.survey(), HashMap::new());
        for Seated { member, matched, home, target, .. } in
            order.iter().map(|&place| &self.members[place])
        {
            let subscription = *numbers
                .entry((&member.subscription, matched.as_ref().map(|it| it.as_ptr())))
                .or_insert_with(|| {
                    survey.subscription(self.places_of(&member.subscription, matched.as_ref()))
                });
            let held = target.iter().filter_map(|key| Some((*places.get(&key.topic)?, key.index)));
            survey.add(subscription, home.as_deref(), held);
        }
        survey.finish()
    }

    fn places_of(
        &self,
        Subscription { topics, .. }: &Subscription,
        matched: Option<&Names>,
    ) -> Vec<usize> {
        let names = topics.iter().chain(matched.into_iter().flat_map(|names| names.iter()));
        names.filter_map(|name| self.terrain.place_of(name)).collect()
    }

    /// Whether the targets give each partition to one member that reads its topic, and no more.
    fn is_covered(&self, problem: &Problem) -> bool {
        let targeted: usize = self.members.iter().map(|it| it.target.len()).sum();
        let is_placed = |topic: usize, partition: &assignor::Partition| {
            partition.holder.is_some_and(|seat| {
                let subscription = problem.members[seat.0 as usize].subscription;
                problem.subscriptions[subscription].binary_search(&topic).is_ok()
            })
        };
        let mut topics = problem.topics.iter().enumerate();
        targeted == problem.topics.iter().map(Vec::len).sum::<usize>()
            && topics.all(|(topic, partitions)| partitions.iter().all(|it| is_placed(topic, it)))
    }
}
