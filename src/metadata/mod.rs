//! What the site knows about itself: its instances, topics, owners and epochs.
//!
//! The [`Image`] changes in one way only: by following the [`Store`]. Any instance may decide on a
//! change, commit it on condition that nothing it read has changed, and wait to see it arrive.

mod acls;
mod archive;
mod copied_acls;
mod custody;
mod decide;
mod error;
mod group_configs;
mod home;
mod image;
mod instance;
pub mod layout;
mod lineage;
mod members;
mod mirrors;
mod moves;
mod orders;
mod placement;
mod plan;
mod quotas;
mod removal;
mod routes;
mod rules;
mod schema;
mod store;
#[cfg(test)]
mod testing;
mod topics;
mod traffic;
mod users;

use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::Instant;
use uuid::Uuid;

pub use self::acls::MAX_ACLS;
pub use self::archive::{ARCHIVE_FILE, Archive};
pub use self::copied_acls::AclChange;
pub use self::custody::{Custody, Gap, Loss, Mirror, Phase, Primary, Rewind};
pub use self::decide::Fence;
pub use self::error::{MetadataError, Refused};
pub use self::group_configs::{GroupConfig, GroupConfigs};
pub use self::home::{Clue, Whereabouts};
pub use self::image::{Image, Site, Topic};
pub use self::instance::{Instance, Orders, Stage};
pub use self::lineage::{Cut, Kinship, Lineage, Promotion};
pub use self::moves::{Declined, Election, Outcomes};
pub use self::orders::{Course, Coverage};
pub use self::placement::{Holdings, Placement};
pub use self::plan::{Layout, NewTopic};
pub use self::quotas::{Quota, QuotaEntity, Whom};
pub use self::routes::{Route, Routes};
pub use self::rules::Reading;
use self::store::Event;
pub use self::store::{EmbeddedStore, EtcdStore, Revision, Store};
pub use self::traffic::{Distance, Traffic};
use crate::config::{Config, TopicsConfig};
use crate::types::{InstanceId, TopicId};

/// Acts on a change before the image shows it, so that no client learns of a partition that the
/// instance cannot serve yet. It must be quick.
pub trait Follower: Send + Sync {
    fn topic_changed(&self, topic: &Arc<Topic>);
    fn topic_deleted(&self, id: TopicId);
}

/// Before the logs are open there is nothing to keep in step.
impl Follower for () {
    fn topic_changed(&self, _: &Arc<Topic>) {}
    fn topic_deleted(&self, _: TopicId) {}
}

pub struct Metadata {
    store: Box<dyn Store>,
    here: InstanceId,
    /// Tells this process from any other that claims the same id.
    process: Uuid,
    defaults: TopicsConfig,
    /// Whether other instances can join.
    on_etcd: bool,
    image: RwLock<Image>,
    /// Only with etcd.
    archive: Option<RwLock<Archive>>,
    changed: watch::Sender<()>,
    /// Held from reading the image to seeing the change in it.
    deciding: Mutex<()>,
    /// When the latest read of the store's revision began.
    last_read: Mutex<Instant>,
}

/// The store's changes from the moment that the image was loaded.
pub struct Feed(mpsc::Receiver<Event>);

impl Metadata {
    /// Loads the image. It changes only while [`Metadata::follow`] runs on the feed.
    pub async fn load(
        store: impl Store + 'static,
        config: &Config,
    ) -> Result<(Arc<Self>, Feed), MetadataError> {
        let (all, feed) = store.watch().await?;
        let mut image = Image::default();
        image.apply(schema::read(&image, &all)?);
        let mut archive = config.site.has_etcd().then(|| Archive::new(config.instance.id));
        archive.iter_mut().for_each(|it| it.apply(&all));
        let metadata = Self {
            archive: archive.map(RwLock::new),
            store: Box::new(store),
            here: config.instance.id,
            process: Uuid::new_v4(),
            defaults: config.topics.clone(),
            on_etcd: config.site.has_etcd(),
            image: RwLock::new(image),
            changed: watch::Sender::new(()),
            deciding: Mutex::new(()),
            last_read: Mutex::new(Instant::now()),
        };
        Ok((Arc::new(metadata), Feed(feed)))
    }

    /// Applies each change. It ends only if one cannot be read, or the store is gone.
    pub async fn follow(&self, Feed(feed): &mut Feed, follower: &dyn Follower) -> MetadataError {
        while let Some(event) = feed.recv().await {
            if let Err(error) = self.apply(event, follower) {
                return error;
            }
            self.changed.send_replace(());
        }
        MetadataError::Store("it has closed".into())
    }

    fn apply(&self, event: Event, follower: &dyn Follower) -> Result<(), MetadataError> {
        let (change, reconnected) = match event {
            Event::Changed(change) => (change, false),
            Event::InTouch(change) => (change, true),
            Event::OutOfTouch => {
                self.image.write().out_of_touch = true;
                return Ok(());
            }
            Event::Failed(error) => return Err(error),
        };
        let update = schema::read(&self.image(), &change)?;
        if let Some((_, mark)) = update.marks.iter().find(|(id, _)| *id == self.here) {
            MetadataError::check_mark(self.image().mark_of(self.here), *mark)?;
        }
        update.removed_topics.iter().for_each(|topic| follower.topic_deleted(topic.id));
        update.topics.iter().for_each(|topic| follower.topic_changed(topic));
        self.archive.iter().for_each(|it| it.write().apply(&change));
        let mut image = self.image.write();
        image.apply(update);
        if reconnected {
            (image.out_of_touch, image.reconnections) = (false, image.reconnections + 1);
        }
        Ok(())
    }

    pub fn here(&self) -> InstanceId {
        self.here
    }

    /// Changes wait while this is held, so hold it briefly, and never twice.
    pub fn image(&self) -> RwLockReadGuard<'_, Image> {
        self.image.read()
    }

    /// It is no older than the image. None without etcd.
    pub fn archive(&self) -> Option<Archive> {
        self.archive.as_ref().map(|it| it.read().clone())
    }

    /// Ticks after each change to the image.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// Waits until `find` finds something in the image.
    pub async fn wait_for<T>(&self, find: impl Fn(&Image) -> Option<T>) -> T {
        let mut changes = self.changes();
        loop {
            if let Some(found) = find(&self.image()) {
                return found;
            }
            changes.changed().await.expect("this holds the sender");
        }
    }
}
