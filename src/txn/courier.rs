//! Sees each decision through: a committed marker on every partition, wherever its owner now is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Transactions;
use super::machine::Decision;
use super::marking::Marking;
use super::metrics::MARKER_RETRIES;
use super::peers::{Answer, Call, Peers};
use crate::coordinator::Tenure;
use crate::log::{Ending, LogError, SequenceError};
use crate::metadata::Metadata;
use crate::partition::PartitionError;
use crate::types::{InstanceId, LeaderEpoch, PartitionKey, Seldom};

/// The pause before a retry doubles from the first to the second. A change of metadata ends it.
const PAUSES: (Duration, Duration) = (Duration::from_millis(5), Duration::from_secs(1));

/// Partitions, each with the owner epoch that an order is for.
pub type Addressed = Vec<(PartitionKey, Option<LeaderEpoch>)>;

pub struct Courier {
    pub metadata: Arc<Metadata>,
    pub marking: Marking,
    pub peers: Peers,
    pub warning: Seldom,
}

impl Courier {
    /// Tells `completed`, by shard, whenever a transaction has ended.
    pub async fn attend(self: Arc<Self>, tenure: Tenure<Transactions>, completed: Arc<[Notify]>) {
        let mut deliveries = JoinSet::new();
        while let Some((decisions, end)) = tenure.run(|machine, _| machine.take_decisions()) {
            for Decision { id, author, marker, partitions } in decisions {
                let ending =
                    Ending { author, marker, coordinator: tenure.epoch, serial: Some(end) };
                let (courier, decided) = (self.clone(), tenure.committed(end));
                deliveries.spawn(async move {
                    decided.await;
                    courier.deliver(&id, ending, partitions.into_iter().collect()).await;
                    id
                });
            }
            tokio::select! {
                () = tenure.written() => {}
                Some(Ok(id)) = deliveries.join_next() => {
                    tenure.run(|machine, step| machine.complete(&id, step));
                    completed[tenure.index.0 as usize].notify_waiters();
                }
            }
        }
    }

    /// Never gives up: a transaction that is decided has to end the same way everywhere.
    async fn deliver(self: Arc<Self>, id: &str, ending: Ending, mut left: BTreeSet<PartitionKey>) {
        let (mut changes, mut pause) = (self.metadata.changes(), PAUSES.0);
        loop {
            self.drop_deleted(&mut left).await;
            let mut sent = JoinSet::new();
            for (owner, partitions) in self.by_owner(&left) {
                sent.spawn(self.clone().send(owner, ending, partitions));
            }
            for marked in sent.join_all().await.into_iter().flatten() {
                left.remove(&marked);
            }
            let Some(first) = left.first() else { return };
            metrics::counter!(MARKER_RETRIES).increment(1);
            if pause == PAUSES.1
                && let Some(partition) = self.marking.partitions.by_key(*first)
                && self.warning.is_due()
            {
                tracing::warn!(id, "a transaction cannot end until {partition} takes its marker");
            }
            let _changed_or_rested = timeout(pause, changes.changed()).await;
            pause = PAUSES.1.min(2 * pause);
        }
    }

    /// A topic that the image lacks may be one that it has yet to hear of.
    async fn drop_deleted(&self, left: &mut BTreeSet<PartitionKey>) {
        let exists = |key: &PartitionKey| self.metadata.image().topic_by_id(key.topic).is_some();
        if !left.iter().all(exists) && self.metadata.catch_up().await.is_ok() {
            left.retain(exists);
        }
    }

    fn by_owner(&self, partitions: &BTreeSet<PartitionKey>) -> BTreeMap<InstanceId, Addressed> {
        let (image, mut owners) = (self.metadata.image(), BTreeMap::<_, Vec<_>>::new());
        for key in partitions {
            if let Some(placement) =
                image.topic_by_id(key.topic).and_then(|it| it.placement(key.index))
                && let Some(owner) = placement.owner
            {
                owners.entry(owner).or_default().push((*key, Some(placement.epoch)));
            }
        }
        owners
    }

    /// Gives the partitions that need the marker no more.
    async fn send(
        self: Arc<Self>,
        owner: InstanceId,
        ending: Ending,
        partitions: Addressed,
    ) -> Vec<PartitionKey> {
        if owner == self.metadata.here() {
            return self.receive(ending, partitions).await;
        }
        match self.peers.call(owner, Call::Mark(ending, partitions)).await {
            Some(Answer::Marked(marked)) => marked,
            _ => Vec::new(),
        }
    }

    /// The owner's part of [`Self::send`].
    pub async fn receive(&self, ending: Ending, partitions: Addressed) -> Vec<PartitionKey> {
        let outcomes = self.marking.mark(&ending, &partitions).await;
        let is_done = |outcome: &Result<bool, _>| match outcome {
            Ok(committed) => *committed,
            // A mirror has refused the transaction's records too.
            Err(PartitionError::Mirror { .. }) => true,
            Err(PartitionError::Log(LogError::Sequence(
                fenced @ SequenceError::CoordinatorFenced { .. },
            ))) => {
                if self.warning.is_due() {
                    tracing::warn!(
                        "a marker for producer {} is refused: {fenced}",
                        ending.author.id
                    );
                }
                false
            }
            Err(_) => false,
        };
        let outcomes = partitions.into_iter().zip(outcomes);
        outcomes.filter_map(|((key, _), outcome)| is_done(&outcome).then_some(key)).collect()
    }
}
