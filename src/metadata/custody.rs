//! Who may add to a topic, and every way in which that may change. Pure.
//!
//! A change that needs work on each partition has a stage of its own. Each owner reports its part,
//! and the last report ends the stage, so whoever is owner after a crash carries on.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::image::Topic;
use super::lineage::{Cut, Lineage};
use crate::types::{ClusterId, LeaderEpoch, Offset, PartitionIndex, Timestamp};

/// A mirror remembers this many of its latest gaps.
const MAX_GAPS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Custody {
    #[default]
    Writable,
    /// That site takes the records now, or is about to. Open transactions may still end.
    Sealed(ClusterId),
    Mirror(Box<Mirror>),
}

/// A link's read-only copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mirror {
    pub link: String,
    pub primary: Primary,
    /// When it became one. What was committed on it before then was meant for an earlier life.
    pub since: Timestamp,
    /// Whether it drops old records by its own configs, and not when the primary does.
    pub own_retention: bool,
    /// The partitions that hold records which the primary has lost. They take no more.
    pub diverged: BTreeSet<PartitionIndex>,
    /// Those that may: they hold records of a later epoch than their owner on the primary has.
    pub doubted: BTreeSet<PartitionIndex>,
    pub gaps: Vec<Gap>,
    pub phase: Phase,
}

/// The site that a mirror was last copied from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Primary {
    pub cluster: ClusterId,
    pub url: String,
}

/// Offsets of which the primary had dropped something before they were copied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    pub partition: PartitionIndex,
    pub offsets: Range<Offset>,
    pub lost: Loss,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    Records,
    /// Compaction may have dropped tombstones there, so the mirror may keep deleted keys.
    Tombstones,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Copying,
    /// It takes what another topic sets aside, and then becomes an ordinary topic.
    Filling,
    /// It is being promoted: it takes nothing more, and each owner reports where its records end.
    Closing {
        drained: bool,
        cuts: BTreeMap<PartitionIndex, Cut>,
    },
    Rewinding(Rewind),
}

/// Each owner sets aside the records that the primary lacks, and cuts them off.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewind {
    /// The lineage to take on. With None every record is set aside, and the topic then deleted.
    pub to: Option<Arc<Lineage>>,
    /// The topic that takes them. It is made only if there are any.
    pub aside: String,
    pub done: BTreeSet<PartitionIndex>,
}

impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (partition, first, last) = (self.partition, self.offsets.start, self.offsets.end + -1);
        match self.lost {
            Loss::Records => write!(
                f,
                "partition {partition} missed offsets {first} to {last}, which the primary had deleted"
            ),
            Loss::Tombstones => write!(
                f,
                "partition {partition} may have missed tombstones at offsets {first} to {last}, since it was behind for over delete.retention.ms"
            ),
        }
    }
}

impl Mirror {
    pub fn new(link: &str, primary: Primary, phase: Phase) -> Self {
        let (link, since) = (link.to_owned(), Timestamp::now());
        let (diverged, doubted, gaps) = Default::default();
        Self { link, primary, since, own_retention: false, diverged, doubted, gaps, phase }
    }

    /// One that meets an earlier gap of its kind widens that.
    pub fn note_gap(&mut self, gap: &Gap) {
        let meets = |old: &&mut Gap| {
            let touches = (old.offsets.start..=old.offsets.end).contains(&gap.offsets.start);
            (old.partition, old.lost) == (gap.partition, gap.lost)
                && (touches || gap.lost == Loss::Tombstones)
        };
        match self.gaps.iter_mut().find(meets) {
            Some(old) => old.offsets.end = old.offsets.end.max(gap.offsets.end),
            None => self.gaps.push(gap.clone()),
        }
        self.gaps.drain(..self.gaps.len().saturating_sub(MAX_GAPS));
    }
}

impl Topic {
    pub fn mirror(&self) -> Option<&Mirror> {
        if let Custody::Mirror(mirror) = &self.custody { Some(mirror) } else { None }
    }

    pub fn mirror_mut(&mut self) -> Option<&mut Mirror> {
        if let Custody::Mirror(mirror) = &mut self.custody { Some(mirror) } else { None }
    }

    pub fn phase(&self) -> Option<&Phase> {
        self.mirror().map(|mirror| &mirror.phase)
    }

    /// `here` is this site.
    pub fn lineage_at(&self, here: &ClusterId) -> Arc<Lineage> {
        self.lineage.clone().unwrap_or_else(|| Arc::new(Lineage::new(here.clone(), self.id)))
    }

    /// Its latest promotion's id.
    pub fn head(&self) -> Option<Uuid> {
        self.lineage.as_ref()?.head()
    }

    /// Every partition takes a new epoch. So an owner that answers under it knows of the change.
    pub fn change_custody(&mut self, custody: Custody) {
        self.custody = custody;
        self.partitions.iter_mut().for_each(|it| it.epoch = it.epoch.next());
    }

    /// Takes owners' reports while it is closing. With the last it becomes writable.
    pub fn note_cuts(&mut self, here: &ClusterId, reports: &[(PartitionIndex, LeaderEpoch, Cut)]) {
        let current: Vec<_> = reports.iter().filter(|it| self.has_epoch(it.0, it.1)).collect();
        let count = self.partitions.len();
        let Some(Phase::Closing { drained, cuts }) = self.mirror_mut().map(|it| &mut it.phase)
        else {
            return;
        };
        cuts.extend(current.into_iter().map(|&(index, _, cut)| (index, cut)));
        if cuts.len() < count {
            return;
        }
        let (drained, cuts) = (*drained, cuts.values().copied().collect());
        let used = self.partitions.iter().map(|it| it.epoch).max().unwrap_or_default();
        let lineage = self.lineage_at(here).promoted(here.clone(), used, drained, cuts);
        let epoch = lineage.latest().expect("it has just been promoted").epoch;
        self.partitions.iter_mut().for_each(|it| it.epoch = epoch);
        (self.custody, self.lineage) = (Custody::Writable, Some(Arc::new(lineage)));
    }

    /// Takes owners' reports while it is rewinding.
    pub fn note_rewound(&mut self, reports: &[(PartitionIndex, LeaderEpoch)]) {
        let current: Vec<_> = reports.iter().filter(|it| self.has_epoch(it.0, it.1)).collect();
        if let Some(Phase::Rewinding(rewind)) = self.mirror_mut().map(|it| &mut it.phase) {
            rewind.done.extend(current.into_iter().map(|(index, _)| index));
        }
    }

    /// Its rewind, once every partition has been reported.
    pub fn finished_rewind(&self) -> Option<&Rewind> {
        let Some(Phase::Rewinding(rewind)) = self.phase() else { return None };
        (rewind.done.len() == self.partitions.len()).then_some(rewind)
    }

    /// Goes back to copying, as a topic of that lineage.
    pub fn resume_as(&mut self, lineage: Arc<Lineage>) {
        let Some(old) = self.mirror().cloned() else { return };
        let mirror = Mirror { phase: Phase::Copying, diverged: BTreeSet::new(), ..old };
        self.change_custody(Custody::Mirror(Box::new(mirror)));
        self.lineage = Some(lineage);
    }

    fn has_epoch(&self, index: PartitionIndex, epoch: LeaderEpoch) -> bool {
        self.placement(index).is_some_and(|it| it.epoch == epoch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::Image;

    fn mirror(phase: Phase) -> Mirror {
        Mirror::new("l", Primary { cluster: ClusterId::random(), url: String::new() }, phase)
    }

    #[test]
    fn a_promotion_ends_with_the_last_report_of_a_present_owner() {
        let (mut image, here) = (Image::with_racks(&["a"]), ClusterId::random());
        image.put_topic("t", &[1, 1]);
        let mut topic = Topic::clone(image.topic("t").unwrap());
        let closing = Phase::Closing { drained: false, cuts: BTreeMap::new() };
        topic.change_custody(Custody::Mirror(Box::new(mirror(closing))));
        let cut = |end| Cut(Offset(end), Some(LeaderEpoch(0)), None);
        let report = |index, epoch, end| (PartitionIndex(index), LeaderEpoch(epoch), cut(end));

        topic.note_cuts(&here, &[report(1, 1, 20), report(0, 0, 11)]);
        assert!(topic.mirror().is_some());
        topic.note_cuts(&here, &[report(0, 1, 10)]);

        let lineage = topic.lineage_at(&here);
        assert_eq!((&topic.custody, lineage.writer()), (&Custody::Writable, &here));
        assert_eq!(lineage.promotions[0].cuts, [cut(10), cut(20)]);
        assert!(topic.partitions.iter().all(|it| it.epoch == LeaderEpoch(1).leap()));
    }

    #[test]
    fn gaps_that_meet_are_one_and_only_the_latest_are_kept() {
        let mut mirror = mirror(Phase::Copying);
        let gap = |from, to| Gap {
            partition: PartitionIndex(0),
            offsets: Offset(from)..Offset(to),
            lost: Loss::Records,
        };
        [gap(1, 3), gap(1, 3), gap(3, 5), gap(7, 8)].iter().for_each(|it| mirror.note_gap(it));
        assert_eq!(mirror.gaps, [gap(1, 5), gap(7, 8)]);
        (1..=MAX_GAPS as i64).for_each(|n| mirror.note_gap(&gap(10 * n, 10 * n + 1)));
        assert_eq!((mirror.gaps.len(), &mirror.gaps[0]), (MAX_GAPS, &gap(10, 11)));
    }
}
