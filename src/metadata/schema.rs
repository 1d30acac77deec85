//! How the image lies in the store; docs/storage.md lists the keys. Every value is JSON with a
//! `format` number. A write depends on its key being as the image shows it.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::custody::Custody;
use super::error::MetadataError;
use super::group_configs::GroupConfig;
use super::image::{Deleted, Image, Site, Topic, Update};
use super::instance::{Instance, Presence};
use super::lineage::Lineage;
use super::orders::{ForwardOrders, LinkOrders};
use super::placement::Placement;
use super::quotas::{Quota, QuotaEntity};
use super::routes::Route;
use super::store::{Change, Item, Revision, Transaction};
use super::users::Credentials;
use crate::config::{Rules, TopicConfig, TopicOverrides};
use crate::security::acl::{Acl, AclId};
use crate::types::{InstanceId, TopicId};

pub const FORMAT: u32 = 1;

/// With this many partitions to a key, the largest topic can be created in one of etcd's transactions.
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
    custody: Custody,
    lineage: Option<Arc<Lineage>>,
    wanted_replicas: Option<usize>,
    anchor: Option<InstanceId>,
}

impl Transaction {
    pub(super) fn put_site(&mut self, image: &Image, site: &Site) {
        self.replace(image, "site".into(), Some(site));
    }

    pub(super) fn put_instance(&mut self, image: &Image, id: InstanceId, it: Option<&Instance>) {
        self.replace(image, format!("instances/{id}"), it);
    }

    pub(super) fn put_presence(&mut self, image: &Image, id: InstanceId, presence: Presence) {
        let key = self.guard_presence(image, id);
        self.leased.push((key, encode(presence)));
    }

    pub(super) fn put_controller(&mut self, image: &Image, id: InstanceId) {
        let key = self.guard_controller(image);
        self.leased.push((key, encode(id)));
    }

    pub(super) fn put_mark(&mut self, image: &Image, id: InstanceId, seen: Revision) {
        self.replace(image, format!("marks/{id}"), Some(seen));
    }

    pub(super) fn put_acl(&mut self, image: &Image, id: AclId, acl: Option<&Acl>) {
        self.replace(image, format!("acls/{id}"), acl);
    }

    pub(super) fn put_acl_mark(&mut self, image: &Image, id: AclId, link: &str, is_set: bool) {
        self.replace(image, format!("acls/{id}/{link}"), is_set.then_some(()));
    }

    pub(super) fn put_rules(&mut self, image: &Image, rules: &Rules) {
        self.replace(image, "rules".into(), Some(rules));
    }

    pub(super) fn put_link_orders(&mut self, image: &Image, link: &str, orders: LinkOrders) {
        let given = Some(orders).filter(|it| *it != LinkOrders::default());
        self.replace(image, format!("links/{link}"), given);
    }

    pub(super) fn put_forward_orders(&mut self, image: &Image, name: &str, orders: &ForwardOrders) {
        let given = Some(orders).filter(|it| **it != ForwardOrders::default());
        self.replace(image, format!("forwards/{name}"), given);
    }

    pub(super) fn put_quota(&mut self, image: &Image, entity: &QuotaEntity, quota: Option<Quota>) {
        let entity = serde_json::to_vec(entity).expect("it has no map");
        self.replace(image, format!("quotas/{}", BASE64_URL_SAFE_NO_PAD.encode(entity)), quota);
    }

    pub(super) fn put_turn(&mut self, image: &Image, router: &str, turn: u64) {
        self.replace(image, format!("routes/{router}"), Some(turn));
    }

    pub(super) fn put_route(&mut self, image: &Image, router: &str, slot: u64, route: Route) {
        self.replace(image, format!("routes/{router}/{slot}"), Some(route));
    }

    /// One with no credential is removed.
    pub(super) fn put_user(&mut self, image: &Image, name: &str, credentials: &Credentials) {
        let key = format!("users/{}", BASE64_URL_SAFE_NO_PAD.encode(name));
        self.replace(image, key, Some(credentials).filter(|it| !it.is_empty()));
    }

    pub(super) fn put_group_config(&mut self, image: &Image, group: &str, it: Option<GroupConfig>) {
        self.replace(image, format!("groups/{}", BASE64_URL_SAFE_NO_PAD.encode(group)), it);
    }

    /// One that no instance holds any more is removed.
    pub(super) fn put_deleted(&mut self, image: &Image, id: TopicId, deleted: &Deleted) {
        let held = Some(deleted).filter(|it| !it.holders.is_empty());
        self.replace(image, format!("deleted/{}", id.0), held);
    }

    /// Stores what differs between `topic` and `old`, the version that it was made from.
    pub(super) fn put_topic(&mut self, topic: &Topic, old: Option<&Topic>) {
        let key = self.guard_topic(topic);
        let mut old_runs = old.map_or(&[][..], |old| &old.partitions).chunks(RUN);
        for (number, run) in topic.partitions.chunks(RUN).enumerate() {
            if old_runs.next() != Some(run) {
                self.put(format!("{key}/{number}"), run);
            }
        }
        let head = Head {
            id: topic.id,
            defaults: topic.defaults.clone(),
            overrides: topic.overrides.clone(),
            custody: topic.custody.clone(),
            lineage: topic.lineage.clone(),
            wanted_replicas: topic.wanted_replicas,
            anchor: topic.anchor,
        };
        self.put(key, head);
    }

    pub(super) fn delete_topic(&mut self, image: &Image, topic: &Topic) {
        let (key, partitions) = (self.guard_topic(topic), topic.partitions.len());
        let runs = (0..partitions.div_ceil(RUN)).map(|number| (format!("{key}/{number}"), None));
        self.writes.extend(runs);
        self.writes.push((key, None));
        let (name, holders) = (topic.name.clone(), image.instances().keys().copied().collect());
        self.put_deleted(image, topic.id, &Deleted { name, partitions, holders });
    }

    /// Makes the transaction depend on the instance's presence being as it was read.
    pub(super) fn guard_presence(&mut self, image: &Image, id: InstanceId) -> String {
        self.guard(image, presence_key(id))
    }

    pub(super) fn guard_controller(&mut self, image: &Image) -> String {
        self.guard(image, "controller".into())
    }

    fn guard_topic(&mut self, topic: &Topic) -> String {
        let key = format!("topics/{}", topic.name);
        self.unchanged.push((key.clone(), topic.revision));
        key
    }

    fn guard(&mut self, image: &Image, key: String) -> String {
        self.unchanged.push((key.clone(), image.revisions.get(&key).copied()));
        key
    }

    fn replace(&mut self, image: &Image, key: String, value: Option<impl Serialize>) {
        let key = self.guard(image, key);
        self.writes.push((key, value.map(encode)));
    }

    fn put(&mut self, key: String, value: impl Serialize) {
        self.writes.push((key, Some(encode(value))));
    }
}

pub(super) fn is_leased(key: &str) -> bool {
    key == "controller" || key.starts_with("present/")
}

pub(super) fn presence_key(id: InstanceId) -> String {
    format!("present/{id}")
}

fn encode(value: impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned { format: FORMAT, value }).expect("every map's keys are strings")
}

/// What `change` does to `image`.
pub(super) fn read(image: &Image, change: &Change) -> Result<Update, MetadataError> {
    let mut update = Update { revision: change.revision, ..Update::default() };
    let is_minor = |item: &Item| item.key.starts_with("marks/") || item.key.starts_with("routes/");
    update.is_minor = change.items.iter().all(is_minor);
    let mut heads = Vec::new();
    let mut runs: BTreeMap<&str, BTreeMap<usize, Vec<Placement>>> = BTreeMap::new();
    for item in &change.items {
        match *item.key.split('/').collect::<Vec<_>>() {
            ["site"] => update.site = item.value()?,
            ["controller"] => update.controller = Some(item.value()?),
            ["present", id] => update.present.push((InstanceId(item.parse(id)?), item.value()?)),
            ["instances", id] => {
                update.instances.push((InstanceId(item.parse(id)?), item.value()?))
            }
            ["marks", id] => update.marks.push((InstanceId(item.parse(id)?), item.value()?)),
            ["acls", id] => update.acls.push((item.parse(id)?, item.value()?)),
            ["acls", id, link] => {
                update.acl_marks.push(((item.parse(id)?, link.into()), item.value()?))
            }
            ["deleted", id] => update.deleted.push((TopicId(item.parse(id)?), item.value()?)),
            ["rules"] => update.rules = item.value()?,
            ["links", link] => update.link_orders.push((link.into(), item.value()?)),
            ["forwards", name] => update.forward_orders.push((name.into(), item.value()?)),
            ["quotas", entity] => {
                let entity = serde_json::from_str(&item.text(entity)?);
                update.quotas.push((entity.map_err(|error| item.unreadable(error))?, item.value()?))
            }
            ["routes", router] => update.turns.push((router.into(), item.value()?)),
            ["routes", router, slot] => {
                update.routes.push((router.into(), item.parse(slot)?, item.value()?))
            }
            ["users", name] => update.users.push((item.text(name)?, item.value()?)),
            ["groups", name] => update.group_configs.push((item.text(name)?, item.value()?)),
            ["topics", name] => heads.push((name, item)),
            ["topics", name, number] => {
                if let Some(run) = item.value()? {
                    runs.entry(name).or_default().insert(item.parse(number)?, run);
                }
            }
            _ => return Err(item.unreadable("the key is unknown")),
        }
        if !item.key.starts_with("topics/") {
            update.revisions.push((item.key.clone(), item.value.as_ref().map(|_| item.revision)));
        }
    }
    for (name, item) in heads {
        let (mut old, head) = (image.topic(name), item.value::<Head>()?);
        // After a time out of touch, one change may both delete a topic and create its namesake.
        let replaced = old.take_if(|old| head.as_ref().is_none_or(|head| head.id != old.id));
        update.removed_topics.extend(replaced.cloned());
        let Some(Head { id, defaults, overrides, custody, lineage, wanted_replicas, anchor }) =
            head
        else {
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
        let topic = Topic {
            name,
            id,
            defaults,
            overrides,
            config,
            custody,
            lineage,
            wanted_replicas,
            anchor,
            partitions,
            revision,
        };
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

    fn text(&self, base64: &str) -> Result<String, MetadataError> {
        let text = BASE64_URL_SAFE_NO_PAD.decode(base64).ok().and_then(|it| it.try_into().ok());
        text.ok_or_else(|| self.unreadable("the key is malformed"))
    }

    fn unreadable(&self, cause: impl ToString) -> MetadataError {
        MetadataError::Unreadable { key: self.key.clone(), cause: cause.to_string() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_opens_whole<T: Serialize + DeserializeOwned>(stored: &str) {
        let read: Versioned<T> = serde_json::from_str(stored).unwrap();
        assert_eq!(String::from_utf8(encode(read.value)).unwrap(), stored);
    }

    /// These last too short a time for `tests/fixtures/` to catch them.
    #[test]
    fn a_deletion_and_a_move_of_format_1_open_whole() {
        assert_opens_whole::<Deleted>(
            r#"{"format":1,"value":{"name":"t","partitions":3,"holders":[1,2]}}"#,
        );
        assert_opens_whole::<Vec<Placement>>(concat!(
            r#"{"format":1,"value":[{"replicas":[1,2,3],"in_sync":[1],"eligible":[2],"owner":1,"#,
            r#""epoch":4,"moving":{"from":[1,2],"to":[1,3]}}]}"#,
        ));
    }
}
