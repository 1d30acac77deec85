//! The plan that evens topics out over the instances that serve, copying little.

use std::sync::Arc;

use super::draft::Draft;
use super::level::{SITE_TOO, TOPIC_ONLY, level};
use super::roster::{Load, Roster, Seat, Share};
use super::{INTERNAL_REPLICAS, anchor, order, target};
use crate::metadata::{Image, Refused, Topic};
use crate::types::InstanceId;

/// What one topic is to become.
pub struct Rebalance {
    /// As it was when the plan was made.
    pub topic: Arc<Topic>,
    pub targets: Vec<Vec<InstanceId>>,
    wanted_replicas: Option<usize>,
}

/// What planning needs of the image, which need not be held while a large site is planned.
pub struct Survey {
    roster: Roster,
    site: Load,
}

impl Survey {
    pub fn of(image: &Image) -> Self {
        let roster = Roster::of(image);
        Self { site: Load::of_site(&roster, image), roster }
    }

    /// Plans for those of `topics` that would change. Replicas on stopped instances stay unless
    /// there are to be fewer, and partitions that have no owner are left alone.
    pub fn rebalance(
        self,
        topics: &[Arc<Topic>],
        replicas: Option<usize>,
    ) -> Result<Vec<Rebalance>, Refused> {
        let Self { roster, mut site } = self;
        let open = roster.open.len();
        if replicas == Some(0) {
            return Err(Refused::Replicas("a partition needs at least one replica".into()));
        } else if let Some(count) = replicas.filter(|count| *count > open) {
            return Err(Refused::Replicas(format!(
                "{count} replicas need as many instances that serve and are not draining, and the \
                 site has {open}; start more, or ask for fewer"
            )));
        }
        let mut work: Vec<_> = topics.iter().map(|it| Work::new(&roster, it, replicas)).collect();
        let mut pass = |site: &mut Load, levels| {
            work.iter_mut().fold(false, |changed, it| it.even_out(&roster, site, levels) | changed)
        };
        // Each topic first. Then the site from its fullest instances, so that none gives and regains.
        pass(&mut site, [TOPIC_ONLY; 2]);
        let total = |share| roster.open.iter().map(|seat| site.of(share, *seat)).sum::<i64>();
        let means = [Share::Replicas, Share::Owners].map(|it| total(it) / open.max(1) as i64);
        pass(&mut site, means);
        while pass(&mut site, [SITE_TOO; 2]) {}
        Ok(work.into_iter().filter_map(|it| it.into_plan(&roster)).collect())
    }
}

impl Rebalance {
    /// Each partition that changes: its replicas before, and after.
    pub fn changes(&self) -> impl Iterator<Item = (&[InstanceId], &[InstanceId])> {
        let before = self.topic.partitions.iter().map(|placement| placement.target());
        before.zip(self.targets.iter().map(Vec::as_slice)).filter(|(from, to)| from != to)
    }

    /// How many replicas have to be copied.
    pub fn copies(&self) -> usize {
        self.changes().map(|(from, to)| to.iter().filter(|id| !from.contains(id)).count()).sum()
    }

    /// Begins the moves on the topic as it is now. A partition that has been given another target
    /// since the plan keeps that, and so does one whose move cannot be redirected without loss.
    pub fn begin(&self, current: &Topic) -> Topic {
        let mut topic = Topic { wanted_replicas: self.wanted_replicas, ..current.clone() };
        let planned = self.topic.partitions.iter().zip(&self.targets);
        for (placement, (before, to)) in topic.partitions.iter_mut().zip(planned) {
            if placement.target() == before.target() && placement.target() != to {
                let _kept_if_refused = placement.begin_move(to.clone(), &current.config);
            }
        }
        topic
    }
}

struct Work<'a> {
    topic: &'a Arc<Topic>,
    replicas: Option<usize>,
    rows: Vec<Vec<Seat>>,
}

impl<'a> Work<'a> {
    fn new(roster: &Roster, topic: &'a Arc<Topic>, replicas: Option<usize>) -> Self {
        let least = if topic.is_internal() { INTERNAL_REPLICAS } else { 1 };
        let rows = topic.partitions.iter().map(|placement| target(roster, placement)).collect();
        Self { topic, replicas: replicas.map(|count| count.max(least)), rows }
    }

    /// Returns whether it levelled anything.
    fn even_out(&mut self, roster: &Roster, site: &mut Load, [replicas, owners]: [i64; 2]) -> bool {
        let total = self.rows.iter().map(|row| self.replicas.unwrap_or(row.len())).sum();
        let mut draft = Draft::new(roster, site, self.rows.len(), total);
        draft.anchor = anchor(roster, self.topic);
        for (partition, row) in self.rows.iter_mut().enumerate() {
            match self.topic.partitions[partition].owner {
                Some(_) if !row.is_empty() => _ = draft.take(partition, std::mem::take(row)),
                _ => draft.count(row),
            }
        }
        for row in 0..draft.rows.len() {
            let count = self.replicas.unwrap_or(draft.rows[row].replicas.len());
            (count..draft.rows[row].replicas.len()).for_each(|_| draft.drop_replica(row));
            while draft.rows[row].replicas.len() < count && draft.add_replica(row, &roster.open) {}
            draft.drain(row);
            draft.return_to_anchor(row);
            draft.spread_over_racks(row);
            draft.rows[row].pinned = 0;
        }
        let changed = level(&mut draft, Share::Replicas, replicas) | order(&mut draft, owners);
        draft.rows.into_iter().for_each(|row| self.rows[row.partition] = row.replicas);
        changed
    }

    fn into_plan(self, roster: &Roster) -> Option<Rebalance> {
        let rows = self.rows.iter().zip(&self.topic.partitions);
        let targets = rows.map(|(row, placement)| match placement.owner {
            Some(_) if !row.is_empty() => roster.ids(row),
            _ => placement.target().to_vec(),
        });
        let targets: Vec<_> = targets.collect();
        // A count that was asked for replaces the wanted one, and is wanted until it is reached.
        let wanted_replicas = match self.replicas {
            Some(count) => targets.iter().any(|it| it.len() < count).then_some(count),
            None => self.topic.wanted_replicas,
        };
        let plan = Rebalance { topic: self.topic.clone(), targets, wanted_replicas };
        let differs =
            plan.changes().next().is_some() || wanted_replicas != self.topic.wanted_replicas;
        differs.then_some(plan)
    }
}
