//! What one connection may expect of the order and timing of its answers.

use kafka_protocol::messages::{FetchRequest, MetadataRequest, ProduceRequest};

use crate::support::requests::{self, LATEST};
use crate::support::{Batch, Codec, Server};

#[test]
fn pipelined_requests_are_applied_and_answered_in_order() {
    let server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("topic", 3, &[]);
    // Sizes, codecs and acks vary, so that later requests are often ready before earlier ones.
    for index in 0..300 {
        let batch = Batch::filled(if index % 10 == 0 { 300_000 } else { 10 })
            .compressed(Codec::ALL[index % 4]);
        let acks = if index % 7 == 0 { 1 } else { -1 };
        client
            .send(&requests::produce(&topic, index as i32 % 3, batch.encode()).with_acks(acks), 13);
        client.send(&requests::metadata(&["topic"]), 13);
    }
    for index in 0..300 {
        let answer =
            client.receive::<ProduceRequest>(13).responses.remove(0).partition_responses.remove(0);
        assert_eq!(
            (answer.error_code, answer.index, answer.base_offset),
            (0, index % 3, i64::from(index / 3))
        );
        client.receive::<MetadataRequest>(13);
    }
}

#[test]
fn acks_0_is_never_answered_and_its_error_disconnects() {
    let server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("topic", 1, &[]);
    let unacknowledged =
        |partition| requests::produce(&topic, partition, Batch::of(&["a"]).encode()).with_acks(0);

    client.send_only(&unacknowledged(0), 13);
    assert_eq!(client.append(&topic, 0, &Batch::of(&["b"])), 1);

    client.send_only(&unacknowledged(9), 13);
    assert_eq!(client.receive_frame(), None);
    assert_eq!(server.client().offset_at(&topic, 0, LATEST), 2);
}

#[test]
fn an_append_wakes_every_long_poll() {
    let server = Server::start("");
    let mut producer = server.client();
    let topic = producer.create_topic("topic", 2, &[]);
    let both = [0, 1].map(|partition| requests::fetch_partition(partition, 0));
    let poll = requests::fetch_many(&topic, both).with_min_bytes(1).with_max_wait_ms(i32::MAX);
    let mut consumers = [(); 3].map(|()| server.client());
    consumers.iter_mut().for_each(|consumer| consumer.send(&poll, 18));
    // A synced write elsewhere lets the polls start waiting.
    producer.create_topic("elsewhere", 1, &[]);

    let batch = Batch::of(&["news"]);
    producer.append(&topic, 1, &batch);
    for consumer in &mut consumers {
        let woken = consumer.receive::<FetchRequest>(18).responses.remove(0).partitions.remove(1);
        assert_eq!(Batch::decode_all(&woken.records.unwrap())[0].records, batch.records);
    }
}
