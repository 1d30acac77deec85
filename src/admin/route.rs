//! `/api/v1/route/KEY`: where each router would send a key. It changes nothing.

use std::sync::{Arc, OnceLock};

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;

use super::order::ApiError;
use crate::router::explain::Explanation;

/// Empty until the instance has started.
pub type Routers = Arc<OnceLock<Arc<crate::router::Routers>>>;

pub fn routes(routers: Routers) -> axum::Router {
    axum::Router::new()
        .route("/api/v1/route/", get(explain))
        .route("/api/v1/route/{*key}", get(explain))
        .with_state(routers)
}

async fn explain(
    State(routers): State<Routers>,
    key: Option<Path<String>>,
) -> Result<Json<Vec<Explanation>>, ApiError> {
    let why = "this instance has not started its routers yet; see its log";
    let routers = routers.get().ok_or(ApiError(StatusCode::SERVICE_UNAVAILABLE, why.into()))?;
    let key = key.map(|Path(key)| key).unwrap_or_default();
    Ok(Json(routers.all().iter().map(|router| router.explain(&key)).collect()))
}
