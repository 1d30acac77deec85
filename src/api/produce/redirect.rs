//! Names the owner beside each NOT_LEADER_OR_FOLLOWER in a Produce answer (KIP-951).

use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_response::NodeEndpoint;
use kafka_protocol::messages::{BrokerId, ProduceResponse};

use crate::api::context::Context;
use crate::api::wire::text;
use crate::net::Step;
use crate::types::{PartitionIndex, PartitionKey, TopicId};

const FIRST_VERSION: i16 = 10;

pub fn answer(context: &Context, mut response: ProduceResponse) -> Step {
    let ProduceResponse { responses, node_endpoints, .. } = &mut response;
    for topic in responses.iter_mut().filter(|_| context.version >= FIRST_VERSION) {
        let parts = topic.partition_responses.iter_mut();
        for part in parts.filter(|it| it.error_code == ResponseError::NotLeaderOrFollower.code()) {
            let named = context.partitions.topic(&topic.name).map(|hosted| hosted.topic.id);
            let (topic, index) =
                (named.unwrap_or(TopicId(topic.topic_id)), PartitionIndex(part.index));
            // Sent back here, a client would not ask whether this instance has been deposed.
            let to = context.redirection(PartitionKey { topic, index });
            let Some(to) = to.filter(|it| it.owner != context.metadata.here()) else { continue };
            part.current_leader.leader_id = BrokerId(to.owner.0);
            part.current_leader.leader_epoch = to.epoch.0;
            if node_endpoints.iter().all(|known| known.node_id != to.owner.0) {
                let endpoint = NodeEndpoint::default()
                    .with_node_id(BrokerId(to.owner.0))
                    .with_host(text(&to.address.host))
                    .with_port(to.address.port.into())
                    .with_rack(Some(text(&to.rack)));
                node_endpoints.push(endpoint);
            }
        }
    }
    context.answer(&response)
}
