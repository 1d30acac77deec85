//! Stands before everything else on a listener that has SASL: SaslHandshake, SaslAuthenticate, and
//! logging in again before a session ends (KIP-368).
//!
//! Until a connection has logged in, and while it does so again, nothing else of it is served but
//! a first ApiVersions. Any failure ends it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ApiKey, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::context::Caller;
use super::session::Arrival;
use super::wire::{abridged, text};
use super::{Context, Handler};
use crate::config::Mechanism;
use crate::net::Step;
use crate::security::sasl::bearer;
use crate::security::{Denial, Principal, Progress, Server};

/// It is shared with the step that is at work, before whose end no later request starts.
#[derive(Clone, Default)]
pub struct Login(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    exchange: Option<Exchange>,
    session: Option<Session>,
}

struct Exchange {
    mechanism: Mechanism,
    /// After SaslHandshake v0, messages come and go without a Kafka header.
    is_bare: bool,
    /// None once it has failed, and the client has yet to acknowledge that.
    server: Option<Server>,
}

struct Session {
    principal: Principal,
    mechanism: Mechanism,
    end: Option<Instant>,
}

enum Reply {
    Message { bytes: Vec<u8>, lifetime: Option<Duration> },
    Failure(String),
}

impl Login {
    pub fn principal(&self) -> Option<Principal> {
        self.0.lock().session.as_ref().map(|session| session.principal.clone())
    }

    /// Whether it has yet to log in, or is in the middle of doing so again.
    pub fn is_due(&self) -> bool {
        let state = self.0.lock();
        state.session.is_none() || state.exchange.is_some()
    }

    pub fn awaits_bare_message(&self) -> bool {
        self.0.lock().exchange.as_ref().is_some_and(|exchange| exchange.is_bare)
    }

    pub fn take_bare_message(&self, message: Bytes, caller: Arc<Caller>) -> Step {
        let this = self.clone();
        Step::Working(Box::pin(async move {
            match this.advance(&message, &caller).await {
                Reply::Message { bytes, .. } => {
                    Step::Answer([&(bytes.len() as u32).to_be_bytes()[..], &bytes].concat().into())
                }
                Reply::Failure(_) => Step::Dismiss,
            }
        }))
    }

    /// Breaks with the step for a request that is no affair of the handlers or a router.
    pub fn screen(&self, mut request: Arrival) -> ControlFlow<Step, Arrival> {
        let (state, key) = (self.0.lock(), request.row.api_key());
        let (is_exchanging, end) =
            (state.exchange.is_some(), state.session.as_ref().map(|it| it.end));
        drop(state);
        let refuse = |why| Step::Close(format!("{} sends {key:?} {why}", request.context.caller));
        ControlFlow::Break(match (key, end) {
            (ApiKey::SaslAuthenticate, _) if is_exchanging => match request.decode() {
                Ok(body) => self.authenticate(body, request.context),
                Err(malformed) => malformed,
            },
            _ if is_exchanging => refuse("in the middle of its login"),
            (ApiKey::SaslHandshake, None | Some(Some(_))) => match request.decode() {
                Ok(body) => self.shake_hands(&body, request.context),
                Err(malformed) => malformed,
            },
            (ApiKey::ApiVersions, None) => request.serve(),
            (_, None) => refuse("before it has logged in; this listener needs SASL"),
            (_, Some(Some(end))) if end <= Instant::now() => {
                count(&request.context.caller, "expired");
                tracing::info!("the session of {} has ended", request.context.caller);
                Step::Dismiss
            }
            (_, Some(_)) => return ControlFlow::Continue(request),
        })
    }

    fn shake_hands(&self, request: &SaslHandshakeRequest, context: Context) -> Step {
        let offered = &context.caller.listener.sasl;
        let response = SaslHandshakeResponse::default()
            .with_mechanisms(offered.iter().map(|it| it.name().into()).collect());
        let Some(&mechanism) = offered.iter().find(|it| it.name() == &*request.mechanism) else {
            let why = format!("{:?} is not offered", abridged(&request.mechanism));
            let response = response.with_error_code(ResponseError::UnsupportedSaslMechanism.code());
            return Step::Working(Box::pin(async move {
                fail(&context.caller, &why).await;
                context.answer(&response).and_close()
            }));
        };
        let (is_bare, server) = (context.version == 0, Some(Server::new(mechanism)));
        self.0.lock().exchange = Some(Exchange { mechanism, is_bare, server });
        context.answer(&response)
    }

    fn authenticate(&self, request: SaslAuthenticateRequest, context: Context) -> Step {
        let (this, response) = (self.clone(), SaslAuthenticateResponse::default());
        Step::Working(Box::pin(async move {
            match this.advance(&request.auth_bytes, &context.caller).await {
                Reply::Message { bytes, lifetime } => {
                    let millis = lifetime.map_or(0, |it| it.as_millis().max(1) as i64);
                    context.answer(
                        &response.with_auth_bytes(bytes.into()).with_session_lifetime_ms(millis),
                    )
                }
                Reply::Failure(why) => {
                    let response = response
                        .with_error_code(ResponseError::SaslAuthenticationFailed.code())
                        .with_error_message(Some(text(&format!("Authentication failed: {why}"))));
                    context.answer(&response).and_close()
                }
            }
        }))
    }

    async fn advance(&self, message: &[u8], caller: &Caller) -> Reply {
        let mut exchange = self.0.lock().exchange.take().expect("a handshake has begun one");
        let (services, mechanism) = (&caller.services, exchange.mechanism);
        let Some(server) = &mut exchange.server else {
            return Reply::Failure(bearer::REFUSAL.into());
        };
        let stored = |user: &str| services.metadata.image().users().get(user).cloned();
        let from = caller.peer.ip().to_canonical();
        let progress = services.realm.advance(server, message, from, stored).await;
        let who = server.user.as_ref().map(|user| format!(" as {user:?}")).unwrap_or_default();
        let why = match progress {
            Ok(Progress::Challenge(bytes)) => {
                self.0.lock().exchange = Some(exchange);
                return Reply::Message { bytes, lifetime: None };
            }
            Ok(Progress::Done { user, message, lifetime }) => {
                let most =
                    Some(services.config.security.session_lifetime).filter(|it| !it.is_zero());
                let lifetime = lifetime.into_iter().chain(most).min();
                let end = lifetime.map(|lifetime| Instant::now() + lifetime);
                if self.begin(Session { principal: Principal::user(&user), mechanism, end }) {
                    count(caller, "succeeded");
                    return Reply::Message { bytes: message, lifetime };
                }
                "a connection cannot change its user or mechanism".to_owned()
            }
            Err(Denial::Sasl(why)) => why.to_string(),
            Err(Denial::Token(why)) => {
                fail(caller, &format!("{mechanism}: {why}")).await;
                self.0.lock().exchange = Some(Exchange { server: None, ..exchange });
                return Reply::Message { bytes: bearer::REFUSAL.into(), lifetime: None };
            }
        };
        fail(caller, &format!("{mechanism}{who}: {why}")).await;
        Reply::Failure(why)
    }

    /// False if it does not continue the session before it.
    fn begin(&self, new: Session) -> bool {
        let session = &mut self.0.lock().session;
        let continues =
            |old: &Session| (&old.principal, old.mechanism) == (&new.principal, new.mechanism);
        let is_allowed = session.as_ref().is_none_or(continues);
        if is_allowed {
            *session = Some(new);
        }
        is_allowed
    }
}

/// The connection keeps its place meanwhile, even if the client has left.
async fn fail(caller: &Caller, why: &str) {
    if caller.services.shared.meters.failed_logins.is_one_of_few() {
        tracing::warn!("a login from {} has failed: {why}", caller.peer);
    }
    count(caller, "failed");
    sleep(caller.services.config.security.failure_delay).await;
}

fn count(caller: &Caller, outcome: &'static str) {
    let labels = [("listener", caller.listener.name.clone()), ("outcome", outcome.into())];
    metrics::counter!("sluicegate_logins_total", &labels).increment(1);
}

/// This and the next are reached only when no login is due.
impl Handler for SaslHandshakeRequest {
    async fn handle(self, _: &Context) -> SaslHandshakeResponse {
        SaslHandshakeResponse::default().with_error_code(ResponseError::IllegalSaslState.code())
    }
}

impl Handler for SaslAuthenticateRequest {
    async fn handle(self, _: &Context) -> SaslAuthenticateResponse {
        SaslAuthenticateResponse::default()
            .with_error_code(ResponseError::IllegalSaslState.code())
            .with_error_message(Some(text("this connection has no login to make")))
    }
}
