//! UpdateFeatures (KIP-584). Each feature has one level, so the only update that succeeds is one
//! to the level in force, such as a script makes after each release.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::update_features_response::UpdatableFeatureResult;
use kafka_protocol::messages::{UpdateFeaturesRequest, UpdateFeaturesResponse};

use super::api_versions::FEATURES;
use super::failure::{Failure, report};
use super::{Context, Handler};

/// An upgrade, a safe downgrade and an unsafe one.
const UPDATE_TYPES: [i8; 3] = [1, 2, 3];

impl Handler for UpdateFeaturesRequest {
    async fn handle(self, context: &Context) -> UpdateFeaturesResponse {
        let outcome = self.feature_updates.iter().try_for_each(check);
        let (code, message) = report(&outcome);
        let listed = self.feature_updates.into_iter().filter(|_| code == 0 && context.version < 2);
        let results = listed.map(|update| {
            UpdatableFeatureResult::default().with_feature(update.feature).with_error_message(None)
        });
        UpdateFeaturesResponse::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_results(results.collect())
    }
}

fn check(update: &FeatureUpdateKey) -> Result<(), Failure> {
    let name = update.feature.as_str();
    let level = FEATURES.iter().find(|(known, _)| *known == name).map_or(0, |(_, level)| *level);
    let why = match level {
        _ if !UPDATE_TYPES.contains(&update.upgrade_type) => "has an unknown type of update".into(),
        _ if update.max_version_level == level => return Ok(()),
        0 => "is not served".into(),
        _ => format!("is fixed at level {level}"),
    };
    Err(Failure::new(ResponseError::InvalidUpdateVersion, format!("the feature {name:?} {why}")))
}
