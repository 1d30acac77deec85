//! Reconciliation: how one member moves from the partitions that it has to its target.
//!
//! A member first gives up what it must, and stays in its epoch until it says that it has. Then it
//! takes the target's epoch, and each new partition as soon as nobody holds it.

use super::{Epoch, PartitionSet};
use crate::types::PartitionKey;

/// What a member holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Share {
    pub epoch: Epoch,
    /// The epoch that it still has if it missed the answer that told it this one.
    pub previous_epoch: Epoch,
    pub progress: Progress,
    pub assigned: PartitionSet,
    /// What it has been told to give up, and may still be reading.
    pub revoking: PartitionSet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    /// It has the whole target of its epoch.
    #[default]
    Stable,
    Revoking,
    /// Others still hold some of its target.
    Awaiting,
}

impl Share {
    pub fn held(&self) -> impl Iterator<Item = PartitionKey> {
        self.assigned.iter().chain(self.revoking.iter())
    }

    pub fn has_reached(&self, target_epoch: Epoch) -> bool {
        self.progress == Progress::Stable && self.epoch == target_epoch
    }

    /// Whether a member that states this epoch and these partitions is in step, or only missed an
    /// answer that takes nothing from it.
    pub fn admits(&self, epoch: Epoch, owned: Option<&PartitionSet>) -> bool {
        let owns_no_more = |owned: &PartitionSet| owned.without(&self.assigned).next().is_none();
        epoch == self.epoch || epoch == self.previous_epoch && owned.is_some_and(owns_no_more)
    }

    /// The next step towards `target`, if there is one to take now. A member that does not say what
    /// it has `owned` may own anything. `holders` counts this share too.
    pub fn next(
        &self,
        (target_epoch, target): (Epoch, &PartitionSet),
        owned: Option<&PartitionSet>,
        holders: impl Fn(PartitionKey) -> usize,
    ) -> Option<Self> {
        let owns = |key| owned.is_none_or(|owned| owned.contains(key));
        if self.has_reached(target_epoch) || self.revoking.iter().any(owns) {
            return None;
        }
        let kept = self.assigned.iter().filter(|&key| target.contains(key));
        let next = if self.assigned.without(target).any(owns) {
            let has_revoked = self.progress == Progress::Revoking;
            Self {
                progress: Progress::Revoking,
                assigned: kept.collect(),
                revoking: self.assigned.without(target).collect(),
                ..self.in_epoch(if has_revoked { self.epoch.next() } else { self.epoch })
            }
        } else {
            let is_free = |&key: &_| holders(key) == usize::from(self.revoking.contains(key));
            let gained = target.without(&self.assigned).filter(is_free);
            let assigned: PartitionSet = kept.chain(gained).collect();
            let is_whole = assigned.len() == target.len();
            Self {
                progress: if is_whole { Progress::Stable } else { Progress::Awaiting },
                assigned,
                revoking: PartitionSet::default(),
                ..self.in_epoch(target_epoch)
            }
        };
        (next != *self).then_some(next)
    }

    /// What is kept for a static member between two processes, neither of which reads anything.
    pub fn parked(&self, epoch: Epoch) -> Self {
        Self { epoch, assigned: self.assigned.clone(), ..Self::default() }
    }

    fn in_epoch(&self, epoch: Epoch) -> Self {
        let previous_epoch = if epoch == self.epoch { self.previous_epoch } else { self.epoch };
        Self { epoch, previous_epoch, ..self.clone() }
    }
}
