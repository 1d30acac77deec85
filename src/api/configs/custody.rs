//! The configs by which other sites learn a topic's lineage and custody, and take it over.

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use super::alteration::{Alteration, Operation};
use super::invalid;
use super::setting::{Setting, Source, Value};
use crate::api::Context;
use crate::api::failure::Failure;
use crate::config::Kind;
use crate::fanout::keys;
use crate::metadata::{Custody, Topic};
use crate::types::ClusterId;

/// A cluster id of Kafka's or ours has 22.
const MAX_CLUSTER_ID_BYTES: usize = 128;

/// An ordinary topic has none unless they are `asked` for by name.
pub fn settings(topic: &Topic, asked: &[StrBytes]) -> Vec<Setting> {
    let mut settings = Vec::new();
    let mut show = |name, text: &dyn ToString, doc| {
        let value = Value::new(name, text.to_string(), Source::Topic);
        settings.push(Setting::fixed(Kind::Text, doc, value));
    };
    let is_asked = |key: &str| asked.iter().any(|it| it == key);
    if let Some(lineage) = &topic.lineage {
        let origin = &lineage.origin;
        show(keys::ORIGIN_CLUSTER, &origin.cluster, "The site that first took its records.");
        show(keys::ORIGIN_TOPIC, &origin.topic, "The topic's id on that site.");
        if let Some(head) = lineage.head() {
            show(keys::PROMOTION, &head, "Its latest promotion.");
        }
        // It can be longer than Kafka's clients read.
        if is_asked(keys::PROMOTIONS) {
            let json = serde_json::to_string(&lineage.promotions).expect("it has no maps");
            show(keys::PROMOTIONS, &json, "Its promotions, and where each cut its partitions.");
        }
    }
    let sealed = "The site that takes its records instead.";
    match &topic.custody {
        Custody::Mirror(mirror) => show(keys::LINK, &mirror.link, "The link that it mirrors by."),
        Custody::Sealed(by) => show(keys::SEALED_BY, by, sealed),
        Custody::Writable if is_asked(keys::SEALED_BY) => show(keys::SEALED_BY, &"", sealed),
        Custody::Writable => {}
    }
    settings
}

pub fn concerns(asked: &Alteration) -> bool {
    asked.changes.iter().any(|change| change.name == keys::SEALED_BY)
}

/// Setting the key seals the topic. Deleting it makes the topic writable again.
pub async fn alter(
    context: &Context,
    topic: &Topic,
    asked: &Alteration<'_>,
    dry_run: bool,
) -> Result<(), Failure> {
    let ([change], false) = (&asked.changes[..], asked.replaces) else {
        return Err(invalid(format!("{} is changed alone, and incrementally", keys::SEALED_BY)));
    };
    let by = change.value.filter(|_| change.operation == Operation::Set);
    if by.is_some_and(|by| !(1..=MAX_CLUSTER_ID_BYTES).contains(&by.len())) {
        let why = format!("{} takes a cluster id", keys::SEALED_BY);
        return Err(Failure::new(ResponseError::InvalidConfig, why));
    }
    Ok(context.metadata.seal(topic.id, by.map(|by| ClusterId(by.into())), dry_run).await?)
}
