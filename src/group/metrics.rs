//! What groups report. The labels are fixed words, never a client's text.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use metrics::{counter, gauge};

use super::GroupError;

const GROUPS: &str = "sluicegate_groups";
const MEMBERS: &str = "sluicegate_group_members";
const OFFSETS: &str = "sluicegate_group_offsets";
const BYTES: &str = "sluicegate_group_state_bytes";
pub const REBALANCES: &str = "sluicegate_group_rebalances_total";
pub const MEMBERS_EXPIRED: &str = "sluicegate_group_members_expired_total";
pub const OFFSETS_COMMITTED: &str = "sluicegate_group_offsets_committed_total";
pub const OFFSETS_EXPIRED: &str = "sluicegate_group_offsets_expired_total";
const REFUSALS: &str = "sluicegate_group_limit_refusals_total";

/// Counts a refusal at one of the limits.
pub fn at_limit(request: &'static str, error: GroupError) -> GroupError {
    counter!(REFUSALS, "request" => request).increment(1);
    error
}

/// The size of one group, or of several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub groups: usize,
    pub members: usize,
    pub offsets: usize,
    pub bytes: usize,
}

/// `flow.max_subscriptions`, which an instance's shards share.
pub struct Seats {
    taken: AtomicUsize,
    limit: usize,
}

impl Seats {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { taken: AtomicUsize::new(0), limit })
    }

    pub(super) fn are_taken(&self) -> bool {
        self.taken.load(Relaxed) >= self.limit
    }
}

/// A shard's size, which counts in the gauges for as long as the shard is loaded.
pub struct Tally {
    usage: Usage,
    pub seats: Arc<Seats>,
}

impl Tally {
    pub fn new(seats: Arc<Seats>) -> Self {
        Self { usage: Usage::default(), seats }
    }

    pub fn total(&self) -> Usage {
        self.usage
    }

    pub fn replace(&mut self, before: Usage, after: Usage) {
        if before.members != after.members {
            // Addition wraps, so this takes away too.
            self.seats.taken.fetch_add(after.members.wrapping_sub(before.members), Relaxed);
        }
        let parts = [
            (GROUPS, &mut self.usage.groups, before.groups, after.groups),
            (MEMBERS, &mut self.usage.members, before.members, after.members),
            (OFFSETS, &mut self.usage.offsets, before.offsets, after.offsets),
            (BYTES, &mut self.usage.bytes, before.bytes, after.bytes),
        ];
        for (name, total, before, after) in parts {
            if before != after {
                *total = *total + after - before;
                gauge!(name).increment(after as f64 - before as f64);
            }
        }
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        self.replace(self.usage, Usage::default());
    }
}
