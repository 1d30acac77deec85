//! Stores changes to a topic's custody. When a call returns, the image shows its change.

use super::custody::{Custody, Mirror};
use super::image::{Image, Topic};
use super::store::Transaction;
use super::{Metadata, MetadataError, Refused};
use crate::types::{ClusterId, LeaderEpoch, PartitionIndex, TopicId};

impl Metadata {
    /// Makes a topic read-only for the sake of another site, or with None writable again.
    pub async fn seal(
        &self,
        id: TopicId,
        by: Option<ClusterId>,
        dry_run: bool,
    ) -> Result<(), MetadataError> {
        let refuse = |why: String| Err(Refused::Custody(why));
        let wanted = by.map_or(Custody::Writable, Custody::Sealed);
        let changed = self.amend(id, |_, topic| match (&topic.custody, &wanted) {
            _ if topic.is_internal() => Err(Refused::Internal),
            (Custody::Mirror(_), _) => refuse("the topic is a mirror".into()),
            (Custody::Sealed(first), Custody::Sealed(second)) if first != second => {
                refuse(format!("the site {:?} has taken the topic over already", first.0))
            }
            (custody, _) if dry_run || *custody == wanted => Ok(()),
            _ => {
                topic.change_custody(wanted.clone());
                Ok(())
            }
        });
        match (changed.await?, &wanted) {
            (Some(Topic { name, .. }), Custody::Sealed(ClusterId(by))) => {
                tracing::warn!("topic {name} is read-only now: the site {by:?} takes it over");
            }
            (Some(Topic { name, .. }), _) => tracing::warn!("topic {name} is writable again"),
            (None, _) => {}
        }
        Ok(())
    }

    /// Makes each partition's owner epoch at least the given one. Clients ignore metadata whose
    /// epoch is older than a record's, so a mirror's must keep up with its primary's.
    pub async fn raise_epochs(
        &self,
        id: TopicId,
        floors: &[(PartitionIndex, LeaderEpoch)],
    ) -> Result<(), MetadataError> {
        let raise = |_: &Image, topic: &mut Topic| {
            for (index, floor) in floors {
                let placement =
                    topic.partitions.get_mut(index.0 as usize).ok_or(Refused::Unknown)?;
                placement.epoch = placement.epoch.max(*floor);
            }
            Ok(())
        };
        self.amend(id, raise).await.map(drop)
    }

    /// Changes a mirror's record. A topic that is no mirror is left as it is.
    pub async fn amend_mirror(
        &self,
        id: TopicId,
        change: impl Fn(&mut Mirror),
    ) -> Result<(), MetadataError> {
        let amend = |_: &Image, topic: &mut Topic| {
            topic.mirror_mut().into_iter().for_each(&change);
            Ok(())
        };
        self.amend(id, amend).await.map(drop)
    }

    /// Changes a topic's custody, lineage or epochs. Gives the topic, if that changed anything.
    pub async fn amend(
        &self,
        id: TopicId,
        change: impl Fn(&Image, &mut Topic) -> Result<(), Refused>,
    ) -> Result<Option<Topic>, MetadataError> {
        self.decide(|image, txn| {
            let old = image.topic_by_id(id).ok_or(Refused::Unknown)?;
            let mut new = Topic::clone(old);
            change(image, &mut new)?;
            let differs = (&new.custody, &new.lineage, &new.partitions)
                != (&old.custody, &old.lineage, &old.partitions);
            if differs {
                txn.put_topic(&new, Some(old));
            }
            Ok(differs.then_some(new))
        })
        .await
    }

    /// Deletes a topic if it is `due` at that very moment, and logs `why`.
    pub async fn delete_if(
        &self,
        id: TopicId,
        why: &str,
        due: impl Fn(&Topic) -> bool,
    ) -> Result<(), MetadataError> {
        let decide = |image: &Image, txn: &mut Transaction| {
            let topic = image.topic_by_id(id).filter(|topic| due(topic));
            Ok(topic.inspect(|topic| txn.delete_topic(image, topic)).map(|it| it.name.clone()))
        };
        if let Some(name) = self.decide(decide).await? {
            tracing::warn!("deleted topic {name}: {why}");
        }
        Ok(())
    }
}
