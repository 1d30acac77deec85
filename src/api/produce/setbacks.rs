//! Tells a producer's passing disorder from a gap that it must hear of.
//!
//! On OUT_OF_ORDER_SEQUENCE_NUMBER librdkafka takes a new epoch and sends again all that is
//! unacknowledged, which stores a second time whatever had timed out. So a batch gets an error to
//! retry instead, once, if it was on its way behind one that got such an error, or if it may have
//! overtaken one that went to an earlier owner. An owner that may have been deposed reports no gap.

use std::collections::HashMap;
use std::hash::Hash;
use std::net::SocketAddr;

use kafka_protocol::ResponseError;

use crate::api::context::Context;
use crate::api::failure::Failure;
use crate::partition::Partition;
use crate::protocol::{Header, Producer};
use crate::types::{PartitionKey, ProducerId};

/// The latest this many are always remembered, and never more than twice as many.
const KEPT: usize = 16_384;

/// A producer's batch, and how it came.
pub struct Sent {
    partition: PartitionKey,
    connection: SocketAddr,
    /// Whether the partition may have had another owner.
    has_moved: bool,
    /// Whether it may have another by now, which holds the batches that are missing here.
    out_of_touch: bool,
    producer: Producer,
    records: i32,
}

#[derive(Default)]
pub struct Setbacks {
    /// The batch that would follow the latest to be told to retry, and what that was told. A
    /// straggler from a connection that was given up must not disturb its successor.
    followers: Recent<(PartitionKey, ProducerId, SocketAddr), (Producer, Failure)>,
    /// The batch that has been taken for one that overtook.
    excused: Recent<(PartitionKey, ProducerId), Producer>,
}

/// A map that forgets its oldest entries.
struct Recent<K, V> {
    newer: HashMap<K, V>,
    older: HashMap<K, V>,
}

impl Sent {
    /// None unless the batch is idempotent.
    pub fn new(context: &Context, partition: &Partition, header: &Header) -> Option<Self> {
        Some(Self {
            producer: header.producer()?,
            partition: partition.key(),
            connection: context.caller.peer,
            has_moved: has_moved(context, partition),
            out_of_touch: context.metadata.image().out_of_touch,
            records: header.record_count(),
        })
    }
}

/// True too where this instance is not the owner, since it may be elected before the append.
pub fn has_moved(context: &Context, partition: &Partition) -> bool {
    context.config.site.has_etcd() && partition.ownership().borrow().is_none_or(|it| it.0 > 0)
}

/// The error for a batch that may have overtaken one that went to an earlier owner.
pub fn overtaking() -> Failure {
    let why = "the batch is out of sequence here; an earlier one may be on its way";
    Failure::new(ResponseError::NotLeaderOrFollower, why)
}

impl Setbacks {
    /// Gives what to tell the producer of its `failure`.
    pub fn answer(&mut self, batch: &Sent, failure: Failure) -> Failure {
        let failure = match failure.error {
            ResponseError::OutOfOrderSequenceNumber if batch.out_of_touch => Failure::new(
                ResponseError::NotLeaderOrFollower,
                "the batch is out of sequence here, and this instance is out of touch with etcd",
            ),
            ResponseError::OutOfOrderSequenceNumber => self.excuse(batch).unwrap_or(failure),
            _ => failure,
        };
        if failure.error.is_retriable() {
            let key = (batch.partition, batch.producer.id, batch.connection);
            self.followers.insert(key, (batch.producer.after(batch.records), failure.clone()));
        }
        failure
    }

    /// An error to retry, if the batch before this one may yet come.
    fn excuse(&mut self, batch: &Sent) -> Option<Failure> {
        let (partition, this) = (batch.partition, batch.producer);
        match self.followers.remove(&(partition, this.id, batch.connection)) {
            Some((next, failure)) if next == this => Some(failure),
            _ if batch.has_moved
                && self.excused.insert((partition, this.id), this) != Some(this) =>
            {
                Some(overtaking())
            }
            _ => None,
        }
    }
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { newer: HashMap::new(), older: HashMap::new() }
    }
}

impl<K: Eq + Hash, V> Recent<K, V> {
    fn insert(&mut self, key: K, value: V) -> Option<V> {
        let earlier = self.remove(&key);
        if self.newer.len() == KEPT {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(key, value);
        earlier
    }

    fn remove(&mut self, key: &K) -> Option<V> {
        self.newer.remove(key).or_else(|| self.older.remove(key))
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

    fn batch(id: usize, first_sequence: i32) -> Sent {
        Sent {
            partition: PartitionKey { topic: TopicId(uuid::Uuid::nil()), index: PartitionIndex(0) },
            connection: ([127, 0, 0, 1], 1).into(),
            has_moved: false,
            out_of_touch: false,
            producer: Producer { id: ProducerId(id as i64), epoch: 0, first_sequence },
            records: 10,
        }
    }

    fn answers(has_moved: bool, failures: &[(i32, ResponseError)]) -> Vec<ResponseError> {
        let mut kept = Setbacks::default();
        let answer = |&(first, error): &(i32, ResponseError)| {
            kept.answer(&Sent { has_moved, ..batch(7, first) }, error.into()).error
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
    fn an_owner_that_is_out_of_touch_reports_no_gap() {
        let (mut kept, batch) = (Setbacks::default(), Sent { out_of_touch: true, ..batch(7, 10) });
        let answers = [GAP, GAP, REJECTED].map(|error| kept.answer(&batch, error.into()).error);
        assert_eq!(answers, [NOT_HERE, NOT_HERE, REJECTED]);
    }

    #[test]
    fn a_straggler_on_another_connection_changes_nothing() {
        let mut kept = Setbacks::default();
        let straggler = Sent { connection: ([127, 0, 0, 1], 2).into(), ..batch(7, 20) };
        kept.answer(&batch(7, 0), FULL.into());
        kept.answer(&straggler, GAP.into());
        kept.answer(&straggler, NOT_HERE.into());
        assert_eq!(kept.answer(&batch(7, 10), GAP.into()).error, FULL);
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
