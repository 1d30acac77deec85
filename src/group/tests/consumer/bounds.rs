//! What happens at each limit.

use super::*;

#[test]
fn a_full_group_refuses_new_members_and_serves_its_own() {
    let mut group = Scenario::with_partitions(1);
    (0..limits::GROUP_MEMBERS).for_each(|number| group.send(&number.to_string(), joining));
    assert_eq!(group.enter("late"), Err(GroupFull));
    assert!(group.waiting.is_empty() && group.enter("0").is_ok());
}

#[test]
fn a_join_that_is_too_large_leaves_nothing() {
    let mut group = Scenario::with_partitions(1);
    let huge = "t".repeat(limits::MEMBERSHIP_BYTES);
    assert_eq!(group.enter_with("a", |beat| beat.topics = topics(&[&huge])), Err(GroupFull));
    assert_eq!(group.enter(&huge[..=limits::NAME_BYTES]), Err(NameTooLong));
    assert!(group.log.is_empty() && group.groups.list().next().is_none());
    group.enter("a").unwrap();
    assert_eq!(group.ask("a", |beat| beat.topics = topics(&[&huge])), Err(GroupFull));
    group.settle(&["a"]);
}

#[test]
fn a_group_has_room_for_only_so_many_regexes() {
    let mut group = Scenario::with_partitions(1);
    for name in (0..limits::GROUP_PATTERNS).map(|number| number.to_string()) {
        group.send(&name, by_pattern(&name));
    }
    assert_eq!(group.ask("late", by_pattern("new")), Err(GroupFull));
    assert!(group.ask("late", by_pattern("0")).is_ok());
    assert!(group.ask("1", by_pattern("new")).is_ok(), "it takes the place of its own");
}

#[test]
fn a_subscription_whose_partitions_do_not_fit_is_refused_but_topics_may_grow() {
    let mut group = nearly_full();
    assert_eq!(group.enter_with("b", |beat| beat.topics = topics(&["large"])), Err(GroupFull));
    assert_eq!(group.consumer_ids(), ["a"]);
    group.change_site(|site| _ = site.put_topic("read", &[1; 100]));
    group.settle(&["a"]);
    assert_eq!(group.told("a").len(), 100);
}

/// `a` reads `read`, and leaves room for a few members. `large` does not fit.
fn nearly_full() -> Scenario {
    let mut group = Scenario::with_partitions(1);
    group.site.put_topic("large", &[1; 100]);
    let ballast = "t".repeat(limits::MEMBERSHIP_BYTES - 50 * limits::PARTITION_COST);
    group.enter_with("a", |beat| beat.topics = topics(&["read", &ballast])).unwrap();
    group
}

#[test]
fn only_the_members_that_add_topics_are_refused() {
    let mut group = nearly_full();
    group.site.put_topic("own", &[1]);
    group.enter_with("old", |beat| beat.topics = topics(&["read", "own"])).unwrap();
    // The round that these changes wait for has the topic's growth to fit in too.
    group.send("first", joining);
    group.send("old", |beat| beat.topics = topics(&["own"]));
    group.send("same", joining);
    group.send("greedy", |beat| (_, beat.topics) = (joining(beat), topics(&["large"])));
    group.change_site(|site| _ = site.put_topic("read", &[1; 100]));
    group.finish_jobs();
    assert_eq!(group.client("greedy").beat.take(), Some(Err(GroupFull)));
    assert_eq!(group.consumer_ids(), ["a", "first", "old", "same"]);
}

#[test]
fn a_regex_is_refused_only_if_it_matches_more_than_its_members_last() {
    let mut group = nearly_full();
    group.enter_with("old", by_pattern("in.*")).unwrap();
    group.enter_with("greedy", by_pattern("in.+")).unwrap();
    group.change_site(|site| (0..100).for_each(|n| _ = site.put_topic(&format!("in{n}"), &[1])));
    group.settle(&["a", "old", "greedy"]);

    group.send("a", |beat| beat.assignor = Some(Assignor::Uniform));
    group.send("old", |beat| beat.pattern = Some("in..".into()));
    group.send("greedy", |beat| beat.pattern = Some(".+".into()));
    group.change_site(|site| (0..20).for_each(|n| _ = site.put_topic(&format!("x{n}"), &[1])));
    group.finish_jobs();
    assert_eq!(group.client("greedy").beat.take(), Some(Err(GroupFull)));
    assert_eq!(group.consumer_ids(), ["a", "old"]);
}
