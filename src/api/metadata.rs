//! Metadata: the site's instances and topics. It may create the topics that it is asked about.

use std::collections::HashSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};

use super::failure::Failure;
use super::wire::{
    CLUSTER_OPERATIONS, TOPIC_OPERATIONS, broker_ids, operations_if, text, topic_name,
};
use super::{Context, Handler};
use crate::metadata::{MetadataError, NewTopic, Refused, Topic};
use crate::types::{TopicId, check_topic_name, is_internal_topic};

/// One request creates no more topics than this. The client asks again for the rest.
const MAX_CREATED: usize = 100;

impl Handler for MetadataRequest {
    async fn handle(self, context: &Context) -> MetadataResponse {
        // Version 0 has no null, so there an empty list means all.
        let asked = self.topics.filter(|topics| context.version > 0 || !topics.is_empty());
        // Versions 10 and 11 have a field for ids, which Kafka never served.
        let needs_ids = |it: &MetadataRequestTopic| it.name.is_none() || !it.topic_id.is_nil();
        if context.version < 12 && asked.iter().flatten().any(needs_ids) {
            return refused(asked.unwrap_or_default());
        }
        let mut topics = match asked {
            None => {
                let all: Vec<_> = context.metadata.image().topics().cloned().collect();
                all.iter().map(|topic| describe(topic)).collect()
            }
            Some(asked) if asked.iter().any(|it| !it.topic_id.is_nil()) => by_id(context, &asked),
            Some(asked) => by_name(context, asked, self.allow_auto_topic_creation).await,
        };
        for topic in &mut topics {
            topic.topic_authorized_operations =
                operations_if(self.include_topic_authorized_operations, TOPIC_OPERATIONS);
        }
        let (address, instance) = (context.advertised(), &context.config.instance);
        let broker = MetadataResponseBroker::default()
            .with_node_id(BrokerId(instance.id.0))
            .with_host(text(&address.host))
            .with_port(address.port.into())
            .with_rack(Some(text(&instance.rack())));
        MetadataResponse::default()
            .with_controller_id(broker.node_id)
            .with_brokers(vec![broker])
            .with_cluster_id(Some(text(&context.metadata.image().cluster_id().0)))
            .with_topics(topics)
            .with_cluster_authorized_operations(operations_if(
                self.include_cluster_authorized_operations,
                CLUSTER_OPERATIONS,
            ))
    }
}

fn refused(asked: Vec<MetadataRequestTopic>) -> MetadataResponse {
    let refuse = |it: MetadataRequestTopic| {
        failed(ResponseError::InvalidRequest)
            .with_name(Some(it.name.unwrap_or_default()))
            .with_topic_id(it.topic_id)
    };
    MetadataResponse::default().with_topics(asked.into_iter().map(refuse).collect())
}

fn by_id(context: &Context, asked: &[MetadataRequestTopic]) -> Vec<MetadataResponseTopic> {
    let mut seen = HashSet::new();
    let ids = asked.iter().map(|it| it.topic_id).filter(|id| !id.is_nil() && seen.insert(*id));
    let answer = |id| match context.metadata.image().topic_by_id(TopicId(id)) {
        Some(topic) => describe(topic),
        None => failed(ResponseError::UnknownTopicId).with_name(None).with_topic_id(id),
    };
    ids.map(answer).collect()
}

async fn by_name(
    context: &Context,
    asked: Vec<MetadataRequestTopic>,
    may_create: bool,
) -> Vec<MetadataResponseTopic> {
    let mut creations =
        if may_create && context.config.topics.auto_create { MAX_CREATED } else { 0 };
    let (mut seen, mut answers) = (HashSet::new(), Vec::new());
    for name in asked.into_iter().map(|topic| topic.name.unwrap_or_default()) {
        if !seen.insert(name.clone()) {
            continue;
        }
        let find = || context.metadata.image().topic(&name).cloned();
        let mut error = ResponseError::UnknownTopicOrPartition;
        if check_topic_name(&name).is_err() {
            error = ResponseError::InvalidTopicException;
        } else if creations > 0 && find().is_none() && !is_reserved(context, &name) {
            creations -= 1;
            match context.metadata.create_topic(&NewTopic::named(name.as_str()), false).await {
                Ok(_) | Err(MetadataError::Refused(Refused::Exists)) => {}
                Err(refused) => error = Failure::from(refused).error,
            }
        }
        answers.push(match find() {
            Some(topic) => describe(&topic),
            None => failed(error).with_is_internal(is_internal_topic(&name)).with_name(Some(name)),
        });
    }
    answers
}

/// A local topic would keep a link from mirroring the primary's of that name.
fn is_reserved(context: &Context, name: &str) -> bool {
    let mut links = context.config.fanouts.iter().flat_map(|fanout| &fanout.links);
    is_internal_topic(name) || links.any(|link| link.selector.selects(name))
}

fn failed(error: ResponseError) -> MetadataResponseTopic {
    MetadataResponseTopic::default().with_error_code(error.code())
}

fn describe(topic: &Topic) -> MetadataResponseTopic {
    let partitions = topic.partitions.iter().zip(0..).map(|(placement, index)| {
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_leader_id(BrokerId(placement.owner.map_or(-1, |owner| owner.0)))
            .with_leader_epoch(placement.epoch.0)
            .with_replica_nodes(broker_ids(&placement.replicas))
            .with_isr_nodes(broker_ids(&placement.in_sync))
    });
    MetadataResponseTopic::default()
        .with_name(Some(topic_name(&topic.name)))
        .with_topic_id(topic.id.0)
        .with_is_internal(topic.is_internal())
        .with_partitions(partitions.collect())
}
