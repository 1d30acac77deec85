//! Classic groups whose partitions the site assigns. Instances 1, 2 and 3 are in racks a, b and c,
//! and a member's rack is the first letter of its name.

use std::collections::BTreeSet;

use kafka_protocol::messages::ConsumerProtocolSubscription;
use kafka_protocol::messages::consumer_protocol_subscription::TopicPartition;
use kafka_protocol::protocol::{Encodable, StrBytes};

use super::*;
use crate::config::ClassicAssignment;
use crate::metadata::Clue;
use crate::types::InstanceId;

const DELAY: Duration = Duration::from_secs(30);

type Held = BTreeSet<(String, i32)>;

/// Consumers that behave as real ones do. Their leader gives everything to itself.
struct Fleet {
    group: Scenario,
    protocol: &'static str,
    protocol_type: &'static str,
    reading: BTreeMap<String, Vec<&'static str>>,
    held: BTreeMap<String, Held>,
}

impl Fleet {
    fn new(protocol: &'static str, topics: &[(&str, &[i32])]) -> Self {
        let mut group = Scenario::new();
        group.site = Image::with_racks(&["a", "b", "c"]);
        for (name, owners) in topics {
            group.site.put_topic(name, owners);
        }
        let (reading, held) = Default::default();
        Self { group, protocol, protocol_type: "consumer", reading, held }
    }

    fn when(mut self, when: ClassicAssignment) -> Self {
        self.group.groups.settings.classic_assignment = when;
        self
    }

    /// They read every topic.
    fn with(mut self, names: &[&str]) -> Self {
        for name in names {
            self.reading.insert(name.to_string(), vec!["t", "u"]);
        }
        self.settle();
        self
    }

    fn join(&mut self, name: &str) {
        let owned = self.held.get(name).filter(|_| self.protocol == "cooperative-sticky");
        let owned = owned.into_iter().flatten().map(|(topic, n)| {
            TopicPartition::default()
                .with_topic(StrBytes::from(topic.clone()).into())
                .with_partitions(vec![*n])
        });
        let mut metadata = vec![0, 3];
        ConsumerProtocolSubscription::default()
            .with_topics(self.reading[name].iter().map(|&topic| topic.into()).collect())
            .with_owned_partitions(owned.collect())
            .encode(&mut metadata, 3)
            .unwrap();
        let (protocol, protocol_type) = (self.protocol.into(), self.protocol_type.into());
        self.group.join_with(name, |join| {
            join.offers = vec![Offer { protocol, metadata: metadata.into() }];
            join.protocol_type = protocol_type;
            join.whereabouts.rack = Some(name[..1].into());
        });
    }

    fn names(&self) -> Vec<String> {
        self.reading.keys().cloned().collect()
    }

    /// Newcomers join first, which makes the others join again.
    fn gather(&mut self) {
        let mut names = self.names();
        let is_new = |group: &mut Scenario, name: &str| group.client(name).member_id.is_empty();
        names.sort_by_key(|name| !is_new(&mut self.group, name));
        names.iter().for_each(|name| self.join(name));
        for name in &names {
            if self.group.state() == State::PreparingRebalance && !self.group.is_waiting(name) {
                self.join(name);
            }
        }
        assert_eq!(self.group.state(), State::CompletingRebalance);
    }

    fn leaders_answer(&self) -> Bytes {
        let topics = self.group.site.topics();
        let all = topics
            .map(|it| (it.name.to_string().into(), (0..it.partitions.len() as i32).collect()));
        let (user_data, rest) = (Some("notes".into()), "more".into());
        Share { version: 4, partitions: all.collect(), user_data, rest }.write()
    }

    fn leader(&self) -> String {
        let leads = |name: &String| {
            let joined = self.group.joined(name);
            joined.leader.as_ref() == Some(&joined.member_id)
        };
        self.names().into_iter().find(leads).unwrap()
    }

    fn sync(&mut self, answer: &Bytes) {
        let leader = self.group.clients[&self.leader()].member_id.clone();
        for name in self.names() {
            self.group.sync_with(&name, vec![(&leader, answer)]);
        }
    }

    /// One rebalance. Returns whether a member lost a partition.
    fn round(&mut self) -> bool {
        self.gather();
        self.sync(&self.leaders_answer());
        self.group.finish_jobs();
        let before = std::mem::take(&mut self.held);
        for name in self.names() {
            let share = self.share(&name).partitions.into_iter();
            let held =
                share.flat_map(|(topic, all)| all.into_iter().map(move |n| (topic.to_string(), n)));
            let held: Held = held.collect();
            if self.protocol == "cooperative-sticky" {
                let others = before.iter().filter(|(other, _)| **other != name);
                others.for_each(|(other, theirs)| {
                    assert!(theirs.is_disjoint(&held), "{name} and {other}")
                });
            }
            self.held.insert(name, held);
        }
        self.held.iter().any(|(name, held)| before.get(name).is_some_and(|it| !it.is_subset(held)))
    }

    fn settle(&mut self) {
        if self.round() && self.protocol == "cooperative-sticky" {
            assert!(!self.round(), "two rounds are enough");
        }
    }

    fn share(&self, name: &str) -> Share {
        let answer = self.group.clients[name].sync.clone().expect("the sync still waits");
        Share::read(&answer.unwrap()).unwrap()
    }

    fn wait(&mut self, span: Duration) {
        let names = self.names();
        self.group.advance_with(&names.iter().map(|it| &**it).collect::<Vec<_>>(), span);
        self.group.finish_jobs();
    }

    fn move_owners(&mut self, owners: &[i32]) {
        self.group.change_site(|site| _ = site.put_topic("t", owners));
    }

    /// As in "a: t0 t3; b: t1".
    fn holdings(&self) -> String {
        let members = self.held.iter().map(|(name, held)| {
            let held = held.iter().map(|(topic, n)| format!(" {topic}{n}"));
            format!("{name}:{}", held.collect::<String>())
        });
        members.collect::<Vec<_>>().join("; ")
    }

    fn has_the_leaders_answer(&self) -> bool {
        self.share(&self.leader()).write() == self.leaders_answer()
    }
}

const SPREAD: (&str, &[i32]) = ("t", &[2, 3, 1, 2, 3, 1]);
const LOCAL: &str = "a: t2 t5; b: t0 t3; c: t1 t4";

#[test]
fn every_known_assignor_gives_way_to_the_site() {
    for protocol in ["range", "roundrobin", "RoundRobinAssigner", "sticky", "cooperative-sticky"] {
        assert_eq!(Fleet::new(protocol, &[SPREAD]).with(&["a", "b", "c"]).holdings(), LOCAL);
    }
}

#[test]
fn the_leaders_version_and_user_data_are_kept() {
    let fleet = Fleet::new("sticky", &[SPREAD]).with(&["a", "b"]);
    let (led, left_out) = (fleet.share("a"), fleet.share("b"));
    assert_eq!((led.version, led.user_data, led.rest), (4, Some("notes".into()), "more".into()));
    assert_eq!((left_out.version, left_out.user_data), (4, None));
}

#[test]
fn other_assignors_and_other_kinds_of_group_are_left_alone() {
    let always = |protocol| Fleet::new(protocol, &[SPREAD]).when(ClassicAssignment::Always);
    assert!(always("stream").with(&["a", "b"]).has_the_leaders_answer());
    let connect = Fleet { protocol_type: "connect", ..always("range") };
    assert!(connect.with(&["a", "b"]).has_the_leaders_answer());
}

#[test]
fn the_setting_says_when_the_site_assigns() {
    use ClassicAssignment::*;
    let site_assigns = |when, racks: [&str; 3], members: [&str; 2]| {
        let mut fleet = Fleet::new("range", &[]).when(when);
        fleet.group.site = Image::with_racks(&racks);
        fleet.group.site.put_topic("t", SPREAD.1);
        !fleet.with(&members).has_the_leaders_answer()
    };
    assert!(site_assigns(Auto, ["a", "b", "c"], ["a", "x"]));
    assert!(!site_assigns(Auto, ["a", "b", "c"], ["x", "y"]));
    assert!(!site_assigns(Auto, ["a", "a", "a"], ["a", "x"]));
    assert!(site_assigns(Always, ["a", "a", "a"], ["x", "y"]));
    assert!(!site_assigns(Never, ["a", "b", "c"], ["a", "b"]));
}

#[test]
fn range_keeps_partitions_of_one_number_together() {
    let fleet = Fleet::new("range", &[("t", &[1, 2, 1]), ("u", &[3, 2])]).with(&["a", "b"]);
    assert_eq!(fleet.holdings(), "a: t0 t2 u0; b: t1 u1");
}

#[test]
fn range_with_unequal_subscriptions_is_the_leaders_for_good() {
    let mut fleet = Fleet::new("range", &[SPREAD, ("u", &[1])]);
    fleet.reading.insert("b".into(), vec!["t"]);
    let mut fleet = fleet.with(&["a"]);
    assert!(fleet.has_the_leaders_answer());
    fleet.wait(3 * DELAY);
    assert_eq!(fleet.group.state(), State::Stable);
}

#[test]
fn a_member_gets_only_topics_that_it_reads() {
    let mut fleet = Fleet::new("roundrobin", &[("t", &[1, 1]), ("u", &[2, 2])]);
    fleet.reading.insert("b".into(), vec!["t"]);
    assert_eq!(fleet.with(&["a"]).holdings(), "a: u0 u1; b: t0 t1");
}

#[test]
fn a_cooperative_handover_takes_two_rounds_and_outlasts_the_coordinator() {
    let mut fleet = Fleet::new("cooperative-sticky", &[("t", &[1, 2, 2, 2])]).with(&["a"]);
    fleet.reading.insert("b".into(), vec!["t"]);
    assert!(fleet.round());
    assert_eq!((fleet.held["a"].len(), fleet.held["b"].len()), (2, 0));
    let kept = fleet.held["a"].clone();
    let target =
        |fleet: &Fleet| fleet.group.groups.describe(GROUP).unwrap().members[1].target.clone();
    let promised = Share::read(&target(&fleet).unwrap()).unwrap().partitions;

    fleet.group.restart();
    assert!(!fleet.round());
    assert_eq!((&fleet.held["a"], fleet.share("b").partitions), (&kept, promised));
    assert_eq!(target(&fleet), None);
}

#[test]
fn a_static_member_that_restarts_in_mid_handover_lets_it_finish() {
    let mut fleet = Fleet::new("cooperative-sticky", &[("t", &[1, 2])]);
    fleet.group.client("a").instance_id = Some("a".into());
    let mut fleet = fleet.with(&["a"]);
    fleet.reading.insert("b".into(), vec!["t"]);
    fleet.round();
    fleet.group.client("a").member_id = Name::default();
    fleet.held.remove("a");
    fleet.settle();
    assert_eq!(fleet.holdings(), "a: t0; b: t1");
}

#[test]
fn partitions_stay_put_through_an_interrupted_rebalance() {
    let mut fleet = Fleet::new("roundrobin", &[("t", &[3; 6])]).with(&["b"]).with(&["a"]);
    let before = fleet.holdings();
    fleet.reading.insert("x".into(), vec!["t"]);
    fleet.gather();
    fleet.sync(&fleet.leaders_answer());
    fleet.group.leave("x").unwrap();
    fleet.reading.remove("x");
    fleet.group.finish_jobs();
    assert_eq!(fleet.group.state(), State::PreparingRebalance, "the job came too late");
    fleet.settle();
    assert_eq!(fleet.holdings(), before);
}

#[test]
fn a_group_follows_once_owners_have_settled() {
    let mut fleet = Fleet::new("cooperative-sticky", &[SPREAD]).with(&["a", "b", "c"]);
    for owners in [[3, 3, 1, 2, 3, 1], [3, 2, 1, 2, 3, 1]] {
        fleet.move_owners(&owners);
        fleet.wait(DELAY - SECOND);
        assert_eq!(fleet.group.state(), State::Stable);
    }
    fleet.wait(SECOND);
    assert_eq!(fleet.group.heartbeat("a"), Err(RebalanceInProgress));
    fleet.settle();
    assert_eq!(fleet.holdings(), "a: t2 t5; b: t1 t3; c: t0 t4");
}

#[test]
fn moves_that_leave_nothing_to_gain_cause_no_rebalance() {
    let mut fleet = Fleet::new("range", &[SPREAD]).with(&["a", "b", "c"]);
    // Each instance is away in turn, for longer than the delay.
    for owners in [[2, 3, 2, 2, 3, 3], [1, 3, 1, 3, 3, 1], [2, 1, 1, 2, 2, 1], [2, 3, 1, 2, 3, 1]] {
        fleet.move_owners(&owners);
        fleet.wait(2 * DELAY);
        assert_eq!(fleet.group.state(), State::Stable);
    }
}

#[test]
fn a_new_coordinator_follows_moves_that_it_did_not_see_and_waits_for_those_that_it_does() {
    let mut fleet = Fleet::new("range", &[("t", &[1, 2, 3])]).with(&["a", "b", "c"]);
    fleet.group.site.put_topic("t", &[2, 1, 3]);
    fleet.group.restart();
    fleet.group.change_site(|_| {});
    fleet.wait(DELAY - SECOND);
    fleet.move_owners(&[2, 3, 1]);
    fleet.wait(DELAY - SECOND);
    assert_eq!(fleet.group.state(), State::Stable);
    fleet.wait(SECOND);
    assert_eq!(fleet.group.state(), State::PreparingRebalance);
    fleet.settle();
    assert_eq!(fleet.holdings(), "a: t2; b: t0; c: t1");
}

#[test]
fn the_site_takes_over_when_it_gains_a_rack() {
    let mut fleet = Fleet::new("roundrobin", &[]);
    fleet.group.site = Image::with_racks(&["a"]);
    fleet.group.site.put_topic("t", &[1, 1]);
    let mut fleet = fleet.with(&["a", "b"]);
    fleet.group.change_site(|site| site.add_instance("b"));
    fleet.move_owners(&[2, 1]);
    fleet.wait(DELAY);
    assert_eq!(fleet.group.state(), State::PreparingRebalance);
    fleet.settle();
    assert_eq!(fleet.holdings(), "a: t1; b: t0");
}

#[test]
fn a_leader_that_knows_more_partitions_is_believed_until_the_site_knows_them() {
    let mut fleet = Fleet::new("roundrobin", &[("t", &[1, 2])]);
    let ahead = fleet.leaders_answer();
    fleet.group.site.put_topic("t", &[1]);
    fleet.reading.extend([("a".into(), vec!["t"]), ("b".into(), vec!["t"])]);
    fleet.gather();
    fleet.sync(&ahead);
    fleet.group.finish_jobs();
    assert_eq!(fleet.share("a").write(), ahead);
    fleet.wait(2 * DELAY);
    assert_eq!(fleet.group.state(), State::Stable);

    fleet.move_owners(&[1, 2]);
    fleet.wait(DELAY);
    assert_eq!(fleet.group.state(), State::PreparingRebalance);
}

#[test]
fn an_answer_that_cannot_be_read_is_passed_on() {
    let mut fleet = Fleet::new("range", &[SPREAD]).with(&["a"]);
    fleet.gather();
    fleet.sync(&"nonsense".into());
    fleet.group.finish_jobs();
    assert_eq!(fleet.group.assignment("a"), Ok("nonsense"));
}

#[test]
fn members_do_not_wait_long_behind_other_groups() {
    let mut fleet = Fleet::new("range", &[SPREAD]).with(&["a", "b"]);
    fleet.gather();
    fleet.sync(&fleet.leaders_answer());
    fleet.group.advance(5 * SECOND);
    assert!(fleet.has_the_leaders_answer());
    fleet.wait(DELAY);
    assert_eq!(fleet.group.state(), State::PreparingRebalance);

    fleet.gather();
    fleet.sync(&fleet.leaders_answer());
    let begun = fleet.group.jobs.pop_front().unwrap()();
    fleet.group.advance(6 * SECOND);
    fleet.group.run(begun);
    assert!(!fleet.has_the_leaders_answer(), "its own job is waited for");
}

#[test]
fn a_member_follows_its_router() {
    let mut fleet = Fleet::new("range", &[("t", &[1, 2])]).with(&["x", "y"]);
    assert_eq!(fleet.holdings(), "x: t0 t1; y:");
    let id = fleet.group.clients["y"].member_id.clone();
    for _ in 0..2 {
        fleet.group.run(|groups, step| groups.note_route(GROUP, &id, InstanceId(2), step.now));
        fleet.wait(DELAY / 2);
    }
    assert_eq!(fleet.group.state(), State::PreparingRebalance);
}

#[test]
fn residents_show_homes_and_local_partitions() {
    let mut fleet = Fleet::new("range", &[("t", &[1, 1, 1, 2])]).with(&["a", "x"]);
    fleet.group.restart();
    let (_, mut residents) = fleet.group.groups.residents(&fleet.group.site).next().unwrap();
    residents.sort_by_key(|it| it.client_id.clone());
    let shown: Vec<_> =
        residents.into_iter().map(|it| (it.home, it.partitions, it.local)).collect();
    assert_eq!(shown, [(Some(("a".into(), Clue::ClientRack)), 2, 2), (None, 2, 0)]);
}
