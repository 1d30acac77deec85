//! `/api/v1/doctor`: has the instance examine itself. It changes nothing.

use std::sync::{Arc, OnceLock};

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};

use super::order::{Answer, once_joined};
use crate::doctor::{Doctor, Finding};

/// Empty until the instance has joined its site.
pub type Examining = Arc<OnceLock<Doctor>>;

pub fn routes(doctor: Examining) -> Router {
    Router::new().route("/api/v1/doctor", get(examine)).with_state(doctor)
}

async fn examine(State(doctor): State<Examining>) -> Answer<Vec<Finding>> {
    Ok(Json(once_joined(&doctor)?.examine().await))
}
