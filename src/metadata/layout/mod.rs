//! Which instances hold each partition's replicas, and in what order. Pure and deterministic.
//!
//! What matters, most first:
//!
//! 1. Replicas go to instances that serve and are not draining.
//! 2. A topic's anchor, if it has one, is the preferred owner of all of it.
//! 3. A partition's replicas lie in as many racks as there are.
//! 4. A topic's replicas, and its preferred owners, are even over instances and then over racks.
//! 5. An instance's partitions have their second replicas evenly on the others, which take over.
//! 6. What a topic leaves uneven goes where the site has least.

mod draft;
mod level;
mod rebalance;
mod roster;
#[cfg(test)]
mod tests;

use self::draft::Draft;
use self::level::{SITE_TOO, TOPIC_ONLY, level};
pub use self::rebalance::{Rebalance, Survey};
use self::roster::{Load, Roster, Seat, Share};
use super::{Image, Placement, Topic};
use crate::types::InstanceId;

/// What the site's own topics want, whatever the default: with fewer, one failure stops its groups.
pub const INTERNAL_REPLICAS: usize = 3;

/// The replicas of `count` more partitions of `topic`. One of each serves, if any does.
pub fn extend(image: &Image, topic: &Topic, count: usize, replicas: usize) -> Vec<Vec<InstanceId>> {
    let roster = Roster::of(image);
    let (mut site, total) = (Load::of_site(&roster, image), topic.partitions.len() + count);
    let mut draft = Draft::new(&roster, &mut site, total, total * replicas);
    topic.partitions.iter().for_each(|it| draft.count(&target(&roster, it)));
    (topic.partitions.len()..total).for_each(|partition| _ = draft.take(partition, Vec::new()));

    let all: Vec<Seat> = (0..roster.size()).collect();
    let mut serving = all.clone();
    serving.retain(|seat| image.serves(roster.id(*seat)));
    // An anchor that is stopped needs another replica to stand in for it.
    draft.anchor = anchor(&roster, topic).filter(|seat| replicas > 1 || serving.contains(seat));
    let anchored = Vec::from_iter(draft.anchor);
    let stand_in = usize::from(anchored.iter().any(|seat| !serving.contains(seat)));
    for slot in 0..replicas {
        let seats = match slot {
            0 if !anchored.is_empty() => &anchored,
            _ if slot == stand_in => &serving,
            _ => &all,
        };
        (0..count).for_each(|row| _ = draft.add_replica(row, seats));
    }
    // Second replicas are disturbed only if the later ones cannot make it even.
    for pinned in [2, 1] {
        draft.rows.iter_mut().for_each(|row| row.pinned = pinned);
        level(&mut draft, Share::Replicas, TOPIC_ONLY);
    }
    draft.even_out_heirs();
    draft.rows.iter().map(|row| roster.ids(&row.replicas)).collect()
}

/// Begins the moves that give short partitions more replicas and take replicas off draining
/// instances. None if there is none to begin. Partitions that are moving or have no owner wait.
pub fn complete(image: &Image, topic: &Topic) -> Option<Topic> {
    if !topic.is_short() && !image.instances().values().any(|it| it.orders.draining) {
        return None;
    }
    let is_due = |it: &Placement| {
        it.owner.is_some() && it.moving.is_none() && is_incomplete(image, topic, it)
    };
    if !topic.partitions.iter().any(is_due) {
        return None;
    }
    let (roster, wanted) = (Roster::of(image), topic.wanted_replicas.unwrap_or(0));
    let mut site = Load::drawn_for(&roster, &topic.name);
    let replicas = topic.partitions.iter().map(|it| it.target().len().max(wanted)).sum();
    let mut draft = Draft::new(&roster, &mut site, topic.partitions.len(), replicas);
    draft.anchor = anchor(&roster, topic);
    for (partition, placement) in topic.partitions.iter().enumerate() {
        if is_due(placement) {
            draft.take(partition, target(&roster, placement));
        } else if !is_incomplete(image, topic, placement) {
            // One whose turn is still to come will then fit in with those that have had theirs.
            draft.count(&target(&roster, placement));
        }
    }
    let mut gained = false;
    for row in 0..draft.rows.len() {
        while draft.rows[row].replicas.len() < wanted && draft.add_replica(row, &roster.open) {
            gained = true;
        }
        draft.drain(row);
    }
    level(&mut draft, Share::Replicas, TOPIC_ONLY);
    order(&mut draft, if gained { SITE_TOO } else { TOPIC_ONLY });

    let mut completed = topic.clone();
    for row in &draft.rows {
        let moved = completed.partitions[row.partition]
            .begin_move(roster.ids(&row.replicas), &topic.config);
        moved.expect("a first move drops nothing until it ends");
    }
    Some(completed)
}

/// Whether [`complete`] has something to do for this partition, now or when its turn comes.
pub fn is_incomplete(image: &Image, topic: &Topic, placement: &Placement) -> bool {
    let (replicas, instances) = (placement.target(), image.instances());
    let drains = |id: &InstanceId| image.is_draining(*id);
    let is_spare = |id: &InstanceId| !replicas.contains(id) && image.serves(*id) && !drains(id);
    let needs_one = topic.lacks_replicas(placement) || replicas.iter().any(drains);
    let may_lead = |id: &InstanceId| instances.get(id).is_some_and(|it| !it.orders.draining);
    needs_one && instances.keys().any(is_spare)
        || drains(&replicas[0]) && replicas.iter().any(may_lead)
}

impl Topic {
    /// Whether a partition has fewer replicas than are wanted, and is not yet gaining the rest.
    pub fn lacks_replicas(&self, placement: &Placement) -> bool {
        self.wanted_replicas.is_some_and(|wanted| placement.target().len() < wanted)
    }

    pub fn is_short(&self) -> bool {
        self.wanted_replicas.is_some() && self.partitions.iter().any(|it| self.lacks_replicas(it))
    }
}

/// Settles who is first and second in each row. Returns whether it evened anything out.
fn order(draft: &mut Draft, site_level: i64) -> bool {
    let roster = draft.roster;
    for row in 0..draft.rows.len() {
        draft.edit(row, |replicas| replicas.sort_by_key(|seat| roster.is_draining(*seat)));
    }
    level(draft, Share::Owners, site_level) | draft.even_out_heirs()
}

fn anchor(roster: &Roster, topic: &Topic) -> Option<Seat> {
    roster.seats(topic.anchor.as_slice()).find(|seat| !roster.is_draining(*seat))
}

fn target(roster: &Roster, placement: &Placement) -> Vec<Seat> {
    roster.seats(placement.target()).collect()
}
