//! The moves and elections that an operator asks for, a partition at a time.

use std::collections::BTreeMap;

use super::error::MetadataError;
use super::image::{Image, Topic};
use super::placement::Placement;
use super::{Metadata, plan};
use crate::config::TopicConfig;
use crate::types::{InstanceId, PartitionIndex};

/// Why one partition was left as it was.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Declined {
    #[error("the topic or the partition does not exist")]
    Unknown,
    #[error("{0}")]
    Assignment(String),
    #[error("the partition has {0} replicas, and the request does not allow that to change")]
    ReplicaCount(usize),
    #[error("the partition is not moving")]
    NotMoving,
    #[error("the partition needs no election")]
    NotNeeded,
    #[error("the preferred replica is stopped, or not in sync")]
    NoPreferred,
    #[error("none of the partition's replicas is running")]
    NoReplica,
}

#[derive(Clone, Copy, Debug)]
pub enum Election {
    Preferred,
    /// For a partition with no owner, even if records are lost by it.
    Unclean,
}

/// One for each partition that was asked about, in order.
pub type Outcomes = Vec<Result<(), Declined>>;

impl Metadata {
    /// Moves each partition to the given replicas, or for None cancels its move. The topic stops
    /// wanting a number of replicas, or the controller would undo what was asked.
    pub async fn reassign(
        &self,
        topic: &str,
        targets: &[(PartitionIndex, Option<Vec<InstanceId>>)],
        may_change_count: bool,
    ) -> Result<Outcomes, MetadataError> {
        self.edit_partitions(topic, targets, true, |image, config, placement, to| {
            reassign(image, config, placement, to.as_deref(), may_change_count)
        })
        .await
    }

    pub async fn elect(
        &self,
        topic: &str,
        elections: &[(PartitionIndex, Election)],
    ) -> Result<Outcomes, MetadataError> {
        self.edit_partitions(topic, elections, false, |image, config, placement, election| {
            elect(image, config, placement, *election)
        })
        .await
    }

    async fn edit_partitions<T>(
        &self,
        topic: &str,
        asked: &[(PartitionIndex, T)],
        is_explicit: bool,
        change: impl Fn(&Image, &TopicConfig, &mut Placement, &T) -> Result<(), Declined>,
    ) -> Result<Outcomes, MetadataError> {
        self.decide(|image, txn| {
            let (old, mut changed) = (image.topic(topic), BTreeMap::new());
            let edit = |(index, how): &(PartitionIndex, T)| {
                let topic = old.ok_or(Declined::Unknown)?;
                let mut placement = topic.placement(*index).ok_or(Declined::Unknown)?.clone();
                change(image, &topic.config, &mut placement, how)?;
                changed.insert(index.0 as usize, placement);
                Ok(())
            };
            let outcomes = asked.iter().map(edit).collect();
            if let Some(old) = old.filter(|_| !changed.is_empty()) {
                let mut new = Topic::clone(old);
                changed.into_iter().for_each(|(index, it)| new.partitions[index] = it);
                if is_explicit {
                    (new.wanted_replicas, new.anchor) = (None, None);
                }
                txn.put_topic(&new, Some(old));
            }
            Ok(outcomes)
        })
        .await
    }
}

fn reassign(
    image: &Image,
    config: &TopicConfig,
    placement: &mut Placement,
    to: Option<&[InstanceId]>,
    may_change_count: bool,
) -> Result<(), Declined> {
    let moved = match to {
        None if placement.moving.is_none() => return Err(Declined::NotMoving),
        None => placement.cancel_move(config),
        Some(to) => {
            plan::check_replicas(image, to).map_err(|why| Declined::Assignment(why.to_string()))?;
            let mut added = to.iter().filter(|id| !placement.replicas.contains(id));
            if let Some(id) = added.find(|id| image.is_draining(**id)) {
                let why = format!("instance {id} is draining; `site drain {id} --undo` ends that");
                return Err(Declined::Assignment(why));
            } else if !may_change_count && to.len() != placement.target().len() {
                return Err(Declined::ReplicaCount(placement.target().len()));
            }
            placement.begin_move(to.to_vec(), config)
        }
    };
    let why = "it would drop every replica that holds all of the partition's records";
    moved.map_err(|_| Declined::Assignment(why.into()))?;
    // As in Kafka, a move that has nothing to wait for is over when it is answered.
    placement.finish_move(config);
    placement.elect(|id| image.serves(id), config);
    Ok(())
}

fn elect(
    image: &Image,
    config: &TopicConfig,
    placement: &mut Placement,
    election: Election,
) -> Result<(), Declined> {
    let (serves, preferred) = (|id| image.serves(id), Some(placement.replicas[0]));
    match election {
        Election::Preferred if placement.owner == preferred => Err(Declined::NotNeeded),
        Election::Unclean if placement.owner.is_some() => Err(Declined::NotNeeded),
        Election::Preferred => {
            placement.elect_preferred(serves);
            (placement.owner == preferred).then_some(()).ok_or(Declined::NoPreferred)
        }
        Election::Unclean => {
            placement.elect(serves, config);
            placement.elect_unclean(serves);
            placement.owner.map(drop).ok_or(Declined::NoReplica)
        }
    }
}
