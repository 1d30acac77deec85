mod anchors;

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use uuid::Uuid;

use super::*;
use crate::config::TopicsConfig;
use crate::metadata::image::Update;
use crate::metadata::instance::{Instance, Orders, Presence, Stage};
use crate::metadata::plan::{self, Layout, NewTopic};
use crate::types::OFFSETS_TOPIC;

/// A site whose instances are numbered from 1 in the order in which they join.
#[derive(Default)]
struct Site(Image);

impl Site {
    /// One instance for each letter, which names its rack.
    fn of(racks: &str) -> Self {
        let mut site = Self::default();
        site.join(racks);
        site
    }

    fn join(&mut self, racks: &str) {
        for rack in racks.chars() {
            let id = InstanceId(self.0.instances().len() as i32 + 1);
            let instance = Instance { rack: rack.into(), ..Instance::default() };
            let presence = Presence { process: Uuid::nil(), stage: Stage::Serving };
            let (instances, present) = (vec![(id, Some(instance))], vec![(id, Some(presence))]);
            self.0.apply(Update { instances, present, ..Update::default() });
        }
    }

    fn stop(&mut self, id: i32) {
        self.0.apply(Update { present: vec![(InstanceId(id), None)], ..Update::default() });
    }

    fn drain(&mut self, id: i32) {
        let (id, orders) = (InstanceId(id), Orders { draining: true, ..Orders::default() });
        let instance = Instance { orders, ..self.0.instances()[&id].clone() };
        self.0.apply(Update { instances: vec![(id, Some(instance))], ..Update::default() });
    }

    fn put(&mut self, topic: Topic) {
        self.0.apply(Update { topics: vec![Arc::new(topic)], ..Update::default() });
    }

    fn create(&mut self, name: &str, partitions: usize, replicas: Option<usize>) {
        let (partitions, replicas) = (Some(partitions as i32), replicas.map(|it| it as i16));
        let new =
            NewTopic { layout: Layout::Counts { partitions, replicas }, ..NewTopic::named(name) };
        let defaults = TopicsConfig { replicas: 3, ..TopicsConfig::default() };
        self.put(plan::create(&self.0, &defaults, &new).unwrap());
    }

    fn topics(&self) -> Vec<Arc<Topic>> {
        self.0.topics().cloned().collect()
    }

    /// As the controller does it: every topic on one image. Returns whether anything began.
    fn complete(&mut self) -> bool {
        let changed: Vec<_> = self.0.topics().filter_map(|it| complete(&self.0, it)).collect();
        changed.into_iter().map(|topic| self.put(topic)).count() > 0
    }

    /// Ends the moves that `ends` picks.
    fn catch_up(&mut self, mut ends: impl FnMut() -> bool) {
        for topic in self.topics() {
            let moved = topic.with_placements(|_, it| {
                if it.moving.is_some() && ends() {
                    it.replicas.clone().into_iter().for_each(|id| it.admit(id, &topic.config));
                    it.finish_move(&topic.config);
                    it.elect(|_| true, &topic.config);
                }
            });
            moved.into_iter().for_each(|topic| self.put(topic));
        }
    }

    fn settle(&mut self) {
        self.catch_up(|| true);
        self.complete();
        assert!(!self.complete(), "it did not wait for the moves");
        self.catch_up(|| true);
        assert!(!self.complete(), "one round of moves was not enough");
    }

    /// Returns how many replicas were copied.
    fn rebalance(&mut self, replicas: Option<usize>) -> usize {
        let plans = Survey::of(&self.0).rebalance(&self.topics(), replicas).unwrap();
        plans.iter().for_each(|plan| self.put(plan.begin(&plan.topic)));
        self.catch_up(|| true);
        assert!(
            Survey::of(&self.0).rebalance(&self.topics(), replicas).unwrap().is_empty(),
            "not finished"
        );
        plans.iter().map(Rebalance::copies).sum()
    }

    fn rows(&self) -> Vec<Vec<i32>> {
        let all = self.0.topics().flat_map(|topic| &topic.partitions);
        all.map(|it| it.replicas.iter().map(|id| id.0).collect()).collect()
    }

    /// For each instance, the partitions of which `is` holds.
    fn tally(&self, is: impl Fn(&[i32], i32) -> bool) -> Vec<usize> {
        let rows = self.rows();
        self.0.instances().keys().map(|id| rows.iter().filter(|it| is(it, id.0)).count()).collect()
    }

    fn owned(&self) -> Vec<usize> {
        self.tally(|row, id| row[0] == id)
    }

    fn held(&self) -> Vec<usize> {
        self.tally(|row, id| row.contains(&id))
    }

    fn rack(&self, id: i32) -> &str {
        &self.0.instances()[&InstanceId(id)].rack
    }

    fn racks(&self) -> BTreeSet<&str> {
        self.0.instances().values().map(|it| it.rack.as_str()).collect()
    }

    /// The most by which two instances in other racks differ in what they inherit from one owner.
    fn gap_between_heirs(&self) -> usize {
        let ids = || 1..=self.0.instances().len() as i32;
        let gap_of = |owner| {
            let heirs = ids().zip(self.tally(|row, id| row.starts_with(&[owner, id])));
            gap(heirs.filter(|(id, _)| self.rack(*id) != self.rack(owner)).map(|it| it.1))
        };
        ids().map(gap_of).max().unwrap()
    }

    #[track_caller]
    fn assert_spread_over_racks(&self, replicas: usize, case: &str) {
        for row in self.rows() {
            let racks: BTreeSet<_> = row.iter().map(|id| self.rack(*id)).collect();
            assert_eq!(
                (row.len(), BTreeSet::from_iter(&row).len()),
                (replicas, replicas),
                "{case}"
            );
            assert_eq!(racks.len(), replicas.min(self.racks().len()), "{case}: {row:?}");
        }
    }

    /// For one topic on racks of one size.
    #[track_caller]
    fn assert_even(&self, case: &str) {
        assert!(gap(self.owned()) <= 1, "{case}: owners {:?}", self.owned());
        assert!(gap(self.held()) <= 1, "{case}: replicas {:?}", self.held());
        let rows = self.rows();
        let owned_in = |rack| rows.iter().filter(|row| self.rack(row[0]) == rack).count();
        assert!(gap(self.racks().into_iter().map(owned_in)) <= 1, "{case}: {:?}", self.owned());
    }
}

fn gap(counts: impl IntoIterator<Item = usize>) -> usize {
    let counts: BTreeSet<_> = counts.into_iter().collect();
    counts.last().map_or(0, |most| most - counts.first().unwrap())
}

fn equal_racks(rng: &mut Rng) -> String {
    "abcde"[..rng.usize(1..=5)].repeat(rng.usize(1..=3))
}

fn any_racks(rng: &mut Rng) -> String {
    (0..rng.usize(1..=9)).map(|_| rng.char('a'..='d')).collect()
}

/// Runs `check` on seeded sites with one topic, and gives it the replica count and a description.
fn for_sites(racks: fn(&mut Rng) -> String, check: impl Fn(Site, usize, &mut Rng, &str)) {
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let racks = racks(&mut rng);
        let (partitions, replicas) = (rng.usize(1..80), rng.usize(1..=racks.len().min(4)));
        let mut site = Site::of(&racks);
        site.create("t", partitions, Some(replicas));
        check(
            site,
            replicas,
            &mut rng,
            &format!("seed {seed}: {partitions}x{replicas} on {racks}"),
        );
    }
}

#[test]
fn a_new_topic_is_even_and_so_is_what_a_failure_leaves() {
    for_sites(equal_racks, |site, replicas, _, case| {
        site.assert_spread_over_racks(replicas, case);
        site.assert_even(case);
        assert!(site.gap_between_heirs() <= 2, "{case}: {:?}", site.rows());
    });
}

#[test]
fn racks_of_different_sizes_still_each_get_a_replica_and_owners_stay_even() {
    for_sites(any_racks, |site, replicas, _, case| {
        site.assert_spread_over_racks(replicas, case);
        assert!(gap(site.owned()) <= 1, "{case}: {:?}", site.owned());
    });
}

#[test]
fn added_partitions_keep_a_topic_even() {
    for_sites(equal_racks, |mut site, replicas, rng, case| {
        let topic = site.topics().remove(0);
        let total = topic.partitions.len() + rng.usize(1..20);
        site.put(plan::grow(&site.0, &topic, total as i32, None).unwrap());
        site.assert_spread_over_racks(replicas, case);
        assert!(gap(site.owned()) <= 1 && gap(site.held()) <= 2, "{case}: {:?}", site.rows());
    });
}

#[test]
fn many_small_topics_even_out_over_the_site() {
    for (racks, partitions, replicas) in [("abc", 1, 3), ("abcabc", 1, 2), ("abcde", 2, 3)] {
        let mut site = Site::of(racks);
        (0..200).for_each(|n| site.create(&format!("t{n}"), partitions, Some(replicas)));
        let gaps = [gap(site.owned()), gap(site.held()), site.gap_between_heirs()];
        assert!(gaps.iter().all(|gap| *gap <= 3), "{racks}: {gaps:?}");
    }
}

#[test]
fn stopped_and_draining_instances_are_the_last_resort() {
    let mut site = Site::of("abcd");
    site.stop(1);
    site.drain(2);
    site.create("two", 6, Some(2));
    assert_eq!(site.held(), [0, 0, 6, 6]);
    site.create("three", 6, Some(3));
    assert_eq!(site.held(), [6, 0, 12, 12]);
    site.create("four", 6, Some(4));
    assert_eq!((site.held(), site.owned()), (vec![12, 6, 18, 18], vec![0, 0, 9, 9]));
}

#[test]
fn a_draining_instance_owns_a_new_partition_if_no_other_serves() {
    let mut site = Site::of("ab");
    site.stop(1);
    site.drain(2);
    site.create("t", 1, Some(1));
    assert_eq!(site.rows(), [[2]]);
    site.stop(2);
    let refused = plan::create(&site.0, &TopicsConfig::default(), &NewTopic::named("u"));
    assert!(matches!(refused, Err(crate::metadata::Refused::Replicas(_))));
}

#[test]
fn instances_that_start_a_moment_apart_share_the_internal_topic() {
    for seed in 0..40 {
        let (mut rng, mut site) = (Rng::with_seed(seed), Site::of("a"));
        site.create(OFFSETS_TOPIC, 50, None);
        assert!(site.topics()[0].is_short() && !site.complete());
        for rack in ["b", "c"] {
            site.join(rack);
            for _ in 0..rng.usize(0..8) {
                site.complete();
                site.catch_up(|| rng.u8(0..4) == 0);
            }
        }
        site.settle();
        assert_eq!((site.held(), gap(site.owned())), (vec![50; 3], 1), "seed {seed}");
        assert!(!site.topics()[0].is_short());
    }
}

#[test]
fn small_topics_that_gain_replicas_together_do_not_all_pick_one_instance() {
    let mut site = Site::of("a");
    (0..300).for_each(|n| site.create(&format!("t{n}"), 1, None));
    site.join("bcd");
    site.settle();
    assert!(site.owned().iter().all(|owned| (40..130).contains(owned)), "{:?}", site.owned());
    assert!(site.held()[1..].iter().all(|held| (160..240).contains(held)), "{:?}", site.held());
}

#[test]
fn a_count_that_was_asked_for_is_never_raised() {
    let mut site = Site::of("a");
    site.create("t", 4, Some(1));
    site.join("bc");
    assert!(!site.complete());
}

#[test]
fn a_partition_without_an_owner_waits() {
    let mut site = Site::of("a");
    site.create("t", 1, None);
    let topic = site.topics().remove(0);
    site.put(topic.with_placements(|_, it| it.expel(|_| true, &topic.config)).unwrap());
    site.join("b");
    assert!(!site.complete());
    assert_eq!(site.rebalance(Some(2)), 0);
}

#[test]
fn draining_copies_only_what_the_instance_held() {
    for_sites(any_racks, |mut site, replicas, rng, case| {
        let (before, size) = (site.rows(), site.0.instances().len());
        let id = rng.i32(1..=size as i32);
        site.drain(id);
        site.settle();
        for (before, after) in before.iter().zip(site.rows()) {
            assert_eq!(after.len(), replicas, "{case}");
            assert!(before.iter().all(|it| *it == id || after.contains(it)), "{case}");
            assert_eq!(after.contains(&id), replicas == size, "{case}");
            assert!(after[0] != id || size == 1, "{case}");
        }
    });
}

#[test]
fn a_drained_instance_leaves_the_others_even() {
    for (racks, replicas) in [("abc", 3), ("abcd", 3), ("abcde", 2)] {
        let mut site = Site::of(racks);
        site.create("t", 60, Some(replicas));
        site.drain(1);
        site.settle();
        assert_eq!((gap(site.owned().split_off(1)), gap(site.held().split_off(1))), (0, 0));
    }
}

#[test]
fn a_rebalance_copies_little_more_than_the_new_instances_take() {
    for_sites(equal_racks, |mut site, replicas, _, case| {
        assert_eq!(site.rebalance(None), 0, "{case}");
        let (old, racks) = (site.0.instances().len(), String::from_iter(site.racks()));
        site.join(&racks);
        let copied = site.rebalance(None);
        site.assert_spread_over_racks(replicas, case);
        site.assert_even(case);
        let taken: usize = site.held()[old..].iter().sum();
        assert!(copied <= taken + 2, "{case}: {copied} copied for {taken}");
    });
}

#[test]
fn a_rebalance_reaches_new_racks_and_any_replica_count() {
    for_sites(any_racks, |mut site, _, rng, case| {
        site.join(&any_racks(rng));
        let replicas = rng.usize(1..=site.0.instances().len().min(5));
        site.rebalance(Some(replicas));
        site.assert_spread_over_racks(replicas, case);
        assert!(!site.complete(), "{case}");
    });
}

#[test]
fn a_rebalance_spreads_small_topics_over_the_site() {
    let mut site = Site::of("abc");
    (0..120).for_each(|n| site.create(&format!("t{}-{n}", n % 3), 1, Some(2)));
    site.join("d");
    let copied = site.rebalance(None);
    assert_eq!((copied, site.held(), site.owned()), (60, vec![60; 4], vec![30; 4]));
}

#[test]
fn one_rebalance_is_enough_for_any_mix_of_topics_and_instances() {
    for_sites(any_racks, |mut site, _, rng, case| {
        let size = site.0.instances().len();
        for n in 0..rng.usize(0..20) {
            site.create(&format!("t{n}"), rng.usize(1..5), Some(rng.usize(1..=size.min(4))));
        }
        let counts = |site: &Site| Vec::from_iter(site.rows().iter().map(Vec::len));
        let (before, stopped) = (counts(&site), rng.usize(..size));
        let held = site.held()[stopped];
        site.join(&any_racks(rng));
        site.stop(stopped as i32 + 1);
        site.drain(1 + ((stopped + rng.usize(1..=size)) % (size + 1)) as i32);
        site.rebalance(None);
        assert_eq!((counts(&site), site.held()[stopped]), (before, held), "{case}");
        assert!(!site.complete(), "{case}");
    });
}

#[test]
fn fewer_replicas_need_no_copy_and_internal_topics_keep_three() {
    let mut site = Site::of("abc");
    site.create(OFFSETS_TOPIC, 3, None);
    site.create("t", 30, None);
    assert_eq!((site.rebalance(Some(1)), site.held()), (0, vec![13; 3]));
    assert!(!site.complete());
    assert!(Survey::of(&site.0).rebalance(&site.topics(), Some(4)).is_err());
}

#[test]
fn the_largest_topic_is_laid_out_completed_and_rebalanced() {
    let mut site = Site::of("ab");
    site.create("t", 10_000, None);
    site.join("c");
    site.settle();
    site.join(&"abc".repeat(3));
    site.rebalance(None);
    site.assert_even("10,000 partitions");
}
