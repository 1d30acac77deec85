//! AlterConfigs: replaces all of a resource's own configs.

use kafka_protocol::messages::alter_configs_request::AlterConfigsResource;
use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::configs::{Alteration, Change, alter_all};
use super::failure::report;
use super::{Context, Handler};

impl Handler for AlterConfigsRequest {
    async fn handle(self, context: &Context) -> AlterConfigsResponse {
        let alterations = Vec::from_iter(self.resources.iter().map(read));
        let outcomes = alter_all(context, &alterations, self.validate_only).await;
        let responses = self.resources.iter().zip(outcomes).map(|(asked, outcome)| {
            let (code, message) = report(&outcome);
            AlterConfigsResourceResponse::default()
                .with_resource_type(asked.resource_type)
                .with_resource_name(asked.resource_name.clone())
                .with_error_code(code)
                .with_error_message(message)
        });
        AlterConfigsResponse::default().with_responses(responses.collect())
    }
}

fn read(asked: &AlterConfigsResource) -> Alteration<'_> {
    let changes = asked.configs.iter().map(|it| Change::set(&it.name, it.value.as_deref()));
    let (kind, name) = (asked.resource_type, &asked.resource_name);
    Alteration { kind, name, replaces: true, changes: changes.collect() }
}
