//! Offsets in a group of the consumer protocol, and the end of such a group.

use super::*;

impl Scenario {
    fn commit_as(&mut self, member_id: &str, epoch: i32, topic: &str) -> Result<(), GroupError> {
        let commit = Commit {
            claim: Claim { member_id, instance_id: None },
            generation: (epoch >= 0).then_some(Generation(epoch)),
            knows_member_epochs: true,
            retention: None,
            partitions: vec![partition_commit(topic, 0, 7)],
        };
        self.run(|groups, step| groups.commit(GROUP, &commit, step))?[0]
    }

    fn delete_offset(&mut self, topic: &str) -> Result<(), GroupError> {
        self.run(|groups, step| groups.delete_offsets(GROUP, &[(topic, PartitionIndex(0))], step))?
            [0]
    }
}

#[test]
fn offsets_are_committed_and_fetched_in_the_members_own_epoch() {
    let mut group = Scenario::with_consumers(&["a"], 2);
    group.enter("b").unwrap();
    group.obey("a").unwrap();
    for (member, epoch, outcome) in [
        ("a", 1, Ok(())),
        ("a", 2, Err(StaleMemberEpoch)),
        ("b", 2, Ok(())),
        ("b", -1, Err(StaleMemberEpoch)),
        ("c", 2, Err(UnknownMember)),
    ] {
        assert_eq!(group.commit_as(member, epoch, "read"), outcome);
        let epoch = (epoch >= 0).then_some(Generation(epoch));
        assert_eq!(group.groups.admit_fetch(GROUP, Some(member), epoch), outcome);
    }
    assert_eq!(group.groups.admit_fetch(GROUP, None, None), Ok(()));
    assert_eq!(group.commit_as("", -1, "read"), Err(UnknownMember));
}

#[test]
fn offsets_of_subscribed_topics_cannot_be_deleted_even_before_a_regex_is_matched() {
    let mut group = Scenario::with_consumers(&["a"], 1);
    group.change_site(|site| _ = site.put_topic("matched", &[1]));
    group.send("a", |beat| beat.pattern = Some("m.*".into()));
    assert_eq!(group.delete_offset("matched"), Err(SubscribedToTopic));
    group.finish_jobs();
    for topic in ["read", "matched"] {
        assert_eq!(group.delete_offset(topic), Err(SubscribedToTopic));
    }
    assert_eq!(group.delete_offset("other"), Ok(()));
}

#[test]
fn offsets_expire_once_nobody_has_read_their_topic_for_the_retention() {
    let mut group = Scenario::with_consumers(&["a"], 1);
    group.groups.settings.offset_retention = 100 * SECOND;
    for topic in ["read", "other"] {
        group.commit_as("a", 1, topic).unwrap();
    }
    group.advance_obeying(&["a"], 300 * SECOND);
    assert_eq!((group.offset("read"), group.offset("other")), (Some(7), None));
    group.quit("a", Epoch::LEAVE);
    group.advance(99 * SECOND);
    assert_eq!(group.offset("read"), Some(7));
    group.advance(101 * SECOND);
    assert!(group.groups.list().next().is_none() && group.replayed().list().next().is_none());
}

#[test]
fn only_an_empty_group_is_deleted_and_no_record_of_it_remains() {
    let mut group = Scenario::with_consumers(&["a"], 1);
    group.commit_as("a", 1, "read").unwrap();
    assert_eq!(group.run(|groups, step| groups.delete(GROUP, step)), Err(GroupNotEmpty));
    group.quit("a", Epoch::LEAVE);
    let listed = group.groups.list().next().unwrap();
    assert_eq!(listed.status, Status::Consumer(ConsumerState::Empty));
    assert_eq!(group.run(|groups, step| groups.delete(GROUP, step)), Ok(()));
    let last: HashMap<_, _> = group.log.iter().map(|it| (it.key(), it.value())).collect();
    assert!(last.values().all(Option::is_none) && group.groups.list().next().is_none());
}

#[test]
fn the_job_of_a_deleted_group_does_not_touch_its_successor() {
    let mut group = Scenario::with_partitions(2);
    group.send("a", joining);
    let sequel = group.jobs.pop_front().unwrap()();
    group.send("a", |beat| beat.epoch = Epoch::LEAVE);
    group.run(|groups, step| groups.delete(GROUP, step)).unwrap();
    group.send("b", joining);
    group.run(sequel);
    assert_eq!(group.consumers().target_epoch, Epoch(0));
    group.finish_jobs();
    assert_eq!(group.told("b"), [0, 1]);
}
