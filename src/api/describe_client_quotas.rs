//! DescribeClientQuotas (KIP-546).

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use super::failure::{Failure, report};
use super::quotas::{CLIENT_ID, FETCH_RATE, PRODUCE_RATE, USER};
use super::wire::text;
use super::{Context, Handler};
use crate::metadata::{Quota, QuotaEntity, Whom};

// How a component matches an entity's name.
const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;

impl Handler for DescribeClientQuotasRequest {
    async fn handle(self, context: &Context) -> DescribeClientQuotasResponse {
        let outcome = check(&self.components);
        let (code, message) = report(&outcome);
        context.catch_up_if(|_| true).await;
        let image = context.metadata.image();
        let found = image.quotas().iter().filter(|(entity, _)| matches(&self, entity));
        DescribeClientQuotasResponse::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_entries(outcome.ok().map(|()| found.map(entry).collect()))
    }
}

fn parts(entity: &QuotaEntity) -> impl Iterator<Item = (&'static str, &Whom)> {
    [(CLIENT_ID, &entity.client), (USER, &entity.user)]
        .into_iter()
        .filter(|(_, whom)| **whom != Whom::Any)
}

fn matches(filter: &DescribeClientQuotasRequest, entity: &QuotaEntity) -> bool {
    let is_met = |component: &ComponentData| {
        let whom = parts(entity).find(|(kind, _)| *kind == component.entity_type.as_str());
        match (component.match_type, whom) {
            (EXACT, Some((_, Whom::Named(name)))) => component._match.as_deref() == Some(name),
            (DEFAULT, Some((_, Whom::Default))) | (ANY, Some(_)) => true,
            _ => false,
        }
    };
    filter.components.iter().all(is_met)
        && (!filter.strict || parts(entity).count() == filter.components.len())
}

fn entry((entity, quota): (&QuotaEntity, &Quota)) -> EntryData {
    let entity = parts(entity).map(|(kind, whom)| {
        let name = if let Whom::Named(name) = whom { Some(text(name)) } else { None };
        EntityData::default().with_entity_type(text(kind)).with_entity_name(name)
    });
    let values = [(PRODUCE_RATE, quota.produce), (FETCH_RATE, quota.fetch)].into_iter();
    let values = values.filter_map(|(key, rate)| {
        Some(ValueData::default().with_key(text(key)).with_value(rate? as f64))
    });
    EntryData::default().with_entity(entity.collect()).with_values(values.collect())
}

fn check(filter: &[ComponentData]) -> Result<(), Failure> {
    let invalid = |why| Err(Failure::new(ResponseError::InvalidRequest, why));
    let mut kinds = Vec::new();
    for component in filter {
        match component.entity_type.as_str() {
            "" => return invalid("an entity type is empty"),
            kind if kinds.contains(&kind) => return invalid("an entity type comes twice"),
            kind @ (USER | CLIENT_ID | "ip") => kinds.push(kind),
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
