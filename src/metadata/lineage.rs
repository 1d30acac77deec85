//! Where a topic's records were first written, and each time that another site took over. Pure.
//!
//! Every copy of a topic has its lineage. Two copies hold the same records as far as their lineages
//! agree, so comparing those says which copy has to give way, and where.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::types::{ClusterId, LeaderEpoch, Offset, PartitionIndex, TopicId};

/// The oldest promotions are forgotten beyond either of these, but never the last two.
const MAX_PROMOTIONS: usize = 64;
const MAX_CUTS: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub cluster: ClusterId,
    pub topic: TopicId,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    pub origin: Origin,
    /// Oldest first.
    pub promotions: Vec<Promotion>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Promotion {
    pub id: Uuid,
    /// The one before it, if there was any.
    pub after: Option<Uuid>,
    pub site: ClusterId,
    /// The first epoch of that site's own records. It is a leap above any that the last writer uses.
    pub epoch: LeaderEpoch,
    /// Whether the last writer had stopped, and everything of its had been copied.
    pub drained: bool,
    /// By partition.
    pub cuts: Vec<Cut>,
}

/// Where a partition's mirrored records end, the epoch of the last, and where the first transaction
/// begins that is open there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cut(pub Offset, pub Option<LeaderEpoch>, pub Option<Offset>);

/// How one copy stands to another.
#[derive(Debug, PartialEq, Eq)]
pub enum Kinship<'a> {
    Same,
    /// It has yet to take in these promotions of the other's.
    Behind(&'a [Promotion]),
    Ahead,
    /// Each has a promotion that the other lacks.
    Apart,
    /// They have different origins.
    Unrelated,
}

impl Lineage {
    pub fn new(cluster: ClusterId, topic: TopicId) -> Self {
        Self { origin: Origin { cluster, topic }, promotions: Vec::new() }
    }

    pub fn latest(&self) -> Option<&Promotion> {
        self.promotions.last()
    }

    pub fn head(&self) -> Option<Uuid> {
        self.latest().map(|it| it.id)
    }

    /// The site that was the last to be entitled to take records.
    pub fn writer(&self) -> &ClusterId {
        self.latest().map_or(&self.origin.cluster, |it| &it.site)
    }

    /// The site that took the record at `offset`.
    pub fn writer_of(&self, index: PartitionIndex, offset: Offset) -> &ClusterId {
        let has_begun =
            |it: &&Promotion| it.cuts.get(index.0 as usize).is_none_or(|cut| cut.0 <= offset);
        self.promotions.iter().rfind(has_begun).map_or(&self.origin.cluster, |it| &it.site)
    }

    pub fn compare<'a>(&self, other: &'a Self) -> Kinship<'a> {
        if self.origin != other.origin {
            Kinship::Unrelated
        } else if self.head() == other.head() {
            Kinship::Same
        } else if let Some(news) = other.since(self.head()) {
            Kinship::Behind(news)
        } else if self.since(other.head()).is_some() {
            Kinship::Ahead
        } else {
            Kinship::Apart
        }
    }

    fn since(&self, head: Option<Uuid>) -> Option<&[Promotion]> {
        Some(&self.promotions[self.promotions.iter().position(|it| it.after == head)?..])
    }

    /// `used` is the highest owner epoch that the mirror has had.
    pub fn promoted(
        &self,
        site: ClusterId,
        used: LeaderEpoch,
        drained: bool,
        cuts: Vec<Cut>,
    ) -> Self {
        // A writer that took no record has left its epoch in no mirror.
        let epoch = self.latest().map_or(used, |last| last.epoch.max(used)).leap();
        let mut promotions = self.promotions.clone();
        let (id, after) = (Uuid::new_v4(), self.head());
        promotions.push(Promotion { id, after, site, epoch, drained, cuts });
        let cuts = |all: &[Promotion]| all.iter().map(|it| it.cuts.len()).sum::<usize>();
        while promotions.len() > MAX_PROMOTIONS
            || promotions.len() > 2 && cuts(&promotions) > MAX_CUTS
        {
            promotions.remove(0);
        }
        Self { origin: self.origin.clone(), promotions }
    }
}

impl Promotion {
    /// A partition that the promoted site lacked was cut at its beginning.
    pub fn cut(&self, index: PartitionIndex) -> Cut {
        self.cuts.get(index.0 as usize).copied().unwrap_or_default()
    }

    /// From where another copy's records are not the promoted site's. `last` is the epoch of that
    /// copy's last record, and `end_of` says where an epoch ends in it.
    pub fn parting(
        &self,
        index: PartitionIndex,
        last: Option<LeaderEpoch>,
        end_of: impl Fn(LeaderEpoch) -> Option<Offset>,
    ) -> Option<Offset> {
        // A copy that has records of the promoted site's came by them past the cut.
        if last >= Some(self.epoch) {
            return None;
        }
        let Cut(end, epoch, _) = self.cut(index);
        Some(epoch.and_then(end_of).map_or(end, |own| own.min(end)).max(Offset(0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first() -> Lineage {
        Lineage::new(ClusterId::random(), TopicId::random())
    }

    fn promote(lineage: &Lineage, partitions: usize) -> Lineage {
        let cuts = vec![Cut(Offset(100), Some(LeaderEpoch(3)), None); partitions];
        lineage.promoted(ClusterId::random(), LeaderEpoch(4), true, cuts)
    }

    #[test]
    fn copies_are_told_apart_by_their_promotions() {
        let old = first();
        let (once, rival) = (promote(&old, 1), promote(&old, 1));
        let twice = promote(&once, 1);
        assert_eq!(once.compare(&once.clone()), Kinship::Same);
        assert_eq!(old.compare(&twice), Kinship::Behind(&twice.promotions));
        assert_eq!(once.compare(&twice), Kinship::Behind(&twice.promotions[1..]));
        assert_eq!(twice.compare(&old), Kinship::Ahead);
        assert_eq!(rival.compare(&twice), Kinship::Apart);
        assert_eq!(first().compare(&old), Kinship::Unrelated);
    }

    #[test]
    fn each_promotion_leaps_over_the_last_though_nothing_was_written_between() {
        let twice = promote(&promote(&first(), 1), 1);
        let epochs: Vec<_> = twice.promotions.iter().map(|it| it.epoch).collect();
        assert_eq!(epochs, [LeaderEpoch(4).leap(), LeaderEpoch(4).leap().leap()]);
    }

    #[test]
    fn a_copy_from_before_a_forgotten_promotion_is_apart() {
        let old = first();
        let thrice = promote(&promote(&promote(&old, 10_000), 10_000), 10_000);
        assert_eq!(thrice.promotions.len(), 2);
        assert_eq!(old.compare(&thrice), Kinship::Apart);
    }

    #[test]
    fn a_copy_parts_at_the_lower_of_the_cut_and_its_own_end_of_that_epoch() {
        let promotion = promote(&first(), 1).promotions.remove(0);
        let parting = |index, last, own_end: Option<i64>| {
            promotion.parting(PartitionIndex(index), Some(last), |_| own_end.map(Offset))
        };
        assert_eq!(parting(0, LeaderEpoch(3), Some(150)), Some(Offset(100)));
        assert_eq!(parting(0, LeaderEpoch(4), Some(90)), Some(Offset(90)));
        assert_eq!(parting(0, LeaderEpoch(2), None), Some(Offset(100)));
        assert_eq!(parting(1, LeaderEpoch(3), Some(150)), Some(Offset(0)));
        assert_eq!(parting(0, promotion.epoch, Some(100)), None);
    }
}
