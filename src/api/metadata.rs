//! Metadata: the site's instances and topics. It may create the topics that it is asked about.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};

use super::access::Guard;
use super::brokers::Brokers;
use super::failure::Failure;
use super::wire::{broker_ids, operations_if, text, topic_name};
use super::{Context, Handler};
use crate::metadata::{MetadataError, NewTopic, Placement, Refused, Topic};
use crate::security::acl::Resource;
use crate::types::{TopicId, check_topic_name, is_internal_topic};

/// One request creates no more topics than this. The client asks again for the rest.
const MAX_CREATED: usize = 100;

/// A topic to describe, or the answer that there is none.
type Found = Result<Arc<Topic>, MetadataResponseTopic>;

impl Handler for MetadataRequest {
    async fn handle(self, context: &Context) -> MetadataResponse {
        // Version 0 has no null, so there an empty list means all.
        let asked = self.topics.filter(|topics| context.version > 0 || !topics.is_empty());
        // Versions 10 and 11 have a field for ids, which Kafka never served.
        let needs_ids = |it: &MetadataRequestTopic| it.name.is_none() || !it.topic_id.is_nil();
        if context.version < 12 && asked.iter().flatten().any(needs_ids) {
            return refused(asked.unwrap_or_default());
        }
        let found = match asked {
            None => context.metadata.image().topics().cloned().map(Ok).collect(),
            Some(asked) if asked.iter().any(|it| !it.topic_id.is_nil()) => {
                by_id(context, &asked).await
            }
            Some(asked) => by_name(context, asked, self.allow_auto_topic_creation).await,
        };
        let brokers = Brokers::of(context);
        let operations = operations_if(self.include_topic_authorized_operations, Resource::Topic);
        let topics = found.into_iter().map(|found| {
            let answer =
                found.map_or_else(|none| none, |it| describe(&it, &brokers, context.version));
            match answer.error_code == ResponseError::TopicAuthorizationFailed.code() {
                true => answer,
                false => answer.with_topic_authorized_operations(operations),
            }
        });
        let topics: Vec<_> = topics.collect();
        MetadataResponse::default()
            .with_controller_id(brokers.controller)
            .with_brokers(listed(&brokers, &topics))
            .with_cluster_id(Some(text(&context.metadata.image().cluster_id().0)))
            .with_topics(topics)
            .with_cluster_authorized_operations(operations_if(
                self.include_cluster_authorized_operations,
                Resource::Cluster,
            ))
    }
}

/// The instances that are up, and any other that the answer names as an owner.
fn listed(brokers: &Brokers, topics: &[MetadataResponseTopic]) -> Vec<MetadataResponseBroker> {
    let mut owners = BTreeSet::new();
    if brokers.iter().any(|it| !it.is_up) {
        owners.extend(topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.leader_id));
    }
    let listed = brokers.iter().filter(|it| it.is_up || owners.contains(&it.id)).map(|it| {
        MetadataResponseBroker::default()
            .with_node_id(it.id)
            .with_host(it.host.clone())
            .with_port(it.port)
            .with_rack(Some(it.rack.clone()))
    });
    listed.collect()
}

fn refused(asked: Vec<MetadataRequestTopic>) -> MetadataResponse {
    let refuse = |it: MetadataRequestTopic| {
        failed(ResponseError::InvalidRequest)
            .with_name(Some(it.name.unwrap_or_default()))
            .with_topic_id(it.topic_id)
    };
    MetadataResponse::default().with_topics(asked.into_iter().map(refuse).collect())
}

async fn by_id(context: &Context, asked: &[MetadataRequestTopic]) -> Vec<Found> {
    let mut seen = HashSet::new();
    let ids = asked.iter().map(|it| it.topic_id).filter(|id| !id.is_nil() && seen.insert(*id));
    let ids: Vec<_> = ids.map(TopicId).collect();
    context.catch_up_if(|image| ids.iter().any(|id| image.topic_by_id(*id).is_none())).await;
    let find = |id: TopicId| {
        let unknown = || failed(ResponseError::UnknownTopicId).with_name(None).with_topic_id(id.0);
        context.metadata.image().topic_by_id(id).cloned().ok_or_else(unknown)
    };
    ids.into_iter().map(find).collect()
}

async fn by_name(
    context: &Context,
    asked: Vec<MetadataRequestTopic>,
    may_create: bool,
) -> Vec<Found> {
    context.catch_up_on(&asked, |topic| Some(topic.name.as_ref()?)).await;
    let creates = may_create && context.config.topics.auto_create;
    let mut creations = if creates { MAX_CREATED } else { 0 };
    let [_, create, create_any, _] = Guard::<MetadataRequest>::of(context).checks();
    let is_denied = |name: &str| !create_any.allows_cluster() && create.require(name).is_err();
    let may_ask = |name: &str| create_any.allows_cluster() || create.allows(name);
    let is_the_primarys = |name: &str| may_ask(name) && context.fanouts.claim(name);
    // The client's other topics must not wait for etcd once for each that is to be created.
    let mut store_is_away = context.metadata.image().out_of_touch;
    let (mut seen, mut answers) = (HashSet::new(), Vec::new());
    for name in asked.into_iter().map(|topic| topic.name.unwrap_or_default()) {
        if !seen.insert(name.clone()) {
            continue;
        }
        let find = || context.metadata.image().topic(&name).cloned();
        let mut error = ResponseError::UnknownTopicOrPartition;
        if creates && find().is_none() && is_denied(&name) {
            error = create.error();
        } else if check_topic_name(&name).is_err() {
            error = ResponseError::InvalidTopicException;
        } else if may_create && find().is_none() && is_the_primarys(&name) {
            // A local topic would keep the link from mirroring the one that the primary may create.
        } else if creations > 0 && find().is_none() && !is_internal_topic(&name) {
            creations -= 1;
            error = ResponseError::LeaderNotAvailable;
            if !store_is_away {
                let new =
                    NewTopic { anchor: context.caller.routed, ..NewTopic::named(name.as_str()) };
                match context.metadata.create_topic(&new, false).await {
                    Ok(_) | Err(MetadataError::Refused(Refused::Exists)) => {}
                    Err(refused @ MetadataError::Refused(_)) => {
                        error = Failure::from(refused).error
                    }
                    Err(_) => store_is_away = true,
                }
            }
        }
        answers.push(find().ok_or_else(|| {
            failed(error).with_is_internal(is_internal_topic(&name)).with_name(Some(name.clone()))
        }));
    }
    answers
}

fn failed(error: ResponseError) -> MetadataResponseTopic {
    MetadataResponseTopic::default().with_error_code(error.code())
}

fn describe(topic: &Topic, brokers: &Brokers, version: i16) -> MetadataResponseTopic {
    let partitions = topic.partitions.iter().zip(0..).map(|(placement, index)| {
        describe_partition(placement, brokers, version).with_partition_index(index)
    });
    MetadataResponseTopic::default()
        .with_name(Some(topic_name(&topic.name)))
        .with_topic_id(topic.id.0)
        .with_is_internal(topic.is_internal())
        .with_partitions(partitions.collect())
}

fn describe_partition(
    placement: &Placement,
    brokers: &Brokers,
    version: i16,
) -> MetadataResponsePartition {
    let (owner, offline) = (brokers.owner(placement), brokers.offline(placement));
    let (mut replicas, mut in_sync) =
        (broker_ids(&placement.replicas), broker_ids(&placement.in_sync));
    // A client of version 0 expects to find every replica among the brokers.
    if version == 0 {
        replicas.retain(|id| !offline.contains(id));
        in_sync.retain(|id| !offline.contains(id));
    }
    let error = match owner {
        None if placement.owner.is_some() && version >= 6 => ResponseError::ListenerNotFound.code(),
        None => ResponseError::LeaderNotAvailable.code(),
        Some(_) if version == 0 && !offline.is_empty() => ResponseError::ReplicaNotAvailable.code(),
        Some(_) => 0,
    };
    MetadataResponsePartition::default()
        .with_error_code(error)
        .with_leader_id(owner.map_or(BrokerId(-1), |owner| owner.id))
        .with_leader_epoch(placement.epoch.0)
        .with_replica_nodes(replicas)
        .with_isr_nodes(in_sync)
        .with_offline_replicas(offline)
}
