//! DescribeClientQuotas (KIP-546). No client has a quota, but Kafka's config tool asks for a
//! user's before it shows their credentials, and gives up if it cannot.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use super::failure::{Failure, report};
use super::{Context, Handler};

// How a component matches an entity's name.
const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;

impl Handler for DescribeClientQuotasRequest {
    async fn handle(self, _: &Context) -> DescribeClientQuotasResponse {
        let outcome = check(&self.components);
        let (code, message) = report(&outcome);
        DescribeClientQuotasResponse::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_entries(outcome.ok().map(|()| Vec::new()))
    }
}

fn check(filter: &[ComponentData]) -> Result<(), Failure> {
    let invalid = |why| Err(Failure::new(ResponseError::InvalidRequest, why));
    let mut kinds = Vec::new();
    for component in filter {
        match component.entity_type.as_str() {
            "" => return invalid("an entity type is empty"),
            kind if kinds.contains(&kind) => return invalid("an entity type comes twice"),
            kind @ ("user" | "client-id" | "ip") => kinds.push(kind),
            kind => {
                let why = format!("{kind:?} is not user, client-id or ip");
                return Err(Failure::new(ResponseError::UnsupportedVersion, why));
            }
        }
        match (component.match_type, &component._match) {
            (EXACT, Some(_)) | (DEFAULT | ANY, None) => {}
            (EXACT | DEFAULT | ANY, _) => return invalid("a name does not fit its match type"),
            _ => return invalid("a match type is unknown"),
        }
    }
    if kinds.len() > 1 && kinds.contains(&"ip") {
        return invalid("ip cannot be combined with another entity type");
    }
    Ok(())
}
