//! Why a publish would not be taken now. It reads what this instance knows, and waits for nothing.

use super::Flow;
use super::overseer::fullness;
use super::queue::Span;
use crate::metadata::{Custody, Topic};
use crate::partition::HostedTopic;
use crate::site::status::Concerns;

fn those_that_hold<T: Into<String>>(
    all: impl IntoIterator<Item = (bool, T)>,
) -> impl Iterator<Item = String> {
    all.into_iter().filter(|(holds, _)| *holds).map(|(_, why)| why.into())
}

impl Flow {
    /// For this instance, and for a topic too if one is named.
    pub fn reasons(&self, topic: Option<&str>) -> Vec<String> {
        let mut own = self.hindrances();
        own.extend(self.metadata.image().out_of_touch.then(|| "is out of touch with etcd".into()));
        let mut reasons = Vec::from_iter(own.iter().map(|why| format!("the instance {why}")));
        let Some(name) = topic else { return reasons };
        match self.partitions.topic(name) {
            Some(hosted) => {
                reasons.extend(of_topic(&hosted.topic));
                reasons.extend(self.of_own_partitions(&hosted));
                reasons.extend(self.of_other_owners(&hosted.topic));
            }
            None => reasons.push(format!("topic {name} does not exist")),
        }
        reasons
    }

    /// Each completes a sentence about the instance.
    pub(super) fn hindrances(&self) -> Vec<String> {
        those_that_hold([
            (self.warming().is_some(), "is warming up"),
            (self.partitions.store.space().is_low(), "is low on disk space"),
            (self.budget.is_used_up(), "has used up flow.memory"),
        ])
        .collect()
    }

    fn of_own_partitions(&self, hosted: &HostedTopic) -> impl Iterator<Item = String> {
        let here = Some(self.metadata.here());
        let placed = hosted.partitions.iter().zip(&hosted.topic.partitions);
        let mut owned = placed.filter(|(_, it)| it.owner == here).map(|(partition, _)| partition);
        let offline = owned
            .clone()
            .find(|it| it.is_offline())
            .map(|it| format!("the log of {it} is offline"));
        let full = owned
            .find_map(|it| Some(fullness(self.board.lock(it.key())?.full(Span::of(it)?)?, it)));
        offline.into_iter().chain(full)
    }

    fn of_other_owners(&self, topic: &Topic) -> Vec<String> {
        let mut reasons = Vec::new();
        for (id, hindrances) in &*self.elsewhere.lock() {
            if topic.partitions.iter().any(|it| it.owner == Some(*id)) {
                reasons.extend(
                    hindrances.of_instance.iter().map(|why| format!("instance {id} {why}")),
                );
                reasons.extend(hindrances.of_topics.get(&topic.id).cloned());
            }
        }
        reasons.sort();
        reasons
    }
}

fn of_topic(topic: &Topic) -> impl Iterator<Item = String> {
    let Concerns { ownerless, below_min_in_sync, .. } = Concerns::default().with(topic);
    let all = topic.partitions.len();
    let reasons = those_that_hold([
        (topic.is_internal(), "is internal".into()),
        (topic.mirror().is_some(), "is a read-only mirror".into()),
        (matches!(topic.custody, Custody::Sealed(_)), "is written on another site now".into()),
        (ownerless > 0, format!("has no owner for {ownerless} of {all} partitions")),
        (
            below_min_in_sync > 0,
            format!("has too few in-sync replicas for {below_min_in_sync} of {all} partitions"),
        ),
    ]);
    reasons.map(|why| format!("topic {} {why}", topic.name))
}
