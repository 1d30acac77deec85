//! Groups through the real binary: what outlives the process, and what real time and topics do.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{JoinGroupRequest, ListGroupsRequest};

use crate::support::requests::{
    self, heartbeat, join_group, offset_commit, offset_fetch, sync_group,
};
use crate::support::{Client, Server, text, wait_until};

const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// Joins with the id that the server hands out, and leaves the answer to be received.
fn begin_join(client: &mut Client, request: JoinGroupRequest) -> String {
    let answer = client.ask(&request);
    assert_eq!(answer.error_code, ResponseError::MemberIdRequired.code());
    client.send(&request.with_member_id(answer.member_id.clone()), 9);
    answer.member_id.to_string()
}

/// Makes a stable group of one, whose assignment is `mine`, and returns the member's id.
fn found(client: &mut Client, request: JoinGroupRequest) -> String {
    let group = request.group_id.to_string();
    let member = begin_join(client, request);
    assert_eq!(client.receive::<JoinGroupRequest>(9).generation_id, 1);
    assert_eq!(client.ask(&sync_group(&group, &member, 1, &[(&member, "mine")])).error_code, 0);
    member
}

fn commit(client: &mut Client, group: &str, topic: &str, offset: i64) {
    let answer = client.ask(&offset_commit(group, topic, 0, offset));
    assert_eq!(answer.topics[0].partitions[0].error_code, 0);
}

fn committed(client: &mut Client, group: &str, topic: &str) -> i64 {
    let answer = client.call(&offset_fetch(group, Some((topic, &[0])), 7), 7);
    assert_eq!(answer.error_code, 0);
    answer.topics[0].partitions[0].committed_offset
}

#[test]
fn members_and_offsets_outlive_the_process() {
    let mut server = Server::start("");
    let mut client = server.client();
    client.create_topic("t", 1, &[]);
    let member = found(&mut client, join_group("readers", "", &["t"]));
    for number in 0..200 {
        commit(&mut client, &format!("tool-{number}"), "t", number);
    }
    assert_eq!(client.ask(&requests::delete_groups(&["tool-0"])).results[0].error_code, 0);
    server.kill();
    server.resume();

    let mut client = server.client();
    assert_eq!(client.ask(&heartbeat("readers", &member, 1)).error_code, 0);
    assert_eq!(client.ask(&sync_group("readers", &member, 1, &[])).assignment, "mine");
    assert_eq!(committed(&mut client, "tool-0", "t"), -1);
    assert_eq!(committed(&mut client, "tool-199", "t"), 199);
    assert_eq!(client.ask(&ListGroupsRequest::default()).groups.len(), 200);
}

#[test]
fn a_waiting_join_is_answered_when_a_silent_member_times_out() {
    let server = Server::start("[groups]\nmin_session_timeout = \"1s\"");
    let mut client = server.client();
    found(&mut client, join_group("g", "", &[]).with_session_timeout_ms(2000));
    let newcomer = begin_join(&mut client, join_group("g", "", &[]));
    let answer = client.receive::<JoinGroupRequest>(9);
    assert_eq!((answer.leader.as_str(), answer.members.len()), (newcomer.as_str(), 1));
}

#[test]
fn offsets_expire_and_take_their_group_along() {
    let server = Server::start("[groups]\noffset_retention = \"1s\"");
    let mut client = server.client();
    client.create_topic("t", 1, &[]);
    commit(&mut client, "g", "t", 5);
    wait_until("the group to go", || client.ask(&ListGroupsRequest::default()).groups.is_empty());
    assert_eq!(committed(&mut client, "g", "t"), -1);
}

#[test]
fn a_new_topic_does_not_inherit_the_offsets_of_its_name() {
    let server = Server::start("");
    let mut client = server.client();
    client.create_topic("t", 1, &[]);
    commit(&mut client, "my-group", "t", 5);
    client.ask(&requests::delete_topics(&["t"], 6));
    client.create_topic("t", 1, &[]);
    assert_eq!(committed(&mut client, "my-group", "t"), -1);

    // Kafka keeps this group in partition 12.
    let offsets = client.find_topic(OFFSETS_TOPIC).unwrap();
    wait_until("a tombstone", || {
        let records = client.read_records(&offsets, 12);
        records.iter().map(|record| record.value.is_some()).eq([true, false])
    });
}

#[test]
fn a_commit_larger_than_a_batch_is_stored_whole() {
    let mut server = Server::start("");
    let mut client = server.client();
    client.create_topic("t", 600, &[]);
    let mut request = offset_commit("g", "t", 0, 7);
    let partition = request.topics[0].partitions[0].clone();
    let partition = partition.with_committed_metadata(Some(text(&"m".repeat(4096))));
    request.topics[0].partitions =
        (0..600).map(|index| partition.clone().with_partition_index(index)).collect();
    assert!(client.ask(&request).topics[0].partitions.iter().all(|each| each.error_code == 0));
    server.kill();
    server.resume();

    let answer = server.client().call(&offset_fetch("g", None, 7), 7);
    let offsets = answer.topics[0].partitions.iter().map(|each| each.committed_offset);
    assert!(offsets.eq([7; 600]));
}

#[test]
fn a_name_that_older_versions_could_not_list_is_refused() {
    let server = Server::start("");
    let mut client = server.client();
    let long = "x".repeat(40_000);
    let answer = client.ask(&join_group(&long, "", &[]));
    assert_eq!(answer.error_code, ResponseError::InvalidGroupId.code());
    let answer = client.ask(&join_group("g", "", &[]).with_protocol_type(text(&long)));
    assert_eq!(answer.error_code, ResponseError::InvalidRequest.code());
    assert!(client.call(&ListGroupsRequest::default(), 0).groups.is_empty());
}
