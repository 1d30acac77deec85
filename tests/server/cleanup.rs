//! Every way in which records are removed, and that a restart does not bring them back.

use kafka_protocol::ResponseError;

use crate::restart::STOPS;
use crate::support::batch::now_ms;
use crate::support::requests::{self, EARLIEST, LATEST, SET, TOPIC};
use crate::support::{Batch, Client, Codec, Server, Topic, wait_until};

const EAGER: &str = "storage.cleanup_interval = \"20ms\"";
/// After a restart under this, whatever is missing was not removed a second time.
const NEVER: &str = "storage.cleanup_interval = \"1day\"";
const HOUR_MS: i64 = 3_600_000;
const SEGMENT_BYTES: (&str, &str) = ("segment.bytes", "1048576");

/// Two of these do not fit in one segment.
fn segment_filler() -> Batch {
    Batch::filled(600_000)
}

/// Runs `check` now, after `kill -9`, and after SIGTERM.
fn across_restarts(server: &mut Server, check: impl Fn(&mut Client)) {
    check(&mut server.client());
    server.set_config(NEVER);
    for stop in STOPS {
        stop(server);
        server.resume();
        check(&mut server.client());
    }
}

#[track_caller]
fn assert_spans(client: &mut Client, topic: &Topic, start: i64, end: i64) {
    assert_eq!(
        (client.offset_at(topic, 0, EARLIEST), client.offset_at(topic, 0, LATEST)),
        (start, end)
    );
    assert_eq!(
        client.fetch(topic, 0, start - 1).error_code,
        ResponseError::OffsetOutOfRange.code()
    );
    let offsets = client.read_records(topic, 0).into_iter().map(|record| record.offset);
    assert_eq!(
        Vec::from_iter(offsets.filter(|offset| *offset >= start)),
        Vec::from_iter(start..end)
    );
}

#[test]
fn retention_by_time_removes_only_old_segments() {
    let mut server = Server::start(EAGER);
    let mut client = server.client();
    let [mixed, expired] = ["mixed", "expired"]
        .map(|name| client.create_topic(name, 1, &[SEGMENT_BYTES, ("retention.ms", "3600000")]));
    for hours in [3, 2, 0, 0] {
        client.append(&mixed, 0, &segment_filler().at(now_ms() - hours * HOUR_MS));
    }
    client.append(&expired, 0, &Batch::of(&["a", "b"]).at(now_ms() - 2 * HOUR_MS));
    for topic in [&mixed, &expired] {
        wait_until("retention", || client.offset_at(topic, 0, EARLIEST) >= 2);
    }
    across_restarts(&mut server, |client| {
        assert_spans(client, &mixed, 2, 4);
        assert_spans(client, &expired, 2, 2);
    });
    assert_eq!(server.client().append(&expired, 0, &Batch::of(&["c"])), 2);
}

#[test]
fn retention_by_size_keeps_at_least_the_limit() {
    let mut server = Server::start(EAGER);
    let mut client = server.client();
    let topic = client.create_topic("topic", 1, &[SEGMENT_BYTES]);
    for _ in 0..6 {
        client.append(&topic, 0, &segment_filler());
    }
    client.ask(&requests::incremental_alter_configs(
        TOPIC,
        "topic",
        &[(SET, "retention.bytes", Some("1000000"))],
    ));
    wait_until("retention", || client.offset_at(&topic, 0, EARLIEST) >= 4);
    wait_until("the files to go", || server.files_of("topic", 0, "log").len() == 2);
    across_restarts(&mut server, |client| assert_spans(client, &topic, 4, 6));
}

#[test]
fn deleted_records_stay_deleted() {
    let mut server = Server::start(NEVER);
    let mut client = server.client();
    let topic = client.create_topic("topic", 1, &[]);
    for _ in 0..3 {
        client.append(&topic, 0, &Batch::of(&["a", "b"]));
    }
    let deleted = client.ask(&requests::delete_records(&topic, 0, 3));
    assert_eq!(deleted.topics[0].partitions[0].low_watermark, 3);
    across_restarts(&mut server, |client| assert_spans(client, &topic, 3, 6));
}

#[test]
fn compaction_keeps_the_last_value_of_each_key_at_its_offset() {
    let mut server = Server::start(EAGER);
    let mut client = server.client();
    let configs = [
        SEGMENT_BYTES,
        ("cleanup.policy", "compact"),
        ("min.cleanable.dirty.ratio", "0"),
        ("delete.retention.ms", "0"),
    ];
    let topic = client.create_topic("topic", 1, &configs);
    let filler = "x".repeat(600_000);
    for batch in [
        Batch::keyed(&[("a", Some("old")), ("b", Some("kept")), ("c", Some("old"))])
            .compressed(Codec::Zstd),
        Batch::keyed(&[("a", Some("new")), ("c", None)]),
        Batch::keyed(&[("filler", Some(&filler))]),
        // This one begins the active segment, which is never compacted.
        Batch::keyed(&[("last", Some(&filler))]),
    ] {
        client.append(&topic, 0, &batch);
    }
    wait_until("compaction", || client.read_records(&topic, 0).len() <= 4);
    across_restarts(&mut server, |client| {
        let records = client.read_records(&topic, 0);
        assert_eq!(Vec::from_iter(records.iter().map(|record| record.offset)), [1, 3, 5, 6]);
        let values = records.iter().map(|record| record.value.clone().unwrap());
        assert!(values.eq(["kept", "new", &filler, &filler]));
    });
}

#[test]
fn a_deleted_topic_leaves_nothing_to_its_successor() {
    let mut server = Server::start(EAGER);
    let mut client = server.client();
    for name in ["gone", "reborn"] {
        let topic = client.create_topic(name, 1, &[]);
        client.append(&topic, 0, &Batch::of(&["old", "old"]));
        assert_eq!(client.ask(&requests::delete_topics(&[name], 6)).responses[0].error_code, 0);
    }
    let reborn = client.create_topic("reborn", 1, &[]);
    let batch = Batch::of(&["new"]);
    client.append(&reborn, 0, &batch);
    across_restarts(&mut server, |client| {
        assert_eq!(client.find_topic("gone"), None);
        assert_eq!(client.read_records(&reborn, 0), Vec::from_iter(batch.stored_records()));
    });
    wait_until("the files to go", || server.files_of("gone", 0, "log").is_empty());
    assert_eq!(server.files_of("reborn", 0, "log").len(), 1);
}
