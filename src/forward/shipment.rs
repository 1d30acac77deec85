//! One transaction's worth of rounds. Under `at_least_once` each counts as soon as it is taken.
//!
//! A round has at most one batch for each of the target's partitions, and no batch is ever sent
//! twice in a session. So a refusal leaves nothing out of order, and a doubt ends the session.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::bookmark::Bookmark;
use super::lane::{Lane, MAX_BATCH};
use super::pack::{Parcel, Tally};
use super::round::{Round, Route, Turn, pack_from};
use super::running::Forward;
use super::session::Session;
use super::target::{Fate, Refusal, Slot, TargetError};
use crate::protocol::{Header, Producer};
use crate::types::{Address, MESSAGES, Offset, PartitionKey, blocking};

/// No round begins in a transaction that has been open for longer.
const OPEN_FOR: Duration = Duration::from_secs(1);

pub struct Shipment<'a> {
    session: &'a mut Session,
    /// What the target has taken, and has yet to commit.
    loads: BTreeMap<PartitionKey, Load>,
    enlisted: HashSet<Slot>,
    /// The lanes whose batches the last round has not stored, and those of them that try a smaller one.
    refused: HashSet<PartitionKey>,
    again: Vec<Turn>,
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
            refused: HashSet::new(),
            again: Vec::new(),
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
        turns.sort_by_cached_key(|(route, ..)| route.lane.state.lock().last_turn);
        let mut round = self.pack(turns).await;
        self.outcome.has_backlog = loop {
            let sequel = round.sequel();
            let (has_more, goes_on) = (!sequel.is_empty(), began.elapsed() < OPEN_FOR / 2);
            // The next round is packed while the target takes this one.
            let packing = self.pack(if goes_on { sequel } else { Vec::new() });
            let (mut next, sent) = tokio::join!(packing, self.deliver(round.packed));
            sent?;
            next.leave_out(&std::mem::take(&mut self.refused));
            next.left.append(&mut self.again);
            let is_empty = next.packed.is_empty() && next.left.is_empty();
            if is_empty
                || !goes_on
                || began.elapsed() > OPEN_FOR
                || !self.outcome.throttle.is_zero()
            {
                break has_more || !is_empty;
            }
            round = next;
        };
        self.commit().await?;
        lanes.iter().for_each(|lane| lane.state.lock().is_busy = false);
        Ok(self.outcome)
    }

    fn pack(&self, turns: Vec<Turn>) -> impl Future<Output = Round> + use<> {
        let Session { forward, terms, budget, .. } = &*self.session;
        Round::pack(forward.clone(), terms.clone(), turns, budget.0)
    }

    async fn deliver(&mut self, packed: Vec<(Turn, Parcel)>) -> Result<(), TargetError> {
        let (mut parcels, passed): (Vec<_>, Vec<_>) =
            packed.into_iter().partition(|(_, it)| it.batch.is_some());
        passed.into_iter().for_each(|((route, ..), parcel)| self.on_taken(route, &parcel));
        self.enlist(&mut parcels).await?;
        let began = Instant::now();
        let outcomes = self.produce(&parcels).await;
        if !parcels.is_empty() {
            let bytes = parcels.iter().map(|(_, parcel)| parcel.bytes() + Header::SIZE).sum();
            let spent =
                parcels.iter().map(|((route, ..), parcel)| parcel.bytes() + route.overhead()).sum();
            self.session.budget.on_round(spent, bytes, began.elapsed() + self.outcome.throttle);
        }
        let mut doubt = Ok(());
        for ((turn, parcel), outcome) in parcels.into_iter().zip(outcomes) {
            match outcome {
                Ok(()) => self.on_taken(turn.0, &parcel),
                Err(Unsent::Refused(refusal)) if refusal.fate() != Fate::Unknown => {
                    self.on_refused(turn, &parcel, &refusal);
                }
                Err(unsent) => {
                    self.session.forward.rest(&turn.0.lane, unsent.to_string(), None);
                    self.session.budget.on_failure();
                    doubt = Err(TargetError::Spoilt);
                }
            }
        }
        doubt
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
            for (turn, parcel) in
                parcels.extract_if(.., |((route, ..), _)| culprits.contains_key(&route.slot))
            {
                self.session.target.forget(&turn.0.slot.0);
                let refusal = &culprits[&turn.0.slot];
                self.on_refused(turn, &parcel, refusal);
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

    fn on_taken(&mut self, route: Route, parcel: &Parcel) {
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
    }

    /// Nothing of the parcel was stored.
    fn on_refused(&mut self, turn: Turn, parcel: &Parcel, refusal: &Refusal) {
        let lane = &turn.0.lane;
        self.refused.insert(lane.partition.key());
        if refusal.may_take_less() && parcel.tally.sent > 1 {
            lane.state.lock().batch_limit = parcel.estimate / 2;
            self.again.push(turn);
        } else if !self.loads.contains_key(&lane.partition.key()) {
            // With a load, that has to be committed first, or a skip would move past it too.
            let skip_to = (refusal.fate() == Fate::Never).then_some(parcel.first + 1);
            self.session.forward.rest(lane, refusal.to_string(), skip_to);
        }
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
