//! Opens the metadata and the logs, and makes this process a serving instance of its site.
//!
//! The order is what keeps records safe. The id is claimed before anything is changed; the
//! partitions learn what the restart may have cost before the directory forgets it; and only then
//! can the instance be elected. A crash between any two steps is put right by the next start.

use std::sync::Arc;
use std::time::Duration;

use super::ServerError;
use super::archive::Archivist;
use super::data_dir::{DataDir, DataDirError, Home, Identity, boot_id};
use super::rules::publish_at_start;
use crate::config::{Config, SyncMode};
use crate::coordinator::internal_topic;
use crate::log::{LogStore, StoreOptions};
use crate::metadata::{
    EmbeddedStore, EtcdStore, Feed, Holdings, Instance, Metadata, MetadataError, Refused, Revision,
    Site,
};
use crate::net::Credentials;
use crate::security::random;
use crate::site::{self, MembershipError};
use crate::types::{ClusterId, Incarnation, OFFSETS_TOPIC, blocking};

const RETRY_DELAY: Duration = Duration::from_millis(500);

pub struct Joined {
    pub metadata: Arc<Metadata>,
    pub feed: Feed,
    pub store: Arc<LogStore>,
    pub incarnation: Incarnation,
    pub archivist: Arc<Archivist>,
}

struct Joining<'a> {
    config: &'a Config,
    dir: &'a DataDir,
    metadata: &'a Metadata,
    archivist: &'a Arc<Archivist>,
    record: Instance,
    max_open_files: usize,
    store: Option<Arc<LogStore>>,
}

/// `record` says where the instance is to be reached. It waits for as long as etcd is away.
pub async fn join(
    config: &Config,
    dir: &Arc<DataDir>,
    record: Instance,
    max_open_files: usize,
) -> Result<Joined, ServerError> {
    let (metadata, mut feed) = load(config, dir).await?;
    let archivist = Archivist::new(dir.clone(), metadata.clone());
    let mut joining = Joining {
        config,
        dir,
        metadata: &metadata,
        archivist: &archivist,
        record,
        max_open_files,
        store: None,
    };
    let store = tokio::select! {
        joined = joining.persevere() => joined,
        error = metadata.follow(&mut feed, &()) => Err(error.into()),
    }?;
    let incarnation = joining.record.incarnation;
    Ok(Joined { metadata, feed, store, incarnation, archivist })
}

async fn load(config: &Config, dir: &DataDir) -> Result<(Arc<Metadata>, Feed), ServerError> {
    let on_etcd =
        async |seen| Metadata::load(EtcdStore::connect(&config.site, seen)?, config).await;
    let (identity, file) = (dir.identity(), dir.metadata_file());
    let loaded = match (identity.as_ref().map(|it| it.home), config.site.has_etcd()) {
        (None, false) => Metadata::load(EmbeddedStore::create(&*dir.disk, &file)?, config).await,
        (Some(Home::Embedded), false) => {
            Metadata::load(EmbeddedStore::open(&*dir.disk, &file)?, config).await
        }
        (Some(_), false) => Err(DataDirError::NeedsEtcd(dir.path.clone()))?,
        (Some(Home::Etcd { seen, .. }), true) => on_etcd(seen).await,
        (_, true) => on_etcd(Revision(0)).await,
    };
    // Another site's revisions may well be lower, and that is then the cause to name.
    if let Err(MetadataError::Older { .. }) = loaded {
        own_site(config, dir, &on_etcd(Revision(0)).await?.0)?;
    }
    Ok(loaded?)
}

fn own_site(config: &Config, dir: &DataDir, metadata: &Metadata) -> Result<Site, DataDirError> {
    let own = |site: &Site| dir.identity().is_none_or(|it| it.cluster_id == site.cluster_id);
    let (home, dir, site) =
        (dir.identity().map(|it| it.home), dir.path.clone(), config.site.name.clone());
    metadata.image().site().cloned().filter(own).ok_or(match home {
        _ if !config.site.has_etcd() => DataDirError::OtherMetadata(dir),
        Some(Home::Embedded) => DataDirError::NameTaken { dir, site },
        _ => DataDirError::OtherSite { dir, site },
    })
}

impl Joining<'_> {
    async fn persevere(&mut self) -> Result<Arc<LogStore>, ServerError> {
        loop {
            match self.attempt().await {
                Err(
                    ServerError::Metadata(error)
                    | ServerError::Membership(MembershipError::Metadata(error)),
                ) if matches!(
                    error,
                    MetadataError::Unavailable(_) | MetadataError::Refused(Refused::Fenced)
                ) =>
                {
                    tokio::time::sleep(RETRY_DELAY).await;
                }
                joined => return joined,
            }
        }
    }

    async fn attempt(&mut self) -> Result<Arc<LogStore>, ServerError> {
        let Self { config, dir, metadata, .. } = *self;
        let cluster_id = self.find_site().await?;
        if config.site.has_etcd() {
            self.check_marks()?;
            let credentials = Credentials::new(config, cluster_id.clone(), Incarnation::default())?;
            site::check_company(metadata, &self.record, &credentials).await?;
        }
        site::claim(metadata).await?;
        site::restart_partitions(metadata, self.holdings()).await?;

        // The site's revisions only rise, so no two directories share an incarnation.
        let seen = metadata.image().revision;
        self.record.incarnation = Incarnation(seen.0);
        self.archivist.save().await;
        dir.write(Identity {
            home: if config.site.has_etcd() {
                Home::Etcd { seen, marked: self.marked() }
            } else {
                Home::Embedded
            },
            incarnation: self.record.incarnation,
            unsynced: (config.storage.sync == SyncMode::Interval).then(boot_id),
            ..Identity::new(cluster_id, metadata.here())
        })?;
        let store = self.open_logs().await?;
        metadata.announce(&self.record).await?;
        if metadata.image().topic(OFFSETS_TOPIC).is_none() {
            match metadata.create_topic(&internal_topic(OFFSETS_TOPIC, "producer"), false).await {
                Ok(_) | Err(MetadataError::Refused(Refused::Exists)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        publish_at_start(config, metadata).await?;
        Ok(store)
    }

    /// Founds the site if it is new, and checks that it is the directory's.
    async fn find_site(&self) -> Result<ClusterId, ServerError> {
        let Self { config, dir, metadata, .. } = *self;
        match dir.identity() {
            None => {
                let site =
                    Site { cluster_id: ClusterId::random(), arriving: false, salt_seed: random() };
                if metadata.found(site).await? && config.site.has_etcd() {
                    tracing::info!(
                        "etcd had no site named {:?}, so it is founded",
                        config.site.name
                    );
                }
            }
            Some(identity) if config.site.has_etcd() => self.bring_along(identity).await?,
            Some(_) => {}
        }
        let site = own_site(config, dir, metadata)?;
        if site.arriving {
            tracing::info!("waiting for the site's first instance to bring in its topics");
            metadata.wait_for(|image| image.site().filter(|it| !it.arriving).map(drop)).await;
        }
        Ok(site.cluster_id)
    }

    /// Moves a directory's embedded metadata into an etcd that has no site yet.
    async fn bring_along(&self, identity: Identity) -> Result<(), ServerError> {
        let Self { config, dir, metadata, .. } = *self;
        let cluster_id = identity.cluster_id.clone();
        if matches!(identity.home, Home::Etcd { .. }) {
            return Ok(());
        }
        metadata
            .found(Site { cluster_id: cluster_id.clone(), arriving: true, salt_seed: random() })
            .await?;
        if metadata.image().site().is_some_and(|it| it.arriving && it.cluster_id == cluster_id) {
            dir.move_home(Home::Moving)?;
            let embedded = EmbeddedStore::open(&*dir.disk, &dir.metadata_file())?;
            metadata.import(&cluster_id, &Metadata::load(embedded, config).await?.0).await?;
            tracing::info!("the site's metadata has moved from the data directory to etcd");
        }
        Ok(())
    }

    fn marked(&self) -> Option<Revision> {
        let Home::Etcd { marked, .. } = self.dir.identity()?.home else { return None };
        marked
    }

    /// Refuses an etcd that is older than the directory, and a directory that the site has dropped:
    /// either way, logs that the metadata places elsewhere may be the only copy.
    fn check_marks(&self) -> Result<(), ServerError> {
        let (image, id) = (self.metadata.image(), self.metadata.here());
        MetadataError::check_mark(self.marked(), image.mark_of(id))?;
        if self.marked().is_some() && !image.instances().contains_key(&id) {
            Err(DataDirError::Removed { dir: self.dir.path.clone(), id })?;
        }
        Ok(())
    }

    fn holdings(&self) -> Holdings {
        let (image, here) = (self.metadata.image(), self.metadata.here());
        let last = image.instances().get(&here).map(|it| it.incarnation);
        let disk = self.dir.identity().and_then(|it| {
            let used_by = match it.home {
                Home::Etcd { seen, .. } if Some(seen) < image.mark_of(here) => return None,
                // An incarnation under the embedded store is none of etcd's.
                Home::Embedded | Home::Moving if self.config.site.has_etcd() => {
                    Incarnation::default()
                }
                _ => it.incarnation,
            };
            Some((used_by, it.may_have_lost_some()))
        });
        let held = Holdings::at_start(disk, last);
        if held == Holdings::Nothing && last.is_some() {
            site::report_lost_disk(&image, here);
        }
        held
    }

    async fn open_logs(&mut self) -> Result<Arc<LogStore>, ServerError> {
        if let Some(store) = &self.store {
            return Ok(store.clone());
        }
        let storage = &self.config.storage;
        let sync_delay = (storage.sync == SyncMode::Interval).then_some(storage.sync_interval);
        let options = StoreOptions { sync_delay, max_open_files: self.max_open_files };
        let (disk, path) = (self.dir.disk.clone(), self.dir.path.clone());
        let store = blocking(move || LogStore::open(disk, path, options)).await?;
        Ok(self.store.insert(Arc::new(store)).clone())
    }
}
