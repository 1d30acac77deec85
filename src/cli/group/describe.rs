//! Puts a group's members, offsets and owners together.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::membership::{self, Member, Membership};
use crate::cli::kafka::{Kafka, KafkaError};
use crate::cli::offsets;
use crate::types::InstanceId;

#[derive(Serialize)]
pub struct Group {
    pub group: String,
    #[serde(flatten)]
    pub membership: Membership,
    /// The partition whose queue has overflowed, for as long as that keeps members out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsubscribed_on: Option<String>,
    /// How many partitions have a member, and how many of those are local to it.
    pub assigned: usize,
    pub local: usize,
    pub local_share: Option<f64>,
    /// Those that have a member or a committed offset, in order.
    pub partitions: Vec<Partition>,
}

#[derive(Serialize)]
pub struct Partition {
    pub topic: String,
    pub partition: i32,
    pub owner: Option<InstanceId>,
    pub rack: Option<String>,
    pub member: Option<String>,
    /// None without a member.
    pub local: Option<bool>,
    pub committed: Option<i64>,
    pub end: Option<i64>,
    pub lag: Option<i64>,
}

/// None if there is no such group.
pub fn describe(kafka: &mut Kafka, id: &str) -> Result<Option<Group>, KafkaError> {
    let coordinator = kafka.coordinator(id)?;
    let Some(mut membership) = membership::fetch(kafka, &coordinator, id)? else { return Ok(None) };
    membership.members.sort_by(|a, b| a.id.cmp(&b.id));
    // Ends are read after commits, so that a busy group's lag is not below zero.
    let (committed, unsubscribed_on) = offsets::committed(kafka, &coordinator, id)?;
    let mut readers: BTreeMap<_, Option<&Member>> = committed.keys().map(|it| (it, None)).collect();
    for member in &membership.members {
        readers.extend(member.assigned.iter().map(|key| (key, Some(member))));
    }
    let topics: BTreeSet<_> = readers.keys().map(|(topic, _)| topic.as_str()).collect();
    let layout = kafka.layout(topics)?;
    let ends = offsets::look_up(kafka, &layout, readers.keys().copied(), offsets::LATEST);

    let partitions = readers.into_iter().map(|(key, member)| {
        let owner = layout.owners.get(key).copied();
        let rack = owner.and_then(|id| layout.instances.get(&id)?.rack.clone());
        let is_home =
            |it: &Member| it.home.as_ref().is_some_and(|it| Some(&it.rack) == rack.as_ref());
        let (committed, end) = (committed.get(key).copied(), ends.get(key).copied());
        Partition {
            topic: key.0.clone(),
            partition: key.1,
            owner,
            member: member.map(|it| it.id.clone()),
            local: member.map(is_home),
            rack,
            committed,
            end,
            lag: end.zip(committed).map(|(end, committed)| end.saturating_sub(committed)),
        }
    });
    let partitions: Vec<_> = partitions.collect();
    let assigned = partitions.iter().filter(|it| it.member.is_some()).count();
    let local = partitions.iter().filter(|it| it.local == Some(true)).count();
    let local_share = (assigned > 0).then(|| local as f64 / assigned as f64);
    Ok(Some(Group {
        group: id.to_owned(),
        membership,
        unsubscribed_on,
        assigned,
        local,
        local_share,
        partitions,
    }))
}
