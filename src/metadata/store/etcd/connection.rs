//! gRPC to one member of etcd: dialling, TLS, the user's token, and what etcd's errors mean.
//!
//! An error is `Unavailable` if waiting or another member may cure it, and `Store` if only an
//! operator can.

use std::error::Error;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;
use std::{io, iter};

use hyper::http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_stream::wrappers::ReceiverStream;
use tonic::client::Grpc;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;

use super::messages::{Authenticate, Call, CreateWatch, WATCH_PATH, Watch, WatchReply};
use crate::config::{EtcdUrl, SiteConfig};
use crate::metadata::MetadataError;
use crate::security::tls::Dialler;

/// The most that etcd sends. It bounds a page or a batch of events by count, and not by size.
const MAX_REPLY_BYTES: usize = i32::MAX as usize;

/// How long to wait for a TLS server's first bytes. A proxy may send none until it is spoken to.
const GREETING_WAIT: Duration = Duration::from_millis(200);

/// Where etcd is, and how to get in.
pub struct Members {
    pub urls: Vec<EtcdUrl>,
    tls: Option<Dialler>,
    user: Option<Authenticate>,
    /// Every member honours it, so a move to another need not wait for a password check.
    token: Mutex<Option<AsciiMetadataValue>>,
}

/// It never dials again, since the next server at that address may hold other data.
#[derive(Clone)]
pub struct Connection {
    members: Arc<Members>,
    /// Its place among the members.
    pub index: usize,
    grpc: Grpc<Channel>,
}

pub struct WatchStream {
    pub replies: Streaming<WatchReply>,
    /// A proxy ends the watch when the requests end.
    _requests: mpsc::Sender<Watch>,
}

impl Members {
    pub fn new(site: &SiteConfig) -> Result<Arc<Self>, MetadataError> {
        let tls =
            site.etcd_tls.as_ref().map(|tls| Dialler::start("site.etcd_tls", tls)).transpose();
        let tls = tls.map_err(|error| MetadataError::Store(format!("site.etcd_tls: {error}")))?;
        let user = site.etcd_user.clone().zip(site.etcd_password.as_ref());
        let user =
            user.map(|(user, secret)| Authenticate { user, password: secret.expose().into() });
        Ok(Arc::new(Self { urls: site.etcd.clone(), tls, user, token: Mutex::default() }))
    }

    pub fn after(&self, index: usize) -> usize {
        (index + 1) % self.urls.len()
    }

    /// Gives up on `work` if the member takes longer than `patience` over it.
    pub async fn within<T>(
        &self,
        index: usize,
        patience: Duration,
        work: impl Future<Output = Result<T, MetadataError>>,
    ) -> Result<T, MetadataError> {
        let url = &self.urls[index];
        let late = |_| MetadataError::Unavailable(format!("{url}: no answer in {patience:?}"));
        timeout(patience, work).await.map_err(late)?
    }

    pub async fn dial(self: &Arc<Self>, index: usize) -> Result<Connection, MetadataError> {
        let url = &self.urls[index];
        let channel = self.channel(url).await.map_err(|error| {
            match error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
                Some(cause) => MetadataError::Store(format!(
                    "TLS with etcd at {url} failed ({cause}); check site.etcd_tls"
                )),
                None => MetadataError::Unavailable(format!("{url}: {}", root_cause(&error))),
            }
        })?;
        let grpc = Grpc::new(channel).max_decoding_message_size(MAX_REPLY_BYTES);
        Ok(Connection { members: self.clone(), index, grpc })
    }

    async fn channel(&self, url: &EtcdUrl) -> io::Result<Channel> {
        let socket = TcpStream::connect((url.address.host.as_str(), url.address.port)).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = self.tls.as_ref().filter(|_| url.tls) else {
            return channel_over(socket, url).await;
        };
        let name = tls.name_of(&url.address.host).map_err(io::Error::other)?;
        let mut config = Arc::unwrap_or_clone(tls.config());
        config.alpn_protocols = vec![b"h2".to_vec()];
        let connector = TlsConnector::from(Arc::new(config));
        let mut stream = BufReader::new(connector.connect(name, socket).await?);
        // TLS 1.3 refuses a client's certificate after the handshake, and HTTP/2 would lose why.
        if let Ok(greeting) = timeout(GREETING_WAIT, stream.fill_buf()).await {
            greeting?;
        }
        channel_over(stream, url).await
    }
}

async fn channel_over(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    url: &EtcdUrl,
) -> io::Result<Channel> {
    let mut stream = Some(TokioIo::new(stream));
    let once = tower::service_fn(move |_| ready(stream.take().ok_or("the connection has closed")));
    let endpoint = Endpoint::from_shared(url.to_string()).map_err(io::Error::other)?;
    endpoint.connect_with_connector(once).await.map_err(io::Error::other)
}

impl Connection {
    pub fn url(&self) -> &EtcdUrl {
        &self.members.urls[self.index]
    }

    pub async fn call<C: Call>(&self, call: C) -> Result<C::Reply, MetadataError> {
        self.try_call(call).await.map_err(|status| self.explain(&status))
    }

    /// Repeats the call only if etcd refused its token, which it does before acting on it.
    pub async fn try_call<C: Call>(&self, call: C) -> Result<C::Reply, Status> {
        if self.members.user.is_some() {
            match self.send(self.signed(call.clone())).await {
                Err(status) if wants_token(&status) => self.sign_in().await?,
                reply => return reply,
            }
        }
        self.send(self.signed(call)).await
    }

    /// Gets a fresh token, if there is a user and etcd has authentication turned on.
    pub async fn sign_in(&self) -> Result<(), Status> {
        let Some(user) = &self.members.user else { return Ok(()) };
        let token = match self.send(needing_leader(user.clone())).await {
            Ok(reply) => Some(reply.token.parse().map_err(|_| Status::internal("a bad token"))?),
            Err(status) if status.message().ends_with("authentication is not enabled") => None,
            Err(status) => return Err(status),
        };
        *self.members.token.lock() = token;
        Ok(())
    }

    pub async fn watch(&self, create: CreateWatch) -> Result<WatchStream, Status> {
        // etcd sends no headers until it has a request, so that is queued first.
        let (requests, queued) = mpsc::channel(1);
        requests.try_send(Watch { create: Some(create) }).expect("the queue is empty and open");
        let request = self.signed(ReceiverStream::new(queued));
        let path = PathAndQuery::from_static(WATCH_PATH);
        let reply = self.ready().await?.streaming(request, path, ProstCodec::default()).await?;
        Ok(WatchStream { replies: reply.into_inner(), _requests: requests })
    }

    async fn send<C: Call>(&self, request: Request<C>) -> Result<C::Reply, Status> {
        let path = PathAndQuery::from_static(C::PATH);
        Ok(self.ready().await?.unary(request, path, ProstCodec::default()).await?.into_inner())
    }

    async fn ready(&self) -> Result<Grpc<Channel>, Status> {
        let mut grpc = self.grpc.clone();
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        Ok(grpc)
    }

    fn signed<T>(&self, message: T) -> Request<T> {
        let mut request = needing_leader(message);
        if let Some(token) = self.members.token.lock().clone() {
            request.metadata_mut().insert("token", token);
        }
        request
    }

    pub fn unavailable(&self, cause: &str) -> MetadataError {
        MetadataError::Unavailable(format!("{}: {cause}", self.url()))
    }

    pub fn explain(&self, status: &Status) -> MetadataError {
        let cause = status.source().map_or_else(|| status.message().to_owned(), root_cause);
        let cure = match status.code() {
            _ if cause.contains("authentication failed") => {
                "check site.etcd_user and site.etcd_password"
            }
            _ if wants_token(status) && self.members.user.is_some() => {
                return self.unavailable(&cause);
            }
            _ if wants_token(status) => "set site.etcd_user and site.etcd_password",
            _ if cause.ends_with("database space exceeded") => {
                let cure = "compact and defragment etcd, and disarm its alarm";
                return self.unavailable(&format!("{cause}; {cure}"));
            }
            Code::PermissionDenied => "let the user read and write below /sluicegate/<site.name>/",
            Code::InvalidArgument => {
                "etcd's --max-txn-ops and --max-request-bytes must not be below their defaults"
            }
            Code::Unimplemented => "site.etcd must name the client URLs of etcd 3.4 or later",
            _ => return self.unavailable(&cause),
        };
        MetadataError::Store(format!("etcd at {} refused a request ({cause}); {cure}", self.url()))
    }
}

/// Without this, a member that is cut off from the others keeps a request waiting.
fn needing_leader<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("hasleader", AsciiMetadataValue::from_static("true"));
    request
}

/// The token has expired, is older than a change to the users, or is missing. Only the first has
/// a code of its own.
fn wants_token(status: &Status) -> bool {
    let texts = ["invalid auth token", "auth store is old", "header is old", "user name is empty"];
    texts.iter().any(|text| status.message().ends_with(text))
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
