//! ApiVersions: what the table serves.

use std::time::Instant;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};

use super::table::{Row, TABLE};
use super::{Context, Handler};

/// Kafka's tools and UIs read the release from the first, where level 27 is 4.1, and from the second
/// that groups can follow the consumer protocol. The third has producers follow KIP-890's second version.
pub const FEATURES: [(&str, i16); 3] =
    [("metadata.version", 27), ("group.version", 1), ("transaction.version", 2)];

impl Handler for ApiVersionsRequest {
    async fn handle(self, context: &Context) -> ApiVersionsResponse {
        let response = ApiVersionsResponse::default();
        let software = [&self.client_software_name, &self.client_software_version];
        if context.version >= 3 && !software.into_iter().all(|text| is_plain(text)) {
            return response.with_error_code(ResponseError::InvalidRequest.code());
        }
        context.caller.referrals.introduce(software[0], software[1], Instant::now());
        let mut requests: Vec<_> = TABLE.iter().map(advertise).collect();
        requests.sort_by_key(|request| request.api_key);
        let supported = FEATURES.map(|(name, level)| {
            let feature = SupportedFeatureKey::default().with_name(name.into());
            feature.with_min_version(level).with_max_version(level)
        });
        let finalized = FEATURES.map(|(name, level)| {
            let feature = FinalizedFeatureKey::default().with_name(name.into());
            feature.with_min_version_level(level).with_max_version_level(level)
        });
        response
            .with_api_keys(requests)
            .with_supported_features(supported.into())
            .with_finalized_features(finalized.into())
            .with_finalized_features_epoch(0)
    }
}

/// What a redirected client may use. Its requests are relayed as they are, and some clients take
/// the first broker's word for all the others.
pub fn shared_with(target: &ApiVersionsResponse) -> ApiVersionsResponse {
    let shared = TABLE.iter().map(advertise).filter_map(|own| {
        let theirs = target.api_keys.iter().find(|it| it.api_key == own.api_key)?;
        let min = own.min_version.max(theirs.min_version);
        let max = own.max_version.min(theirs.max_version);
        (min <= max).then(|| own.with_min_version(min).with_max_version(max))
    });
    let mut shared: Vec<_> = shared.collect();
    shared.sort_by_key(|request| request.api_key);
    target.clone().with_api_keys(shared)
}

/// Tells a client that is too new which versions to ask with (KIP-511).
pub fn unsupported() -> ApiVersionsResponse {
    let own = TABLE.iter().filter(|row| row.key == ApiKey::ApiVersions as i16);
    ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(own.map(advertise).collect())
}

fn advertise(row: &Row) -> ApiVersion {
    // librdkafka before 2.11.1 stops compressing unless it sees Produce v0, so Kafka 4 lists it too.
    let min = if row.key == ApiKey::Produce as i16 { 0 } else { row.versions.min };
    ApiVersion::default()
        .with_api_key(row.key)
        .with_min_version(min)
        .with_max_version(row.versions.max)
}

/// Letters and digits, with dots and dashes between them.
fn is_plain(text: &str) -> bool {
    let letter = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(letter)
        && text.ends_with(letter)
        && text.chars().all(|c| letter(c) || ".-".contains(c))
}
