//! Accepts connections on the peer port, and hands on those that prove themselves.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};

use super::{Channel, ChannelError, Credentials, Peer};
use crate::net::listener::ACCEPT_PAUSE;
use crate::types::Seldom;

/// The most connections that have yet to prove themselves.
pub(super) const MAX_UNPROVEN: usize = 128;

/// Serves for ever, with a task for each proven connection. Dropping the future ends them all.
pub async fn serve_peers<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    me: Arc<Credentials>,
    serve: impl Fn(Peer, Channel) -> F,
) {
    let (mut handshakes, mut proven) = (JoinSet::new(), JoinSet::new());
    // Oldest first.
    let mut unproven: Vec<(IpAddr, AbortHandle)> = Vec::new();
    let mut refusals = Refusals::default();
    loop {
        tokio::select! {
            biased;
            Some(_) = proven.join_next() => {}
            Some(ended) = handshakes.join_next() => match ended {
                Ok((_, Ok((peer, channel)))) => drop(proven.spawn(serve(peer, channel))),
                Ok((from, Err(error))) => refusals.failed(from, &error),
                // It made room for another.
                Err(_) => {}
            },
            accepted = listener.accept() => match accepted {
                Ok((socket, from)) => {
                    unproven.retain(|(_, handshake)| !handshake.is_finished());
                    if unproven.len() >= MAX_UNPROVEN {
                        let sources: Vec<_> = unproven.iter().map(|(source, _)| *source).collect();
                        let (source, handshake) = unproven.remove(first_to_go(&sources));
                        handshake.abort();
                        refusals.crowded_out(source);
                    }
                    let me = me.clone();
                    let handshake = async move { (from, Channel::accept(socket, &me).await) };
                    unproven.push((from.ip(), handshakes.spawn(handshake)));
                    // A flood must not push a handshake out before it has had a turn.
                    tokio::task::yield_now().await;
                }
                Err(error) => {
                    refusals.cannot_accept(&error);
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
}

/// The oldest connection of the address that has the most. Making newcomers wait instead would let
/// idle connections keep real instances out; this way a flood pushes out only its own.
fn first_to_go(sources: &[IpAddr]) -> usize {
    let mut counts = HashMap::<_, usize>::new();
    for source in sources {
        *counts.entry(source).or_default() += 1;
    }
    let most = counts.values().max();
    sources.iter().position(|source| counts.get(source) == most).expect("there is a connection")
}

/// Each kind of warning has its own limit, so that a port scanner cannot hide a wrong secret.
#[derive(Default)]
struct Refusals {
    failures: HashMap<Discriminant<ChannelError>, Seldom>,
    crowding: Seldom,
    accepting: Seldom,
}

impl Refusals {
    fn failed(&mut self, from: SocketAddr, error: &ChannelError) {
        // A probe that only tries the port, or a dialler that gave up.
        if error.is_hang_up() {
            return;
        }
        count();
        if self.failures.entry(discriminant(error)).or_default().is_due() {
            tracing::warn!("refused {from} at the peer port: {error}");
        }
    }

    fn crowded_out(&self, source: IpAddr) {
        count();
        if self.crowding.is_due() {
            let what = "connections to the peer port have yet to prove themselves";
            tracing::warn!("{MAX_UNPROVEN} {what}; closing the oldest from {source}");
        }
    }

    fn cannot_accept(&self, error: &std::io::Error) {
        if self.accepting.is_due() {
            tracing::warn!("the peer port cannot accept a connection: {error}");
        }
    }
}

fn count() {
    metrics::counter!("sluicegate_peer_connections_refused_total").increment(1);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_with_the_most_connections_loses_its_oldest() {
        let from =
            |hosts: &[u8]| Vec::from_iter(hosts.iter().map(|&n| IpAddr::from([127, 0, 0, n])));
        assert_eq!(first_to_go(&from(&[1, 2, 3, 2, 2, 3])), 1);
        assert_eq!(first_to_go(&from(&[3, 2, 1])), 0);
    }
}
