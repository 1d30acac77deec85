//! Subscriptions by regex.

use super::*;
use crate::group::consumer::check_pattern;
use crate::security::Principal;
use crate::security::acl::{Acl, Operation, Pattern, Permission, Resource, Subject};

/// Among the largest. It matches the names that begin with `in`.
const COSTLY: &str = "in.*|(x{50}){50}";

fn matching(pattern: &str, names: &[&str]) -> Scenario {
    let mut group = Scenario::with_partitions(1);
    names.iter().for_each(|name| _ = group.site.put_topic(name, &[1]));
    group
        .enter_with("a", |beat| (beat.topics, beat.pattern) = (None, Some(pattern.into())))
        .unwrap();
    group
}

#[test]
fn a_regex_matches_whole_names_in_re2s_syntax() {
    let names = ["a.b", "a-b", "aab", "xa.b", "A.B"];
    for (pattern, expected) in [
        ("a.b", &["a-b", "a.b", "aab"][..]),
        ("a|aab", &["aab"]),
        (r"^a\.b$", &["a.b"]),
        (r"(?i)a\.b", &["A.B", "a.b"]),
        (r".?\Qa.\Eb", &["a.b", "xa.b"]),
        (r"\Qa.b", &["a.b"]),
        (r"a[\d-.]b", &["a-b", "a.b"]),
        (r"\w{1,200}", &["aab", "read"]),
        ("[[:upper:].]+", &["A.B"]),
    ] {
        assert_eq!(check_pattern(pattern), Ok(()));
        assert_eq!(matching(pattern, &names).told_topics("a"), expected, "{pattern}");
    }
}

#[test]
fn a_regex_that_is_wrong_or_too_costly_is_refused() {
    let (long, deep) = ("a".repeat(limits::NAME_BYTES + 1), "(".repeat(9000) + &")".repeat(9000));
    for pattern in ["(", "a)|(b", "(?=a)", r"(a)\1", "\\", "((a{999}){999}){999}", &long, &deep] {
        assert!(check_pattern(pattern).is_err(), "{pattern}");
    }
}

#[test]
fn matches_follow_topics_and_outlast_the_coordinator() {
    let mut group = matching("in.*", &["in1"]);
    group.change_site(|site| _ = site.put_topic("in0", &[1]));
    group.settle(&["a"]);
    assert_eq!(group.told_topics("a"), ["in0", "in1"]);

    let before = group.consumers();
    group.fail_over();
    group.change_site(|site| _ = site.put_topic("out", &[1]));
    group.settle(&["a"]);
    assert_eq!(group.consumers(), before);

    group.change_site(|site| site.remove_topic("in1"));
    group.settle(&["a"]);
    assert_eq!(group.clients["a"].told.len(), 1);
    group.ask("a", |beat| beat.pattern = Some("".into())).unwrap();
    group.settle(&["a"]);
    assert!(group.told("a").is_empty());
}

#[test]
fn a_regex_adds_to_the_named_topics() {
    let mut group = matching("in.*", &["in1"]);
    group.ask("a", |beat| beat.topics = topics(&["read", "in1"])).unwrap();
    assert_eq!(group.told_topics("a"), ["in1", "read"]);
}

#[test]
fn nothing_is_matched_again_until_a_topic_comes_or_goes() {
    let mut group = matching("in.*", &["in1"]);
    group.change_site(|site| site.add_instance("b"));
    group.send("a", |beat| beat.pattern = Some("in.*".into()));
    assert!(group.jobs.is_empty());
}

#[test]
fn a_regex_that_comes_while_others_are_matched_is_in_its_members_first_answer() {
    let mut group = matching("in.*", &["in1", "out"]);
    group.change_site(|site| _ = site.put_topic("new", &[1]));
    group.enter_with("b", |beat| (beat.topics, beat.pattern) = (None, Some("o.*".into()))).unwrap();
    assert_eq!(group.told_topics("b"), ["out"]);
}

#[test]
fn topics_that_keep_coming_do_not_hold_up_a_member() {
    let mut group = matching("in.*", &["in1"]);
    group.send("b", joining);
    group.send("c", joining);
    for number in 0..3 {
        group.change_site(|site| _ = site.put_topic(&format!("in-{number}"), &[1]));
        group.finish_job();
    }
    assert!(group.waiting.is_empty());
}

#[test]
fn a_topic_that_goes_during_the_matching_and_is_back_during_the_round_is_assigned() {
    let mut group = matching("in.*", &["in1"]);
    group.change_site(|site| _ = site.put_topic("out", &[1]));
    group.change_site(|site| site.remove_topic("in1"));
    group.finish_job();
    group.change_site(|site| _ = site.put_topic("in1", &[1]));
    group.settle(&["a"]);
    assert_eq!(group.told_topics("a"), ["in1"]);
}

#[test]
fn a_regex_that_misses_the_round_of_its_epoch_gets_its_share_of_topics_that_others_read() {
    let mut group = matching("in.*", &["in1", "in2"]);
    group.change_site(|site| _ = site.put_topic("new", &[1]));
    group.enter_with("b", by_pattern("i.*")).unwrap();
    group.settle(&["a", "b"]);
    assert_eq!(group.told("b").len(), 1);
}

/// `a` reads `read` by name, and there are 40 long names that begin with `in`.
fn with_long_names() -> Scenario {
    let mut group = Scenario::with_consumers(&["a"], 2);
    (0..40).for_each(|number| _ = group.site.put_topic(&format!("in{number:0240}"), &[1]));
    group
}

#[test]
fn a_costly_regex_is_matched_in_slices_and_holds_up_no_other_member() {
    let mut group = with_long_names();
    group.send("costly", by_pattern(COSTLY));
    group.send("cheap", by_pattern("read"));
    while group.is_waiting("cheap") {
        group.finish_job();
    }
    assert!(group.is_waiting("costly"));
    group.settle(&["a", "cheap", "costly"]);
    assert_eq!(["a", "cheap", "costly"].map(|name| group.told(name).len()), [1, 1, 40]);
}

#[test]
fn slices_come_to_an_end_though_topics_keep_coming() {
    let mut group = with_long_names();
    group.send("b", by_pattern(COSTLY));
    for number in 0..12 {
        group.change_site(|site| _ = site.put_topic(&format!("in-{number}"), &[1]));
        group.finish_job();
    }
    assert!(group.waiting.is_empty());
    group.settle(&["a", "b"]);
    assert_eq!(group.told("b").len(), 52);
}

#[test]
fn a_member_keeps_its_partitions_while_a_new_coordinator_matches_its_regex() {
    let mut group = with_long_names();
    group.enter_with("b", by_pattern(COSTLY)).unwrap();
    group.settle(&["a", "b"]);
    let before = group.consumers();
    group.fail_over();
    group.finish_jobs();
    assert_eq!(group.consumers(), before);
}

fn let_read(site: &mut Image, user: &str, topic: &str) {
    site.put_acl(Acl {
        resource: Resource::Topic,
        name: topic.into(),
        pattern: Pattern::Literal,
        principal: format!("User:{user}").into(),
        host: "*".into(),
        operation: Operation::Read,
        permission: Permission::Allow,
    });
}

#[test]
fn a_job_narrows_matches_to_each_members_rights_and_again_only_when_those_change() {
    let mut group = Scenario::with_consumers(&["a"], 1);
    for (name, topic) in [("b", "in1"), ("c", "in2")] {
        group.site.put_topic(topic, &[1]);
        let_read(&mut group.site, name, topic);
        let subject = Subject { principal: Principal::user(name), host: [127, 0, 0, 1].into() };
        let join = |beat: &mut Beat| (_, beat.subject) = (by_pattern("in.*")(beat), Some(subject));
        group.enter_with(name, join).unwrap();
        assert_eq!(group.told_topics(name), [topic]);
    }
    let subject = group.consumers().members[1].member.subject.clone();
    let as_before = |beat: &mut Beat| beat.subject = subject;
    group.change_site(|site| _ = site.put_topic("in3", &[1]));
    group.finish_jobs();

    group.send("a", |beat| beat.epoch = Epoch::LEAVE);
    group.finish_job();
    assert!(group.jobs.is_empty(), "the round needs no matching");

    group.change_site(|site| let_read(site, "b", "in3"));
    group.finish_job();
    assert_eq!(group.jobs.len(), 1, "the round follows the matching");
    group.finish_jobs();
    group.ask("b", as_before).unwrap();
    assert_eq!(group.told_topics("b"), ["in1", "in3"]);
}
