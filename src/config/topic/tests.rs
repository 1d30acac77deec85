use super::*;

fn overrides(entries: &[(&str, &str)]) -> TopicOverrides {
    entries.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

fn resolve(entries: &[(&str, &str)]) -> Result<TopicConfig, String> {
    TopicConfig::resolve(&[&overrides(entries)]).map_err(|error| error.to_string())
}

#[test]
fn every_default_is_a_valid_value() {
    let defaults: Vec<_> = TOPIC_KEYS.iter().map(|key| (key.name, key.default_with(3))).collect();
    let all: Vec<_> = defaults.iter().map(|(name, default)| (*name, &**default)).collect();
    assert!(all.is_sorted());
    let majority = TopicConfig { min_in_sync: Some(2), ..TopicConfig::default() };
    assert_eq!(resolve(&all), Ok(majority));
}

#[test]
fn exactly_the_honoured_configs_have_an_effect() {
    let others = ["1", "2", "1048576", "true", "compact", "lz4", "LogAppendTime", "*"];
    for key in TOPIC_KEYS {
        let accepted: Vec<_> = others.iter().flat_map(|v| resolve(&[(key.name, v)])).collect();
        let found = match accepted.iter().any(|config| *config != TopicConfig::default()) {
            true => Support::Honoured,
            false if accepted.is_empty() => Support::Refused,
            false => Support::NoMeaning,
        };
        assert_eq!(found, key.support, "{}", key.name);
    }
}

#[test]
fn only_a_flush_config_that_is_not_the_default_asks_for_syncs() {
    let syncs = |name, value| resolve(&[(name, value)]).unwrap().sync_always;
    assert!(syncs("flush.messages", "1") && syncs("flush.ms", "0") && syncs("flush.ms", "60000"));
    assert!(!syncs("flush.messages", "+9223372036854775807"));
}

#[test]
fn a_later_layer_wins() {
    let site = overrides(&[("retention.ms", "5"), ("retention.bytes", "7")]);
    let topic = overrides(&[("retention.ms", "-1")]);
    let config = TopicConfig::resolve(&[&site, &topic]).unwrap();
    assert_eq!((config.retention, config.retention_bytes), (None, Some(7)));
}

#[test]
fn values_are_read_as_kafka_reads_them() {
    let both = resolve(&[("cleanup.policy", " compact , delete ")]).unwrap();
    assert!(both.compact && both.delete);
    let neither = resolve(&[("cleanup.policy", "")]).unwrap();
    assert!(!neither.compact && !neither.delete);
    assert_eq!(resolve(&[("retention.bytes", "-7")]).unwrap().retention_bytes, None);
    assert_eq!(resolve(&[("segment.ms", " +5 ")]).unwrap().segment_age, Duration::from_millis(5));
    assert_eq!(resolve(&[("max.message.bytes", "-0")]).unwrap().max_message_bytes, 0);
    assert!(resolve(&[("preallocate", "TRUE")]).is_ok());
    assert!(resolve(&[("leader.replication.throttled.replicas", "1:2, ,3:4")]).is_ok());
}

#[test]
fn a_bad_value_is_refused_with_its_reason() {
    for (name, value, reason) in [
        ("cleanup.policy", "delete,", "String must be one of: compact, delete"),
        ("retention.ms", "x", "Not a number of type LONG"),
        ("retention.ms", "-2", "Value must be at least -1"),
        ("segment.bytes", "99999999999", "Not a number of type INT"),
        ("compression.lz4.level", "18", "Value must be no more than 17"),
        ("compression.gzip.level", "0", "Value must be between 1 and 9 or equal to -1"),
        ("min.cleanable.dirty.ratio", "NaN", "Value must be between 0 and 1"),
        ("preallocate", "x", "Expected value to be either true or false"),
        ("leader.replication.throttled.replicas", "1:", "Expected * or a list of PARTITION:BROKER"),
        ("remote.storage.enable", "true", "There is no remote storage."),
    ] {
        let message = format!("Invalid value {value} for configuration {name}: {reason}");
        assert_eq!(resolve(&[(name, value)]), Err(message));
    }
    assert_eq!(resolve(&[("nope", "1")]), Err("Unknown topic config name: nope".into()));
    assert!(resolve(&[("min.compaction.lag.ms", "2"), ("max.compaction.lag.ms", "1")]).is_err());
}
