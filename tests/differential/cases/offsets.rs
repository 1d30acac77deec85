//! ListOffsets, OffsetForLeaderEpoch and DeleteRecords.

use kafka_protocol::messages::*;

use crate::side::Side;
use crate::support::requests::{self, EARLIEST, LATEST};
use crate::support::{Batch, Codec, Record, Topic};

/// Partition 0 has nine records whose times do not rise in order; partition 1 is empty.
fn filled(side: &mut Side) -> Topic {
    let topic = side.topic("t", 2, &[]);
    for (deltas, codec) in
        [([10, 30, 20], Codec::None), ([40, 90, 90], Codec::Gzip), ([50, 90, 60], Codec::None)]
    {
        let records = deltas
            .map(|timestamp_delta| Record { timestamp_delta, ..Record::new(None, Some("v")) });
        side.client.append(&topic, 0, &Batch::new(records).at(side.time()).compressed(codec));
    }
    topic
}

pub fn list_offsets(side: &mut Side) {
    let topic = filled(side);
    every_timestamp(side, "full", &topic, 0);
    every_timestamp(side, "empty", &topic, 1);
    side.check("unknown partition", &requests::list_offsets(&topic, 2, LATEST));
    side.check("unknown topic", &requests::list_offsets(&Topic::missing(), 0, EARLIEST));
    let latest = requests::list_offsets(&topic, 0, LATEST);
    side.check("no topics", &latest.clone().with_topics(Vec::new()));
    side.check("a partition twice", &latest.clone().with_topics([&latest.topics[..]; 2].concat()));
    side.check("as a debugging replica", &latest.clone().with_replica_id(BrokerId(-2)));
    if side.version >= 2 {
        side.check("read_committed", &latest.clone().with_isolation_level(1));
    }
    for epoch in [0, 1, -2] {
        let mut request = latest.clone();
        request.topics[0].partitions[0].current_leader_epoch = epoch;
        side.check(&format!("current epoch {epoch}"), &request);
    }
    side.client.ask(&requests::delete_records(&topic, 0, 2));
    every_timestamp(side, "trimmed", &topic, 0);

    let stamped = side.topic("stamped", 1, &[("message.timestamp.type", "LogAppendTime")]);
    side.client.append(&stamped, 0, &side.batch(&["a", "b"]));
    every_timestamp(side, "LogAppendTime", &stamped, 0);
}

fn every_timestamp(side: &mut Side, log: &str, topic: &Topic, partition: i32) {
    for special in -7..=0 {
        side.check(
            &format!("{log} log at {special}"),
            &requests::list_offsets(topic, partition, special),
        );
    }
    for delta in [10, 11, 20, 31, 55, 90, 91] {
        let request = requests::list_offsets(topic, partition, side.time() + delta);
        side.check(&format!("{log} log at +{delta}"), &request);
    }
}

pub fn offset_for_leader_epoch(side: &mut Side) {
    let topic = filled(side);
    for (log, partition) in [("full", 0), ("empty", 1), ("unknown", 2)] {
        for epoch in [-1, 0, 1] {
            side.check(
                &format!("epoch {epoch} of the {log} log"),
                &requests::offset_for_leader_epoch(&topic, partition, epoch),
            );
        }
    }
    side.check("unknown topic", &requests::offset_for_leader_epoch(&Topic::missing(), 0, 0));
    for epoch in [0, 1, -2] {
        let mut request = requests::offset_for_leader_epoch(&topic, 0, 0);
        request.topics[0].partitions[0].current_leader_epoch = epoch;
        side.check(&format!("current epoch {epoch}"), &request);
    }
}

pub fn delete_records(side: &mut Side) {
    let topic = filled(side);
    for (case, offset) in [
        ("nothing", 0),
        ("inside a batch", 4),
        ("backwards", 2),
        ("past the end", 10),
        ("negative", -2),
        ("all", -1),
        ("at the end", 9),
    ] {
        side.check(case, &requests::delete_records(&topic, 0, offset));
        side.check(&format!("start after {case}"), &requests::list_offsets(&topic, 0, EARLIEST));
    }
    side.check("produce afterwards", &requests::produce(&topic, 0, side.batch(&["a"]).encode()));
    side.check("empty log", &requests::delete_records(&topic, 1, -1));
    side.check("unknown partition", &requests::delete_records(&topic, 2, 0));
    side.check("unknown topic", &requests::delete_records(&Topic::missing(), 0, 0));
    let offsets = side.client.find_topic("__consumer_offsets").unwrap();
    side.check("internal topic", &requests::delete_records(&offsets, 0, 0));
    for (name, policy) in [("compact", "compact"), ("both", "compact,delete")] {
        let topic = side.topic(name, 1, &[("cleanup.policy", policy)]);
        side.check(policy, &requests::delete_records(&topic, 0, 0));
    }
}
