//! `/api/v1/forwards`: the JSON behind the `forward` commands.

use std::sync::{Arc, OnceLock};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};

use super::order::{Answer, ApiError, MAX_BODY_BYTES, Order, once_joined, wrong_method};
use crate::fanout::orders::PauseOrder;
use crate::forward::Forwards;
use crate::forward::orders::{ForwardError, Skip, Skipped};
use crate::forward::status::Status;

/// Empty until the instance has joined its site.
pub type Forwarding = Arc<OnceLock<Arc<Forwards>>>;

pub fn routes(site: Forwarding) -> Router {
    Router::new()
        .route("/api/v1/forwards", get(status))
        .route("/api/v1/forwards/pause", post(pause))
        .route("/api/v1/forwards/resume", post(resume))
        .route("/api/v1/forwards/skip", post(skip))
        .method_not_allowed_fallback(wrong_method)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(site)
}

async fn status(State(site): State<Forwarding>) -> Answer<Status> {
    Ok(Json(once_joined(&site)?.status().await))
}

async fn pause(State(site): State<Forwarding>, Order(order): Order<PauseOrder>) -> Answer<Status> {
    Ok(Json(once_joined(&site)?.pause(order.name.as_deref(), true).await?))
}

async fn resume(State(site): State<Forwarding>, Order(order): Order<PauseOrder>) -> Answer<Status> {
    Ok(Json(once_joined(&site)?.pause(order.name.as_deref(), false).await?))
}

async fn skip(State(site): State<Forwarding>, Order(order): Order<Skip>) -> Answer<Vec<Skipped>> {
    Ok(Json(once_joined(&site)?.skip(order).await?))
}

impl From<ForwardError> for ApiError {
    fn from(error: ForwardError) -> Self {
        let status = match error {
            ForwardError::Unknown(_) => StatusCode::NOT_FOUND,
            ForwardError::NotStopped => StatusCode::CONFLICT,
            ForwardError::Metadata(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}
