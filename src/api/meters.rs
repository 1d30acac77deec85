//! The counters on the paths where looking one up by name would cost too much.

use std::sync::OnceLock;
use std::time::Instant;

use metrics::Histogram;

use super::access::Denials;
use super::table::{Row, TABLE};
use crate::metadata::Traffic;
use crate::net::Step;
use crate::types::Seldom;

pub struct Meters {
    /// One for each row of the table.
    requests: Vec<metrics::Counter>,
    /// Likewise, made at the first request, since each is many series.
    durations: Vec<OnceLock<Histogram>>,
    pub produced_bytes: Traffic,
    pub fetched_bytes: Traffic,
    pub denials: Denials,
    pub failed_logins: Seldom,
}

impl Default for Meters {
    fn default() -> Self {
        let requests =
            |row: &Row| metrics::counter!("sluicegate_requests_total", "request" => row.name());
        Self {
            requests: TABLE.iter().map(requests).collect(),
            durations: TABLE.iter().map(|_| OnceLock::new()).collect(),
            produced_bytes: Traffic::named("sluicegate_produced_bytes_total"),
            fetched_bytes: Traffic::named("sluicegate_fetched_bytes_total"),
            denials: Denials::default(),
            failed_logins: Seldom::default(),
        }
    }
}

impl Meters {
    /// Counts a request of the table's row at `place`, and begins to time it.
    pub fn arrive(&self, place: usize) -> Stopwatch {
        self.requests[place].increment(1);
        let durations = self.durations[place].get_or_init(
            || metrics::histogram!("sluicegate_request_seconds", "request" => TABLE[place].name()),
        );
        Stopwatch(durations.clone(), Instant::now())
    }
}

pub struct Stopwatch(Histogram, Instant);

impl Stopwatch {
    /// Stops when the request's answer is ready.
    pub fn follow(self, step: Step) -> Step {
        match step {
            Step::Working(later) => Step::Working(Box::pin(async { self.follow(later.await) })),
            Step::Waiting(later) => Step::Waiting(Box::pin(async { self.follow(later.await) })),
            done => {
                self.0.record(self.1.elapsed());
                done
            }
        }
    }
}
