//! Turns one connection's frames into calls to handlers.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{ApiKey, RequestHeader};

use super::api_versions;
use super::context::{Caller, Context, Principal, Services};
use super::gate::Gate;
use super::table::{Row, Start, TABLE};
use crate::config::ListenerConfig;
use crate::net::{Session, Step};
use crate::protocol::decode;

pub struct ClientSession {
    caller: Arc<Caller>,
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
        local: SocketAddr,
        peer: SocketAddr,
    ) -> Self {
        let (principal, client_id) = (Principal::Anonymous, String::new());
        let host = services.metadata.image().host_of(peer.ip(), services.metadata.here());
        let caller = Arc::new(Caller {
            services,
            listener,
            local,
            peer,
            host,
            principal,
            client_id,
            routed: None,
            referrals: Arc::default(),
        });
        Self { caller, gate: None }
    }

    pub fn behind(self, gate: Option<Gate>) -> Self {
        Self { gate, ..self }
    }

    fn dispatch(&mut self, frame: Bytes) -> Result<Step, String> {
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
        self.caller.services.meters.requests[place].increment(1);
        let context = Context { caller: self.caller.clone(), version, correlation_id };
        let request = Arrival { row, context, frame, body };
        Ok(match &mut self.gate {
            Some(gate) => gate.admit(request, &header.unknown_tagged_fields),
            None => request.serve(),
        })
    }
}

impl Arrival {
    pub fn serve(self) -> Step {
        let start = self.row.start;
        self.start(start)
    }

    pub fn start(mut self, start: Start) -> Step {
        let (row, Context { caller, version, .. }) = (self.row, self.context.clone());
        start(&mut self.body, self.context).unwrap_or_else(|error| {
            let name = row.name();
            Step::Close(format!("a {name} v{version} request from {caller} is malformed: {error}"))
        })
    }

    /// As the client sent it, less its size.
    pub fn into_frame(self) -> Bytes {
        self.frame
    }
}

impl Session for ClientSession {
    fn may_overlap(&self, frame: &[u8]) -> bool {
        frame.starts_with(&(ApiKey::Produce as i16).to_be_bytes())
    }

    fn start(&mut self, frame: Bytes) -> Step {
        self.dispatch(frame).unwrap_or_else(Step::Close)
    }
}
