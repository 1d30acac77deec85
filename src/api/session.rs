//! Turns one connection's frames into calls to handlers.

use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{ApiKey, RequestHeader};
use kafka_protocol::protocol::Decodable;
use tokio::time::Instant;

use super::api_versions;
use super::context::{Caller, Context, Services};
use super::gate::Gate;
use super::login::Login;
use super::table::{Row, Start, TABLE};
use crate::config::ListenerConfig;
use crate::net::{Accepted, Dismissal, Session, Step};
use crate::protocol::{DecodeError, decode};
use crate::router::Introduction;
use crate::security::Principal;

pub struct ClientSession {
    caller: Arc<Caller>,
    /// Set if the listener has SASL.
    login: Option<Login>,
    /// Set if the listener has a router.
    gate: Option<Gate>,
}

/// A request whose header has been read.
pub struct Arrival {
    pub row: &'static Row,
    pub context: Context,
    frame: Bytes,
    body: Bytes,
}

impl ClientSession {
    pub fn new(
        services: Arc<Services>,
        listener: Arc<ListenerConfig>,
        Accepted { local, peer, sni_host, principal }: Accepted,
    ) -> Self {
        let login = (!listener.sasl.is_empty()).then(Login::default);
        // As in Kafka, a certificate names nobody where there is SASL.
        let principal = if login.is_some() { Principal::anonymous() } else { principal };
        let host = services.metadata.image().host_of(peer.ip(), services.metadata.here());
        let caller = Arc::new(Caller {
            services,
            listener,
            local,
            peer,
            host,
            principal,
            sni_host,
            client_id: String::new(),
            routed: None,
            referrals: Arc::default(),
            mute: Arc::default(),
            is_link: false,
        });
        Self { caller, login, gate: None }
    }

    pub fn behind(self, gate: Option<Gate>) -> Self {
        Self { gate, ..self }
    }

    fn dispatch(&mut self, frame: Bytes) -> Result<Step, String> {
        if let Some(login) = &self.login {
            if login.awaits_bare_message() {
                return Ok(login.take_bare_message(frame, self.caller.clone()));
            }
            if self.caller.principal.is_anonymous()
                && let Some(principal) = login.principal()
            {
                Arc::make_mut(&mut self.caller).principal = principal;
            }
        }
        let mut start = frame.get(..8).ok_or("a frame is too short for a request")?;
        let (key, version, correlation_id) = (start.get_i16(), start.get_i16(), start.get_i32());
        let place = TABLE.iter().position(|row| row.key == key);
        let place = place.ok_or_else(|| format!("requests with key {key} are not served"))?;
        let row = &TABLE[place];
        if !(row.versions.min..=row.versions.max).contains(&version) {
            if key != ApiKey::ApiVersions as i16 {
                return Err(format!("version {version} of {} is not served", row.name()));
            }
            let context = Context { caller: self.caller.clone(), version: 0, correlation_id };
            return Ok(context.answer(&api_versions::unsupported()));
        }

        let mut body = frame.clone();
        let header: RequestHeader =
            decode(&mut body, (row.header_version)(version)).map_err(|error| {
                format!("the header of a {} request is malformed: {error}", row.name())
            })?;
        let client_id = header.client_id.as_deref().unwrap_or_default();
        let routed = self.gate.as_ref().and_then(Gate::home);
        if self.caller.client_id != client_id || self.caller.routed != routed {
            let caller = Arc::make_mut(&mut self.caller);
            (caller.client_id, caller.routed) = (client_id.to_owned(), routed);
        }
        if let Ok(Some(Introduction::Link)) = Introduction::find(&header.unknown_tagged_fields) {
            Arc::make_mut(&mut self.caller).is_link = true;
        }
        let stopwatch = self.caller.services.shared.meters.arrive(place);
        let context = Context { caller: self.caller.clone(), version, correlation_id };
        let mut request = Arrival { row, context, frame, body };
        // A relay introduces itself in its first request, which comes before its login.
        if let Some(gate) = &mut self.gate {
            gate.note(&header.unknown_tagged_fields)?;
        }
        if let Some(login) = &self.login {
            match login.screen(request) {
                ControlFlow::Continue(passed) => request = passed,
                ControlFlow::Break(step) => return Ok(stopwatch.follow(step)),
            }
        }
        Ok(stopwatch.follow(match &mut self.gate {
            Some(gate) => gate.admit(request),
            None => request.serve(),
        }))
    }
}

impl Arrival {
    pub fn serve(self) -> Step {
        let start = self.row.start;
        self.start(start)
    }

    pub fn start(mut self, start: Start) -> Step {
        start(&mut self.body, self.context.clone()).unwrap_or_else(|error| self.malformed(&error))
    }

    /// Fails with the step that closes the connection.
    pub fn decode<R: Decodable>(&mut self) -> Result<R, Step> {
        decode(&mut self.body, self.context.version).map_err(|error| self.malformed(&error))
    }

    fn malformed(&self, error: &DecodeError) -> Step {
        let (name, Context { caller, version, .. }) = (self.row.name(), &self.context);
        Step::Close(format!("a {name} v{version} request from {caller} is malformed: {error}"))
    }

    /// As the client sent it, less its size.
    pub fn into_frame(self) -> Bytes {
        self.frame
    }
}

impl Session for ClientSession {
    fn is_stranger(&self) -> bool {
        self.login.as_ref().is_some_and(Login::is_due)
    }

    fn may_overlap(&self, frame: &[u8]) -> bool {
        frame.starts_with(&(ApiKey::Produce as i16).to_be_bytes())
    }

    fn start(&mut self, frame: Bytes) -> Step {
        self.dispatch(frame).unwrap_or_else(Step::Close)
    }

    fn muted_until(&self) -> Option<Instant> {
        self.caller.mute.until()
    }

    fn dismissal(&self) -> Option<Dismissal> {
        self.gate.as_ref()?.dismissal()
    }
}
