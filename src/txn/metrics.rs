//! What transactions report. The labels are fixed words, never a client's text.

use metrics::{counter, gauge};

use super::entry::{Entry, Phase};
use super::{TxnError, limits};

const IDS: &str = "sluicegate_transactional_ids";
const OPEN: &str = "sluicegate_transactions_open";
const ENDING: &str = "sluicegate_transactions_ending";
const REFUSALS: &str = "sluicegate_transaction_limit_refusals_total";
pub const DECIDED: &str = "sluicegate_transactions_decided_total";
pub const IDS_EXPIRED: &str = "sluicegate_transactional_ids_expired_total";
pub const MARKER_RETRIES: &str = "sluicegate_transaction_marker_retries_total";
pub const WRITES_REFUSED: &str = "sluicegate_transaction_writes_refused_total";

/// Counts a refusal at one of the limits.
pub fn count_refusal(limit: &'static str) {
    counter!(REFUSALS, "limit" => limit).increment(1);
}

pub fn at_limit(limit: &'static str) -> TxnError {
    count_refusal(limit);
    TxnError::Full
}

/// A shard's size, which counts in the gauges for as long as the shard is loaded.
#[derive(Default)]
pub struct Tally {
    pub id_bytes: usize,
    pub partitions: usize,
    /// What it has added to each of [`GAUGES`].
    shown: [isize; 3],
}

const GAUGES: [&str; 3] = [IDS, OPEN, ENDING];

impl Tally {
    pub fn replace(&mut self, id: &str, before: Option<&Entry>, after: Option<&Entry>) {
        let bytes = |entry: Option<&Entry>| entry.map_or(0, |_| limits::ID_COST + id.len());
        let partitions = |entry: Option<&Entry>| entry.map_or(0, |it| it.partitions.len());
        self.id_bytes = self.id_bytes + bytes(after) - bytes(before);
        self.partitions = self.partitions + partitions(after) - partitions(before);
        let counts = |entry: Option<&Entry>| {
            let phase = entry.map(|it| it.phase);
            let ending = matches!(phase, Some(Phase::Ending(_)));
            [phase.is_some(), phase == Some(Phase::Ongoing), ending].map(isize::from)
        };
        let (before, after) = (counts(before), counts(after));
        self.show(std::array::from_fn(|n| after[n] - before[n]));
    }

    fn show(&mut self, changes: [isize; 3]) {
        for ((name, shown), change) in GAUGES.into_iter().zip(&mut self.shown).zip(changes) {
            if change != 0 {
                *shown += change;
                gauge!(name).increment(change as f64);
            }
        }
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.show(self.shown.map(|shown| -shown));
    }
}
