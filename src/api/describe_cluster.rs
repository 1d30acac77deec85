//! DescribeCluster (KIP-700).

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::brokers::Brokers;
use super::wire::{operations_if, text};
use super::{Context, Handler};
use crate::security::acl::Resource;

// The endpoint types of KIP-919.
const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

impl Handler for DescribeClusterRequest {
    async fn handle(self, context: &Context) -> DescribeClusterResponse {
        let response = DescribeClusterResponse::default();
        if self.endpoint_type != BROKERS {
            let error = match self.endpoint_type {
                CONTROLLERS => ResponseError::MismatchedEndpointType,
                _ => ResponseError::UnsupportedEndpointType,
            };
            let message = "this is a broker's endpoint, and there is no other kind";
            return response.with_error_code(error.code()).with_error_message(Some(message.into()));
        }
        let brokers = Brokers::of(context);
        let listed =
            brokers.iter().filter(|it| it.is_up || self.include_fenced_brokers).map(|it| {
                DescribeClusterBroker::default()
                    .with_broker_id(it.id)
                    .with_host(it.host.clone())
                    .with_port(it.port)
                    .with_rack(Some(it.rack.clone()))
                    .with_is_fenced(!it.is_up)
            });
        response
            .with_cluster_id(text(&context.metadata.image().cluster_id().0))
            .with_controller_id(brokers.controller)
            .with_brokers(listed.collect())
            .with_cluster_authorized_operations(operations_if(
                self.include_cluster_authorized_operations,
                Resource::Cluster,
            ))
    }
}
