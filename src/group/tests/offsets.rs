//! Commits, deletion and expiry.

use super::*;

fn delete_offset(group: &mut Scenario, topic: &str) -> Result<(), GroupError> {
    group.run(|groups, step| groups.delete_offsets(GROUP, &[(topic, PartitionIndex(0))], step))?[0]
}

/// A stable group whose one member, `a`, needs few heartbeats.
fn long_lived(adjust: impl FnOnce(&mut Join)) -> Scenario {
    let mut group = Scenario::new();
    group.groups.settings.max_session_timeout = 3 * RETENTION;
    group.join_with("a", |join| {
        join.session_timeout = Some(3 * RETENTION);
        adjust(join);
    });
    group.sync("a");
    group
}

#[test]
fn members_commit_until_the_next_generation_starts() {
    let mut group = Scenario::with_members(&["a"]);
    group.join("b");
    assert_eq!(group.commit("a", "read", 1), Ok(()));
    group.join("a");
    assert_eq!(group.commit("a", "read", 2), Err(RebalanceInProgress));
    group.restart();
    assert_eq!(group.offset("read"), Some(1));
}

#[test]
fn an_outsider_commits_only_while_there_are_no_members() {
    let mut group = Scenario::new();
    assert_eq!(group.commit("tool", "read", 1), Ok(()));
    let mut group = group.gather(&["a"]);
    assert_eq!(group.commit("tool", "read", 2), Err(UnknownMember));
    group.leave("a").unwrap();
    assert_eq!(group.commit("tool", "read", 3), Ok(()));
    assert_eq!(group.offset("read"), Some(3));
}

#[test]
fn a_commit_counts_as_a_heartbeat() {
    let mut group = Scenario::with_members(&["a"]);
    for offset in 0..5 {
        group.advance(SESSION - SECOND);
        assert_eq!(group.commit("a", "read", offset), Ok(()));
    }
}

#[test]
fn long_metadata_fails_its_partition_alone() {
    let (longest, too_long) = ("é".repeat(4096), "x".repeat(4097));
    let partitions = vec![
        PartitionCommit { metadata: &longest, ..partition_commit("one", 0, 1) },
        PartitionCommit { metadata: &too_long, ..partition_commit("two", 0, 2) },
    ];
    let mut group = Scenario::new();
    let outcomes = group.commit_all("tool", partitions, None);
    assert_eq!(outcomes, Ok(vec![Ok(()), Err(OffsetMetadataTooLarge)]));
    group.restart();
    assert_eq!((group.offset("one"), group.offset("two")), (Some(1), None));
}

#[test]
fn offsets_are_kept_for_the_retention_after_the_last_member_has_left() {
    let mut group = long_lived(|_| {});
    group.commit("a", "read", 1).unwrap();
    group.advance(2 * RETENTION);
    group.leave("a").unwrap();
    group.advance(RETENTION - DAY);
    group.restart();
    group.advance(DAY - SECOND);
    assert_eq!(group.offset("read"), Some(1));
    group.advance(SECOND);
    assert!(!group.exists());
    assert_eq!(group.groups.next_deadline(), None);
}

#[test]
fn offsets_of_a_topic_that_no_member_reads_expire() {
    let mut group = long_lived(|_| {});
    group.commit("a", "read", 1).unwrap();
    group.commit("a", "abandoned", 2).unwrap();
    group.advance(RETENTION);
    assert_eq!((group.offset("read"), group.offset("abandoned")), (Some(1), None));
}

#[test]
fn offsets_are_safe_while_subscriptions_cannot_be_read() {
    let mut connect = long_lived(|join| join.protocol_type = "connect".into());
    let mut garbled = long_lived(|join| join.offers[0].metadata = Bytes::from(vec![0x7f; 9]));
    for group in [&mut connect, &mut garbled] {
        group.commit("a", "other", 1).unwrap();
        group.advance(2 * RETENTION);
        assert_eq!(group.offset("other"), Some(1));
    }
    assert_eq!(delete_offset(&mut connect, "other"), Err(GroupNotEmpty));
    assert_eq!(delete_offset(&mut garbled, "other"), Err(SubscribedToTopic));
}

#[test]
fn without_members_each_offset_expires_by_its_own_age() {
    let mut group = Scenario::with_members(&["a"]);
    group.commit("a", "old", 1).unwrap();
    group.leave("a").unwrap();
    group.advance(DAY);
    group.commit("tool", "new", 2).unwrap();
    group.commit_all("tool", vec![partition_commit("brief", 0, 3)], Some(DAY)).unwrap();
    group.commit_all("tool", vec![partition_commit("kept", 0, 4)], Some(Duration::MAX)).unwrap();
    group.restart();
    group.advance(DAY);
    assert_eq!((group.offset("brief"), group.offset("old")), (None, Some(1)));
    group.advance(RETENTION - 2 * DAY);
    assert_eq!((group.offset("old"), group.offset("new")), (None, Some(2)));
    group.advance(100 * DAY);
    assert_eq!((group.offset("new"), group.offset("kept")), (None, Some(4)));
}

#[test]
fn an_idle_group_sleeps_until_an_offset_is_due() {
    let mut group = Scenario::new();
    let due = group.now.instant + RETENTION;
    group.commit("tool", "read", 1).unwrap();
    group.advance(600 * SECOND);
    assert_eq!(group.groups.next_deadline(), Some(due));
}

#[test]
fn a_group_that_no_one_completed_a_join_to_is_forgotten() {
    let mut group = Scenario::new();
    group.join_with("a", |join| {
        join.takes_id_first = true;
        join.session_timeout = Some(1800 * SECOND);
    });
    group.advance(1799 * SECOND);
    assert!(group.exists());
    group.advance(601 * SECOND);
    assert!(!group.exists());
}

#[test]
fn only_offsets_that_no_member_reads_can_be_deleted() {
    assert_eq!(delete_offset(&mut Scenario::new(), "read"), Err(GroupNotFound));
    let mut group = Scenario::with_members(&["a"]);
    group.commit("a", "read", 1).unwrap();
    group.commit("a", "other", 2).unwrap();
    assert_eq!(delete_offset(&mut group, "read"), Err(SubscribedToTopic));
    assert_eq!(delete_offset(&mut group, "other"), Ok(()));
    group.restart();
    assert_eq!((group.offset("read"), group.offset("other")), (Some(1), None));
}

#[test]
fn offsets_go_with_their_topic_but_not_with_its_namesake() {
    let mut group = Scenario::new();
    let successor = TopicId::random();
    group.commit("tool", "deleted", 1).unwrap();
    group.commit("tool", "reused", 2).unwrap();
    let again = PartitionCommit { topic_id: successor, ..partition_commit("reused", 1, 3) };
    group.commit_all("tool", vec![again], None).unwrap();
    group.restart();
    group.run(|groups, step| groups.forget_deleted_topics(|id| id == successor, step));
    group.restart();
    let left: Vec<_> = group.groups.offsets(GROUP).map(|(.., kept)| kept.offset).collect();
    assert_eq!(left, [Offset(3)]);
}
