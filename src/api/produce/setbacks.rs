//! The batches that one connection's producers have been told to send again.
//!
//! Those that were already on their way behind such a batch are out of sequence. Told so,
//! librdkafka takes a new epoch and sends again all that is unacknowledged, which stores a second
//! time whatever had timed out. So they get the error of the batch before them.

use std::collections::HashMap;

use kafka_protocol::ResponseError;
use parking_lot::Mutex;

use crate::api::failure::Failure;
use crate::protocol::{Header, Producer};
use crate::types::PartitionKey;

/// Past this many partitions, all are forgotten.
const MAX_KEPT: usize = 1024;

/// Each partition's latest failure, and the batch that would follow the one that failed.
#[derive(Default)]
pub struct Setbacks(Mutex<HashMap<PartitionKey, (Failure, Producer)>>);

impl Setbacks {
    /// Gives what to answer for a batch that has failed. One that comes a second time, without its
    /// predecessor, is told that it is out of sequence.
    pub fn answer(&self, partition: PartitionKey, header: &Header, failure: Failure) -> Failure {
        let Some(producer) = header.producer() else { return failure };
        let mut kept = self.0.lock();
        let failure = match kept.remove(&partition) {
            Some((earlier, next))
                if next == producer && failure.error == ResponseError::OutOfOrderSequenceNumber =>
            {
                earlier
            }
            _ => failure,
        };
        if failure.error.is_retriable() {
            if kept.len() == MAX_KEPT {
                kept.clear();
            }
            kept.insert(partition, (failure.clone(), producer.after(header.record_count())));
        }
        failure
    }
}
