//! `/api/v1/instances`, `topics`, `groups` and `group`: the JSON behind the console.

use std::sync::{Arc, OnceLock};

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use serde::Serialize;

use super::access::Trust;
use super::inspect::group::GroupQuery;
use super::inspect::groups::GroupsQuery;
use super::inspect::records::RecordsQuery;
use super::inspect::topics::TopicsQuery;
use super::inspect::{InspectError, Inspector};
use super::order::{ApiError, once_joined};
use crate::types::blocking;

/// Empty until the instance has joined its site.
pub type Inspecting = Arc<OnceLock<Arc<Inspector>>>;

type Asked<T> = Result<Query<T>, QueryRejection>;
type Named = Result<Path<String>, PathRejection>;
type Sent = Result<Response, ApiError>;

pub fn routes(site: Inspecting) -> Router {
    let read_only = async || ApiError(StatusCode::METHOD_NOT_ALLOWED, "this takes only GET".into());
    Router::new()
        .route("/api/v1/instances", get(instances))
        .route("/api/v1/topics", get(topics))
        .route("/api/v1/topics/{name}", get(topic))
        .route("/api/v1/topics/{name}/records", get(records))
        .route("/api/v1/groups", get(groups))
        .route("/api/v1/group", get(group))
        .method_not_allowed_fallback(read_only)
        .with_state(site)
}

async fn instances(State(site): State<Inspecting>) -> Sent {
    send(once_joined(&site)?.instances().await).await
}

async fn topics(State(site): State<Inspecting>, query: Asked<TopicsQuery>) -> Sent {
    send(once_joined(&site)?.topics(query?.0).await?).await
}

async fn topic(State(site): State<Inspecting>, name: Named) -> Sent {
    send(once_joined(&site)?.topic(&name?.0).await?).await
}

/// No ACL applies here, and the read token lies in every Prometheus that scrapes the site.
async fn records(
    State(site): State<Inspecting>,
    Extension(trust): Extension<Trust>,
    name: Named,
    query: Asked<RecordsQuery>,
) -> Sent {
    if trust == Trust::ReadToken {
        return Err(ApiError(
            StatusCode::FORBIDDEN,
            "the read token shows no records; use admin.token".into(),
        ));
    }
    send(once_joined(&site)?.records(&name?.0, query?.0).await?).await
}

async fn groups(State(site): State<Inspecting>, query: Asked<GroupsQuery>) -> Sent {
    send(once_joined(&site)?.groups(query?.0).await?).await
}

async fn group(State(site): State<Inspecting>, query: Asked<GroupQuery>) -> Sent {
    send(once_joined(&site)?.group(query?.0).await?).await
}

/// Megabytes of JSON are not for a network thread to write. They hold clients' data, which a
/// browser must neither keep nor take for a page.
async fn send(answer: impl Serialize + Send + 'static) -> Sent {
    let headers =
        [(header::CACHE_CONTROL, "no-store"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok(blocking(move || (headers, Json(answer)).into_response()).await)
}

impl From<InspectError> for ApiError {
    fn from(error: InspectError) -> Self {
        let status = match error {
            InspectError::NoTopic(_) | InspectError::NoPartition(..) | InspectError::NoGroup => {
                StatusCode::NOT_FOUND
            }
            InspectError::Invalid(_) => StatusCode::BAD_REQUEST,
            InspectError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

impl From<PathRejection> for ApiError {
    fn from(rejection: PathRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}
