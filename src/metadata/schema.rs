//! How the image lies in the store. Every value is JSON with a `format` number.
//!
//! | Key | Value |
//! |---|---|
//! | `site` | the cluster id |
//! | `instances/ID` | [`Instance`] |
//! | `topics/NAME` | [`Head`], rewritten with every change to the topic |
//! | `topics/NAME/N` | the placements of the Nth run of partitions |
//! | `deleted/UUID` | [`Deleted`] |

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::MetadataError;
use super::image::{Deleted, Image, Instance, Mirror, Placement, Topic, Update};
use super::store::{Change, Item, Transaction};
use crate::config::{TopicConfig, TopicOverrides};
use crate::types::{ClusterId, InstanceId, TopicId};

const FORMAT: u32 = 1;

/// With this many partitions to a key, the largest topic fits into one of etcd's transactions.
const RUN: usize = 128;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    value: T,
}

#[derive(Serialize, Deserialize)]
struct Head {
    id: TopicId,
    defaults: TopicOverrides,
    overrides: TopicOverrides,
    mirror: Option<Mirror>,
}

impl Transaction {
    pub(super) fn found_site(&mut self, id: &ClusterId) {
        self.unchanged.push(("site".into(), None));
        self.put("site".into(), id);
    }

    pub(super) fn put_instance(&mut self, id: InstanceId, instance: &Instance) {
        self.put(format!("instances/{id}"), instance);
    }

    /// Stores what differs between `topic` and `old`, the version that it was made from.
    pub(super) fn put_topic(&mut self, topic: &Topic, old: Option<&Topic>) {
        let key = self.guard(topic);
        let mut old_runs = old.map_or(&[][..], |old| &old.partitions).chunks(RUN);
        for (number, run) in topic.partitions.chunks(RUN).enumerate() {
            if old_runs.next() != Some(run) {
                self.put(format!("{key}/{number}"), run);
            }
        }
        let Topic { id, defaults, overrides, mirror, .. } = topic;
        let (defaults, overrides, mirror) = (defaults.clone(), overrides.clone(), mirror.clone());
        self.put(key, Head { id: *id, defaults, overrides, mirror });
    }

    pub(super) fn delete_topic(&mut self, topic: &Topic) {
        let (key, partitions) = (self.guard(topic), topic.partitions.len());
        let runs = (0..partitions.div_ceil(RUN)).map(|number| (format!("{key}/{number}"), None));
        self.writes.extend(runs);
        self.writes.push((key, None));
        self.put(deleted_key(topic.id), Deleted { name: topic.name.clone(), partitions });
    }

    pub(super) fn forget_deleted(&mut self, id: TopicId) {
        self.writes.push((deleted_key(id), None));
    }

    /// Makes the transaction depend on the topic being as it was read, and gives its key.
    fn guard(&mut self, topic: &Topic) -> String {
        let key = format!("topics/{}", topic.name);
        self.unchanged.push((key.clone(), topic.revision));
        key
    }

    fn put(&mut self, key: String, value: impl Serialize) {
        let json = serde_json::to_vec(&Versioned { format: FORMAT, value });
        self.writes.push((key, Some(json.expect("every map's keys are strings"))));
    }
}

fn deleted_key(id: TopicId) -> String {
    format!("deleted/{}", id.0)
}

/// What `change` does to `image`.
pub(super) fn read(image: &Image, change: &Change) -> Result<Update, MetadataError> {
    let mut update = Update::default();
    let mut heads = Vec::new();
    let mut runs: BTreeMap<&str, BTreeMap<usize, Vec<Placement>>> = BTreeMap::new();
    for item in &change.items {
        match *item.key.split('/').collect::<Vec<_>>() {
            ["site"] => update.cluster_id = item.value()?,
            ["instances", id] => {
                update.instances.push((InstanceId(item.parse(id)?), item.value()?))
            }
            ["deleted", id] => update.deleted.push((TopicId(item.parse(id)?), item.value()?)),
            ["topics", name] => heads.push((name, item)),
            ["topics", name, number] => {
                let run = item.value()?.unwrap_or_default();
                runs.entry(name).or_default().insert(item.parse(number)?, run);
            }
            _ => return Err(item.unreadable("the key is unknown")),
        }
    }
    for (name, item) in heads {
        let old = image.topic(name);
        let Some(Head { id, defaults, overrides, mirror }) = item.value()? else {
            update.removed_topics.extend(old.cloned());
            continue;
        };
        let mut partitions = old.map_or(Vec::new(), |old| old.partitions.clone());
        for (number, run) in runs.remove(name).unwrap_or_default() {
            if number * RUN > partitions.len() {
                return Err(item.unreadable("some of its partitions are missing"));
            }
            partitions.splice(number * RUN..partitions.len().min((number + 1) * RUN), run);
        }
        let config = TopicConfig::resolve(&[&defaults, &overrides]);
        let config = config.map_err(|error| item.unreadable(error))?;
        let (name, revision) = (name.into(), Some(item.revision));
        let topic = Topic { name, id, defaults, overrides, config, mirror, partitions, revision };
        update.topics.push(Arc::new(topic));
    }
    Ok(update)
}

impl Item {
    fn value<T: DeserializeOwned>(&self) -> Result<Option<T>, MetadataError> {
        let Some(json) = &self.value else { return Ok(None) };
        let Versioned { format, value: serde::de::IgnoredAny } =
            serde_json::from_slice(json).map_err(|error| self.unreadable(error))?;
        if format > FORMAT {
            return Err(MetadataError::Newer { key: self.key.clone(), found: format });
        }
        let versioned: Versioned<T> =
            serde_json::from_slice(json).map_err(|error| self.unreadable(error))?;
        Ok(Some(versioned.value))
    }

    fn parse<T: std::str::FromStr>(&self, part: &str) -> Result<T, MetadataError> {
        part.parse().map_err(|_| self.unreadable("the key is malformed"))
    }

    fn unreadable(&self, cause: impl ToString) -> MetadataError {
        MetadataError::Unreadable { key: self.key.clone(), cause: cause.to_string() }
    }
}
