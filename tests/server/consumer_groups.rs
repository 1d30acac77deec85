//! Groups of the consumer protocol through the real binary: restarts, real time and real topics.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ConsumerGroupHeartbeatResponse, ListGroupsRequest};

use crate::support::consumers::{beat, describe, join};
use crate::support::{Server, requests, text, wait_for};

/// How many partitions an answer assigns, if it has an assignment.
fn assigned(answer: &ConsumerGroupHeartbeatResponse) -> Option<usize> {
    assert_eq!(answer.error_code, 0);
    Some(answer.assignment.as_ref()?.topic_partitions.iter().map(|it| it.partitions.len()).sum())
}

#[test]
fn a_member_keeps_its_regex_and_partitions_through_a_kill() {
    let mut server = Server::start("");
    let mut client = server.client();
    client.create_topic("in-1", 2, &[]);
    let first = client.ask(&join("g", "a", &[]).with_subscribed_topic_regex(Some(text("in-.*"))));
    assert_eq!((first.member_epoch, assigned(&first)), (1, Some(2)));
    let before = client.ask(&describe(&["g"]));

    server.kill();
    server.resume();
    let mut client = server.client();
    assert_eq!(client.ask(&describe(&["g"])), before);
    client.create_topic("in-2", 3, &[]);
    // Until then the old assignment is repeated, since the member has not said that it owns that.
    let is_news = |answer: &ConsumerGroupHeartbeatResponse| answer.member_epoch != 1;
    let next = wait_for("the new topic", || Some(client.ask(&beat("g", "a", 1))).filter(is_news));
    assert_eq!(assigned(&next), Some(5));
}

#[test]
fn the_settings_pace_heartbeats_and_end_a_silent_members_session() {
    let settings =
        "[groups]\nconsumer_heartbeat_interval = '70ms'\nconsumer_session_timeout = '300ms'";
    let server = Server::start(settings);
    let mut client = server.client();
    assert_eq!(client.ask(&join("g", "a", &["t"])).heartbeat_interval_ms, 70);
    server.wait_for_log("its session timed out");
    assert_eq!(client.ask(&beat("g", "a", 1)).error_code, ResponseError::UnknownMemberId.code());
}

#[test]
fn groups_are_listed_by_type_and_state() {
    let server = Server::start("");
    let mut client = server.client();
    client.create_topic("t", 2, &[]);
    client.ask(&requests::offset_commit("classic", "t", 0, 1));
    for (group, member) in [("stable", "a"), ("reconciling", "a"), ("reconciling", "b")] {
        client.ask(&join(group, member, &["t"]));
    }
    for (kind, state, expected) in [
        ("Consumer", "STABLE", &["stable"][..]),
        ("consumer", "Reconciling", &["reconciling"]),
        ("classic", "Empty", &["classic"]),
        ("consumer", "Empty", &[]),
    ] {
        let request = ListGroupsRequest::default().with_types_filter(vec![text(kind)]);
        let listed = client.ask(&request.with_states_filter(vec![text(state)])).groups;
        assert_eq!(Vec::from_iter(listed.iter().map(|it| it.group_id.as_str())), expected);
    }
}

#[test]
fn a_refused_regex_says_what_is_wrong_and_leaves_no_group() {
    let server = Server::start("");
    let mut client = server.client();
    let answer = client.ask(&join("g", "a", &[]).with_subscribed_topic_regex(Some(text("in-("))));
    assert_eq!(answer.error_code, ResponseError::InvalidRegularExpression.code());
    assert_eq!(answer.error_message.as_deref(), Some("the regex is not valid: unclosed group"));
    assert!(client.ask(&ListGroupsRequest::default()).groups.is_empty());
}
