//! The assignor's answers are the best there are.

use std::collections::BTreeMap;
use std::ops::Range;

use super::*;

const SMALL: Size = Size { members: 4, subscriptions: 3, topics: 3, partitions: 6, racks: 3 };

/// Tries every way to give out `units`, on top of `counts` and `so_far`.
fn brute_force(units: &[Unit], counts: &mut [i64], so_far: Score) -> Score {
    let [unit, rest @ ..] = units else { return so_far };
    let mut best = Score { squares: i64::MAX, remote: 0, moved: 0 };
    for &(seat, remote, moved) in &unit.offers {
        let next = so_far.plus(counts[seat], remote, moved);
        counts[seat] += 1;
        best = best.min(brute_force(rest, counts, next));
        counts[seat] -= 1;
    }
    best
}

impl Score {
    /// With one more unit for a member that has `count`.
    fn plus(self, count: i64, remote: i64, moved: i64) -> Self {
        Self {
            squares: self.squares + 2 * count + 1,
            remote: self.remote + remote,
            moved: self.moved + moved,
        }
    }
}

fn score_and_best(strategy: Strategy, problem: &Problem, answer: &Assignment) -> (Score, Score) {
    let units = units(strategy, problem);
    let mut counts = vec![0; problem.members.len()];
    let best = brute_force(&units, &mut counts, Score::default());
    let mut score = Score::default();
    for (seat, remote, moved) in offers_taken(&units, answer) {
        score = score.plus(counts[seat], remote, moved);
        counts[seat] += 1;
    }
    (score, best)
}

fn check_against_brute_force(strategy: Strategy, size: Size, seeds: Range<u64>) {
    for seed in seeds {
        let problem = random_problem(seed, size);
        let (score, best) = score_and_best(strategy, &problem, &assign(strategy, &problem));
        assert_eq!(score, best, "seed {seed}: {problem:?}");
    }
}

#[test]
fn local_sticky_equals_brute_force() {
    check_against_brute_force(Strategy::LocalSticky, SMALL, 0..100_000);
}

#[test]
fn by_number_equals_brute_force() {
    let size = Size { subscriptions: 1, topics: 4, partitions: 10, members: 3, ..SMALL };
    check_against_brute_force(Strategy::LocalStickyByNumber, size, 0..5_000);
}

const MEDIUM: Size = Size { members: 30, subscriptions: 8, topics: 10, partitions: 150, racks: 4 };

/// An answer is the best exactly when no cycle of moves improves it. This looks for one by
/// Bellman and Ford's method, over single members and with the aims as the cost.
fn can_be_improved(strategy: Strategy, problem: &Problem, assignment: &Assignment) -> bool {
    let units = units(strategy, problem);
    let outside = problem.members.len();
    let mut counts = vec![0; outside];
    let mut cheapest = BTreeMap::new();
    for (unit, (from, remote, moved)) in units.iter().zip(offers_taken(&units, assignment)) {
        counts[from] += 1;
        for offer in &unit.offers {
            let cost = [0, offer.1 - remote, offer.2 - moved];
            let known = cheapest.entry((from, offer.0)).or_insert(cost);
            *known = cost.min(*known);
        }
    }
    // A chain of moves leaves its first member with one fewer, and its last with one more.
    for (seat, count) in counts.into_iter().enumerate() {
        cheapest.insert((outside, seat), [1 - 2 * count, 0, 0]);
        cheapest.insert((seat, outside), [1 + 2 * count, 0, 0]);
    }
    let mut distances = vec![[0; 3]; outside + 1];
    (0..=outside + 1).all(|_| {
        let before = distances.clone();
        for (&(from, to), cost) in &cheapest {
            let through = [0, 1, 2].map(|aim| distances[from][aim] + cost[aim]);
            distances[to] = distances[to].min(through);
        }
        distances != before
    })
}

/// Also follows each group through a change, since a nearly right start differs from a random one.
fn check_against_cycles(strategy: Strategy, size: Size) {
    for seed in 0..150 {
        let mut problem = random_problem(seed, size);
        let first = assign(strategy, &problem);
        assert!(!can_be_improved(strategy, &problem, &first), "seed {seed}");
        assert_eq!(assign(strategy, &problem), first, "seed {seed} has two answers");

        hold(&mut problem, &first);
        assert_eq!(assign(strategy, &problem), first, "seed {seed} does not stay as it is");

        problem.members[0].home = Some(Rack(0));
        problem.members[1].subscription = 0;
        problem.members.push(problem.members[0]);
        assert!(!can_be_improved(strategy, &problem, &assign(strategy, &problem)), "seed {seed}");
    }
}

#[test]
fn no_cycle_of_moves_improves_local_sticky() {
    check_against_cycles(Strategy::LocalSticky, MEDIUM);
}

#[test]
fn no_cycle_of_moves_improves_by_number() {
    check_against_cycles(Strategy::LocalStickyByNumber, Size { subscriptions: 1, ..MEDIUM });
}

#[test]
fn the_search_for_cycles_agrees_with_brute_force() {
    let mut improvable = 0;
    for seed in 0..500 {
        let problem = random_problem(seed, SMALL);
        let answer = assign(Strategy::Range, &problem);
        let (score, best) = score_and_best(Strategy::LocalSticky, &problem, &answer);
        assert_eq!(can_be_improved(Strategy::LocalSticky, &problem, &answer), score != best);
        improvable += usize::from(score != best);
    }
    assert!((100..400).contains(&improvable), "{improvable}");
}

/// Each member reads two topics and shares one with each neighbour. The only fair answer passes a
/// partition all the way along the line, on a path too long for a recursive search.
#[test]
fn a_chain_of_moves_can_pass_through_every_member() {
    let length = 10_000;
    let held_by = |seat| Partition { rack: None, holder: Some(Seat(seat)) };
    let problem = Problem {
        topics: (0..length as u32).map(|topic| vec![held_by(topic.saturating_sub(1))]).collect(),
        subscriptions: (0..length).map(|first| (first..length).take(2).collect()).collect(),
        members: (0..length).map(|subscription| Member { subscription, home: None }).collect(),
    };
    let expected: Assignment = (0..length as u32).map(|seat| vec![Some(Seat(seat))]).collect();
    assert!(assign(Strategy::LocalSticky, &problem) == expected);
}
