//! What the tasks of one fan-out share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::contact::Contact;
use super::discovery::Discovery;
use super::feed::Feed;
use super::meters::{self, Meters};
use super::notices::{self, Notices};
use super::plan::Planner;
use super::primary::{Primary, PrimaryError};
use super::status::{LinkState, TopicState};
use super::trouble::Trouble;
use super::{Fanouts, chores};
use crate::config::{FanoutConfig, LinkConfig};
use crate::metadata::{self, Course, Image, Mirror, Phase, Topic};
use crate::net::ClientSettings;
use crate::types::{Address, ClusterId};

pub struct Fanout {
    pub site: Arc<Fanouts>,
    pub config: FanoutConfig,
    pub links: Vec<Arc<Link>>,
    pub contact: Mutex<Contact>,
    pub sighting: Mutex<Option<Sighting>>,
    pub notices: Notices,
    /// Brings the next poll forward, when the last one is found to be out of date.
    pub stale: Arc<Notify>,
    /// None until the files that it needs have been read.
    client: Mutex<Option<ClientSettings>>,
}

/// The primary, as of the last poll that it answered.
#[derive(Clone)]
pub struct Sighting {
    pub address: Address,
    pub cluster: ClusterId,
    pub instances: Vec<Address>,
}

pub struct Link {
    pub config: LinkConfig,
    standby: bool,
    pub meters: Arc<Meters>,
    /// How each selected topic stands, by its name here.
    pub posted: Mutex<BTreeMap<String, Posted>>,
    /// What keeps each of its chores from being done, by the chore.
    pub errors: Mutex<BTreeMap<&'static str, String>>,
}

#[derive(Clone, Default)]
pub struct Posted {
    pub is_followed: bool,
    pub trouble: Option<Trouble>,
    pub warnings: Vec<String>,
    /// One for each partition that this instance owns.
    pub feeds: Vec<Arc<Feed>>,
}

impl Fanout {
    pub fn start(site: Arc<Fanouts>, config: FanoutConfig) -> (Arc<Self>, JoinSet<()>) {
        let link = |link: &LinkConfig| Link {
            config: link.clone(),
            standby: config.standby,
            meters: Arc::new(Meters::new(&link.name)),
            posted: Mutex::default(),
            errors: Mutex::default(),
        };
        let fanout = Arc::new(Self {
            site,
            links: config.links.iter().map(link).map(Arc::new).collect(),
            contact: Mutex::new(Contact::new(config.reconnect_timeout)),
            sighting: Mutex::default(),
            notices: Notices::new(&config),
            stale: Arc::default(),
            client: Mutex::default(),
            config,
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(Discovery::new(fanout.clone()).run());
        tasks.spawn(notices::run(fanout.clone()));
        tasks.spawn(chores::run(fanout.clone()));
        tasks.spawn(meters::run(fanout.clone()));
        (fanout, tasks)
    }

    pub async fn connect(&self, to: &Address) -> Result<Primary, PrimaryError> {
        Primary::connect(to, &self.client()?).await
    }

    /// Connects to the instance that answered last.
    pub async fn reconnect(&self) -> Result<Primary, PrimaryError> {
        let sighting = self.sighting.lock().clone();
        self.connect(&sighting.ok_or(PrimaryError::NeverSeen)?.address).await
    }

    fn client(&self) -> Result<ClientSettings, PrimaryError> {
        let mut client = self.client.lock();
        if let Some(client) = &*client {
            return Ok(client.clone());
        }
        let owner = format!("fanout {}", self.config.name);
        Ok(client.insert(ClientSettings::new(&owner, &self.config.connection)?).clone())
    }

    pub fn is_standing_by(&self, image: &Image) -> bool {
        self.links.iter().all(|link| link.state(image) == LinkState::Standby)
    }

    /// What a mirror stores of its primary.
    pub fn primary(&self, cluster: &ClusterId) -> metadata::Primary {
        let url: Vec<_> = self.config.url.iter().map(Address::to_string).collect();
        metadata::Primary { cluster: cluster.clone(), url: url.join(",") }
    }
}

impl Link {
    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn state(&self, image: &Image) -> LinkState {
        let orders = image.link_orders(self.name());
        match orders.course {
            Course::Configured if self.standby => LinkState::Standby,
            _ if orders.paused => LinkState::Paused,
            Course::Promoted => LinkState::Promoted,
            Course::Configured | Course::Reversed => LinkState::Following,
        }
    }

    /// Whether the names that it selects are the primary's.
    pub fn takes_new_topics(&self, image: &Image) -> bool {
        let is_promoted = image.link_orders(self.name()).course == Course::Promoted;
        !is_promoted && self.state(image) != LinkState::Standby
    }

    pub fn planner<'a>(&'a self, image: &'a Image) -> Planner<'a> {
        let takes_new_topics = self.takes_new_topics(image);
        Planner { here: image.cluster_id(), link: self.name(), takes_new_topics }
    }

    pub fn keeps_own_retention(&self) -> bool {
        let own = &self.config.config;
        own.contains_key("retention.ms") || own.contains_key("retention.bytes")
    }

    pub fn local_name(&self, source: &str) -> String {
        format!("{}{source}", self.config.prefix)
    }

    /// None if it does not select what would have this name here.
    pub fn source_name<'a>(&self, local: &'a str) -> Option<&'a str> {
        local.strip_prefix(&self.config.prefix).filter(|name| self.config.selector.selects(name))
    }

    /// The topic's record as a mirror, if it is one of this link's.
    pub fn mirror<'a>(&self, topic: &'a Topic) -> Option<&'a Mirror> {
        topic.mirror().filter(|it| it.link == self.name() && it.phase != Phase::Filling)
    }

    /// Its mirrors, those that it no longer selects too.
    pub fn mirrors(&self, image: &Image) -> Vec<Arc<Topic>> {
        image.topics().filter(|topic| self.mirror(topic).is_some()).cloned().collect()
    }

    /// Whether it selects the topic, and this site is the last to have been promoted to write it.
    pub fn has_promoted(&self, topic: &Topic, image: &Image) -> bool {
        let latest = topic.lineage.as_ref().and_then(|it| it.latest());
        latest.is_some_and(|it| it.site == *image.cluster_id())
            && topic.mirror().is_none()
            && self.source_name(&topic.name).is_some()
    }

    /// The mirrors that are being copied, by their names on the primary.
    pub fn followed(&self, image: &Image) -> BTreeMap<String, Arc<Topic>> {
        let posted = self.posted.lock();
        let followed = posted.iter().filter(|(_, it)| it.is_followed).filter_map(|(name, _)| {
            Some((self.source_name(name)?.to_owned(), image.topic(name)?.clone()))
        });
        followed.collect()
    }

    /// The names of the mirrors whose history is not the primary's.
    pub fn diverged(&self) -> BTreeSet<String> {
        let is_apart = |it: &Trouble| it.state() == TopicState::Diverged;
        let posted = self.posted.lock();
        let diverged = posted.iter().filter(|(_, it)| it.trouble.as_ref().is_some_and(is_apart));
        diverged.map(|(name, _)| name.clone()).collect()
    }

    /// Keeps a chore's failure for the status, and logs it once however long it lasts.
    pub fn note(&self, chore: &'static str, outcome: Result<(), String>) {
        let mut errors = self.errors.lock();
        match outcome {
            Ok(()) => drop(errors.remove(chore)),
            Err(why) => {
                if !errors.contains_key(chore) {
                    tracing::warn!("link {}: cannot {chore}: {why}", self.name());
                }
                errors.insert(chore, why);
            }
        }
    }
}
