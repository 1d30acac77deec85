//! `drop_update` for consumers: one that is too far behind is given the newest records instead.

use std::sync::Arc;

use super::Flow;
use crate::config::{QueueRule, Rules, Subscribers};
use crate::metadata::Image;

/// The rules that pick one consumer.
pub struct Drops {
    rules: Arc<Rules>,
    places: Vec<usize>,
}

impl Drops {
    pub fn of(image: &Image, client_id: &str) -> Option<Self> {
        let picks = |rule: &QueueRule| matches!(&rule.subscribers, Subscribers::Clients(ids) if ids.matches(client_id));
        let rules = image.queue_rules().iter().enumerate();
        let places = Vec::from_iter(rules.filter(|(_, rule)| picks(rule)).map(|(place, _)| place));
        (!places.is_empty()).then(|| Self { rules: image.rules(), places })
    }

    /// How far the consumer may be behind on each of the topic's partitions.
    pub fn limit(&self, topic: &str) -> Option<i64> {
        let rules = self.places.iter().map(|place| &self.rules.queues[*place]);
        rules.filter(|rule| rule.selector.selects(topic)).map(|rule| rule.max).min()
    }
}

impl Flow {
    /// `subscriber` is the kind of `who`, for the metric.
    pub fn note_drop(
        &self,
        subscriber: &'static str,
        who: impl std::fmt::Display,
        partition: impl std::fmt::Display,
        count: u64,
    ) {
        metrics::counter!("sluicegate_flow_dropped_offsets_total", "subscriber" => subscriber)
            .increment(count);
        if self.drops.is_one_of_few() {
            tracing::warn!("{who} is too far behind on {partition}, and skips {count} records");
        }
    }
}
