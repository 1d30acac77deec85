//! What transactions say between instances. A call may be repeated or come late.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::courier::Addressed;
use super::metrics::count_refusal;
use super::{Flow, Name, Participant, TxnError};
use crate::log::Ending;
use crate::metadata::Metadata;
use crate::net::{Calls, Credentials, Purpose, Unanswered};
use crate::types::{Author, InstanceId, LeaderEpoch, PartitionKey};

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// From a partition's owner to a transaction's coordinator.
    Enlist(Enlistment),
    /// The other way.
    Mark(Ending, Addressed),
}

#[derive(Serialize, Deserialize)]
pub struct Enlistment {
    pub id: Name,
    pub author: Author,
    pub partitions: Vec<Participant>,
    pub flow: Flow,
}

/// Whether each partition is in the transaction, and the epoch of the coordinator that says so.
pub type Enlisted = Result<(Vec<bool>, LeaderEpoch), TxnError>;

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Enlisted(Enlisted),
    Marked(Vec<PartitionKey>),
}

pub struct Peers {
    metadata: Arc<Metadata>,
    calls: Calls<Call, Answer>,
}

impl Peers {
    pub fn new(metadata: Arc<Metadata>, credentials: Option<Arc<Credentials>>) -> Self {
        Self { metadata, calls: Calls::new(Purpose::Transactions, credentials) }
    }

    /// None if there is no answer, in which case the call may yet take effect.
    pub async fn call(&self, to: InstanceId, call: Call) -> Option<Answer> {
        let address = self.metadata.image().instances().get(&to)?.peer.clone()?;
        let answer = self.calls.call(to, address, call).await;
        if matches!(answer, Err(Unanswered::TooMany)) {
            count_refusal("calls");
        }
        answer.ok()
    }
}
