//! The ACLs that links have copied. A link marks those that it made, and removes no other.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Fence, Image, MAX_ACLS, Metadata, MetadataError, Refused};
use crate::security::acl::{Acl, AclId, Permission};

pub enum AclChange {
    Add(Arc<Acl>),
    Remove(Arc<Acl>),
    /// Takes the mark off one that is gone.
    Forget(AclId),
}

impl AclChange {
    fn grants(&self) -> bool {
        match self {
            Self::Add(acl) => acl.permission == Permission::Allow,
            Self::Remove(acl) => acl.permission == Permission::Deny,
            Self::Forget(_) => false,
        }
    }
}

impl Image {
    /// What makes `wanted` the link's copies, but for old ones that are to stay.
    pub fn acl_changes(
        &self,
        link: &str,
        wanted: BTreeMap<AclId, Arc<Acl>>,
        stays: impl Fn(&Acl) -> bool,
    ) -> Vec<AclChange> {
        let marked = self.acl_marks.keys().filter(|(_, by)| by == link);
        let old = marked.filter(|(id, _)| !wanted.contains_key(id));
        let mut changes = Vec::from_iter(old.filter_map(|&(id, _)| match self.acls().get(id) {
            Some(acl) => (!stays(acl)).then(|| AclChange::Remove(acl.clone())),
            None => Some(AclChange::Forget(id)),
        }));
        for (id, acl) in wanted {
            let is_only_others =
                self.copiers(id).next().is_some() && !self.copiers(id).any(|by| by == link);
            if self.acls().get(id).is_none() || is_only_others {
                changes.push(AclChange::Add(acl));
            }
        }
        changes
    }

    fn copiers(&self, id: AclId) -> impl Iterator<Item = &str> {
        let marks = self.acl_marks.range((id, String::new())..).map(|(mark, ())| mark);
        marks.take_while(move |(of, _)| *of == id).map(|(_, link)| link.as_str())
    }
}

impl Metadata {
    /// What takes rights away goes first, as with any other ACLs.
    pub async fn change_copied_acls(
        &self,
        link: &str,
        mut changes: Vec<AclChange>,
    ) -> Result<(), MetadataError> {
        let count = |kind: fn(&&AclChange) -> bool| changes.iter().filter(kind).count();
        let added = count(|it| matches!(it, AclChange::Add(_)));
        let removed = count(|it| matches!(it, AclChange::Remove(_)));
        if added > removed && self.image().acls().count() + added - removed > MAX_ACLS {
            return Err(Refused::Limit(format!("a site may have {MAX_ACLS} ACLs")).into());
        }
        changes.sort_by_key(AclChange::grants);
        self.decide_each(&changes, Fence::None, |image, change, txn| match change {
            AclChange::Add(acl) => {
                txn.put_acl(image, acl.id(), Some(acl));
                txn.put_acl_mark(image, acl.id(), link, true);
            }
            AclChange::Remove(acl) => {
                let is_shared = image.copiers(acl.id()).any(|by| by != link);
                txn.put_acl(image, acl.id(), is_shared.then_some(acl));
                txn.put_acl_mark(image, acl.id(), link, false);
            }
            AclChange::Forget(id) => txn.put_acl_mark(image, *id, link, false),
        })
        .await?;
        if added + removed > 0 {
            tracing::info!("link {link} has added {added} ACLs and removed {removed}");
        }
        Ok(())
    }

    pub(super) async fn import_acl_marks(&self, from: &Self) -> Result<(), MetadataError> {
        let marks = Vec::from_iter(from.image().acl_marks.keys().cloned());
        self.decide_each(&marks, Fence::None, |image, (id, link), txn| {
            txn.put_acl_mark(image, *id, link, true);
        })
        .await
    }
}
