//! InitProducerId: an id for an idempotent producer, or the next epoch of a transactional id.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::transactions::{author, code_for, wire_author};
use super::{Context, Handler};
use crate::txn::TxnError;
use crate::types::{Author, ProducerId};

/// The ids of producers that are only idempotent.
pub struct ProducerIds(AtomicI64);

impl Default for ProducerIds {
    fn default() -> Self {
        Self(AtomicI64::new(ProducerId::random_start().0))
    }
}

impl Handler for InitProducerIdRequest {
    async fn handle(self, context: &Context) -> InitProducerIdResponse {
        let outcome = init(&self, context).await;
        let (id, epoch) = wire_author(outcome.ok());
        InitProducerIdResponse::default()
            .with_error_code(outcome.err().map_or(0, |it| code_for(it, context.version >= 4)))
            .with_producer_id(id)
            .with_producer_epoch(epoch)
    }
}

async fn init(request: &InitProducerIdRequest, context: &Context) -> Result<Author, TxnError> {
    // An id is given back whole or not at all (KIP-360).
    let was = match (request.producer_id.0, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(TxnError::InvalidId),
        _ => Some(author(request.producer_id, request.producer_epoch)),
    };
    let Some(id) = &request.transactional_id else {
        return Ok(Author {
            id: ProducerId(context.shared.producer_ids.0.fetch_add(1, Relaxed)),
            epoch: 0,
        });
    };
    let timeout = request.transaction_timeout_ms.try_into().ok().map(Duration::from_millis);
    context.transactor.run(id, |it, step| it.init(id, timeout, was, step)).await
}
