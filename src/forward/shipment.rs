//! One transaction's worth of records, or under `at_least_once` one round's.
//!
//! A round has at most one batch for each of the target's partitions, and no batch is ever sent
//! twice in a session. So a refusal leaves nothing out of order, and a doubt ends the session.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::bookmark::Bookmark;
use super::lane::{Lane, MAX_BATCH};
use super::pack::{PackError, Parcel, Tally, Terms, pack};
use super::running::Forward;
use super::session::Session;
use super::target::{Fate, Place, Refusal, Slot, TargetError};
use crate::protocol::{Header, Producer};
use crate::types::{Address, MESSAGES, Offset, PartitionKey, blocking};

/// No round begins in a transaction that has been open for longer.
const OPEN_FOR: Duration = Duration::from_millis(250);

/// The most partitions in one round.
const PARTITIONS: usize = 1000;

#[derive(Clone)]
pub struct Route {
    pub lane: Arc<Lane>,
    pub slot: Slot,
    pub owner: Address,
    pub place: Place,
}

pub struct Shipment<'a> {
    session: &'a mut Session,
    /// What the target has taken, and has yet to commit.
    loads: BTreeMap<PartitionKey, Load>,
    enlisted: HashSet<Slot>,
    outcome: Shipped,
}

struct Load {
    route: Route,
    first: Offset,
    last: (Offset, u32),
    next: Offset,
    tally: Tally,
}

#[derive(Default)]
pub struct Shipped {
    pub has_backlog: bool,
    /// How long the target's quota asks to be left alone.
    pub throttle: Duration,
}

/// A lane's part in a round: from where, if not from its position, and up to where.
type Turn = (Route, Option<Offset>, Offset);

impl Route {
    /// About the bytes that a partition adds to a transaction's requests and answers, records aside.
    fn overhead(&self) -> usize {
        let is_spare = self.place.1.1 != self.lane.partition.index().0;
        300 + 6 * self.slot.0.len() + if is_spare { 4 * self.place.0.len() + 150 } else { 0 }
    }
}

impl Session {
    /// Moves a lane on to the next record that is to be sent, and gives its offset if it has one.
    pub async fn next_record(&self, lane: &Arc<Lane>) -> Option<Offset> {
        let (forward, terms, own) = (self.forward.clone(), self.terms.clone(), lane.clone());
        let parcel = blocking(move || {
            forward.trim(&own, true);
            pack_from(
                &forward,
                &own,
                own.position()..own.marks()?.last_stable,
                0,
                &terms,
                &mut Vec::new(),
            )
        });
        let parcel = parcel.await?;
        if parcel.batch.is_none() {
            arrive(&self.forward, lane, parcel.next, parcel.tally);
        }
        parcel.batch.map(|_| parcel.first)
    }
}

impl<'a> Shipment<'a> {
    pub fn new(session: &'a mut Session) -> Self {
        Self {
            session,
            loads: BTreeMap::new(),
            enlisted: HashSet::new(),
            outcome: Shipped::default(),
        }
    }

    /// Sends what the lanes have now, as far as one shipment goes.
    pub async fn send(mut self, routes: Vec<Route>) -> Result<Shipped, TargetError> {
        let (began, lanes) =
            (Instant::now(), Vec::from_iter(routes.iter().map(|it| it.lane.clone())));
        lanes.iter().for_each(|lane| lane.state.lock().is_busy = true);
        let mut turns = Vec::from_iter(
            routes
                .into_iter()
                .filter_map(|it| Some((it.lane.marks()?.last_stable, it)))
                .map(|(to, it)| (it, None, to)),
        );
        loop {
            turns = self.round(turns).await?;
            let may_go_on = self.session.transactor.is_some()
                && began.elapsed() < OPEN_FOR
                && self.outcome.throttle.is_zero();
            if turns.is_empty() || !may_go_on {
                break;
            }
        }
        self.commit().await?;
        lanes.iter().for_each(|lane| lane.state.lock().is_busy = false);
        Ok(Shipped { has_backlog: !turns.is_empty(), ..self.outcome })
    }

    /// Gives the turns of the next round.
    async fn round(&mut self, turns: Vec<Turn>) -> Result<Vec<Turn>, TargetError> {
        let Session { forward, terms, budget, .. } = &*self.session;
        let (forward, terms, budget) = (forward.clone(), terms.clone(), budget.0);
        let (packed, mut left) =
            blocking(move || pack_round(&forward, turns, budget, &terms)).await;
        let (mut parcels, passed): (Vec<_>, Vec<_>) =
            packed.into_iter().partition(|(_, it)| it.batch.is_some());
        for (turn, parcel) in passed {
            left.extend(self.on_taken(turn, &parcel));
        }
        self.enlist(&mut parcels).await?;
        let began = Instant::now();
        let outcomes = self.produce(&parcels).await;
        if !parcels.is_empty() {
            let bytes = parcels.iter().map(|(_, parcel)| parcel.size + Header::SIZE).sum();
            let spent =
                parcels.iter().map(|((route, ..), parcel)| parcel.size + route.overhead()).sum();
            self.session.budget.on_round(spent, bytes, began.elapsed() + self.outcome.throttle);
        }
        let mut doubt = Ok(());
        for ((turn, parcel), outcome) in parcels.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => left.extend(self.on_taken(turn, &parcel)),
                Err(Unsent::Refused(refusal)) if refusal.fate() != Fate::Unknown => {
                    left.extend(self.on_refused(&turn.0, &parcel, &refusal).then_some(turn));
                }
                Err(unsent) => {
                    self.session.forward.rest(&turn.0.lane, unsent.to_string(), None);
                    self.session.budget.on_failure();
                    doubt = Err(TargetError::Spoilt);
                }
            }
        }
        doubt.map(|()| left)
    }

    /// Leaves out the parcels whose partitions cannot join the transaction.
    async fn enlist(&mut self, parcels: &mut Vec<(Turn, Parcel)>) -> Result<(), TargetError> {
        while let Some(transactor) = &self.session.transactor {
            let new = Vec::from_iter(
                parcels
                    .iter()
                    .map(|((route, ..), _)| &route.slot)
                    .filter(|it| !self.enlisted.contains(*it)),
            );
            if new.is_empty() {
                break;
            }
            let culprits = self.session.target.enlist(transactor, &new).await?;
            if !new.iter().any(|slot| culprits.contains_key(*slot)) {
                self.enlisted.extend(new.into_iter().cloned());
            }
            for ((route, ..), parcel) in
                parcels.extract_if(.., |((route, ..), _)| culprits.contains_key(&route.slot))
            {
                self.session.target.forget(&route.slot.0);
                self.on_refused(&route, &parcel, &culprits[&route.slot]);
            }
        }
        Ok(())
    }

    /// Gives an outcome for each parcel.
    async fn produce(&mut self, parcels: &[(Turn, Parcel)]) -> Vec<Result<(), Unsent>> {
        let Session { forward, target, transactor, sequences, .. } = &*self.session;
        let mut requests = BTreeMap::<&Address, Vec<_>>::new();
        for ((Route { slot, owner, .. }, ..), parcel) in parcels {
            let first_sequence = sequences.get(slot).copied().unwrap_or(0);
            let producer = transactor
                .as_ref()
                .map(|it| Producer { first_sequence, ..it.author.without_sequence() });
            let batch = parcel.batch.as_ref().expect("the others are not sent").encode(producer);
            forward.meters.bytes.increment(batch.len() as u64);
            forward.meters.rate.count(batch.len() as u64);
            requests.entry(owner).or_default().push((slot, batch));
        }
        let (id, owners) = (
            transactor.as_ref().map(|it| it.id.as_str()),
            Vec::from_iter(requests.keys().copied()),
        );
        let mut asked = Vec::new();
        for (owner, batches) in requests {
            asked.push(target.produce(owner, id, batches));
        }
        let answers = BTreeMap::from_iter(owners.into_iter().zip(join_all(asked).await));
        self.outcome.throttle =
            answers.values().flatten().map(|(_, throttle)| *throttle).max().unwrap_or_default();
        let outcomes = parcels.iter().map(|((Route { slot, owner, .. }, ..), _)| {
            let (outcomes, _) =
                answers[owner].as_ref().map_err(|error| Unsent::Unanswered(error.to_string()))?;
            let left_out =
                || Unsent::Unanswered("the target's answer leaves the partition out".into());
            outcomes.get(slot).ok_or_else(left_out)?.clone().map_err(Unsent::Refused)
        });
        outcomes.collect()
    }

    /// Gives the lane's next turn, if it has more.
    fn on_taken(&mut self, (route, _, to): Turn, parcel: &Parcel) -> Option<Turn> {
        let (session, lane) = (&mut *self.session, &route.lane);
        if parcel.batch.is_some() {
            let sequence = session.sequences.entry(route.slot.clone()).or_default();
            *sequence = sequence.wrapping_add(parcel.tally.sent as i32) & i32::MAX;
            session.rounds += 1;
            let mut state = lane.state.lock();
            (state.last_turn, state.bookmark.slot) = (session.rounds, Some(route.slot.1));
            state.batch_limit = MAX_BATCH.min(state.batch_limit + state.batch_limit / 16 + 1);
        }
        match self.loads.get_mut(&lane.partition.key()) {
            Some(load) => {
                load.last = load.last.max(parcel.last);
                load.next = parcel.next;
                load.tally = load.tally.plus(parcel.tally);
            }
            None if parcel.batch.is_some() && session.transactor.is_some() => {
                let load = Load {
                    route: route.clone(),
                    first: parcel.first,
                    last: parcel.last,
                    next: parcel.next,
                    tally: parcel.tally,
                };
                self.loads.insert(lane.partition.key(), load);
            }
            None => arrive(&session.forward, lane, parcel.next, parcel.tally),
        }
        (parcel.next < to).then_some((route, Some(parcel.next), to))
    }

    /// Nothing of the parcel was stored. Says whether the lane has another go at once.
    fn on_refused(
        &mut self,
        Route { lane, .. }: &Route,
        parcel: &Parcel,
        refusal: &Refusal,
    ) -> bool {
        if refusal.may_take_less() && parcel.tally.sent > 1 {
            lane.state.lock().batch_limit = parcel.size / 2;
            return true;
        }
        // What comes before it has to be committed first, or a skip would move past that too.
        if !self.loads.contains_key(&lane.partition.key()) {
            let is_final = refusal.fate() == Fate::Never;
            self.session.forward.rest(
                lane,
                refusal.to_string(),
                is_final.then_some(parcel.first + 1),
            );
        }
        false
    }

    async fn commit(&mut self) -> Result<(), TargetError> {
        let Session { forward, target, transactor, .. } = &mut *self.session;
        let Some(transactor) = transactor.as_ref().filter(|_| !self.enlisted.is_empty()) else {
            return Ok(());
        };
        let bookmarks = self
            .loads
            .values()
            .map(|it| (it.route.place.clone(), Bookmark::after(it.last, &it.route.lane.partition)));
        let culprits = target.stage(transactor, &Vec::from_iter(bookmarks)).await?;
        for Load { route, first, .. } in self.loads.values() {
            if let Some(refusal) = culprits.get(&route.place) {
                forward.rest(
                    &route.lane,
                    refusal.to_string(),
                    (refusal.fate() == Fate::Never).then_some(*first + 1),
                );
            }
        }
        if !culprits.is_empty() {
            return Err(TargetError::Spoilt);
        }
        target.commit(transactor).await?;
        for Load { route, next, tally, .. } in self.loads.values() {
            arrive(forward, &route.lane, *next, *tally);
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
enum Unsent {
    #[error("{0}")]
    Refused(Refusal),
    #[error("{0}")]
    Unanswered(String),
}

/// Packs for the lanes that have waited longest. Gives the turns that found no room too. Blocks.
fn pack_round(
    forward: &Forward,
    mut turns: Vec<Turn>,
    mut budget: usize,
    terms: &Terms,
) -> (Vec<(Turn, Parcel)>, Vec<Turn>) {
    turns.sort_by_cached_key(|(route, ..)| route.lane.state.lock().last_turn);
    let (mut packed, mut left, mut taken, mut scratch) =
        (Vec::new(), Vec::new(), HashSet::new(), Vec::new());
    for turn in turns {
        let (route @ Route { lane, slot, .. }, from, to) = &turn;
        if budget == 0 || packed.len() == PARTITIONS || taken.contains(slot) {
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
                budget.saturating_sub(parcel.size + route.overhead())
            };
            taken.extend(parcel.batch.as_ref().map(|_| slot.clone()));
            packed.push((turn, parcel));
        }
    }
    (packed, left)
}

/// A lane whose records cannot be read rests. Blocks.
fn pack_from(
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

/// Everything before `next` is on the target for good, or is not for it.
fn arrive(forward: &Forward, lane: &Lane, next: Offset, Tally { sent, circled, too_far }: Tally) {
    let (name, partition, meters) = (&forward.config.name, &lane.partition, &forward.meters);
    lane.advance(next);
    lane.state.lock().trouble = None;
    meters.records.increment(sent);
    meters.circled.increment(circled);
    meters.too_far.increment(too_far);
    if too_far > 0 && forward.warnings.is_one_of_few() {
        tracing::warn!(
            "forward {name} leaves out {too_far} records of {partition}, which have made max_hops"
        );
    }
    if sent > 0 {
        tracing::info!(target: MESSAGES, "forward {name} has sent {sent} records of {partition}, before offset {next}");
    }
}
