//! The configs that groups have of their own (KIP-848). They outlast their group, as in Kafka.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Fence, Metadata, MetadataError, Refused};

const MAX_GROUPS: usize = 10_000;
const MAX_NAME_BYTES: usize = 1024;

/// None follows the coordinator's config file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupConfig {
    pub heartbeat_interval: Option<Duration>,
    pub session_timeout: Option<Duration>,
}

/// By group. A copy is cheap, and stays as it was.
#[derive(Clone, Default)]
pub struct GroupConfigs(Arc<BTreeMap<String, GroupConfig>>);

impl GroupConfigs {
    pub fn of(&self, group: &str) -> GroupConfig {
        self.0.get(group).copied().unwrap_or_default()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&String, &GroupConfig)> {
        self.0.iter()
    }

    pub fn is_copy_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn apply(&mut self, changes: Vec<(String, Option<GroupConfig>)>) {
        if !changes.is_empty() {
            super::image::update_map(Arc::make_mut(&mut self.0), changes);
        }
        metrics::gauge!("sluicegate_groups_configured").set(self.0.len() as f64);
    }
}

impl Metadata {
    /// Replaces a group's configs with what `change` makes of them.
    pub async fn configure_group(
        &self,
        group: &str,
        dry_run: bool,
        change: impl Fn(GroupConfig) -> Result<GroupConfig, Refused>,
    ) -> Result<(), MetadataError> {
        if group.len() > MAX_NAME_BYTES {
            let why = format!("a group with configs may have a name of {MAX_NAME_BYTES} bytes");
            return Err(Refused::Limit(why).into());
        }
        self.decide(|image, txn| {
            let (all, none) = (image.group_configs(), GroupConfig::default());
            let new = Some(change(all.of(group))?).filter(|it| *it != none);
            if new.is_some() && all.of(group) == none && all.iter().len() >= MAX_GROUPS {
                return Err(Refused::Limit(format!("{MAX_GROUPS} groups may have configs")));
            }
            if !dry_run {
                txn.put_group_config(image, group, new);
            }
            Ok(())
        })
        .await
    }

    pub(super) async fn import_group_configs(&self, from: &Self) -> Result<(), MetadataError> {
        let all = from.image().group_configs().clone();
        self.decide_each(&Vec::from_iter(all.iter()), Fence::None, |image, (group, it), txn| {
            txn.put_group_config(image, group, Some(**it));
        })
        .await
    }
}
