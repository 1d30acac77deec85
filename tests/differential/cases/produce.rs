//! Produce and InitProducerId. After each scenario the log is read back, to compare what was stored.

use bytes::Bytes;
use kafka_protocol::messages::*;

use crate::side::Side;
use crate::support::batch::{DELETE_HORIZON, LOG_APPEND_TIME, TRANSACTIONAL};
use crate::support::{Batch, Codec, Record, Topic, broken, frame, requests, text};
use crate::tree::Tree;

const DAY_MS: i64 = 86_400_000;

fn send(side: &mut Side, case: &str, topic: &Topic, batch: &Batch) {
    side.check(case, &requests::produce(topic, 0, batch.encode()));
}

fn read_back(side: &mut Side, case: &str, topic: &Topic) {
    let batches = side.client.read_batches(topic, 0);
    side.record(case, ApiKey::Produce, side.version, Tree::of(&batches));
}

pub fn init_producer_id(side: &mut Side) {
    let request = requests::init_producer_id;
    let first = side.check("first", &request());
    side.check("second", &request());
    side.check("no timeout", &request().with_transaction_timeout_ms(-1));
    side.check("empty transactional id", &request().with_transactional_id(Some(text(""))));
    if side.version >= 3 {
        side.check("again", &request().with_producer_id(first.producer_id).with_producer_epoch(0));
        side.check("id without epoch", &request().with_producer_id(first.producer_id));
        side.check("epoch without id", &request().with_producer_epoch(3));
    }
}

pub fn routing(side: &mut Side) {
    let topic = side.topic("t", 2, &[]);
    let batch = side.batch(&["a", "b"]).encode();
    let to = |topic: &Topic, partition| requests::produce(topic, partition, batch.clone());
    for acks in [-1, 1, 2, -2] {
        side.check(&format!("acks {acks}"), &to(&topic, 0).with_acks(acks));
    }
    side.check("unknown topic", &to(&Topic::missing(), 0));
    side.check("unknown topic and bad acks", &to(&Topic::missing(), 0).with_acks(5));
    side.check("illegal name", &to(&Topic { name: "a b".to_owned(), id: uuid::Uuid::nil() }, 0));
    side.check("unknown partition", &to(&topic, 2));
    side.check("negative partition", &to(&topic, -1));
    let offsets = side.client.find_topic("__consumer_offsets").unwrap();
    side.check("internal topic", &to(&offsets, 0));
    let mixed = [(1, batch.clone()), (5, batch.clone()), (0, batch.slice(..30))];
    side.check("good and bad partitions", &requests::produce_many(&topic, mixed));
    side.check("no partitions", &requests::produce_many(&topic, []));
    side.check("no topics", &to(&topic, 0).with_topic_data(Vec::new()));

    for (case, partition) in [("after acks 0", 0), ("after an error under acks 0", 9)] {
        side.client.send_only(&to(&topic, partition).with_acks(0), side.version);
        side.check(case, &to(&topic, 1));
    }
    read_back(side, "stored", &topic);

    for old in 0..3 {
        let mut client = side.connect();
        let mut request = frame(&to(&topic, 0), 3, 0);
        request[7] = old;
        client.send_bytes(&request);
        side.record(
            "removed version",
            ApiKey::Produce,
            old.into(),
            Tree::of(&client.receive_frame()),
        );
    }
}

pub fn codecs(side: &mut Side) {
    let header = |name: &'static str, value: Option<&'static str>| {
        (Some(name.into()), value.map(Bytes::from))
    };
    let headers = vec![header("h", Some("1")), header("h", None), header("", Some(""))];
    let batch = Batch::new([
        Record { headers, ..Record::new(Some("key"), Some("value")) },
        Record { timestamp_delta: 9, ..Record::new(None, None) },
        Record { timestamp_delta: -4, ..Record::new(Some(""), Some("")) },
    ]);
    for kind in ["CreateTime", "LogAppendTime"] {
        let topic = side.topic(kind, 1, &[("message.timestamp.type", kind)]);
        for codec in Codec::ALL {
            let batch = batch.clone().at(side.time()).compressed(codec);
            send(side, &format!("{codec:?} under {kind}"), &topic, &batch);
        }
        read_back(side, &format!("stored under {kind}"), &topic);
    }
}

pub fn broken_batches(side: &mut Side) {
    let topic = side.topic("t", 1, &[]);
    for (case, records) in broken::all() {
        let request = requests::produce(&topic, 0, records);
        // One that is accepted must not shift the offsets of the cases after it.
        side.check_part(&case, &request, |answer| {
            let partition = &mut answer.responses[0].partition_responses[0];
            partition.base_offset = partition.base_offset.min(0);
        });
    }
}

/// Batches that no client should send, but that are not plainly broken. Each has a partition.
pub fn oddities(side: &mut Side) {
    let good = side.batch(&["a", "b"]);
    let edited = |edit: fn(&mut Record)| {
        let mut batch = good.clone();
        edit(&mut batch.records[1]);
        batch
    };
    let cases = [
        ("leader epoch set", Batch { leader_epoch: 99, ..good.clone() }),
        ("max timestamp too low", Batch { max_timestamp: 5, ..good.clone() }),
        ("max timestamp too high", Batch { max_timestamp: side.time() + 50, ..good.clone() }),
        ("max timestamp unset", Batch { max_timestamp: -1, ..good.clone() }),
        ("no timestamps", good.clone().at(-1)),
        ("negative timestamps", good.clone().at(-500)),
        ("claims LogAppendTime", Batch { flags: LOG_APPEND_TIME, ..good.clone() }),
        ("claims a delete horizon", Batch { flags: DELETE_HORIZON, ..good.clone() }),
        ("unknown attributes", Batch { flags: 0x4000, ..good.clone() }),
        ("transactional", Batch { flags: TRANSACTIONAL, ..good.clone().idempotent(77, 0, 0) }),
        ("sequence without a producer", good.clone().idempotent(-1, 0, 5)),
        ("producer without an epoch", good.clone().idempotent(77, -1, 0)),
        ("offsets that skip", edited(|record| record.offset_delta = 5)),
        ("record attributes", edited(|record| record.attributes = 1)),
        (
            "header name not UTF-8",
            edited(|record| record.headers = vec![(Some(vec![0xff].into()), None)]),
        ),
    ];
    let topic = side.topic("t", 1, &[]);
    for (case, batch) in cases {
        for codec in [Codec::None, Codec::Lz4] {
            send_and_read(
                side,
                &format!("{case} ({codec:?})"),
                &topic,
                batch.clone().compressed(codec).encode(),
            );
        }
    }
    send_and_read(
        side,
        "bytes after the batch",
        &topic,
        [&good.encode()[..], b"extra"].concat().into(),
    );
}

/// Compares the answer and what it stored, with offsets counted from the log's end before it.
fn send_and_read(side: &mut Side, case: &str, topic: &Topic, records: Bytes) {
    let end = side.client.offset_at(topic, 0, requests::LATEST);
    side.check_part(case, &requests::produce(topic, 0, records), |answer| {
        let partition = &mut answer.responses[0].partition_responses[0];
        partition.base_offset -= if partition.error_code == 0 { end } else { 0 };
    });
    let mut stored = Batch::decode_all(&side.client.fetch(topic, 0, end).records.unwrap());
    stored.iter_mut().for_each(|batch| batch.base_offset -= end);
    side.record(&format!("{case}, stored"), ApiKey::Produce, side.version, Tree::of(&stored));
}

pub fn topic_rules(side: &mut Side) {
    let time = side.time();
    let configs = [
        ("cleanup.policy", "compact"),
        ("max.message.bytes", "200"),
        ("message.timestamp.before.max.ms", "86400000"),
    ];
    let topic = side.topic("t", 1, &configs);
    let keyed = |key, timestamp_delta| Record { timestamp_delta, ..Record::new(key, Some("v")) };
    let sized = |size| Batch::new([Record::new(Some("k"), Some(&"x".repeat(size)))]);
    for codec in [Codec::None, Codec::Gzip] {
        for (case, batch) in [
            ("keyed", Batch::new([keyed(Some("k"), 0)])),
            ("without keys", Batch::new([keyed(None, 0), keyed(Some("k"), 0), keyed(None, 0)])),
            ("too old", Batch::new([keyed(Some("k"), 0), keyed(Some("k"), -2 * DAY_MS)])),
            ("too new", Batch::new([keyed(Some("k"), DAY_MS), keyed(Some("k"), 0)])),
            ("without a key and too new", Batch::new([keyed(None, 0), keyed(Some("k"), DAY_MS)])),
            ("at the size limit", sized(129)),
            ("over the size limit", sized(130)),
        ] {
            send(side, &format!("{case} ({codec:?})"), &topic, &batch.at(time).compressed(codec));
        }
    }
    read_back(side, "stored", &topic);

    let topic = side.topic(
        "segments",
        1,
        &[("segment.bytes", "1048576"), ("max.message.bytes", "2000000")],
    );
    send(side, "larger than a segment", &topic, &Batch::filled(1 << 20).at(time));
    let topic = side.topic("replicas", 1, &[("min.insync.replicas", "2")]);
    send(side, "more in-sync replicas than there are", &topic, &side.batch(&["a"]));
}

pub fn idempotence(side: &mut Side) {
    let topic = side.topic("t", 1, &[]);
    let [one, two, three] =
        [(); 3].map(|()| side.client.ask(&requests::init_producer_id()).producer_id.0);
    for (case, producer, epoch, sequence, count) in [
        ("first", one, 0, 0, 2),
        ("next", one, 0, 2, 2),
        ("retry of the last", one, 0, 2, 2),
        ("retry of the first", one, 0, 0, 2),
        ("gap", one, 0, 5, 1),
        ("overlap", one, 0, 3, 2),
        ("retry of another length", one, 0, 2, 1),
        ("third", one, 0, 4, 1),
        ("fourth", one, 0, 5, 1),
        ("fifth", one, 0, 6, 1),
        ("sixth", one, 0, 7, 1),
        ("retry five back", one, 0, 2, 2),
        ("retry six back", one, 0, 0, 2),
        ("new epoch in mid-sequence", one, 1, 8, 1),
        ("new epoch", one, 1, 0, 1),
        ("old epoch", one, 0, 8, 1),
        ("retry in the old epoch", one, 0, 7, 1),
        ("unknown producer in mid-sequence", two, 3, 40, 1),
        ("before the wrap", three, 0, i32::MAX - 1, 1),
        ("across the wrap", three, 0, i32::MAX, 3),
        ("after the wrap", three, 0, 2, 1),
        ("retry across the wrap", three, 0, i32::MAX, 3),
    ] {
        let batch = side.batch(&["v"; 3][..count]).idempotent(producer, epoch, sequence);
        send(side, case, &topic, &batch);
    }
    read_back(side, "stored", &topic);
    side.client.ask(&requests::delete_records(&topic, 0, -1));
    send(
        side,
        "next after its records were deleted",
        &topic,
        &side.batch(&["v"]).idempotent(one, 1, 1),
    );
}
