//! Kafka's client quotas (KIP-546): byte rates by user and client id.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Fence, Image, Metadata, MetadataError, Refused};

const MAX_QUOTAS: usize = 10_000;

/// Which users, or which client ids, a quota is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Whom {
    /// The quota does not go by this, so all of them share it.
    #[default]
    Any,
    /// Each one that has no quota of its own.
    Default,
    Named(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QuotaEntity {
    pub user: Whom,
    pub client: Whom,
}

/// In bytes a second, on each instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quota {
    pub produce: Option<u64>,
    pub fetch: Option<u64>,
}

impl Image {
    pub fn quotas(&self) -> &BTreeMap<QuotaEntity, Quota> {
        &self.quotas
    }
}

impl Metadata {
    pub async fn change_quota(
        &self,
        entity: &QuotaEntity,
        change: impl Fn(&mut Quota),
    ) -> Result<(), MetadataError> {
        self.decide(|image, txn| {
            let old = image.quotas.get(entity);
            let mut quota = old.copied().unwrap_or_default();
            change(&mut quota);
            let new = Some(quota).filter(|it| *it != Quota::default());
            if old.is_none() && new.is_some() && image.quotas.len() >= MAX_QUOTAS {
                return Err(Refused::Limit(format!("a site may store {MAX_QUOTAS} quotas")));
            }
            txn.put_quota(image, entity, new);
            Ok(())
        })
        .await
    }

    pub(super) async fn import_quotas(&self, from: &Self) -> Result<(), MetadataError> {
        let all = Vec::from_iter(from.image().quotas.clone());
        self.decide_each(&all, Fence::None, |image, (entity, quota), txn| {
            txn.put_quota(image, entity, Some(*quota));
        })
        .await
    }
}
