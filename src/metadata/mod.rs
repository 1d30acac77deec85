//! What the site knows about itself: its instances, topics, owners and epochs.
//!
//! The [`Image`] changes in one way only: by following the [`Store`]. The controller decides on a
//! change, commits it on condition that nothing it read has changed, and waits to see it arrive.

mod controller;
mod error;
mod image;
mod plan;
mod schema;
mod store;

use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::{Mutex, mpsc, watch};

pub use self::error::{MetadataError, Refused};
pub use self::image::{Image, Instance, Mirror, Origin, Placement, Topic};
pub use self::plan::{Layout, NewTopic};
pub use self::store::{EmbeddedStore, EtcdStore, Store};
use self::store::{Event, Revision};
use crate::config::TopicsConfig;
use crate::types::TopicId;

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
    defaults: TopicsConfig,
    image: RwLock<Image>,
    applied: watch::Sender<Revision>,
    /// Held from reading the image to seeing the change in it.
    deciding: Mutex<()>,
}

/// The store's changes from the moment that the image was loaded.
pub struct Feed(mpsc::Receiver<Event>);

impl Metadata {
    /// Loads the image. It changes only while [`Metadata::follow`] runs on the feed.
    pub async fn load(
        store: Box<dyn Store>,
        defaults: TopicsConfig,
    ) -> Result<(Arc<Self>, Feed), MetadataError> {
        let (all, feed) = store.watch().await?;
        let mut image = Image::default();
        image.apply(schema::read(&image, &all)?);
        let (image, applied) = (RwLock::new(image), watch::Sender::new(all.revision));
        let metadata = Self { store, defaults, image, applied, deciding: Mutex::new(()) };
        Ok((Arc::new(metadata), Feed(feed)))
    }

    /// Applies each change. It ends only if one cannot be read, or the store is gone.
    pub async fn follow(&self, Feed(feed): &mut Feed, follower: &dyn Follower) -> MetadataError {
        while let Some(Event::Changed(change)) = feed.recv().await {
            let update = match schema::read(&self.image(), &change) {
                Ok(update) => update,
                Err(error) => return error,
            };
            update.removed_topics.iter().for_each(|topic| follower.topic_deleted(topic.id));
            update.topics.iter().for_each(|topic| follower.topic_changed(topic));
            self.image.write().apply(update);
            self.applied.send_replace(change.revision);
        }
        MetadataError::Store("it has closed".into())
    }

    /// Changes wait while this is held, so hold it briefly, and never twice.
    pub fn image(&self) -> RwLockReadGuard<'_, Image> {
        self.image.read()
    }

    /// Ticks after each change to the image.
    pub fn changes(&self) -> watch::Receiver<Revision> {
        self.applied.subscribe()
    }
}
