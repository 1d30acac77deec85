//! Listing, describing and deleting groups.

use super::classic::{Description, State};
use super::record::Record;
use super::{GroupError, Groups, Name, Resident, Step};
use crate::metadata::Image;

pub struct Listing {
    pub id: Name,
    pub protocol_type: Option<Name>,
    pub state: State,
}

impl Groups {
    pub fn list(&self) -> impl Iterator<Item = Listing> {
        self.groups.values().map(|group| Listing {
            id: group.id().clone(),
            protocol_type: group.membership.protocol_type().cloned(),
            state: group.membership.state(),
        })
    }

    pub fn describe(&self, id: &str) -> Result<Description, GroupError> {
        Ok(self.groups.get(id).ok_or(GroupError::GroupNotFound)?.membership.describe())
    }

    /// The members of each group that has an assignment, with their homes.
    pub fn residents(&self, image: &Image) -> impl Iterator<Item = (&Name, Vec<Resident>)> {
        let all = self.groups.values().map(|group| (group.id(), group.membership.residents(image)));
        all.filter(|(_, residents)| !residents.is_empty())
    }

    /// Deletes a group that has no members, with its offsets.
    pub fn delete(&mut self, id: &str, step: &mut Step) -> Result<(), GroupError> {
        let group = self.groups.get(id).ok_or(GroupError::GroupNotFound)?;
        if group.membership.state() != State::Empty {
            return Err(GroupError::GroupNotEmpty);
        }
        let id = group.id().clone();
        let offsets = self.delete_offsets_where(&id, step, |_, _| true);
        tracing::info!(group = ?id, offsets, "group deleted");
        self.write(Record::Group { group: id, value: None }, step);
        Ok(())
    }
}
