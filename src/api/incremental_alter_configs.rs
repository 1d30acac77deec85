//! IncrementalAlterConfigs: changes some of a topic's configs, or an instance's throttles (KIP-339).

use std::collections::HashSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::configs::{Alterable, Resource};
use super::failure::{Failure, report};
use super::wire::repeated;
use super::{Context, Handler, throttles};
use crate::config::{Kind, TopicKey, TopicOverrides};
use crate::metadata::Topic;

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

impl Handler for IncrementalAlterConfigsRequest {
    async fn handle(self, context: &Context) -> IncrementalAlterConfigsResponse {
        context
            .catch_up_on(&self.resources, |it| {
                Resource::topic_name(it.resource_type, &it.resource_name)
            })
            .await;
        let key = |it: &AlterConfigsResource| (it.resource_type, it.resource_name.clone());
        let repeated = repeated(self.resources.iter().map(key));
        let mut responses = Vec::new();
        for asked in &self.resources {
            let (code, message) = report(&match repeated.contains(&key(asked)) {
                true => Err(Failure::repeated()),
                false => alter(context, asked, self.validate_only).await,
            });
            let response = AlterConfigsResourceResponse::default()
                .with_resource_type(asked.resource_type)
                .with_resource_name(asked.resource_name.clone());
            responses.push(response.with_error_code(code).with_error_message(message));
        }
        IncrementalAlterConfigsResponse::default().with_responses(responses)
    }
}

async fn alter(
    context: &Context,
    asked: &AlterConfigsResource,
    dry_run: bool,
) -> Result<(), Failure> {
    if let Some(name) = repeated(asked.configs.iter().map(|config| &config.name)).iter().next() {
        return Err(Failure::new(
            ResponseError::InvalidRequest,
            format!("{name:?} is given twice"),
        ));
    }
    asked.configs.iter().try_for_each(check)?;
    match Alterable::find(context, asked.resource_type, &asked.resource_name)? {
        Alterable::Topic(topic) => {
            let change = |topic: &Topic| altered(topic, &asked.configs);
            Ok(context.metadata.configure(topic.id, dry_run, change).await?)
        }
        Alterable::Instance(id) => {
            let changes = asked.configs.iter().map(|it| {
                (it.name.as_str(), it.value.as_deref().filter(|_| it.config_operation != DELETE))
            });
            throttles::alter(context, id, &Vec::from_iter(changes), dry_run).await
        }
    }
}

fn check(change: &AlterableConfig) -> Result<(), Failure> {
    let fail = |error, why| Err(Failure::new(error, format!("{:?} {why}", change.name)));
    let is_list = TopicKey::find(&change.name).is_some_and(|key| key.kind == Kind::List);
    match change.config_operation {
        DELETE => Ok(()),
        _ if change.value.is_none() => fail(ResponseError::InvalidRequest, "has no value"),
        APPEND | SUBTRACT if !is_list => fail(ResponseError::InvalidConfig, "is not a list"),
        SET | APPEND | SUBTRACT => Ok(()),
        _ => fail(ResponseError::InvalidRequest, "has an unknown operation"),
    }
}

fn altered(topic: &Topic, changes: &[AlterableConfig]) -> TopicOverrides {
    let mut overrides = topic.overrides.clone();
    for change in changes {
        let (name, value) = (change.name.as_str(), change.value.as_deref().unwrap_or_default());
        match change.config_operation {
            DELETE => overrides.remove(name),
            SET => overrides.insert(name.into(), value.into()),
            operation => overrides.insert(name.into(), edited_list(topic, name, operation, value)),
        };
    }
    overrides
}

fn edited_list(topic: &Topic, name: &str, operation: i8, given: &str) -> String {
    let set = topic.overrides.get(name).or(topic.defaults.get(name)).map(String::as_str);
    let current = set.or(TopicKey::find(name).map(|key| key.default)).unwrap_or_default();
    let items = |list| str::split(list, ',').map(str::trim).filter(|item| !item.is_empty());
    // What is subtracted counts as seen already, and so is left out.
    let mut seen: HashSet<_> = items(given).filter(|_| operation == SUBTRACT).collect();
    items(current)
        .chain(items(given))
        .filter(|item| seen.insert(item))
        .collect::<Vec<_>>()
        .join(",")
}
