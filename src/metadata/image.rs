//! The site's metadata as this instance last saw it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::custody::Custody;
use super::group_configs::{GroupConfig, GroupConfigs};
use super::instance::{Instance, Presence, Stage};
use super::lineage::Lineage;
use super::orders::{ForwardOrders, LinkOrders};
use super::placement::Placement;
use super::quotas::{Quota, QuotaEntity};
use super::routes::{Route, Routes};
use super::store::Revision;
use super::users::Credentials;
use crate::config::{Rules, TopicConfig, TopicOverrides};
use crate::security::acl::{Acl, AclId, Acls};
use crate::types::{
    ClusterId, Incarnation, InstanceId, PartitionIndex, TopicId, is_internal_topic,
};

#[derive(Default)]
pub struct Image {
    site: Option<Site>,
    instances: BTreeMap<InstanceId, Instance>,
    present: BTreeMap<InstanceId, Presence>,
    controller: Option<InstanceId>,
    marks: BTreeMap<InstanceId, Revision>,
    acls: Acls,
    /// The links that have copied each.
    pub(super) acl_marks: BTreeMap<(AclId, String), ()>,
    topics: BTreeMap<Arc<str>, Arc<Topic>>,
    by_id: HashMap<TopicId, Arc<Topic>>,
    by_revision: BTreeMap<(Option<Revision>, Arc<str>), Arc<Topic>>,
    /// How many partitions are to lie on each list of replicas, once their moves are over.
    layouts: HashMap<Vec<InstanceId>, i64>,
    group_configs: GroupConfigs,
    deleted: BTreeMap<TopicId, Deleted>,
    routes: BTreeMap<String, Routes>,
    users: BTreeMap<String, Credentials>,
    /// None until the site has had any.
    pub(super) rules: Option<Arc<Rules>>,
    pub(super) link_orders: BTreeMap<String, LinkOrders>,
    pub(super) forward_orders: BTreeMap<String, ForwardOrders>,
    pub(super) quotas: BTreeMap<QuotaEntity, Quota>,
    partition_count: usize,
    /// When each key but a topic's was last written.
    pub(super) revisions: BTreeMap<String, Revision>,
    /// The latest commit that it shows.
    pub revision: Revision,
    /// The latest but for those that only moved a mark or a route, which guard no record.
    pub changed_at: Revision,
    /// Whether it may be missing changes, because the store does not answer.
    pub out_of_touch: bool,
    /// How often it has been out of touch and caught up again.
    pub reconnections: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Site {
    pub cluster_id: ClusterId,
    /// Its founder is still bringing in the topics of its embedded store.
    pub arriving: bool,
    /// A secret from which every instance makes the same salt for a name.
    pub salt_seed: [u8; 32],
}

#[derive(Clone, Debug)]
pub struct Topic {
    pub name: Arc<str>,
    pub id: TopicId,
    /// The site's `topics.config` when the topic was made. A later edit of the file changes nothing.
    pub defaults: TopicOverrides,
    pub overrides: TopicOverrides,
    /// What those two come to.
    pub config: TopicConfig,
    pub custody: Custody,
    /// None if it was made here, and no other site has ever taken it over.
    pub lineage: Option<Arc<Lineage>>,
    /// How many replicas each partition is to gain as instances join. None leaves them as they are.
    pub wanted_replicas: Option<usize>,
    /// The preferred owner of its partitions, if a site router picked one for its creator.
    pub anchor: Option<InstanceId>,
    pub partitions: Vec<Placement>,
    /// When it last changed in the store; None until it is there.
    pub(super) revision: Option<Revision>,
}

/// A topic whose logs are still to be removed. A topic that is merely missing keeps its logs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deleted {
    pub name: Arc<str>,
    pub partitions: usize,
    /// The instances that have yet to remove theirs.
    pub holders: BTreeSet<InstanceId>,
}

/// What one change in the store does to the image.
#[derive(Default)]
pub(super) struct Update {
    pub revision: Revision,
    pub revisions: Vec<(String, Option<Revision>)>,
    pub site: Option<Site>,
    pub instances: Vec<(InstanceId, Option<Instance>)>,
    pub present: Vec<(InstanceId, Option<Presence>)>,
    pub controller: Option<Option<InstanceId>>,
    pub marks: Vec<(InstanceId, Option<Revision>)>,
    pub acls: Vec<(AclId, Option<Acl>)>,
    pub acl_marks: Vec<((AclId, String), Option<()>)>,
    pub is_minor: bool,
    pub turns: Vec<(String, Option<u64>)>,
    pub routes: Vec<(String, u64, Option<Route>)>,
    pub users: Vec<(String, Option<Credentials>)>,
    pub rules: Option<Arc<Rules>>,
    pub link_orders: Vec<(String, Option<LinkOrders>)>,
    pub forward_orders: Vec<(String, Option<ForwardOrders>)>,
    pub quotas: Vec<(QuotaEntity, Option<Quota>)>,
    pub topics: Vec<Arc<Topic>>,
    pub group_configs: Vec<(String, Option<GroupConfig>)>,
    pub removed_topics: Vec<Arc<Topic>>,
    pub deleted: Vec<(TopicId, Option<Deleted>)>,
}

impl Topic {
    pub fn is_internal(&self) -> bool {
        is_internal_topic(&self.name)
    }

    pub fn placement(&self, index: PartitionIndex) -> Option<&Placement> {
        self.partitions.get(usize::try_from(index.0).ok()?)
    }

    /// The topic with `change` made to each placement, or None if that changes nothing.
    pub fn with_placements(
        &self,
        mut change: impl FnMut(PartitionIndex, &mut Placement),
    ) -> Option<Self> {
        let mut topic = self.clone();
        topic.partitions.iter_mut().zip(0..).for_each(|(it, n)| change(PartitionIndex(n), it));
        (topic.partitions != self.partitions).then_some(topic)
    }
}

impl Image {
    /// None until the site's first instance has founded it.
    pub fn site(&self) -> Option<&Site> {
        self.site.as_ref()
    }

    pub fn cluster_id(&self) -> &ClusterId {
        &self.site().expect("an instance joins its site before it serves").cluster_id
    }

    /// Stopped ones too.
    pub fn instances(&self) -> &BTreeMap<InstanceId, Instance> {
        &self.instances
    }

    pub fn presence(&self, id: InstanceId) -> Option<Presence> {
        self.present.get(&id).copied()
    }

    pub fn serves(&self, id: InstanceId) -> bool {
        self.presence(id).is_some_and(|presence| presence.stage == Stage::Serving)
    }

    /// Whether it serves, and has not started again since this incarnation.
    pub fn serves_as(&self, id: InstanceId, incarnation: Incarnation) -> bool {
        self.serves(id) && self.instances.get(&id).is_some_and(|it| it.incarnation == incarnation)
    }

    pub fn is_draining(&self, id: InstanceId) -> bool {
        self.instances.get(&id).is_some_and(|it| it.orders.draining)
    }

    /// The revision that the instance's data directory was last known to have noted.
    pub fn mark_of(&self, id: InstanceId) -> Option<Revision> {
        self.marks.get(&id).copied()
    }

    pub fn controller(&self) -> Option<InstanceId> {
        self.controller
    }

    pub fn acls(&self) -> &Acls {
        &self.acls
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.by_id.get(&id)
    }

    /// In order of name.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topics_from("")
    }

    pub fn topics_from(&self, name: &str) -> impl Iterator<Item = &Arc<Topic>> + use<'_> {
        self.topics.range::<str, _>((Bound::Included(name), Bound::Unbounded)).map(|(_, it)| it)
    }

    pub fn topics_changed_after(&self, revision: Revision) -> impl Iterator<Item = &Arc<Topic>> {
        self.by_revision.values().rev().take_while(move |it| it.revision > Some(revision))
    }

    pub(super) fn layouts(&self) -> &HashMap<Vec<InstanceId>, i64> {
        &self.layouts
    }

    pub fn group_configs(&self) -> &GroupConfigs {
        &self.group_configs
    }

    pub fn deleted(&self) -> &BTreeMap<TopicId, Deleted> {
        &self.deleted
    }

    pub fn routes(&self, router: &str) -> &Routes {
        static NONE: Routes = Routes::new();
        self.routes.get(router).unwrap_or(&NONE)
    }

    pub fn users(&self) -> &BTreeMap<String, Credentials> {
        &self.users
    }

    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    pub(super) fn apply(&mut self, update: Update) {
        self.revision = update.revision;
        self.changed_at = if update.is_minor { self.changed_at } else { update.revision };
        update_map(&mut self.marks, update.marks);
        update.acls.into_iter().for_each(|(id, acl)| self.acls.set(id, acl));
        metrics::gauge!("sluicegate_acls").set(self.acls.count() as f64);
        self.site = update.site.or(self.site.take());
        self.rules = update.rules.or(self.rules.take());
        self.controller = update.controller.unwrap_or(self.controller);
        update_map(&mut self.revisions, update.revisions);
        update_map(&mut self.present, update.present);
        self.group_configs.apply(update.group_configs);
        update_map(&mut self.instances, update.instances);
        update_map(&mut self.deleted, update.deleted);
        update_map(&mut self.acl_marks, update.acl_marks);
        update_map(&mut self.users, update.users);
        update_map(&mut self.link_orders, update.link_orders);
        update_map(&mut self.forward_orders, update.forward_orders);
        update_map(&mut self.quotas, update.quotas);
        for (router, turn) in update.turns {
            self.routes.entry(router).or_default().turn = turn.unwrap_or(0);
        }
        for (router, slot, route) in update.routes {
            self.routes.entry(router).or_default().set(slot, route);
        }
        for topic in update.removed_topics.iter().chain(&update.topics) {
            if let Some(old) = self.topics.remove(&topic.name) {
                self.by_id.remove(&old.id);
                self.by_revision.remove(&(old.revision, old.name.clone()));
                self.partition_count -= old.partitions.len();
                self.count_layouts(&old, -1);
            }
        }
        for topic in update.topics {
            self.partition_count += topic.partitions.len();
            self.count_layouts(&topic, 1);
            self.by_id.insert(topic.id, topic.clone());
            self.by_revision.insert((topic.revision, topic.name.clone()), topic.clone());
            self.topics.insert(topic.name.clone(), topic);
        }
        metrics::gauge!("sluicegate_stored_users").set(self.users.len() as f64);
        metrics::gauge!("sluicegate_topics").set(self.topics.len() as f64);
        metrics::gauge!("sluicegate_partitions").set(self.partition_count as f64);
    }

    fn count_layouts(&mut self, topic: &Topic, times: i64) {
        for replicas in topic.partitions.iter().map(Placement::target) {
            match self.layouts.get_mut(replicas) {
                None => drop(self.layouts.insert(replicas.to_vec(), times)),
                Some(count) if *count == -times => drop(self.layouts.remove(replicas)),
                Some(count) => *count += times,
            }
        }
    }
}

pub(super) fn update_map<K: Ord, V>(map: &mut BTreeMap<K, V>, changes: Vec<(K, Option<V>)>) {
    for (key, value) in changes {
        match value {
            Some(value) => map.insert(key, value),
            None => map.remove(&key),
        };
    }
}
