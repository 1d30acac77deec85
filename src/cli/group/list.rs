//! The groups of every instance.

use std::collections::BTreeMap;

use kafka_protocol::messages::ListGroupsRequest;
use serde::Serialize;

use crate::cli::kafka::{Kafka, KafkaError, check};
use crate::types::InstanceId;

#[derive(Serialize)]
pub struct Listed {
    pub group: String,
    pub state: String,
    pub protocol: String,
    pub protocol_type: String,
    pub coordinator: InstanceId,
}

/// In order of id.
pub fn list(kafka: &mut Kafka) -> Result<Vec<Listed>, KafkaError> {
    let mut groups = BTreeMap::new();
    for (coordinator, instance) in kafka.layout([])?.instances {
        let answer = kafka.ask(&instance.address, &ListGroupsRequest::default(), 4..=5)?;
        check(answer.error_code, "list the groups")?;
        for it in answer.groups {
            // Version 4 is from before there were two protocols.
            let protocol = if it.group_type.is_empty() { "classic" } else { &it.group_type };
            let listed = Listed {
                group: it.group_id.to_string(),
                state: it.group_state.to_string(),
                protocol: protocol.to_lowercase(),
                protocol_type: it.protocol_type.to_string(),
                coordinator,
            };
            groups.insert(it.group_id, listed);
        }
    }
    Ok(groups.into_values().collect())
}
