//! Creating, changing and deleting topics. When a call returns, the image shows its change.

use std::sync::Arc;

use super::Metadata;
use super::decide::Fence;
use super::error::{MetadataError, Refused};
use super::image::{Image, Topic};
use super::plan::{self, NewTopic};
use super::store::Transaction;
use crate::config::TopicOverrides;
use crate::types::{InstanceId, TopicId};

/// However a move lengthens them, this many placements fit into one transaction. It is a whole
/// number of the store's runs.
const PIECE: usize = 2048;

impl Metadata {
    /// With `dry_run`, only says what would be made.
    pub async fn create_topic(
        &self,
        new: &NewTopic,
        dry_run: bool,
    ) -> Result<Topic, MetadataError> {
        let decide = |image: &Image, txn: &mut Transaction| {
            let topic = plan::create(image, &self.defaults, new)?;
            if !dry_run {
                txn.put_topic(&topic, None);
            }
            Ok(topic)
        };
        let topic = self.decide(decide).await?;
        if !dry_run {
            tracing::info!("created topic {} (partitions: {})", topic.name, topic.partitions.len());
            // Every site's first instance makes the internal topics short.
            if let Some(wanted) =
                topic.wanted_replicas.filter(|_| self.on_etcd && !topic.is_internal())
            {
                let (name, has) = (&topic.name, topic.partitions[0].replicas.len());
                tracing::warn!(
                    "topic {name} has {has} of its {wanted} replicas, and gains the rest as instances join"
                );
            }
        }
        Ok(topic)
    }

    pub async fn delete_topic(&self, id: TopicId) -> Result<(), MetadataError> {
        let decide = |image: &Image, txn: &mut Transaction| {
            let topic = image.topic_by_id(id).ok_or(Refused::Unknown)?;
            if topic.is_internal() {
                return Err(Refused::Internal);
            }
            txn.delete_topic(image, topic);
            Ok(topic.name.clone())
        };
        let name = self.decide(decide).await?;
        tracing::info!("deleted topic {name}");
        Ok(())
    }

    /// Notes that `holder` has no logs of these deleted topics.
    pub async fn forget_deleted(
        &self,
        ids: &[TopicId],
        holder: InstanceId,
    ) -> Result<(), MetadataError> {
        self.decide_each(ids, Fence::None, |image, id, txn| {
            let Some(mut deleted) = image.deleted().get(id).cloned() else { return };
            if deleted.holders.remove(&holder) {
                txn.put_deleted(image, *id, &deleted);
            }
        })
        .await
    }

    /// Gives a topic `total` partitions. `explicit` names the replicas of each new one.
    pub async fn add_partitions(
        &self,
        id: TopicId,
        total: i32,
        explicit: Option<&[Vec<InstanceId>]>,
        dry_run: bool,
    ) -> Result<(), MetadataError> {
        self.edit(id, dry_run, |image, topic| plan::grow(image, topic, total, explicit)).await
    }

    /// Replaces a topic's own configs with what `change` makes of them.
    pub async fn configure(
        &self,
        id: TopicId,
        dry_run: bool,
        change: impl Fn(&Topic) -> TopicOverrides,
    ) -> Result<(), MetadataError> {
        self.edit(id, dry_run, |_, topic| plan::configure(topic, change(topic))).await
    }

    /// Replaces a topic with what `plan` makes of it, which may be asked more than once.
    pub async fn edit(
        &self,
        id: TopicId,
        dry_run: bool,
        plan: impl Fn(&Image, &Topic) -> Result<Topic, Refused>,
    ) -> Result<(), MetadataError> {
        self.decide(|image, txn| {
            let old = image.topic_by_id(id).ok_or(Refused::Unknown)?;
            let new = plan(image, old)?;
            if !dry_run {
                txn.put_topic(&new, Some(old));
            }
            Ok(())
        })
        .await
    }

    /// Changes the placements of many topics, in few transactions. Those that are gone, or for which
    /// `plan` gives None, are left out. After an error, some may have been changed.
    pub async fn edit_each(
        &self,
        ids: &[TopicId],
        fence: Fence,
        plan: impl Fn(&Image, &Arc<Topic>) -> Option<Topic>,
    ) -> Result<(), MetadataError> {
        let pieces = |id: &TopicId| {
            let count = self.image().topic_by_id(*id).map_or(0, |topic| topic.partitions.len());
            let (id, last) = (*id, count.saturating_sub(1) / PIECE);
            // The last takes in any partitions that are added meanwhile.
            (0..=last)
                .map(move |n| (id, n * PIECE..if n < last { (n + 1) * PIECE } else { usize::MAX }))
        };
        let pieces: Vec<_> = ids.iter().flat_map(pieces).collect();
        self.decide_each(&pieces, fence, |image, (id, piece), txn| {
            let Some(old) = image.topic_by_id(*id) else { return };
            let Some(mut new) = plan(image, old) else { return };
            let both = new.partitions.iter_mut().zip(&old.partitions).enumerate();
            both.filter(|(n, _)| !piece.contains(n))
                .for_each(|(_, (new, old))| new.clone_from(old));
            if (&new.partitions, new.wanted_replicas) != (&old.partitions, old.wanted_replicas) {
                txn.put_topic(&new, Some(old));
            }
        })
        .await
    }

    pub fn topic_ids(&self) -> Vec<TopicId> {
        self.image().topics().map(|topic| topic.id).collect()
    }
}
