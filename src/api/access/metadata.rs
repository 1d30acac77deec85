//! The requests that list topics. Whether a hidden topic exists makes no difference to them, unless
//! the caller knows its id.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_topic_partitions_request::Cursor;
use kafka_protocol::messages::describe_topic_partitions_response::DescribeTopicPartitionsResponseTopic;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::*;

use super::{Guard, Guarded, Need, Verdict, amend};
use crate::security::acl::CLUSTER;
use crate::security::acl::Operation::*;

impl Guarded for MetadataRequest {
    const NEEDS: &[Need] = &[
        Need::topic(Describe, "each topic"),
        Need::topic(Create, "a missing topic, to create it"),
        Need::cluster(Create, "the cluster, to create any"),
        Need::cluster(Describe, "the cluster, to see its operations"),
    ];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<MetadataResponse> {
        // Only the handler knows at the last moment whether a topic is missing.
        let [topic, _create, _create_any, cluster] = guard.checks();
        let asked = self.topics.as_deref().unwrap_or_default();
        let has_id = |it: &MetadataRequestTopic| !it.topic_id.is_nil();
        if guard.version < 12 && asked.iter().any(|it| has_id(it) || it.name.is_none()) {
            // The handler refuses it whole.
            return Verdict::Pass;
        }
        let by_id = asked.iter().any(has_id);
        let named = self.topics.as_mut().filter(|_| !by_id);
        let denied = named.map(|topics| topic.withhold(topics, name_of)).unwrap_or_default();
        // At version 0, a request that is left with no topics would ask for all.
        let is_emptied = !denied.is_empty() && self.topics.as_ref().is_some_and(Vec::is_empty);
        let denied: BTreeSet<_> =
            denied.into_iter().map(|it| it.name.unwrap_or_default()).collect();
        let refusal = MetadataResponseTopic::default().with_error_code(topic.error().code());
        amend(move |response: &mut Self::Response| {
            cluster.narrow(&mut response.cluster_authorized_operations, CLUSTER);
            response.topics.retain_mut(|it| {
                let Some(name) = &it.name else { return true };
                if by_id && topic.require(name).is_err() {
                    *it = refusal.clone().with_name(None).with_topic_id(it.topic_id);
                    return true;
                }
                topic.narrow(&mut it.topic_authorized_operations, name);
                !is_emptied && topic.allows(name)
            });
            response
                .topics
                .extend(denied.into_iter().map(|it| refusal.clone().with_name(Some(it))));
        })
    }
}

fn name_of(topic: &MetadataRequestTopic) -> &str {
    topic.name.as_ref().map_or("", |name| name)
}

impl Guarded for DescribeTopicPartitionsRequest {
    const NEEDS: &[Need] = &[Need::topic(Describe, "each topic")];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<DescribeTopicPartitionsResponse> {
        let [topic] = guard.checks();
        // With no names, the handler makes its pages of the topics that the caller may see.
        let is_named = |name: &TopicName| self.topics.iter().any(|it| it.name == *name);
        let is_sound = |it: &Cursor| it.partition_index >= 0 && is_named(&it.topic_name);
        let is_sound = self.cursor.as_ref().is_none_or(is_sound);
        let mut refusals = Vec::new();
        // An unsound cursor has the handler refuse it whole, if it names any topic.
        if is_sound && !self.topics.is_empty() {
            let first = self.cursor.as_ref().map(|it| it.topic_name.clone()).unwrap_or_default();
            self.topics.retain(|it| it.name >= first);
            let denied = topic.withhold(&mut self.topics, |it| &it.name).into_iter();
            let denied: BTreeSet<_> = denied.map(|it| it.name).collect();
            self.cursor.take_if(|_| denied.contains(&first));
            refusals.extend(denied.into_iter().map(|name| refused(name, topic.error())));
            if self.topics.is_empty() {
                return Verdict::Answer(Self::Response::default().with_topics(refusals));
            }
        }
        amend(move |response: &mut Self::Response| {
            for it in &mut response.topics {
                let name = it.name.as_ref().map_or("", |name| name);
                topic.narrow(&mut it.topic_authorized_operations, name);
            }
            response.topics.extend(refusals);
        })
    }
}

fn refused(name: TopicName, error: ResponseError) -> DescribeTopicPartitionsResponseTopic {
    DescribeTopicPartitionsResponseTopic::default()
        .with_name(Some(name))
        .with_error_code(error.code())
}
