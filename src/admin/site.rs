//! `/api/v1/site`: the JSON behind the `site` commands.

use std::sync::{Arc, OnceLock};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};

use super::order::{Answer, ApiError, MAX_BODY_BYTES, Order, once_joined, wrong_method};
use crate::site::operations::{
    DrainOrder, OperationError, Operations, RebalanceOrder, Rebalanced, RemoveOrder, Removed,
};
use crate::site::status::Status;

/// Empty until the instance has joined its site.
pub type Joined = Arc<OnceLock<Operations>>;

pub fn routes(site: Joined) -> Router {
    Router::new()
        .route("/api/v1/site", get(status))
        .route("/api/v1/site/drain", post(drain))
        .route("/api/v1/site/rebalance", post(rebalance))
        .route("/api/v1/site/remove", post(remove))
        .method_not_allowed_fallback(wrong_method)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(site)
}

async fn status(State(site): State<Joined>) -> Answer<Status> {
    Ok(Json(once_joined(&site)?.status().await))
}

async fn drain(State(site): State<Joined>, Order(order): Order<DrainOrder>) -> Answer<Status> {
    Ok(Json(once_joined(&site)?.drain(order).await?))
}

async fn rebalance(
    State(site): State<Joined>,
    Order(order): Order<RebalanceOrder>,
) -> Answer<Rebalanced> {
    Ok(Json(once_joined(&site)?.rebalance(order).await?))
}

async fn remove(State(site): State<Joined>, Order(order): Order<RemoveOrder>) -> Answer<Removed> {
    Ok(Json(once_joined(&site)?.remove(order).await?))
}

impl From<OperationError> for ApiError {
    fn from(error: OperationError) -> Self {
        let status = match error {
            OperationError::NoTopic(_) | OperationError::NoInstance(_) => StatusCode::NOT_FOUND,
            OperationError::Overtaken | OperationError::Refused(_) => StatusCode::CONFLICT,
            OperationError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}
