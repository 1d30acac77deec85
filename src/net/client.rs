//! The outbound Kafka client: one connection, one request at a time.
//!
//! The other side is trusted no more than a client is. After any error the connection is in an
//! unknown state, and must be dropped.

use std::collections::HashMap;
use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request, StrBytes};
use tokio::time::timeout;

use super::Transport;
use crate::protocol::{DecodeError, decode};
use crate::types::Address;

/// The largest response. It has room for the largest request that Kafka accepts by default.
const MAX_RESPONSE: usize = 128 * 1024 * 1024;

#[derive(Clone, Debug)]
pub struct ClientSettings {
    pub client_id: String,
    pub connection_timeout: Duration,
    /// The longest silence from a server that owes an answer. A slow line is not silence.
    pub idle_timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("no connection within {0:?}")]
    ConnectTimeout(Duration),
    #[error("no answer for {0:?}")]
    Silent(Duration),
    #[error("the connection was closed")]
    Closed,
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("its answer claims {0} bytes, and the limit is {MAX_RESPONSE}; is it a Kafka port?")]
    Oversized(usize),
    #[error("its answer cannot be read: {0}")]
    Undecodable(#[from] DecodeError),
    #[error("it answered another request")]
    OutOfOrder,
    #[error("it serves no version of {0:?} in {1:?}")]
    Unsupported(ApiKey, RangeInclusive<i16>),
}

pub struct Client {
    transport: Transport,
    settings: ClientSettings,
    served: HashMap<i16, RangeInclusive<i16>>,
    correlation_id: i32,
}

impl Client {
    pub async fn connect(to: &Address, settings: &ClientSettings) -> Result<Self, ClientError> {
        let limit = settings.connection_timeout;
        let transport = timeout(limit, Transport::connect(to))
            .await
            .map_err(|_| ClientError::ConnectTimeout(limit))??;
        let mut client = Self {
            transport,
            settings: settings.clone(),
            served: HashMap::new(),
            correlation_id: 0,
        };
        // Every server answers version 0, so there is no second attempt to make (KIP-511).
        let table = client.exchange(&ApiVersionsRequest::default(), 0, Duration::ZERO).await?;
        let rows = table.api_keys.iter();
        client.served = rows.map(|row| (row.api_key, row.min_version..=row.max_version)).collect();
        Ok(client)
    }

    /// Sends `request` at the newest of `versions` that the server has. `wait` is how long the
    /// request itself allows the server to hold it.
    pub async fn call<R: Request>(
        &mut self,
        request: &R,
        versions: RangeInclusive<i16>,
        wait: Duration,
    ) -> Result<R::Response, ClientError> {
        let served = self.served.get(&R::KEY);
        match served.and_then(|served| versions.clone().rfind(|v| served.contains(v))) {
            Some(version) => self.exchange(request, version, wait).await,
            None => {
                let key = ApiKey::try_from(R::KEY).expect("a request has a key");
                Err(ClientError::Unsupported(key, versions))
            }
        }
    }

    async fn exchange<R: Request>(
        &mut self,
        request: &R,
        version: i16,
        wait: Duration,
    ) -> Result<R::Response, ClientError> {
        let patience = self.settings.idle_timeout + wait;
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let frame = self.frame(request, version);
        self.write(&frame, patience).await?;
        let length = self.read(4, patience).await?.get_u32() as usize;
        if length > MAX_RESPONSE {
            return Err(ClientError::Oversized(length));
        }
        let mut answer = self.read(length, patience).await?;
        let header: ResponseHeader = decode(&mut answer, R::Response::header_version(version))?;
        if header.correlation_id != self.correlation_id {
            return Err(ClientError::OutOfOrder);
        }
        Ok(decode(&mut answer, version)?)
    }

    fn frame<R: Request>(&self, request: &R, version: i16) -> Vec<u8> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(StrBytes::from_string(self.settings.client_id.clone())));
        let mut frame = vec![0; 4];
        header
            .encode(&mut frame, R::header_version(version))
            .and_then(|()| request.encode(&mut frame, version))
            .expect("a request fits every version that it is offered at");
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        frame
    }

    async fn write(&mut self, mut bytes: &[u8], patience: Duration) -> Result<(), ClientError> {
        while !bytes.is_empty() {
            let written = progress(patience, self.transport.write(&[], bytes, false)).await?;
            bytes.advance(written);
        }
        Ok(timeout(patience, self.transport.flush())
            .await
            .map_err(|_| ClientError::Silent(patience))??)
    }

    async fn read(&mut self, length: usize, patience: Duration) -> Result<Bytes, ClientError> {
        let mut bytes = Vec::with_capacity(length).limit(length);
        while bytes.has_remaining_mut() {
            progress(patience, self.transport.read(&mut bytes)).await?;
        }
        Ok(bytes.into_inner().into())
    }
}

/// Waits for a read or a write to move at least one byte.
async fn progress(
    patience: Duration,
    step: impl Future<Output = io::Result<usize>>,
) -> Result<usize, ClientError> {
    match timeout(patience, step).await.map_err(|_| ClientError::Silent(patience))?? {
        0 => Err(ClientError::Closed),
        moved => Ok(moved),
    }
}
