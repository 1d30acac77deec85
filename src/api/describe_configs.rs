//! DescribeConfigs, for topics, groups and this instance.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::configs::{Resource, Setting, Value, topic_name};
use super::failure::{Failure, report};
use super::{Context, Handler};

/// A resource costs a few bytes to ask about and kilobytes to describe. Later ones are refused.
const MAX_RESOURCES: usize = 10_000;

impl Handler for DescribeConfigsRequest {
    async fn handle(self, context: &Context) -> DescribeConfigsResponse {
        let is_unknown = |it: &DescribeConfigsResource| {
            topic_name(it.resource_type, &it.resource_name)
                .is_some_and(|name| context.metadata.image().topic(name).is_none())
        };
        let mut doubt = None;
        if self.resources.iter().any(is_unknown) {
            doubt = context.catch_up_for_caller().await.err();
        }
        let results = self.resources.iter().enumerate().map(|(place, asked)| {
            let settings = match (place, &doubt) {
                (..MAX_RESOURCES, Some(doubt)) if is_unknown(asked) => Err(doubt.clone()),
                (..MAX_RESOURCES, _) => settings(context, asked),
                _ => Err(Failure::new(ResponseError::InvalidRequest, "too many resources")),
            };
            let (code, message) = report(&settings);
            let configs = settings.into_iter().flatten().map(|setting| describe(setting, &self));
            DescribeConfigsResult::default()
                .with_resource_type(asked.resource_type)
                .with_resource_name(asked.resource_name.clone())
                .with_error_code(code)
                .with_error_message(message)
                .with_configs(configs.collect())
        });
        DescribeConfigsResponse::default().with_results(results.collect())
    }
}

fn settings(context: &Context, asked: &DescribeConfigsResource) -> Result<Vec<Setting>, Failure> {
    let resource = Resource::find(context, asked.resource_type, &asked.resource_name)?;
    let keys = asked.configuration_keys.as_deref().unwrap_or_default();
    let mut settings = resource.settings(context, keys)?;
    settings.retain(|setting| keys.is_empty() || keys.iter().any(|key| key == setting.name));
    Ok(settings)
}

fn describe(setting: Setting, request: &DescribeConfigsRequest) -> DescribeConfigsResourceResult {
    let synonym = |value: &Value| {
        DescribeConfigsSynonym::default()
            .with_name(value.name.into())
            .with_value(Some(value.text.clone()))
            .with_source(value.source as i8)
    };
    DescribeConfigsResourceResult::default()
        .with_name(setting.name.into())
        .with_value(Some(setting.value().text.clone()))
        .with_config_source(setting.value().source as i8)
        .with_read_only(setting.read_only)
        .with_config_type(setting.kind.code())
        .with_documentation(request.include_documentation.then(|| setting.doc.into()))
        .with_synonyms(
            setting.values.iter().filter(|_| request.include_synonyms).map(synonym).collect(),
        )
}
