//! Membership in the classic protocol, and what ListGroups and DescribeGroups show of it.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::*;

use crate::side::Side;
use crate::support::requests::{self, heartbeat, join_group, protocol, sync_group};
use crate::support::{text, wait_until};

/// From v4 a new member is first sent away with an id (KIP-394). Returns the request to join with.
fn introduce(side: &mut Side, case: &str, request: JoinGroupRequest) -> JoinGroupRequest {
    if side.version_of::<JoinGroupRequest>() < 4 {
        return request;
    }
    let id = side.check(&format!("{case}, without an id"), &request).member_id;
    request.with_member_id(id)
}

/// Makes a group of one, which has joined generation 1 but not synced. Returns the member's id.
pub fn found(side: &mut Side, request: JoinGroupRequest) -> String {
    let request = introduce(side, "first join", request);
    side.check("first join", &request).member_id.to_string()
}

fn show(side: &mut Side, case: &str, group: &str) {
    // Kafka shows a new group only once its first record is committed, a moment after the join.
    wait_until("a group to be listed", || {
        let listed = side.client.ask(&ListGroupsRequest::default()).groups;
        listed.iter().any(|one| one.group_id.as_str() == group)
    });
    side.check(case, &requests::describe_groups(&[group]));
    list(side, case, group, &ListGroupsRequest::default());
}

pub fn list(side: &mut Side, case: &str, group: &str, request: &ListGroupsRequest) {
    side.check_part(case, request, |answer| {
        answer.groups.retain(|listed| listed.group_id.as_str() == group)
    });
}

fn leave(side: &mut Side, case: &str, group: &str, member: &str) {
    side.check(case, &requests::leave_group(group, member, side.version));
}

fn await_rebalance(side: &mut Side, group: &str, member: &str, generation: i32) {
    let request = heartbeat(group, member, generation);
    wait_until("a rebalance", || {
        side.client.ask(&request).error_code == ResponseError::RebalanceInProgress.code()
    });
}

pub fn refused_joins(side: &mut Side) {
    let group = side.name("g");
    let join = || join_group(&group, "", &["t"]);
    for (case, request) in [
        ("empty group id", join().with_group_id(text(""))),
        ("short session", join().with_session_timeout_ms(1)),
        ("long session", join().with_session_timeout_ms(i32::MAX)),
        ("unknown member of an unknown group", join().with_member_id(text("nobody"))),
    ] {
        side.check(case, &request);
    }
    for (case, group) in [("unknown group", group.as_str()), ("empty group id", "")] {
        side.check(case, &heartbeat(group, "nobody", 1));
        side.check(case, &sync_group(group, "nobody", 1, &[]));
        leave(side, case, group, "nobody");
    }
    side.check("unknown group", &requests::describe_groups(&[&group]));
    side.check("no protocols", &join().with_protocols(Vec::new()));
    side.check("no protocol type", &join().with_protocol_type(text("")));

    found(side, join());
    side.check("another protocol type", &join().with_protocol_type(text("connect")));
    side.check("no protocol in common", &join().with_protocols(vec![protocol("other", &["t"])]));
    side.check("unknown member", &join().with_member_id(text("nobody")));
}

pub fn one_member(side: &mut Side) {
    let group = side.name("g");
    let member = found(side, join_group(&group, "", &["t"]));
    let sync = |generation| {
        sync_group(&group, &member, generation, &[(&member, "mine"), ("nobody", "lost")])
    };
    show(side, "before the sync", &group);
    side.check("before the sync", &heartbeat(&group, &member, 1));
    side.check("repeated join", &join_group(&group, &member, &["t"]));
    side.check("wrong generation", &sync(2));
    side.check("unknown member", &sync(1).with_member_id(text("nobody")));
    if side.version >= 5 {
        side.check("wrong protocol", &sync(1).with_protocol_name(Some(text("other"))));
        side.check("wrong protocol type", &sync(1).with_protocol_type(Some(text("other"))));
    }
    side.check("sync", &sync(1));
    side.check(
        "repeated sync",
        &sync(1).with_assignments(Vec::new()).with_protocol_name(None).with_protocol_type(None),
    );
    show(side, "stable", &group);
    filters(side, &group);
    side.check("stable", &heartbeat(&group, &member, 1));
    side.check("wrong generation", &heartbeat(&group, &member, 0));
    side.check("unknown member", &heartbeat(&group, "nobody", 1));

    side.check("the leader joins again", &join_group(&group, &member, &["t"]));
    side.check("sync that assigns nothing", &sync_group(&group, &member, 2, &[]));
    leave(side, "unknown member", &group, "nobody");
    leave(side, "leave", &group, &member);
    leave(side, "leave again", &group, &member);
    show(side, "empty", &group);
    side.check("after leaving", &heartbeat(&group, &member, 2));
    found(side, join_group(&group, "", &[]).with_protocol_type(text("connect")));
}

fn filters(side: &mut Side, group: &str) {
    side.check("twice", &requests::describe_groups(&[group, group]));
    if side.version >= 3 {
        let request = requests::describe_groups(&[group, "missing"]);
        side.check("authorized operations", &request.with_include_authorized_operations(true));
    }
    if side.version >= 4 {
        for state in ["Stable", "stable", "Empty", "nonsense"] {
            list(
                side,
                &format!("in state {state}"),
                group,
                &ListGroupsRequest::default().with_states_filter(vec![text(state)]),
            );
        }
    }
    if side.version >= 5 {
        for kind in ["classic", "Classic", "consumer", "nonsense"] {
            list(
                side,
                &format!("of type {kind}"),
                group,
                &ListGroupsRequest::default().with_types_filter(vec![text(kind)]),
            );
        }
    }
}

pub fn two_members(side: &mut Side) {
    let group = side.name("g");
    let offering = |member: &str, names: &[&str]| {
        join_group(&group, member, &[])
            .with_protocols(names.iter().map(|name| protocol(name, &[name])).collect())
    };
    let a = found(side, offering("", &["sticky", "range"]));
    side.check(
        "first sync",
        &sync_group(&group, &a, 1, &[(&a, "all")]).with_protocol_name(Some(text("sticky"))),
    );

    let request = introduce(side, "second member", offering("", &["range"]));
    let joining = side.begin(&request);
    await_rebalance(side, &group, &a, 1);
    show(side, "preparing", &group);
    side.check("sync while preparing", &sync_group(&group, &a, 1, &[]).with_protocol_name(None));
    side.check("the leader's join", &offering(&a, &["sticky", "range"]));
    let b = side.finish("the follower's join", joining).member_id.to_string();
    side.check("old generation", &heartbeat(&group, &b, 1));

    let syncing = side.begin(&sync_group(&group, &b, 2, &[]));
    side.check("the leader's sync", &sync_group(&group, &a, 2, &[(&a, "left"), (&b, "right")]));
    side.finish("the follower's sync", syncing);
    show(side, "stable", &group);
    side.check("the follower joins unchanged", &offering(&b, &["range"]));
    side.check("still stable", &heartbeat(&group, &a, 2));

    let joining = side.begin(&offering(&b, &["sticky", "range"]));
    await_rebalance(side, &group, &a, 2);
    leave(side, "the leader leaves", &group, &a);
    side.finish("the follower leads", joining);
    show(side, "one left", &group);
}

/// KIP-345.
pub fn static_members(side: &mut Side) {
    if side.version < 5 {
        return;
    }
    let group = side.name("g");
    let (instance, other) = (Some(text("instance")), Some(text("other")));
    let join =
        |member: &str| join_group(&group, member, &["t"]).with_group_instance_id(instance.clone());
    let old = side.check("first join", &join("")).member_id.to_string();
    side.check(
        "sync",
        &sync_group(&group, &old, 1, &[(&old, "mine")]).with_group_instance_id(instance.clone()),
    );
    let new = side.check("join after a restart", &join("")).member_id.to_string();
    show(side, "replaced", &group);
    for (case, member, instance) in [
        ("new id", &new, &instance),
        ("old id", &old, &instance),
        ("no instance", &new, &None),
        ("unknown instance", &new, &other),
    ] {
        side.check(
            case,
            &sync_group(&group, member, 1, &[]).with_group_instance_id(instance.clone()),
        );
        side.check(case, &heartbeat(&group, member, 1).with_group_instance_id(instance.clone()));
    }
    side.check("join with the old id", &join(&old));
    side.check("join as an unknown instance", &join(&new).with_group_instance_id(other.clone()));
    if side.version >= 7 {
        let commit = requests::offset_commit(&group, &side.topic("t", 1, &[]).name, 0, 1);
        let commit = commit.with_member_id(text(&old)).with_generation_id_or_member_epoch(1);
        side.check("commit with the old id", &commit.with_group_instance_id(instance.clone()));
    }
    side.check(
        "restart with another protocol",
        &join("").with_protocols(vec![protocol("sticky", &["t"]), protocol("range", &["t"])]),
    );

    let leaving = |members: &[(&str, &Option<_>)]| {
        let identity = |(member, instance): &(&str, &Option<_>)| {
            MemberIdentity::default()
                .with_member_id(text(member))
                .with_group_instance_id((*instance).clone())
        };
        requests::leave_group(&group, "", 3).with_members(members.iter().map(identity).collect())
    };
    side.check("nobody leaves", &leaving(&[]));
    side.check("the wrong ones leave", &leaving(&[(&old, &instance), ("", &other), ("", &None)]));
    side.check("leave by instance", &leaving(&[("", &instance)]));
    show(side, "empty", &group);
}
