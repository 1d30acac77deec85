//! Looks into the site's topics, records and groups, whichever instances hold them. It changes
//! nothing.
//!
//! An instance that does not answer is named as silent, and what only it knows is left out.
//! Whatever walks many partitions, or reads a log, runs off the network threads.

pub mod group;
pub mod groups;
pub mod instances;
mod lag;
mod reader;
pub mod records;
pub mod topics;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::group::Describe;
use self::groups::List;
use self::instances::Examine;
use self::lag::Ends;
use self::records::Read;
use self::topics::Measure;
use crate::coordinator::Coordinator;
use crate::flow::Flow;
use crate::group::Groups;
use crate::metadata::Metadata;
use crate::net::{Calls, Credentials, Purpose};
use crate::partition::Partitions;
use crate::site::{Desk, Question, desk};
use crate::types::{InstanceId, PartitionIndex};

/// For an answer from memory. Well under the 10 s that Prometheus gives a scrape.
const PATIENCE: Duration = Duration::from_secs(2);
/// For an instance that must itself ask others.
const LONG_PATIENCE: Duration = Duration::from_secs(5);

pub struct Inspector {
    metadata: Arc<Metadata>,
    partitions: Arc<Partitions>,
    groups: Arc<Coordinator<Groups>>,
    flow: Arc<Flow>,
    calls: Calls<Call, Vec<u8>>,
    /// Records are read for one request at a time, since a batch may inflate to 64 MiB.
    reading: Arc<Semaphore>,
}

desk!(Inspector: Examine, Measure, Read, Ends, List, Describe);

#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    #[error("there is no topic {0:?}")]
    NoTopic(String),
    #[error("topic {0} has no partition {1}")]
    NoPartition(String, PartitionIndex),
    #[error("there is no such group")]
    NoGroup,
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unavailable(String),
}

/// What some instances have answered, and which have not.
struct Canvass<A> {
    answers: Vec<(InstanceId, A)>,
    silent: Vec<InstanceId>,
}

impl Inspector {
    pub fn new(
        metadata: Arc<Metadata>,
        partitions: Arc<Partitions>,
        groups: Arc<Coordinator<Groups>>,
        flow: Arc<Flow>,
        credentials: Option<Arc<Credentials>>,
    ) -> Self {
        let calls = Calls::new(Purpose::Inspection, credentials);
        Self { metadata, partitions, groups, flow, calls, reading: Arc::new(Semaphore::new(1)) }
    }

    /// The same question for this instance and for each other that serves, in order of id.
    fn for_all<Q: Clone>(&self, question: Q) -> Vec<(InstanceId, Q)> {
        let mut all = self.others();
        all.push(self.metadata.here());
        all.sort();
        all.into_iter().map(|id| (id, question.clone())).collect()
    }

    async fn canvass<Q: Question<Self> + Into<Call>>(
        &self,
        questions: Vec<(InstanceId, Q)>,
        patience: Duration,
    ) -> Canvass<Q::Answer> {
        let mut asked = Vec::new();
        for (id, question) in questions {
            // This instance may be slow, but it is not gone.
            let patience = if id == self.metadata.here() { Duration::MAX } else { patience };
            asked.push(async move { (id, timeout(patience, self.ask(id, question)).await) });
        }
        let mut canvass = Canvass { answers: Vec::new(), silent: Vec::new() };
        for (id, answer) in join_all(asked).await {
            match answer {
                Ok(Some(answer)) => canvass.answers.push((id, answer)),
                _ => canvass.silent.push(id),
            }
        }
        canvass
    }
}

/// A number from a query, which must lie from 1 to `most`.
fn within(
    name: &str,
    given: Option<usize>,
    usual: usize,
    most: usize,
) -> Result<usize, InspectError> {
    let valid = Some(given.unwrap_or(usual)).filter(|it| (1..=most).contains(it));
    valid.ok_or_else(|| InspectError::Invalid(format!("`{name}` takes a number from 1 to {most}")))
}
