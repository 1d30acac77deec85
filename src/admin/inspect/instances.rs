//! What each instance knows only of itself: its readiness, and the state of its logs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Canvass, Inspector, PATIENCE};
use crate::site::Question;
use crate::types::{InstanceId, blocking};

const MAX_NAMED: usize = 100;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct InstanceList {
    /// The instance that was asked.
    pub here: InstanceId,
    /// Those that serve and have answered, in order of id.
    pub instances: Vec<InstanceHealth>,
    /// The instances that serve and did not answer.
    pub silent: Vec<InstanceId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct InstanceHealth {
    pub id: InstanceId,
    /// Why it is not ready for publishers. Empty if it is.
    pub reasons: Vec<String>,
    /// What its replicas take on disk.
    pub bytes: u64,
    /// How many of its logs damage has stopped.
    pub offline: usize,
    /// Up to 100 of those, as `TOPIC-PARTITION`.
    pub offline_partitions: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Examine;

impl Question<Inspector> for Examine {
    type Answer = InstanceHealth;

    async fn answer(self, site: &Inspector) -> InstanceHealth {
        let (id, reasons) = (site.metadata.here(), site.flow.reasons(None));
        let partitions = site.partitions.clone();
        blocking(move || {
            let (topics, mut names) = (partitions.topics(), partitions.offline());
            let held = topics.iter().flat_map(|it| super::topics::held(it, id));
            let (bytes, offline) = (held.map(|it| it.size()).sum(), names.len());
            names.truncate(MAX_NAMED);
            InstanceHealth { id, reasons, bytes, offline, offline_partitions: names }
        })
        .await
    }
}

impl Inspector {
    pub async fn instances(&self) -> InstanceList {
        let Canvass { answers, silent } = self.canvass(self.for_all(Examine), PATIENCE).await;
        let instances = answers.into_iter().map(|(_, health)| health).collect();
        InstanceList { here: self.metadata.here(), instances, silent }
    }
}
