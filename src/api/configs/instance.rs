//! An instance's settings, under the names that a Kafka broker has for them. A broker config that
//! has no counterpart here is left out.

use std::sync::LazyLock;
use std::time::Duration;

use super::setting::{Setting, Source, Value};
use super::{throttles, topic};
use crate::api::Context;
use crate::config::Kind::{self, Boolean, Int, List, Long, Text};
use crate::config::{Config, ListenerConfig, TOPIC_KEYS, TopicKey};
use crate::types::OFFSETS_TOPIC;

/// Reads a value from the file, and from the listener that the caller came by.
type Read = fn(&Config, &ListenerConfig) -> String;

/// Kafka's name, the type, the key in the config file, and its value.
#[rustfmt::skip]
static FROM_THE_FILE: &[(&str, Kind, &str, Read)] = &[
    ("auto.create.topics.enable", Boolean, "topics.auto_create", |it, _| it.topics.auto_create.to_string()),
    ("broker.id", Int, "instance.id", |it, _| it.instance.id.to_string()),
    ("broker.rack", Text, "instance.rack", |it, _| it.instance.rack()),
    ("broker.session.timeout.ms", Int, "site.failure_timeout", |it, _| ms(it.site.failure_timeout)),
    ("default.replication.factor", Int, "topics.replicas", |it, _| it.topics.replicas.to_string()),
    ("group.consumer.heartbeat.interval.ms", Int, "groups.consumer_heartbeat_interval", |it, _| ms(it.groups.consumer_heartbeat_interval)),
    ("group.consumer.max.session.timeout.ms", Int, "groups.max_session_timeout", |it, _| ms(it.groups.max_session_timeout)),
    ("group.consumer.min.session.timeout.ms", Int, "groups.min_session_timeout", |it, _| ms(it.groups.min_session_timeout)),
    ("group.consumer.session.timeout.ms", Int, "groups.consumer_session_timeout", |it, _| ms(it.groups.consumer_session_timeout)),
    ("group.initial.rebalance.delay.ms", Int, "groups.initial_rebalance_delay", |it, _| ms(it.groups.initial_rebalance_delay)),
    ("group.max.session.timeout.ms", Int, "groups.max_session_timeout", |it, _| ms(it.groups.max_session_timeout)),
    ("group.min.session.timeout.ms", Int, "groups.min_session_timeout", |it, _| ms(it.groups.min_session_timeout)),
    ("listeners", Text, "listener.bind", |it, _| each_listener(it, |listener| format!("//{}", listener.bind))),
    ("log.cleaner.backoff.ms", Long, "storage.cleanup_interval", |it, _| ms(it.storage.cleanup_interval)),
    ("log.dirs", Text, "instance.data_dir", |it, _| it.instance.data_dir.display().to_string()),
    ("log.retention.check.interval.ms", Long, "storage.cleanup_interval", |it, _| ms(it.storage.cleanup_interval)),
    ("max.connections", Int, "listener.max_connections", |_, it| it.max_connections.to_string()),
    ("node.id", Int, "instance.id", |it, _| it.instance.id.to_string()),
    ("num.network.threads", Int, "instance.network_threads", |it, _| it.instance.network_threads.to_string()),
    ("num.partitions", Int, "topics.partitions", |it, _| it.topics.partitions.to_string()),
    ("offsets.retention.minutes", Int, "groups.offset_retention", |it, _| (it.groups.offset_retention.as_secs() / 60).to_string()),
    ("queued.max.request.bytes", Long, "flow.memory", |it, _| it.flow.memory.to_string()),
    ("replica.lag.time.max.ms", Long, "site.replica_lag_timeout", |it, _| ms(it.site.replica_lag_timeout)),
    ("socket.request.max.bytes", Int, "listener.max_request_size", |_, it| it.max_request_size.to_string()),
];

/// What Kafka can turn on or off, and Sluicegate cannot.
#[rustfmt::skip]
static FIXED: &[(&str, Kind, &str, &str)] = &[
    ("auto.leader.rebalance.enable", Boolean, "true", "Partitions return to their preferred owners."),
    ("controlled.shutdown.enable", Boolean, "true", "An instance hands its partitions over before it stops."),
    ("delete.topic.enable", Boolean, "true", "Topics can be deleted."),
    ("group.coordinator.rebalance.protocols", List, "classic,consumer", "The protocols that a group may follow."),
    ("log.cleaner.enable", Boolean, "true", "Topics can be compacted."),
    ("remote.log.storage.system.enable", Boolean, "false", "There is no remote storage."),
];

static DEFAULTS: LazyLock<Config> = LazyLock::new(Config::default);

pub fn settings(context: &Context) -> Vec<Setting> {
    let mut settings = Vec::from_iter(FROM_THE_FILE.iter().map(|&(name, kind, doc, read)| {
        let found = read(&context.config, &context.caller.listener);
        let default = read(&DEFAULTS, &DEFAULTS.listeners[0]);
        let from_file = (found != default).then(|| Value::new(name, found, Source::File));
        let values = from_file.into_iter().chain([Value::new(name, default, Source::Default)]);
        Setting { name, kind, doc, read_only: true, values: values.collect() }
    }));
    settings.extend(FIXED.iter().map(|&(name, kind, value, doc)| {
        Setting::fixed(kind, doc, Value::new(name, value, Source::Default))
    }));

    let (image, topics) = (context.metadata.image(), &context.config.topics);
    let replicas = image.instances().len().min(topics.replicas as usize);
    settings.extend(TOPIC_KEYS.iter().filter_map(|key @ &TopicKey { kind, doc, .. }| {
        let values = topic::inherited(key, &topics.config, replicas).collect();
        Some(Setting { name: key.synonym?, kind, doc, read_only: true, values })
    }));
    if let Some(offsets) = image.topic(OFFSETS_TOPIC) {
        let name = "offsets.topic.num.partitions";
        let count = Value::new(name, offsets.partitions.len(), Source::Default);
        settings.push(Setting::fixed(Int, "The partitions that groups are spread over.", count));
    }
    if let Some(here) = image.instances().get(&context.metadata.here()) {
        let listed = here.listeners.iter().map(|(name, address)| format!("{name}://{address}"));
        let listed =
            Value::new("advertised.listeners", Vec::from_iter(listed).join(","), Source::File);
        settings.push(Setting::fixed(Text, "listener.advertise", listed));
        settings.extend(throttles::settings(&here.orders));
    }
    settings
}

fn ms(time: Duration) -> String {
    time.as_millis().to_string()
}

/// Kafka's `NAME:VALUE,NAME:VALUE`.
fn each_listener(config: &Config, value: fn(&ListenerConfig) -> String) -> String {
    Vec::from_iter(config.listeners.iter().map(|it| format!("{}:{}", it.name, value(it)))).join(",")
}
