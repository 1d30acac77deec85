//! Hands each proven connection on the peer port to what it was made for.

use std::sync::Arc;

use tokio::net::TcpListener;

use crate::net::{Channel, Credentials, Peer, Purpose, serve_peers};
use crate::replication::Replication;
use crate::txn::Transactor;

pub async fn serve(
    port: TcpListener,
    me: Arc<Credentials>,
    replication: Arc<Replication>,
    transactor: Arc<Transactor>,
) {
    let answer = move |peer: Peer, mut channel: Channel| {
        let (replication, transactor) = (replication.clone(), transactor.clone());
        async move {
            match channel.purpose().await {
                Some(Purpose::Replication) => replication.supply(peer, channel).await,
                Some(Purpose::Transactions) => transactor.serve(peer.id, channel).await,
                None => {}
            }
        }
    };
    serve_peers(port, me, answer).await;
}
