//! Subscriptions by regex.

use super::*;
use crate::group::consumer::check_pattern;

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
        let job = group.jobs.pop_front().unwrap();
        group.run(job());
    }
    assert!(group.waiting.is_empty());
}
