//! Produce. Batches are checked and appended at once; only the answer waits for the commit.
//!
//! A large request is dealt with in turns, so that it holds up no other connection for long.

mod clearance;
mod job;
mod redirect;
mod setbacks;
mod store;

use std::cell::RefCell;
use std::sync::Arc;

use kafka_protocol::messages::ProduceRequest;
use tokio::sync::Semaphore;

use self::job::{Job, TooHeavy};
pub use self::setbacks::Setbacks;
use super::access::Sight;
use super::context::Context;
use super::misdirected::Refusable;
use crate::net::Step;
use crate::protocol::{MAX_INFLATED, Workspace};
use crate::types::{blocking, finished};

/// How far a batch may decompress on a network thread. A heavier one goes to the [`Inflater`].
const INLINE_INFLATED: usize = 4 << 20;

/// A turn ends once it has checked this many bytes.
const TURN_BYTES: usize = 4 << 20;

thread_local! {
    static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Lets one batch at a time decompress to its full limit, which bounds the memory of bombs.
pub struct Inflater(Arc<Semaphore>);

impl Default for Inflater {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(1)))
    }
}

pub fn start(request: ProduceRequest, context: Context) -> Step {
    let sight = match Sight::of_producer(&request, &context) {
        Ok(sight) => sight,
        Err(_) if request.acks == 0 => return Step::Dismiss,
        Err(error) => return context.answer(&request.refusal(error, context.version)),
    };
    // A producer that takes no answer cannot be told to retry.
    let warming = context.flow.warming().filter(|_| request.acks == 0);
    let mut job = Job::new(request, &sight, context);
    let lags = job.context.config.site.has_etcd() && job.names_unknown();
    if !lags && warming.is_none() && job.transactional_id.is_none() {
        return work(job);
    }
    // No later request starts meanwhile, so a producer's batches stay in order.
    Step::Working(Box::pin(async move {
        if let Some(left) = warming {
            tokio::time::sleep(left).await;
        }
        // Another instance may have heard of the partition first. Were this batch refused and the
        // next one taken, a producer's first records would be lost.
        if lags {
            let _else_as_last_seen = job.context.metadata.catch_up().await;
            job.find_topics_again(&sight);
        }
        job.clear().await;
        work(job)
    }))
}

fn work(mut job: Job) -> Step {
    let mut turn = take_turn(&mut job);
    if job.is_done() {
        return job.finish();
    }
    Step::Working(Box::pin(async move {
        while !job.is_done() {
            match turn {
                Ok(()) => tokio::task::yield_now().await,
                Err(TooHeavy) => job = append_heavy(job).await,
            }
            turn = take_turn(&mut job);
        }
        job.finish()
    }))
}

fn take_turn(job: &mut Job) -> Result<(), TooHeavy> {
    SCRATCH.with_borrow_mut(|scratch| {
        let mut workspace = Workspace { scratch, limit: INLINE_INFLATED, effort: 0 };
        while !job.is_done() && workspace.effort < TURN_BYTES {
            job.append_next(&mut workspace)?;
        }
        Ok(())
    })
}

/// A task of its own, since a connection that is stuck writing would sit on the permit.
async fn append_heavy(job: Job) -> Job {
    finished(tokio::spawn(append_alone(job))).await
}

async fn append_alone(mut job: Job) -> Job {
    let alone = job.context.shared.inflater.0.clone().acquire_owned().await;
    blocking(move || {
        let _alone = alone;
        let mut workspace = Workspace { scratch: &mut Vec::new(), limit: MAX_INFLATED, effort: 0 };
        job.append_next(&mut workspace).expect("past the full limit a batch is refused");
        job
    })
    .await
}
