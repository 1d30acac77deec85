//! Among equally good answers, the assignor prefers those that share out each topic.

use super::*;

/// Everyone reads every topic. Members and partitions take the racks by turns.
fn group(members: u32, racks: u32, sizes: &[u32]) -> Problem {
    let partition = |number| Partition { rack: Some(Rack(number % racks)), holder: None };
    let member = |seat| Member { subscription: 0, home: Some(Rack(seat % racks)) };
    Problem {
        topics: sizes.iter().map(|&size| (0..size).map(partition).collect()).collect(),
        subscriptions: vec![(0..sizes.len()).collect()],
        members: (0..members).map(member).collect(),
    }
}

/// The widest gap between two members' shares of one topic.
fn widest_gap(problem: &Problem) -> usize {
    let gap = |topic: &Vec<Option<Seat>>| {
        let mut shares = vec![0; problem.members.len()];
        for seat in topic.iter().flatten() {
            shares[seat.index()] += 1;
        }
        shares.iter().max().unwrap() - shares.iter().min().unwrap()
    };
    assign(Strategy::LocalSticky, problem).iter().map(gap).max().unwrap()
}

#[test]
fn a_new_group_on_one_rack_shares_each_topic_evenly() {
    let mut rng = Rng::with_seed(0);
    for _ in 0..300 {
        let sizes: Vec<_> = (0..rng.u8(1..8)).map(|_| rng.u32(1..40)).collect();
        let members = rng.u32(2..12);
        assert!(widest_gap(&group(members, 1, &sizes)) <= 1, "{members} members, {sizes:?}");
    }
}

#[test]
fn neighbours_share_their_racks_part_of_each_topic() {
    assert_eq!(widest_gap(&group(6, 3, &[12, 6, 24])), 0);
}

#[test]
fn a_second_member_takes_half_of_each_topic() {
    let mut problem = group(2, 1, &[4, 8, 2]);
    hold(&mut problem, &assign(Strategy::LocalSticky, &group(1, 1, &[4, 8, 2])));
    assert_eq!(widest_gap(&problem), 0);
}

#[test]
fn a_newcomer_gets_a_different_topic_from_each_holder() {
    let mut problem = group(6, 1, &[5; 6]);
    hold(&mut problem, &assign(Strategy::LocalSticky, &group(5, 1, &[5; 6])));
    assert_eq!(widest_gap(&problem), 1);
}

#[test]
fn teams_share_the_topics_that_they_both_read() {
    let mut problem = group(4, 1, &[8, 8, 8, 0]);
    problem.subscriptions.push(vec![0, 1, 2]);
    problem.members[0].subscription = 1;
    assert_eq!(widest_gap(&problem), 0);
}
