//! What outlives the process.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::DescribeClusterRequest;

use crate::support::requests::{self, LATEST, SET, TOPIC};
use crate::support::{Batch, Server};

/// Both ways to stop.
pub const STOPS: [fn(&mut Server); 2] = [Server::kill, Server::terminate];

#[test]
fn a_retry_after_a_restart_gets_its_first_offset() {
    let mut server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("topic", 1, &[]);
    let producer = client.ask(&requests::init_producer_id()).producer_id.0;
    let batch = |sequence| Batch::of(&["v"]).idempotent(producer, 0, sequence);
    let mut next = 0;
    for stop in STOPS.repeat(2) {
        for sequence in next..next + 6 {
            assert_eq!(client.append(&topic, 0, &batch(sequence)), i64::from(sequence));
        }
        next += 6;
        stop(&mut server);
        server.resume();
        client = server.client();

        for sequence in next - 5..next {
            assert_eq!(client.append(&topic, 0, &batch(sequence)), i64::from(sequence));
        }
        let gap = client.produce(&topic, 0, batch(next + 1).encode());
        assert_eq!(gap.error_code, ResponseError::OutOfOrderSequenceNumber.code());
        assert_eq!(client.offset_at(&topic, 0, LATEST), i64::from(next));
        assert_ne!(client.ask(&requests::init_producer_id()).producer_id.0, producer);
    }
}

#[test]
fn a_restart_gives_each_partition_of_the_largest_topic_one_new_epoch() {
    let mut server = Server::start("");
    server.client().create_topic("topic", 10_000, &[]);
    server.kill();
    server.resume();
    let partitions =
        server.client().ask(&requests::metadata(&["topic"])).topics.remove(0).partitions;
    assert_eq!(partitions.iter().filter(|it| it.leader_epoch == 1).count(), 10_000);
}

#[test]
fn every_restart_takes_a_new_epoch() {
    let mut server = Server::start("");
    let topic = server.client().create_topic("topic", 1, &[]);
    let epoch_of = |server: &Server| {
        server.client().ask(&requests::metadata(&["topic"])).topics[0].partitions[0].leader_epoch
    };
    let mut epochs = Vec::new();
    for stop in STOPS.repeat(2) {
        epochs.push(epoch_of(&server));
        server.client().append(&topic, 0, &Batch::of(&["v"]));
        stop(&mut server);
        server.resume();
        assert!(epoch_of(&server) > *epochs.last().unwrap());
    }

    let mut client = server.client();
    let stamped: Vec<_> =
        client.read_batches(&topic, 0).iter().map(|batch| batch.leader_epoch).collect();
    assert_eq!(stamped, epochs);
    for (&epoch, end) in epochs.iter().zip(1..) {
        let found = client
            .ask(&requests::offset_for_leader_epoch(&topic, 0, epoch))
            .topics
            .remove(0)
            .partitions
            .remove(0);
        assert_eq!((found.error_code, found.leader_epoch, found.end_offset), (0, epoch, end));
    }
    let stale = requests::fetch_partition(0, 0).with_current_leader_epoch(epochs[3]);
    let answer = client.ask(&requests::fetch_many(&topic, [stale]));
    assert_eq!(
        answer.responses[0].partitions[0].error_code,
        ResponseError::FencedLeaderEpoch.code()
    );
}

#[test]
fn ids_partitions_and_configs_survive() {
    let mut server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("topic", 1, &[("retention.ms", "-1")]);
    client.ask(&requests::create_partitions("topic", 3));
    client.ask(&requests::incremental_alter_configs(
        TOPIC,
        "topic",
        &[(SET, "retention.bytes", Some("77"))],
    ));
    let cluster = client.ask(&DescribeClusterRequest::default()).cluster_id;
    for stop in STOPS {
        stop(&mut server);
        server.resume();
        let mut client = server.client();
        let metadata = client.ask(&requests::metadata(&["topic"]));
        assert_eq!(metadata.cluster_id.as_ref(), Some(&cluster));
        assert_eq!(
            (metadata.topics[0].topic_id, metadata.topics[0].partitions.len()),
            (topic.id, 3)
        );
        for (key, value) in [("retention.ms", "-1"), ("retention.bytes", "77")] {
            let described = client.ask(&requests::describe_configs(TOPIC, "topic", &[key]));
            assert_eq!(described.results[0].configs[0].value.as_deref(), Some(value));
        }
    }
}

#[test]
fn ten_thousand_partitions_work_with_1024_files() {
    const PARTITIONS: i32 = 10_000;
    let mut server = Server::start_limited("", "-n 1024");
    let mut client = server.client();
    let topic = client.create_topic("wide", PARTITIONS, &[]);
    let batches =
        (0..PARTITIONS).map(|partition| (partition, Batch::of(&[&partition.to_string()]).encode()));
    let written = client
        .ask(&requests::produce_many(&topic, batches))
        .responses
        .remove(0)
        .partition_responses;
    assert_eq!(written.iter().filter(|answer| answer.error_code == 0).count(), PARTITIONS as usize);

    let assert_readable = |server: &Server| {
        let all = (0..PARTITIONS).map(|partition| requests::fetch_partition(partition, 0));
        let fetched =
            server.client().ask(&requests::fetch_many(&topic, all)).responses.remove(0).partitions;
        assert_eq!(fetched.len(), PARTITIONS as usize);
        for partition in fetched {
            assert_eq!(partition.error_code, 0);
            let value =
                Batch::decode_all(&partition.records.unwrap()).remove(0).records.remove(0).value;
            assert_eq!(value.unwrap(), partition.partition_index.to_string());
        }
    };
    assert_readable(&server);
    for stop in STOPS {
        stop(&mut server);
        server.resume();
        assert_readable(&server);
    }
}
