//! Writes markers to the partitions that this instance owns.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::coordinator::{Coordinator, Machine};
use crate::log::Ending;
use crate::partition::{Partition, PartitionError, Partitions, Written};
use crate::types::{LeaderEpoch, OFFSETS_TOPIC, PartitionIndex, PartitionKey};

/// How long markers may take to be committed, before their sender is left to try again.
const COMMIT_PATIENCE: Duration = Duration::from_secs(5);

type MarkOffsets = dyn Fn(PartitionIndex, &Ending, Option<LeaderEpoch>) -> Result<Written, PartitionError>
    + Send
    + Sync;

pub struct Marking {
    pub partitions: Arc<Partitions>,
    /// The groups' machine must see each marker in the offsets topic.
    offsets: Box<MarkOffsets>,
}

impl Marking {
    pub fn new(partitions: Arc<Partitions>, groups: Arc<Coordinator<impl Machine>>) -> Self {
        let offsets = Box::new(move |index, ending: &_, epoch| groups.mark(index, ending, epoch));
        Self { partitions, offsets }
    }

    /// Each partition comes with the owner epoch that the order is for, if it names one. Says for
    /// each whether its marker was committed in time.
    pub async fn mark(
        &self,
        ending: &Ending,
        partitions: &[(PartitionKey, Option<LeaderEpoch>)],
    ) -> Vec<Result<bool, PartitionError>> {
        let mut appended = Vec::with_capacity(partitions.len());
        for (key, epoch) in partitions {
            appended.push(self.append(ending, *key, *epoch));
            tokio::task::consume_budget().await;
        }
        let (deadline, mut outcomes) = (Instant::now() + COMMIT_PATIENCE, Vec::new());
        for appended in appended {
            let committed = async {
                let (partition, written) = appended?;
                let waited = timeout_at(deadline, partition.committed(written)).await;
                waited.map_or(Ok(false), |committed| committed.map(|()| true))
            };
            outcomes.push(committed.await);
        }
        outcomes
    }

    fn append(
        &self,
        ending: &Ending,
        key: PartitionKey,
        epoch: Option<LeaderEpoch>,
    ) -> Result<(Arc<Partition>, Written), PartitionError> {
        let partition = self.partitions.by_key(key).ok_or(PartitionError::NotOwner)?;
        let written = match &*partition.topic().name {
            OFFSETS_TOPIC => (self.offsets)(key.index, ending, epoch)?,
            _ => partition.mark(ending, epoch)?.0,
        };
        Ok((partition, written))
    }
}
