//! Kafka's `range`: each topic is cut into one run of partitions for each subscriber, in the
//! members' order, and the first runs are longer by one if it does not divide evenly.

use super::{Assignment, Problem, Seat};

pub fn assign(problem: &Problem, assignment: &mut Assignment) {
    let mut subscribers = vec![0; problem.topics.len()];
    for (topics, seats) in problem.subscriptions.iter().zip(problem.seats_by_subscription()) {
        for &topic in topics {
            subscribers[topic] += seats.len();
        }
    }
    let mut given = vec![0; problem.topics.len()];
    // A topic leaves a subscription's list once it is all given, so that members who get none of
    // it cost nothing.
    let mut unfinished = problem.subscriptions.clone();
    for (seat, member) in (0..).zip(&problem.members) {
        unfinished[member.subscription].retain(|&topic| {
            let rest = &mut assignment[topic][given[topic]..];
            let run = rest.len().div_ceil(subscribers[topic]);
            rest[..run].fill(Some(Seat(seat)));
            given[topic] += run;
            subscribers[topic] -= 1;
            run < rest.len()
        });
    }
}
