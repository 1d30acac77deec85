//! The site's assignment of a classic group, and its metrics, through the real binary.

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{ConsumerProtocolAssignment, JoinGroupRequest};
use kafka_protocol::protocol::Decodable;

use crate::support::requests::{join_group, leave_group, sync_group};
use crate::support::{Client, Server};

const ALWAYS: &str = "[groups]\nclassic_assignment = \"always\"";

/// Founds a group whose leader assigns nothing. Gives the member's id and what it is given.
fn found(client: &mut Client, group: &str) -> (String, Bytes) {
    let member = client.call::<JoinGroupRequest>(&join_group(group, "", &["t"]), 3).member_id;
    let synced = client.ask(&sync_group(group, &member, 1, &[]));
    assert_eq!(synced.error_code, 0);
    (member.to_string(), synced.assignment)
}

#[test]
fn the_site_assigns_and_the_metrics_follow_the_member() {
    let server = Server::start(ALWAYS);
    let mut client = server.client();
    client.create_topic("t", 3, &[]);
    let (member, mut bytes) = found(&mut client, "g");
    let version = bytes.get_i16();
    let assignment = ConsumerProtocolAssignment::decode(&mut bytes, version).unwrap();
    assert_eq!(assignment.assigned_partitions[0].partitions, [0, 1, 2]);

    assert_eq!(server.metric(r#"sluicegate_group_local_share{group="g"}"#), 1.0);
    let series = format!(r#"sluicegate_group_member_home{{group="g",member="{member}","#);
    let page = server.http_get("/metrics");
    let line = page.lines().find(|line| line.starts_with(&series)).unwrap();
    assert!(line.ends_with(r#"home="1",reason="host"} 1"#), "{line}");

    assert_eq!(client.call(&leave_group("g", &member, 0), 0).error_code, 0);
    assert!(!server.http_get("/metrics").contains(r#"group="g""#));
}

#[test]
fn a_groups_name_stays_text_in_a_label_or_is_left_out() {
    let server = Server::start(ALWAYS);
    let mut client = server.client();
    client.create_topic("t", 1, &[]);
    for group in ["a\"} 7\nb", "a\\\"} 7\nb", &"long".repeat(64)] {
        found(&mut client, group);
    }
    assert_eq!(server.metric(r#"sluicegate_group_local_share{group="a\"} 7\nb"}"#), 1.0);
    assert_eq!(server.metric(r#"sluicegate_group_local_share{group="a\\\"} 7\nb"}"#), 1.0);
    assert_eq!(server.metric("sluicegate_group_local_share"), 2.0);
    assert_eq!(server.metric("sluicegate_group_locality_left_out"), 1.0);
}
