//! Maximum flow and least-cost flow, by the primal-dual method.
//!
//! Every node has a price, and no arc with room costs less than the rise in price along it. Flow
//! only ever moves over tight arcs, which cost exactly that rise. So the flow is at all times the
//! cheapest for what it has delivered.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub type Node = usize;
type Price = i64;

pub const UNLIMITED: u32 = u32::MAX;
const UNREACHED: u32 = u32::MAX;
/// One remote partition costs more than moving them all.
const MOVES_PER_REMOTE: Price = 1 << 32;

/// What one unit of flow costs, in partitions.
#[derive(Clone, Copy)]
pub struct Cost {
    pub remote: u32,
    pub moved: u32,
}

impl Cost {
    pub const FREE: Self = Self { remote: 0, moved: 0 };
    pub const REMOTE: Self = Self { remote: 1, moved: 0 };
    pub const MOVED: Self = Self { remote: 0, moved: 1 };
}

/// One direction of an arc. The room of the backward direction is the arc's flow.
#[derive(Clone, Copy)]
struct Arc {
    to: u32,
    /// The place of the other direction among the arcs of `to`.
    twin: u32,
    room: u32,
    /// Not part of `cost` until `count_moves`.
    moved: u32,
    cost: Price,
}

#[derive(Clone, Copy)]
struct Mark {
    price: Price,
    /// Tight arcs from the nearest surplus, in the latest search.
    depth: u32,
}

#[derive(Default)]
struct Junction {
    /// What the node has yet to send, or if negative to receive.
    surplus: i64,
    arcs: Vec<Arc>,
    /// The ends of free, unlimited arcs. There can be millions, of which few ever carry flow, so
    /// each becomes an `Arc` only when flow takes it.
    links: Vec<u32>,
    /// The arcs and links before these lead nowhere in this round.
    next_arc: usize,
    next_link: usize,
}

/// Arcs lead from later nodes to earlier ones.
#[derive(Default)]
pub struct Network {
    nodes: Vec<Junction>,
    /// Apart from `nodes`, since searches read one for every arc and link.
    marks: Vec<Mark>,
}

impl Network {
    pub fn add_node(&mut self, surplus: i64) -> Node {
        self.nodes.push(Junction { surplus, ..Junction::default() });
        self.marks.push(Mark { price: 0, depth: UNREACHED });
        self.nodes.len() - 1
    }

    pub fn add_surplus(&mut self, node: Node, surplus: i64) {
        self.nodes[node].surplus += surplus;
    }

    pub fn add_arc(&mut self, from: Node, to: Node, room: u32, cost: Cost) {
        debug_assert!(from > to);
        let (cost, moved) = (Price::from(cost.remote), cost.moved);
        let forward = self.nodes[from].arcs.len() as u32;
        let backward = self.nodes[to].arcs.len() as u32;
        self.nodes[from].arcs.push(Arc { to: to as u32, twin: backward, room, moved, cost });
        self.nodes[to].arcs.push(Arc {
            to: from as u32,
            twin: forward,
            room: 0,
            moved: 0,
            cost: -cost,
        });
    }

    /// Adds an arc that is free and unlimited.
    pub fn add_link(&mut self, from: Node, to: Node) {
        self.nodes[from].links.push(to as u32);
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn surplus(&self, node: Node) -> i64 {
        self.nodes[node].surplus
    }

    /// Where flow goes from a node, and how much.
    pub fn outflows(&self, from: Node) -> impl Iterator<Item = (Node, usize)> {
        self.nodes[from].arcs.iter().filter_map(move |arc| {
            let to = arc.to as Node;
            let flow = if to < from { self.nodes[to].arcs[arc.twin as usize].room } else { 0 };
            (flow > 0).then_some((to, flow as usize))
        })
    }

    /// Delivers every surplus at the least cost. The caller knows that there is a way.
    ///
    /// Each different cost of a path takes a round of pricing. Settling locality first makes the
    /// rounds for the two aims add up, where they would otherwise multiply.
    pub fn deliver_all(&mut self) {
        self.deliver_cheapest();
        self.count_moves();
        self.deliver_cheapest();
    }

    fn deliver_cheapest(&mut self) {
        while !self.deliver_free() {
            self.raise_prices();
        }
    }

    /// Adds moves to the costs. The most local flows differ from each other only on tight arcs, so
    /// the flow on those is taken back, and links that are not tight are of no more use.
    fn count_moves(&mut self) {
        let (nodes, marks) = (self.nodes.as_mut_slice(), self.marks.as_mut_slice());
        for from in 0..nodes.len() {
            let (earlier, later) = nodes.split_at_mut(from);
            let (node, price) = (&mut later[0], marks[from].price);
            node.links.retain(|&to| marks[to as Node].price == price);
            for arc in &mut node.arcs {
                let Some(end) = earlier.get_mut(arc.to as Node) else { continue };
                let twin = &mut end.arcs[arc.twin as usize];
                if marks[arc.to as Node].price == price + arc.cost {
                    let flow = std::mem::take(&mut twin.room);
                    arc.room += flow;
                    node.surplus += i64::from(flow);
                    end.surplus -= i64::from(flow);
                }
                arc.cost = arc.cost * MOVES_PER_REMOTE + Price::from(arc.moved);
                twin.cost = -arc.cost;
            }
        }
        for mark in marks {
            mark.price *= MOVES_PER_REMOTE;
        }
    }

    /// Delivers as much as tight arcs can carry (Dinic's method), and says whether that was all.
    pub fn deliver_free(&mut self) -> bool {
        let mut sources: Vec<Node> = (0..self.nodes.len()).collect();
        let mut path = Vec::new();
        loop {
            sources.retain(|&node| self.nodes[node].surplus > 0);
            if sources.is_empty() {
                return true;
            }
            if !self.measure_depths(&sources) {
                return false;
            }
            for &source in &sources {
                self.drain(source, &mut path);
            }
        }
    }

    /// After `deliver_free` has failed: whether what is left over could move to this node.
    pub fn is_congested(&self, node: Node) -> bool {
        self.marks[node].depth != UNREACHED
    }

    /// Searches breadth first over tight arcs, and says whether it met a node that wants more.
    fn measure_depths(&mut self, sources: &[Node]) -> bool {
        let marks = self.marks.as_mut_slice();
        for mark in marks.iter_mut() {
            mark.depth = UNREACHED;
        }
        let mut queue = Vec::with_capacity(marks.len());
        for &source in sources {
            marks[source].depth = 0;
            queue.push(source);
        }
        let (mut visited, mut wanted) = (0, false);
        while visited < queue.len() {
            let from = queue[visited];
            visited += 1;
            let Mark { price, depth } = marks[from];
            let node = &mut self.nodes[from];
            (node.next_arc, node.next_link) = (0, 0);
            wanted |= node.surplus < 0;
            let mut reach = |to: u32, cost: Price| {
                let mark = &mut marks[to as Node];
                if mark.depth == UNREACHED && mark.price == price + cost {
                    mark.depth = depth + 1;
                    queue.push(to as Node);
                }
            };
            for arc in &node.arcs {
                if arc.room > 0 {
                    reach(arc.to, arc.cost);
                }
            }
            for &to in &node.links {
                reach(to, 0);
            }
        }
        wanted
    }

    /// Sends a node's surplus along paths of rising depth until none is left. A path can be as
    /// long as the group is large, so this does not recurse.
    fn drain(&mut self, source: Node, path: &mut Vec<Node>) {
        path.clear();
        let mut at = source;
        loop {
            if self.nodes[at].surplus < 0 {
                self.send(path, at);
                if self.nodes[source].surplus == 0 {
                    return;
                }
                path.clear();
                at = source;
            } else if let Some(next) = self.step(at) {
                path.push(at);
                at = next;
            } else {
                self.marks[at].depth = UNREACHED;
                let Some(previous) = path.pop() else { return };
                at = previous;
            }
        }
    }

    /// Leaves `next_arc`, or else `next_link`, at a tight way to go one deeper, and returns its end.
    fn step(&mut self, from: Node) -> Option<Node> {
        let marks = self.marks.as_slice();
        let Mark { price, depth } = marks[from];
        let leads_on = |to: u32, cost: Price| {
            let mark = &marks[to as Node];
            mark.depth == depth + 1 && mark.price == price + cost
        };
        let node = &mut self.nodes[from];
        let (arcs, links) = (node.arcs.as_slice(), node.links.as_slice());
        while node.next_arc < arcs.len() {
            let arc = &arcs[node.next_arc];
            if arc.room > 0 && leads_on(arc.to, arc.cost) {
                return Some(arc.to as Node);
            }
            node.next_arc += 1;
        }
        while node.next_link < links.len() {
            if leads_on(links[node.next_link], 0) {
                return Some(links[node.next_link] as Node);
            }
            node.next_link += 1;
        }
        None
    }

    /// Sends all that fits from the start of `path`, over the `next_arc` of each node, to `sink`.
    fn send(&mut self, path: &[Node], sink: Node) {
        // Backwards, since a new arc also lengthens the list at its end.
        for &from in path.iter().rev() {
            let node = &mut self.nodes[from];
            if node.next_arc == node.arcs.len() {
                let to = node.links.swap_remove(node.next_link);
                self.add_arc(from, to as Node, UNLIMITED, Cost::FREE);
            }
        }
        let nodes = self.nodes.as_mut_slice();
        let mut amount = nodes[path[0]].surplus.min(-nodes[sink].surplus) as u32;
        for &from in path {
            let node = &nodes[from];
            amount = amount.min(node.arcs[node.next_arc].room);
        }
        for &from in path {
            let node = &mut nodes[from];
            let arc = &mut node.arcs[node.next_arc];
            arc.room -= amount;
            let Arc { to, twin, .. } = *arc;
            nodes[to as Node].arcs[twin as usize].room += amount;
        }
        nodes[path[0]].surplus -= i64::from(amount);
        nodes[sink].surplus += i64::from(amount);
    }

    /// Raises each price by the node's distance from the nearest surplus (Dijkstra's method),
    /// which makes every cheapest path tight. The congested nodes are those at no distance.
    fn raise_prices(&mut self) {
        let marks = self.marks.as_mut_slice();
        let mut distances = vec![Price::MAX; marks.len()];
        let distances = distances.as_mut_slice();
        // Most arcs are tight, and their ends need not pass through the heap.
        let mut nearest = Vec::with_capacity(marks.len());
        let mut farther = BinaryHeap::<Reverse<(Price, Node)>>::new();
        for (node, mark) in marks.iter().enumerate() {
            if mark.depth != UNREACHED {
                distances[node] = 0;
                nearest.push((0, node));
            }
        }
        let mut farthest = None;
        while let Some((distance, from)) = nearest.pop().or_else(|| Some(farther.pop()?.0)) {
            if distance > distances[from] {
                continue;
            }
            let node = &self.nodes[from];
            if node.surplus < 0 {
                farthest = Some(distance);
            }
            let start = distance + marks[from].price;
            let mut reach = |to: u32, cost: Price| {
                let to = to as Node;
                let through = start + cost - marks[to].price;
                if through < distances[to] {
                    distances[to] = through;
                    if through == distance {
                        nearest.push((through, to));
                    } else {
                        farther.push(Reverse((through, to)));
                    }
                }
            };
            for arc in &node.arcs {
                if arc.room > 0 {
                    reach(arc.to, arc.cost);
                }
            }
            for &to in &node.links {
                reach(to, 0);
            }
        }
        let farthest = farthest.expect("a surplus has somewhere to go");
        for (mark, &distance) in marks.iter_mut().zip(&*distances) {
            mark.price += distance.min(farthest);
        }
    }
}
