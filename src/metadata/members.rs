//! The writes by which instances found a site, join it and leave it.

use super::Metadata;
use super::decide::Fence;
use super::error::{MetadataError, Refused};
use super::image::{Image, Site, Topic};
use super::instance::{Instance, Orders, Presence, Stage};
use super::schema::{FORMAT, presence_key};
use super::store::Revision;
use crate::security::random;
use crate::types::{ClusterId, Incarnation, InstanceId};

impl Metadata {
    /// Whether this process holds its instance's id.
    pub fn is_member(&self, image: &Image) -> bool {
        image.presence(self.here).is_some_and(|presence| presence.process == self.process)
    }

    pub fn is_controller(&self, image: &Image) -> bool {
        image.controller() == Some(self.here) && self.is_member(image)
    }

    /// Founds the site, unless it exists. Says whether it did.
    pub async fn found(&self, site: Site) -> Result<bool, MetadataError> {
        self.decide(|image, txn| {
            if image.site().is_none() {
                txn.put_site(image, &site);
            }
            Ok(image.site().is_none())
        })
        .await
    }

    /// Copies the metadata of `cluster_id` from its embedded store, and opens the site to others.
    /// It may be repeated after a crash.
    pub async fn import(&self, cluster_id: &ClusterId, from: &Self) -> Result<(), MetadataError> {
        let (topics, deleted, instance) = {
            let from = from.image();
            let topics: Vec<_> = from.topics().cloned().collect();
            (
                topics,
                Vec::from_iter(from.deleted().clone()),
                from.instances().get(&self.here).cloned(),
            )
        };
        let mut acls = Vec::from_iter(from.image().acls().iter().cloned());
        self.store_acls(&mut acls).await?;
        self.decide_each(&topics, Fence::None, |image, topic, txn| {
            if image.topic(&topic.name).is_none() {
                txn.put_topic(&Topic { revision: None, ..Topic::clone(topic) }, None);
            }
        })
        .await?;
        self.import_group_configs(from).await?;
        self.import_acl_marks(from).await?;
        self.import_rules(from).await?;
        self.import_orders(from).await?;
        self.import_quotas(from).await?;
        self.decide_each(&deleted, Fence::None, |image, (id, it), txn| {
            txn.put_deleted(image, *id, it);
        })
        .await?;
        let users = Vec::from_iter(from.image().users().clone());
        self.decide_each(&users, Fence::None, |image, (name, it), txn| {
            txn.put_user(image, name, it)
        })
        .await?;
        let salt_seed = from.image().site().map_or_else(random, |site| site.salt_seed);
        self.decide(|image, txn| {
            let before_any = |it| Instance { incarnation: Incarnation::default(), ..it };
            txn.put_instance(image, self.here, instance.clone().map(before_any).as_ref());
            txn.put_site(
                image,
                &Site { cluster_id: cluster_id.clone(), arriving: false, salt_seed },
            );
            Ok(())
        })
        .await
    }

    /// Takes this instance's id, unless another process holds it.
    pub async fn claim(&self) -> Result<(), MetadataError> {
        self.decide(|image, txn| {
            if image.presence(self.here).is_some() && !self.is_member(image) {
                return Err(Refused::Fenced);
            }
            txn.put_presence(image, self.here, self.presence(Stage::Joining));
            Ok(())
        })
        .await
    }

    /// Watches for a while. True only if the process that holds `id` was seen to be alive.
    pub async fn is_renewed(&self, id: InstanceId) -> Result<bool, MetadataError> {
        self.store.is_renewed(&presence_key(id)).await
    }

    /// Lets the others elect this instance and reach it. Its standing orders are kept, and
    /// what is known of its file.
    pub async fn announce(&self, instance: &Instance) -> Result<(), MetadataError> {
        self.decide(|image, txn| {
            self.fence(Fence::Member, image, txn)?;
            let known = image.instances().get(&self.here).cloned().unwrap_or_default();
            let instance = Instance {
                release: env!("CARGO_PKG_VERSION").into(),
                format: FORMAT,
                orders: known.orders,
                file: known.file,
                ..instance.clone()
            };
            txn.put_instance(image, self.here, Some(&instance));
            txn.put_presence(image, self.here, self.presence(Stage::Serving));
            Ok(())
        })
        .await
    }

    /// Shows this process at `stage`, also after its lease ran out. It is refused if another
    /// process has taken the id meanwhile, or the instance has been removed.
    pub async fn appear(&self, as_of: Incarnation, stage: Stage) -> Result<(), MetadataError> {
        self.decide(|image, txn| {
            let free = image.presence(self.here).is_none() || self.is_member(image);
            let known = image.instances().get(&self.here);
            if !free || known.is_none_or(|it| it.incarnation != as_of) {
                return Err(Refused::Fenced);
            }
            txn.put_instance(image, self.here, known);
            txn.put_presence(image, self.here, self.presence(stage));
            Ok(())
        })
        .await
    }

    /// Tells the site that this instance's data directory has noted the revision.
    pub async fn mark(&self, seen: Revision) -> Result<(), MetadataError> {
        self.decide(|image, txn| {
            self.fence(Fence::Member, image, txn)?;
            txn.put_mark(image, self.here, seen);
            Ok(())
        })
        .await
    }

    /// Makes this instance the controller, if there is none.
    pub async fn stand_for_controller(&self) -> Result<(), MetadataError> {
        self.decide(|image, txn| {
            if image.controller().is_none() && self.fence(Fence::Member, image, txn).is_ok() {
                txn.put_controller(image, self.here);
            }
            Ok(())
        })
        .await
    }

    /// Ends this process's presence, and its term as controller.
    pub async fn release(&self) -> Result<(), MetadataError> {
        self.store.release().await
    }

    pub async fn give_orders(
        &self,
        id: InstanceId,
        change: impl Fn(&mut Orders),
    ) -> Result<(), MetadataError> {
        self.decide(|image, txn| {
            let mut instance = image.instances().get(&id).ok_or(Refused::NoInstance(id))?.clone();
            change(&mut instance.orders);
            txn.put_instance(image, id, Some(&instance));
            Ok(())
        })
        .await
    }

    fn presence(&self, stage: Stage) -> Presence {
        Presence { process: self.process, stage }
    }
}
