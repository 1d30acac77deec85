//! Takes a stopped instance out of its site for good. It may be repeated after a failure, since
//! the instance stays on the list until nothing else names it.

use super::Metadata;
use super::decide::Fence;
use super::error::{MetadataError, Refused};
use super::image::{Image, Topic};
use super::placement::Placement;
use super::store::Transaction;
use crate::types::InstanceId;

/// A topic that is created or deleted meanwhile may name the instance again.
const SWEEPS: usize = 3;

impl Metadata {
    /// Only with `force` does it give up records that no other instance is known to hold.
    pub async fn remove_instance(&self, id: InstanceId, force: bool) -> Result<(), MetadataError> {
        for _ in 0..SWEEPS {
            let unlist = |image: &Image, txn: &mut Transaction| {
                check(image, id, force)?;
                let is_named = image.topics().any(|topic| holds_any(topic, id))
                    || image.deleted().values().any(|it| it.holders.contains(&id));
                if !is_named {
                    txn.guard_presence(image, id);
                    txn.put_instance(image, id, None);
                }
                Ok(!is_named)
            };
            if self.decide(unlist).await? {
                tracing::info!("removed instance {id} from the site");
                return Ok(());
            }
            self.sweep(id, force).await?;
        }
        Err(Refused::Fenced.into())
    }

    /// Fails as [`Self::remove_instance`] would.
    pub fn check_removal(&self, id: InstanceId, force: bool) -> Result<(), MetadataError> {
        Ok(check(&self.image(), id, force)?)
    }

    async fn sweep(&self, id: InstanceId, force: bool) -> Result<(), MetadataError> {
        self.decide_each(&self.topic_ids(), Fence::None, |image, topic, txn| {
            let Some(old) = image.topic_by_id(*topic).filter(|it| holds_any(it, id)) else {
                return;
            };
            let loses = || old.partitions.iter().any(|it| it.depends_on(id));
            if image.presence(id).is_none() && (force || !loses()) {
                txn.guard_presence(image, id);
                txn.put_topic(&without(image, old, id, self.here), Some(old));
            }
        })
        .await?;
        let deleted: Vec<_> = self.image().deleted().keys().copied().collect();
        self.forget_deleted(&deleted, id).await
    }
}

impl Placement {
    /// Whether no other replica is known to hold every committed record.
    pub fn depends_on(&self, id: InstanceId) -> bool {
        self.replicas.contains(&id) && self.holders().all(|holder| holder == id)
    }
}

fn check(image: &Image, id: InstanceId, force: bool) -> Result<(), Refused> {
    if !image.instances().contains_key(&id) {
        return Err(Refused::NoInstance(id));
    } else if image.presence(id).is_some() {
        return Err(Refused::Needed(format!(
            "instance {id} is running; stop it first, once `site drain {id}` has ended"
        )));
    }
    let mut at_stake = image.topics().filter(|_| !force).flat_map(|topic| {
        let partitions = topic.partitions.iter().enumerate();
        partitions.filter(|(_, it)| it.depends_on(id)).map(|(index, _)| (&topic.name, index))
    });
    at_stake.next().map_or(Ok(()), |(topic, index)| {
        let more = Some(at_stake.count()).filter(|count| *count > 0);
        let more = more.map(|count| format!(" and {count} more")).unwrap_or_default();
        Err(Refused::Needed(format!(
            "only instance {id} is known to hold all records of partition {topic}-{index}{more}; start it and \
             `site drain {id}`, or give those records up with --force"
        )))
    })
}

fn holds_any(topic: &Topic, id: InstanceId) -> bool {
    topic.partitions.iter().any(|placement| placement.replicas.contains(&id))
}

/// The topic without the instance, and wanting back the replicas that it loses.
fn without(image: &Image, old: &Topic, id: InstanceId, here: InstanceId) -> Topic {
    let open =
        image.instances().iter().filter(|(id, it)| image.serves(**id) && !it.orders.draining);
    let mut heirs = open.map(|(id, _)| *id).cycle();
    let mut topic = old.clone();
    for placement in topic.partitions.iter_mut().filter(|it| it.replicas.contains(&id)) {
        let (count, loses_records) = (placement.target().len(), placement.depends_on(id));
        placement.abandon(id, heirs.next().unwrap_or(here), &old.config);
        if loses_records {
            placement.elect_unclean(|id| image.serves(id));
            // No replica could ever be elected otherwise.
            if placement.holders().next().is_none() {
                placement.eligible.push(placement.replicas[0]);
            }
        }
        if placement.target().len() < count {
            topic.wanted_replicas = topic.wanted_replicas.max(Some(count));
        }
    }
    topic
}
