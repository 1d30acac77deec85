//! Groups of the consumer protocol (KIP-848). Members ask for `range`, whose answer is fixed.

use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::*;

use super::groups::{found, list};
use crate::side::Side;
use crate::support::consumers::{self, beat, describe, owning};
use crate::support::requests::{self, heartbeat, join_group, sync_group};
use crate::support::{Topic, text, wait_until};

fn join(group: &str, member: &str, topic: &Topic) -> ConsumerGroupHeartbeatRequest {
    consumers::join(group, member, &[&topic.name]).with_server_assignor(Some(text("range")))
}

/// Kafka's coordinator learns of a topic only after its partitions serve.
fn settled_topic(side: &mut Side, name: &str, partitions: i32) -> Topic {
    let topic = side.topic(name, partitions, &[]);
    side.settle();
    topic
}

fn show(side: &mut Side, case: &str, group: &str) {
    side.check_part(case, &describe(&[group]), |answer| {
        answer.groups[0].members.sort_by(|a, b| a.member_id.cmp(&b.member_id));
    });
    side.check(case, &requests::describe_groups(&[group]));
    list(side, case, group, &ListGroupsRequest::default());
}

pub fn refused(side: &mut Side) {
    let (group, topic) = (side.name("g"), settled_topic(side, "t", 1));
    let join = || join(&group, "a", &topic);
    for (case, request) in [
        ("empty group id", join().with_group_id(text(""))),
        ("blank group id", join().with_group_id(text(" "))),
        ("empty instance id", join().with_instance_id(Some(text("")))),
        ("empty rack", join().with_rack_id(Some(text("")))),
        ("no rebalance timeout", join().with_rebalance_timeout_ms(-1)),
        ("no partitions", join().with_topic_partitions(None)),
        ("some partitions", join().with_topic_partitions(owning(&topic, &[0]))),
        ("no subscription", join().with_subscribed_topic_names(None)),
        ("unknown assignor", join().with_server_assignor(Some(text("other")))),
        ("low epoch", beat(&group, "a", -3)),
        ("dynamic member away", beat(&group, "a", -2)),
        ("empty member id", beat(&group, "", 1)),
        ("unknown group", beat(&group, "a", 1)),
        ("leaving an unknown group", beat(&group, "a", -1)),
    ] {
        side.check(case, &request);
    }
    side.check("unknown group", &describe(&[&group, ""]));
    side.check("first join", &join());
    side.check("unknown member", &beat(&group, "b", 1));
    side.check("unknown member leaves", &beat(&group, "b", -1));
    side.check("unknown instance", &beat(&group, "a", 1).with_instance_id(Some(text("i"))));
    side.check("later epoch", &beat(&group, "a", 2));
    side.check_part("no member id", &join().with_member_id(text("")), |answer| {
        answer.member_id = answer.member_id.as_ref().map(|id| text(&id.is_empty().to_string()));
        answer.heartbeat_interval_ms = 0;
    });
}

pub fn two_members(side: &mut Side) {
    let (group, topic) = (side.name("g"), settled_topic(side, "t", 4));
    let owns = |member, epoch, partitions: &[i32]| {
        beat(&group, member, epoch).with_topic_partitions(owning(&topic, partitions))
    };
    side.check("first join", &join(&group, "a", &topic).with_rack_id(Some(text("east"))));
    side.check("repeated join", &join(&group, "a", &topic).with_rack_id(Some(text("east"))));
    side.check("alone", &owns("a", 1, &[0, 1, 2, 3]));
    show(side, "alone", &group);
    side.check("operations", &describe(&[&group]).with_include_authorized_operations(true));
    side.check("waits for partitions", &join(&group, "b", &topic));
    side.check("told to revoke", &beat(&group, "a", 1));
    side.check("not yet revoked", &owns("a", 1, &[0, 1, 2]));
    side.check("waits for partitions still", &beat(&group, "b", 2));
    show(side, "reconciling", &group);
    side.check("revoked", &owns("a", 1, &[0, 1]));
    side.check("missed the answer", &owns("a", 1, &[0, 1]));
    side.check("old epoch, owning too much", &owns("a", 1, &[0, 1, 2]));
    side.check("old epoch, owning anything", &beat(&group, "a", 1));
    side.check("released", &beat(&group, "b", 2));
    show(side, "stable", &group);
    side.check("full request", &join(&group, "b", &topic).with_member_epoch(2));
    side.check("leave", &beat(&group, "a", -1));
    wait_until("a new epoch", || side.client.ask(&beat(&group, "b", 2)).member_epoch == 3);
    side.check("inherits", &join(&group, "b", &topic).with_member_epoch(3));
    let nothing = beat(&group, "b", 3).with_subscribed_topic_names(Some(Vec::new()));
    side.check("unsubscribes", &nothing);
    side.check("owns nothing", &beat(&group, "b", 3).with_topic_partitions(Some(Vec::new())));
    side.check("last leave", &beat(&group, "b", -1));
    show(side, "empty", &group);
}

pub fn static_members(side: &mut Side) {
    let (group, topic) = (side.name("g"), settled_topic(side, "t", 2));
    let as_static =
        |request: ConsumerGroupHeartbeatRequest| request.with_instance_id(Some(text("i")));
    side.check("first join", &as_static(join(&group, "a", &topic)));
    side.check("unreleased", &as_static(join(&group, "b", &topic)));
    side.check("another id", &as_static(beat(&group, "b", 1)));
    side.check("away", &as_static(beat(&group, "a", -2)));
    show(side, "away", &group);
    side.check("beat while away", &as_static(beat(&group, "a", 1)));
    side.check("back", &as_static(join(&group, "b", &topic)));
    side.check("old process", &as_static(beat(&group, "a", 1)));
    side.check("old process leaves", &as_static(beat(&group, "a", -1)));
    show(side, "back", &group);
    let instance = |id| MemberIdentity::default().with_group_instance_id(Some(text(id)));
    let removal = LeaveGroupRequest::default().with_group_id(text(&group));
    side.version = 5;
    side.check("removed", &removal.with_members(vec![instance("i"), instance("nobody")]));
    show(side, "removed", &group);
}

pub fn regexes(side: &mut Side) {
    if side.version == 0 {
        return;
    }
    let (group, topic) = (side.name("g"), settled_topic(side, "in.a", 2));
    settled_topic(side, "in.a-not", 1);
    let join = |regex: &str| {
        let request = join(&group, "a", &topic).with_subscribed_topic_names(None);
        request.with_subscribed_topic_regex(Some(text(regex)))
    };
    for regex in ["(", "a)|(b", "(?=a)", r"(a)\1", "*", "a{2,1}"] {
        side.check(&format!("invalid {regex}"), &join(regex));
    }
    // Kafka matches a regex after its first answer, and so counts one more epoch.
    let mut epoch =
        side.client.ask(&join(&format!(r"\Q{}\E[\w-.]", side.name("in.")))).member_epoch;
    wait_until("an assignment", || {
        epoch = side.client.ask(&beat(&group, "a", epoch)).member_epoch;
        let described = side.client.ask(&describe(&[&group])).groups.remove(0);
        !described.members[0].assignment.topic_partitions.is_empty()
    });
    side.check_part("matched", &describe(&[&group]), |answer| {
        let group = &mut answer.groups[0];
        (group.group_epoch, group.assignment_epoch, group.members[0].member_epoch) = (0, 0, 0);
    });
    side.check("offset of a match", &requests::offset_delete(&group, &topic.name, 0));
}

/// Runs at each version of OffsetCommit.
pub fn offsets(side: &mut Side) {
    let (group, topic, other) =
        (side.name("g"), settled_topic(side, "t", 1), settled_topic(side, "u", 1));
    side.client.ask(&join(&group, "a", &topic));
    for (case, member, epoch) in
        [("own epoch", "a", 1), ("other epoch", "a", 2), ("stranger", "b", 1), ("tool", "", -1)]
    {
        let commit =
            requests::offset_commit(&group, &topic.name, 0, 7).with_member_id(text(member));
        side.check(case, &commit.with_generation_id_or_member_epoch(epoch));
        let version = side.version_of::<OffsetFetchRequest>();
        let mut fetch = requests::offset_fetch(&group, Some((&topic.name, &[0])), version);
        if version >= 9 {
            fetch.groups[0].member_id = Some(text(member)).filter(|_| epoch >= 0);
            fetch.groups[0].member_epoch = epoch;
        }
        side.check(case, &fetch);
    }
    side.check("subscribed", &requests::offset_delete(&group, &topic.name, 0));
    side.check("not subscribed", &requests::offset_delete(&group, &other.name, 0));
    side.check("with a member", &requests::delete_groups(&[&group]));
    side.client.ask(&beat(&group, "a", -1));
    side.check("tool, when empty", &requests::offset_commit(&group, &topic.name, 0, 8));
    side.check("empty", &requests::offset_delete(&group, &topic.name, 0));
    side.check("empty", &requests::delete_groups(&[&group]));
    side.check("deleted", &describe(&[&group]));
}

/// Runs at each version of JoinGroup.
pub fn both_protocols(side: &mut Side) {
    let (group, topic) = (side.name("g"), settled_topic(side, "t", 2));
    let old = found(side, join_group(&group, "", &[&topic.name]));
    let mut sync = sync_group(&group, &old, 1, &[(&old, "")]);
    sync.assignments[0].assignment = requests::assignment(&topic.name, &[0, 1]);
    side.check("classic", &sync);
    side.check("classic", &describe(&[&group]));
    side.check("not a join", &beat(&group, "zzz", 1));
    side.check("waits for partitions", &join(&group, "zzz", &topic));
    show(side, "upgraded", &group);
    side.check("behind", &heartbeat(&group, &old, 1));
    side.check("behind", &sync_group(&group, &old, 1, &[]));
    side.check("other protocol", &heartbeat(&group, "zzz", 2));
    let rejoin = join_group(&group, &old, &[&topic.name]);
    side.check("other type", &rejoin.clone().with_protocol_type(text("connect")));
    side.check("rejoin", &rejoin);
    side.check("old generation", &heartbeat(&group, &old, 1));
    side.check("rejoined", &sync_group(&group, &old, 2, &[]));
    side.check("rejoined", &heartbeat(&group, &old, 2));
    let commit = requests::offset_commit(&group, &topic.name, 0, 7).with_member_id(text(&old));
    side.check("old generation", &commit.clone().with_generation_id_or_member_epoch(1));
    side.check("rejoined", &commit.with_generation_id_or_member_epoch(2));
    side.check("released", &beat(&group, "zzz", 2));
    show(side, "mixed", &group);
    side.check("leave", &beat(&group, "zzz", -1));
    side.check("downgraded", &describe(&[&group]));
    side.check("downgraded", &heartbeat(&group, &old, 2));
    side.check("downgraded", &rejoin);
    side.check("classic leaves", &requests::leave_group(&group, &old, side.version));
    side.check("empty classic group", &join(&group, "a", &topic));
    side.check("leave again", &beat(&group, "a", -1));
    found(side, join_group(&group, "", &[&topic.name]));
    let version = side.version_of::<OffsetFetchRequest>();
    let fetch = requests::offset_fetch(&group, Some((&topic.name, &[0])), version);
    side.check("offsets are kept", &fetch);

    let connect = side.name("connect");
    found(side, join_group(&connect, "", &[]).with_protocol_type(text("connect")));
    side.check("not consumers", &join(&connect, "a", &topic));
}
