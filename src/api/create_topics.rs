//! CreateTopics.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::configs::{Setting, topic_settings};
use super::failure::{Failure, report};
use super::wire::{distinct, instance_ids};
use super::{Context, Handler};
use crate::config::{MAX_PARTITIONS, TopicOverrides};
use crate::metadata::{Layout, NewTopic, Topic};
use crate::types::is_internal_topic;

impl Handler for CreateTopicsRequest {
    async fn handle(self, context: &Context) -> CreateTopicsResponse {
        let size = |topic: &CreatableTopic| {
            topic.assignments.len().max(topic.num_partitions.max(1) as usize)
        };
        let too_many = self.topics.iter().map(size).sum::<usize>() > MAX_PARTITIONS as usize;
        let mut results = Vec::new();
        for (asked, repeated) in distinct(self.topics, |topic| topic.name.clone()) {
            let created = if too_many {
                let why = format!("one request may create {MAX_PARTITIONS} partitions");
                Err(Failure::new(ResponseError::PolicyViolation, why))
            } else if repeated {
                Err(Failure::repeated())
            } else {
                create(context, &asked, self.validate_only).await
            };
            let (code, message) = report(&created);
            let result = created.map(|topic| describe(&topic)).unwrap_or_default();
            results.push(
                result.with_name(asked.name).with_error_code(code).with_error_message(message),
            );
        }
        CreateTopicsResponse::default().with_topics(results)
    }
}

async fn create(
    context: &Context,
    asked: &CreatableTopic,
    dry_run: bool,
) -> Result<Topic, Failure> {
    let name = asked.name.to_string();
    if is_internal_topic(&name) && context.metadata.image().topic(&name).is_none() {
        return Err(invalid("the name is kept for an internal topic"));
    }
    let mut overrides = TopicOverrides::new();
    for config in &asked.configs {
        let null = || {
            Failure::new(ResponseError::InvalidConfig, format!("{:?} has no value", config.name))
        };
        overrides
            .insert(config.name.to_string(), config.value.as_ref().ok_or_else(null)?.to_string());
    }
    let anchor = context.caller.routed;
    let new = NewTopic { layout: layout(asked)?, overrides, anchor, ..NewTopic::named(name) };
    Ok(context.metadata.create_topic(&new, dry_run).await?)
}

fn layout(asked: &CreatableTopic) -> Result<Layout, Failure> {
    let partitions = Some(asked.num_partitions).filter(|count| *count != -1);
    let replicas = Some(asked.replication_factor).filter(|count| *count != -1);
    if asked.assignments.is_empty() {
        return Ok(Layout::Counts { partitions, replicas });
    }
    if partitions.is_some() || replicas.is_some() {
        return Err(invalid("with explicit assignments, both counts must be -1"));
    }
    let mut assignments: Vec<_> = asked.assignments.iter().collect();
    assignments.sort_by_key(|assignment| assignment.partition_index);
    if assignments.iter().zip(0..).any(|(assignment, index)| assignment.partition_index != index) {
        let why = "the partitions must be numbered 0, 1, 2 and so on";
        return Err(Failure::new(ResponseError::InvalidReplicaAssignment, why));
    }
    Ok(Layout::Explicit(assignments.iter().map(|it| instance_ids(&it.broker_ids)).collect()))
}

fn invalid(why: &str) -> Failure {
    Failure::new(ResponseError::InvalidRequest, why)
}

fn describe(topic: &Topic) -> CreatableTopicResult {
    let config = |setting: Setting| {
        CreatableTopicConfigs::default()
            .with_name(setting.name.into())
            .with_value(Some(setting.value().text.clone()))
            .with_config_source(setting.value().source as i8)
            .with_read_only(setting.read_only)
    };
    CreatableTopicResult::default()
        .with_topic_id(topic.id.0)
        .with_num_partitions(topic.partitions.len() as i32)
        .with_replication_factor(topic.partitions[0].replicas.len() as i16)
        .with_configs(Some(topic_settings(topic).into_iter().map(config).collect()))
}
