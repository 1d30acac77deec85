//! Forwards: this site as an ordinary producer to another.
//!
//! Each instance sends the partitions that it owns, each of which is a [`lane`]. A forward has two
//! tasks there. The [`sender`] talks to the target. The [`keeper`] looks after the lanes whether
//! the target answers or not.

mod bookmark;
mod copies;
mod keeper;
mod lane;
pub mod orders;
mod pace;
mod pack;
mod round;
mod running;
mod sender;
mod session;
mod shipment;
pub mod status;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::copies::{Recall, Save};
use self::orders::{Nudge, Skip};
use self::running::Forward;
use self::status::Report;
use crate::config::ForwardConfig;
use crate::coordinator::Coordinator;
use crate::flow::Flow;
use crate::group::Groups;
use crate::metadata::Metadata;
use crate::net::{Calls, Credentials, Purpose};
use crate::partition::Partitions;
use crate::site::{Question, desk};

/// One instance's part in all of its site's forwards.
pub struct Forwards {
    metadata: Arc<Metadata>,
    partitions: Arc<Partitions>,
    groups: Arc<Coordinator<Groups>>,
    flow: Arc<Flow>,
    calls: Calls<Call, Vec<u8>>,
    running: Mutex<BTreeMap<String, Arc<Forward>>>,
}

desk!(Forwards: Report, Recall, Save, Skip, Nudge);

/// Dropping one stops its tasks.
type Tasks = BTreeMap<String, JoinSet<()>>;

impl Forwards {
    pub fn new(
        metadata: Arc<Metadata>,
        partitions: Arc<Partitions>,
        groups: Arc<Coordinator<Groups>>,
        flow: Arc<Flow>,
        credentials: Option<Arc<Credentials>>,
    ) -> Self {
        let calls = Calls::new(Purpose::Forwards, credentials);
        Self { metadata, partitions, groups, flow, calls, running: Mutex::default() }
    }

    /// Starts the forwards at once, and keeps them as `configs` says until the future is dropped.
    pub fn run(
        self: Arc<Self>,
        mut configs: watch::Receiver<Arc<[ForwardConfig]>>,
    ) -> impl Future<Output = ()> {
        let mut tasks = Tasks::new();
        configs.borrow_and_update().iter().for_each(|config| self.start(config, &mut tasks));
        async move {
            while configs.changed().await.is_ok() {
                let configs = configs.borrow_and_update().clone();
                self.apply(&configs, &mut tasks).await;
            }
        }
    }

    async fn apply(self: &Arc<Self>, configs: &[ForwardConfig], tasks: &mut Tasks) {
        for config in configs {
            if !tasks.contains_key(&config.name) {
                self.start(config, tasks);
            }
        }
        for old in self.running().iter().filter(|it| !configs.contains(&it.config)) {
            let name = &old.config.name;
            old.wind_down(self).await;
            tasks.remove(name).expect("it runs").shutdown().await;
            match configs.iter().find(|it| it.name == *name) {
                Some(changed) => self.start(changed, tasks),
                None => {
                    self.running.lock().remove(name);
                    status::publish(name, None);
                }
            }
        }
    }

    /// It takes over the lanes of its namesake.
    fn start(self: &Arc<Self>, config: &ForwardConfig, tasks: &mut Tasks) {
        let lanes = self.named(&config.name).iter().flat_map(|old| old.lanes()).collect();
        let forward = Arc::new(Forward::new(self, config.clone(), lanes));
        forward.review_lanes(self);
        let own = tasks.entry(config.name.clone()).or_default();
        own.spawn(keeper::run(self.clone(), forward.clone()));
        own.spawn(sender::run(self.clone(), forward.clone()));
        self.running.lock().insert(config.name.clone(), forward);
    }

    /// Before a stop: leaves no transaction open on a target that answers, and saves the positions.
    pub async fn wind_down(&self) {
        let running = self.running();
        futures_util::future::join_all(running.iter().map(|it| it.wind_down(self))).await;
    }

    fn running(&self) -> Vec<Arc<Forward>> {
        self.running.lock().values().cloned().collect()
    }

    fn named(&self, name: &str) -> Option<Arc<Forward>> {
        self.running.lock().get(name).cloned()
    }
}
