//! How the site stands, as `site status` and the gauges show it. Pure.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{Lack, SiteConfig};
use crate::metadata::{Image, Instance, Placement, Stage, Topic, layout};
use crate::types::{Address, ClusterId, InstanceId};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "SiteStatus")]
pub struct Status {
    pub name: String,
    pub cluster_id: ClusterId,
    pub controller: Option<InstanceId>,
    pub etcd: Etcd,
    pub instances: Vec<InstanceStatus>,
    /// The instances without `security.authorize`, if the site has ACLs or others have it.
    pub ignoring_acls: Vec<InstanceId>,
    /// Only those with something to report.
    pub topics: Vec<TopicStatus>,
}

/// As the instance that answers finds it. Out of touch, the rest is what it last knew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Etcd {
    Unused,
    InTouch,
    OutOfTouch,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct InstanceStatus {
    pub id: InstanceId,
    pub rack: String,
    pub listeners: BTreeMap<String, Address>,
    pub peer: Option<Address>,
    pub release: String,
    pub state: State,
    pub draining: bool,
    /// Whether the fan-outs in its file, when it last read that, are not the site's.
    pub file_differs: bool,
    /// The site's fan-outs that it cannot run.
    pub lacks: Vec<Lack>,
    pub owned: usize,
    pub held: usize,
    /// The partitions on which its drain is still at work.
    pub to_drain: usize,
    /// Those that its drain cannot begin on until they have an owner.
    pub stranded: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "InstanceState")]
pub enum State {
    Joining,
    Serving,
    Leaving,
    Stopped,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TopicConcerns")]
pub struct TopicStatus {
    pub name: String,
    pub partitions: usize,
    pub wanted_replicas: Option<usize>,
    #[serde(flatten)]
    pub concerns: Concerns,
}

/// Counts of partitions. One may be in several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Concerns {
    /// It has fewer replicas than its topic wants.
    pub short: usize,
    /// A replica is out of sync, other than one that a move is adding.
    pub under_replicated: usize,
    pub below_min_in_sync: usize,
    pub ownerless: usize,
    pub moving: usize,
}

impl Status {
    pub fn of(image: &Image, config: &SiteConfig) -> Self {
        let all = image.instances().iter();
        let mut instances: BTreeMap<_, _> =
            all.map(|(id, it)| (*id, InstanceStatus::new(image, *id, it))).collect();
        for topic in image.topics() {
            for placement in &topic.partitions {
                for id in &placement.replicas {
                    instances.entry(*id).and_modify(|it| it.count(image, topic, placement));
                }
            }
        }
        Self {
            name: config.name.clone(),
            cluster_id: image.cluster_id().clone(),
            controller: image.controller(),
            etcd: match (config.has_etcd(), image.out_of_touch) {
                (false, _) => Etcd::Unused,
                (true, false) => Etcd::InTouch,
                (true, true) => Etcd::OutOfTouch,
            },
            instances: instances.into_values().collect(),
            ignoring_acls: super::company::lax(image),
            topics: image.topics().filter_map(|topic| TopicStatus::of(topic, config)).collect(),
        }
    }
}

impl InstanceStatus {
    fn new(image: &Image, id: InstanceId, instance: &Instance) -> Self {
        let Instance { rack, listeners, peer, release, orders, file, .. } = instance.clone();
        let state = match image.presence(id).map(|presence| presence.stage) {
            Some(Stage::Joining) => State::Joining,
            Some(Stage::Serving) => State::Serving,
            Some(Stage::Leaving) => State::Leaving,
            None => State::Stopped,
        };
        let (draining, [owned, held, to_drain, stranded]) = (orders.draining, [0; 4]);
        Self {
            id,
            rack,
            listeners,
            peer,
            release,
            state,
            draining,
            file_differs: file.as_ref().is_some_and(|file| *file != image.rules()),
            lacks: file.map(|file| image.rules().lacks_of(&file)).unwrap_or_default(),
            owned,
            held,
            to_drain,
            stranded,
        }
    }

    /// Counts a partition of which it has a replica.
    fn count(&mut self, image: &Image, topic: &Topic, placement: &Placement) {
        let (owns, preferred) = (placement.owner == Some(self.id), placement.replicas[0]);
        self.held += 1;
        self.owned += usize::from(owns);
        let is_undrained = self.draining
            && (placement.moving.is_some()
                || layout::is_incomplete(image, topic, placement)
                || owns && preferred != self.id && image.serves(preferred));
        match placement.owner {
            Some(_) => self.to_drain += usize::from(is_undrained),
            None => self.stranded += usize::from(is_undrained),
        }
    }
}

impl TopicStatus {
    fn of(topic: &Topic, config: &SiteConfig) -> Option<Self> {
        let concerns = Concerns::default().with(topic).on(config);
        (concerns != Concerns::default()).then(|| Self {
            name: topic.name.to_string(),
            partitions: topic.partitions.len(),
            wanted_replicas: topic.wanted_replicas,
            concerns,
        })
    }
}

impl Concerns {
    /// Without etcd no other instance can join, so nothing is amiss in having one replica.
    pub fn on(self, site: &SiteConfig) -> Self {
        Self { short: if site.has_etcd() { self.short } else { 0 }, ..self }
    }

    /// These, and the topic's.
    pub fn with(mut self, topic: &Topic) -> Self {
        for it in &topic.partitions {
            let lags = |id: &InstanceId| !it.in_sync.contains(id) && !it.is_adding(*id);
            self.short += usize::from(topic.lacks_replicas(it));
            self.under_replicated += usize::from(it.replicas.iter().any(lags));
            self.below_min_in_sync += usize::from(!it.may_commit(&topic.config));
            self.ownerless += usize::from(it.owner.is_none());
            self.moving += usize::from(it.moving.is_some());
        }
        self
    }
}
