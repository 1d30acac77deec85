//! Shares partitions among a group's members. It knows numbers only, and nothing of Kafka.
//!
//! `tiers` settles what is fair. `sticky` and `by_number` then state locality and stickiness as
//! costs in a `flow` network, whose member side is `seating`. `docs/assignor.md` says why the
//! result is exact.

mod by_number;
mod flow;
mod range;
mod seating;
mod sticky;
#[cfg(test)]
mod tests;
mod tiers;

/// A rack, numbered from 0 within one problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rack(pub u32);

/// A place in [`Problem::members`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seat(pub u32);

/// The order of members and of topics breaks ties, so callers keep it the same between rounds.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    /// Each topic's partitions.
    pub topics: Vec<Vec<Partition>>,
    /// The different sets of topics that members read, as ascending places in `topics`.
    pub subscriptions: Vec<Vec<usize>>,
    pub members: Vec<Member>,
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// A place in [`Problem::subscriptions`].
    pub subscription: usize,
    pub home: Option<Rack>,
}

#[derive(Clone, Copy, Debug)]
pub struct Partition {
    /// Its owner's.
    pub rack: Option<Rack>,
    /// Who had it before. That member may no longer subscribe to its topic.
    pub holder: Option<Seat>,
}

/// Who gets each partition, laid out as [`Problem::topics`]. `None` only if nobody subscribes.
pub type Assignment = Vec<Vec<Option<Seat>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Fair, then local, then sticky.
    LocalSticky,
    /// The same, with one partition number across all topics as the unit. All subscriptions must
    /// be equal: if they are not, there is no such unit, and this is `LocalSticky`.
    LocalStickyByNumber,
    /// Kafka's `range`.
    Range,
}

/// The same problem always gets the same answer. A large one takes too long for a network thread.
pub fn assign(strategy: Strategy, problem: &Problem) -> Assignment {
    let mut assignment = problem.topics.iter().map(|topic| vec![None; topic.len()]).collect();
    match strategy {
        Strategy::LocalStickyByNumber if let Some(topics) = problem.common_subscription() => {
            by_number::assign(problem, topics, &mut assignment);
        }
        Strategy::LocalSticky | Strategy::LocalStickyByNumber => {
            sticky::assign(problem, &mut assignment);
        }
        Strategy::Range => range::assign(problem, &mut assignment),
    }
    assignment
}

/// How many partitions go to a member whose home is their rack.
pub fn local_count(problem: &Problem, assignment: &Assignment) -> usize {
    let topics = problem.topics.iter().zip(assignment);
    topics
        .flat_map(|(partitions, seats)| partitions.iter().zip(seats))
        .filter(|(partition, seat)| {
            seat.is_some_and(|seat| problem.members[seat.index()].is_at(partition.rack))
        })
        .count()
}

impl Seat {
    fn index(self) -> usize {
        self.0 as usize
    }
}

impl Member {
    fn is_at(&self, rack: Option<Rack>) -> bool {
        rack.is_some() && self.home == rack
    }
}

impl Problem {
    /// The topics that every member reads, if there are members and none reads any other.
    fn common_subscription(&self) -> Option<&[usize]> {
        let first = self.members.first()?.subscription;
        let topics = &self.subscriptions[first];
        let same = |place: usize| place == first || self.subscriptions[place] == *topics;
        self.members.iter().all(|member| same(member.subscription)).then_some(topics)
    }

    /// Each subscription's members, in order.
    fn seats_by_subscription(&self) -> Vec<Vec<Seat>> {
        let mut seats = vec![Vec::new(); self.subscriptions.len()];
        for (seat, member) in (0..).zip(&self.members) {
            seats[member.subscription].push(Seat(seat));
        }
        seats
    }
}
