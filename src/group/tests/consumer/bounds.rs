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
    let by = |pattern: &str| {
        let pattern = Some(Name::from(pattern));
        move |beat: &mut Beat| (_, beat.pattern) = (joining(beat), pattern)
    };
    for name in (0..limits::GROUP_PATTERNS).map(|number| number.to_string()) {
        group.send(&name, by(&name));
    }
    assert_eq!(group.ask("late", by("new")), Err(GroupFull));
    assert!(group.ask("late", by("0")).is_ok());
    assert!(group.ask("1", by("new")).is_ok(), "it takes the place of its own");
}

#[test]
fn a_subscription_whose_partitions_do_not_fit_is_refused_but_topics_may_grow() {
    let mut group = Scenario::with_partitions(1);
    group.site.put_topic("large", &[1; 100]);
    let ballast = "t".repeat(limits::MEMBERSHIP_BYTES - 50 * limits::PARTITION_COST);
    group.enter_with("a", |beat| beat.topics = topics(&["read", &ballast])).unwrap();
    assert_eq!(group.enter_with("b", |beat| beat.topics = topics(&["large"])), Err(GroupFull));
    assert_eq!(group.consumer_ids(), ["a"]);
    group.change_site(|site| _ = site.put_topic("read", &[1; 100]));
    group.settle(&["a"]);
    assert_eq!(group.told("a").len(), 100);
}
