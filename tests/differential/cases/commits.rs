//! Committed offsets, and the deletion of offsets and groups.

use kafka_protocol::messages::*;

use super::groups::found;
use crate::side::Side;
use crate::support::requests::{
    self, delete_groups, join_group, offset_commit, offset_delete, offset_fetch, sync_group,
};
use crate::support::text;

fn show(side: &mut Side, case: &str, group: &str, topic: &str) {
    side.check(case, &offset_fetch(group, Some((topic, &[0, 1])), side.version));
}

fn annotated(
    mut commit: OffsetCommitRequest,
    metadata: Option<&str>,
    epoch: i32,
) -> OffsetCommitRequest {
    let partition = &mut commit.topics[0].partitions[0];
    (partition.committed_metadata, partition.committed_leader_epoch) = (metadata.map(text), epoch);
    commit
}

pub fn from_outside(side: &mut Side) {
    let (group, topic) = (side.name("g"), side.topic("t", 2, &[]).name);
    let commit = |partition, offset| offset_commit(&group, &topic, partition, offset);
    let mixed = [commit(1, 8), commit(9, 8), offset_commit(&group, "missing", 0, 8)]
        .map(|request| request.topics);
    for (case, request) in [
        ("generation of an unknown group", commit(0, 1).with_generation_id_or_member_epoch(1)),
        ("plain", commit(0, 5)),
        ("backwards, with metadata and an epoch", annotated(commit(0, 3), Some("note"), 4)),
        ("null metadata", annotated(commit(0, 4), None, -1)),
        ("metadata at the limit", annotated(commit(1, 6), Some(&"m".repeat(4096)), -1)),
        ("metadata over the limit", annotated(commit(1, 7), Some(&"m".repeat(4097)), -1)),
        ("negative offset", commit(1, -5)),
        ("unknown partition", commit(2, 1)),
        ("negative partition", commit(-1, 1)),
        ("good and bad partitions", commit(0, 0).with_topics(mixed.concat())),
        ("member of an empty group", commit(0, 9).with_member_id(text("nobody"))),
        ("generation of an empty group", commit(0, 10).with_generation_id_or_member_epoch(0)),
        ("retention time", commit(0, 11).with_retention_time_ms(86_400_000)),
        ("nothing", commit(0, 0).with_topics(Vec::new())),
    ] {
        side.check(case, &request);
        show(side, &format!("after {case}"), &group, &topic);
    }
    side.check("a group of offsets alone", &requests::describe_groups(&[&group]));
    side.check("empty group id", &offset_commit("", &topic, 0, 1));
    show(side, "empty group id", "", &topic);
}

pub fn from_members(side: &mut Side) {
    let (group, topic) = (side.name("g"), side.topic("t", 2, &[]).name);
    let member = found(side, join_group(&group, "", &[&topic]));
    let commit = |member: &str, generation, offset| {
        offset_commit(&group, &topic, 0, offset)
            .with_member_id(text(member))
            .with_generation_id_or_member_epoch(generation)
    };
    side.check("before the sync", &commit(&member, 1, 1));
    side.client.ask(&sync_group(&group, &member, 1, &[]));
    side.check("stable", &commit(&member, 1, 2));
    side.check("wrong generation", &commit(&member, 2, 3));
    side.check("no generation", &commit(&member, -1, 4));
    side.check("unknown member", &commit("nobody", 1, 5));
    side.check("from outside", &commit("", -1, 6));
    show(side, "committed", &group, &topic);
    side.client.call(&requests::leave_group(&group, &member, 0), 0);
    side.check("after leaving", &commit(&member, 1, 7));
    side.check("from outside, once empty", &commit("", -1, 8));
    show(side, "committed once empty", &group, &topic);
}

pub fn fetch(side: &mut Side) {
    let version = side.version;
    let (group, unknown) = (side.name("g"), side.name("unknown"));
    let [a, b] = ["a", "b"].map(|name| side.topic(name, 2, &[]).name);
    side.client.ask(&annotated(offset_commit(&group, &a, 0, 5), Some("note"), 3));
    side.client.ask(&offset_commit(&group, &b, 1, 6));
    let of = |topic, partitions| offset_fetch(&group, Some((topic, partitions)), version);
    side.check("committed, uncommitted and unknown partitions", &of(&a, &[0, 1, 9, -1]));
    side.check("a partition twice", &of(&a, &[0, 0]));
    side.check("no partitions", &of(&a, &[]));
    side.check("unknown topic", &of("missing", &[0]));
    show(side, "unknown group", &unknown, &a);
    if version >= 2 {
        side.check("everything", &offset_fetch(&group, None, version));
        side.check("everything of an unknown group", &offset_fetch(&unknown, None, version));
    }
    if version >= 7 {
        side.check("stable offsets", &of(&a, &[0]).with_require_stable(true));
    }
    if version >= 8 {
        let groups = [&group, &unknown].map(|group| offset_fetch(group, None, version).groups);
        side.check("two groups", &OffsetFetchRequest::default().with_groups(groups.concat()));
        let mut as_member = of(&a, &[0]);
        (as_member.groups[0].member_id, as_member.groups[0].member_epoch) =
            (Some(text("nobody")), 4);
        side.check("as a member", &as_member);
    }
    side.client.ask(&requests::delete_topics(&[&a], 6));
    let deleted = offset_fetch(&group, Some((&a, &[0])), 7);
    crate::support::wait_until("a deleted topic's offsets to go", || {
        side.client.call(&deleted, 7).topics[0].partitions[0].committed_offset == -1
    });
    show(side, "deleted topic", &group, &a);
}

pub fn delete(side: &mut Side) {
    let [group, workers, unknown] = ["g", "workers", "unknown"].map(|name| side.name(name));
    let [read, unread] = ["read", "unread"].map(|name| side.topic(name, 2, &[]).name);
    for (topic, partition) in [(&read, 0), (&read, 1), (&unread, 0)] {
        side.client.ask(&offset_commit(&group, topic, partition, 5));
    }
    let member = found(side, join_group(&group, "", &[&read]));
    side.client.ask(&sync_group(&group, &member, 1, &[]));
    found(side, join_group(&workers, "", &[]).with_protocol_type(text("connect")));
    for (case, request) in [
        ("subscribed topic", offset_delete(&group, &read, 0)),
        ("other topic", offset_delete(&group, &unread, 0)),
        ("uncommitted partition", offset_delete(&group, &unread, 1)),
        ("unknown partition", offset_delete(&group, &unread, 9)),
        ("unknown topic", offset_delete(&group, "missing", 0)),
        ("unknown group", offset_delete(&unknown, &read, 0)),
        ("empty group id", offset_delete("", &read, 0)),
        ("group of other workers", offset_delete(&workers, &read, 0)),
    ] {
        side.check(case, &request);
    }
    show(side, "after deleting the other topic's", &group, &unread);
    side.check("busy and unknown groups", &delete_groups(&[&group, &unknown]));
    side.check("nothing", &delete_groups(&[]));

    side.client.call(&requests::leave_group(&group, &member, 0), 0);
    side.check("of an empty group", &offset_delete(&group, &read, 0));
    show(side, "after deleting from an empty group", &group, &read);
    side.check("an empty group, twice", &delete_groups(&[&group, &group]));
    side.check("again", &delete_groups(&[&group]));
    show(side, "after deleting the group", &group, &read);
    side.check("deleted", &requests::describe_groups(&[&group]));
    found(side, join_group(&group, "", &[&read]));
}
