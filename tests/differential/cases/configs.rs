//! DescribeConfigs, AlterConfigs and IncrementalAlterConfigs.

use crate::side::Side;
use crate::support::requests::{self, APPEND, BROKER, ConfigChange, DELETE, SET, SUBTRACT, TOPIC};
use crate::support::requests::{alter_configs, describe_configs, incremental_alter_configs};

const CHANGED: [&str; 3] = ["retention.ms", "retention.bytes", "cleanup.policy"];

fn show(side: &mut Side, case: &str, topic: &str) {
    side.settle();
    side.check(case, &describe_configs(TOPIC, topic, &CHANGED));
}

pub fn describe(side: &mut Side) {
    let topic =
        side.topic("t", 1, &[("retention.ms", "1000"), ("cleanup.policy", "compact, delete")]).name;
    let some = describe_configs(TOPIC, &topic, &CHANGED);
    side.check("all of a topic", &describe_configs(TOPIC, &topic, &[]));
    side.check("synonyms", &some.clone().with_include_synonyms(true));
    if side.version >= 3 {
        side.check("documentation", &some.clone().with_include_documentation(true));
    }
    let mut none = some.clone();
    none.resources[0].configuration_keys = Some(Vec::new());
    side.check_part("empty list of keys", &none, |answer| {
        answer.results[0].configs.retain(|config| CHANGED.contains(&config.name.as_str()))
    });
    side.check("unknown key", &describe_configs(TOPIC, &topic, &["no.such", "retention.ms"]));
    side.check("a topic twice", &some.clone().with_resources([&some.resources[..]; 2].concat()));
    side.check("nothing", &some.with_resources(Vec::new()));
    side.check("unknown topic", &describe_configs(TOPIC, "missing", &[]));
    side.check("illegal name", &describe_configs(TOPIC, "a b", &[]));
    side.check(
        "internal topic",
        &describe_configs(TOPIC, "__consumer_offsets", &["cleanup.policy"]),
    );
    side.check(
        "broker",
        &describe_configs(
            BROKER,
            "1",
            &["auto.create.topics.enable", "num.partitions", "message.max.bytes"],
        ),
    );
    side.check("all brokers", &describe_configs(BROKER, "", &[]));
    side.check("another broker", &describe_configs(BROKER, "7", &[]));
    side.check("broker by name", &describe_configs(BROKER, "one", &[]));
    side.check("unknown resource type", &describe_configs(99, "x", &[]));
}

pub fn alter(side: &mut Side) {
    let topic = side.topic("t", 1, &[("retention.ms", "1000")]).name;
    let to = |configs: &[(&str, Option<&str>)]| alter_configs(TOPIC, &topic, configs);
    let good = to(&[("retention.bytes", Some("5000"))]);
    side.check("replace", &good);
    for (case, request) in [
        ("validate only", to(&[("retention.bytes", Some("1"))]).with_validate_only(true)),
        ("unknown key", to(&[("retention.ms", Some("7")), ("no.such", Some("1"))])),
        ("bad value", to(&[("retention.ms", Some("soon"))])),
        ("null value", to(&[("retention.ms", None)])),
        ("a key twice", to(&[("retention.ms", Some("1")), ("retention.ms", Some("2"))])),
        ("unknown topic", alter_configs(TOPIC, "missing", &[])),
        ("empty name", alter_configs(TOPIC, "", &[])),
        ("unknown resource type", alter_configs(99, "x", &[])),
        (
            "broker",
            alter_configs(BROKER, "1", &[("log.retention.ms", Some("1"))]).with_validate_only(true),
        ),
        ("nothing", to(&[]).with_resources(Vec::new())),
    ] {
        side.check(case, &request);
    }
    show(side, "replaced", &topic);
    side.check("clear", &to(&[]));
    show(side, "cleared", &topic);
}

pub fn alter_incrementally(side: &mut Side) {
    let topic = side.topic("t", 1, &[("retention.ms", "1000")]);
    let with = |changes: &[ConfigChange]| incremental_alter_configs(TOPIC, &topic.name, changes);
    let policy = "cleanup.policy";
    for (case, change) in [
        ("set", (SET, "retention.bytes", Some("5000"))),
        ("delete", (DELETE, "retention.ms", None)),
        ("delete what is not set", (DELETE, "retention.ms", Some("1"))),
        ("append to a default", (APPEND, policy, Some("compact"))),
        ("append what is there", (APPEND, policy, Some("delete,compact"))),
        ("subtract", (SUBTRACT, policy, Some("delete"))),
        ("subtract what is not there", (SUBTRACT, policy, Some("other"))),
    ] {
        side.check(case, &with(&[change]));
        show(side, &format!("after {case}"), &topic.name);
    }
    side.check(
        "produce under the new policy",
        &requests::produce(&topic, 0, side.batch(&["keyless"]).encode()),
    );
    let good = (SET, "retention.ms", Some("7"));
    for (case, request) in [
        ("validate only", with(&[good]).with_validate_only(true)),
        ("unknown key", with(&[good, (SET, "no.such", Some("1"))])),
        ("delete an unknown key", with(&[(DELETE, "no.such", None)])),
        ("set to null", with(&[(SET, "retention.ms", None)])),
        ("append null", with(&[(APPEND, policy, None)])),
        ("append to a number", with(&[(APPEND, "retention.ms", Some("1"))])),
        ("append a bad item", with(&[(APPEND, policy, Some("other"))])),
        ("unknown operation", with(&[(9, "retention.ms", Some("1"))])),
        ("a key twice", with(&[good, good])),
        (
            "a topic twice",
            with(&[]).with_resources([with(&[good]).resources, with(&[]).resources].concat()),
        ),
        ("no changes", with(&[])),
        ("unknown topic", incremental_alter_configs(TOPIC, "missing", &[good])),
        ("unknown resource type", incremental_alter_configs(99, "x", &[good])),
        (
            "broker",
            incremental_alter_configs(BROKER, "1", &[(SET, "log.retention.ms", Some("1"))])
                .with_validate_only(true),
        ),
    ] {
        side.check(case, &request);
    }
    show(side, "after the refusals", &topic.name);
}

/// The edges of each topic config's range.
pub fn values(side: &mut Side) {
    let topic = side.topic("t", 1, &[]).name;
    let table: &[(&str, &[&str])] = &[
        (
            "cleanup.policy",
            &["compact,delete", " delete , compact ", "delete,delete", "Compact", ""],
        ),
        ("compression.type", &["producer", "uncompressed", "zstd", "brotli"]),
        ("compression.gzip.level", &["-1", "0", "1", "9", "10"]),
        ("compression.lz4.level", &["0", "1", "17", "18"]),
        ("compression.zstd.level", &["-131073", "-131072", "22", "23"]),
        ("delete.retention.ms", &["0", "-1"]),
        ("file.delete.delay.ms", &["0", "-1"]),
        ("flush.messages", &["1", "0"]),
        ("flush.ms", &["0", "-1"]),
        ("index.interval.bytes", &["0", "-1"]),
        ("leader.replication.throttled.replicas", &["*", "0:1,1:1", "", "0", "*,0:1"]),
        ("local.retention.bytes", &["-2", "-3"]),
        ("local.retention.ms", &["-2", "-3"]),
        ("max.compaction.lag.ms", &["1", "0"]),
        ("max.message.bytes", &["0", "-1", "2147483647", "2147483648"]),
        ("message.timestamp.after.max.ms", &["0", "-1"]),
        ("message.timestamp.before.max.ms", &["0", "-1"]),
        ("message.timestamp.type", &["LogAppendTime", "createtime"]),
        ("min.cleanable.dirty.ratio", &["0", "1", "1e-2", "1.1", "-0.1", "half"]),
        ("min.compaction.lag.ms", &["0", "-1"]),
        ("min.insync.replicas", &["1", "5", "0"]),
        ("preallocate", &["false", "TRUE", "yes"]),
        ("remote.log.copy.disable", &["true"]),
        ("remote.log.delete.on.disable", &["true"]),
        ("remote.storage.enable", &["false", "true"]),
        ("retention.bytes", &["-1", "-2", "0"]),
        ("retention.ms", &["-1", "-2", "0", " 5 ", "+5", "1.5", "", "9223372036854775808"]),
        ("segment.bytes", &["1048576", "1048575", "2147483648"]),
        ("segment.index.bytes", &["4", "3"]),
        ("segment.jitter.ms", &["0", "-1"]),
        ("segment.ms", &["1", "0"]),
        ("unclean.leader.election.enable", &["false", "true", "1"]),
    ];
    let dry_run = |changes: &[ConfigChange]| {
        incremental_alter_configs(TOPIC, &topic, changes).with_validate_only(true)
    };
    for (key, values) in table {
        for value in *values {
            side.check(&format!("{key}={value:?}"), &dry_run(&[(SET, key, Some(value))]));
        }
    }
    let lags =
        [(SET, "min.compaction.lag.ms", Some("10")), (SET, "max.compaction.lag.ms", Some("5"))];
    side.check("compaction lags that cross", &dry_run(&lags));

    let odd =
        [("retention.ms", " +05"), ("min.cleanable.dirty.ratio", "1"), ("preallocate", "TRUE")];
    let topic = side.topic("odd", 1, &odd).name;
    side.check("as they were parsed", &describe_configs(TOPIC, &topic, &odd.map(|(key, _)| key)));
}
