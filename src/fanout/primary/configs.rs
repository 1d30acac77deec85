//! Questions about topics' configs, and the one change that is ever made to the primary's.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResult;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest};

use super::{LEFT_OUT, Primary, PrimaryError, outcome, text};
use crate::config::TopicOverrides;
use crate::fanout::keys;
use crate::types::ClusterId;

const DESCRIBE_CONFIGS: RangeInclusive<i16> = 1..=4;
const ALTER_CONFIGS: RangeInclusive<i16> = 0..=1;

const TOPIC_RESOURCE: i8 = 2;
const SET_ON_TOPIC: i8 = 1;

/// The most topics in one request.
const TOPICS: usize = 500;

pub struct Configs {
    /// As they are in effect.
    pub values: TopicOverrides,
    /// Those that are the topic's own, and no default.
    pub set: BTreeSet<String>,
}

impl Primary {
    /// One config of each of `topics`, or with None all. The answers are in their order.
    pub async fn describe(
        &mut self,
        topics: &[&str],
        key: Option<&'static str>,
    ) -> Result<Vec<Result<Configs, ResponseError>>, PrimaryError> {
        let resource = |name: &&str| {
            DescribeConfigsResource::default()
                .with_resource_type(TOPIC_RESOURCE)
                .with_resource_name(text(name))
                .with_configuration_keys(key.map(|key| vec![key.into()]))
        };
        let mut found = HashMap::new();
        for some in topics.chunks(TOPICS) {
            let request = DescribeConfigsRequest::default()
                .with_resources(some.iter().map(resource).collect());
            let answer = self.client.call(&request, DESCRIBE_CONFIGS, Duration::ZERO).await?;
            found.extend(
                answer.results.iter().map(|it| (it.resource_name.to_string(), configs(it))),
            );
        }
        Ok(topics.iter().map(|name| found.remove(*name).unwrap_or(Err(LEFT_OUT))).collect())
    }

    /// Makes a Sluicegate primary's topics read-only for the sake of the site `by`. The inner error
    /// is the first refusal.
    pub async fn seal(
        &mut self,
        topics: &[&str],
        by: &ClusterId,
    ) -> Result<Result<(), String>, PrimaryError> {
        let resource = |name: &&str| {
            let config = AlterableConfig::default().with_name(keys::SEALED_BY.into());
            AlterConfigsResource::default()
                .with_resource_type(TOPIC_RESOURCE)
                .with_resource_name(text(name))
                .with_configs(vec![config.with_value(Some(text(&by.0)))])
        };
        let mut refusal = None;
        for some in topics.chunks(TOPICS) {
            let resources = some.iter().map(resource).collect();
            let request = IncrementalAlterConfigsRequest::default().with_resources(resources);
            for it in self.client.call(&request, ALTER_CONFIGS, Duration::ZERO).await?.responses {
                let (name, why) = (it.resource_name, it.error_message.unwrap_or_default());
                let describe = |error| format!("for {name:?} it answers {error:?} {why:?}");
                refusal = refusal.or(outcome(it.error_code).err().map(describe));
            }
        }
        Ok(refusal.map_or(Ok(()), Err))
    }
}

fn configs(result: &DescribeConfigsResult) -> Result<Configs, ResponseError> {
    outcome(result.error_code)?;
    let all = || result.configs.iter();
    let values = all().filter_map(|it| Some((it.name.to_string(), it.value.as_ref()?.to_string())));
    let set = all().filter(|it| it.config_source == SET_ON_TOPIC).map(|it| it.name.to_string());
    Ok(Configs { values: values.collect(), set: set.collect() })
}
