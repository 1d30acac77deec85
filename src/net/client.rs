//! The outbound Kafka client: one connection, one request at a time.
//!
//! The other side is trusted no more than a client is. After any error the connection is in an
//! unknown state, and must be dropped.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, RequestHeader, ResponseHeader,
};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request, StrBytes};
use tokio::time::{Instant, timeout};

use super::budget::Pace;
use super::login::log_in;
use super::outgoing::UNLEASED;
use super::spares::Large;
use super::{Budget, ClientSettings, Fault, Outgoing, Transport};
use crate::protocol::{DecodeError, decode};
use crate::types::Address;

/// The largest response. It has room for the largest request that Kafka accepts by default.
const MAX_RESPONSE: usize = 128 * 1024 * 1024;

/// How a TLS alert begins, which is what a TLS port answers to anything else.
const TLS_ALERT: usize = 0x1503;

/// Tagged fields for a request's header. A server skips those that it does not know (KIP-482).
pub type Tags = BTreeMap<i32, Bytes>;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("no connection within {0:?}")]
    ConnectTimeout(Duration),
    #[error("the first request was not written within {0:?}")]
    WriteTimeout(Duration),
    #[error("no answer for {0:?}")]
    Silent(Duration),
    #[error("the connection was closed")]
    Closed,
    #[error("the connection was closed at its first request, as a router does to refuse a client")]
    Dismissed,
    #[error("the connection was closed at once, as it is when a login is needed and not made")]
    Unwelcome,
    #[error("TLS has failed: {0}")]
    Tls(io::Error),
    #[error("that port needs TLS")]
    NeedsTls,
    #[error("cannot log in as {user:?}: {why}")]
    Login { user: String, why: String },
    #[error("its answer comes too slowly for the memory that it holds")]
    Stalled,
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error(
        "its answer claims {0} bytes, and the limit is {MAX_RESPONSE}, so it may be no Kafka port"
    )]
    Oversized(usize),
    #[error("its answer cannot be read: {0}")]
    Undecodable(#[from] DecodeError),
    #[error("the request does not fit version {version}, which is the server's: {why}")]
    Unencodable { version: i16, why: String },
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
    /// When to log in again.
    renewal: Option<Instant>,
}

impl Client {
    pub async fn connect(to: &Address, settings: &ClientSettings) -> Result<Self, ClientError> {
        // Every server answers version 0, so there is no second attempt to make (KIP-511).
        Ok(Self::greet(to, settings, 0, Tags::new()).await?.0)
    }

    /// Puts `tags` on the first request, and gives its answer too. It needs Kafka 2.4 or later.
    pub async fn connect_with(
        to: &Address,
        settings: &ClientSettings,
        tags: Tags,
    ) -> Result<(Self, ApiVersionsResponse), ClientError> {
        Self::greet(to, settings, 3, tags).await
    }

    async fn greet(
        to: &Address,
        settings: &ClientSettings,
        version: i16,
        tags: Tags,
    ) -> Result<(Self, ApiVersionsResponse), ClientError> {
        let limit = settings.connection_timeout;
        let transport = timeout(limit, settings.dial(to))
            .await
            .map_err(|_| ClientError::ConnectTimeout(limit))??;
        let mut client = Self {
            transport,
            settings: settings.clone(),
            served: HashMap::new(),
            correlation_id: 0,
            renewal: None,
        };
        let request = ApiVersionsRequest::default()
            .with_client_software_name(env!("CARGO_PKG_NAME").into())
            .with_client_software_version(env!("CARGO_PKG_VERSION").into());
        let table = match client.exchange(&request, version, tags, Duration::ZERO).await {
            Err(ClientError::Closed) => return Err(ClientError::Dismissed),
            Err(ClientError::Io(error)) if error.kind() == io::ErrorKind::ConnectionReset => {
                return Err(ClientError::Dismissed);
            }
            table => table?,
        };
        let rows = table.api_keys.iter();
        client.served = rows.map(|row| (row.api_key, row.min_version..=row.max_version)).collect();
        client.renewal = Some(Instant::now());
        client.keep_session().await?;
        Ok((client, table))
    }

    async fn keep_session(&mut self) -> Result<(), ClientError> {
        if let Some(login) = &self.settings.login
            && self.renewal.is_some_and(|renewal| renewal <= Instant::now())
        {
            let login = login.clone();
            self.renewal = log_in(self, &login).await?;
        }
        Ok(())
    }

    /// Sends `request` at the newest of `versions` that the server has. `wait` is how long the
    /// request itself allows the server to hold it.
    pub async fn call<R: Request>(
        &mut self,
        request: &R,
        versions: RangeInclusive<i16>,
        wait: Duration,
    ) -> Result<R::Response, ClientError> {
        self.keep_session().await?;
        // Only ApiVersions has been answered so far.
        let is_first = self.correlation_id == 1;
        match self.call_as_is(request, versions, wait).await {
            Err(ClientError::Closed) if is_first => Err(ClientError::Unwelcome),
            answer => answer,
        }
    }

    /// Likewise, whatever the state of the session.
    pub(super) async fn call_as_is<R: Request>(
        &mut self,
        request: &R,
        versions: RangeInclusive<i16>,
        wait: Duration,
    ) -> Result<R::Response, ClientError> {
        let version = self.newest::<R>(versions)?;
        self.exchange(request, version, Tags::new(), wait).await
    }

    /// Sends all of `requests` before it reads an answer, and gives `answered` each in turn.
    /// They must be few and small enough for the socket's buffer.
    pub async fn call_each<R: Request>(
        &mut self,
        requests: &[R],
        versions: RangeInclusive<i16>,
        mut answered: impl FnMut(R::Response),
    ) -> Result<(), ClientError> {
        self.keep_session().await?;
        let (version, patience) = (self.newest::<R>(versions)?, self.settings.idle_timeout);
        let (mut frames, mut id) = (Vec::new(), self.correlation_id);
        for request in requests {
            self.correlation_id = self.correlation_id.wrapping_add(1);
            frames.extend(self.frame(request, version, Tags::new())?);
        }
        self.write(&frames, patience).await?;
        for _ in requests {
            id = id.wrapping_add(1);
            answered(self.receive::<R>(id, version, patience).await?);
        }
        Ok(())
    }

    fn newest<R: Request>(&self, versions: RangeInclusive<i16>) -> Result<i16, ClientError> {
        let served = self.served.get(&R::KEY);
        let newest = served.and_then(|served| versions.clone().rfind(|v| served.contains(v)));
        let key = || ApiKey::try_from(R::KEY).expect("a request has a key");
        newest.ok_or_else(|| ClientError::Unsupported(key(), versions))
    }

    /// Sends another client's request as it came, and gives the answer likewise, ready to send.
    /// A large answer waits for its share of `budget` before it is read.
    pub async fn forward(
        &mut self,
        key: ApiKey,
        frame: Bytes,
        budget: &Budget,
    ) -> Result<Outgoing, ClientError> {
        self.keep_session().await?;
        let mut header = &frame[2..8];
        let (version, correlation_id) = (header.get_i16(), header.get_i32());
        if !self.served.get(&(key as i16)).is_some_and(|served| served.contains(&version)) {
            return Err(ClientError::Unsupported(key, version..=version));
        }
        let patience = self.settings.idle_timeout;
        self.write(&(frame.len() as u32).to_be_bytes(), patience).await?;
        self.write(&frame, patience).await?;
        // Waiting for a second share could leave every relay waiting for the others.
        drop(frame);

        let (length, since) = (self.read_length(patience).await?, Instant::now());
        let lease = if length > UNLEASED { Some(budget.lease(length).await) } else { None };
        let mut pace = Pace::start(lease.is_some(), since);
        let mut answer = Vec::with_capacity(4 + length).limit(4 + length);
        answer.put_u32(length as u32);
        while answer.has_remaining_mut() {
            let mut portion = (&mut answer).limit(self.settings.portion());
            let read = async {
                loop {
                    match pace.watch(budget, self.transport.read(&mut portion)).await {
                        Ok(None) => {}
                        Ok(Some(moved)) => return Ok(moved),
                        Err(Fault::Io(error)) => return Err(error.into()),
                        Err(_) => return Err(ClientError::Stalled),
                    }
                }
            };
            let moved = progress::<ClientError>(patience, read).await?;
            self.settings.pay(moved).await;
        }
        match answer.into_inner() {
            answer if answer[4..].starts_with(&correlation_id.to_be_bytes()) => {
                Ok(Outgoing::leased(answer, lease))
            }
            _ => Err(ClientError::OutOfOrder),
        }
    }

    async fn exchange<R: Request>(
        &mut self,
        request: &R,
        version: i16,
        tags: Tags,
        wait: Duration,
    ) -> Result<R::Response, ClientError> {
        let patience = self.settings.idle_timeout + wait;
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let frame = self.frame(request, version, tags)?;
        // What it serves is known from the first answer.
        match self.served.is_empty() {
            true => self.write_first(&frame).await?,
            false => self.write(&frame, patience).await?,
        }
        self.receive::<R>(self.correlation_id, version, patience).await
    }

    async fn receive<R: Request>(
        &mut self,
        correlation_id: i32,
        version: i16,
        patience: Duration,
    ) -> Result<R::Response, ClientError> {
        let (size, spares) = (self.read_length(patience).await?, self.settings.spares.clone());
        let mut answer = Large { bytes: spares.take(size), size, spares, _paid: () };
        self.fill((&mut answer.bytes).limit(size), patience).await?;
        let mut answer = Bytes::from_owner(answer);
        let header: ResponseHeader = decode(&mut answer, R::Response::header_version(version))?;
        if header.correlation_id != correlation_id {
            return Err(ClientError::OutOfOrder);
        }
        Ok(decode(&mut answer, version)?)
    }

    fn frame<R: Request>(
        &self,
        request: &R,
        version: i16,
        tags: Tags,
    ) -> Result<Vec<u8>, ClientError> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_unknown_tagged_fields(tags)
            .with_client_id(Some(StrBytes::from_string(self.settings.client_id.clone())));
        let mut frame = vec![0; 4];
        header
            .encode(&mut frame, R::header_version(version))
            .and_then(|()| request.encode(&mut frame, version))
            .map_err(|why| ClientError::Unencodable { version, why: why.to_string() })?;
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        Ok(frame)
    }

    async fn write_first(&mut self, frame: &[u8]) -> Result<(), ClientError> {
        let limit = self.settings.write_timeout;
        let written = timeout(limit, self.write_now(frame, Duration::MAX)).await;
        written.map_err(|_| ClientError::WriteTimeout(limit))??;
        self.settings.pay(frame.len()).await;
        Ok(())
    }

    async fn write(&mut self, bytes: &[u8], patience: Duration) -> Result<(), ClientError> {
        for portion in bytes.chunks(self.settings.portion()) {
            self.write_now(portion, patience).await?;
            self.settings.pay(portion.len()).await;
        }
        Ok(())
    }

    async fn write_now(&mut self, mut bytes: &[u8], patience: Duration) -> Result<(), ClientError> {
        while !bytes.is_empty() {
            let written = progress(patience, self.transport.write(&[], bytes, false)).await?;
            bytes.advance(written);
        }
        Ok(timeout(patience, self.transport.flush())
            .await
            .map_err(|_| ClientError::Silent(patience))??)
    }

    async fn read_length(&mut self, patience: Duration) -> Result<usize, ClientError> {
        let mut prefix = [0; 4];
        self.fill(&mut prefix[..], patience).await?;
        let length = u32::from_be_bytes(prefix) as usize;
        match length {
            ..=MAX_RESPONSE => Ok(length),
            _ if length >> 16 == TLS_ALERT => Err(ClientError::NeedsTls),
            _ => Err(ClientError::Oversized(length)),
        }
    }

    async fn fill(&mut self, mut room: impl BufMut, patience: Duration) -> Result<(), ClientError> {
        while room.has_remaining_mut() {
            let mut portion = (&mut room).limit(self.settings.portion());
            let moved = progress(patience, self.transport.read(&mut portion)).await?;
            self.settings.pay(moved).await;
        }
        Ok(())
    }
}

/// Waits for a read or a write to move at least one byte.
async fn progress<E>(
    patience: Duration,
    step: impl Future<Output = Result<usize, E>>,
) -> Result<usize, ClientError>
where
    ClientError: From<E>,
{
    match timeout(patience, step).await.map_err(|_| ClientError::Silent(patience))?? {
        0 => Err(ClientError::Closed),
        moved => Ok(moved),
    }
}
