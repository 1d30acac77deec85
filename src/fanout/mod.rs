//! The secondary's side of links: it is a careful Kafka client of its primary.
//!
//! Each fan-out has one [`discovery`] task, which polls the primary and keeps mirrors as [`plan`]
//! decides. Each link has one [`fetcher`] for each instance of the primary that owns a selected
//! partition. A mirror takes batches only from a copy of its own lineage, and only at their own
//! offsets. Whatever would break that stops the topic and is reported. Records leave a mirror only
//! by [`failover`], which sets them aside first.

mod acls;
mod calls;
mod chores;
mod contact;
mod cursor;
mod description;
mod discovery;
pub mod failover;
mod feed;
mod fetcher;
mod inspect;
pub mod keys;
mod meters;
mod notices;
mod offsets;
pub mod orders;
mod plan;
mod primary;
mod report;
mod running;
mod selection;
pub mod status;
mod topic;
mod trouble;
pub mod verify;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::calls::Call;
use self::running::Fanout;
use self::status::LinkState;
use crate::config::FanoutConfig;
use crate::coordinator::Coordinator;
use crate::group::Groups;
use crate::metadata::Metadata;
use crate::net::{Calls, Credentials, Purpose};
use crate::partition::Partitions;

/// One instance's part in all of its site's fan-outs.
pub struct Fanouts {
    metadata: Arc<Metadata>,
    partitions: Arc<Partitions>,
    groups: Arc<Coordinator<Groups>>,
    calls: Calls<Call, Vec<u8>>,
    running: Mutex<Vec<Weak<Fanout>>>,
}

/// Dropping one stops its tasks.
type Started = HashMap<String, (Arc<Fanout>, JoinSet<()>)>;

impl Fanouts {
    pub fn new(
        metadata: Arc<Metadata>,
        partitions: Arc<Partitions>,
        groups: Arc<Coordinator<Groups>>,
        credentials: Option<Arc<Credentials>>,
    ) -> Self {
        let calls = Calls::new(Purpose::Links, credentials);
        Self { metadata, partitions, groups, calls, running: Mutex::default() }
    }

    /// Starts the fan-outs at once, and keeps them as `configs` says until the future is dropped.
    pub fn run(
        self: Arc<Self>,
        mut configs: watch::Receiver<Arc<[FanoutConfig]>>,
    ) -> impl Future<Output = ()> {
        let mut started = Started::new();
        self.apply(&configs.borrow_and_update().clone(), &mut started);
        async move {
            let follow = async {
                while configs.changed().await.is_ok() {
                    self.apply(&configs.borrow_and_update().clone(), &mut started);
                }
            };
            tokio::join!(follow, failover::steward::run(self.clone()));
        }
    }

    /// One that has changed starts again, from where its mirrors end.
    fn apply(self: &Arc<Self>, configs: &[FanoutConfig], started: &mut Started) {
        started.retain(|_, (fanout, _)| {
            let stays = configs.contains(&fanout.config);
            if !stays {
                meters::retire(fanout);
            }
            stays
        });
        let mut running = Vec::new();
        for config in configs {
            let start = || Fanout::start(self.clone(), config.clone());
            let (fanout, _) = started.entry(config.name.clone()).or_insert_with(start);
            running.push(Arc::downgrade(fanout));
        }
        *self.running.lock() = running;
    }

    fn running(&self) -> Vec<Arc<Fanout>> {
        self.running.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// A client would have a missing topic created. Says whether the name is a link's, in which
    /// case that is for the primary to do, and it is told.
    pub fn claim(&self, name: &str) -> bool {
        self.running().iter().any(|fanout| {
            fanout.links.iter().any(|link| {
                let Some(source) = link.source_name(name) else { return false };
                let claims = link.takes_new_topics(&self.metadata.image());
                if claims && link.state(&self.metadata.image()) == LinkState::Following {
                    fanout.notices.post(source);
                }
                claims
            })
        })
    }
}
