//! Decides who may ask the admin port for what. Only `/health`, the status of `/ready` and the
//! console's own files lie outside it.
//!
//! On loopback there need be no token, and a browser on the machine acts for any page that it
//! shows. It gives a cross-site request away by `Origin`, and a name that has been rebound to
//! loopback by `Host`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::time::{Instant, sleep_until};

use super::connections::Visitor;
use super::order::ApiError;
use crate::config::{Config, Secret};
use crate::security::{Lanes, same_secret};
use crate::types::{Address, Seldom};

pub struct Access {
    token: Option<Secret>,
    read_token: Option<Secret>,
    on_loopback: bool,
    failure_delay: Duration,
    /// When each lane's next token may be looked at.
    turns: Lanes<Option<Instant>>,
    warning: Seldom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum Refusal {
    #[error("the admin port answers only under a loopback name; use 127.0.0.1 or localhost")]
    Host,
    #[error("the admin port answers no page from elsewhere; send the request without Origin")]
    Origin,
    #[error("the admin port needs its token, as `Authorization: Bearer TOKEN`")]
    NoToken,
    #[error("the token is wrong")]
    WrongToken,
    #[error("the read token allows no change; use admin.token")]
    ReadOnly,
}

/// How far a request that has passed the guard is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    Full,
    ReadToken,
}

impl Access {
    pub fn new(config: &Config, bound: SocketAddr) -> Self {
        Self {
            token: config.admin.token.clone(),
            read_token: config.admin.read_token.clone(),
            on_loopback: bound.ip().to_canonical().is_loopback(),
            failure_delay: config.security.failure_delay,
            turns: Lanes::default(),
            warning: Seldom::default(),
        }
    }

    /// Whether the guard would let this request pass.
    pub(super) async fn allows(
        &self,
        visitor: &Visitor,
        method: &Method,
        headers: &HeaderMap,
    ) -> bool {
        self.check_in_turn(visitor, method, headers).await.is_ok()
    }

    /// After a wrong token, the next from there waits, right or wrong. Delaying only the answer
    /// would not slow one who guesses on many connections, or takes silence for a no.
    async fn check_in_turn(
        &self,
        visitor: &Visitor,
        method: &Method,
        headers: &HeaderMap,
    ) -> Result<Trust, Refusal> {
        if bearer(headers).is_none() {
            return self.check(method, headers);
        }
        let mut turn = self.turns.enter(visitor.peer.ip()).await;
        if let Some(due) = *turn {
            sleep_until(due).await;
        }
        let verdict = self.check(method, headers);
        *turn = (verdict == Err(Refusal::WrongToken)).then(|| Instant::now() + self.failure_delay);
        verdict
    }

    fn check(&self, method: &Method, headers: &HeaderMap) -> Result<Trust, Refusal> {
        if self.on_loopback {
            check_browser(headers)?;
            if self.token.is_none() {
                return Ok(Trust::Full);
            }
        }
        let given = bearer(headers).ok_or(Refusal::NoToken)?.as_bytes();
        let [writes, reads] = [&self.token, &self.read_token].map(|token| {
            token.as_ref().is_some_and(|it| same_secret(it.expose().as_bytes(), given))
        });
        match (writes, reads) {
            (false, false) => Err(Refusal::WrongToken),
            (false, true) if !matches!(*method, Method::GET | Method::HEAD) => {
                Err(Refusal::ReadOnly)
            }
            (false, true) => Ok(Trust::ReadToken),
            (true, _) => Ok(Trust::Full),
        }
    }
}

pub async fn guard(
    State(access): State<Arc<Access>>,
    Extension(visitor): Extension<Arc<Visitor>>,
    mut request: Request,
    next: Next,
) -> Response {
    let refusal = match access.check_in_turn(&visitor, request.method(), request.headers()).await {
        Ok(trust) => {
            visitor.admit();
            request.extensions_mut().insert(trust);
            return next.run(request).await;
        }
        Err(refusal) => refusal,
    };
    metrics::counter!("sluicegate_admin_requests_refused_total").increment(1);
    if access.warning.is_due() {
        tracing::warn!("refusing an admin request from {}: {refusal}", visitor.peer);
    }
    let error = |status| ApiError(status, refusal.to_string());
    match refusal {
        Refusal::NoToken | Refusal::WrongToken => {
            ([(header::WWW_AUTHENTICATE, "Bearer")], error(StatusCode::UNAUTHORIZED))
                .into_response()
        }
        _ => error(StatusCode::FORBIDDEN).into_response(),
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("Bearer").then(|| token.trim())
}

/// A page on another port of this machine is foreign too.
fn check_browser(headers: &HeaderMap) -> Result<(), Refusal> {
    let host = headers.get(header::HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
    let host = host.filter(|it| is_loopback(it.host())).ok_or(Refusal::Host)?;
    let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, from)| host == from);
    match headers.get(header::ORIGIN) {
        Some(origin) if !origin.to_str().is_ok_and(is_own) => Err(Refusal::Origin),
        _ => Ok(()),
    }
}

fn is_loopback(host: &str) -> bool {
    Address { host: host.trim_matches(['[', ']']).to_owned(), port: 0 }.is_loopback()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_on_loopback_must_the_name_be_a_loopback_one() {
        let config = Config::parse("admin.token = 't'").unwrap();
        let verdict = |bound: &str, host: &str| {
            let headers = [(header::HOST, host), (header::AUTHORIZATION, "Bearer t")];
            let headers =
                headers.into_iter().map(|(name, it)| (name, it.parse().unwrap())).collect();
            Access::new(&config, bound.parse().unwrap()).check(&Method::POST, &headers)
        };
        for host in ["127.0.0.1:9640", "LocalHost", "[::1]:9640"] {
            assert_eq!(verdict("127.0.0.1:1", host), Ok(Trust::Full));
        }
        for host in ["localhost.example:9640", "127.0.0.1.example", ""] {
            assert_eq!(verdict("[::ffff:127.0.0.1]:1", host), Err(Refusal::Host));
            assert_eq!(verdict("0.0.0.0:1", host), Ok(Trust::Full));
        }
    }
}
