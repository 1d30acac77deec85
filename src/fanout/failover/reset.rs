//! `link reset`: sets the whole of each diverged topic aside, so that it is copied afresh.

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rewind::{self, aside_name};
use crate::fanout::Fanouts;
use crate::fanout::orders::{OrderError, Scope};
use crate::fanout::status::TopicState;
use crate::metadata::Custody;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResetOrder {
    /// A link or a fan-out.
    pub name: String,
    /// A filter of names here.
    pub topics: Option<String>,
    /// Leaves any other alone, such as one that has diverged since a dry run was agreed to.
    pub only: Option<BTreeSet<String>>,
    pub dry_run: bool,
}

/// The topics are `rewinding` in the status until their records have been set aside.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reset {
    pub topics: Vec<Discarded>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Discarded {
    pub name: String,
    pub reason: Option<String>,
    /// In offsets.
    pub records: i64,
    pub bytes: u64,
    pub set_aside_as: String,
}

impl Fanouts {
    pub async fn reset(self: &Arc<Self>, order: ResetOrder) -> Result<Reset, OrderError> {
        self.metadata.catch_up().await?;
        let ((fanout, links), scope) =
            (self.named(&order.name)?, Scope::new(order.topics.as_deref())?);
        let is_meant = |name: &String| {
            scope.has(name) && order.only.as_ref().is_none_or(|it| it.contains(name))
        };
        let mut topics = Vec::new();
        for status in self.status().await.fanouts.into_iter().flat_map(|it| it.links) {
            let Some(link) = links.iter().find(|it| it.name() == status.name) else { continue };
            let diverged =
                status.topics.into_iter().filter(|(_, it)| it.state == TopicState::Diverged);
            for (name, status) in diverged.filter(|(name, _)| is_meant(name)) {
                let Some(topic) = self.metadata.image().topic(&name).cloned() else { continue };
                let primary = match &topic.custody {
                    Custody::Mirror(mirror) => mirror.primary.clone(),
                    Custody::Sealed(by) => fanout.primary(by),
                    Custody::Writable => continue,
                };
                let ends = self.ends([topic.id].into()).await;
                topics.push(Discarded {
                    name,
                    reason: status.reason,
                    records: ends.values().map(|it| it.committed - it.start).sum(),
                    bytes: ends.values().map(|it| it.bytes).sum(),
                    set_aside_as: aside_name(&topic),
                });
                if !order.dry_run {
                    rewind::begin(&self.metadata, link, &topic, primary, None).await?;
                }
            }
        }
        Ok(Reset { topics })
    }
}
