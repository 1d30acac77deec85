//! Hands each proven connection on the peer port to what it was made for.

use std::sync::Arc;

use tokio::net::TcpListener;

use crate::admin::Inspector;
use crate::fanout::Fanouts;
use crate::flow::Flow;
use crate::forward::Forwards;
use crate::net::{Channel, Credentials, Peer, Purpose, serve_peers};
use crate::replication::Replication;
use crate::site::Desk;
use crate::txn::Transactor;
use crate::types::Seldom;

#[derive(Clone)]
pub struct Desks {
    pub replication: Arc<Replication>,
    pub transactor: Arc<Transactor>,
    pub fanouts: Arc<Fanouts>,
    pub flow: Arc<Flow>,
    pub forwards: Arc<Forwards>,
    pub inspector: Arc<Inspector>,
}

pub async fn serve(port: TcpListener, me: Arc<Credentials>, desks: Desks) {
    let warning = Arc::new(Seldom::default());
    let answer = move |peer: Peer, mut channel: Channel| {
        let Desks { replication, transactor, fanouts, flow, forwards, inspector } = desks.clone();
        let warning = warning.clone();
        async move {
            match channel.purpose().await {
                Ok(Purpose::Replication) => replication.supply(peer, channel).await,
                Ok(Purpose::Transactions) => transactor.serve(peer.id, channel).await,
                Ok(Purpose::Links) => fanouts.serve(peer.id, channel).await,
                Ok(Purpose::Flow) => flow.serve(peer.id, channel).await,
                Ok(Purpose::Forwards) => forwards.serve(peer.id, channel).await,
                Ok(Purpose::Inspection) => inspector.serve(peer.id, channel).await,
                Err(error) if !error.is_hang_up() && warning.is_due() => {
                    tracing::warn!("refused instance {} at the peer port: {error}", peer.id);
                }
                Err(_) => {}
            }
        }
    };
    serve_peers(port, me, answer).await;
}
