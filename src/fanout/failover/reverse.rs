//! `link reverse`: this site was the primary, and follows the one that has been promoted since.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rewind::{self, aside_name};
use crate::config::TopicConfig;
use crate::fanout::Fanouts;
use crate::fanout::description::{Description, Held};
use crate::fanout::inspect::{Inspection, inspect};
use crate::fanout::orders::OrderError;
use crate::fanout::running::Link;
use crate::metadata::{Course, Kinship, Lineage, Topic};
use crate::types::ClusterId;

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReverseOrder {
    /// A link or a fan-out.
    pub name: String,
}

/// The topics are `rewinding` in the status until their records have been set aside.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reversed {
    pub topics: Vec<Turned>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Turned {
    pub name: String,
    /// Whether it only shares its name with the promoted topic, so that all of it is set aside.
    pub whole: bool,
    /// The topic that is made if there is anything to set aside. The command leaves it out if not.
    pub set_aside_as: Option<String>,
}

impl Fanouts {
    pub async fn reverse(self: &Arc<Self>, order: ReverseOrder) -> Result<Reversed, OrderError> {
        self.metadata.catch_up().await?;
        let (fanout, links) = self.named(&order.name)?;
        let here = self.metadata.image().cluster_id().clone();
        // A link that has no topic on the other site goes with the rest.
        let (mut turns, mut turning, mut idle) = (Vec::new(), Vec::new(), Vec::new());
        for link in &links {
            let Inspection { cluster, topics, .. } = inspect(&fanout, link).await?;
            let (mut has_lost_any, mut is_mirrored) = (false, false);
            for (source, description) in topics {
                let theirs = description.map_err(|error| {
                    OrderError::Refused(format!(
                        "the primary does not describe {:?}: {error:?}",
                        source.name
                    ))
                })?;
                let local = self.metadata.image().topic(&link.local_name(&source.name)).cloned();
                let to = local.as_ref().and_then(|local| turn(local, &theirs, &here));
                let is_promoted = theirs.lineage.latest().is_some_and(|it| it.site != here);
                is_mirrored |= theirs.held == Held::Mirror;
                if let Some(local) = local.as_ref().filter(|_| matches!(to, Some(Some(_)))) {
                    check_retention(link, local, &theirs)?;
                }
                has_lost_any |= to.is_some()
                    || is_promoted && local.as_ref().is_none_or(|it| it.mirror().is_some());
                turns.extend(
                    local.zip(to).map(|(local, to)| (link, local, fanout.primary(&cluster), to)),
                );
            }
            turning.extend(has_lost_any.then_some(link));
            idle.extend((!has_lost_any && !is_mirrored).then_some(link));
        }
        if turning.is_empty() {
            let why = "none of its topics has been promoted on the other site; run `link promote` there first";
            return Err(OrderError::Refused(format!("{}: {why}", order.name)));
        }
        let mut topics = Vec::new();
        for (link, local, primary, to) in turns {
            let (name, whole) = (local.name.to_string(), to.is_none());
            rewind::begin(&self.metadata, link, &local, primary, to).await?;
            topics.push(Turned { name, whole, set_aside_as: Some(aside_name(&local)) });
        }
        for link in turning.into_iter().chain(idle) {
            self.metadata
                .order_link(link.name(), |it| (it.course, it.paused) = (Course::Reversed, false))
                .await?;
            tracing::info!("link {} is reversed, and follows the promoted site", link.name());
        }
        Ok(Reversed { topics })
    }
}

/// A mirror drops what its primary has dropped, so following one that keeps less needs consent.
fn check_retention(link: &Link, local: &Topic, theirs: &Description) -> Result<(), OrderError> {
    let limits = |it: &TopicConfig| {
        let millis = it.retention.map(|age| age.as_millis() as u64);
        [millis, it.retention_bytes].map(|limit| limit.filter(|_| it.delete).unwrap_or(u64::MAX))
    };
    let keeps_less = TopicConfig::resolve(&[&theirs.configs])
        .is_ok_and(|it| limits(&it).into_iter().zip(limits(&local.config)).any(|(a, b)| a < b));
    if !keeps_less || link.keeps_own_retention() {
        return Ok(());
    }
    Err(OrderError::Refused(format!(
        "the promoted site keeps less of {:?} than this one, so following it would delete records; \
         put the retention that is wanted here in the `config` of link {}, and reload",
        local.name,
        link.name()
    )))
}

/// What a topic that is no mirror is rewound to. None leaves it as it is.
fn turn(local: &Topic, theirs: &Description, here: &ClusterId) -> Option<Option<Arc<Lineage>>> {
    let is_promoted = theirs.lineage.latest().is_some_and(|it| it.site != *here);
    match local.lineage_at(here).compare(&theirs.lineage) {
        _ if local.mirror().is_some() => None,
        Kinship::Behind(_) => Some(Some(theirs.lineage.clone())),
        // Clients have made it anew, on a site that came back with an empty disk.
        Kinship::Unrelated if is_promoted && local.head().is_none() => Some(None),
        _ => None,
    }
}
