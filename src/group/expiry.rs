//! Forgetting: offsets past their retention (KIP-211), offsets of deleted topics, unused groups.
//!
//! Kafka looks at every group each ten minutes. Here a group is reviewed that long after something
//! happened to it, and then left alone until its next offset is due.

use std::time::{Duration, Instant};

use metrics::counter;

use super::classic::State;
use super::entry::Group;
use super::metrics::OFFSETS_EXPIRED;
use super::{Committed, Groups, Name, Step};
use crate::coordinator::Now;
use crate::types::{Timestamp, TopicId};

const REVIEW_INTERVAL: Duration = Duration::from_secs(10 * 60);
/// Clients can name expiry times beyond the reach of an `Instant`.
const LONGEST_SLEEP: Duration = Duration::from_secs(30 * 24 * 60 * 60);

impl Group {
    pub fn review_by(&mut self, at: Instant) {
        self.review_at = Some(self.review_at.map_or(at, |planned| planned.min(at)));
    }
}

impl Groups {
    pub(super) fn next_review(&self, now: Now) -> Instant {
        now.instant + self.settings.offset_retention.clamp(Duration::from_secs(1), REVIEW_INTERVAL)
    }

    pub(super) fn review_soon(&mut self, id: &str, now: Now) {
        let at = self.next_review(now);
        self.edit(id, |group| group.review_by(at));
    }

    pub(super) fn review_if_due(&mut self, id: &Name, step: &mut Step) {
        let (now, group) = (step.now, &self.groups[id]);
        if group.review_at.is_none_or(|at| at > now.instant) {
            return;
        }
        let expiry = expiry_rule(group, self.settings.offset_retention);
        let unused = group.is_empty() && group.classic.is_unused();
        let expired = self.delete_offsets_where(id, step, |topic, committed, is_pending| {
            !is_pending && expiry(topic, committed).is_some_and(|at| at <= now.wall)
        });
        counter!(OFFSETS_EXPIRED).increment(expired as u64);
        if expired > 0 {
            tracing::info!(group = &**id, offsets = expired, "offsets expired");
        }
        if !self.groups[id].offsets.pending.is_empty() {
            // A marker sets no timer.
            let review_at = Some(self.next_review(now));
            self.edit(id, |group| group.review_at = review_at);
            return;
        } else if unused && self.offsets(id).next().is_none() {
            return self.erase(id, step);
        }
        let next = self.offsets(id).filter_map(|(topic, _, offset)| expiry(topic, offset)).min();
        let next = next.map(|at| now.instant + at.since(now.wall).min(LONGEST_SLEEP));
        let review_at = next.map(|at| at.max(self.next_review(now)));
        self.edit(id, |group| group.review_at = review_at);
    }

    /// Deletes the offsets of topics that are gone. It compares ids and needs no event, so it also
    /// catches a deletion just before a crash, and a name that has been used again.
    pub(super) fn forget_deleted_topics(
        &mut self,
        exists: impl Fn(TopicId) -> bool,
        step: &mut Step,
    ) {
        let known = self.topics.len();
        self.topics.retain(|&topic| exists(topic));
        if self.topics.len() == known {
            return;
        }
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            if self.delete_offsets_where(&id, step, |_, offset, _| !exists(offset.topic_id)) > 0 {
                self.review_soon(&id, step.now);
            }
        }
    }
}

/// When each offset expires, if the group stays as it is; `None` for one that is in use.
fn expiry_rule(
    group: &Group,
    retention: Duration,
) -> impl Fn(&str, &Committed) -> Option<Timestamp> + use<> {
    let settled = matches!(group.classic.state(), State::Empty | State::Stable);
    let subscribed = settled.then(|| group.subscribed_topics()).flatten();
    let empty_since = group.empty_since();
    move |topic, committed| {
        if subscribed.as_ref()?.contains(topic.as_bytes()) {
            return None;
        }
        // Kafka counts from `empty_since` alone, and so can drop an offset that a tool just set.
        let last_used = committed.committed_at.max(empty_since.unwrap_or(Timestamp::NONE));
        Some(committed.expires_at.unwrap_or(last_used.plus(retention)))
    }
}
