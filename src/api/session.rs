//! Turns one connection's frames into calls to handlers.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{ApiKey, RequestHeader};

use super::api_versions;
use super::context::{Caller, Context, Principal, Services};
use super::table::TABLE;
use crate::config::ListenerConfig;
use crate::net::{Session, Step};
use crate::protocol::decode;

pub struct ClientSession(Arc<Caller>);

impl ClientSession {
    pub fn new(
        services: Arc<Services>,
        listener: Arc<ListenerConfig>,
        local: SocketAddr,
        peer: SocketAddr,
    ) -> Self {
        let (principal, client_id) = (Principal::Anonymous, String::new());
        let host = services.metadata.image().host_of(peer.ip(), services.metadata.here());
        Self(Arc::new(Caller {
            services,
            listener,
            local,
            peer,
            host,
            principal,
            client_id,
            routed: None,
            referrals: Arc::default(),
        }))
    }

    fn dispatch(&mut self, mut frame: Bytes) -> Result<Step, String> {
        let mut start = frame.get(..8).ok_or("a frame is too short for a request")?;
        let (key, version, correlation_id) = (start.get_i16(), start.get_i16(), start.get_i32());
        let place = TABLE.iter().position(|row| row.key == key);
        let place = place.ok_or_else(|| format!("requests with key {key} are not served"))?;
        let row = &TABLE[place];
        if !(row.versions.min..=row.versions.max).contains(&version) {
            if key != ApiKey::ApiVersions as i16 {
                return Err(format!("version {version} of {} is not served", row.name()));
            }
            let context = Context { caller: self.0.clone(), version: 0, correlation_id };
            return Ok(context.answer(&api_versions::unsupported()));
        }

        let header: RequestHeader =
            decode(&mut frame, (row.header_version)(version)).map_err(|error| {
                format!("the header of a {} request is malformed: {error}", row.name())
            })?;
        let client_id = header.client_id.as_deref().unwrap_or_default();
        if self.0.client_id != client_id {
            Arc::make_mut(&mut self.0).client_id = client_id.to_owned();
        }
        self.0.services.meters.requests[place].increment(1);
        let context = Context { caller: self.0.clone(), version, correlation_id };
        (row.start)(&mut frame, context).map_err(|error| {
            format!("a {} v{version} request from {} is malformed: {error}", row.name(), self.0)
        })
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
