//! The rules that belong to the site, and when an instance's file replaces them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Fence, Image, Instance, Metadata, MetadataError, Refused};
use crate::config::{QueueRule, Rules};

/// Why an instance has read its file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Start,
    Reload,
}

impl Image {
    pub fn rules(&self) -> Arc<Rules> {
        self.rules.clone().unwrap_or_default()
    }

    pub fn queue_rules(&self) -> &[QueueRule] {
        self.rules.as_ref().map_or(&[], |rules| &rules.queues)
    }
}

impl Metadata {
    /// Notes what this instance's file holds, and makes its rules the site's if that is due. Gives
    /// those that the site had before.
    pub async fn publish(
        &self,
        file: Rules,
        filters: &BTreeMap<String, String>,
        reading: Reading,
    ) -> Result<Arc<Rules>, MetadataError> {
        let file = Arc::new(file);
        self.catch_up().await?;
        self.decide(|image, txn| {
            self.fence(Fence::Member, image, txn)?;
            let known = image.instances().get(&self.here).ok_or(Refused::NoInstance(self.here))?;
            let is_edited = known.file.as_ref().is_some_and(|last| *last != file);
            let is_due = reading == Reading::Reload || is_edited || image.rules.is_none();
            if is_due && image.rules() != file {
                txn.put_rules(image, &file);
            }
            let own =
                Instance { file: Some(file.clone()), filters: filters.clone(), ..known.clone() };
            if own != *known {
                txn.put_instance(image, self.here, Some(&own));
            }
            Ok(image.rules())
        })
        .await
    }

    pub(super) async fn import_rules(&self, from: &Self) -> Result<(), MetadataError> {
        let rules = from.image().rules.clone();
        self.decide_each(rules.as_slice(), Fence::None, |image, it, txn| txn.put_rules(image, it))
            .await
    }
}
