//! InitProducerId, for idempotent producers.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse, ProducerId};

use super::{Context, Handler};

/// Counts up from a random 62-bit start. That needs no storage, and also keeps clear of the ids
/// that mirrors and failed-over producers bring from other sites.
pub struct ProducerIds(AtomicI64);

impl Default for ProducerIds {
    fn default() -> Self {
        let random = uuid::Uuid::new_v4().as_u64_pair().1;
        Self(AtomicI64::new((random & ((1 << 62) - 1)) as i64))
    }
}

impl Handler for InitProducerIdRequest {
    async fn handle(self, context: &Context) -> InitProducerIdResponse {
        let response = InitProducerIdResponse::default();
        // Transactions are not served, and an id is given back whole or not at all (KIP-360).
        if self.transactional_id.is_some()
            || (self.producer_id == -1) != (self.producer_epoch == -1)
        {
            return response
                .with_error_code(ResponseError::InvalidRequest.code())
                .with_producer_epoch(-1);
        }
        response.with_producer_id(ProducerId(context.producer_ids.0.fetch_add(1, Relaxed)))
    }
}
