//! Looks after the queues of the partitions that this instance owns, away from any request: finds
//! where the long ones really begin, and has the groups fenced that are too far behind.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::Flow;
use super::queue::{Leap, Queue, Span, Subscriber};
use crate::group::Name;
use crate::partition::Partition;
use crate::site::{Desk, Question};
use crate::types::{Offset, PartitionIndex, blocking};

/// The most bytes that one look for a subscriber's next record reads. The next look goes on.
const EFFORT: usize = 16 << 20;

/// For the group's coordinator, which knows whether `behind` is still its position.
#[derive(Serialize, Deserialize)]
pub struct Unsubscribe {
    group: Name,
    topic: Name,
    index: PartitionIndex,
    behind: Offset,
    max: i64,
}

impl Question<Flow> for Unsubscribe {
    type Answer = ();

    async fn answer(self, flow: &Flow) {
        let Self { group, topic, index, behind, max } = self;
        let fenced = flow
            .groups
            .run(&group, |groups, step| groups.fence(&group, (&topic, index), behind, step));
        if fenced.await == Ok(true) {
            metrics::counter!("sluicegate_flow_unsubscribed_total", "subscriber" => "group")
                .increment(1);
            if flow.drops.is_one_of_few() {
                tracing::warn!(
                    "{} is more than {max} records behind on {topic}-{index}, and is unsubscribed \
                     until its position is set with `sluicegate group seek`",
                    Subscriber::Group(group)
                );
            }
        }
    }
}

impl Flow {
    pub(super) async fn oversee(&self) {
        loop {
            let (mut full, mut orders, mut count) = (HashMap::new(), HashMap::new(), 0);
            for key in self.board.partitions() {
                let Some(partition) = self.partitions.by_key(key) else { continue };
                let Some(span) = Span::of(&partition) else { continue };
                self.find_heads(&partition, span).await;
                let Some(queues) = self.board.lock(key) else { continue };
                if let Some(queue) = queues.full(span) {
                    full.entry(key.topic).or_insert_with(|| fullness(queue, &partition));
                    count += 1;
                }
                for queue in queues.overflowed(span) {
                    let Subscriber::Group(group) = &queue.subscriber else { continue };
                    let (topic, index) = (partition.topic().name.clone(), key.index);
                    let order = Unsubscribe {
                        group: group.clone(),
                        topic,
                        index,
                        behind: queue.position,
                        max: queue.max,
                    };
                    orders.insert(group.clone(), order);
                }
            }
            *self.full.lock() = full;
            metrics::gauge!("sluicegate_flow_full_partitions").set(count);
            join_all(orders.into_values().map(|order| self.unsubscribe(order))).await;
            self.pause().await;
        }
    }

    /// A failure is met again at the next look.
    async fn unsubscribe(&self, order: Unsubscribe) -> Option<()> {
        self.ask(self.groups.owner_of(&order.group)?, order).await
    }

    async fn find_heads(&self, partition: &Arc<Partition>, span: Span) {
        let doubted = self.board.lock(partition.key()).map(|queues| queues.in_doubt(span));
        for (position, from) in doubted.into_iter().flatten() {
            let read = partition.clone();
            let leap = blocking(move || {
                let mut is_final = false;
                let to = read.read_committed(from..span.stable, EFFORT, |batch| {
                    is_final = true;
                    ControlFlow::Break(batch.header.base_offset().max(from))
                });
                to.ok().map(|to| Leap { to, is_final })
            });
            if let Some(leap) = leap.await
                && let Some(mut queues) = self.board.lock(partition.key())
            {
                queues.leaps.insert(position, leap);
            }
        }
    }
}

pub(super) fn fullness(queue: &Queue, partition: &Partition) -> String {
    format!("the queue of {} on {partition} is full", queue.subscriber)
}
