//! The epoch history: where each owner's records begin (KIP-101, KIP-279).

use serde::{Deserialize, Serialize};

use crate::types::{LeaderEpoch, Offset};

/// Epochs and their first offsets, both rising.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    /// Notes that `epoch` begins at `start`, unless it or a later one has begun already.
    pub fn begin(&mut self, epoch: LeaderEpoch, start: Offset) {
        if Some(epoch) > self.latest() {
            // An epoch in which nothing was written has no place in the history.
            self.truncate(start);
            self.0.push((epoch, start));
        }
    }

    /// Forgets the epochs that begin at or after `end`. At the log's end, those are the empty ones.
    pub fn truncate(&mut self, end: Offset) {
        while self.0.pop_if(|(_, start)| *start >= end).is_some() {}
    }

    pub fn latest(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|(epoch, _)| *epoch)
    }

    pub fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let begun = self.0.partition_point(|(_, start)| *start <= offset);
        self.0[..begun].last().map(|(epoch, _)| *epoch)
    }

    /// The latest epoch that is not after `epoch`, and where it ends. None for a future epoch.
    pub fn end_of(&self, epoch: LeaderEpoch, log_end: Offset) -> Option<(LeaderEpoch, Offset)> {
        let (up_to, after) = self.0.split_at(self.0.partition_point(|(known, _)| *known <= epoch));
        let found = up_to.last().map_or(epoch, |(known, _)| *known);
        match after.first() {
            Some((_, next_start)) => Some((found, *next_start)),
            None => (self.latest() == Some(epoch)).then_some((epoch, log_end)),
        }
    }

    pub fn forget_before(&mut self, offset: Offset) {
        let begun = self.0.partition_point(|(_, start)| *start <= offset);
        if begun > 0 {
            self.0.drain(..begun - 1);
            self.0[0].1 = offset;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(entries: &[(i32, i64)]) -> Epochs {
        let mut epochs = Epochs::default();
        entries.iter().for_each(|(epoch, start)| epochs.begin(LeaderEpoch(*epoch), Offset(*start)));
        epochs
    }

    fn end_of(epochs: &Epochs, epoch: i32) -> Option<(i32, i64)> {
        epochs.end_of(LeaderEpoch(epoch), Offset(30)).map(|(epoch, end)| (epoch.0, end.0))
    }

    #[test]
    fn an_epoch_ends_where_the_next_begins() {
        let epochs = history(&[(1, 0), (2, 10), (4, 10), (6, 20)]);
        let ends = [0, 1, 2, 4, 5, 6, 7].map(|epoch| end_of(&epochs, epoch));
        let expected = [(0, 0), (1, 10), (1, 10), (4, 20), (4, 20), (6, 30)].map(Some);
        assert_eq!(ends[..6], expected);
        assert_eq!(ends[6], None);
    }

    #[test]
    fn the_history_begins_at_the_logs_start() {
        let mut epochs = history(&[(1, 0), (4, 10), (6, 20)]);
        epochs.forget_before(Offset(15));
        assert_eq!(epochs.at(Offset(14)), None);
        assert_eq!(epochs.at(Offset(15)), Some(LeaderEpoch(4)));
        assert_eq!(end_of(&epochs, 1), Some((1, 15)));
    }
}
