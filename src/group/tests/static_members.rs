//! Static membership (KIP-345, KIP-814).

use super::*;

/// Starts a new process under an instance id.
fn start(group: &mut Scenario, name: &str, instance_id: &str, adjust: impl FnOnce(&mut Join)) {
    group.client(name).instance_id = Some(instance_id.into());
    group.join_with(name, adjust);
}

#[test]
fn a_restarted_member_resumes_its_assignment_and_fences_the_old_process() {
    let mut group = Scenario::with_static_members(&["a", "b"]);
    start(&mut group, "b2", "b", |join| join.takes_id_first = true);
    group.restart();
    group.sync("b2");
    assert_eq!(group.assignment("b2"), Ok("b"));
    assert_eq!((group.heartbeat("a"), group.heartbeat("b2")), (Ok(()), Ok(())));
    assert_eq!(group.heartbeat("b"), Err(FencedInstance));
    assert_eq!(group.commit("b", "read", 1), Err(FencedInstance));
    assert_eq!(group.leave("b"), Err(FencedInstance));
}

#[test]
fn a_restarted_leader_is_told_to_skip_assigning() {
    let mut group = Scenario::with_static_members(&["a", "b"]);
    start(&mut group, "a2", "a", |_| {});
    let joined = group.joined("a2");
    assert!(joined.skip_assignment);
    assert_eq!((joined.leader.as_ref(), joined.members.len()), (Some(&joined.member_id), 2));
}

#[test]
fn an_older_restarted_leader_is_not_told_that_it_leads() {
    let mut group = Scenario::with_static_members(&["a", "b"]);
    start(&mut group, "a2", "a", |join| join.can_skip_assignment = false);
    assert_eq!(group.joined("a2").leader.as_ref(), Some(&group.clients["a"].member_id));
    assert!(group.joined("a2").members.is_empty());
}

#[test]
fn a_restart_that_changes_the_protocol_rebalances() {
    let mut group = Scenario::with_static_members(&["a"]);
    start(&mut group, "a2", "a", |join| join.offers = offers(&["sticky", "range"]));
    assert_eq!(group.joined("a2").generation, Generation(2));
    assert_eq!(group.joined("a2").protocol.as_deref(), Some("sticky"));
}

#[test]
fn a_waiting_join_of_the_old_process_is_fenced() {
    let mut group = Scenario::with_static_members(&["a", "b"]);
    group.join("a");
    start(&mut group, "a2", "a", |_| {});
    assert_eq!(group.join_error("a"), Some(FencedInstance));
    group.join("b");
    assert_eq!(group.joined("a2").members.len(), 2);
}

#[test]
fn an_absent_member_keeps_its_place_through_a_rebalance_but_does_not_lead() {
    let mut group = Scenario::with_static_members(&["a", "b"]);
    group.join("c");
    group.join("b");
    group.advance_with(&["a"], REBALANCE);
    assert_eq!(group.joined("b").members.len(), 3);
}

#[test]
fn a_rebalance_that_no_one_joins_waits_for_sessions_to_end() {
    let mut group = Scenario::with_static_members(&["a", "b"]);
    group.leave("b").unwrap();
    group.advance_with(&["a"], 2 * REBALANCE);
    assert_eq!(group.state(), State::PreparingRebalance);
    group.advance(SESSION);
    assert_eq!(group.state(), State::Empty);
}

#[test]
fn an_operator_removes_a_member_by_its_instance_id() {
    let mut group = Scenario::with_static_members(&["a", "b"]);
    let claims = ["b", "z"].map(|id| Claim { member_id: "", instance_id: Some(id) });
    let outcomes = group.run(|groups, step| groups.leave(GROUP, &claims, step));
    assert_eq!(outcomes, Ok(vec![Ok(()), Err(UnknownMember)]));
    assert_eq!(group.heartbeat("a"), Err(RebalanceInProgress));
}
