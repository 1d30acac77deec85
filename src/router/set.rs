//! An instance's routers, and how a reload replaces them.
//!
//! A router's settings never change. Its successor takes over its cache and the new connections,
//! while those that it has placed keep their routes.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;
use tokio::task::JoinSet;

use super::cache::Cache;
use super::cache_file::CacheFile;
use super::{Router, StartError, listeners_of};
use crate::config::{Config, RouterConfig};
use crate::disk::Disk;
use crate::metadata::Metadata;
use crate::types::Timestamp;

/// Dropping it stops the routers' tasks.
pub struct Routers {
    metadata: Arc<Metadata>,
    disk: Arc<dyn Disk>,
    data_dir: PathBuf,
    running: RwLock<Vec<(Arc<Router>, JoinSet<()>)>>,
}

/// The routers of a config. Those that run already are among them, and the others have done nothing yet.
pub struct Prepared(Vec<Arc<Router>>);

impl Routers {
    pub async fn start(
        config: &Config,
        metadata: Arc<Metadata>,
        disk: Arc<dyn Disk>,
    ) -> Result<Arc<Self>, StartError> {
        let data_dir = config.instance.data_dir.clone();
        let routers = Self { metadata, disk, data_dir, running: RwLock::default() };
        routers.install(routers.prepare(config)?).await;
        Ok(Arc::new(routers))
    }

    pub fn all(&self) -> Vec<Arc<Router>> {
        self.running.read().iter().map(|(router, _)| router.clone()).collect()
    }

    pub fn of_listener(&self, name: &str) -> Option<Arc<Router>> {
        let running = self.running.read();
        let mut routers = running.iter().map(|(router, _)| router);
        routers.find(|router| router.listeners.iter().any(|it| it == name)).cloned()
    }

    /// It reads files.
    pub fn prepare(&self, config: &Config) -> Result<Prepared, StartError> {
        let running = self.all();
        let prepare = |own: &RouterConfig| {
            let listeners = listeners_of(own, config);
            if let Some(same) =
                running.iter().find(|it| it.config == *own && it.listeners == listeners)
            {
                return Ok(same.clone());
            }
            let file = || CacheFile::new(self.disk.clone(), &self.data_dir, &own.name);
            Router::new(own, listeners, &self.metadata, own.cache.persisted.then(file))
                .map(Arc::new)
        };
        config.routers.iter().map(prepare).collect::<Result<_, _>>().map(Prepared)
    }

    pub async fn install(&self, Prepared(new): Prepared) {
        let mut leaving = self.all();
        leaving.retain(|old| !new.iter().any(|it| Arc::ptr_eq(it, old)));
        for old in &leaving {
            // Its successor has the same file, so its last write ends here.
            *old.storing.lock().await = u64::MAX;
        }
        let mut running = self.running.write();
        let mut before = std::mem::take(&mut *running);
        for router in new {
            match before.iter().position(|(old, _)| old.config.name == router.config.name) {
                Some(index) if Arc::ptr_eq(&before[index].0, &router) => {
                    running.push(before.swap_remove(index));
                }
                predecessor => {
                    predecessor.inspect(|index| router.inherit(&before[*index].0));
                    running.push((router.clone(), router.spawn()));
                }
            }
        }
        leaving.iter().for_each(|old| old.retire());
    }
}

impl Router {
    /// A key keeps its target, as long as that is in the pool.
    fn inherit(&self, old: &Self) {
        if self.config.remote_pool().is_some() && old.config.remote_pool().is_some() {
            let kept = old.state.lock().cache.kept();
            let mut state = self.state.lock();
            state.cache = Cache::new(self.config.cache.clone(), kept, Timestamp::now());
            state.edits += 1;
        }
    }

    fn retire(&self) {
        self.is_retired.store(true, Relaxed);
        // It follows its link no more, so its clients would miss a promotion.
        if self.config.followed_link().is_some() {
            self.dismiss_followers();
        }
        for gauge in [&self.meters.keys, &self.meters.healthy, &self.meters.unhealthy] {
            gauge.set(0);
        }
    }

    /// Whether a reload has replaced it. It then knows nothing current, and routes nobody.
    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }
}
