//! A topic's configs.

use std::borrow::Cow;
use std::collections::HashSet;

use kafka_protocol::protocol::StrBytes;

use super::alteration::{Alteration, Operation};
use super::setting::{Setting, Source, Value};
use crate::config::{Kind, TOPIC_KEYS, TopicKey, TopicOverrides};
use crate::metadata::Topic;

pub fn settings(topic: &Topic) -> Vec<Setting> {
    let replicas = topic.partitions[0].target().len();
    let setting = |key: &'static TopicKey| {
        let own = topic.overrides.get(key.name).map(|it| canonical(key.kind, it));
        let own = own.map(|text| Value { name: key.name, text, source: Source::Topic });
        let values = own.into_iter().chain(inherited(key, &topic.defaults, replicas)).collect();
        Setting { name: key.name, kind: key.kind, doc: key.doc, read_only: false, values }
    };
    TOPIC_KEYS.iter().map(setting).collect()
}

/// What a topic has unless it sets the key, under the name that a Kafka broker has for it.
pub(super) fn inherited(
    key: &TopicKey,
    defaults: &TopicOverrides,
    replicas: usize,
) -> impl Iterator<Item = Value> + use<> {
    let name = key.synonym.unwrap_or(key.name);
    let from_file = defaults.get(key.name).map(|it| canonical(key.kind, it));
    let default = match key.default_with(replicas) {
        Cow::Borrowed(fixed) => fixed.into(),
        Cow::Owned(text) => text.into(),
    };
    let layers = [(from_file, Source::File), (Some(default), Source::Default)];
    layers.into_iter().filter_map(move |(text, source)| Some(Value { name, text: text?, source }))
}

/// Kafka shows a value as it parsed it, and tools compare it in that form.
fn canonical(kind: Kind, value: &str) -> StrBytes {
    const CHECKED: &str = "a stored value has passed its check";
    let value = value.trim();
    let text = match kind {
        Kind::List => value.split(',').map(str::trim).collect::<Vec<_>>().join(","),
        Kind::Boolean => value.to_ascii_lowercase(),
        Kind::Int | Kind::Long => value.parse::<i64>().expect(CHECKED).to_string(),
        Kind::Double => format!("{:?}", value.parse::<f64>().expect(CHECKED)),
        Kind::Text => value.to_owned(),
    };
    text.into()
}

/// The topic's own configs after the alteration.
pub(super) fn altered(topic: &Topic, alteration: &Alteration) -> TopicOverrides {
    let mut overrides = topic.overrides.clone();
    if alteration.replaces {
        overrides.clear();
    }
    for change in &alteration.changes {
        let name = change.name;
        match (change.operation, change.value) {
            (_, None) => overrides.remove(name),
            (Operation::Set, Some(value)) => overrides.insert(name.into(), value.into()),
            (operation, Some(items)) => {
                overrides.insert(name.into(), edited_list(topic, name, operation, items))
            }
        };
    }
    overrides
}

fn edited_list(topic: &Topic, name: &str, operation: Operation, given: &str) -> String {
    let set = topic.overrides.get(name).or(topic.defaults.get(name)).map(String::as_str);
    let current = set.or(TopicKey::find(name).map(|key| key.default)).unwrap_or_default();
    let items = |list| str::split(list, ',').map(str::trim).filter(|item| !item.is_empty());
    // What is subtracted counts as seen already, and so is left out.
    let mut seen: HashSet<_> = items(given).filter(|_| operation == Operation::Subtract).collect();
    items(current)
        .chain(items(given))
        .filter(|item| seen.insert(item))
        .collect::<Vec<_>>()
        .join(",")
}
