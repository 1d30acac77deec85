//! Members come, go and change, and partitions follow without ever having two readers.

use super::*;

#[test]
fn a_lone_member_is_told_everything_in_its_first_answer() {
    let mut group = Scenario::with_partitions(3);
    group.send("a", joining);
    assert!(group.is_waiting("a"));
    assert_eq!(group.consumers().state, ConsumerState::Assigning);
    group.finish_jobs();
    assert_eq!((group.clients["a"].generation, group.told("a")), (1, vec![0, 1, 2]));
    assert_eq!(group.consumers().state, ConsumerState::Stable);

    let records = group.log.len();
    let answer = group.obey("a").unwrap();
    assert_eq!((answer.assignment, answer.interval), (None, 5 * SECOND));
    assert_eq!(group.log.len(), records, "a steady heartbeat writes nothing");
}

#[test]
fn a_partition_moves_only_once_its_holder_has_given_it_up() {
    let mut group = Scenario::with_consumers(&["a"], 4);
    let waiting = group.enter("b").unwrap();
    assert_eq!((waiting.epoch, waiting.interval), (Epoch(2), SECOND));
    assert!(group.told("b").is_empty());

    assert_eq!(group.obey("a").unwrap().epoch, Epoch(1));
    assert_eq!(group.told("a").len(), 2);
    let all = group.partitions(&[0, 1, 2, 3]);
    assert_eq!(group.ask("a", |beat| beat.owned = Some(all)).unwrap().epoch, Epoch(1));
    assert_eq!(group.ask("a", |_| {}).unwrap().epoch, Epoch(1));
    assert_eq!(group.obey("b").unwrap().assignment, None);
    assert_eq!(group.consumers().state, ConsumerState::Reconciling);

    assert_eq!(group.obey("a").unwrap().epoch, Epoch(2));
    assert_eq!(group.obey("b").unwrap().interval, 5 * SECOND);
    let mut told = [group.told("a"), group.told("b")].concat();
    told.sort_unstable();
    assert_eq!(told, [0, 1, 2, 3]);
}

#[test]
fn a_member_that_missed_an_answer_is_not_fenced() {
    let mut group = Scenario::with_consumers(&["a", "b"], 4);
    let (epoch, owned) = (Epoch(group.clients["a"].generation), group.clients["a"].told.clone());
    group.quit("b", Epoch::LEAVE);
    group.obey("a").unwrap();
    let again = group.ask("a", |beat| {
        joining(beat);
        (beat.epoch, beat.owned) = (epoch, Some(owned));
    });
    assert_eq!(again.unwrap().assignment, Some(group.partitions(&[0, 1, 2, 3])));
}

#[test]
fn an_assignment_is_repeated_until_its_member_owns_it() {
    let mut group = Scenario::with_consumers(&["a"], 2);
    group.enter("b").unwrap();
    let lost = group.ask("a", |_| {}).unwrap().assignment;
    assert!(lost.is_some());
    assert_eq!(group.ask("a", |_| {}).unwrap().assignment, lost);
    group.fail_over();
    assert_eq!(group.ask("a", |_| {}).unwrap().assignment, lost);
    group.obey("a").unwrap();
    assert_eq!(group.ask("a", |_| {}).unwrap().assignment, None);
}

#[test]
fn a_member_out_of_step_is_fenced_and_can_join_again_under_its_id() {
    let mut group = Scenario::with_consumers(&["a", "b"], 4);
    let (all, mine) = (group.partitions(&[0, 1, 2, 3]), group.told("a"));
    for (epoch, owned) in [(3, None), (1, None), (1, Some(all))] {
        let answer = group.ask("a", |beat| (beat.epoch, beat.owned) = (Epoch(epoch), owned));
        assert_eq!(answer, Err(FencedMemberEpoch));
    }
    assert_eq!(group.enter("a").unwrap().epoch, Epoch(2));
    assert_eq!(group.told("a"), mine);
}

#[test]
fn only_a_join_makes_a_group_or_a_member() {
    let mut group = Scenario::with_partitions(1);
    assert_eq!(group.ask("a", |beat| beat.epoch = Epoch(1)), Err(GroupNotFound));
    assert!(group.log.is_empty());
    group.enter("a").unwrap();
    assert_eq!(group.ask("b", |beat| beat.epoch = Epoch(1)), Err(UnknownMember));
    assert_eq!(group.ask("b", |beat| beat.epoch = Epoch::LEAVE), Err(UnknownMember));
}

#[test]
fn a_silent_member_loses_its_partitions_when_its_session_ends() {
    let mut group = Scenario::with_consumers(&["a", "b"], 4);
    group.advance_obeying(&["a"], CONSUMER_SESSION - SECOND);
    assert_eq!(group.told("a").len(), 2);
    group.advance(SECOND);
    group.settle(&["a"]);
    assert_eq!(group.told("a"), [0, 1, 2, 3]);
    assert_eq!(group.obey("b"), Err(UnknownMember));
}

#[test]
fn a_member_that_will_not_revoke_goes_after_its_rebalance_timeout() {
    let mut group = Scenario::with_consumers(&["a"], 2);
    group.enter("b").unwrap();
    for _ in 0..REBALANCE.as_secs() {
        group.ask("a", |_| {}).unwrap();
        assert!(group.told("b").is_empty());
        group.advance_obeying(&["b"], SECOND);
    }
    assert_eq!(group.consumer_ids(), ["b"]);
    group.settle(&["b"]);
    assert_eq!(group.told("b"), [0, 1]);
}

#[test]
fn a_member_that_has_revoked_is_not_timed() {
    let mut group = Scenario::with_consumers(&["a", "b"], 2);
    group.advance_obeying(&["a", "b"], 2 * REBALANCE);
    assert_eq!(group.consumer_ids(), ["a", "b"]);
}

#[test]
fn members_are_served_while_others_keep_arriving() {
    let mut group = Scenario::with_partitions(100);
    for number in 0..20_u32 {
        group.send(&number.to_string(), joining);
        if number > 0 {
            // The job that began before this member came.
            assert_eq!(group.jobs.len(), 1);
            let job = group.jobs.pop_front().unwrap();
            group.run(job());
            assert!(!group.is_waiting(&(number - 1).to_string()));
            assert!(group.is_waiting(&number.to_string()));
        }
    }
    assert_eq!(group.told("0").len(), 100);
}

#[test]
fn a_waiting_heartbeat_is_answered_when_its_member_repeats_it_or_leaves() {
    let mut group = Scenario::with_partitions(1);
    group.send("lost", |beat| {
        joining(beat);
        beat.member_id = "a".into();
    });
    group.send("a", joining);
    assert_eq!(group.client("lost").beat.take(), Some(Err(FencedMemberEpoch)));
    group.send("leave", |beat| (beat.member_id, beat.epoch) = ("a".into(), Epoch::LEAVE));
    assert_eq!(group.client("a").beat.take(), Some(Err(UnknownMember)));
    group.finish_jobs();
    assert_eq!(group.consumers().state, ConsumerState::Empty);
}

#[test]
fn the_target_follows_subscriptions_and_topics() {
    let mut group = Scenario::with_consumers(&["a"], 1);
    group.ask("a", |beat| beat.topics = topics(&["read", "later"])).unwrap();
    group.change_site(|site| _ = site.put_topic("later", &[1]));
    group.settle(&["a"]);
    assert_eq!(group.told_topics("a"), ["later", "read"]);

    group.change_site(|site| site.remove_topic("later"));
    group.change_site(|site| _ = site.put_topic("read", &[1, 1]));
    group.settle(&["a"]);
    assert_eq!(group.clients["a"].told, group.partitions(&[0, 1]));

    group.change_site(|site| {
        site.remove_topic("read");
        site.put_topic("read", &[1, 1]);
    });
    group.settle(&["a"]);
    assert_eq!(group.clients["a"].told, group.partitions(&[0, 1]), "they have the new id");

    let epoch = group.consumers().epoch;
    group.change_site(|site| _ = site.put_topic("unread", &[1]));
    assert!(group.jobs.is_empty() && group.consumers().epoch == epoch);
}

#[test]
fn the_assignor_is_the_one_that_most_members_ask_for() {
    let mut group = Scenario::with_consumers(&["a"], 6);
    assert_eq!(group.consumers().assignor, Assignor::LocalSticky);
    group.enter_with("b", |beat| beat.assignor = Some(Assignor::Uniform)).unwrap();
    group.enter_with("c", |beat| beat.assignor = Some(Assignor::Range)).unwrap();
    assert_eq!(group.consumers().assignor, Assignor::Uniform);
    group.ask("a", |beat| beat.assignor = Some(Assignor::Range)).unwrap();
    group.settle(&["a", "b", "c"]);
    assert_eq!(["a", "b", "c"].map(|name| group.told(name)), [[0, 1], [2, 3], [4, 5]]);
}

#[test]
fn a_new_coordinator_carries_on_in_the_middle_of_a_rebalance() {
    let mut group = Scenario::with_consumers(&["a"], 2);
    group.enter("b").unwrap();
    group.obey("a").unwrap();
    let before = group.consumers();
    group.advance(CONSUMER_SESSION - SECOND);
    group.fail_over();
    group.finish_jobs();
    group.advance(CONSUMER_SESSION - SECOND);
    assert_eq!(group.consumers(), before);
    assert_eq!(group.obey("b").unwrap().assignment, None);
    group.settle(&["a", "b"]);
    assert_eq!(group.told("b").len(), 1);
}

#[test]
fn a_new_coordinator_notices_what_changed_without_one() {
    let mut group = Scenario::with_consumers(&["a"], 1);
    group.site.put_topic("read", &[1, 1]);
    group.fail_over();
    group.settle(&["a"]);
    assert_eq!(group.told("a"), [0, 1]);
}
