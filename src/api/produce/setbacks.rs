//! Tells a producer's passing disorder from a gap that it must hear of.
//!
//! On OUT_OF_ORDER_SEQUENCE_NUMBER librdkafka takes a new epoch and sends again all that is
//! unacknowledged, which stores a second time whatever had timed out. So a batch gets an error to
//! retry instead, once, if it was on its way behind one that got such an error, or if it may have
//! overtaken one that went to an earlier owner.

use std::collections::HashMap;

use kafka_protocol::ResponseError;

use crate::api::failure::Failure;
use crate::protocol::Producer;
use crate::types::{PartitionKey, ProducerId};

/// The latest this many are always remembered, and never more than twice as many.
const KEPT: usize = 16_384;

/// A batch that was not stored.
pub struct Failed {
    pub partition: PartitionKey,
    /// Whether the partition may have had another owner.
    pub has_moved: bool,
    pub producer: Producer,
    pub records: i32,
}

/// A producer's latest failure on a partition.
struct Setback {
    failure: Failure,
    /// The batch that would follow the one that failed.
    next: Producer,
    /// The batch that has been taken for one that overtook.
    excused: Option<Producer>,
}

#[derive(Default)]
pub struct Setbacks {
    newer: HashMap<(PartitionKey, ProducerId), Setback>,
    older: HashMap<(PartitionKey, ProducerId), Setback>,
}

impl Setbacks {
    /// Gives what to tell the producer of its `failure`.
    pub fn answer(&mut self, batch: &Failed, mut failure: Failure) -> Failure {
        let (key, this) = ((batch.partition, batch.producer.id), batch.producer);
        let earlier = self.newer.remove(&key).or_else(|| self.older.remove(&key));
        let mut excused = earlier.as_ref().and_then(|it| it.excused);
        if failure.error == ResponseError::OutOfOrderSequenceNumber {
            if let Some(before) = earlier.filter(|it| it.next == this) {
                failure = before.failure;
            } else if batch.has_moved && excused.replace(this) != Some(this) {
                let why = "the batch is out of sequence here; an earlier one may be on its way";
                failure = Failure::new(ResponseError::NotLeaderOrFollower, why);
            }
        }
        if failure.error.is_retriable() {
            if self.newer.len() == KEPT {
                self.older = std::mem::take(&mut self.newer);
            }
            let (failure, next) = (failure.clone(), this.after(batch.records));
            self.newer.insert(key, Setback { failure, next, excused });
        }
        failure
    }
}

#[cfg(test)]
mod tests {
    use ResponseError::{
        NotEnoughReplicas as FULL, NotLeaderOrFollower as NOT_HERE,
        OutOfOrderSequenceNumber as GAP, PolicyViolation as REJECTED,
    };

    use super::*;
    use crate::types::{PartitionIndex, TopicId};

    fn batch(id: usize, first_sequence: i32) -> Failed {
        Failed {
            partition: PartitionKey { topic: TopicId(uuid::Uuid::nil()), index: PartitionIndex(0) },
            has_moved: false,
            producer: Producer { id: ProducerId(id as i64), epoch: 0, first_sequence },
            records: 10,
        }
    }

    fn answers(has_moved: bool, failures: &[(i32, ResponseError)]) -> Vec<ResponseError> {
        let mut kept = Setbacks::default();
        let answer = |&(first, error): &(i32, ResponseError)| {
            kept.answer(&Failed { has_moved, ..batch(7, first) }, error.into()).error
        };
        failures.iter().map(answer).collect()
    }

    #[test]
    fn only_the_next_batch_shares_a_failure_and_only_one_that_is_retried() {
        assert_eq!(answers(false, &[(0, FULL), (10, GAP), (10, GAP)]), [FULL, FULL, GAP]);
        assert_eq!(answers(false, &[(0, FULL), (11, GAP)]), [FULL, GAP]);
        assert_eq!(answers(false, &[(0, REJECTED), (10, GAP)]), [REJECTED, GAP]);
    }

    #[test]
    fn after_a_move_a_gap_is_reported_when_its_batch_comes_again() {
        let twice = [(10, GAP), (20, GAP), (10, GAP)];
        assert_eq!(answers(true, &twice), [NOT_HERE, NOT_HERE, GAP]);
        assert_eq!(answers(false, &twice), [GAP; 3]);
    }

    #[test]
    fn the_oldest_are_forgotten_first() {
        let (mut kept, count) = (Setbacks::default(), 2 * KEPT + 1);
        (0..count).for_each(|id| _ = kept.answer(&batch(id, 0), FULL.into()));
        assert_eq!(kept.answer(&batch(0, 10), GAP.into()).error, GAP);
        for id in count - KEPT..count {
            assert_eq!(kept.answer(&batch(id, 10), GAP.into()).error, FULL);
        }
    }
}
