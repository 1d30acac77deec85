//! The batches that one connection's producers have been told to send again.
//!
//! Those that were already on their way behind such a batch are out of sequence. Told so,
//! librdkafka takes a new epoch and sends again all that is unacknowledged, which stores a second
//! time whatever had timed out. So they get the error of the batch before them.

use std::collections::HashMap;

use kafka_protocol::ResponseError;

use crate::api::failure::Failure;
use crate::protocol::Producer;
use crate::types::PartitionKey;

/// The latest this many are always remembered, and never more than twice as many.
const KEPT: usize = 1024;

/// Each partition's latest failure, and the batch that would follow the one that failed.
type Generation = HashMap<PartitionKey, (Failure, Producer)>;

#[derive(Default)]
pub struct Setbacks {
    newer: Generation,
    older: Generation,
}

impl Setbacks {
    /// Gives what to answer for a batch of `records` that has failed. One that comes a second time,
    /// without its predecessor, is told that it is out of sequence.
    pub fn answer(
        &mut self,
        partition: PartitionKey,
        producer: Producer,
        records: i32,
        failure: Failure,
    ) -> Failure {
        let is_gap = failure.error == ResponseError::OutOfOrderSequenceNumber;
        let failure = match self.newer.remove(&partition).or_else(|| self.older.remove(&partition))
        {
            Some((earlier, next)) if is_gap && next == producer => earlier,
            _ => failure,
        };
        if failure.error.is_retriable() {
            if self.newer.len() == KEPT {
                self.older = std::mem::take(&mut self.newer);
            }
            self.newer.insert(partition, (failure.clone(), producer.after(records)));
        }
        failure
    }
}

#[cfg(test)]
mod tests {
    use ResponseError::{NotEnoughReplicas, OutOfOrderSequenceNumber, PolicyViolation};

    use super::*;
    use crate::types::{PartitionIndex, ProducerId, TopicId};

    fn fail(kept: &mut Setbacks, index: usize, first: i32, error: ResponseError) -> ResponseError {
        let (topic, index) = (TopicId(uuid::Uuid::nil()), PartitionIndex(index as i32));
        let producer = Producer { id: ProducerId(7), epoch: 0, first_sequence: first };
        kept.answer(PartitionKey { topic, index }, producer, 10, error.into()).error
    }

    #[test]
    fn only_the_next_batch_shares_a_failure_and_only_one_that_is_retried() {
        for (first, next, answer) in [
            (NotEnoughReplicas, 10, NotEnoughReplicas),
            (NotEnoughReplicas, 11, OutOfOrderSequenceNumber),
            (PolicyViolation, 10, OutOfOrderSequenceNumber),
        ] {
            let kept = &mut Setbacks::default();
            assert_eq!(fail(kept, 0, 0, first), first);
            assert_eq!(fail(kept, 0, next, OutOfOrderSequenceNumber), answer);
        }
    }

    #[test]
    fn the_oldest_are_forgotten_first() {
        let (kept, count) = (&mut Setbacks::default(), 2 * KEPT + 1);
        (0..count).for_each(|index| _ = fail(kept, index, 0, NotEnoughReplicas));
        assert_eq!(fail(kept, 0, 10, OutOfOrderSequenceNumber), OutOfOrderSequenceNumber);
        for index in count - KEPT..count {
            assert_eq!(fail(kept, index, 10, OutOfOrderSequenceNumber), NotEnoughReplicas);
        }
    }
}
