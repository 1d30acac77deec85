//! `/ready` and `/ready/events`: whether a publisher can expect its records to be taken. Anyone gets
//! the status, and only a caller that the guard would let pass gets the reasons.
//!
//! Both look at how things stand, again and again. They wait for no signal, so none can be lost.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::get;
use axum::{Json, Router};
use futures_util::{Stream, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::Access;
use super::connections::Visitor;
use super::order::ApiError;
use crate::flow::Flow;
use crate::types::check_topic_name;

const PERIOD: Duration = Duration::from_millis(50);
const MAX_WAIT: Duration = Duration::from_hours(1);

/// What readiness is read from.
#[derive(Default)]
pub struct Vitals {
    /// What `/health` says.
    pub is_serving: AtomicBool,
    /// Empty until the instance has joined its site.
    pub flow: OnceLock<Arc<Flow>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Readiness {
    pub ready: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Asked {
    /// Ask about this topic too.
    topic: Option<String>,
    /// Hold the answer until it is ready, for up to this long, such as `30s`. Not for events.
    wait: Option<String>,
}

struct Watcher {
    vitals: Arc<Vitals>,
    visitor: Arc<Visitor>,
    topic: Option<String>,
    wait: Option<Duration>,
    gets_reasons: bool,
}

type Shared = (Arc<Vitals>, Arc<Access>);

pub fn routes(shared: Shared) -> Router {
    Router::new()
        .route("/ready", get(answer))
        .route("/ready/events", get(events))
        .with_state(shared)
}

async fn answer(watcher: Watcher) -> (StatusCode, Json<Readiness>) {
    let deadline = Instant::now() + watcher.wait.unwrap_or_default();
    loop {
        match watcher.look() {
            now if now.ready => return (StatusCode::OK, Json(now)),
            now if deadline <= Instant::now() => {
                return (StatusCode::SERVICE_UNAVAILABLE, Json(now));
            }
            _ => watcher.visitor.watch(),
        }
        sleep(PERIOD).await;
    }
}

/// The first event says how things stand.
async fn events(
    watcher: Watcher,
) -> Result<Sse<impl Stream<Item = Result<Event, Infallible>>>, ApiError> {
    if watcher.wait.is_some() {
        return Err(invalid("events go on until the connection is closed, and take no `wait`"));
    }
    watcher.visitor.watch();
    let changes = stream::unfold((watcher, None), |(watcher, last)| async move {
        loop {
            let now = watcher.look();
            if last.as_ref() != Some(&now) {
                let event = Event::default().json_data(&now).expect("it has no map");
                return Some((Ok(event), (watcher, Some(now))));
            }
            sleep(PERIOD).await;
        }
    });
    Ok(Sse::new(changes).keep_alive(KeepAlive::default()))
}

fn invalid(why: impl ToString) -> ApiError {
    ApiError(StatusCode::BAD_REQUEST, why.to_string())
}

impl FromRequestParts<Shared> for Watcher {
    type Rejection = ApiError;

    async fn from_request_parts(
        parts: &mut Parts,
        (vitals, access): &Shared,
    ) -> Result<Self, ApiError> {
        let Query(Asked { topic, wait }) = Query::try_from_uri(&parts.uri)
            .map_err(|it: QueryRejection| invalid(it.body_text()))?;
        topic.as_deref().map_or(Ok(()), check_topic_name).map_err(invalid)?;
        let wait =
            wait.map(|text| humantime::parse_duration(&text).ok().filter(|it| *it <= MAX_WAIT));
        let wait = wait
            .map(|it| it.ok_or_else(|| invalid("`wait` takes a time of up to 1h, such as 30s")));
        let visitor =
            parts.extensions.get::<Arc<Visitor>>().expect("every request has one").clone();
        let gets_reasons = access.allows(&visitor, &Method::GET, &parts.headers).await;
        Ok(Self { vitals: vitals.clone(), visitor, topic, wait: wait.transpose()?, gets_reasons })
    }
}

impl Watcher {
    fn look(&self) -> Readiness {
        let reasons = self.vitals.reasons(self.topic.as_deref());
        Readiness {
            ready: reasons.is_empty(),
            reasons: if self.gets_reasons { reasons } else { Vec::new() },
        }
    }
}

impl Vitals {
    fn reasons(&self, topic: Option<&str>) -> Vec<String> {
        let Some(flow) = self.flow.get() else {
            return vec!["the instance is still recovering, or joining its site".into()];
        };
        let is_serving = self.is_serving.load(Ordering::Acquire);
        let own = (!is_serving).then(|| "the instance is starting or stopping".into());
        own.into_iter().chain(flow.reasons(topic)).collect()
    }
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
