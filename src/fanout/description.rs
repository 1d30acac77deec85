//! What a topic's configs on the primary say about it.

use std::collections::HashMap;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::keys;
use super::primary::{Configs, Primary, PrimaryError, Source};
use crate::config::{TopicConfig, TopicKey, TopicOverrides};
use crate::metadata::{Lineage, Metadata, MetadataError, Promotion, Topic};
use crate::types::{ClusterId, TopicId};

const MAX_PROMOTIONS_BYTES: usize = 1 << 20;

/// How a site replicates and places a topic is its own affair.
const NOT_COPIED: [&str; 4] = [
    "min.insync.replicas",
    "unclean.leader.election.enable",
    "leader.replication.throttled.replicas",
    "follower.replication.throttled.replicas",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub lineage: Arc<Lineage>,
    pub held: Held,
    /// The primary's, and the link's own on top.
    pub configs: TopicOverrides,
    /// About configs that this site does not accept. They are left out, and the mirror goes on.
    pub warnings: Vec<String>,
}

impl Description {
    pub async fn copy_configs(&self, metadata: &Metadata, to: &Topic) -> Result<(), MetadataError> {
        if self.configs.iter().all(|(name, value)| to.overrides.get(name) == Some(value)) {
            return Ok(());
        }
        let merged = |old: &Topic| old.overrides.clone().into_iter().chain(self.configs.clone());
        metadata.configure(to.id, false, |old| merged(old).collect()).await
    }
}

/// The primary's custody of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Held {
    Writable,
    Sealed(ClusterId),
    Mirror,
}

/// Describes each source, with the link's `own` configs on top. A source comes with its lineage as
/// last known, since the promotions are long, and are asked for only when there is a new one.
pub async fn ask(
    primary: &mut Primary,
    cluster: &ClusterId,
    own: &TopicOverrides,
    sources: &[(&Source, Option<Arc<Lineage>>)],
) -> Result<Vec<Result<Description, ResponseError>>, PrimaryError> {
    let names: Vec<_> = sources.iter().map(|(source, _)| source.name.as_str()).collect();
    let answers = primary.describe(&names, None).await?;
    let is_news = |place: &usize| {
        let known = sources[*place].1.as_ref().and_then(|it| it.head());
        answers[*place].as_ref().is_ok_and(|it| head(it).is_some() && head(it) != known)
    };
    let places: Vec<_> = (0..names.len()).filter(is_news).collect();
    let promoted: Vec<_> = places.iter().map(|place| names[*place]).collect();
    let news = primary.describe(&promoted, Some(keys::PROMOTIONS)).await?;
    let news: HashMap<_, _> = places.into_iter().zip(news).collect();

    let describe = |(place, answer): (usize, Result<Configs, _>)| {
        let (described, (source, known)) = (answer?, &sources[place]);
        let mut lineage = root(&described, cluster, source.id);
        let lineage = match known.as_ref().filter(|it| it.head() == head(&described)) {
            Some(known) if known.origin == lineage.origin => known.clone(),
            _ => {
                lineage.promotions = news.get(&place).and_then(promotions).unwrap_or_default();
                Arc::new(lineage)
            }
        };
        // It may have been promoted again between the two questions.
        let is_whole = lineage.head() == head(&described);
        is_whole
            .then(|| Description::new(lineage, &described, own))
            .ok_or(ResponseError::InvalidConfig)
    };
    Ok(answers.into_iter().enumerate().map(describe).collect())
}

fn promotions(described: &Result<Configs, ResponseError>) -> Option<Vec<Promotion>> {
    let json = described.as_ref().ok()?.values.get(keys::PROMOTIONS)?;
    serde_json::from_str(Some(json).filter(|it| it.len() <= MAX_PROMOTIONS_BYTES)?).ok()
}

/// The id of its latest promotion.
fn head(described: &Configs) -> Option<Uuid> {
    described.values.get(keys::PROMOTION)?.parse().ok()
}

/// The lineage but for its promotions. The topic is its own origin unless it names another.
fn root(described: &Configs, cluster: &ClusterId, id: TopicId) -> Lineage {
    let named = || {
        let topic = TopicId::parse(described.values.get(keys::ORIGIN_TOPIC)?)?;
        Some(Lineage::new(ClusterId(described.values.get(keys::ORIGIN_CLUSTER)?.clone()), topic))
    };
    named().unwrap_or_else(|| Lineage::new(cluster.clone(), id))
}

impl Description {
    fn new(lineage: Arc<Lineage>, described: &Configs, own: &TopicOverrides) -> Self {
        let held = match described.values.get(keys::SEALED_BY) {
            _ if described.values.contains_key(keys::LINK) => Held::Mirror,
            Some(by) => Held::Sealed(ClusterId(by.clone())),
            None => Held::Writable,
        };
        let (mut configs, mut warnings) = (own.clone(), Vec::new());
        for (name, value) in &described.values {
            // A default of the primary's for a key that Kafka 4.1 lacks asks for nothing.
            let matters = TopicKey::find(name).is_some() || described.set.contains(name);
            let is_ours = name.starts_with("sluicegate.") || NOT_COPIED.contains(&name.as_str());
            if !matters || is_ours || own.contains_key(name) {
                continue;
            }
            match TopicConfig::check(name, value) {
                Ok(()) => drop(configs.insert(name.clone(), value.clone())),
                Err(error) => warnings.push(format!("a config is not copied: {error}")),
            }
        }
        Self { lineage, held, configs, warnings }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn configs(entries: &[(&str, &str)]) -> TopicOverrides {
        entries.iter().map(|&(name, value)| (name.into(), value.into())).collect()
    }

    #[test]
    fn replication_settings_and_refused_values_are_not_copied_and_the_links_own_prevail() {
        let values = configs(&[
            ("retention.ms", "5"),
            ("retention.bytes", "6"),
            ("min.insync.replicas", "2"),
            ("segment.bytes", "14"),
            ("remote.storage.enable", "true"),
            ("message.format.version", "3.0-IV1"),
            ("vendor.feature", "on"),
        ]);
        let described = Configs { values, set: ["vendor.feature".into()].into() };
        let lineage = Arc::new(root(&described, &ClusterId::random(), TopicId::random()));
        let description =
            Description::new(lineage, &described, &configs(&[("retention.ms", "-1")]));
        assert_eq!(
            description.configs,
            configs(&[("retention.bytes", "6"), ("retention.ms", "-1")])
        );
        assert_eq!(description.warnings.len(), 3, "{:?}", description.warnings);
    }
}
