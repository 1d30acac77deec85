//! Accepts connections, up to its limits, sees them through TLS and their login, and says why any
//! is closed.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::Fault;
use super::budget::Budget;
use super::connection::{self, Dismissal, Session};
use super::door::Door;
use super::frames::Frames;
use super::transport::Transport;
use crate::config::ListenerConfig;
use crate::security::{Principal, Watched};
use crate::types::Seldom;

/// Accepting fails when no descriptor is left, and would fail again at once.
pub(super) const ACCEPT_PAUSE: Duration = Duration::from_millis(200);

/// How often a full listener looks for strangers to close.
const EVICTION_PERIOD: Duration = Duration::from_millis(50);

pub struct Listener {
    pub config: Arc<ListenerConfig>,
    /// The config's, or as many as there are descriptors for, which a reload may change.
    pub max_connections: Box<dyn Fn() -> usize + Send + Sync>,
    pub login_timeout: Duration,
    pub tls: Option<Watched<Arc<ServerConfig>>>,
    pub budget: Arc<Budget>,
}

/// What is known of a connection before its first request.
pub struct Accepted {
    pub local: SocketAddr,
    pub peer: SocketAddr,
    /// The host that its TLS handshake asked for, in lower case.
    pub sni_host: Option<String>,
    /// From its certificate, if the listener asks for one.
    pub principal: Principal,
}

/// One for each kind, so that strangers can neither flood the log nor hide a client's fault.
#[derive(Default)]
struct Warnings {
    full: Seldom,
    accepting: Seldom,
    crowded: Seldom,
    stranger: Seldom,
    client: Seldom,
}

/// None at once, if there is to be no dismissal.
async fn dismissed(dismissal: Option<Dismissal>) -> Option<()> {
    dismissal?.await;
    Some(())
}

impl Listener {
    /// Serves for ever.
    pub async fn serve<S: Session>(
        self,
        socket: TcpListener,
        new_session: impl Fn(Accepted) -> S + Send + Sync + 'static,
    ) {
        let (this, new_session) = (Arc::new(self), Arc::new(new_session));
        let ListenerConfig { name, max_connections_per_address, sasl, .. } = &*this.config;
        let open = metrics::gauge!("sluicegate_connections", "listener" => name.clone());
        let door = Door::new(*max_connections_per_address, this.tls.is_some() || !sasl.is_empty());
        let (mut connections, warnings) = (JoinSet::new(), Arc::new(Warnings::default()));
        let mut evictions = interval(EVICTION_PERIOD);
        evictions.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            open.set(connections.len() as f64);
            let is_full = connections.len() >= (this.max_connections)();
            if is_full && warnings.full.is_due() {
                let why = "listener.max_connections or `ulimit -n` allows no more";
                tracing::warn!("listener {name:?} has {} connections; {why}", connections.len());
            }
            let is_full = is_full || door.is_full_of_strangers();
            // At the limit, new connections wait in the kernel's backlog, as they do with Kafka.
            let accepted = tokio::select! {
                accepted = socket.accept(), if !is_full => accepted,
                Some(_) = connections.join_next() => continue,
                _ = evictions.tick(), if is_full => {
                    door.make_room();
                    continue;
                }
            };
            let (stream, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    if warnings.accepting.is_due() {
                        tracing::warn!("listener {name:?} cannot accept a connection: {error}");
                    }
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            let address = peer.ip().to_canonical();
            let (mut seat, evicted) = match door.enter(address) {
                Ok(entered) => entered,
                Err(why) => {
                    this.count_refusal("address");
                    if warnings.crowded.is_due() {
                        tracing::warn!("listener {name:?} refuses {address}: {why}");
                    }
                    continue;
                }
            };
            let (this, new_session, warnings) =
                (this.clone(), new_session.clone(), warnings.clone());
            connections.spawn(async move {
                // Boxed, since a handshake is large and a connection lasts far longer.
                let admitting = Box::pin(this.admit(stream, peer, &*new_session));
                let admitted = tokio::select! {
                    biased;
                    admitted = timeout(this.login_timeout, admitting) => admitted.ok(),
                    _ = evicted => None,
                };
                let (transport, frames, session) = match admitted.unwrap_or(Err(Fault::Late)) {
                    Ok(admitted) => admitted,
                    Err(fault) => return this.report(peer, &fault, &warnings.stranger),
                };
                seat.admit();
                let dismissal = session.dismissal();
                tokio::select! {
                    biased;
                    Some(()) = dismissed(dismissal) => {}
                    served = connection::run(transport, frames, session, &this.budget, this.login_timeout) => {
                        served.unwrap_or_else(|fault| this.report(peer, &fault, &warnings.client));
                    }
                }
            });
        }
    }

    async fn admit<S: Session>(
        &self,
        stream: TcpStream,
        peer: SocketAddr,
        new_session: impl Fn(Accepted) -> S,
    ) -> Result<(Transport, Frames, S), Fault> {
        let mut transport = Transport::new(stream)?;
        if let Some(tls) = &self.tls {
            transport = transport.accept_tls(tls.get()).await.map_err(Fault::from_handshake)?;
        }
        let unreadable =
            |error| Fault::Tls(format!("its certificate's subject is unreadable: {error}"));
        let principal = transport.certificate().map(Principal::of_certificate).transpose();
        let principal = principal.map_err(unreadable)?.unwrap_or_else(Principal::anonymous);
        let (local, sni_host) = (transport.local_addr()?, transport.sni_host().map(str::to_owned));
        let mut session = new_session(Accepted { local, peer, sni_host, principal });
        let mut frames = Frames::new(self.budget.clone(), self.config.max_request_size);
        connection::log_in(None, &mut transport, &mut frames, &mut session, &self.budget).await?;
        Ok((transport, frames, session))
    }

    fn report(&self, peer: SocketAddr, fault: &Fault, warning: &Seldom) {
        match fault {
            Fault::Io(_) | Fault::Dismissed | Fault::Rejected => return,
            Fault::Tls(_) => self.count_refusal("tls"),
            Fault::Late => self.count_refusal("late"),
            _ => metrics::counter!("sluicegate_connections_faulted_total").increment(1),
        }
        if warning.is_one_of_few() {
            tracing::warn!("closing connection from {peer}: {fault}");
        }
    }

    fn count_refusal(&self, reason: &'static str) {
        let labels = [("listener", self.config.name.clone()), ("reason", reason.into())];
        metrics::counter!("sluicegate_connections_refused_total", &labels).increment(1);
    }
}
