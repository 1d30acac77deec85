//! ListTransactions: the ids that this instance coordinates, by state, producer, age (KIP-994) and
//! pattern (KIP-1152).

use std::collections::{BTreeSet, HashSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_transactions_response::TransactionState;
use kafka_protocol::messages::{
    ListTransactionsRequest, ListTransactionsResponse, ProducerId, TransactionalId,
};

use super::transactions::phase_name;
use super::wire::text;
use super::{Context, Handler};
use crate::group::compile_pattern;
use crate::txn::{Entry, Phase};
use crate::types::{Timestamp, blocking};

/// States that Kafka knows by name, and never shows.
const PASSING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

impl Handler for ListTransactionsRequest {
    async fn handle(self, context: &Context) -> ListTransactionsResponse {
        let response = ListTransactionsResponse::default();
        let is_known = |name: &str| {
            Phase::ALL.map(phase_name).contains(&name) || PASSING_STATES.contains(&name)
        };
        let unknown: BTreeSet<_> = self.state_filters.iter().filter(|it| !is_known(it)).collect();
        match list(&self, context).await {
            Ok(states) => response
                .with_transaction_states(states)
                .with_unknown_state_filters(unknown.into_iter().cloned().collect()),
            Err(error) => response.with_error_code(error.code()),
        }
    }
}

async fn list(
    request: &ListTransactionsRequest,
    context: &Context,
) -> Result<Vec<TransactionState>, ResponseError> {
    let states: HashSet<_> = request.state_filters.iter().map(|name| name.as_str()).collect();
    let producers: HashSet<_> = request.producer_id_filters.iter().map(|id| id.0).collect();
    let (now, older_than) = (Timestamp::now(), request.duration_filter);
    let passes = |entry: &Entry| {
        (states.is_empty() || states.contains(phase_name(entry.phase)))
            && (producers.is_empty() || producers.contains(&entry.author.id.0))
            && (older_than < 0 || now.0 - entry.started_at.0 > older_than)
    };
    let mut listed = Vec::new();
    if let Some(coordinator) = context.transactor.coordinator() {
        let shards = coordinator.read_all(|machine| {
            let wanted = machine.list().filter(|(_, entry)| passes(entry));
            wanted.map(|(id, entry)| state(id, entry)).collect::<Vec<_>>()
        });
        listed.extend(shards.await?.into_iter().flatten());
    }
    let pattern = request.transactional_id_pattern.clone();
    let Some(pattern) = pattern.filter(|it| !it.is_empty()) else { return Ok(listed) };
    blocking(move || {
        let regex =
            compile_pattern(&pattern).map_err(|_| ResponseError::InvalidRegularExpression)?;
        listed.retain(|it| regex.is_match(it.transactional_id.as_bytes()));
        Ok(listed)
    })
    .await
}

fn state(id: &str, entry: &Entry) -> TransactionState {
    TransactionState::default()
        .with_transactional_id(TransactionalId(text(id)))
        .with_producer_id(ProducerId(entry.author.id.0))
        .with_transaction_state(phase_name(entry.phase).into())
}
