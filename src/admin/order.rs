//! Reads the body of a request that changes something, and words the JSON API's errors.

use std::sync::OnceLock;

use axum::Json;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const MAX_BODY_BYTES: usize = 256 << 10;

pub type Answer<T> = Result<Json<T>, ApiError>;

/// The JSON body of a request that may change the site.
pub struct Order<T>(pub T);

pub struct ApiError(pub StatusCode, pub String);

/// The body of an answer whose status is 400 or more.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// The cause, and the cure if there is one.
    pub error: String,
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Order<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        match Json::from_request(request, state).await {
            Ok(Json(order)) => Ok(Self(order)),
            Err(rejection) => Err(ApiError(rejection.status(), rejection.body_text())),
        }
    }
}

pub async fn wrong_method() -> ApiError {
    let why = "status is read with GET, and a change is a POST of JSON";
    ApiError(StatusCode::METHOD_NOT_ALLOWED, why.into())
}

/// What is there only once the instance has joined its site.
pub fn once_joined<T>(it: &OnceLock<T>) -> Result<&T, ApiError> {
    let why = "this instance has not joined its site yet; see its log, or ask another with --admin";
    it.get().ok_or_else(|| ApiError(StatusCode::SERVICE_UNAVAILABLE, why.into()))
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(Failure { error: self.1 })).into_response()
    }
}
