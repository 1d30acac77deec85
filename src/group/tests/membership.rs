//! Rebalances and timeouts.

use super::*;

#[test]
fn a_newcomer_waits_until_the_others_have_joined_again() {
    let mut group = Scenario::with_members(&["a"]);
    group.join("b");
    assert!(group.is_waiting("b"));
    assert_eq!(group.heartbeat("a"), Err(RebalanceInProgress));

    group.join("a");
    assert_eq!(group.joined("b").generation, Generation(2));
    assert_eq!(group.joined("b").leader, Some(group.joined("a").member_id.clone()));
    assert_eq!((group.joined("a").members.len(), group.joined("b").members.len()), (2, 0));

    group.sync("b");
    assert!(group.is_waiting("b"));
    group.sync("a");
    assert_eq!((group.assignment("a"), group.assignment("b")), (Ok("a"), Ok("b")));
}

#[test]
fn an_id_is_handed_out_first_and_holds_up_a_rebalance_until_it_lapses() {
    let mut group = Scenario::with_members(&["a"]);
    group.join_with("b", |join| join.takes_id_first = true);
    assert_eq!(group.join_error("b"), Some(MemberIdRequired));
    assert_eq!(group.state(), State::Stable);

    group.join("a");
    assert!(group.is_waiting("a"));
    group.advance(SESSION);
    assert_eq!(group.joined("a").members.len(), 1);
    group.join("b");
    assert_eq!(group.join_error("b"), Some(UnknownMember));
}

#[test]
fn the_initial_delay_gathers_members_while_they_keep_arriving() {
    let mut group = Scenario::new();
    group.groups.settings.initial_rebalance_delay = 3 * SECOND;
    group.join("a");
    group.advance(2 * SECOND);
    group.join("b");
    group.advance(3 * SECOND);
    assert!(group.is_waiting("a"));
    group.advance(SECOND);
    assert_eq!((group.joined("a").generation, group.joined("a").members.len()), (Generation(1), 2));
}

#[test]
fn the_initial_delay_ends_at_the_rebalance_timeout() {
    let mut group = Scenario::new();
    group.groups.settings.initial_rebalance_delay = 25 * SECOND;
    for name in ["a", "b", "c", "d", "e", "f"] {
        group.join(name);
        assert!(group.is_waiting("a"));
        group.advance(10 * SECOND);
    }
    assert_eq!(group.joined("a").members.len(), 6);
}

#[test]
fn a_silent_member_is_removed_when_its_session_ends() {
    let mut group = Scenario::with_members(&["a", "b"]);
    group.advance_with(&["b"], SESSION - SECOND);
    assert_eq!(group.state(), State::Stable);
    group.advance(SECOND);
    assert_eq!(group.heartbeat("a"), Err(UnknownMember));

    group.join("b");
    assert_eq!(group.joined("b").leader, Some(group.joined("b").member_id.clone()));
}

#[test]
fn a_member_that_only_sends_heartbeats_is_removed_at_the_rebalance_timeout() {
    let mut group = Scenario::with_members(&["a", "b"]);
    group.join("a");
    group.advance_with(&["b"], REBALANCE - SECOND);
    assert!(group.is_waiting("a"), "a waiting member outlives its session");
    group.advance(SECOND);
    assert_eq!(group.members(), ["a"]);
    assert_eq!(group.state(), State::CompletingRebalance);
}

#[test]
fn a_leader_that_never_assigns_is_removed() {
    let mut group = Scenario::with_members(&["a", "b"]);
    group.join("a");
    group.join("b");
    group.sync("b");
    group.advance_with(&["a"], REBALANCE);
    assert_eq!(group.assignment("b"), Err(RebalanceInProgress));
    assert_eq!(group.members(), ["b"]);
}

#[test]
fn a_newcomer_does_not_wait_for_ever() {
    let mut group = Scenario::with_members(&["a"]);
    group.join_with("b", |join| join.rebalance_timeout = DAY);
    group.advance_with(&["a"], 300 * SECOND);
    assert_eq!(group.join_error("b"), Some(UnknownMember));
}

#[test]
fn a_follower_starts_a_rebalance_only_with_new_metadata() {
    let mut group = Scenario::with_members(&["a", "b"]);
    group.join("b");
    assert_eq!((group.joined("b").generation, group.state()), (Generation(2), State::Stable));

    // As a cooperative consumer does once it has given up partitions.
    group.join_with("b", |join| join.offers[0].metadata = reading("other"));
    assert_eq!(group.state(), State::PreparingRebalance);
    group.join("a");
    assert_eq!(group.joined("a").members[1].subscription, reading("other"));
}

#[test]
fn a_repeated_join_answers_the_one_before_it() {
    let mut group = Scenario::with_members(&["a", "b"]);
    group.join("a");
    group.join("a");
    assert_eq!(group.join_error("a"), Some(RebalanceInProgress));
    group.join("b");
    assert_eq!(group.joined("a").generation, Generation(3));
}

#[test]
fn the_most_favoured_protocol_that_all_offer_is_chosen() {
    let mut group = Scenario::new();
    let leader = |join: &mut Join| join.offers = offers(&["range", "sticky", "range"]);
    group.join_with("a", leader);
    group.join_with("b", |join| join.offers = offers(&["own", "sticky", "range"]));
    group.join_with("a", leader);
    assert_eq!(group.joined("b").protocol.as_deref(), Some("range"), "the leader breaks a tie");

    group.join_with("c", |join| join.offers = offers(&["sticky", "range"]));
    group.join_with("b", |join| join.offers = offers(&["own", "sticky", "range"]));
    group.join_with("a", leader);
    assert_eq!(group.joined("b").protocol.as_deref(), Some("sticky"));
}

#[test]
fn a_bad_join_leaves_the_group_alone() {
    let mut group = Scenario::with_members(&["a"]);
    let mut refusal = |adjust: fn(&mut Join)| {
        group.join_with("b", adjust);
        assert_eq!(group.state(), State::Stable);
        group.join_error("b").unwrap()
    };
    assert_eq!(refusal(|join| join.offers = offers(&["sticky"])), InconsistentProtocol);
    assert_eq!(refusal(|join| join.offers.clear()), InconsistentProtocol);
    assert_eq!(refusal(|join| join.protocol_type = "connect".into()), InconsistentProtocol);
    assert_eq!(refusal(|join| join.session_timeout = Some(SECOND)), InvalidSessionTimeout);
    assert_eq!(refusal(|join| join.session_timeout = None), InvalidSessionTimeout);
    assert_eq!(refusal(|join| join.member_id = "stranger".into()), UnknownMember);
}

#[test]
fn an_old_generation_is_refused() {
    let mut group = Scenario::with_members(&["a", "b"]);
    group.client("b").generation -= 1;
    assert_eq!(group.heartbeat("b"), Err(IllegalGeneration));
    assert_eq!(group.commit("b", "read", 1), Err(IllegalGeneration));
    group.sync("b");
    assert_eq!(group.assignment("b"), Err(IllegalGeneration));
}

#[test]
fn a_group_can_be_deleted_once_its_last_member_has_left() {
    let mut group = Scenario::with_members(&["a"]);
    group.commit("a", "read", 5).unwrap();
    assert_eq!(group.run(|groups, step| groups.delete(GROUP, step)), Err(GroupNotEmpty));
    assert_eq!((group.leave("a"), group.leave("a")), (Ok(()), Err(UnknownMember)));
    assert_eq!(group.run(|groups, step| groups.delete(GROUP, step)), Ok(()));
    group.restart();
    assert_eq!((group.exists(), group.offset("read")), (false, None));
}

#[test]
fn members_carry_on_after_a_restart() {
    let mut group = Scenario::with_members(&["a", "b"]);
    group.advance(SESSION - SECOND);
    group.restart();
    group.sync("b");
    assert_eq!(group.assignment("b"), Ok("b"));
    group.advance_with(&["b"], SESSION - SECOND);
    assert_eq!(group.members(), ["a", "b"], "sessions start afresh");
    group.advance(SECOND);
    assert_eq!(group.members(), ["b"]);
}
