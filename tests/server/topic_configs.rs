//! What topic configs do, beyond retention and compaction.

use crate::support::requests::{self, TOPIC};
use crate::support::{Batch, Server};

#[test]
fn a_flush_config_has_its_topic_synced_on_an_instance_that_would_not_wait() {
    let server = Server::start("[storage]\nsync = 'interval'\nsync_interval = '1h'");
    let mut client = server.client();
    let plain = client.create_topic("plain", 1, &[]);
    let flushed = client.create_topic("flushed", 1, &[("flush.messages", "1")]);
    let syncs = || server.metric("sluicegate_storage_journal_sync_seconds_count").max(0.0);

    // The larger is too large for the journal, and takes the other way to the disk.
    for size in [10, 300_000] {
        let before = syncs();
        client.append(&plain, 0, &Batch::filled(10));
        assert_eq!(syncs(), before);
        client.append(&flushed, 0, &Batch::filled(size));
        assert!(syncs() > before);
    }
}

#[test]
fn a_higher_compression_level_stores_the_same_records_in_fewer_bytes() {
    let server = Server::start("");
    let mut client = server.client();
    let mut rng = fastrand::Rng::with_seed(1);
    let values: Vec<_> =
        (0..2000).map(|_| format!("order {}", rng.u8(..).to_string().repeat(3))).collect();
    let batch = Batch::of(&Vec::from_iter(values.iter().map(String::as_str)));
    for (codec, levels) in [("gzip", ["1", "9"]), ("zstd", ["-50", "22"])] {
        let key = format!("compression.{codec}.level");
        let [quick, thorough] = levels.map(|level| {
            let configs = [("compression.type", codec), (&key, level)];
            let topic = client.create_topic(&format!("{codec}{level}"), 1, &configs);
            client.append(&topic, 0, &batch);
            let stored = client.fetch(&topic, 0, 0).records.unwrap();
            assert_eq!(Batch::decode_all(&stored)[0].records, batch.records);
            stored.len()
        });
        assert!(thorough < quick, "{codec}: {thorough} bytes against {quick}");
    }
}

#[test]
fn the_topics_of_kafkas_ecosystem_read_back_as_they_were_created() {
    let changelog = [
        ("cleanup.policy", "compact,delete"),
        ("retention.ms", "86460000"),
        ("message.timestamp.type", "CreateTime"),
    ];
    let versioned = [("cleanup.policy", "compact"), ("min.compaction.lag.ms", "86460000")];
    let repartition =
        [("cleanup.policy", "delete"), ("segment.bytes", "52428800"), ("retention.ms", "-1")];
    let compacted = [("cleanup.policy", "compact")];
    let server = Server::start("");
    let mut client = server.client();
    for (name, configs) in [
        ("app-KSTREAM-AGGREGATE-STATE-STORE-0000000003-changelog", &changelog[..]),
        ("app-versioned-changelog", &versioned),
        ("app-KSTREAM-KEY-SELECT-0000000002-repartition", &repartition),
        ("connect-offsets", &compacted),
        ("mm2-offset-syncs.backup.internal", &compacted),
        ("_schemas", &compacted),
    ] {
        client.create(requests::new_topic(name, 1, configs).with_replication_factor(-1));
        let described = client.ask(&requests::describe_configs(TOPIC, name, &[])).results.remove(0);
        // Streams, Connect and MirrorMaker 2 tell a topic's own configs by their source.
        let own = described.configs.iter().filter(|config| config.config_source == 1);
        let own: Vec<_> = own.map(|it| (it.name.as_str(), it.value.as_deref().unwrap())).collect();
        let mut expected = configs.to_vec();
        expected.sort_unstable();
        assert_eq!(own, expected, "{name}");
    }
}
