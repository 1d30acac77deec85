//! What an operator can ask of the site through any instance. Each order only begins the work:
//! the controller carries it on, so it outlasts the command and the instance that took it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::status::{Concerns, Status};
use crate::config::SiteConfig;
use crate::metadata::layout::{Rebalance, Survey};
use crate::metadata::{Fence, Metadata, MetadataError, Refused};
use crate::types::{InstanceId, blocking};

/// Status is wanted most when etcd is in trouble, so it does not wait long to be up to date.
const STATUS_PATIENCE: Duration = Duration::from_secs(2);

pub struct Operations {
    metadata: Arc<Metadata>,
    config: SiteConfig,
}

#[derive(Debug, thiserror::Error)]
pub enum OperationError {
    #[error("the site has no topic {0:?}; check the name")]
    NoTopic(String),
    #[error("the site has no instance {0}; `site status` lists them")]
    NoInstance(InstanceId),
    #[error("the site changed meanwhile; try again")]
    Overtaken,
    #[error(transparent)]
    Refused(Refused),
    #[error("{0}; try again once it answers")]
    Store(MetadataError),
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DrainOrder {
    pub instance: InstanceId,
    #[serde(default)]
    pub undo: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RebalanceOrder {
    /// Empty for all.
    pub topics: BTreeSet<String>,
    pub replicas: Option<usize>,
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveOrder {
    pub instance: InstanceId,
    #[serde(default)]
    pub force: bool,
    #[serde(default)]
    pub dry_run: bool,
}

/// The topics that a rebalance changes.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Rebalanced {
    pub topics: Vec<RebalancedTopic>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RebalancedTopic {
    pub name: String,
    /// Those whose replicas, or their order, change.
    pub partitions: usize,
    pub new_owners: usize,
    pub copies: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Removed {
    pub instance: InstanceId,
    pub replicas: usize,
    /// The partitions of which it alone held every record.
    pub lost: usize,
}

impl Operations {
    pub fn new(metadata: Arc<Metadata>, config: SiteConfig) -> Self {
        Self { metadata, config }
    }

    pub async fn status(&self) -> Status {
        let _shown_as_last_known = timeout(STATUS_PATIENCE, self.metadata.catch_up()).await;
        let (metadata, config) = (self.metadata.clone(), self.config.clone());
        blocking(move || Status::of(&metadata.image(), &config)).await
    }

    pub async fn drain(&self, order: DrainOrder) -> Result<Status, OperationError> {
        let DrainOrder { instance, undo } = order;
        self.metadata.give_orders(instance, |orders| orders.draining = !undo).await?;
        tracing::info!("instance {instance} {} draining", if undo { "stops" } else { "starts" });
        Ok(self.status().await)
    }

    pub async fn rebalance(&self, order: RebalanceOrder) -> Result<Rebalanced, OperationError> {
        self.metadata.catch_up().await?;
        let (survey, topics) = {
            let image = self.metadata.image();
            let find =
                |name: String| image.topic(&name).cloned().ok_or(OperationError::NoTopic(name));
            let topics: Vec<_> = match order.topics.is_empty() {
                true => image.topics().cloned().collect(),
                false => order.topics.into_iter().map(find).collect::<Result<_, _>>()?,
            };
            (Survey::of(&image), topics)
        };
        let plans = blocking(move || survey.rebalance(&topics, order.replicas)).await;
        let plans = plans.map_err(OperationError::Refused)?;
        if !order.dry_run && !plans.is_empty() {
            let by_id: HashMap<_, _> = plans.iter().map(|plan| (plan.topic.id, plan)).collect();
            let ids: Vec<_> = plans.iter().map(|plan| plan.topic.id).collect();
            self.metadata
                .edit_each(&ids, Fence::None, |_, it| Some(by_id[&it.id].begin(it)))
                .await?;
            tracing::info!("began a rebalance (topics: {})", plans.len());
        }
        let topics = plans.iter().map(RebalancedTopic::of).filter(|it| it.partitions > 0);
        Ok(Rebalanced { topics: topics.collect() })
    }

    pub async fn remove(&self, order: RemoveOrder) -> Result<Removed, OperationError> {
        self.metadata.catch_up().await?;
        let mut removed = Removed { instance: order.instance, replicas: 0, lost: 0 };
        for placement in self.metadata.image().topics().flat_map(|topic| &topic.partitions) {
            removed.replicas += usize::from(placement.replicas.contains(&order.instance));
            removed.lost += usize::from(placement.depends_on(order.instance));
        }
        if order.dry_run {
            self.metadata.check_removal(order.instance, order.force)?;
        } else {
            self.metadata.remove_instance(order.instance, order.force).await?;
        }
        Ok(removed)
    }

    /// Sets the site's gauges. It is done for each scrape, so that no change has to pay for it.
    pub fn measure(&self) {
        let image = self.metadata.image();
        let all =
            image.topics().fold(Concerns::default(), |sum, topic| sum.with(topic)).on(&self.config);
        let serving = image.instances().keys().filter(|id| image.serves(**id)).count();
        for (name, value) in [
            ("sluicegate_site_controller", self.metadata.is_controller(&image).into()),
            ("sluicegate_site_instances", image.instances().len()),
            ("sluicegate_site_instances_serving", serving),
            ("sluicegate_site_partitions_short", all.short),
            ("sluicegate_site_partitions_under_replicated", all.under_replicated),
            ("sluicegate_site_partitions_below_min_in_sync", all.below_min_in_sync),
            ("sluicegate_site_partitions_ownerless", all.ownerless),
            ("sluicegate_site_partitions_moving", all.moving),
        ] {
            metrics::gauge!(name).set(value as f64);
        }
    }
}

impl RebalancedTopic {
    fn of(plan: &Rebalance) -> Self {
        Self {
            name: plan.topic.name.to_string(),
            partitions: plan.changes().count(),
            new_owners: plan.changes().filter(|(from, to)| from[0] != to[0]).count(),
            copies: plan.copies(),
        }
    }
}

impl From<MetadataError> for OperationError {
    fn from(error: MetadataError) -> Self {
        match error {
            MetadataError::Refused(Refused::NoInstance(id)) => Self::NoInstance(id),
            MetadataError::Refused(Refused::Fenced) => Self::Overtaken,
            MetadataError::Refused(refused) => Self::Refused(refused),
            failed => Self::Store(failed),
        }
    }
}
