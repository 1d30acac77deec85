//! Cases small enough to read.

use super::*;

const STRATEGIES: [Strategy; 3] =
    [Strategy::LocalSticky, Strategy::LocalStickyByNumber, Strategy::Range];

/// Members with these homes read every topic. A partition is its rack, and then its holder as a
/// letter if it has one.
fn group(homes: &[u32], topics: &[&str]) -> Problem {
    let partition = |text: &str| Partition {
        rack: Some(Rack(text[..1].parse().unwrap())),
        holder: text.as_bytes().get(1).map(|letter| Seat(u32::from(letter - b'A'))),
    };
    Problem {
        topics: topics
            .iter()
            .map(|topic| topic.split_whitespace().map(partition).collect())
            .collect(),
        subscriptions: vec![(0..topics.len()).collect()],
        members: homes
            .iter()
            .map(|&home| Member { subscription: 0, home: Some(Rack(home)) })
            .collect(),
    }
}

/// For each topic, the letter of each partition's member.
fn letters(strategy: Strategy, problem: &Problem) -> Vec<String> {
    let letter = |seat: &Option<Seat>| seat.map_or('-', |seat| char::from(b'A' + seat.0 as u8));
    assign(strategy, problem).iter().map(|topic| topic.iter().map(letter).collect()).collect()
}

#[test]
fn fairness_comes_before_locality() {
    let answer = letters(Strategy::LocalSticky, &group(&[1, 2], &["2 2"]));
    assert!(answer == ["AB"] || answer == ["BA"], "{answer:?}");
}

#[test]
fn the_one_local_pair_is_found() {
    let problem = group(&[1, 2], &["2 3"]);
    assert_eq!(letters(Strategy::LocalSticky, &problem), ["BA"]);
    assert_eq!(local_count(&problem, &assign(Strategy::LocalSticky, &problem)), 1);
}

#[test]
fn whoever_holds_the_odd_partition_keeps_it() {
    assert_eq!(letters(Strategy::LocalSticky, &group(&[1, 1], &["1A 1B 1B"])), ["ABB"]);
}

#[test]
fn locality_comes_before_stickiness() {
    let problem = group(&[1, 2], &["1B 2A"]);
    assert_eq!(letters(Strategy::LocalSticky, &problem), ["AB"]);
}

#[test]
fn no_home_and_no_rack_is_not_local() {
    let mut problem = group(&[1], &["1"]);
    problem.members[0].home = None;
    problem.topics[0][0].rack = None;
    assert_eq!(local_count(&problem, &assign(Strategy::LocalSticky, &problem)), 0);
}

#[test]
fn a_holder_that_unsubscribed_loses_the_partition() {
    let mut problem = group(&[1, 2], &["1A", "2B"]);
    problem.subscriptions = vec![vec![1], vec![0, 1]];
    problem.members[1].subscription = 1;
    assert_eq!(letters(Strategy::LocalSticky, &problem), ["B", "A"]);
    assert_eq!(letters(Strategy::LocalStickyByNumber, &problem), ["B", "A"]);
}

#[test]
fn a_number_goes_where_most_of_its_partitions_are() {
    let problem = group(&[1, 2], &["1A 2B", "2A 1B", "2A"]);
    assert_eq!(letters(Strategy::LocalStickyByNumber, &problem), ["BA", "BA", "B"]);
}

#[test]
fn range_gives_each_subscriber_one_run_and_the_first_the_longest() {
    let mut problem = group(&[1, 2, 3], &["3C 3C 3C 3C 3C 3C 3C 3C", "1 1 1", "1 1"]);
    problem.subscriptions.push(vec![0, 2]);
    problem.members[1].subscription = 1;
    assert_eq!(letters(Strategy::Range, &problem), ["AAABBBCC", "AAC", "AB"]);
}

#[test]
fn empty_things_are_no_trouble() {
    for strategy in STRATEGIES {
        assert!(letters(strategy, &Problem::default()).is_empty());
        assert!(letters(strategy, &group(&[1], &[])).is_empty());
        assert_eq!(letters(strategy, &group(&[], &["1 1"])), ["--"]);
        assert_eq!(letters(strategy, &group(&[1], &[""])), [""]);
        let mut problem = group(&[1], &["", "1A", "1A"]);
        problem.subscriptions = vec![vec![0, 1], vec![2]];
        assert_eq!(letters(strategy, &problem), ["", "A", "-"]);
        problem.subscriptions[0].clear();
        assert_eq!(letters(strategy, &problem), ["", "-", "-"]);
    }
}
