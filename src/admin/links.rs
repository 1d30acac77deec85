//! `/api/v1/links`: the JSON behind the `link` commands.

use std::sync::{Arc, OnceLock};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};

use super::order::{Answer, ApiError, MAX_BODY_BYTES, Order, once_joined, wrong_method};
use crate::fanout::Fanouts;
use crate::fanout::failover::promote::{PromoteOrder, Promoted};
use crate::fanout::failover::reset::{Reset, ResetOrder};
use crate::fanout::failover::reverse::{ReverseOrder, Reversed};
use crate::fanout::orders::{OrderError, PauseOrder};
use crate::fanout::status::Status;
use crate::fanout::verify::{Verified, VerifyOrder};
use crate::metadata::MetadataError;

/// Empty until the instance has joined its site.
pub type Linking = Arc<OnceLock<Arc<Fanouts>>>;

pub fn routes(site: Linking) -> Router {
    Router::new()
        .route("/api/v1/links", get(status))
        .route("/api/v1/links/pause", post(pause))
        .route("/api/v1/links/resume", post(resume))
        .route("/api/v1/links/verify", post(verify))
        .route("/api/v1/links/promote", post(promote))
        .route("/api/v1/links/reverse", post(reverse))
        .route("/api/v1/links/reset", post(reset))
        .method_not_allowed_fallback(wrong_method)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(site)
}

async fn status(State(site): State<Linking>) -> Answer<Status> {
    Ok(Json(once_joined(&site)?.status().await))
}

async fn pause(State(site): State<Linking>, Order(order): Order<PauseOrder>) -> Answer<Status> {
    Ok(Json(once_joined(&site)?.pause(order, true).await?))
}

async fn resume(State(site): State<Linking>, Order(order): Order<PauseOrder>) -> Answer<Status> {
    Ok(Json(once_joined(&site)?.pause(order, false).await?))
}

async fn verify(State(site): State<Linking>, Order(order): Order<VerifyOrder>) -> Answer<Verified> {
    Ok(Json(once_joined(&site)?.verify(order).await?))
}

async fn promote(
    State(site): State<Linking>,
    Order(order): Order<PromoteOrder>,
) -> Answer<Promoted> {
    Ok(Json(once_joined(&site)?.promote(order).await?))
}

async fn reverse(
    State(site): State<Linking>,
    Order(order): Order<ReverseOrder>,
) -> Answer<Reversed> {
    Ok(Json(once_joined(&site)?.reverse(order).await?))
}

async fn reset(State(site): State<Linking>, Order(order): Order<ResetOrder>) -> Answer<Reset> {
    Ok(Json(once_joined(&site)?.reset(order).await?))
}

impl From<OrderError> for ApiError {
    fn from(error: OrderError) -> Self {
        let status = match error {
            OrderError::Unknown(_) => StatusCode::NOT_FOUND,
            OrderError::Invalid(_) => StatusCode::BAD_REQUEST,
            OrderError::Refused(_) | OrderError::Metadata(MetadataError::Refused(_)) => {
                StatusCode::CONFLICT
            }
            OrderError::NoPrimary(_) => StatusCode::BAD_GATEWAY,
            OrderError::Metadata(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}
