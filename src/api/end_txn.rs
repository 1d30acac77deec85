//! EndTxn: commits or aborts. The answer follows the stored decision; its markers come after.

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::transactions::{author, code_for, flow, marker, wire_author};
use super::{Context, Handler};

impl Handler for EndTxnRequest {
    async fn handle(self, context: &Context) -> EndTxnResponse {
        let (id, author) = (&self.transactional_id, author(self.producer_id, self.producer_epoch));
        let (marker, flow) = (marker(self.committed), flow(context.version, 5));
        let outcome =
            context.transactor.run(id, |it, step| it.end(id, author, marker, flow, step)).await;
        let (id, epoch) = wire_author(outcome.ok());
        EndTxnResponse::default()
            .with_error_code(outcome.err().map_or(0, |it| code_for(it, context.version >= 2)))
            .with_producer_id(id)
            .with_producer_epoch(epoch)
    }
}
