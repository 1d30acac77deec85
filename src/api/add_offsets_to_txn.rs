//! AddOffsetsToTxn: adds a group's partition of the offsets topic to a transaction.

use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::transactions::{author, code_for};
use super::{Context, Handler};
use crate::txn::Flow;
use crate::types::OFFSETS_TOPIC;

impl Handler for AddOffsetsToTxnRequest {
    async fn handle(self, context: &Context) -> AddOffsetsToTxnResponse {
        let (id, author) = (&self.transactional_id, author(self.producer_id, self.producer_epoch));
        let added = [(context.groups.partition(&self.group_id).key(), OFFSETS_TOPIC.into())];
        let outcome =
            context.transactor.run(id, |it, step| it.add(id, author, &added, Flow::Explicit, step));
        let code = outcome.await.err().map_or(0, |it| code_for(it, context.version >= 2));
        AddOffsetsToTxnResponse::default().with_error_code(code)
    }
}
