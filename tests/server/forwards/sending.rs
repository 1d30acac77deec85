//! What arrives, and where.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ListGroupsRequest;

use super::*;
use crate::support::batch::{CONTROL, TRANSACTIONAL};
use crate::support::transactions::init;
use crate::support::{Codec, Record, requests};

#[test]
fn a_record_keeps_all_that_it_had_and_its_compression() {
    let hub = Server::start("");
    let edge = Server::start(&forward(hub.address(), "prefix = 'edge.'"));
    let topic = edge.client().create_topic("t", 6, &[("cleanup.policy", "compact")]);
    let header = |key: &'static str, value: Option<Bytes>| (Some(Bytes::from(key)), value);
    let own = vec![header("h", Some("1".into())), header("h", None)];
    let records = |headers: &Vec<_>| {
        [
            Record { headers: headers.clone(), ..Record::new(Some("k"), Some("v")) },
            Record {
                headers: headers.clone(),
                timestamp_delta: -5,
                ..Record::new(Some("gone"), None)
            },
        ]
    };
    for (codec, partition) in Codec::ALL.into_iter().zip(0..) {
        edge.client().append(
            &topic,
            partition,
            &Batch::new(records(&own)).at(1_700_000_000_000).compressed(codec),
        );
    }

    let site = edge.client().ask(&requests::metadata(&[])).cluster_id.unwrap();
    let marked = [own.clone(), vec![header("sluicegate.path", Some(site.into_bytes()))]].concat();
    let there = wait_for("the topic", || hub.client().find_topic("edge.t"));
    for (codec, partition) in Codec::ALL.into_iter().zip(0..) {
        let arrived = wait_for("the batch", || {
            hub.client().read_batches(&there, partition).into_iter().next()
        });
        assert_eq!(
            (arrived.base_timestamp, &arrived.records),
            (1_700_000_000_000, &Batch::new(records(&marked)).records)
        );
        let [sent, kept] = [codec, arrived.codec].map(|it| format!("{it:?}").replace("Xerial", ""));
        assert_eq!(kept, sent);
    }
    let policy = hub.client().ask(&requests::describe_configs(
        requests::TOPIC,
        "edge.t",
        &["cleanup.policy"],
    ));
    assert_eq!(policy.results[0].configs[0].value.as_deref(), Some("compact"));
}

#[test]
fn a_topic_that_it_creates_has_room_for_the_largest_record_and_its_header() {
    let (edge, _, hub) = pair("");
    let (topic, value) = (
        edge.client().create_topic("tight", 1, &[("max.message.bytes", "2000")]),
        "x".repeat(1925),
    );
    write(&edge, &topic, &[&value]);
    wait_for_values(&hub, "tight", &[&value]);
}

#[test]
fn only_committed_records_are_sent() {
    let (edge, topic, hub) = pair("");
    let mut client = edge.client();
    let mut producer = client.take_id(&init("writer"));
    for (value, commits) in [("aborted", false), ("committed", true), ("aborted too", false)] {
        client.ask(&producer.produce(&topic, 0, 0, Batch::of(&[value])));
        write(&edge, &topic, &["plain"]);
        producer = producer.at_epoch(client.ask(&producer.end(commits)).producer_epoch);
        client.await_state("writer", if commits { "CompleteCommit" } else { "CompleteAbort" });
    }
    client.ask(&producer.produce(&topic, 0, 0, Batch::of(&["open"])));
    wait_for_quiet(&edge, &["t"]);
    wait_for_values(&hub, "t", &["plain", "committed", "plain", "plain"]);
}

#[test]
fn partitions_fold_into_a_smaller_topic_and_their_positions_outlast_its_growth() {
    let hub = Server::start("");
    hub.client().create_topic("t", 2, &[]);
    let mut edge = Server::start(&forward(hub.address(), ""));
    let topic = edge.client().create_topic("t", 5, &[]);
    let write_each = |edge: &Server, round| {
        (0..5).for_each(|n| {
            _ = edge.client().append(&topic, n, &Batch::of(&[&format!("{round}{n}")]))
        })
    };
    let sorted = |partition| {
        let mut values = read(&hub, "t", partition);
        values.sort();
        values.join(" ")
    };
    write_each(&edge, "a");
    wait_until("the first round", || [0, 1].map(sorted) == ["a0 a2 a4", "a1 a3"]);

    edge.terminate();
    hub.client().ask(&requests::create_partitions("t", 3));
    edge.resume();
    write_each(&edge, "b");
    wait_until("the same places", || [0, 1].map(sorted) == ["a0 a2 a4 b0 b2 b4", "a1 a3 b1 b3"]);

    // Without this site's copy, only the target knows the positions.
    edge.restart_with("");
    let groups = edge.client().ask(&ListGroupsRequest::default()).groups;
    let commit = edge.client().ask(&requests::offset_commit(&groups[0].group_id, "t", 0, 0));
    assert_eq!(commit.topics[0].partitions[0].error_code, ResponseError::InvalidGroupId.code());
    assert_eq!(
        edge.client().ask(&requests::delete_groups(&[&groups[0].group_id])).results[0].error_code,
        0
    );
    hub.client().ask(&requests::create_partitions("t", 5));
    edge.reload(&forward(hub.address(), "")).unwrap();
    write_each(&edge, "c");
    wait_until("the same numbers", || {
        [0, 1, 2, 3, 4].map(sorted) == ["a0 a2 a4 b0 b2 b4 c0", "a1 a3 b1 b3 c1", "c2", "c3", "c4"]
    });
}

#[test]
fn this_sites_copy_takes_over_from_a_position_that_the_target_has_lost() {
    let (mut edge, topic, hub) = pair("");
    write(&edge, &topic, &["a"]);
    wait_for_values(&hub, "t", &["a"]);
    edge.terminate();
    let groups = hub.client().ask(&ListGroupsRequest::default()).groups;
    let deletion = requests::delete_groups(&[&groups[0].group_id]);
    wait_until("the deletion", || hub.client().ask(&deletion).results[0].error_code == 0);
    edge.resume();
    write(&edge, &topic, &["b"]);
    wait_for_values(&hub, "t", &["a", "b"]);
}

#[test]
fn latest_leaves_out_only_what_was_there_and_at_least_once_uses_no_transaction() {
    let (hub, mut edge) = (Server::start(""), Server::start(""));
    let old = edge.client().create_topic("old", 1, &[]);
    write(&edge, &old, &["before"]);
    let config = forward(hub.address(), "start = 'latest'\ndelivery = 'at_least_once'");
    edge.restart_with(&config);
    write(&edge, &old, &["after"]);
    wait_for_values(&hub, "old", &["after"]);

    edge.restart_with("");
    write(&edge, &old, &["meanwhile"]);
    let new = edge.client().create_topic("new", 1, &[]);
    write(&edge, &new, &["first"]);
    assert!(edge.reload(&config).unwrap().contains("Forwards  up added"));
    wait_for_values(&hub, "new", &["first"]);
    wait_for_values(&hub, "old", &["after", "meanwhile"]);
    let there = hub.client().find_topic("old").unwrap();
    assert!(
        hub.client()
            .read_batches(&there, 0)
            .iter()
            .all(|it| it.flags & (TRANSACTIONAL | CONTROL) == 0)
    );
}

#[test]
fn a_topic_that_is_made_again_is_sent_from_its_start() {
    let (edge, topic, hub) = pair("");
    write(&edge, &topic, &["a", "b"]);
    wait_for_values(&hub, "t", &["a", "b"]);
    edge.client().ask(&requests::delete_topics(&["t"], 6));
    write(&edge, &edge.client().create_topic("t", 1, &[]), &["c"]);
    wait_for_values(&hub, "t", &["a", "b", "c"]);
}

#[test]
fn a_pause_outlasts_a_restart() {
    let (mut edge, topic, hub) = pair("");
    assert!(command(&edge, "pause down").unwrap_err().contains(r#"no forward "down""#));
    assert!(command(&edge, "pause up").unwrap().contains(": paused"));
    edge.kill();
    edge.resume();
    write(&edge, &topic, &["a", "b"]);
    wait_for_status(&edge, "/total/lag", 2);
    assert_eq!(
        (status(&edge)["state"].as_str(), hub.client().find_topic("t").is_none()),
        (Some("paused"), true)
    );
    command(&edge, "resume").unwrap();
    wait_for_values(&hub, "t", &["a", "b"]);
}

#[test]
fn a_backlog_of_many_rounds_arrives_in_order_though_some_batches_are_too_large() {
    let (hub, edge) = (Server::start(""), Server::start(""));
    hub.client().create_topic("t", 4, &[("max.message.bytes", "300000")]);
    let topic = edge.client().create_topic("t", 4, &[]);
    let values = Vec::from_iter((0..600).map(|number| format!("{number:05000}")));
    for (some, number) in values.chunks(50).flat_map(|it| [it; 4]).zip(0..) {
        let batch = Batch::of(&Vec::from_iter(some.iter().map(String::as_str)));
        edge.client().append(
            &topic,
            number % 4,
            &batch.compressed([Codec::None, Codec::Lz4][number as usize % 4 / 3]),
        );
    }
    edge.reload(&forward(hub.address(), "")).unwrap();
    wait_for_quiet(&edge, &["t"]);
    for partition in 0..4 {
        let arrived = wait_for("the last marker", || {
            Some(read(&hub, "t", partition)).filter(|it| it.len() >= values.len())
        });
        assert!(arrived == values, "{} records", arrived.len());
    }
}
