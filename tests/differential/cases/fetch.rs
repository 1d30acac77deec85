//! Fetch.

use kafka_protocol::messages::fetch_request::{FetchPartition, ForgottenTopic};
use kafka_protocol::messages::*;

use crate::side::Side;
use crate::support::requests::{self, fetch, fetch_many, fetch_partition};
use crate::support::{Codec, Topic, text};

/// Far longer than the client's patience, so a fetch that waits by mistake fails.
const FOREVER_MS: i32 = 600_000;

/// Each partition but the last, which is empty, has offsets 0 to 5 in three batches of equal size.
fn filled(side: &mut Side, partitions: i32) -> (Topic, i32) {
    let topic = side.topic("t", partitions, &[]);
    let batch = side.batch(&["a", "b"]);
    for partition in (0..partitions - 1).flat_map(|partition| [partition; 3]) {
        side.client.append(&topic, partition, &batch);
    }
    (topic, batch.encode().len() as i32)
}

pub fn positions(side: &mut Side) {
    let (topic, _) = filled(side, 3);
    for offset in [0, 1, 2, 5, 6, 7, -1, i64::MAX] {
        side.check(&format!("offset {offset}"), &fetch(&topic, 0, offset));
    }
    side.check("empty partition", &fetch(&topic, 2, 0));
    side.check("unknown partition", &fetch(&topic, 3, 0));
    side.check("negative partition", &fetch(&topic, -1, 0));
    side.check("unknown topic", &fetch(&Topic::missing(), 0, 0));
    side.check("no partitions", &fetch_many(&topic, []));
    side.check("no topics", &FetchRequest::default());
    side.check(
        "good and bad partitions",
        &fetch_many(&topic, [(1, 4), (0, 99), (2, 0), (9, 0)].map(|(p, o)| fetch_partition(p, o))),
    );
    side.check(
        "a partition twice",
        &fetch_many(&topic, [fetch_partition(0, 0), fetch_partition(0, 4)]),
    );
    side.check(
        "an unknown partition first",
        &fetch_many(&topic, [fetch_partition(9, 0), fetch_partition(2, 0)]),
    );
    side.check("from a rack", &fetch(&topic, 0, 4).with_rack_id(text("elsewhere")));
    for (case, partition, offset) in
        [("records", 0, 2), ("the end", 0, 6), ("out of range", 0, 9), ("unknown partition", 9, 0)]
    {
        side.check(
            &format!("read_committed, {case}"),
            &fetch(&topic, partition, offset).with_isolation_level(1),
        );
    }
    side.check("unknown isolation level", &fetch(&topic, 0, 4).with_isolation_level(7));
    epochs(side, &topic);

    side.client.ask(&requests::delete_records(&topic, 1, 3));
    side.check("before the log's start", &fetch(&topic, 1, 2));
    side.check("log's start inside a batch", &fetch(&topic, 1, 3));
    side.client.append(&topic, 2, &side.batch(&["z"]).compressed(Codec::Zstd));
    side.check("zstd", &fetch(&topic, 2, 0));
}

fn epochs(side: &mut Side, topic: &Topic) {
    for epoch in [0, 1, -2] {
        let partition = fetch_partition(0, 4).with_current_leader_epoch(epoch);
        side.check(&format!("current epoch {epoch}"), &fetch_many(topic, [partition]));
    }
    if side.version >= 12 {
        for (epoch, offset) in [(0, 4), (0, 6), (0, 9), (1, 4)] {
            let partition = fetch_partition(0, offset).with_last_fetched_epoch(epoch);
            side.check(
                &format!("last fetched epoch {epoch} at {offset}"),
                &fetch_many(topic, [partition]),
            );
        }
    }
}

pub fn limits(side: &mut Side) {
    let (topic, size) = filled(side, 3);
    let limited = |order: [i32; 2], limit| {
        fetch_many(
            &topic,
            order.map(|partition| fetch_partition(partition, 0).with_partition_max_bytes(limit)),
        )
    };
    for (case, limit) in [
        ("zero", 0),
        ("one byte", 1),
        ("one batch", size),
        ("a batch and a half", size * 3 / 2),
        ("two batches", size * 2),
        ("negative", -1),
    ] {
        side.check(&format!("partition limit of {case}"), &limited([0, 1], limit));
        side.check(
            &format!("request limit of {case}"),
            &limited([1, 0], 1 << 20).with_max_bytes(limit),
        );
    }
    side.check("request limit of four batches", &limited([0, 1], 1 << 20).with_max_bytes(size * 4));
    side.check("first batch after an empty partition", &limited([2, 0], 1));
}

pub fn waiting(side: &mut Side) {
    let (topic, size) = filled(side, 2);
    let patient = |request: FetchRequest, min_bytes| {
        request.with_min_bytes(min_bytes).with_max_wait_ms(FOREVER_MS)
    };
    side.check("nothing comes", &fetch(&topic, 1, 0).with_min_bytes(1).with_max_wait_ms(20));
    side.check(
        "too little comes",
        &fetch(&topic, 0, 4).with_min_bytes(size + 1).with_max_wait_ms(20),
    );
    side.check("negative wait", &fetch(&topic, 1, 0).with_min_bytes(1).with_max_wait_ms(-1));
    side.check("enough is there", &patient(fetch(&topic, 0, 4), size));
    side.check("nothing is wanted", &patient(fetch(&topic, 1, 0), 0));
    side.check("no partitions", &patient(fetch_many(&topic, []), 1));
    side.check(
        "an error",
        &patient(fetch_many(&topic, [fetch_partition(1, 0), fetch_partition(0, 99)]), 1),
    );

    let pending = side.begin(&patient(fetch(&topic, 0, 4), size * 3));
    side.client.append(&topic, 0, &side.batch(&["c", "d"]));
    side.client.append(&topic, 0, &side.batch(&["e", "f"]));
    side.finish("woken once there is enough", pending);
}

/// KIP-227. A session's epoch counts the requests that it has accepted.
pub fn sessions(side: &mut Side) {
    if side.version < 7 {
        return;
    }
    let (topic, size) = filled(side, 3);
    let at = |positions: &[(i32, i64)]| -> Vec<FetchPartition> {
        positions.iter().map(|&(p, o)| fetch_partition(p, o)).collect()
    };
    let opening = fetch_many(&topic, at(&[(0, 4), (2, 0)])).with_session_epoch(0);
    let id = side.check("open", &opening).session_id;
    let next = |epoch, positions: &[(i32, i64)]| {
        let request = if positions.is_empty() {
            FetchRequest::default()
        } else {
            fetch_many(&topic, at(positions))
        };
        request.with_session_id(id).with_session_epoch(epoch)
    };
    side.check("nothing consumed", &next(1, &[]));
    side.check("all consumed", &next(2, &[(0, 6)]));
    side.client.append(&topic, 2, &side.batch(&["c"]));
    side.check("new records", &next(3, &[]));
    side.check("added partition", &next(4, &[(2, 1), (1, 6)]));
    side.client.ask(&requests::delete_records(&topic, 1, 2));
    side.check("new log start", &next(5, &[]));
    side.check("old epoch", &next(5, &[]));
    side.check("future epoch", &next(9, &[]));
    side.check("unknown partition", &next(6, &[(7, 0)]));
    side.check("its error again", &next(7, &[]));
    let forgotten = ForgottenTopic::default()
        .with_topic(text(&topic.name))
        .with_topic_id(topic.id)
        .with_partitions(vec![7, 2]);
    side.client.append(&topic, 2, &side.batch(&["d"]));
    side.check(
        "forgotten partitions",
        &next(8, &[]).with_forgotten_topics_data(vec![forgotten.clone()]),
    );
    side.check("room for one", &next(9, &[(0, 4), (1, 4)]).with_max_bytes(size));
    side.check("the other's turn", &next(10, &[]).with_max_bytes(size));
    side.check(
        "all forgotten",
        &next(11, &[]).with_forgotten_topics_data(vec![forgotten.with_partitions(vec![0, 1])]),
    );
    side.check("after all were forgotten", &next(12, &[]));

    let id = side.check("open another", &opening).session_id;
    let replaced = side.check("replace", &opening.clone().with_session_id(id)).session_id;
    side.check("use the replaced", &next(1, &[]).with_session_id(id));
    side.check("close", &next(-1, &[(0, 4)]).with_session_id(replaced));
    side.check("use the closed", &next(1, &[]).with_session_id(replaced));
    side.check("epoch without a session", &next(3, &[(0, 4)]).with_session_id(0));
    side.check("open with nothing", &FetchRequest::default().with_session_epoch(0));
    side.check("open with an unknown topic", &fetch(&Topic::missing(), 0, 0).with_session_epoch(0));

    let id = side.check("open to change version", &opening).session_id;
    side.version = if side.version >= 13 { 12 } else { 13 };
    side.check("names and ids in one session", &next(1, &[(0, 6)]).with_session_id(id));
}
