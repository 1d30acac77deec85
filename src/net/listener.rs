//! Accepts connections, up to a limit, and says why any is closed.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::Fault;
use super::budget::Budget;
use super::connection::{self, Session};
use super::transport::Transport;
use crate::types::Seldom;

/// Accepting fails when no descriptor is left, and would fail again at once.
pub(super) const ACCEPT_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_request_size: usize,
    pub max_connections: usize,
}

/// Serves for ever. `new_session` is given the local address and the peer's.
pub async fn serve<S: Session>(
    name: String,
    listener: TcpListener,
    limits: Limits,
    budget: Arc<Budget>,
    new_session: impl Fn(SocketAddr, SocketAddr) -> S,
) {
    let open = metrics::gauge!("sluicegate_connections", "listener" => name.clone());
    let mut connections = JoinSet::new();
    let warning = Seldom::default();
    loop {
        open.set(connections.len() as f64);
        if connections.len() >= limits.max_connections && warning.is_due() {
            let why = "listener.max_connections or `ulimit -n` allows no more";
            tracing::warn!("listener {name:?} has {} connections; {why}", connections.len());
        }
        // At the limit, new connections wait in the kernel's backlog, as they do with Kafka.
        let accepted = tokio::select! {
            accepted = listener.accept(), if connections.len() < limits.max_connections => accepted,
            Some(_) = connections.join_next() => continue,
        };
        let (stream, peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!("listener {name:?} cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        // These fail only if the peer has gone already.
        let Ok(transport) = Transport::new(stream) else { continue };
        let Ok(local) = transport.local_addr() else { continue };
        let session = new_session(local, peer);
        let served = connection::run(transport, session, budget.clone(), limits.max_request_size);
        connections.spawn(async move {
            if let Err(fault) = served.await
                && !matches!(fault, Fault::Io(_) | Fault::Dismissed)
            {
                tracing::warn!("closing connection from {peer}: {fault}");
                metrics::counter!("sluicegate_connections_faulted_total").increment(1);
            }
        });
    }
}
