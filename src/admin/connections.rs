//! Serves HTTP within fixed limits, which `axum::serve` does not have.
//!
//! A connection carries one request and has a deadline. When too many are open an old one is
//! closed, so idle sockets cannot keep an orchestrator's probe out. Those that have passed the
//! guard have places of their own, so no stranger can have them closed. So have those that wait for
//! readiness, and they have no deadline.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsAcceptor;
use tower::Layer;

use crate::security::Source;
use crate::security::http::HttpError;
use crate::security::tls::Acceptor;

/// Of those that have passed the guard, and as many of the others.
const MAX_CONNECTIONS: usize = 64;
const MAX_HEADER_BYTES: usize = 16 * 1024;
const DEADLINE: Duration = Duration::from_secs(30);

/// Who has sent a request.
pub struct Visitor {
    pub peer: SocketAddr,
    kind: Mutex<Kind>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Stranger,
    Admitted,
    Watcher,
}

type Open = Vec<(Arc<Visitor>, JoinHandle<()>)>;

impl Visitor {
    pub fn admit(&self) {
        *self.kind.lock() = Kind::Admitted;
    }

    pub fn watch(&self) {
        *self.kind.lock() = Kind::Watcher;
    }

    async fn outstay(&self) {
        tokio::time::sleep(DEADLINE).await;
        if *self.kind.lock() == Kind::Watcher {
            std::future::pending().await
        }
    }
}

pub async fn accept(
    mut listener: TcpListener,
    tls: Option<Acceptor>,
    max_watchers: usize,
    routes: Router,
) {
    let mut open = Open::new();
    loop {
        // Axum's accept logs a failure, such as having no file descriptor, and tries again.
        let (socket, peer) = Listener::accept(&mut listener).await;
        open.retain(|(_, connection)| !connection.is_finished());
        trim(&mut open, Kind::Admitted, MAX_CONNECTIONS);
        trim(&mut open, Kind::Watcher, max_watchers);
        trim(&mut open, Kind::Stranger, MAX_CONNECTIONS - 1);
        let visitor = Arc::new(Visitor { peer, kind: Mutex::new(Kind::Stranger) });
        let answered = answer(socket, tls.clone(), visitor.clone(), routes.clone());
        let own = visitor.clone();
        let connection = tokio::spawn(async move {
            tokio::select! {
                () = own.outstay() => {}
                outcome = answered => if let Err(error) = outcome {
                    tracing::debug!(%error, "an admin connection failed");
                }
            }
        });
        open.push((visitor, connection));
    }
}

/// Leaves `most` of one kind. The oldest of the busiest source goes first.
fn trim(open: &mut Open, wanted: Kind, most: usize) {
    loop {
        let kind = open.iter().enumerate().filter(|(_, it)| *it.0.kind.lock() == wanted);
        let kind = Vec::from_iter(kind.map(|(place, it)| (place, Source::of(it.0.peer.ip()))));
        let crowd = |source| Reverse(kind.iter().filter(|it| it.1 == source).count());
        if kind.len() <= most {
            return;
        }
        let (place, _) = kind.iter().min_by_key(|it| crowd(it.1)).expect("there are too many");
        open.remove(*place).1.abort();
        metrics::counter!("sluicegate_admin_connections_evicted_total").increment(1);
    }
}

async fn answer(
    socket: TcpStream,
    tls: Option<Acceptor>,
    visitor: Arc<Visitor>,
    routes: Router,
) -> Result<(), HttpError> {
    let routes = TowerToHyperService::new(Extension(visitor).layer(routes));
    let mut http = http1::Builder::new();
    http.keep_alive(false).max_buf_size(MAX_HEADER_BYTES);
    match tls {
        Some(tls) => {
            let stream = TlsAcceptor::from(tls.get()).accept(socket).await?;
            http.serve_connection(TokioIo::new(stream), routes).await?;
        }
        None => http.serve_connection(TokioIo::new(socket), routes).await?,
    }
    Ok(())
}
