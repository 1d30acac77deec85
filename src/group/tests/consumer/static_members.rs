//! Members with instance ids. Here `a` and `a2` are two processes of the instance `one`.

use super::*;

fn with_a_static_member() -> Scenario {
    let mut group = Scenario::with_partitions(4);
    for name in ["a", "a2"] {
        group.client(name).instance_id = Some("one".into());
    }
    group.enter("a").unwrap();
    group.enter("b").unwrap();
    group.settle(&["a", "b"]);
    group
}

#[test]
fn a_restart_keeps_its_partitions_and_disturbs_nobody() {
    let mut group = with_a_static_member();
    let (epoch, kept) = (group.consumers().epoch, group.told("a"));
    group.quit("a", Epoch::AWAY);
    group.advance_obeying(&["b"], 10 * SECOND);
    group.fail_over();
    assert_eq!(group.enter("a2").unwrap().epoch, epoch);
    assert_eq!(group.told("a2"), kept);
    assert_eq!(group.consumer_ids(), ["a2", "b"]);
    assert_eq!(group.consumers().state, ConsumerState::Stable);
    assert_eq!(group.ask("a", |beat| beat.epoch = epoch), Err(FencedInstance));
    assert_eq!(group.ask("a", |beat| beat.epoch = Epoch::LEAVE), Err(FencedInstance));
}

#[test]
fn an_instance_id_is_unreleased_until_its_member_leaves_or_times_out() {
    let mut group = with_a_static_member();
    assert_eq!(group.enter("a2"), Err(UnreleasedInstance));
    assert!(group.enter("a").is_ok(), "its own member can join again");
    group.advance_obeying(&["b"], CONSUMER_SESSION);
    assert!(group.enter("a2").is_ok());
}

#[test]
fn partitions_wait_for_an_absent_member_only_until_its_session_ends() {
    let mut group = with_a_static_member();
    group.quit("a", Epoch::AWAY);
    group.advance_obeying(&["b"], CONSUMER_SESSION - SECOND);
    assert_eq!(group.told("b").len(), 2);
    group.advance(SECOND);
    group.settle(&["b"]);
    assert_eq!(group.told("b").len(), 4);
}

#[test]
fn what_it_was_revoking_is_free_once_it_stops() {
    let mut group = with_a_static_member();
    group.enter("c").unwrap();
    group.enter("d").unwrap();
    for name in ["a", "b", "b"] {
        group.obey(name).unwrap();
    }
    group.quit("a", Epoch::AWAY);
    for name in ["c", "d"] {
        group.obey(name).unwrap();
        assert_eq!(group.told(name).len(), 1);
    }
}

#[test]
fn a_restart_while_the_assignor_runs_gets_the_new_target() {
    let mut group = with_a_static_member();
    group.send("b", |beat| beat.epoch = Epoch::LEAVE);
    group.send("a", |beat| beat.epoch = Epoch::AWAY);
    group.send("a2", joining);
    group.settle(&["a2"]);
    assert_eq!(group.told("a2"), [0, 1, 2, 3]);
}

#[test]
fn a_restart_forgets_the_old_subscription() {
    let mut group = with_a_static_member();
    group.ask("a", |beat| beat.pattern = Some("oth.*".into())).unwrap();
    group.change_site(|site| _ = site.put_topic("other", &[1]));
    group.quit("a", Epoch::AWAY);
    group.enter("a2").unwrap();
    group.settle(&["a2", "b"]);
    assert_eq!(group.told_topics("a2"), ["read"]);
}

#[test]
fn an_operator_removes_it_by_its_instance_id() {
    let mut group = with_a_static_member();
    let claims = ["one", "two"].map(|id| Claim { member_id: "", instance_id: Some(id) });
    let outcomes = group.run(|groups, step| groups.leave(GROUP, &claims, step));
    assert_eq!(outcomes, Ok(vec![Ok(()), Err(UnknownMember)]));
    group.settle(&["b"]);
    assert_eq!(group.told("b").len(), 4);
}
