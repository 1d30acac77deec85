//! What the `forward` commands do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Forwards;
use super::copies;
use super::status::{HeldUp, Status};
use crate::metadata::MetadataError;
use crate::site::{Desk, Question};
use crate::types::PartitionIndex;

#[derive(Debug, thiserror::Error)]
pub enum ForwardError {
    #[error("the site has no forward {0:?}; `forward status` lists them")]
    Unknown(String),
    #[error("no such partition has stopped; `forward status` shows those that have")]
    NotStopped,
    #[error(transparent)]
    Metadata(#[from] MetadataError),
}

/// Moves each stopped partition that it picks past one record.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Skip {
    /// None is every forward.
    pub name: Option<String>,
    /// By its name here.
    pub topic: Option<String>,
    pub partition: Option<PartitionIndex>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub forward: String,
    pub record: HeldUp,
}

/// Has the forwards of these names try again now.
#[derive(Clone, Serialize, Deserialize)]
pub struct Nudge(Vec<String>);

impl Question<Forwards> for Nudge {
    type Answer = ();

    async fn answer(self, site: &Forwards) {
        self.0.iter().filter_map(|name| site.named(name)).for_each(|forward| forward.nudge());
    }
}

impl Skip {
    pub fn picks(&self, forward: &str, topic: &str, partition: PartitionIndex) -> bool {
        self.name.as_ref().is_none_or(|it| it == forward)
            && self.topic.as_ref().is_none_or(|it| it == topic)
            && self.partition.is_none_or(|it| it == partition)
    }
}

impl Question<Forwards> for Skip {
    type Answer = Vec<Skipped>;

    async fn answer(self, site: &Forwards) -> Self::Answer {
        let mut skipped = Vec::new();
        for forward in site.running() {
            let name = &forward.config.name;
            for lane in forward.lanes() {
                let (topic, partition) =
                    (lane.partition.topic().name.to_string(), lane.partition.index());
                let is_picked = self.picks(name, &topic, partition);
                let Some((offset, reason)) = is_picked.then(|| lane.skip()).flatten() else {
                    continue;
                };
                tracing::warn!(
                    "forward {name} skips offset {offset} of {}: {reason}",
                    lane.partition
                );
                forward.meters.skipped.increment(1);
                let record = HeldUp { topic, partition, offset, stopped: true, reason };
                skipped.push(Skipped { forward: name.clone(), record });
            }
            let _else_the_keeper_does = copies::save(site, &forward).await;
            forward.woken.notify_one();
        }
        skipped
    }
}

impl Forwards {
    /// None is every forward.
    fn names(&self, name: Option<&str>) -> Result<Vec<String>, ForwardError> {
        let rules = self.metadata.image().rules();
        let names = Vec::from_iter(
            rules
                .forwards()
                .map(|it| it.name.clone())
                .filter(|it| name.is_none_or(|name| it == name)),
        );
        name.filter(|_| names.is_empty())
            .map_or(Ok(names), |name| Err(ForwardError::Unknown(name.into())))
    }

    pub async fn pause(&self, name: Option<&str>, paused: bool) -> Result<Status, ForwardError> {
        let names = self.names(name)?;
        for name in &names {
            let why = paused.then(|| "by command".to_owned());
            self.metadata.order_forward(name, |it| it.paused.clone_from(&why)).await?;
            tracing::info!("forward {name} is {}", if paused { "paused" } else { "resumed" });
        }
        if !paused {
            self.ask_all(Nudge(names)).await;
        }
        Ok(self.status().await)
    }

    pub async fn skip(&self, order: Skip) -> Result<Vec<Skipped>, ForwardError> {
        self.names(order.name.as_deref())?;
        let skipped = Vec::from_iter(self.ask_all(order).await.into_iter().flatten());
        if skipped.is_empty() { Err(ForwardError::NotStopped) } else { Ok(skipped) }
    }
}
