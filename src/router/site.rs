//! The site pool. Every instance must give a key the same home, so all that a decision rests on is
//! in the metadata.
//!
//! A stopped instance stays in the pool, and a restart therefore moves nobody.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::cache::Cache;
use super::key::Key;
use super::rule::{Decision, Destination, Health, History, Name, Stage, Target, decide};
use super::{Router, State};
use crate::config::{Pattern, RouterConfig};
use crate::metadata::{Image, Route, Routes};
use crate::types::{InstanceId, Timestamp};

/// How long a connection waits for its new home to be stored, before it is served without one.
const PATIENCE: Duration = Duration::from_secs(3);

/// Each instance with its filter, and whether it drains.
type Roll = Vec<(InstanceId, Option<String>, bool)>;

fn roll(image: &Image, router: &str) -> Roll {
    let instances = image.instances().iter();
    instances.map(|(id, it)| (*id, it.filters.get(router).cloned(), it.orders.draining)).collect()
}

pub fn pool(roll: &Roll, router: &str) -> Vec<Target> {
    let targets = roll.iter().map(|(id, filter, draining)| {
        let filter = filter.as_deref().map(Pattern::new).transpose().unwrap_or_else(|why| {
            tracing::warn!("router {router}: the filter of instance {id} is left out: {why}");
            None
        });
        let health = if *draining { Health::Draining } else { Health::Up(id.to_string().into()) };
        Target { destination: Destination::Instance(*id), filter, health }
    });
    targets.collect()
}

/// Fills the pool at once, and the future keeps it current. Connections are routed again when it
/// has changed, and when etcd is back, since those that came meanwhile may have no home.
pub fn follow(router: Arc<Router>) -> impl Future<Output = ()> {
    let name = router.config.name.clone();
    let look = move |image: &Image| (roll(image, &name), image.reconnections);
    let mut last = look(&router.metadata.image());
    router.enrol(&last.0);
    async move {
        loop {
            let changed = |image: &Image| Some(look(image)).filter(|now| *now != last);
            last = router.metadata.wait_for(changed).await;
            router.enrol(&last.0);
        }
    }
}

impl Router {
    fn enrol(&self, roll: &Roll) {
        let targets = pool(roll, &self.config.name);
        self.change_pool(|pool| *pool = targets);
        self.outdate_routes();
    }
}

/// Keeps the homes of the keys that are connected here from expiring, for ever.
///
/// A home is renewed once it is half of `expiry` old, which is looked for that often. So it
/// is at most `expiry` old when its last connection closes, and lasts until it is twice that.
pub async fn renew(router: Arc<Router>, expiry: Duration) {
    loop {
        sleep(expiry / 2).await;
        let slots: Vec<_> = router.state.lock().cache.live_keys().collect();
        router.renew(&slots).await;
    }
}

fn slot(config: &RouterConfig, key: &Key) -> u64 {
    key.digest() % config.cache.size as u64
}

struct Shared<'a> {
    config: &'a RouterConfig,
    routes: &'a Routes,
    /// Tells the keys that are live on this instance. A client connects to most of them.
    live: &'a Cache,
    now: Timestamp,
}

impl History for Shared<'_> {
    fn target_of(&self, key: &Key) -> Option<Name> {
        let route = self.routes.get(slot(self.config, key))?;
        let is_fresh =
            self.config.cache.timeout.is_none_or(|it| self.now.since(route.seen) < 2 * it);
        (is_fresh && self.config.policy.has_history()).then(|| route.instance.to_string().into())
    }

    fn turn(&self) -> u64 {
        self.routes.turn
    }

    fn load(&self, target: &str) -> (usize, usize) {
        let id = InstanceId(target.parse().expect("an instance's name is its id"));
        (self.live.load(target).0, self.routes.count_on(id))
    }
}

impl Router {
    pub(super) fn decide_home(&self, key: &Key, image: &Image, state: &State) -> Decision {
        let (config, routes) = (&self.config, image.routes(&self.config.name));
        let history = Shared { config, routes, live: &state.cache, now: Timestamp::now() };
        decide(config, key, &state.pool, &history)
    }

    /// The key's home, if it can have one, and its slot if that is now counted as live.
    pub(super) async fn home(&self, key: &Key) -> (Destination, Option<u64>) {
        let is_new = |it: &Decision| it.stage == Stage::Policy && self.config.policy.has_history();
        let decide = |image: &Image| self.decide_home(key, image, &self.state.lock());
        let slot = slot(&self.config, key);
        let pick = |image: &Image| match Some(decide(image)).filter(is_new)?.outcome {
            Ok(Destination::Instance(instance)) => Some(Route { instance, seen: Timestamp::now() }),
            _ => None,
        };
        let is_due = {
            let image = self.metadata.image();
            !image.out_of_touch && pick(&image).is_some()
        };
        if is_due {
            // One at a time, so that a crowd of new keys cannot hold up an election.
            let storing = async {
                let _alone = self.storing.lock().await;
                self.metadata.pick_route(&self.config.name, slot, pick).await
            };
            let _seen_in_the_image_or_not = timeout(PATIENCE, storing).await;
        }
        let decision = decide(&self.metadata.image());
        if is_new(&decision) {
            return (Destination::Here, None);
        }
        let destination = decision.outcome.unwrap_or(Destination::Here);
        let Some(name) = decision.keep.filter(|_| self.config.policy.has_history()) else {
            return (destination, None);
        };
        self.renew(&[slot]).await;
        self.state.lock().cache.open(slot, name);
        (destination, Some(slot))
    }

    async fn renew(&self, slots: &[u64]) {
        let Some(expiry) = self.config.cache.timeout else { return };
        let (name, now) = (&self.config.name, Timestamp::now());
        let stale = self.metadata.stale_routes(name, slots, now.minus(expiry / 2));
        if stale.is_empty() {
            return;
        }
        // One at a time, as picks are. A crowd of keys reconnects just when an instance has failed.
        let renewing = async {
            let _alone = self.storing.lock().await;
            self.metadata.renew_routes(name, &stale, now).await
        };
        let _tried_again_soon = timeout(PATIENCE, renewing).await;
    }
}
