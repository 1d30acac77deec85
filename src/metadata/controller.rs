//! Carries out the controller's decisions. When a call returns, the image shows its change.

use std::sync::Arc;

use super::Metadata;
use super::error::{MetadataError, Refused};
use super::image::{Image, Instance, Topic};
use super::plan::{self, NewTopic};
use super::store::{Outcome, Transaction};
use crate::config::TopicOverrides;
use crate::types::{ClusterId, InstanceId, LeaderEpoch, PartitionIndex, TopicId};

impl Metadata {
    /// Registers an instance that has just started, and founds the site if it is new. Its
    /// partitions get new epochs: a power cut may have cost it records that others have seen.
    pub async fn join(
        &self,
        cluster: &ClusterId,
        id: InstanceId,
        instance: &Instance,
    ) -> Result<(), MetadataError> {
        let names: Vec<_> = self.image().topics().map(|topic| topic.name.clone()).collect();
        let mut rest = &names[..];
        self.decide(|image, txn| {
            if image.founded_as().is_none() {
                txn.found_site(cluster);
            }
            txn.put_instance(id, instance);
            Ok(())
        })
        .await?;
        while !rest.is_empty() {
            let done = self.decide(|image, txn| Ok(reelect(image, rest, id, txn))).await?;
            rest = &rest[done..];
        }
        Ok(())
    }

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
        }
        Ok(topic)
    }

    pub async fn delete_topic(&self, id: TopicId) -> Result<(), MetadataError> {
        let decide = |image: &Image, txn: &mut Transaction| {
            let topic = image.topic_by_id(id).ok_or(Refused::Unknown)?;
            if topic.is_internal() {
                return Err(Refused::Internal);
            }
            txn.delete_topic(topic);
            Ok(topic.name.clone())
        };
        let name = self.decide(decide).await?;
        tracing::info!("deleted topic {name}");
        Ok(())
    }

    /// Notes that these deleted topics' logs are gone.
    pub async fn forget_deleted(&self, ids: &[TopicId]) -> Result<(), MetadataError> {
        for ids in ids.chunks(Transaction::MAX_OPERATIONS) {
            self.decide(|_, txn| {
                ids.iter().for_each(|id| txn.forget_deleted(*id));
                Ok(())
            })
            .await?;
        }
        Ok(())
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

    /// Makes each partition's owner epoch at least the given one. Clients ignore metadata whose
    /// epoch is older than a record's, so a mirror's must keep up with its primary's.
    pub async fn raise_epochs(
        &self,
        id: TopicId,
        floors: &[(PartitionIndex, LeaderEpoch)],
    ) -> Result<(), MetadataError> {
        self.edit(id, false, |_, topic| {
            let mut topic = topic.clone();
            for (index, floor) in floors {
                let placement =
                    topic.partitions.get_mut(index.0 as usize).ok_or(Refused::Unknown)?;
                placement.epoch = placement.epoch.max(*floor);
            }
            Ok(topic)
        })
        .await
    }

    /// Notes for good that these partitions of a mirror have parted from their primary.
    pub async fn mark_diverged(
        &self,
        id: TopicId,
        indexes: &[PartitionIndex],
    ) -> Result<(), MetadataError> {
        self.edit(id, false, |_, topic| {
            let mut topic = topic.clone();
            topic.mirror.as_mut().ok_or(Refused::Unknown)?.diverged.extend(indexes);
            Ok(topic)
        })
        .await
    }

    async fn edit(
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

    /// Commits what `decide` writes. If the store was ahead of the image, decides again.
    async fn decide<T>(
        &self,
        decide: impl Fn(&Image, &mut Transaction) -> Result<T, Refused>,
    ) -> Result<T, MetadataError> {
        let _alone = self.deciding.lock().await;
        loop {
            let mut txn = Transaction::default();
            let decided = decide(&self.image(), &mut txn)?;
            if txn.writes.is_empty() {
                return Ok(decided);
            }
            let Outcome { committed, revision } = self.store.commit(txn).await?;
            let mut applied = self.changes();
            applied.wait_for(|applied| *applied >= revision).await.expect("this holds the sender");
            if committed {
                return Ok(decided);
            }
        }
    }
}

/// Gives new epochs to as many of these topics as one transaction holds, and says how many.
fn reelect(image: &Image, names: &[Arc<str>], owner: InstanceId, txn: &mut Transaction) -> usize {
    let fits = |name: &&Arc<str>| {
        let mut part = Transaction::default();
        if let Some(topic) = image.topic(name) {
            part.put_topic(&plan::reelect(topic, owner), Some(topic));
        }
        txn.absorb(part)
    };
    names.iter().take_while(fits).count()
}
