//! Groups and their offsets.

use kafka_protocol::messages::ListGroupsRequest;

use super::{Turn, merged, strs};
use crate::support::{consumers, requests, text, wait_for, wait_until};

/// Gives each of these groups an offset on both topics.
fn commit_both(turn: &mut Turn, groups: &[String]) {
    for group in groups {
        let each = turn.both().map(|topic| requests::offset_commit(group, &topic, 0, 5));
        turn.admin.ask(&merged(each, |it| &mut it.topics));
    }
}

pub fn find_coordinator(turn: &mut Turn) {
    let version = turn.version;
    for key_type in 0..=i8::from(version > 0) {
        let each =
            turn.both().map(|it| requests::find_coordinator(&it, version).with_key_type(key_type));
        match version {
            ..4 => each.iter().for_each(|request| drop(turn.check("one", request))),
            _ => drop(turn.check("both", &merged(each, |it| &mut it.coordinator_keys))),
        }
    }
}

pub fn join(turn: &mut Turn) {
    for group in turn.fresh() {
        turn.check("new", &requests::join_group(&group, "", &["topic"]));
    }
}

pub fn sync(turn: &mut Turn) {
    for group in turn.both() {
        let request = requests::sync_group(&group, "member", 1, &[]);
        turn.check("stranger", &request);
        turn.check("no protocol", &request.with_protocol_name(None));
    }
}

pub fn heartbeat(turn: &mut Turn) {
    for group in turn.both() {
        turn.check("stranger", &requests::heartbeat(&group, "member", 1));
    }
}

pub fn leave(turn: &mut Turn) {
    for group in turn.both() {
        turn.check("stranger", &requests::leave_group(&group, "member", turn.version));
    }
}

pub fn list(turn: &mut Turn) {
    let (groups, prefix) = (turn.both(), turn.name(""));
    commit_both(turn, &groups);
    turn.check_part("all", &ListGroupsRequest::default(), |answer| {
        answer.groups.retain(|it| it.group_id.starts_with(&prefix));
    });
}

pub fn describe(turn: &mut Turn) {
    commit_both(turn, &turn.both());
    for groups in [turn.both(), turn.fresh()] {
        let request = requests::describe_groups(&strs(&groups));
        turn.check("both", &request.with_include_authorized_operations(turn.version >= 3));
    }
}

pub fn delete_groups(turn: &mut Turn) {
    commit_both(turn, &turn.both());
    for groups in [turn.both(), turn.fresh()] {
        turn.check("both", &requests::delete_groups(&strs(&groups)));
    }
}

pub fn commit(turn: &mut Turn) {
    for group in turn.both() {
        let each = turn.topics().map(|it| requests::offset_commit(&group, &it.name, 0, 1));
        turn.check("all", &merged(each, |it| &mut it.topics));
    }
}

pub fn fetch_offsets(turn: &mut Turn) {
    let version = turn.version;
    commit_both(turn, &turn.both());
    for group in turn.both() {
        let each =
            turn.topics().map(|it| requests::offset_fetch(&group, Some((&it.name, &[0])), version));
        let named = match version {
            ..8 => merged(each, |it| it.topics.as_mut().unwrap()),
            _ => merged(each, |it| it.groups[0].topics.as_mut().unwrap()),
        };
        turn.check("named", &named);
        if version >= 2 {
            turn.check("all", &requests::offset_fetch(&group, None, version));
        }
    }
    if version >= 8 {
        let each = turn.both().map(|group| requests::offset_fetch(&group, None, version));
        turn.check("both", &merged(each, |it| &mut it.groups));
    }
}

pub fn delete_offsets(turn: &mut Turn) {
    commit_both(turn, &turn.both());
    for group in turn.both().into_iter().chain(turn.fresh()) {
        let each = turn.topics().map(|it| requests::offset_delete(&group, &it.name, 0));
        turn.check("all", &merged(each, |it| &mut it.topics));
    }
}

pub fn beat(turn: &mut Turn) {
    let [own, hidden] = turn.both();
    for group in turn.fresh() {
        turn.check("hidden topic", &consumers::join(&group, "a", &[&own, &hidden]));
        turn.check("own topic", &consumers::join(&group, "a", &[&own]));
    }
    let group = format!("{}-regex", turn.fresh()[0]);
    let regex = Some(text(&format!("{own}|{hidden}")));
    let join = consumers::join(&group, "a", &[]).with_subscribed_topic_regex(regex);
    if turn.version >= 1 && turn.caller == "alice++" {
        // Kafka matches a regex in the background, in epochs of its own.
        let assigned = wait_for("the regex to match", || {
            turn.client.ask(&join).assignment.filter(|it| !it.topic_partitions.is_empty())
        });
        assert_eq!(
            Vec::from_iter(assigned.topic_partitions.iter().map(|it| it.topic_id)),
            [turn.own.id]
        );
    }
}

pub fn describe_consumers(turn: &mut Turn) {
    let [own, hidden] = turn.both();
    let nosy = format!("{own}-nosy");
    for (group, topic) in [(&own, &own), (&hidden, &own), (&nosy, &hidden)] {
        if turn.number == 0 {
            let join = consumers::join(group, "a", &[topic]);
            wait_until("an assignment", || {
                turn.admin.ask(&join).assignment.is_some_and(|it| !it.topic_partitions.is_empty())
            });
        }
    }
    let request =
        consumers::describe(&[&own, &hidden, &nosy]).with_include_authorized_operations(true);
    turn.check_part("all", &request, |answer| {
        answer.groups.iter_mut().for_each(|it| it.assignor_name = text(""));
    });
}
