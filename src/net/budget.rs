//! `flow.memory`: the bytes that requests and responses in flight may take between them.
//!
//! A connection that cannot get its share is not read, which slows its client. One that holds a
//! share must keep its bytes moving, and quickly if others are waiting.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

use super::Fault;
use super::spares::Spares;

/// Shares above this come from one half of the budget, so that they cannot crowd out the rest.
const LARGE: usize = 2 << 20;

/// A peer may move no byte of a frame for this long.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// While others wait, a holder must keep up this many bytes a second, give or take the grace.
const CONTENDED_RATE: f64 = (1 << 20) as f64;
const CONTENDED_GRACE: Duration = Duration::from_secs(2);
const CHECK_PERIOD: Duration = Duration::from_millis(250);

/// Shares are counted in these, so that any size fits a semaphore's `u32`.
const UNIT: usize = 1 << 10;

pub struct Budget {
    all: Arc<Semaphore>,
    large: Arc<Semaphore>,
    /// Bounds the answers that are built already, and wait for their share.
    overdraft: Semaphore,
    /// No share is larger, or it would never be granted.
    half: usize,
    /// One for each network thread.
    turns: Semaphore,
    waiting: AtomicUsize,
    held_bytes: metrics::Gauge,
    pub(super) spares: Arc<Spares>,
}

/// A share of the budget, given back when it is dropped.
#[derive(Debug)]
pub struct Lease {
    permit: OwnedSemaphorePermit,
    _large: Option<OwnedSemaphorePermit>,
    held_bytes: metrics::Gauge,
}

impl Budget {
    pub fn new(bytes: usize, threads: usize) -> Arc<Self> {
        let half = (bytes / 2).div_ceil(UNIT).min(u32::MAX as usize);
        Arc::new(Self {
            all: Arc::new(Semaphore::new(2 * half)),
            large: Arc::new(Semaphore::new(half)),
            overdraft: Semaphore::new(half),
            half,
            turns: Semaphore::new(threads),
            waiting: AtomicUsize::new(0),
            held_bytes: metrics::gauge!("sluicegate_flow_memory_bytes"),
            spares: Arc::default(),
        })
    }

    /// Whether some connection waits for its share.
    pub fn is_used_up(&self) -> bool {
        self.waiting.load(Relaxed) > 0
    }

    pub(super) async fn lease(&self, bytes: usize) -> Lease {
        let units = self.units(bytes);
        let large = if bytes > LARGE { Some(self.take(&self.large, units).await) } else { None };
        let permit = self.take(&self.all, units).await;
        self.held_bytes.increment((permit.num_permits() * UNIT) as f64);
        Lease { permit, _large: large, held_bytes: self.held_bytes.clone() }
    }

    /// Has heavy requests start one at a time, with a look at every socket between them. A light
    /// request would otherwise wait for all that `flow.memory` holds.
    pub(super) async fn await_turn(&self) {
        let _turn = self.turns.acquire().await;
        tokio::task::yield_now().await;
    }

    /// For memory that is taken already. Waiting holds back the requests that would take more, but
    /// those who wait still hold theirs, so there is a limit to that too.
    pub(super) async fn lease_afterwards(&self, bytes: usize) -> Result<Lease, Fault> {
        let overdraft = self.overdraft.try_acquire_many(self.units(bytes));
        if overdraft.is_err() && !self.has_room(bytes) {
            return Err(Fault::NoMemory(bytes));
        }
        Ok(self.lease(bytes).await)
    }

    fn has_room(&self, bytes: usize) -> bool {
        let free = |pool: &Semaphore| pool.available_permits() >= self.units(bytes) as usize;
        free(&self.all) && (bytes <= LARGE || free(&self.large))
    }

    fn units(&self, bytes: usize) -> u32 {
        bytes.div_ceil(UNIT).min(self.half) as u32
    }

    async fn take(&self, pool: &Arc<Semaphore>, units: u32) -> OwnedSemaphorePermit {
        struct Waiting<'a>(&'a AtomicUsize);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        if let Ok(permit) = pool.clone().try_acquire_many_owned(units) {
            return permit;
        }
        metrics::counter!("sluicegate_flow_memory_waits_total").increment(1);
        self.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(&self.waiting);
        pool.clone().acquire_many_owned(units).await.expect("the budget is never closed")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.held_bytes.decrement((self.permit.num_permits() * UNIT) as f64);
    }
}

/// Watches a peer move the bytes of one frame.
pub struct Pace {
    holds_lease: bool,
    last_moved: Instant,
    /// When the peer will have fallen behind the contended rate.
    behind_at: Instant,
}

impl Pace {
    /// A peer that has waited `since` then has had that long to get its bytes ready, and gets less
    /// grace. So a queue of stalled ones is soon worked off.
    pub fn start(holds_lease: bool, since: Instant) -> Self {
        let now = Instant::now();
        let behind_at = (since + CONTENDED_GRACE).max(now + CHECK_PERIOD);
        Self { holds_lease, last_moved: now, behind_at }
    }

    /// Waits a while for one read or write. None means that it should be tried again.
    pub(super) async fn watch(
        &mut self,
        budget: &Budget,
        transfer: impl Future<Output = io::Result<usize>>,
    ) -> Result<Option<usize>, Fault> {
        let moved = timeout(CHECK_PERIOD, transfer).await.ok().transpose()?;
        let now = Instant::now();
        if let Some(bytes) = moved {
            let earned = Duration::from_secs_f64(bytes as f64 / CONTENDED_RATE);
            self.behind_at = (self.behind_at + earned).min(now + CONTENDED_GRACE);
            self.last_moved = now;
        }
        let in_the_way = self.holds_lease && budget.is_used_up();
        if !in_the_way && moved.is_some() {
            // A slow link is no fault until somebody needs its memory.
            self.behind_at = now + CONTENDED_GRACE;
        }
        if in_the_way && now > self.behind_at || now > self.last_moved + SILENCE_LIMIT {
            return Err(Fault::Stalled);
        }
        Ok(moved)
    }
}
