//! Keeps a group out whose queue has overflowed under `unsubscribe`.
//!
//! The fence is a mark on the offset that fell behind. So it is as durable as that offset, and ends
//! when somebody sets or deletes it.

use super::record::Record;
use super::{Committed, GroupError, Groups, Name, Step};
use crate::types::{Offset, PartitionIndex};

impl Groups {
    /// Removes the members, unless the group has committed another offset than `behind` meanwhile.
    /// Says whether it did.
    pub fn fence(
        &mut self,
        id: &str,
        (topic, partition): (&Name, PartitionIndex),
        behind: Offset,
        step: &mut Step,
    ) -> bool {
        let old = self.offset(id, topic, partition).filter(|it| it.offset == behind);
        let Some(old) = old.filter(|_| self.check_unfenced(id).is_ok()) else { return false };
        let value = Some(Committed { fenced: true, ..old.clone() });
        self.write(
            Record::Offset { group: id.into(), topic: topic.clone(), partition, value },
            step,
        );
        if self.consumer(id).is_some() {
            self.operate_consumer(id, step, |group, _, step| group.dismiss_all(step));
        } else {
            self.edit(id, |group| group.classic.dismiss_all(step));
        }
        true
    }

    pub(super) fn check_unfenced(&self, id: &str) -> Result<(), GroupError> {
        let is_fenced = self.groups.get(id).is_some_and(|group| group.offsets.is_fenced());
        if is_fenced { Err(GroupError::Overflowed) } else { Ok(()) }
    }

    /// The groups that are not fenced.
    pub fn subscribers(&self) -> impl Iterator<Item = &Name> {
        self.groups.iter().filter(|(_, group)| !group.offsets.is_fenced()).map(|(id, _)| id)
    }
}
