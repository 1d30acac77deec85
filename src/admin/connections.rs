//! Serves HTTP within fixed limits, which `axum::serve` does not have.
//!
//! A connection carries one request and has a deadline. When too many are open the oldest is
//! closed, so idle sockets cannot keep an orchestrator's probe out.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use axum::serve::Listener;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tower::Layer;

use crate::security::http::HttpError;
use crate::security::tls::Acceptor;

const MAX_CONNECTIONS: usize = 64;
const MAX_HEADER_BYTES: usize = 16 * 1024;
const DEADLINE: Duration = Duration::from_secs(30);

pub async fn accept(mut listener: TcpListener, tls: Option<Acceptor>, routes: Router) {
    let mut open: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        // Axum's accept logs a failure, such as having no file descriptor, and tries again.
        let (socket, peer) = Listener::accept(&mut listener).await;
        open.retain(|connection| !connection.is_finished());
        if open.len() == MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
            metrics::counter!("sluicegate_admin_connections_evicted_total").increment(1);
        }
        let answered = answer(socket, tls.clone(), peer, routes.clone());
        open.push_back(tokio::spawn(async move {
            if let Ok(Err(error)) = tokio::time::timeout(DEADLINE, answered).await {
                tracing::debug!(%error, "an admin connection failed");
            }
        }));
    }
}

async fn answer(
    socket: TcpStream,
    tls: Option<Acceptor>,
    peer: SocketAddr,
    routes: Router,
) -> Result<(), HttpError> {
    let routes = TowerToHyperService::new(Extension(peer).layer(routes));
    let mut http = http1::Builder::new();
    http.keep_alive(false).max_buf_size(MAX_HEADER_BYTES);
    Ok(match tls {
        Some(tls) => {
            let stream = TlsAcceptor::from(tls.get()).accept(socket).await?;
            http.serve_connection(TokioIo::new(stream), routes).await?
        }
        None => http.serve_connection(TokioIo::new(socket), routes).await?,
    })
}
