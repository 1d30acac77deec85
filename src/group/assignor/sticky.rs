//! Fair, then local, then sticky, with the partition as the unit.
//!
//! A pool is the partitions of one bundle in one rack. They can go three ways:
//!
//! ```text
//! pool ──► a member that held some, up to as many as it held     remote, unless it is at home
//! pool ──► the home in that rack of a team that subscribes       a move
//! pool ──► bundle ──► a team that subscribes                     remote, and a move
//! ```

use super::flow::{Cost, Network, Node, UNLIMITED};
use super::seating::Seating;
use super::tiers::{self, Bundle, Tier};
use super::{Assignment, Problem, Rack, Seat};

/// A topic and a partition number.
type Place = (u32, u32);

struct Pool {
    node: Node,
    /// Ascending, each with the node of its holder if that member may keep it.
    partitions: Vec<(Option<Node>, Place)>,
}

pub fn assign(problem: &Problem, assignment: &mut Assignment) {
    for tier in tiers::split(problem) {
        let mut round = Round::new(problem, &tier);
        for bundle in &tier.bundles {
            round.add_bundle(bundle);
        }
        round.finish(assignment);
    }
}

/// The assignment of one tier.
struct Round<'a> {
    problem: &'a Problem,
    seating: Seating,
    network: Network,
    pools: Vec<Pool>,
}

impl<'a> Round<'a> {
    fn new(problem: &'a Problem, tier: &Tier) -> Self {
        let (seating, network) = Seating::new(&problem.members, &tier.teams, tier.partitions());
        Self { problem, seating, network, pools: Vec::new() }
    }

    fn add_bundle(&mut self, bundle: &Bundle) {
        let anywhere = self.network.add_node(0);
        let mut partitions = Vec::with_capacity(bundle.partitions);
        for &topic in &bundle.topics {
            for (number, partition) in (0..).zip(&self.problem.topics[topic]) {
                let holder = partition
                    .holder
                    .and_then(|seat| self.seating.node_among(seat, &bundle.readers));
                partitions.push((partition.rack, holder, (topic as u32, number)));
            }
        }
        partitions.sort_by_key(|&(rack, holder, _)| (rack, holder));
        let mut racks = Vec::new();
        for pool in partitions.chunk_by(|a, b| a.0 == b.0) {
            let rack = pool[0].0;
            let node = self.add_pool(rack, pool.iter().map(|one| (one.1, one.2)).collect());
            self.network.add_arc(node, anywhere, UNLIMITED, Cost::REMOTE);
            racks.extend(rack.map(|rack| (rack, node)));
        }
        for &team in &bundle.readers {
            let entrances = &self.seating.teams[team as usize];
            self.network.add_link(anywhere, entrances.anyone);
            for &(rack, home) in &entrances.homes {
                if let Ok(place) = racks.binary_search_by_key(&rack, |pool| pool.0) {
                    self.network.add_link(racks[place].1, home);
                }
            }
        }
    }

    fn add_pool(&mut self, rack: Option<Rack>, partitions: Vec<(Option<Node>, Place)>) -> Node {
        let node = self.network.add_node(partitions.len() as i64);
        for held in partitions.chunk_by(|a, b| a.0 == b.0) {
            if let Some(holder) = held[0].0
                && let Some(seat) = self.seating.seat(holder)
            {
                let is_local = self.problem.members[seat.index()].is_at(rack);
                let cost = if is_local { Cost::FREE } else { Cost::REMOTE };
                self.network.add_arc(node, holder, held.len() as u32, cost);
            }
        }
        self.pools.push(Pool { node, partitions });
        node
    }

    fn finish(mut self, assignment: &mut Assignment) {
        self.network.deliver_all();
        let mut give = |(topic, number): Place, seat| {
            assignment[topic as usize][number as usize] = Some(seat);
        };
        let mut hands = vec![Vec::new(); self.network.node_count()];
        let mut is_pool = vec![false; hands.len()];
        for pool in &self.pools {
            hands[pool.node] = self.release(pool, &mut give);
            is_pool[pool.node] = true;
        }
        let is_kept = |from: Node, to| is_pool[from] && self.seating.seat(to).is_some();
        self.seating.deal(&self.network, hands, is_kept, give);
    }

    /// Gives each holder as many of its partitions as the flow says, and returns the rest.
    fn release(&self, pool: &Pool, give: &mut impl FnMut(Place, Seat)) -> Vec<Place> {
        let mut released = Vec::new();
        // The holders' arcs come first, in the order of the partitions.
        let mut flows = self.network.outflows(pool.node).peekable();
        let mut stagger = 0;
        for held in pool.partitions.chunk_by(|a, b| a.0 == b.0) {
            let flow = flows.next_if(|&(to, _)| Some(to) == held[0].0);
            let Some((holder, kept)) = flow else {
                released.extend(held.iter().map(|one| one.1));
                continue;
            };
            let seat = self.seating.seat(holder).expect("a holder is a member");
            // A holder lets go at even intervals over its topics. Each starts one further on, or
            // a newcomer would get the same topic from them all.
            let mut owed = stagger % held.len();
            stagger += usize::from(kept < held.len());
            for &(_, place) in held {
                owed += held.len() - kept;
                if owed >= held.len() {
                    owed -= held.len();
                    released.push(place);
                } else {
                    give(place, seat);
                }
            }
        }
        released
    }
}
