//! Hands each proven connection on the peer port to what it was made for.

use std::sync::Arc;

use tokio::net::TcpListener;

use crate::fanout::Fanouts;
use crate::net::{Channel, Credentials, Peer, Purpose, serve_peers};
use crate::replication::Replication;
use crate::txn::Transactor;
use crate::types::Seldom;

pub async fn serve(
    port: TcpListener,
    me: Arc<Credentials>,
    replication: Arc<Replication>,
    transactor: Arc<Transactor>,
    fanouts: Arc<Fanouts>,
) {
    let warning = Arc::new(Seldom::default());
    let answer = move |peer: Peer, mut channel: Channel| {
        let (replication, transactor) = (replication.clone(), transactor.clone());
        let (fanouts, warning) = (fanouts.clone(), warning.clone());
        async move {
            match channel.purpose().await {
                Ok(Purpose::Replication) => replication.supply(peer, channel).await,
                Ok(Purpose::Transactions) => transactor.serve(peer.id, channel).await,
                Ok(Purpose::Links) => fanouts.serve(peer.id, channel).await,
                Err(error) if !error.is_hang_up() && warning.is_due() => {
                    tracing::warn!("refused instance {} at the peer port: {error}", peer.id);
                }
                Err(_) => {}
            }
        }
    };
    serve_peers(port, me, answer).await;
}
