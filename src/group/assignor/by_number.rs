//! Fair, then local, then sticky, with one partition number across all topics as the unit.
//!
//! A unit has an arc to each rack and to each holder of its partitions, and one to anyone. An arc
//! costs what the unit's partitions would cost one by one.

use std::collections::BTreeMap;

use super::flow::{Cost, UNLIMITED};
use super::seating::Seating;
use super::{Assignment, Problem, Rack, Seat};

/// Units with the same profile are interchangeable, and share a node.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Profile {
    /// One for each partition, ascending.
    racks: Vec<Option<Rack>>,
    /// One for each partition that has one, ascending.
    holders: Vec<Seat>,
}

/// Every member reads exactly `topics`.
pub fn assign(problem: &Problem, topics: &[usize], assignment: &mut Assignment) {
    let profiles = profiles(problem, topics);
    let units = profiles.values().map(Vec::len).sum();
    let team = (0..problem.members.len() as u32).map(Seat).collect();
    let (seating, mut network) = Seating::new(&problem.members, &[team], units);
    let entrances = &seating.teams[0];
    let mut hands = vec![Vec::new(); network.node_count()];
    for (Profile { racks, holders }, numbers) in profiles {
        let node = network.add_node(numbers.len() as i64);
        hands.push(numbers);
        let cost = |home: Option<Rack>, spared: usize| {
            let at_home = racks.partition_point(|&rack| rack <= home)
                - racks.partition_point(|&rack| rack < home);
            let local = if home.is_some() { at_home } else { 0 };
            Cost { remote: (racks.len() - local) as u32, moved: (racks.len() - spared) as u32 }
        };
        for held in holders.chunk_by(PartialEq::eq) {
            let holder = seating.node(held[0]).expect("every member is seated");
            let home = problem.members[held[0].index()].home;
            network.add_arc(node, holder, UNLIMITED, cost(home, held.len()));
        }
        // The way on from an entrance charges for one of the moves, so that one is spared here.
        for rack in racks.chunk_by(PartialEq::eq).filter_map(|same| same[0]) {
            if let Ok(place) = entrances.homes.binary_search_by_key(&rack, |home| home.0) {
                let home = entrances.homes[place].1;
                network.add_arc(node, home, UNLIMITED, cost(Some(rack), 1));
            }
        }
        network.add_arc(node, entrances.anyone, UNLIMITED, cost(None, 1));
    }
    network.deliver_all();
    let mut seats = vec![None; units];
    seating.deal(&network, hands, |_, _| false, |number, seat| seats[number] = Some(seat));
    for &topic in topics {
        assignment[topic].copy_from_slice(&seats[..problem.topics[topic].len()]);
    }
}

/// The partition numbers that have each profile.
fn profiles(problem: &Problem, topics: &[usize]) -> BTreeMap<Profile, Vec<usize>> {
    let units = topics.iter().map(|&topic| problem.topics[topic].len()).max().unwrap_or(0);
    let mut units = vec![Profile::default(); units];
    for &topic in topics {
        for (unit, partition) in units.iter_mut().zip(&problem.topics[topic]) {
            unit.racks.push(partition.rack);
            unit.holders.extend(partition.holder);
        }
    }
    let mut profiles = BTreeMap::<_, Vec<_>>::new();
    for (number, mut unit) in units.into_iter().enumerate() {
        unit.racks.sort_unstable();
        unit.holders.sort_unstable();
        profiles.entry(unit).or_default().push(number);
    }
    profiles
}
