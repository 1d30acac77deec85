//! Groups of 10,000 members that read 100,000 partitions.

use std::iter::repeat_with;

use crate::assignor::{Member, Partition, Problem, Rack, Seat, Strategy, assign};
use fastrand::Rng;

const MEMBERS: usize = 10_000;
const PARTITIONS: usize = 100_000;

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// Everyone reads all of 1,000 topics.
    Equal,
    /// 100 subscriptions, each a random 1% to 100% of 1,000 topics.
    Hundred,
    /// 100 subscriptions of 5 to 50 topics, with a few topics and subscriptions far more popular
    /// than the rest, so that counts cannot be even.
    Skewed,
    /// Each member has its own random 1% to 100% of 1,000 topics.
    AllDifferent,
    /// Each member reads two of 10,000 topics, and shares one with each neighbour. A change at one
    /// end can move partitions all along the line.
    Chain,
    /// Each member reads the first so many of 1,000 topics of one size. Only one way to share the
    /// topics is fair, and the search has to rule out all others.
    Triangle,
    /// As `Hundred`, on 100 racks.
    ManyRacks,
}

#[derive(Clone, Copy, Debug)]
pub enum Start {
    Afresh,
    /// From the assignor's own answer, less one member.
    OneLeft,
    /// Every partition was held by a random member.
    Scrambled,
}

pub fn problem(strategy: Strategy, shape: Shape, start: Start) -> Problem {
    let rng = &mut Rng::with_seed(1);
    let mut problem = fresh(shape, rng);
    match start {
        Start::Afresh => {}
        Start::OneLeft => {
            let earlier = assign(strategy, &problem);
            problem.members.pop();
            let holders = earlier.into_iter().flatten();
            for (partition, holder) in problem.topics.iter_mut().flatten().zip(holders) {
                partition.holder = holder.filter(|seat| (seat.0 as usize) < problem.members.len());
            }
        }
        Start::Scrambled => {
            for partition in problem.topics.iter_mut().flatten() {
                partition.holder = Some(Seat(rng.u32(..MEMBERS as u32)));
            }
        }
    }
    problem
}

fn fresh(shape: Shape, rng: &mut Rng) -> Problem {
    let topics = match shape {
        Shape::Chain => MEMBERS,
        _ => 1_000,
    };
    let subscriptions = subscriptions(shape, topics, rng);
    let rack = |rng: &mut Rng, shares: [u32; 2]| match shape {
        Shape::ManyRacks => Rack(skewed(rng, 100) as u32),
        _ => {
            let draw = rng.u32(..100);
            Rack(u32::from(draw >= shares[0]) + u32::from(draw >= shares[0] + shares[1]))
        }
    };
    // The racks have 50%, 30% and 20% of the partitions, but 25%, 35% and 40% of the homes.
    let members = (0..MEMBERS).map(|seat| Member {
        subscription: match shape {
            Shape::Skewed => skewed(rng, subscriptions.len()),
            _ => seat % subscriptions.len(),
        },
        home: (rng.u8(..10) > 0).then(|| rack(rng, [25, 35])),
    });
    let members = members.collect();
    let mut topics = vec![Vec::new(); topics];
    for number in 0..PARTITIONS {
        let topic = match shape {
            Shape::Chain | Shape::Triangle => number % topics.len(),
            _ => topics.len() - 1 - skewed(rng, topics.len()),
        };
        topics[topic].push(Partition { rack: Some(rack(rng, [50, 30])), holder: None });
    }
    Problem { topics, subscriptions, members }
}

fn subscriptions(shape: Shape, topics: usize, rng: &mut Rng) -> Vec<Vec<usize>> {
    let any_share = |rng: &mut Rng| {
        let percent = rng.u8(1..=100);
        (0..topics).filter(|_| rng.u8(..100) < percent).collect()
    };
    let popular = |rng: &mut Rng| {
        let mut chosen: Vec<_> = (0..rng.u8(5..=50)).map(|_| skewed(rng, topics)).collect();
        chosen.sort_unstable();
        chosen.dedup();
        chosen
    };
    match shape {
        Shape::Equal => vec![(0..topics).collect()],
        Shape::Hundred | Shape::ManyRacks => repeat_with(|| any_share(rng)).take(100).collect(),
        Shape::AllDifferent => repeat_with(|| any_share(rng)).take(MEMBERS).collect(),
        Shape::Skewed => repeat_with(|| popular(rng)).take(100).collect(),
        Shape::Chain => (0..topics).map(|first| (first..topics).take(2).collect()).collect(),
        Shape::Triangle => (1..=topics).map(|count| (0..count).collect()).collect(),
    }
}

/// A number below `limit`. Half of them are in its first quarter.
fn skewed(rng: &mut Rng, limit: usize) -> usize {
    (rng.f64().powi(2) * limit as f64) as usize
}
