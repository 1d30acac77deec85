//! What the runtime asks of a state machine, and what it hands to each operation.

use std::time::Instant;

use crate::metadata::Image;
use crate::partition::Clearance;
use crate::protocol::Marker;
use crate::types::{Author, ProducerId, Timestamp};

/// The state kept in one partition of an internal topic. It touches no clock, disk or socket.
///
/// An operation is any method that takes a [`Step`]. It changes durable state only by applying the
/// records that it adds to the step, so a replay of those records arrives at the same state.
pub trait Machine: Sized + Send + 'static {
    type Record: Stored;
    /// The answer to a request that a later operation may settle.
    type Reply: Send;

    fn apply(&mut self, record: &Self::Record);

    /// Takes a record of a producer's transaction, which counts only if that is committed.
    fn apply_pending(&mut self, _: &Self::Record, _: ProducerId) {}

    /// Settles the producer's pending records, of which there may be none.
    fn apply_marker(&mut self, _: Marker, _: ProducerId) {}

    /// The replay is over, and requests will follow.
    fn on_loaded(&mut self, now: Now);

    /// Called after loading, and whenever the site's metadata has changed.
    fn on_metadata(&mut self, step: &mut Step<Self>);

    /// When to call [`Self::on_deadline`]; `None` for a machine with nothing to wait for.
    fn next_deadline(&self) -> Option<Instant>;

    fn on_deadline(&mut self, step: &mut Step<Self>);
}

/// A record's form in the log. A record without a value deletes its key.
pub trait Stored: Sized {
    fn key(&self) -> Vec<u8>;
    fn value(&self) -> Option<Vec<u8>>;
    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, Unreadable>;
}

/// Why a stored record cannot be loaded.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("{what} has version {found}, and this release reads {known}; run a newer release")]
    Version { what: &'static str, found: i16, known: &'static str },
    #[error("the record is malformed")]
    Malformed,
}

/// One moment on both clocks: timeouts must not jump, and stored times must outlive the process.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub instant: Instant,
    pub wall: Timestamp,
}

/// Names a request that waits for its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

/// The time of one operation, the site as it stands, and the operation's effects.
pub struct Step<'a, M: Machine> {
    pub now: Now,
    /// No older than any that an earlier operation saw. An operation must not lock it again.
    pub image: &'a Image,
    /// Already applied, and yet to be appended.
    pub records: Vec<M::Record>,
    /// Sent once this step's records, and all before them, are committed.
    pub replies: Vec<(Ticket, M::Reply)>,
    pub jobs: Vec<Job<M>>,
    /// Whose transaction the records are part of.
    pub(super) transaction: Option<(Author, Clearance)>,
}

/// Work that is too slow for an operation. It gives the operation that takes in its result.
pub type Job<M> = Box<dyn FnOnce() -> Sequel<M> + Send>;
pub type Sequel<M> = Box<dyn FnOnce(&mut M, &mut Step<M>) + Send>;

impl<'a, M: Machine> Step<'a, M> {
    pub fn at(now: Now, image: &'a Image) -> Self {
        let (records, replies, jobs) = Default::default();
        Self { now, image, records, replies, jobs, transaction: None }
    }

    /// Runs `work` on another thread, after the shard's earlier jobs, and `then` as an operation.
    /// Other operations come between the two. Jobs are dropped with the machine that made them, and
    /// it is for the machine to bound how many wait.
    pub fn offload<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&mut M, T, &mut Step<M>) + Send + 'static,
    ) {
        self.jobs.push(Box::new(|| {
            let result = work();
            Box::new(|machine, step| then(machine, result, step))
        }));
    }
}
