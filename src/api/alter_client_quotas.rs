//! AlterClientQuotas (KIP-546), for the two byte rates. Any other quota would do nothing here, and
//! is refused.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData};
use kafka_protocol::messages::alter_client_quotas_response as response;
use kafka_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};

use super::failure::{Failure, report};
use super::quotas::{CLIENT_ID, FETCH_RATE, PRODUCE_RATE, USER};
use super::wire::repeated;
use super::{Context, Handler};
use crate::metadata::{QuotaEntity, Whom};

const MAX_NAME: usize = 1024;

/// For each rate: None leaves it, and `Some(None)` removes it.
type Changes = [Option<Option<u64>>; 2];

impl Handler for AlterClientQuotasRequest {
    async fn handle(self, context: &Context) -> AlterClientQuotasResponse {
        let entities = Vec::from_iter(self.entries.iter().map(|it| entity(&it.entity)));
        let twice = repeated(entities.iter().flatten());
        let (mut outcomes, mut outage) = (Vec::new(), None::<Failure>);
        for (entry, entity) in self.entries.iter().zip(&entities) {
            let outcome = match (entity, &outage) {
                (Err(failure), _) | (_, Some(failure)) => Err(failure.clone()),
                (Ok(entity), _) if twice.contains(entity) => Err(Failure::repeated()),
                (Ok(entity), None) => alter(context, entity, entry, self.validate_only).await,
            };
            outage = outage
                .or(outcome.clone().err().filter(|it| it.error == ResponseError::RequestTimedOut));
            outcomes.push(outcome);
        }
        respond(&self, outcomes.into_iter())
    }
}

pub fn respond(
    request: &AlterClientQuotasRequest,
    outcomes: impl Iterator<Item = Result<(), Failure>>,
) -> AlterClientQuotasResponse {
    let entries = request.entries.iter().zip(outcomes).map(|(entry, outcome)| {
        let mut parts = Vec::from_iter(&entry.entity);
        parts.sort_by_key(|it| &it.entity_type);
        let entity = parts.into_iter().map(|it| {
            response::EntityData::default()
                .with_entity_type(it.entity_type.clone())
                .with_entity_name(it.entity_name.clone())
        });
        let (code, message) = report(&outcome);
        response::EntryData::default()
            .with_entity(entity.collect())
            .with_error_code(code)
            .with_error_message(message)
    });
    AlterClientQuotasResponse::default().with_entries(entries.collect())
}

async fn alter(
    context: &Context,
    entity: &QuotaEntity,
    entry: &EntryData,
    dry_run: bool,
) -> Result<(), Failure> {
    let [produce, fetch] = changes(entry)?;
    if !dry_run {
        let changed = context.metadata.change_quota(entity, |quota| {
            quota.produce = produce.unwrap_or(quota.produce);
            quota.fetch = fetch.unwrap_or(quota.fetch);
        });
        changed.await?;
    }
    Ok(())
}

fn invalid<T>(why: impl std::fmt::Display) -> Result<T, Failure> {
    Err(Failure::new(ResponseError::InvalidRequest, why))
}

fn entity(parts: &[EntityData]) -> Result<QuotaEntity, Failure> {
    let mut entity = QuotaEntity::default();
    for EntityData { entity_type, entity_name, .. } in parts {
        let whom = match entity_type.as_str() {
            USER => &mut entity.user,
            CLIENT_ID => &mut entity.client,
            other => {
                return invalid(format!("a quota is for a {USER} or a {CLIENT_ID}, not {other:?}"));
            }
        };
        *whom = match entity_name {
            None => Whom::Default,
            Some(name) if name.len() <= MAX_NAME => Whom::Named(name.to_string()),
            Some(_) => return invalid(format!("a name in a quota takes at most {MAX_NAME} bytes")),
        };
    }
    if parts.is_empty() { invalid("the quota names nobody") } else { Ok(entity) }
}

fn changes(entry: &EntryData) -> Result<Changes, Failure> {
    let mut changes = Changes::default();
    for op in &entry.ops {
        let key = op.key.as_str();
        let Some(place) = [PRODUCE_RATE, FETCH_RATE].iter().position(|it| *it == key) else {
            return invalid(format!("the quotas are {PRODUCE_RATE} and {FETCH_RATE}, not {key:?}"));
        };
        let is_rate = (1.0..=i64::MAX as f64).contains(&op.value) && op.value.fract() == 0.0;
        if !op.remove && !is_rate {
            return invalid(format!("{key} must be a whole number above 0"));
        }
        if changes[place].replace((!op.remove).then_some(op.value as u64)).is_some() {
            return invalid(format!("{key} comes twice"));
        }
    }
    Ok(changes)
}
