//! Settles fairness, by splitting a group into tiers.
//!
//! An assignment has the least sum of squared counts exactly when each tier's partitions stay
//! among its members, and their counts differ by at most one.

use std::collections::HashMap;

use super::flow::{Network, Node};
use super::{Problem, Seat};

#[derive(Default)]
pub struct Tier {
    /// Each is the members that share one subscription.
    pub teams: Vec<Vec<Seat>>,
    pub bundles: Vec<Bundle>,
}

/// Topics that have the same subscribers.
pub struct Bundle {
    pub topics: Vec<usize>,
    pub partitions: usize,
    /// The subscribers, as ascending places in [`Tier::teams`].
    pub readers: Vec<u32>,
}

/// Every partition that has a subscriber is in one of the tiers.
pub fn split(problem: &Problem) -> Vec<Tier> {
    let (mut open, mut tiers) = (vec![Tier::whole(problem)], Vec::new());
    while let Some(tier) = open.pop() {
        if tier.bundles.is_empty() {
            continue;
        }
        match tier.bottleneck() {
            Some(congested) => open.extend(tier.cut(&congested)),
            None => tiers.push(tier),
        }
    }
    tiers
}

impl Tier {
    pub fn partitions(&self) -> usize {
        self.bundles.iter().map(|bundle| bundle.partitions).sum()
    }

    fn whole(problem: &Problem) -> Self {
        let mut tier = Self::default();
        let mut readers = vec![Vec::new(); problem.topics.len()];
        for (topics, seats) in problem.subscriptions.iter().zip(problem.seats_by_subscription()) {
            if !seats.is_empty() && !topics.is_empty() {
                for &topic in topics {
                    readers[topic].push(tier.teams.len() as u32);
                }
                tier.teams.push(seats);
            }
        }
        let mut places = HashMap::new();
        for (topic, readers) in readers.into_iter().enumerate() {
            let partitions = problem.topics[topic].len();
            if partitions > 0 && !readers.is_empty() {
                let place = *places.entry(readers).or_insert_with(|| {
                    tier.bundles.push(Bundle { topics: vec![], partitions: 0, readers: vec![] });
                    tier.bundles.len() - 1
                });
                tier.bundles[place].topics.push(topic);
                tier.bundles[place].partitions += partitions;
            }
        }
        for (readers, place) in places {
            tier.bundles[place].readers = readers;
        }
        tier
    }

    /// Tries to give each member the mean count, rounded down or up. If that cannot be done, says
    /// for each team and then each bundle whether it is on the side with too many partitions.
    fn bottleneck(&self) -> Option<Vec<bool>> {
        if self.bundles.iter().all(|bundle| bundle.readers.len() == self.teams.len()) {
            return None;
        }
        let mean = self.partitions() / self.teams.iter().map(Vec::len).sum::<usize>();
        let mut network = Network::default();
        for team in &self.teams {
            network.add_node(-((mean * team.len()) as i64));
        }
        for bundle in &self.bundles {
            let node = network.add_node(bundle.partitions as i64);
            for &team in &bundle.readers {
                network.add_link(node, team as Node);
            }
        }
        let mut even = network.deliver_free();
        if !even && (0..self.teams.len()).all(|team| network.surplus(team) == 0) {
            for (node, team) in self.teams.iter().enumerate() {
                network.add_surplus(node, -(team.len() as i64));
            }
            even = network.deliver_free();
        }
        (!even).then(|| (0..network.node_count()).map(|node| network.is_congested(node)).collect())
    }

    /// Only congested teams read a congested bundle. They already have at least as many partitions
    /// as anyone else, so no fair assignment gives them part of another bundle.
    fn cut(self, congested: &[bool]) -> [Self; 2] {
        let (team_sides, bundle_sides) = congested.split_at(self.teams.len());
        let mut halves = [Self::default(), Self::default()];
        let mut places = Vec::with_capacity(self.teams.len());
        for (team, &side) in self.teams.into_iter().zip(team_sides) {
            let teams = &mut halves[usize::from(side)].teams;
            places.push(teams.len() as u32);
            teams.push(team);
        }
        for (mut bundle, &side) in self.bundles.into_iter().zip(bundle_sides) {
            bundle.readers.retain_mut(|team| {
                let before = *team as usize;
                *team = places[before];
                team_sides[before] == side
            });
            halves[usize::from(side)].bundles.push(bundle);
        }
        halves
    }
}
