//! Stores and removes ACLs.
//!
//! A large change takes several transactions. What takes rights away goes first, so nobody has a
//! right midway that they have neither before nor after.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Fence, Metadata, MetadataError, Refused};
use crate::security::acl::{Acl, Permission};

pub const MAX_ACLS: usize = 100_000;

impl Metadata {
    /// Gives those that the site did not have.
    pub async fn create_acls(&self, acls: Vec<Arc<Acl>>) -> Result<Vec<Arc<Acl>>, MetadataError> {
        // Another instance may just have removed one that the image still shows.
        self.catch_up().await?;
        let mut new = Vec::from_iter(BTreeSet::from_iter(acls));
        new.retain(|acl| self.image().acls().get(acl.id()).is_none());
        if !new.is_empty() && self.image().acls().count() + new.len() > MAX_ACLS {
            return Err(Refused::Limit(format!("a site may have {MAX_ACLS} ACLs")).into());
        }
        self.store_acls(&mut new).await?;
        Ok(new)
    }

    pub async fn delete_acls(&self, mut acls: Vec<Arc<Acl>>) -> Result<(), MetadataError> {
        acls.sort_by_key(|acl| acl.permission == Permission::Deny);
        self.decide_each(&acls, Fence::None, |image, acl, txn| txn.put_acl(image, acl.id(), None))
            .await
    }

    pub(super) async fn store_acls(&self, acls: &mut [Arc<Acl>]) -> Result<(), MetadataError> {
        acls.sort_by_key(|acl| acl.permission == Permission::Allow);
        self.decide_each(acls, Fence::None, |image, acl, txn| {
            txn.put_acl(image, acl.id(), Some(acl));
        })
        .await
    }
}
