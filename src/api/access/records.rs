//! Produce and Fetch. They have no screen, since a topic that a session remembers or an id names is
//! known only once it is looked up. So they look topics up through a [`Sight`], and in no other way.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{FetchRequest, ProduceRequest};

use super::{Check, Need};
use crate::api::Context;
use crate::partition::{HostedTopic, Partitions};
use crate::protocol::single_batch;
use crate::security::acl::Operation::*;
use crate::types::TopicId;

pub static PRODUCE: [Need; 2] = [
    Need::transaction(Write, "the transactional id, for a transactional batch"),
    Need::topic(Write, "each topic"),
];

pub static FETCH: [Need; 2] = [
    Need::topic(Read, "each topic"),
    Need::cluster(ClusterAction, "the cluster, in its place, if it names a replica id"),
];

/// The topics that one request may use.
pub struct Sight {
    partitions: Arc<Partitions>,
    reach: Reach,
}

enum Reach {
    All,
    Checked(Check),
    Nothing,
}

impl Sight {
    /// An error is that of every partition.
    pub fn of_producer(request: &ProduceRequest, context: &Context) -> Result<Self, ResponseError> {
        let [transaction, topic] = &PRODUCE;
        if let Some(id) = &request.transactional_id {
            let check = transaction.check(context);
            let batches = request.topic_data.iter().flat_map(|topic| &topic.partition_data);
            let mut batches = batches.filter_map(|it| single_batch(it.records.as_deref()?).ok());
            if !check.allows(id) && batches.any(|batch| batch.header.is_transactional()) {
                check.require(id)?;
            }
        }
        let reach = Reach::Checked(topic.check(context));
        Ok(Self { partitions: context.partitions.clone(), reach })
    }

    pub fn of_reader(request: &FetchRequest, context: &Context) -> Self {
        let [topic, cluster] = &FETCH;
        let reach = match request.replica_id.0.max(request.replica_state.replica_id.0) {
            ..0 => Reach::Checked(topic.check(context)),
            _ => cluster.check(context).require_cluster().map_or(Reach::Nothing, |()| Reach::All),
        };
        Self { partitions: context.partitions.clone(), reach }
    }

    pub fn topic(&self, name: &str) -> Result<Arc<HostedTopic>, ResponseError> {
        self.require(name)?;
        self.partitions.topic(name).ok_or(ResponseError::UnknownTopicOrPartition)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Result<Arc<HostedTopic>, ResponseError> {
        match self.partitions.topic_by_id(id) {
            Some(hosted) => self.require(&hosted.topic.name).map(|()| hosted),
            None if matches!(self.reach, Reach::Nothing) => {
                Err(ResponseError::TopicAuthorizationFailed)
            }
            None => Err(ResponseError::UnknownTopicId),
        }
    }

    fn require(&self, name: &str) -> Result<(), ResponseError> {
        match &self.reach {
            Reach::All => Ok(()),
            Reach::Checked(check) => check.require(name),
            Reach::Nothing => Err(ResponseError::TopicAuthorizationFailed),
        }
    }
}
