//! Listing, describing and deleting groups.

use super::classic::{CONSUMERS, Description, State};
use super::consumer::{ConsumerDescription, ConsumerState};
use super::entry::Group;
use super::record::Record;
use super::shard::check_id;
use super::{GroupError, Groups, Name, Resident, Step};
use crate::metadata::Image;

pub struct Listing {
    pub id: Name,
    pub protocol_type: Option<Name>,
    pub status: Status,
    pub members: usize,
    pub is_fenced: bool,
}

/// The protocol that a group follows, and its state there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Classic(State),
    Consumer(ConsumerState),
}

impl Listing {
    pub(super) fn of(group: &Group) -> Self {
        let (protocol_type, status) = match group.consumer() {
            Some(consumer) => (Some(CONSUMERS.into()), Status::Consumer(consumer.state())),
            None => {
                (group.classic.protocol_type().cloned(), Status::Classic(group.classic.state()))
            }
        };
        let (members, is_fenced) = (group.usage().members, group.offsets.is_fenced());
        Self { id: group.id().clone(), protocol_type, status, members, is_fenced }
    }
}

impl Groups {
    pub fn list(&self) -> impl Iterator<Item = Listing> {
        self.groups.values().map(Listing::of)
    }

    /// Finds only a group of the classic protocol.
    pub fn describe(&self, id: &str) -> Result<Description, GroupError> {
        let group = self.groups.get(id).filter(|group| group.consumer().is_none());
        Ok(group.ok_or(GroupError::GroupNotFound)?.classic.describe())
    }

    /// Finds only a group of the consumer protocol.
    pub fn describe_consumers(&self, id: &str) -> Result<ConsumerDescription, GroupError> {
        check_id(id)?;
        Ok(self.consumer(id).ok_or(GroupError::GroupNotFound)?.describe())
    }

    /// The members of each group that has an assignment, with their homes.
    pub fn residents(&self, image: &Image) -> impl Iterator<Item = (&Name, Vec<Resident>)> {
        let all = self.groups.values().map(|group| {
            let classic = || group.classic.residents(image);
            (group.id(), group.consumer().map_or_else(classic, |it| it.residents(image)))
        });
        all.filter(|(_, residents)| !residents.is_empty())
    }

    /// Deletes a group that has no members and no part in a transaction, with its offsets.
    pub fn delete(&mut self, id: &str, step: &mut Step) -> Result<(), GroupError> {
        let group = self.groups.get(id).ok_or(GroupError::GroupNotFound)?;
        if !group.is_empty() || !group.offsets.pending.is_empty() {
            return Err(GroupError::GroupNotEmpty);
        }
        let id = group.id().clone();
        let offsets = self.delete_offsets_where(&id, step, |_, _, _| true);
        tracing::info!(group = &*id, offsets, "group deleted");
        self.erase(&id, step);
        Ok(())
    }

    /// Deletes a group that has neither members nor offsets.
    pub(super) fn erase(&mut self, id: &Name, step: &mut Step) {
        self.dissolve(id, step);
        self.write(Record::Group { group: id.clone(), value: None }, step);
    }
}
