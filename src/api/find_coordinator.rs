//! FindCoordinator: the owner of the partition that holds a group. From v4 it takes several keys.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};

use super::failure::{Failure, report};
use super::wire::text;
use super::{Context, Handler};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

impl Handler for FindCoordinatorRequest {
    async fn handle(self, context: &Context) -> FindCoordinatorResponse {
        let (address, here) = (context.advertised(), BrokerId(context.config.instance.id.0));
        let (host, port) = (text(&address.host), address.port.into());
        let locate = |key| {
            let found = Coordinator::default().with_key(key);
            let outcome = check(self.key_type, &found.key, context);
            let (code, message) = report(&outcome);
            match outcome {
                Ok(()) => found.with_node_id(here).with_host(host.clone()).with_port(port),
                Err(_) => found.with_node_id(BrokerId(-1)).with_port(-1),
            }
            .with_error_code(code)
            .with_error_message(message)
        };
        let response = FindCoordinatorResponse::default();
        if context.version >= 4 {
            return response
                .with_coordinators(self.coordinator_keys.into_iter().map(locate).collect());
        }
        let found = locate(self.key);
        response
            .with_error_code(found.error_code)
            .with_error_message(found.error_message)
            .with_node_id(found.node_id)
            .with_host(found.host)
            .with_port(found.port)
    }
}

/// Succeeds if this instance is the one to ask.
fn check(key_type: i8, key: &str, context: &Context) -> Result<(), Failure> {
    match key_type {
        GROUP if context.groups.owns(key) => Ok(()),
        GROUP => Err(ResponseError::CoordinatorNotAvailable.into()),
        // The producer goes on to InitProducerId, which tells it that there are no transactions.
        // COORDINATOR_NOT_AVAILABLE would have it retry in silence.
        TRANSACTION => Ok(()),
        _ => Err(Failure::new(ResponseError::InvalidRequest, "no such kind of coordinator")),
    }
}
