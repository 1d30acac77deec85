//! What a client asks to find its way.

use bytes::Buf;
use kafka_protocol::messages::describe_topic_partitions_request::Cursor;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Decodable;

use crate::side::Side;
use crate::support::{Topic, frame, requests, text};
use crate::tree::Tree;

pub fn api_versions(side: &mut Side) {
    let request = requests::api_versions();
    side.check("plain", &request);
    side.check("bad software name", &request.clone().with_client_software_name(text("a b")));
    side.check("no software version", &request.clone().with_client_software_version(text("")));

    let mut client = side.connect();
    let mut too_new = frame(&request, 4, 0);
    too_new[7] = 99;
    client.send_bytes(&too_new);
    let mut answer = client.receive_frame().unwrap();
    answer.advance(4);
    let answer = ApiVersionsResponse::decode(&mut answer, 0).unwrap();
    side.record("too new", ApiKey::ApiVersions, 99, Tree::of(&answer));
}

pub fn metadata(side: &mut Side) {
    let version = side.version;
    let topic = side.topic("t", 3, &[]);
    // Before v4 a request cannot forbid creation.
    let named =
        |names: &[&str]| requests::metadata(names).with_allow_auto_topic_creation(version < 4);
    side.check("one topic", &named(&[&topic.name]));
    side.check("the same topic twice", &named(&[&topic.name, &topic.name]));
    side.check("illegal names", &named(&["a b", "", ".", "..", &"x".repeat(250)]));
    if version >= 4 {
        side.check("unknown topic", &named(&[&side.name("unknown")]));
    }
    let creating = |name: &str| named(&[name]).with_allow_auto_topic_creation(true);
    side.check("illegal name to create", &creating("a/b"));
    let new = creating(&side.name("new"));
    side.check("topic to create", &new);
    side.settle();
    side.check("created topic", &new);

    let ours = |answer: &mut MetadataResponse| {
        answer.topics.retain(|found| found.name == Some(text(&topic.name)))
    };
    side.check_part("empty list", &named(&[]), ours);
    if version >= 1 {
        side.check_part("null list", &named(&[]).with_topics(None), ours);
    }
    side.check_part("internal topic", &named(&["__consumer_offsets"]), |answer| {
        answer.topics.iter_mut().for_each(|topic| topic.partitions.clear());
    });
    if version >= 8 {
        let request = named(&[&topic.name, &side.name("unknown")])
            .with_include_topic_authorized_operations(true)
            .with_include_cluster_authorized_operations(version <= 10);
        side.check("authorized operations", &request);
    }
    if version >= 10 {
        metadata_by_id(side, &topic);
    }
}

fn metadata_by_id(side: &mut Side, topic: &Topic) {
    let by_id = |id| MetadataRequestTopic::default().with_topic_id(id).with_name(None);
    let by_name = MetadataRequestTopic::default().with_name(Some(text(&side.name("new"))));
    for (case, topics) in [
        ("by id", vec![by_id(topic.id)]),
        ("by unknown id", vec![by_id(Topic::missing().id)]),
        ("by id and by name", vec![by_id(topic.id), by_name.clone()]),
        ("by id with another's name", vec![by_name.with_topic_id(topic.id)]),
        ("by neither", vec![by_id(uuid::Uuid::nil())]),
    ] {
        side.check(case, &requests::metadata(&[]).with_topics(Some(topics)));
    }
}

pub fn describe_cluster(side: &mut Side) {
    let request = DescribeClusterRequest::default;
    side.check("plain", &request());
    side.check(
        "authorized operations",
        &request().with_include_cluster_authorized_operations(true),
    );
    if side.version >= 1 {
        side.check("controllers", &request().with_endpoint_type(2));
        side.check("unknown endpoint type", &request().with_endpoint_type(9));
    }
    if side.version >= 2 {
        side.check("fenced brokers", &request().with_include_fenced_brokers(true));
    }
}

pub fn describe_topic_partitions(side: &mut Side) {
    let (a, b) = (side.topic("a", 3, &[]).name, side.topic("b", 2, &[]).name);
    let both = requests::describe_topic_partitions(&[&b, &a]);
    let from = |name: &str, partition| {
        Some(Cursor::default().with_topic_name(text(name)).with_partition_index(partition))
    };
    side.check("two topics", &both);
    side.check(
        "unknown, illegal and repeated",
        &requests::describe_topic_partitions(&[&side.name("c"), &a, "a b", &a]),
    );
    for limit in [-1, 0, 1, 3, 4, 5] {
        side.check(&format!("limit {limit}"), &both.clone().with_response_partition_limit(limit));
    }
    for (case, cursor) in [
        ("cursor inside a topic", from(&a, 2)),
        ("cursor at the second topic", from(&b, 0)),
        ("cursor past a topic's end", from(&a, 9)),
        ("negative cursor", from(&a, -1)),
        ("cursor outside the request", from("other", 0)),
    ] {
        side.check(case, &both.clone().with_cursor(cursor));
    }
    let all = requests::describe_topic_partitions(&[]).with_response_partition_limit(3);
    side.check("all topics from a cursor", &all.with_cursor(from(&a, 1)));
}

pub fn describe_log_dirs(side: &mut Side) {
    let topic = side.topic("t", 3, &[]);
    side.client.append(&topic, 1, &side.batch(&["a", "b"]));
    side.check("some partitions", &requests::describe_log_dirs(&topic, &[0, 1, 7]));
    side.check("no partitions", &requests::describe_log_dirs(&topic, &[]));
    side.check("unknown topic", &requests::describe_log_dirs(&Topic::missing(), &[0]));
    side.check("no topics", &DescribeLogDirsRequest::default().with_topics(Some(Vec::new())));
    side.check_part("all topics", &DescribeLogDirsRequest::default().with_topics(None), |answer| {
        answer
            .results
            .iter_mut()
            .for_each(|dir| dir.topics.retain(|found| **found.name == topic.name));
    });
}

pub fn find_coordinator(side: &mut Side) {
    let version = side.version;
    let request = requests::find_coordinator(&side.name("g"), version);
    side.check("group", &request);
    side.check("empty key", &requests::find_coordinator("", version));
    if version >= 1 {
        side.check("unknown key type", &request.clone().with_key_type(9));
    }
    if version >= 4 {
        side.check("no keys", &request.clone().with_coordinator_keys(Vec::new()));
        side.check(
            "several keys",
            &request.with_coordinator_keys(["a", "b", "a"].map(text).into()),
        );
    }
}
