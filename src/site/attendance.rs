//! Which instances are there and since when, and what follows for a partition. Pure.
//!
//! Every instance keeps attendance, so one that becomes the controller has seen what the last saw.
//! An absence that was seen to begin is a lease that ran out, and is acted on at once. Any other
//! may be the watcher's own trouble or etcd's, so the instance first gets time to show itself.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::config::{SiteConfig, TopicConfig};
use crate::metadata::Placement;
use crate::types::InstanceId;

#[derive(Clone, Debug)]
pub struct Attendance {
    failure_timeout: Duration,
    return_delay: Duration,
    /// How often the watcher had reconnected at its last look.
    reconnections: Option<u64>,
    /// An etcd that was frozen ends every lease as it wakes, so until then no absence counts as seen.
    wary_until: Option<Instant>,
    seen: BTreeMap<InstanceId, Seen>,
}

#[derive(Clone, Copy, Debug)]
struct Seen {
    serves: bool,
    /// From when its presence or absence is taken to last.
    firm_at: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Gone,
    /// Absent, and still given time.
    Missing,
    /// It serves, but has not for long.
    Back,
    Settled,
}

/// Each instance's standing at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roll(BTreeMap<InstanceId, Standing>);

impl Attendance {
    pub fn new(config: &SiteConfig) -> Self {
        let SiteConfig { failure_timeout, return_delay, .. } = *config;
        Self {
            failure_timeout,
            return_delay,
            reconnections: None,
            wary_until: None,
            seen: BTreeMap::new(),
        }
    }

    /// Takes in whether each instance serves.
    pub fn observe(
        &mut self,
        instances: impl Iterator<Item = (InstanceId, bool)>,
        reconnections: u64,
        now: Instant,
    ) {
        let earlier = self.reconnections.replace(reconnections);
        let watched = earlier == Some(reconnections);
        if !watched && earlier.is_some() {
            self.wary_until = Some(now + self.failure_timeout);
        }
        let grace = match self.wary_until {
            Some(until) if now < until => self.failure_timeout,
            _ => Duration::ZERO,
        };
        let see = |(id, serves)| {
            let firm_at = match (self.seen.get(&id), serves) {
                (Some(was), true) if was.serves => was.firm_at,
                (_, true) => now + self.return_delay,
                (Some(was), false) if watched && was.serves => now + grace,
                (Some(was), false) if watched => was.firm_at,
                (_, false) => now + self.failure_timeout,
            };
            (id, Seen { serves, firm_at })
        };
        self.seen = instances.map(see).collect();
    }

    pub fn roll(&self, now: Instant) -> Roll {
        let standing = |seen: &Seen| match (seen.serves, seen.firm_at <= now) {
            (false, true) => Standing::Gone,
            (false, false) => Standing::Missing,
            (true, false) => Standing::Back,
            (true, true) => Standing::Settled,
        };
        Roll(self.seen.iter().map(|(id, seen)| (*id, standing(seen))).collect())
    }

    /// When the roll next changes by itself.
    pub fn next_deadline(&self, now: Instant) -> Option<Instant> {
        self.seen.values().map(|seen| seen.firm_at).filter(|at| *at > now).min()
    }
}

impl Roll {
    /// Makes the changes to a partition that are due.
    pub fn tend(&self, placement: &mut Placement, config: &TopicConfig) {
        let gone = |id| self.is(id, Standing::Gone);
        let serves = |id| self.is(id, Standing::Back) || self.is(id, Standing::Settled);
        placement.expel(gone, config);
        placement.finish_move(config);
        placement.elect(serves, config);
        if config.unclean_election && placement.holders().all(gone) {
            placement.elect_unclean(serves);
        }
        placement.elect_preferred(|id| self.is(id, Standing::Settled));
    }

    /// The instances that are gone, and were not at the `earlier` roll.
    pub fn gone_since(&self, earlier: &Self) -> impl Iterator<Item = InstanceId> {
        let ids = self.0.keys().copied();
        ids.filter(|id| self.is(*id, Standing::Gone) && !earlier.is(*id, Standing::Gone))
    }

    fn is(&self, id: InstanceId, standing: Standing) -> bool {
        self.0.get(&id) == Some(&standing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Story {
        attendance: Attendance,
        now: Instant,
        placement: Placement,
    }

    impl Story {
        fn new() -> Self {
            let placement = Placement::new([1, 2, 3].map(InstanceId).into(), |_| true).unwrap();
            let attendance = Attendance::new(&SiteConfig::default());
            Self { attendance, now: Instant::now(), placement }
        }

        /// Lets time pass, looks at who serves, and gives the owner that comes of it.
        fn after(&mut self, seconds: u64, serving: &[i32], reconnections: u64) -> Option<i32> {
            self.now += Duration::from_secs(seconds);
            let instances = [1, 2, 3].into_iter().map(|id| (InstanceId(id), serving.contains(&id)));
            self.attendance.observe(instances, reconnections, self.now);
            self.attendance.roll(self.now).tend(&mut self.placement, &TopicConfig::default());
            self.placement.owner.map(|owner| owner.0)
        }
    }

    #[test]
    fn an_absence_that_was_seen_to_begin_is_acted_on_at_once() {
        let mut story = Story::new();
        assert_eq!(story.after(0, &[1, 2, 3], 0), Some(1));
        assert_eq!(story.after(1, &[2, 3], 0), Some(2));
    }

    #[test]
    fn a_new_controller_waits_for_an_instance_that_it_never_saw() {
        let mut story = Story::new();
        assert_eq!(story.after(0, &[2, 3], 0), Some(1));
        assert_eq!(story.after(2, &[2, 3], 0), Some(1));
        assert_eq!(story.after(1, &[2, 3], 0), Some(2));
    }

    #[test]
    fn after_an_outage_of_etcd_nothing_moves_if_the_instances_come_back() {
        let mut story = Story::new();
        story.after(0, &[1, 2, 3], 0);
        assert_eq!(story.after(60, &[1, 3], 1), Some(1));
        assert_eq!(story.after(1, &[3], 1), Some(1));
        assert_eq!(story.after(2, &[1, 2, 3], 1), Some(1));
        assert_eq!((story.placement.epoch.0, story.placement.in_sync.len()), (0, 3));
    }

    #[test]
    fn the_preferred_replica_gets_its_partition_back_once_in_sync_and_settled() {
        let mut story = Story::new();
        story.after(0, &[1, 2, 3], 0);
        story.after(1, &[2, 3], 0);
        story.placement.admit(InstanceId(1), &TopicConfig::default());
        assert_eq!(story.after(1, &[1, 2, 3], 0), Some(2));
        assert_eq!(story.after(10, &[1, 2, 3], 0), Some(1));
    }
}
