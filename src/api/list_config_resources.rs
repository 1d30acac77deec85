//! ListConfigResources: what has configs (KIP-1142). Version 0 asks only for subscriptions to
//! clients' metrics, of which there are none.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_config_resources_response::ConfigResource;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::brokers::Brokers;
use super::configs::{BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, TOPIC};
use super::wire::text;
use super::{Context, Handler};

impl Handler for ListConfigResourcesRequest {
    async fn handle(self, context: &Context) -> ListConfigResourcesResponse {
        let (response, asked) = (ListConfigResourcesResponse::default(), &self.resource_types);
        let known = [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP];
        if !asked.iter().all(|kind| known.contains(kind)) {
            return response.with_error_code(ResponseError::UnsupportedVersion.code());
        }
        let is_asked = |kind| context.version >= 1 && (asked.is_empty() || asked.contains(&kind));
        let resource = |kind, name: &str| {
            ConfigResource::default().with_resource_type(kind).with_resource_name(text(name))
        };
        let mut found = Vec::new();
        if is_asked(BROKER) {
            let brokers = Brokers::of(context);
            let up = brokers.iter().filter(|it| it.is_up);
            found.extend(up.map(|it| resource(BROKER, &it.id.0.to_string())));
        }
        let image = context.metadata.image();
        if is_asked(GROUP) {
            found.extend(image.group_configs().iter().map(|(id, _)| resource(GROUP, id)));
        }
        if is_asked(TOPIC) {
            found.extend(image.topics().map(|topic| resource(TOPIC, &topic.name)));
        }
        response.with_config_resources(found)
    }
}
