//! Packs one round: at most one batch for each of the target's partitions, within a budget.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use futures_util::future::join_all;

use super::lane::{Lane, MAX_BATCH};
use super::pack::{PackError, Parcel, Terms, pack};
use super::running::Forward;
use super::target::{Place, Slot};
use crate::types::{Address, Offset, PartitionKey, blocking};

/// The most partitions in one round.
const PARTITIONS: usize = 1000;

/// Compressing is most of a forward's work, so a large round is packed on up to this many cores.
const THREADS: usize = 4;
static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

#[derive(Clone)]
pub struct Route {
    pub lane: Arc<Lane>,
    pub slot: Slot,
    pub owner: Address,
    pub place: Place,
}

/// A lane's part in a round: from where, if not from its position, and up to where.
pub type Turn = (Route, Option<Offset>, Offset);

#[derive(Default)]
pub struct Round {
    pub packed: Vec<(Turn, Parcel)>,
    /// The turns that found no room.
    pub left: Vec<Turn>,
}

impl Route {
    /// About the bytes that a partition adds to a transaction's requests and answers, records aside.
    pub fn overhead(&self) -> usize {
        let is_spare = self.place.1.1 != self.lane.partition.index().0;
        300 + 6 * self.slot.0.len() + if is_spare { 4 * self.place.0.len() + 150 } else { 0 }
    }
}

impl Round {
    /// The first turns are the first to be served.
    pub async fn pack(
        forward: Arc<Forward>,
        terms: Arc<Terms>,
        turns: Vec<Turn>,
        budget: usize,
    ) -> Self {
        let threads = CORES.min(THREADS).min(budget / MAX_BATCH).max(1);
        let (mut parts, mut places) = (vec![Vec::new(); threads], HashMap::new());
        for turn in turns {
            let next = places.len() % threads;
            parts[*places.entry(turn.0.slot.clone()).or_insert(next)].push(turn);
        }
        parts.retain(|part| !part.is_empty());
        let (bytes, partitions) = (budget / parts.len().max(1), PARTITIONS / parts.len().max(1));
        let packing = parts.into_iter().map(|part| {
            let (forward, terms) = (forward.clone(), terms.clone());
            blocking(move || pack_part(&forward, part, bytes, partitions, &terms))
        });
        let mut round = Self::default();
        for Self { packed, left } in join_all(Vec::from_iter(packing)).await {
            round.packed.extend(packed);
            round.left.extend(left);
        }
        round
    }

    /// The turns of the next round, if all of this one is taken.
    pub fn sequel(&self) -> Vec<Turn> {
        let unfinished = self.packed.iter().filter(|((.., to), parcel)| parcel.next < *to);
        let further =
            unfinished.map(|((route, _, to), parcel)| (route.clone(), Some(parcel.next), *to));
        self.left.iter().cloned().chain(further).collect()
    }

    /// Takes out what was to follow a batch that has been refused.
    pub fn leave_out(&mut self, refused: &HashSet<PartitionKey>) {
        let stays = |(route, ..): &Turn| !refused.contains(&route.lane.partition.key());
        self.packed.retain(|(turn, _)| stays(turn));
        self.left.retain(stays);
    }
}

/// Blocks.
fn pack_part(
    forward: &Forward,
    turns: Vec<Turn>,
    mut budget: usize,
    most: usize,
    terms: &Terms,
) -> Round {
    let (mut packed, mut left, mut taken, mut scratch) =
        (Vec::new(), Vec::new(), HashSet::new(), Vec::new());
    for turn in turns {
        let (route @ Route { lane, slot, .. }, from, to) = &turn;
        if budget == 0 || packed.len() == most || taken.contains(slot) {
            left.push(turn);
            continue;
        }
        let from = from.unwrap_or_else(|| {
            forward.trim(lane, true);
            lane.position()
        });
        let limit = lane.state.lock().batch_limit.min(budget);
        if let Some(parcel) = pack_from(forward, lane, from..*to, limit, terms, &mut scratch) {
            // What is left after a batch that the budget has cut short is too little for another.
            budget = if limit == budget && parcel.next < *to {
                0
            } else {
                budget.saturating_sub(parcel.estimate.max(parcel.bytes()) + route.overhead())
            };
            taken.extend(parcel.batch.as_ref().map(|_| slot.clone()));
            packed.push((turn, parcel));
        }
    }
    Round { packed, left }
}

/// A lane whose records cannot be read rests. Blocks.
pub fn pack_from(
    forward: &Forward,
    lane: &Lane,
    range: Range<Offset>,
    limit: usize,
    terms: &Terms,
    scratch: &mut Vec<u8>,
) -> Option<Parcel> {
    let is_next = range.start == lane.position();
    let (why, skip_to) = match pack(&lane.partition, range, limit, terms, scratch) {
        Ok(parcel) => return Some(parcel),
        Err(PackError::Partition(error)) => (error.to_string(), None),
        Err(PackError::Batch(error, end)) => (error.to_string(), is_next.then_some(end)),
    };
    forward.rest(lane, why, skip_to);
    None
}
