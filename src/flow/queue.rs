//! The queues of one partition, and when they are full. Pure.
//!
//! A queue is counted in offsets. But a subscriber that has read everything may stand before
//! markers and aborted records for ever, so what lies between it and its next record is left out.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::HeldBack;
use crate::config::{Backpressure, Overflow};
use crate::group::Name;
use crate::partition::Partition;
use crate::types::Offset;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Subscriber {
    Group(Name),
    Forward(Name),
}

/// One subscriber on one partition, under one rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub subscriber: Subscriber,
    pub position: Offset,
    pub max: i64,
    pub overflow: Overflow,
}

/// The offsets that count.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: Offset,
    pub stable: Offset,
    /// Beyond `stable` by what is only waiting for its sync, or pipelined batches would all pass.
    pub end: Offset,
}

/// No record that a consumer is given lies between a position and `to`.
#[derive(Clone, Copy)]
pub struct Leap {
    pub to: Offset,
    /// Whether one lies there.
    pub is_final: bool,
}

#[derive(Default)]
pub struct Queues {
    /// Each with the number of whoever posted it.
    pub all: Vec<(u64, Queue)>,
    /// By position.
    pub leaps: HashMap<Offset, Leap>,
    /// The records of the last batch, if it was refused.
    refused: i64,
}

impl Span {
    pub fn of(partition: &Partition) -> Option<Self> {
        let (marks, (end, _)) = (partition.marks(None).ok()?, partition.end().ok()?);
        // A transaction that is larger than a queue could otherwise never end.
        let end = if marks.last_stable < marks.high_watermark { marks.last_stable } else { end };
        Some(Self { start: marks.start, stable: marks.last_stable, end })
    }
}

impl Queues {
    pub fn refusal(&mut self, partition: &Partition, records: i64) -> Option<HeldBack> {
        let span = Span::of(partition)?;
        // Nobody is refused for good before the overseer has looked for markers at the queue's head.
        let is_guess = |queue| {
            self.is_in_doubt(queue, span)
                && partition
                    .active_producers()
                    .is_ok_and(|all| all.iter().any(|it| it.coordinator.is_some()))
        };
        let held = self.without_room(span, records).map(|(queue, pressure)| HeldBack {
            pressure: if pressure == Backpressure::Reject && is_guess(queue) {
                Backpressure::Wait
            } else {
                pressure
            },
            why: format!(
                "{} may be no more than {} records behind on {partition}",
                queue.subscriber, queue.max
            ),
        });
        self.refused = if held.is_some() { records } else { 0 };
        held
    }

    /// The queue that would refuse the next batch, if that is like the last.
    pub fn full(&self, span: Span) -> Option<&Queue> {
        self.without_room(span, self.refused.max(1)).map(|(queue, _)| queue)
    }

    /// The sternest.
    fn without_room(&self, span: Span, records: i64) -> Option<(&Queue, Backpressure)> {
        let full = self.all.iter().filter_map(|(_, queue)| match queue.overflow {
            Overflow::Reject(pressure) if self.would_overflow(queue, span, records) => {
                Some((queue, pressure))
            }
            _ => None,
        });
        full.max_by_key(|(_, pressure)| *pressure)
    }

    fn would_overflow(&self, queue: &Queue, span: Span, records: i64) -> bool {
        let length = span.end - self.head(queue, span);
        length > 0 && length + records > queue.max
    }

    fn head(&self, queue: &Queue, span: Span) -> Offset {
        self.leaps.get(&queue.position).map_or(queue.position, |leap| leap.to).max(span.start)
    }

    fn is_settled(&self, queue: &Queue, span: Span) -> bool {
        self.leaps.get(&queue.position).is_some_and(|leap| leap.is_final && leap.to >= span.start)
    }

    fn is_in_doubt(&self, queue: &Queue, span: Span) -> bool {
        !self.is_settled(queue, span) && self.head(queue, span) < span.stable
    }

    /// The positions whose next record has to be found, and from where to look for it.
    pub fn in_doubt(&self, span: Span) -> HashMap<Offset, Offset> {
        let doubted = self.all.iter().map(|(_, queue)| queue).filter(|queue| {
            self.would_overflow(queue, span, self.refused.max(1)) && self.is_in_doubt(queue, span)
        });
        doubted.map(|queue| (queue.position, self.head(queue, span))).collect()
    }

    /// The queues that are too long under `unsubscribe`.
    pub fn overflowed(&self, span: Span) -> impl Iterator<Item = &Queue> {
        self.all.iter().map(|(_, queue)| queue).filter(move |queue| {
            queue.overflow == Overflow::Unsubscribe
                && self.is_settled(queue, span)
                && span.stable - self.head(queue, span) > queue.max
        })
    }

    pub fn replace(&mut self, poster: u64, new: impl IntoIterator<Item = Queue>) {
        self.all.retain(|(by, _)| *by != poster);
        self.all.extend(new.into_iter().map(|queue| (poster, queue)));
        self.leaps.retain(|from, _| self.all.iter().any(|(_, queue)| queue.position == *from));
    }
}

impl fmt::Display for Subscriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Group(id) => write!(f, "group {:?}", &id[..id.floor_char_boundary(200)]),
            Self::Forward(name) => write!(f, "forward {name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: Overflow = Overflow::Reject(Backpressure::Wait);

    /// Queues of ten records, at these positions.
    fn queues(all: &[(i64, Overflow)]) -> Queues {
        let mut queues = Queues::default();
        let queue = |&(position, overflow): &_| Queue {
            subscriber: Subscriber::Group("g".into()),
            position: Offset(position),
            max: 10,
            overflow,
        };
        queues.replace(0, all.iter().map(queue));
        queues
    }

    fn span(start: i64, end: i64) -> Span {
        Span { start: Offset(start), stable: Offset(end), end: Offset(end) }
    }

    #[test]
    fn a_batch_fits_up_to_the_limit_and_any_batch_fits_an_empty_queue() {
        let fits = |position, span, records| {
            queues(&[(position, WAIT)]).without_room(span, records).is_none()
        };
        assert!(fits(0, span(0, 7), 3) && !fits(0, span(0, 7), 4));
        assert!(fits(7, span(0, 7), 500) && fits(i64::MAX, span(0, 7), 500));
        assert!(fits(-1, span(95, 100), 5), "what retention has taken is in no queue");
    }

    #[test]
    fn the_sternest_of_the_full_queues_answers() {
        let queues = queues(&[
            (0, WAIT),
            (5, Overflow::Reject(Backpressure::Reject)),
            (0, Overflow::Unsubscribe),
        ]);
        let pressure = |end| queues.without_room(span(0, end), 1).map(|(_, it)| it);
        assert_eq!(
            [9, 10, 15].map(pressure),
            [None, Some(Backpressure::Wait), Some(Backpressure::Reject)]
        );
    }

    #[test]
    fn nobody_is_unsubscribed_for_records_that_no_consumer_is_given() {
        let (mut queues, span) = (queues(&[(0, Overflow::Unsubscribe)]), span(0, 50));
        assert_eq!((queues.overflowed(span).count(), queues.in_doubt(span).len()), (0, 1));
        for (to, overflowed) in [(40, 0), (39, 1)] {
            queues.leaps.insert(Offset(0), Leap { to: Offset(to), is_final: true });
            assert_eq!(
                (queues.overflowed(span).count(), queues.in_doubt(span).len()),
                (overflowed, 0)
            );
        }
    }
}
