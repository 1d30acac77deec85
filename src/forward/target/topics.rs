//! The target's topics: finding their owners, and creating them.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{CreateTopicsRequest, MetadataRequest};

use super::{LEFT_OUT, NAMES, Refusal, Target, TargetError, address, outcome, text};
use crate::metadata::Topic;
use crate::types::{Address, ClusterId};

/// Before version 4, asking about a topic may create it.
const METADATA: RangeInclusive<i16> = 4..=12;
/// From where the target can choose the replicas (KIP-464).
const CREATE_TOPICS: RangeInclusive<i16> = 4..=7;
const CREATION_TIMEOUT_MS: i32 = 10_000;

const POLICY: &str = "cleanup.policy";
const LARGEST: &str = "max.message.bytes";

/// Enough for the header with the longest path.
const PATH_ROOM: usize = 2048;

/// A topic's owners, by partition. It is never empty.
pub type Shape = Vec<Option<Address>>;

impl Target {
    /// None unless it has been surveyed.
    pub fn topic(&self, name: &str) -> Option<&Result<Shape, ResponseError>> {
        self.topics.get(name)
    }

    pub fn forget(&mut self, topic: &str) {
        self.topics.remove(topic);
    }

    pub async fn survey(&mut self, topics: &[String]) -> Result<(), TargetError> {
        for some in topics.chunks(NAMES).chain(topics.is_empty().then_some(topics)) {
            if self.describe(some).await? != self.cluster {
                return Err(TargetError::OtherSite);
            }
        }
        Ok(())
    }

    pub(super) async fn describe(&mut self, topics: &[String]) -> Result<ClusterId, TargetError> {
        let named =
            topics.iter().map(|name| MetadataRequestTopic::default().with_name(Some(text(name))));
        let request = MetadataRequest::default()
            .with_topics(Some(named.collect()))
            .with_allow_auto_topic_creation(false);
        let answer = self.call(&self.entrance, &request, METADATA).await?;
        let brokers: HashMap<_, _> =
            answer.brokers.iter().map(|it| (it.node_id, address(&it.host, it.port))).collect();
        self.controller = brokers.get(&answer.controller_id).cloned();
        for name in topics {
            let found = answer
                .topics
                .iter()
                .find(|it| it.name.as_ref().is_some_and(|it| it.as_str() == name));
            let shape = found.ok_or(LEFT_OUT).and_then(|topic| {
                outcome(topic.error_code)?;
                let mut owners = vec![None; topic.partitions.len()];
                for partition in &topic.partitions {
                    *owners.get_mut(partition.partition_index as usize).ok_or(LEFT_OUT)? =
                        brokers.get(&partition.leader_id).cloned();
                }
                Some(owners).filter(|it| !it.is_empty()).ok_or(ResponseError::LeaderNotAvailable)
            });
            self.topics.insert(name.clone(), shape);
        }
        Ok(ClusterId(answer.cluster_id.ok_or(TargetError::NoClusterId)?.to_string()))
    }

    pub async fn create(
        &self,
        name: &str,
        like: &Topic,
    ) -> Result<Result<(), Refusal>, TargetError> {
        // What a record means, and whether it fits, depend on these. The rest is the target's to choose.
        let largest =
            (like.config.max_message_bytes + PATH_ROOM).min(i32::MAX as usize).to_string();
        let set = |key| like.overrides.get(key).or(like.defaults.get(key));
        let configs = [(POLICY, set(POLICY)), (LARGEST, set(LARGEST).and(Some(&largest)))];
        let configs = configs.into_iter().filter_map(|(key, value)| {
            Some(
                CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value?))),
            )
        });
        let topic = CreatableTopic::default()
            .with_name(text(name))
            .with_num_partitions(like.partitions.len() as i32)
            .with_replication_factor(-1)
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(CREATION_TIMEOUT_MS);
        let answer = self
            .call(self.controller.as_ref().unwrap_or(&self.entrance), &request, CREATE_TOPICS)
            .await?;
        Ok(match answer.topics.first() {
            Some(it) => Refusal::check("CreateTopics", it.error_code, it.error_message.as_deref()),
            None => Err(Refusal::new("CreateTopics", LEFT_OUT)),
        })
    }
}
