//! Routers: where a listener's connections belong.
//!
//! [`key`], [`rule`] and [`cache`] decide, and are pure. A [`Router`] holds what they decide on,
//! and its tasks keep that current: [`checks`] for a pool of other sites, [`link`] for a link's
//! primary, and [`site`] for this site's instances. What becomes of a connection's requests is the
//! `api` layer's affair.

mod cache;
mod cache_file;
mod checks;
pub mod explain;
mod introduction;
mod key;
mod link;
mod meters;
mod remote;
mod rule;
mod set;
mod site;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use self::cache::Cache;
use self::cache_file::{CacheError, CacheFile};
pub use self::introduction::{Introduction, Origin};
use self::key::{Key, Known};
use self::meters::Meters;
pub use self::remote::Relay;
pub use self::rule::Destination;
use self::rule::{Bearing, Health, Name, Obstacle, Target};
pub use self::set::Routers;
use crate::config::{Config, RouterConfig};
use crate::metadata::Metadata;
use crate::net::ClientSettings;
use crate::security::FileError;
use crate::types::{Address, Seldom, Timestamp};

/// A request that has been relayed this often is not relayed again.
const MAX_HOPS: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Cache(#[from] CacheError),
    #[error(transparent)]
    File(#[from] FileError),
}

pub struct Router {
    pub config: RouterConfig,
    /// Marks the relays that have passed through it.
    id: u64,
    /// This site's cluster id.
    site: Name,
    /// The names of the listeners that use it.
    listeners: Vec<String>,
    /// Where clients reach those.
    addresses: Vec<Address>,
    /// How it connects to its targets.
    client: ClientSettings,
    metadata: Arc<Metadata>,
    /// Taken after the image, where both are needed.
    state: Mutex<State>,
    /// Ticks after each change to the pool.
    changed: watch::Sender<()>,
    /// Rises when the routes given so far are to be decided again.
    generation: AtomicU64,
    /// Ticks when its link leads elsewhere.
    turns: watch::Sender<()>,
    is_retired: AtomicBool,
    /// Has the targets checked early.
    doubts: Notify,
    file: Option<CacheFile>,
    /// Held while a pick is stored. It counts the edits that the file has.
    storing: tokio::sync::Mutex<u64>,
    meters: Meters,
    warnings: Warnings,
}

struct State {
    pool: Vec<Target>,
    /// Set if it follows a link.
    bearing: Option<Bearing>,
    /// In a site pool it only counts the live keys.
    cache: Cache,
    /// Counts the changes to the cache.
    edits: u64,
    /// The keys whose picks are on their way to the file, each with the edit that made it.
    unsaved: HashMap<u64, u64>,
}

/// One for each kind, so that a common one hides no other.
#[derive(Default)]
struct Warnings {
    refusal: Seldom,
    outage: Seldom,
    circle: Seldom,
    relay: Seldom,
    rights: Seldom,
    claim: Seldom,
    save: Seldom,
}

/// Where one connection belongs. Its key counts as live until this is dropped.
pub struct Route {
    pub destination: Destination,
    /// Whether `local_target_filter` has its key.
    pub is_local: bool,
    router: Arc<Router>,
    generation: u64,
    live: Option<u64>,
}

/// What an instance publishes of its routers.
pub fn site_filters(config: &Config) -> BTreeMap<String, String> {
    let routers = config.routers.iter().filter(|router| router.has_site_pool());
    let filter =
        |it: &RouterConfig| Some((it.name.clone(), it.local_target_filter.as_ref()?.to_string()));
    routers.filter_map(filter).collect()
}

fn listeners_of(router: &RouterConfig, all: &Config) -> Vec<String> {
    let listeners = all.listeners.iter().filter(|it| it.router.as_ref() == Some(&router.name));
    listeners.map(|it| it.name.clone()).collect()
}

impl Router {
    fn new(
        config: &RouterConfig,
        listeners: Vec<String>,
        metadata: &Arc<Metadata>,
        file: Option<CacheFile>,
    ) -> Result<Self, StartError> {
        let kept = file.as_ref().map(CacheFile::read).transpose()?.unwrap_or_default();
        let cache = Cache::new(config.cache.clone(), kept, Timestamp::now());
        let connection = config.remote_pool().map(|pool| pool.connection.clone());
        let client = ClientSettings::new(
            &format!("router {}", config.name),
            &connection.unwrap_or_default(),
        )?;
        let image = metadata.image();
        let site = Name::from(image.cluster_id().0.as_str());
        let pool =
            config.remote_pool().map_or(Vec::new(), |it| checks::first_pool(it, site.clone()));
        let state = State { pool, bearing: None, cache, edits: 0, unsaved: HashMap::new() };
        let published =
            |name: &String| image.instances().get(&metadata.here())?.listeners.get(name);
        Ok(Self {
            config: config.clone(),
            id: fastrand::u64(..),
            site,
            addresses: listeners.iter().filter_map(|it| published(it).cloned()).collect(),
            listeners,
            client,
            metadata: metadata.clone(),
            state: Mutex::new(state),
            changed: watch::Sender::new(()),
            generation: AtomicU64::new(0),
            turns: watch::Sender::new(()),
            is_retired: AtomicBool::new(false),
            doubts: Notify::new(),
            file,
            storing: Default::default(),
            meters: Meters::new(&config.name),
            warnings: Warnings::default(),
        })
    }

    /// It works for as long as the result lives. What follows from the metadata is read only now,
    /// since a reload changes that after it has made the router.
    fn spawn(self: Arc<Self>) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        if let Some(pool) = self.config.remote_pool() {
            checks::start(&self, pool, &mut tasks);
        } else if self.config.has_site_pool() {
            tasks.spawn(site::follow(self.clone()));
            if let Some(expiry) = self.config.cache.timeout {
                tasks.spawn(site::renew(self.clone(), expiry));
            }
        }
        if self.file.is_some() {
            tasks.spawn(remote::keep_saved(self));
        }
        tasks
    }

    /// None refuses the connection. `trail` has the routers that have relayed it here, and `who`
    /// names it in the log.
    pub async fn route(
        self: &Arc<Self>,
        known: &Known<'_>,
        trail: &[u64],
        who: &(impl fmt::Display + Sync),
    ) -> Option<Route> {
        let (key, meters) = (Key::of(&self.config, known), &self.meters);
        if trail.contains(&self.id) || trail.len() > MAX_HOPS {
            meters.returned.increment(1);
            let what = match trail.contains(&self.id) {
                true => "has come back".to_owned(),
                false => format!("has passed more than {MAX_HOPS} routers"),
            };
            let cure = "give its targets no router, or the same rule";
            self.warn(|it| &it.circle, format_args!("a relay for {who} {what}; {cure}"));
            return None;
        }
        let (generation, router) = (self.generation.load(Relaxed), self.clone());
        let found = match self.config.has_site_pool() {
            true => Ok(self.home(&key).await),
            false => self.target(&key).await,
        };
        let (destination, live) = found.map_err(|obstacle| self.refuse(who, &obstacle)).ok()?;
        let is_local = rule::is_local(&self.config, &key);
        let route = Route { destination, is_local, router, generation, live };
        let pick = live.and_then(|key| self.state.lock().unsaved.get(&key).copied());
        if let Some(edit) = pick {
            self.save(edit).await;
        }
        match route.destination {
            Destination::Here => meters.local.increment(1),
            Destination::Instance(_) => meters.homed.increment(1),
            Destination::Remote(_) => meters.redirected.increment(1),
        }
        Some(route)
    }

    /// Brings the gauges up to date.
    pub fn measure(&self) {
        let (image, mut state) = (self.metadata.image(), self.state.lock());
        self.trim(&mut state);
        let healthy = state.pool.iter().filter(|it| matches!(it.health, Health::Up(_))).count();
        self.meters.healthy.set(healthy as f64);
        self.meters.unhealthy.set((state.pool.len() - healthy) as f64);
        self.meters.keys.set(match self.config.has_site_pool() {
            true => image.routes(&self.config.name).count(),
            false => state.cache.count(),
        } as f64);
    }

    fn refuse(&self, who: &impl fmt::Display, obstacle: &Obstacle) {
        if *obstacle != Obstacle::NoPool {
            self.meters.unavailable.increment(1);
            return self.warn(|it| &it.outage, format_args!("refusing {who}: {obstacle}"));
        }
        self.meters.refused.increment(1);
        if self.warnings.refusal.is_due() {
            tracing::info!("router {}: refusing {who}: {obstacle}", self.config.name);
        }
    }

    fn warn(&self, kind: fn(&Warnings) -> &Seldom, what: fmt::Arguments) {
        if kind(&self.warnings).is_due() {
            tracing::warn!("router {}: {what}", self.config.name);
        }
    }

    fn change_pool(&self, change: impl FnOnce(&mut Vec<Target>)) {
        change(&mut self.state.lock().pool);
        self.changed.send_replace(());
    }

    fn outdate_routes(&self) {
        self.generation.fetch_add(1, Relaxed);
    }
}

impl Route {
    /// False once its connection is to be routed again.
    pub fn is_current(&self) -> bool {
        self.is_local || self.generation == self.router.generation.load(Relaxed)
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        if let Some(key) = self.live {
            let mut state = self.router.state.lock();
            state.cache.close(key, Timestamp::now());
            state.edits += 1;
            self.router.trim(&mut state);
        }
    }
}
