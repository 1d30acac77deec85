//! Starts everything that lies behind the listeners, on any disk.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::ServerError;
use super::data_dir::{DataDirError, Identity};
use crate::api::Services;
use crate::config::{Config, SyncMode};
use crate::coordinator::Coordinator;
use crate::disk::Disk;
use crate::fanout;
use crate::group::Groups;
use crate::log::{LogStore, StoreOptions};
use crate::metadata::{self, EmbeddedStore, Feed, Layout, Metadata, MetadataError, NewTopic};
use crate::partition::{self, Partitions};
use crate::types::{OFFSETS_TOPIC, blocking};

/// As in Kafka, so that a group lands on the same partition of both.
const OFFSETS_PARTITIONS: i32 = 50;

/// A coordinator replays its partition when it starts, and the last segment is never compacted.
const OFFSETS_SEGMENT_BYTES: u64 = 16 << 20;

/// Dropping it stops its tasks.
pub struct Instance {
    pub services: Arc<Services>,
    pub store: Arc<LogStore>,
    following: JoinSet<MetadataError>,
    _tasks: JoinSet<()>,
}

impl Instance {
    pub async fn start(
        config: Arc<Config>,
        disk: Arc<dyn Disk>,
        max_open_files: usize,
    ) -> Result<Self, ServerError> {
        let (metadata, feed) = join_site(&config, &disk).await?;
        let storage = &config.storage;
        let sync_delay = (storage.sync == SyncMode::Interval).then_some(storage.sync_interval);
        let (dir, options) =
            (config.instance.data_dir.clone(), StoreOptions { sync_delay, max_open_files });
        let store = Arc::new(blocking(move || LogStore::open(disk, dir, options)).await?);
        let partitions = Arc::new(Partitions::new(
            config.instance.id,
            storage.sync,
            store.clone(),
            &metadata.image(),
        ));

        let mut following = JoinSet::new();
        let follower = (metadata.clone(), partitions.clone());
        following.spawn(async move { follower.0.follow(&mut { feed }, &*follower.1).await });
        let mut tasks = JoinSet::new();
        tasks.spawn(partition::keep_up(partitions.clone(), storage.cleanup_interval));
        tasks.spawn(partition::remove_deleted(partitions.clone(), metadata.clone()));
        for config in &config.fanouts {
            tasks.spawn(fanout::run(config.clone(), metadata.clone(), partitions.clone()));
        }

        let groups = start_groups(&config, &metadata, &partitions);
        let services = Arc::new(Services::new(config, metadata, partitions, groups));
        Ok(Self { services, store, following, _tasks: tasks })
    }

    /// Waits for something that the instance cannot go on after.
    pub async fn failed(&mut self) -> ServerError {
        tokio::select! {
            error = self.store.failed() => error.into(),
            Some(Ok(error)) = self.following.join_next() => error.into(),
        }
    }
}

/// Opens the metadata, founding a site in a new directory, and takes new epochs.
async fn join_site(
    config: &Config,
    disk: &Arc<dyn Disk>,
) -> Result<(Arc<Metadata>, Feed), ServerError> {
    let (id, dir) = (config.instance.id, &config.instance.data_dir);
    let (known, file) = (Identity::read(&**disk, dir, id)?, dir.join("metadata.redb"));
    let is_new = known.is_none();
    let store = if is_new {
        EmbeddedStore::create(&**disk, &file)
    } else {
        EmbeddedStore::open(&**disk, &file)
    }?;
    let identity = known.unwrap_or_else(|| Identity::new(id));
    let (metadata, mut feed) = Metadata::load(Box::new(store), config.topics.clone()).await?;
    if !is_new && metadata.image().founded_as() != Some(&identity.cluster_id) {
        return Err(DataDirError::OtherSite(dir.clone()).into());
    }

    let join = async {
        let instance = metadata::Instance { rack: config.instance.rack() };
        metadata.join(&identity.cluster_id, id, &instance).await?;
        if metadata.image().topic(OFFSETS_TOPIC).is_none() {
            metadata.create_topic(&offsets_topic(), false).await?;
        }
        Ok(())
    };
    tokio::select! {
        joined = join => joined,
        error = metadata.follow(&mut feed, &()) => Err(error),
    }?;
    if is_new {
        disk.sync_dir(dir).map_err(DataDirError::from)?;
        identity.write(&**disk, dir)?;
    }
    Ok((metadata, feed))
}

fn start_groups(
    config: &Config,
    metadata: &Arc<Metadata>,
    partitions: &Partitions,
) -> Coordinator<Groups> {
    let topic = partitions.topic(OFFSETS_TOPIC).expect("joining the site made it");
    let settings = config.groups.clone();
    Coordinator::start(&topic, metadata, move || Groups::new(settings.clone()))
}

fn offsets_topic() -> NewTopic {
    let overrides = [
        ("cleanup.policy", "compact".to_owned()),
        ("compression.type", "producer".to_owned()),
        ("segment.bytes", OFFSETS_SEGMENT_BYTES.to_string()),
    ];
    NewTopic {
        layout: Layout::Counts { partitions: Some(OFFSETS_PARTITIONS), replicas: None },
        overrides: overrides.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
        ..NewTopic::named(OFFSETS_TOPIC)
    }
}
