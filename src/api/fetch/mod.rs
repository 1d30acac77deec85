//! Fetch: finds batches for each partition, waiting for appends if there are too few.
//!
//! Replicas use the peer port. Here a request that names a replica id is a consumer's.

mod encode;
mod gather;
mod locate;
mod referrals;
mod sessions;

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout_at};

use self::gather::{Outcome, Plan};
use self::locate::{Located, locate};
pub use self::referrals::Referrals;
pub use self::sessions::Sessions;
use super::access::Sight;
use super::context::Context;
use crate::flow::{Direction, Drops};
use crate::net::Step;
use crate::partition::Isolation;
use crate::types::{MESSAGES, blocking};

/// Kafka's default for `fetch.max.bytes`.
const MAX_RESPONSE_BYTES: u64 = 55 << 20;

/// Each partition of a waiting fetch takes some 250 bytes. Past this many, a fetch does not wait.
const MAX_WAITING_PARTITIONS: usize = 500_000;

/// A fetch of no more partitions than this is within what any connection may hold.
const UNCOUNTED_PARTITIONS: usize = 64;

/// The room for fetches to wait in.
pub struct WaitingRoom(Semaphore);

impl Default for WaitingRoom {
    fn default() -> Self {
        Self(Semaphore::new(MAX_WAITING_PARTITIONS))
    }
}

pub fn start(request: FetchRequest, context: Context) -> Step {
    let isolation = match request.isolation_level {
        1 => Isolation::ReadCommitted,
        _ => Isolation::ReadUncommitted,
    };
    let reader = context.subject().map(|it| it.principal);
    let (ticket, entries) =
        match context.shared.fetch_sessions.open(&request, context.version, reader) {
            Ok(opened) => opened,
            Err(error) => {
                return context.answer(&FetchResponse::default().with_error_code(error.code()));
            }
        };
    let unsigned = |number: i32| u64::try_from(number).unwrap_or(0);
    let allowance = context.allowance(Direction::Fetch);
    // With a second's worth at a time, a throttle stays within the reader's timeouts.
    let most = allowance.as_ref().map_or(u64::MAX, |it| it.rate).min(MAX_RESPONSE_BYTES);
    let max_bytes = unsigned(request.max_bytes).min(most);
    let min_bytes = unsigned(request.min_bytes).min(max_bytes);
    let deadline = Instant::now() + Duration::from_millis(unsigned(request.max_wait_ms));
    let Located { distance, source, nearby } = locate(&request, &context);
    let (sight, woken) = (Sight::of_reader(&request, &context), Arc::new(Notify::new()));
    let may_drop = is_consumer(&request) && !context.caller.is_link;
    let drops =
        may_drop.then(|| Drops::of(&context.metadata.image(), &context.caller.client_id)).flatten();
    let plan = Plan { sight, entries, isolation, max_bytes, source, nearby, drops, woken };

    Step::Working(Box::pin(async move {
        let counted = plan.entries.len().saturating_sub(UNCOUNTED_PARTITIONS) as u32;
        let seat = context.shared.waiting_room.0.try_acquire_many(counted);
        let deadline = if seat.is_ok() { deadline } else { Instant::now() };
        let (plan, mut outcomes) = await_records(plan, min_bytes, deadline).await;
        withhold_verdicts(&plan, &mut outcomes, &context).await;
        let bytes = outcomes.iter().map(Outcome::size).sum();
        context.shared.meters.fetched_bytes.count(distance, bytes);
        if plan.drops.is_some() || tracing::enabled!(target: MESSAGES, tracing::Level::INFO) {
            account_for(&plan, &outcomes, &context);
        }
        let throttle_time_ms = allowance.map_or(0, |it| context.charge(it, bytes));
        let (session_id, news) =
            context.shared.fetch_sessions.close(ticket, plan.entries, outcomes);
        let head = FetchResponse::default()
            .with_session_id(session_id)
            .with_throttle_time_ms(throttle_time_ms);
        encode::answer(&context, head, isolation, news)
    }))
}

/// kafka-replica-verification names a replica id.
fn is_consumer(request: &FetchRequest) -> bool {
    request.replica_id == -1 && request.replica_state.replica_id == -1
}

/// Only an owner that is sure of itself tells a reader that it is ahead of the log.
async fn withhold_verdicts(plan: &Plan, outcomes: &mut [Outcome], context: &Context) {
    let ahead = plan.entries.iter().zip(outcomes);
    let ahead = ahead.filter_map(|(entry, outcome)| Some((plan.outrun(entry, outcome)?, outcome)));
    for outcome in context.maybe_lost(ahead.collect()).await {
        *outcome = Outcome::Failed(ResponseError::NotLeaderOrFollower.into());
    }
}

/// Counts what the reader is made to skip, and logs what it is given.
fn account_for(plan: &Plan, outcomes: &[Outcome], context: &Context) {
    for (entry, outcome) in plan.entries.iter().zip(outcomes).filter(|(_, it)| it.size() > 0) {
        let (Outcome::Records(marks, slice), Some(partition)) = (outcome, plan.partition(entry))
        else {
            continue;
        };
        let (caller, first) = (&context.caller, slice.offsets.start.max(entry.offset));
        if first > entry.offset && plan.newest(&partition, *marks) > Some(entry.offset) {
            context.flow.note_drop("client", caller, &partition, (first - entry.offset) as u64);
        }
        tracing::info!(target: MESSAGES, "{caller} fetched {} bytes of {partition}, from offset {first}", outcome.size());
    }
}

async fn await_records(mut plan: Plan, min_bytes: u64, deadline: Instant) -> (Plan, Vec<Outcome>) {
    loop {
        let outcomes;
        (plan, outcomes) = match plan.gather_fresh() {
            Some(outcomes) => (plan, outcomes),
            None => {
                blocking(move || {
                    let outcomes = plan.gather();
                    (plan, outcomes)
                })
                .await
            }
        };
        let enough = outcomes.is_empty()
            || outcomes.iter().any(Outcome::is_urgent)
            || outcomes.iter().map(Outcome::size).sum::<u64>() >= min_bytes;
        if enough
            || deadline <= Instant::now()
            || timeout_at(deadline, plan.woken.notified()).await.is_err()
        {
            return (plan, outcomes);
        }
    }
}
