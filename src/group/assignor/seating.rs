//! The members' side of a flow network, and the way from a flow back to single partitions.
//!
//! ```text
//! team ──► home ──► member ──► remainder
//! ```
//!
//! A member takes the mean count rounded down, and may pass one more on to the remainder. So every
//! flow that delivers everything is fair. The arc from a home or a team to a member costs one move.

use super::flow::{Cost, Network, Node, UNLIMITED};
use super::{Member, Rack, Seat};

const REMAINDER: Node = 0;

/// The ways to the members that share a subscription.
pub struct Entrances {
    /// Leads to all of them.
    pub anyone: Node,
    /// Each leads to those with one home. Ascending.
    pub homes: Vec<(Rack, Node)>,
}

pub struct Seating {
    /// Ascending, each with its place in `teams`. Their nodes follow the remainder's.
    seats: Vec<(Seat, u32)>,
    pub teams: Vec<Entrances>,
}

impl Seating {
    /// Starts a network in which `teams` take `units` between them.
    pub fn new(members: &[Member], teams: &[Vec<Seat>], units: usize) -> (Self, Network) {
        let mut seats = Vec::new();
        for (place, team) in (0..).zip(teams) {
            seats.extend(team.iter().map(|&seat| (seat, place)));
        }
        seats.sort_unstable();
        let mut network = Network::default();
        network.add_node(-((units % seats.len()) as i64));
        for _ in 0..seats.len() {
            let node = network.add_node(-((units / seats.len()) as i64));
            network.add_arc(node, REMAINDER, 1, Cost::FREE);
        }
        let mut seating = Self { seats, teams: Vec::with_capacity(teams.len()) };
        for team in teams {
            let entrances = seating.add_team(members, team, &mut network);
            seating.teams.push(entrances);
        }
        (seating, network)
    }

    fn add_team(&self, members: &[Member], team: &[Seat], network: &mut Network) -> Entrances {
        let mut homes: Vec<(Rack, Node)> = Vec::new();
        let mut by_home: Vec<_> = team
            .iter()
            .map(|&seat| (members[seat.index()].home, self.node(seat).expect("it was seated")))
            .collect();
        by_home.sort_unstable();
        let (homeless, housed) = by_home.split_at(by_home.partition_point(|one| one.0.is_none()));
        for neighbours in housed.chunk_by(|a, b| a.0 == b.0) {
            let home = network.add_node(0);
            homes.extend(neighbours[0].0.map(|rack| (rack, home)));
            for &(_, member) in neighbours {
                network.add_arc(home, member, UNLIMITED, Cost::MOVED);
            }
        }
        let anyone = network.add_node(0);
        for &(_, member) in homeless {
            network.add_arc(anyone, member, UNLIMITED, Cost::MOVED);
        }
        for &(_, home) in &homes {
            network.add_arc(anyone, home, UNLIMITED, Cost::FREE);
        }
        Entrances { anyone, homes }
    }

    pub fn node(&self, seat: Seat) -> Option<Node> {
        self.seats.binary_search_by_key(&seat, |one| one.0).ok().map(|place| place + 1)
    }

    /// The member's node, if it is seated here and is in one of the ascending `teams`.
    pub fn node_among(&self, seat: Seat, teams: &[u32]) -> Option<Node> {
        self.node(seat).filter(|node| teams.binary_search(&self.seats[node - 1].1).is_ok())
    }

    pub fn seat(&self, node: Node) -> Option<Seat> {
        self.seats.get(node - 1).map(|one| one.0)
    }

    /// Passes the units in each node's hand down the flow, and gives each to the member that it
    /// reaches. A node deals its hand in order and by turns, which spreads neighbouring units.
    /// The caller has already given out the flow on arcs that are `is_settled`.
    pub fn deal<Unit: Copy + Ord>(
        &self,
        network: &Network,
        mut hands: Vec<Vec<Unit>>,
        is_settled: impl Fn(Node, Node) -> bool,
        mut give: impl FnMut(Unit, Seat),
    ) {
        let mut outlets = Vec::new();
        while hands.len() > self.seats.len() + 1 {
            let mut hand = hands.pop().expect("there are more nodes than members");
            if hand.is_empty() {
                continue;
            }
            let from = hands.len();
            outlets.clear();
            outlets.extend(network.outflows(from).filter(|&(to, _)| !is_settled(from, to)));
            let turns = turns(&mut outlets);
            assert_eq!(turns.len(), hand.len(), "flow is conserved");
            hand.sort();
            for (unit, to) in hand.into_iter().zip(turns) {
                match self.seat(to) {
                    Some(seat) => give(unit, seat),
                    None => hands[to].push(unit),
                }
            }
        }
    }
}

/// An order in which each outlet comes up as often as its flow, at even intervals.
fn turns(outlets: &mut [(Node, usize)]) -> Vec<Node> {
    if let [(to, flow)] = *outlets {
        return vec![to; flow];
    }
    outlets.sort_by_key(|outlet| outlet.1);
    let mut rounds = Vec::new();
    for equals in outlets.chunk_by(|a, b| a.1 == b.1) {
        let flow = equals[0].1 as u64;
        // The middle of each of `flow` equal parts of 2^32.
        rounds.extend((0..flow).map(|part| (((2 * part + 1) << 31) / flow, equals)));
    }
    rounds.sort_by_key(|round| round.0);
    rounds.into_iter().flat_map(|round| round.1).map(|outlet| outlet.0).collect()
}
