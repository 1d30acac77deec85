//! AlterConfigs: replaces all of a topic's own configs, or an instance's throttles.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::configs::{Alterable, Resource};
use super::failure::{Failure, report};
use super::wire::repeated;
use super::{Context, Handler, throttles};
use crate::config::TopicOverrides;

impl Handler for AlterConfigsRequest {
    async fn handle(self, context: &Context) -> AlterConfigsResponse {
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
                false => replace(context, asked, self.validate_only).await,
            });
            let response = AlterConfigsResourceResponse::default()
                .with_resource_type(asked.resource_type)
                .with_resource_name(asked.resource_name.clone());
            responses.push(response.with_error_code(code).with_error_message(message));
        }
        AlterConfigsResponse::default().with_responses(responses)
    }
}

async fn replace(
    context: &Context,
    asked: &AlterConfigsResource,
    dry_run: bool,
) -> Result<(), Failure> {
    let mut overrides = TopicOverrides::new();
    for config in &asked.configs {
        let invalid =
            |why| Failure::new(ResponseError::InvalidRequest, format!("{:?} {why}", config.name));
        let value = config.value.as_ref().ok_or_else(|| invalid("has no value"))?;
        if overrides.insert(config.name.to_string(), value.to_string()).is_some() {
            return Err(invalid("is given twice"));
        }
    }
    match Alterable::find(context, asked.resource_type, &asked.resource_name)? {
        Alterable::Topic(topic) => {
            Ok(context.metadata.configure(topic.id, dry_run, |_| overrides.clone()).await?)
        }
        Alterable::Instance(id) => {
            let mut changes = vec![(throttles::SEND_RATE, None), (throttles::TAKE_RATE, None)];
            changes.extend(overrides.iter().map(|(name, value)| (&**name, Some(&**value))));
            throttles::alter(context, id, &changes, dry_run).await
        }
    }
}
