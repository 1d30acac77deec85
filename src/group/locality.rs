//! What both group protocols need to keep members beside their partitions: where a group's topics
//! lie, that as a problem for the assignor, and when owners have settled.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Name;
use super::assignor::{self, Assignment, Problem, Rack, Seat};
use crate::metadata::{Clue, Image, Placement, Topic, Whereabouts};
use crate::types::{InstanceId, PartitionIndex};

/// The topics that a group reads and the racks of the site, at one moment. It holds no lock, so a
/// job can take it along.
#[derive(Clone, Default)]
pub struct Terrain {
    /// In order of name. A topic's place here is its place in the problem.
    topics: Vec<Arc<Topic>>,
    /// In order of id.
    racks: Vec<(InstanceId, Name)>,
}

impl Terrain {
    /// Names may repeat, and those of no topic are left out.
    pub fn of<'a>(image: &Image, names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut topics: Vec<_> = names.into_iter().filter_map(|name| image.topic(name)).collect();
        topics.sort_unstable_by_key(|topic| &topic.name);
        topics.dedup_by_key(|topic| topic.id);
        let racks = image.instances().iter().map(|(&id, it)| (id, it.rack.as_str().into()));
        Self { topics: topics.into_iter().cloned().collect(), racks: racks.collect() }
    }

    pub fn topics(&self) -> &[Arc<Topic>] {
        &self.topics
    }

    pub fn partition_count(&self) -> usize {
        self.topics.iter().map(|topic| topic.partitions.len()).sum()
    }

    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.topics.binary_search_by_key(&name, |topic| &topic.name).ok()
    }

    /// Whether anything in it has changed since. This is cheap.
    pub fn is_behind(&self, image: &Image) -> bool {
        let stands = |topic: &Arc<Topic>| {
            image.topic_by_id(topic.id).is_some_and(|now| Arc::ptr_eq(now, topic))
        };
        let racks = image.instances().iter().map(|(&id, it)| (id, it.rack.as_str()));
        !self.topics.iter().all(stands) || !racks.eq(self.racks.iter().map(|(id, it)| (*id, &**it)))
    }

    /// Whether the same racks hold the same partitions in both.
    pub fn is_like(&self, other: &Self) -> bool {
        let alike = |(ours, theirs): (&Arc<Topic>, &Arc<Topic>)| {
            Arc::ptr_eq(ours, theirs)
                || ours.id == theirs.id && self.racks_of(ours).eq(other.racks_of(theirs))
        };
        self.racks == other.racks
            && self.topics.len() == other.topics.len()
            && self.topics.iter().zip(&other.topics).all(alike)
    }

    pub fn survey(&self) -> Survey<'_> {
        let mut racks = HashMap::new();
        for (_, name) in &self.racks {
            let next = Rack(racks.len() as u32);
            racks.entry(&**name).or_insert(next);
        }
        let partition = |rack: Option<&str>| assignor::Partition {
            rack: rack.map(|name| racks[name]),
            holder: None,
        };
        let topics = self.topics.iter().map(|it| self.racks_of(it).map(partition).collect());
        let problem = Problem { topics: topics.collect(), ..Problem::default() };
        Survey { racks, subscriptions: HashMap::new(), problem }
    }

    /// What each of so many members gets: topics in order of name, and their partitions in order.
    pub fn shares(
        &self,
        assignment: &Assignment,
        members: usize,
    ) -> Vec<Vec<(&Topic, Vec<PartitionIndex>)>> {
        let mut shares = vec![Vec::<(&Topic, Vec<_>)>::new(); members];
        for (topic, seats) in self.topics.iter().zip(assignment) {
            for (seat, index) in seats.iter().zip(0..) {
                let Some(share) = seat.map(|seat| &mut shares[seat.0 as usize]) else { continue };
                match share.last_mut().filter(|(last, _)| last.id == topic.id) {
                    Some((_, partitions)) => partitions.push(PartitionIndex(index)),
                    None => share.push((topic, vec![PartitionIndex(index)])),
                }
            }
        }
        shares
    }

    fn racks_of(&self, topic: &Topic) -> impl Iterator<Item = Option<&str>> {
        topic.partitions.iter().map(|placement| {
            let place = self.racks.binary_search_by_key(&keeper(placement)?, |(id, _)| *id);
            Some(&*self.racks[place.ok()?].1)
        })
    }
}

/// A partition with no owner counts as its preferred owner's, so an outage moves no consumer.
fn keeper(placement: &Placement) -> Option<InstanceId> {
    placement.owner.or(placement.replicas.first().copied())
}

/// Puts members to the assignor. They take seats in the order in which they are added.
pub struct Survey<'a> {
    racks: HashMap<&'a str, Rack>,
    subscriptions: HashMap<Vec<usize>, usize>,
    problem: Problem,
}

impl Survey<'_> {
    /// Takes the places of some topics, in any order, and gives the number of that subscription.
    pub fn subscription(&mut self, mut topics: Vec<usize>) -> usize {
        topics.sort_unstable();
        topics.dedup();
        *self.subscriptions.entry(topics).or_insert_with_key(|topics| {
            self.problem.subscriptions.push(topics.clone());
            self.problem.subscriptions.len() - 1
        })
    }

    /// `held` gives topics by their places. Partitions that do not exist are ignored.
    pub fn add(
        &mut self,
        subscription: usize,
        home: Option<&str>,
        held: impl IntoIterator<Item = (usize, PartitionIndex)>,
    ) {
        let seat = Seat(self.problem.members.len() as u32);
        let home = home.and_then(|rack| self.racks.get(rack).copied());
        self.problem.members.push(assignor::Member { subscription, home });
        for (place, index) in held {
            if let Some(partition) = self.problem.topics[place].get_mut(index.0 as usize) {
                partition.holder = Some(seat);
            }
        }
    }

    pub fn finish(self) -> Problem {
        self.problem
    }
}

/// Whether `assignment` puts more partitions at home than their holders have now.
pub fn improves_locality(problem: &Problem, assignment: &Assignment) -> bool {
    let holders = |topic: &Vec<assignor::Partition>| topic.iter().map(|it| it.holder).collect();
    let standing = problem.topics.iter().map(holders).collect();
    assignor::local_count(problem, assignment) > assignor::local_count(problem, &standing)
}

/// Says when the owners of a group's partitions have stood still for `groups.locality_delay`.
pub struct Settling {
    delay: Duration,
    seen: Option<Terrain>,
    due: Option<Instant>,
}

impl Settling {
    pub fn new(delay: Duration) -> Self {
        Self { delay, seen: None, due: None }
    }

    /// Watches for changes to what an assignment is made from. One that is under way still counts.
    pub fn watch(&mut self, terrain: Option<Terrain>) {
        self.seen = terrain;
    }

    pub fn is_watching(&self) -> bool {
        self.seen.is_some()
    }

    /// Whether [`Self::observe`] has anything to do.
    pub fn is_behind(&self, image: &Image) -> bool {
        self.seen.as_ref().is_some_and(|seen| seen.is_behind(image))
    }

    pub fn observe(&mut self, image: &Image, now: Instant) {
        let Some(seen) = &self.seen else { return };
        let current = Terrain::of(image, seen.topics.iter().map(|topic| &*topic.name));
        if !current.is_like(seen) {
            self.restart(now);
        }
        self.seen = Some(current);
    }

    /// Something else has changed, or may have: a member's home, or the coordinator.
    pub fn restart(&mut self, now: Instant) {
        self.due = now.checked_add(self.delay);
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.due
    }

    /// True once for each time that things have settled.
    pub fn take_due(&mut self, now: Instant) -> bool {
        self.due.take_if(|at| *at <= now).is_some()
    }
}

/// One member's home, and how many of its partitions are there.
#[derive(Debug, PartialEq, Eq)]
pub struct Resident {
    pub member_id: Name,
    pub client_id: Name,
    pub home: Option<(Name, Clue)>,
    pub partitions: usize,
    pub local: usize,
}

impl Resident {
    pub fn new<'a>(
        image: &Image,
        (member_id, client_id): (&Name, &Name),
        whereabouts: &Whereabouts,
        held: impl IntoIterator<Item = &'a Placement>,
    ) -> Self {
        let home = image.home(whereabouts);
        let (mut partitions, mut local) = (0, 0);
        for placement in held {
            let rack = placement.owner.and_then(|owner| image.rack_of(owner));
            partitions += 1;
            local += usize::from(home.is_some_and(|home| rack == Some(home.rack)));
        }
        let home = home.map(|home| (home.rack.into(), home.clue));
        Self { member_id: member_id.clone(), client_id: client_id.clone(), home, partitions, local }
    }
}
