//! Background work on all partitions: retention, compaction, and removing deleted topics' logs.

use std::sync::Arc;
use std::time::Duration;

use super::error::PartitionError;
use super::hosted::{Partitions, log_names};
use super::state::Partition;
use crate::config::TopicConfig;
use crate::log::LogError;
use crate::metadata::{Metadata, Mirror, Phase};
use crate::types::{Timestamp, blocking};

const RETRY_DELAY: Duration = Duration::from_secs(5);

/// Applies retention and compaction every `interval`, one partition at a time, for ever.
pub async fn keep_up(partitions: Arc<Partitions>, interval: Duration) {
    loop {
        tokio::time::sleep(interval).await;
        let partitions = partitions.clone();
        blocking(move || partitions.clean_up(Timestamp::now())).await;
    }
}

/// Removes the logs of each topic that is deleted, for ever.
pub async fn remove_deleted(partitions: Arc<Partitions>, metadata: Arc<Metadata>) {
    let mut changes = metadata.changes();
    loop {
        if let Err(error) = remove_logs(&partitions, &metadata).await {
            tracing::warn!("a deleted topic's files are still there: {error}");
            tokio::time::sleep(RETRY_DELAY).await;
        } else if changes.changed().await.is_err() {
            return;
        }
    }
}

async fn remove_logs(partitions: &Partitions, metadata: &Metadata) -> Result<(), String> {
    let mut deleted = metadata.image().deleted().clone();
    deleted.retain(|_, topic| topic.holders.contains(&metadata.here()));
    if deleted.is_empty() {
        return Ok(());
    }
    let names =
        deleted.iter().flat_map(|(id, topic)| log_names(&topic.name, *id, topic.partitions));
    let (names, store) = (names.collect::<Vec<_>>(), partitions.store.clone());
    blocking(move || store.remove(&names)).await.map_err(|error| error.to_string())?;
    let ids: Vec<_> = deleted.into_keys().collect();
    metadata.forget_deleted(&ids, metadata.here()).await.map_err(|error| error.to_string())
}

impl Partitions {
    /// Blocks.
    pub fn clean_up(&self, now: Timestamp) {
        let (mut offline, mut bytes) = (0, 0);
        for hosted in self.topics() {
            for partition in &hosted.partitions {
                // An offline log has said so once already, and a deleted one needs nothing.
                if let Err(PartitionError::Log(error)) = partition.clean_up(now)
                    && !matches!(error, LogError::Damaged(_) | LogError::Closed)
                {
                    tracing::warn!("cannot clean up {partition}: {error}");
                }
                offline += u32::from(partition.is_offline());
                bytes += partition.size();
            }
        }
        self.store.tidy();
        metrics::gauge!("sluicegate_partitions_offline").set(offline);
        metrics::gauge!("sluicegate_storage_bytes").set(bytes as f64);
    }
}

impl Partition {
    fn clean_up(&self, now: Timestamp) -> Result<(), PartitionError> {
        let topic = self.topic();
        let marks = self.standing.lock().marks;
        // A mirror follows its primary's start instead, and a follower its owner's. Their segments
        // end elsewhere, so the same limits would drop records that the other keeps.
        let is_own = |it: &Mirror| it.own_retention && it.phase == Phase::Copying;
        let delete =
            topic.config.delete && topic.mirror().is_none_or(is_own) && self.marks(None).is_ok();
        let retention = TopicConfig { delete, ..topic.config.clone() };
        let retained = self.log.apply_retention(&retention, marks.high_watermark, now);
        if self.log.bounds()?.start != marks.start {
            self.refresh();
        }
        retained?;
        if matches!(topic.phase(), Some(Phase::Rewinding(_))) {
            return Ok(());
        }
        // A replica that missed a tombstone would keep the key's old value for ever.
        let all_passed =
            topic.placement(self.index()).is_some_and(|it| it.in_sync.len() == it.replicas.len());
        self.log.compact(&topic.config, marks.last_stable, now, all_passed)?;
        Ok(())
    }
}
