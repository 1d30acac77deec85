//! `/ready`: whether a publisher can expect its records to be taken. Anyone gets the status, and
//! only a caller that the guard would let pass gets the reasons.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::Access;
use super::connections::Visitor;
use super::order::ApiError;
use crate::log::LogStore;
use crate::metadata::{Custody, Image, Metadata};
use crate::site::status::Concerns;
use crate::types::check_topic_name;

/// What readiness is read from.
#[derive(Default)]
pub struct Vitals {
    /// What `/health` says.
    pub is_serving: AtomicBool,
    /// Empty until the instance has joined its site.
    pub stores: OnceLock<(Arc<Metadata>, Arc<LogStore>)>,
}

pub async fn answer(
    State((vitals, access)): State<(Arc<Vitals>, Arc<Access>)>,
    Extension(visitor): Extension<Arc<Visitor>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<(StatusCode, Json<Value>), ApiError> {
    let reasons = vitals.reasons(topic_in(&uri)?);
    if reasons.is_empty() {
        return Ok((StatusCode::OK, Json(json!({ "ready": true }))));
    }
    let body = match access.allows(&visitor, &Method::GET, &headers).await {
        true => json!({ "ready": false, "reasons": reasons }),
        false => json!({ "ready": false }),
    };
    Ok((StatusCode::SERVICE_UNAVAILABLE, Json(body)))
}

/// No character of a topic's name needs escaping.
fn topic_in(uri: &Uri) -> Result<Option<&str>, ApiError> {
    let Some(query) = uri.query().filter(|it| !it.is_empty()) else { return Ok(None) };
    let topic = query.strip_prefix("topic=").filter(|name| check_topic_name(name).is_ok());
    let why = "the only query is ?topic=NAME, with a valid name";
    topic.map(Some).ok_or_else(|| ApiError(StatusCode::BAD_REQUEST, why.into()))
}

impl Vitals {
    fn reasons(&self, topic: Option<&str>) -> Vec<String> {
        let Some((metadata, logs)) = self.stores.get() else {
            return vec!["the instance is still recovering, or joining its site".into()];
        };
        let image = metadata.image();
        let own = [
            (!self.is_serving.load(Ordering::Acquire), "the instance is starting or stopping"),
            (image.out_of_touch, "the instance is out of touch with etcd"),
            (logs.was_just_full(), "the disk is full"),
        ];
        let own = own.into_iter().filter(|(holds, _)| *holds).map(|(_, why)| why.into());
        own.chain(topic.into_iter().flat_map(|name| topic_reasons(&image, name))).collect()
    }
}

fn topic_reasons(image: &Image, name: &str) -> Vec<String> {
    let Some(topic) = image.topic(name) else {
        return vec![format!("topic {name} does not exist")];
    };
    let Concerns { ownerless, below_min_in_sync, .. } = Concerns::default().with(topic);
    let all = topic.partitions.len();
    let reasons = [
        (topic.is_internal(), "is internal".into()),
        (topic.mirror().is_some(), "is a read-only mirror".into()),
        (matches!(topic.custody, Custody::Sealed(_)), "is written on another site now".into()),
        (ownerless > 0, format!("has no owner for {ownerless} of {all} partitions")),
        (
            below_min_in_sync > 0,
            format!("has too few in-sync replicas for {below_min_in_sync} of {all} partitions"),
        ),
    ];
    reasons
        .iter()
        .filter(|(holds, _)| *holds)
        .map(|(_, why)| format!("topic {name} {why}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instance_that_has_yet_to_recover_says_so() {
        let reasons = Vitals::default().reasons(Some("t"));
        assert_eq!(reasons, ["the instance is still recovering, or joining its site"]);
    }
}
