//! Admits a request that changes something, and words the JSON API's errors.
//!
//! The admin port has no authentication, so only a program on this machine may change anything. A
//! browser there acts for any page that it shows: it gives a cross-site POST away by `Origin`, and
//! a name that has been rebound to loopback by `Host`.

use std::net::{IpAddr, SocketAddr};

use axum::Json;
use axum::extract::{FromRequest, Request};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::de::DeserializeOwned;

/// The JSON body of a request that may change the site.
pub struct Order<T>(pub T);

/// It is sent as `{"error": "..."}`.
pub struct ApiError(pub StatusCode, pub String);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Order<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let peer: &SocketAddr = request.extensions().get().expect("each connection adds its peer");
        check(peer.ip(), request.headers())
            .map_err(|why| ApiError(StatusCode::FORBIDDEN, why.into()))?;
        match Json::from_request(request, state).await {
            Ok(Json(order)) => Ok(Self(order)),
            Err(rejection) => Err(ApiError(rejection.status(), rejection.body_text())),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(serde_json::json!({ "error": self.1 }))).into_response()
    }
}

fn check(peer: IpAddr, headers: &HeaderMap) -> Result<(), &'static str> {
    let host = headers.get(header::HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
    if !peer.to_canonical().is_loopback() {
        Err("the admin port takes changes only over loopback; run the command on an instance's \
             own machine, with --admin 127.0.0.1:PORT")
    } else if headers.contains_key(header::ORIGIN) {
        Err("the admin port takes no changes from a web page; send the request without Origin")
    } else if !host.is_some_and(|it| is_loopback(it.host())) {
        Err("the admin port takes changes only under a loopback name; use 127.0.0.1 or localhost")
    } else {
        Ok(())
    }
}

fn is_loopback(host: &str) -> bool {
    let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || ip.is_ok_and(|ip| ip.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(peer: &str, host: &str) -> bool {
        let headers = HeaderMap::from_iter([(header::HOST, host.parse().unwrap())]);
        check(peer.parse().unwrap(), &headers).is_ok()
    }

    #[test]
    fn both_the_peer_and_the_name_that_it_used_must_be_loopback() {
        assert!(admits("127.0.0.1", "127.0.0.1:9640"));
        assert!(admits("::ffff:127.0.0.1", "LocalHost"));
        assert!(admits("::1", "[::1]:9640"));
        assert!(!admits("192.0.2.1", "127.0.0.1:9640"));
        assert!(!admits("127.0.0.1", "localhost.example:9640"));
        assert!(!admits("127.0.0.1", "127.0.0.1.example"));
        assert!(!admits("127.0.0.1", ""));
    }
}
