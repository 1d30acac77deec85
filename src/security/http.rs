//! One HTTP request on a connection of its own, with or without TLS.

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::tls::Dialler;
use crate::types::Address;

pub type HttpError = Box<dyn std::error::Error + Send + Sync>;

/// Follows no redirect, and takes a body of at most `limit` bytes. The caller sets the deadline.
pub async fn exchange(
    to: &Address,
    tls: Option<&Dialler>,
    request: Request<Full<Bytes>>,
    limit: usize,
) -> Result<(StatusCode, Bytes), HttpError> {
    let socket = TcpStream::connect((to.host.as_str(), to.port)).await?;
    let Some(tls) = tls else { return over(socket, request, limit).await };
    let stream = TlsConnector::from(tls.config()).connect(tls.name_of(&to.host)?, socket).await?;
    over(stream, request, limit).await
}

async fn over(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
    limit: usize,
) -> Result<(StatusCode, Bytes), HttpError> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await?.into_parts();
    Ok((head.status, Limited::new(body, limit).collect().await?.to_bytes()))
}
