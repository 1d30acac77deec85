//! FindCoordinator: the owner of the partition that holds a group or a transactional id.
//! From v4 it takes several keys.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};

use super::brokers::{Broker, Brokers};
use super::failure::{Failure, report};
use super::{Context, Handler};
use crate::types::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

impl Handler for FindCoordinatorRequest {
    async fn handle(self, context: &Context) -> FindCoordinatorResponse {
        if self.key_type == TRANSACTION {
            context.transactor.found().await;
        }
        let brokers = Brokers::of(context);
        let locate = |key| {
            let found = Coordinator::default().with_key(key);
            let outcome = find(self.key_type, &found.key, context, &brokers);
            let (code, message) = report(&outcome);
            match outcome {
                Ok(it) => found.with_node_id(it.id).with_host(it.host.clone()).with_port(it.port),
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

fn find<'a>(
    key_type: i8,
    key: &str,
    context: &Context,
    brokers: &'a Brokers,
) -> Result<&'a Broker, Failure> {
    let found = match key_type {
        GROUP => {
            let offsets = context.topic(OFFSETS_TOPIC)?;
            offsets.placement(context.groups.partition_of(key)).and_then(|it| brokers.owner(it))
        }
        TRANSACTION => context.topic(TRANSACTIONS_TOPIC).ok().and_then(|topic| {
            brokers.owner(topic.placement(context.transactor.partition_of(key)?)?)
        }),
        _ => {
            return Err(Failure::new(ResponseError::InvalidRequest, "no such kind of coordinator"));
        }
    };
    found.ok_or(ResponseError::CoordinatorNotAvailable.into())
}
