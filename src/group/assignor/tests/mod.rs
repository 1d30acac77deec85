//! Random problems, and the score by which answers are compared.

mod exact;
mod spread;
mod stories;

use fastrand::Rng;

use super::{Assignment, Member, Partition, Problem, Rack, Seat, Strategy, assign, local_count};

/// The three aims, in order. Less is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    squares: i64,
    remote: i64,
    moved: i64,
}

/// The most that a random problem has of each thing.
#[derive(Clone, Copy)]
struct Size {
    members: usize,
    subscriptions: usize,
    topics: usize,
    partitions: usize,
    racks: u32,
}

fn random_problem(seed: u64, size: Size) -> Problem {
    let rng = &mut Rng::with_seed(seed);
    let racks = rng.u32(1..=size.racks);
    let rack = |rng: &mut Rng| (rng.u8(..6) > 0).then(|| Rack(rng.u32(..racks)));
    let mut topics = vec![Vec::new(); rng.usize(1..=size.topics)];
    let density = rng.u8(1..=4);
    let subscriptions: Vec<Vec<usize>> = (0..rng.usize(1..=size.subscriptions))
        .map(|_| (0..topics.len()).filter(|_| rng.u8(..5) < density).collect())
        .collect();
    let members: Vec<_> = (0..rng.usize(2..=size.members))
        .map(|_| Member { subscription: rng.usize(..subscriptions.len()), home: rack(rng) })
        .collect();
    let held = rng.u8(..=4);
    for _ in 0..rng.usize(size.partitions / 2..=size.partitions) {
        let holder = (rng.u8(..4) < held).then(|| Seat(rng.u32(..members.len() as u32)));
        let topic = rng.usize(..topics.len());
        topics[topic].push(Partition { rack: rack(rng), holder });
    }
    Problem { topics, subscriptions, members }
}

/// What a strategy hands out as one, and what giving it to each member costs.
struct Unit {
    places: Vec<(usize, usize)>,
    /// For each subscriber: its seat, and how many partitions are then remote and moved.
    offers: Vec<(usize, i64, i64)>,
}

fn units(strategy: Strategy, problem: &Problem) -> Vec<Unit> {
    let reads =
        |member: &Member, topic| problem.subscriptions[member.subscription].contains(&topic);
    let mut units: Vec<Unit> = Vec::new();
    for (topic, partitions) in problem.topics.iter().enumerate() {
        let mut nothing = Vec::new();
        for (seat, member) in problem.members.iter().enumerate() {
            if reads(member, topic) {
                nothing.push((seat, 0, 0));
            }
        }
        if nothing.is_empty() {
            continue;
        }
        for (number, partition) in partitions.iter().enumerate() {
            let place =
                if strategy == Strategy::LocalStickyByNumber { number } else { units.len() };
            if place == units.len() {
                units.push(Unit { places: Vec::new(), offers: nothing.clone() });
            }
            units[place].places.push((topic, number));
            for (seat, remote, moved) in &mut units[place].offers {
                let home = problem.members[*seat].home;
                let is_local = home.is_some() && home == partition.rack;
                *remote += i64::from(!is_local);
                *moved += i64::from(partition.holder != Some(Seat(*seat as u32)));
            }
        }
    }
    units
}

/// Checks that each unit goes whole to a subscriber, and that nothing else is assigned. Returns the
/// offer that each unit took.
fn offers_taken(units: &[Unit], assignment: &Assignment) -> Vec<(usize, i64, i64)> {
    let mut rest = assignment.clone();
    let taken = units.iter().map(|unit| {
        let (topic, number) = unit.places[0];
        let seat = rest[topic][number].expect("a subscribed partition is assigned");
        for &(topic, number) in &unit.places {
            assert_eq!(rest[topic][number].take(), Some(seat), "a unit stays whole");
        }
        *unit.offers.iter().find(|offer| offer.0 == seat.index()).expect("its member subscribes")
    });
    let taken = taken.collect();
    assert!(rest.iter().all(|topic| topic.iter().all(Option::is_none)));
    taken
}

fn hold(problem: &mut Problem, assignment: &Assignment) {
    for (partition, &seat) in problem.topics.iter_mut().flatten().zip(assignment.iter().flatten()) {
        partition.holder = seat;
    }
}
