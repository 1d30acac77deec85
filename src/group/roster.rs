//! A group's members and their partitions, in one form for both protocols.

use super::admin::Listing;
use super::classic::{CONSUMERS, Description, Share};
use super::consumer::ConsumerDescription;
use super::{Groups, Name};
use crate::metadata::{Image, Whereabouts};
use crate::types::{PartitionIndex, PartitionKey};

pub struct Roster {
    pub listing: Listing,
    pub assignor: Option<Name>,
    /// In order of id.
    pub members: Vec<Seated>,
}

pub struct Seated {
    pub id: Name,
    pub instance_id: Option<Name>,
    pub client_id: Name,
    pub client_host: Name,
    pub whereabouts: Whereabouts,
    pub held: Vec<PartitionKey>,
}

impl Groups {
    pub fn roster(&self, id: &str, image: &Image) -> Option<Roster> {
        let group = self.groups.get(id)?;
        let (assignor, mut members) = match group.consumer() {
            Some(consumer) => of_consumers(consumer.describe()),
            None => of_classic(group.classic.describe(), image),
        };
        members.sort_by(|a, b| a.id.cmp(&b.id));
        Some(Roster { listing: Listing::of(group), assignor, members })
    }
}

fn of_consumers(group: ConsumerDescription) -> (Option<Name>, Vec<Seated>) {
    let members = group.members.iter().map(|it| Seated {
        id: it.member.id.clone(),
        instance_id: it.member.instance_id.clone(),
        client_id: it.member.client_id.clone(),
        client_host: it.member.client_host.clone(),
        whereabouts: it.member.whereabouts.clone(),
        held: it.share.assigned.iter().collect(),
    });
    (Some(group.assignor.name().into()), members.collect())
}

fn of_classic(group: Description, image: &Image) -> (Option<Name>, Vec<Seated>) {
    // Connect's workers, for one, put something else in their assignments.
    let is_assigned = group.protocol_type.as_deref() == Some(CONSUMERS) && group.protocol.is_some();
    let members = group.members.into_iter().map(|member| {
        let share = is_assigned.then(|| Share::read(&member.assignment)).flatten();
        let mut held = Vec::new();
        for (name, indexes) in share.unwrap_or_default().partitions {
            let Some(topic) = image.topic(&name) else { continue };
            let key = |index| PartitionKey { topic: topic.id, index: PartitionIndex(index) };
            // The group's leader may have named any.
            held.extend(
                indexes.into_iter().map(key).filter(|it| topic.placement(it.index).is_some()),
            );
        }
        let it = member.profile;
        Seated {
            id: it.id,
            instance_id: it.instance_id,
            client_id: it.client_id,
            client_host: it.client_host,
            whereabouts: it.whereabouts,
            held,
        }
    });
    (group.protocol, members.collect())
}
