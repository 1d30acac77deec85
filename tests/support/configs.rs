//! Requests about groups' configs, features and quotas.

use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::*;

use super::text;

/// The type of resource.
pub const GROUP: i8 = 32;

pub const HEARTBEAT: &str = "consumer.heartbeat.interval.ms";
pub const SESSION: &str = "consumer.session.timeout.ms";

pub fn list_resources(kinds: &[i8]) -> ListConfigResourcesRequest {
    ListConfigResourcesRequest::default().with_resource_types(kinds.to_vec())
}

pub fn update_features(levels: &[(&str, i16)]) -> UpdateFeaturesRequest {
    let update = |&(name, level)| {
        FeatureUpdateKey::default().with_feature(text(name)).with_max_version_level(level)
    };
    UpdateFeaturesRequest::default().with_feature_updates(levels.iter().map(update).collect())
}

/// Each component is a type of entity, a type of match and a name.
pub fn describe_quotas(filter: &[(&str, i8, Option<&str>)]) -> DescribeClientQuotasRequest {
    let component = |&(kind, match_type, name): &(_, _, Option<_>)| {
        ComponentData::default()
            .with_entity_type(text(kind))
            .with_match_type(match_type)
            .with_match(name.map(text))
    };
    DescribeClientQuotasRequest::default().with_components(filter.iter().map(component).collect())
}

/// The entity is types with names, and a value of None removes its key.
pub fn alter_quota(
    entity: &[(&str, Option<&str>)],
    ops: &[(&str, Option<f64>)],
) -> AlterClientQuotasRequest {
    let entity = entity.iter().map(|(kind, name)| {
        EntityData::default().with_entity_type(text(kind)).with_entity_name(name.map(text))
    });
    let ops = ops.iter().map(|(key, value)| {
        OpData::default()
            .with_key(text(key))
            .with_value(value.unwrap_or(0.0))
            .with_remove(value.is_none())
    });
    AlterClientQuotasRequest::default().with_entries(vec![
        EntryData::default().with_entity(entity.collect()).with_ops(ops.collect()),
    ])
}
