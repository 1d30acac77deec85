//! What an owner keeps for one epoch: how far each in-sync replica is, and so the high watermark.

use crate::types::{InstanceId, LeaderEpoch, Offset};

#[derive(Debug)]
pub struct Owner {
    epoch: LeaderEpoch,
    /// The end of what each in-sync replica is known to hold.
    in_sync: Vec<(InstanceId, Offset)>,
    high_watermark: Offset,
}

impl Owner {
    /// `high_watermark` is what this instance knew to be committed before the election.
    pub fn elected(epoch: LeaderEpoch, in_sync: &[InstanceId], high_watermark: Offset) -> Self {
        let in_sync = in_sync.iter().map(|replica| (*replica, high_watermark)).collect();
        Self { epoch, in_sync, high_watermark }
    }

    pub fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    /// Notes that `replica` holds everything below `end`, and gives the high watermark.
    pub fn on_replica_end(&mut self, replica: InstanceId, end: Offset) -> Offset {
        if let Some((_, known)) = self.in_sync.iter_mut().find(|(id, _)| *id == replica) {
            *known = end;
        }
        let held_by_all = self.in_sync.iter().map(|(_, end)| *end).min();
        self.high_watermark = self.high_watermark.max(held_by_all.unwrap_or_default());
        self.high_watermark
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slowest_in_sync_replica_sets_the_watermark_and_it_never_falls() {
        let [a, b, outsider] = [1, 2, 3].map(InstanceId);
        let mut owner = Owner::elected(LeaderEpoch(4), &[a, b], Offset(10));
        assert_eq!(owner.on_replica_end(a, Offset(20)), Offset(10));
        assert_eq!(owner.on_replica_end(outsider, Offset(20)), Offset(10));
        assert_eq!(owner.on_replica_end(b, Offset(15)), Offset(15));
        assert_eq!(owner.on_replica_end(b, Offset(12)), Offset(15));
    }
}
