//! The counters on the paths where looking one up by name would cost too much.

use super::access::Denials;
use super::table::{Row, TABLE};
use crate::metadata::Traffic;
use crate::types::Seldom;

pub struct Meters {
    /// One for each row of the table.
    pub requests: Vec<metrics::Counter>,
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
            produced_bytes: Traffic::named("sluicegate_produced_bytes_total"),
            fetched_bytes: Traffic::named("sluicegate_fetched_bytes_total"),
            denials: Denials::default(),
            failed_logins: Seldom::default(),
        }
    }
}
