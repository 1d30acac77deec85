//! Both ends of a channel, over loopback.

mod admission;
mod messages;

use std::time::Duration;

use tokio::net::TcpListener;

use super::*;
use crate::config::{Config, PeerTls};
use crate::security::testing::Authority;
use crate::types::{Address, ClusterId, Incarnation, InstanceId};

const ACCEPTOR: InstanceId = InstanceId(2);

/// One instance's settings, for a test to change.
#[derive(Clone)]
struct Side {
    id: i32,
    cluster: &'static str,
    secret: Option<&'static str>,
    tls: Option<PeerTls>,
    failure_timeout: Duration,
}

impl Side {
    fn credentials(&self) -> Credentials {
        let secret = self.secret.map(|secret| format!("site.secret = {secret:?}"));
        let mut config = Config::parse(&secret.unwrap_or_default()).unwrap();
        config.instance.id = InstanceId(self.id);
        config.peer.tls = self.tls.clone();
        config.site.failure_timeout = self.failure_timeout;
        Credentials::new(&config, ClusterId(self.cluster.into()), Incarnation(100 + self.id as u64))
            .unwrap()
    }
}

/// A dialler and an acceptor that belong together.
fn sides(authority: Option<&Authority>) -> [Side; 2] {
    let tls = authority.map(|authority| authority.issue("127.0.0.1"));
    let failure_timeout = Duration::from_secs(30);
    [1, ACCEPTOR.0].map(|id| Side {
        id,
        cluster: "ours",
        secret: Some("sesame"),
        tls: tls.clone(),
        failure_timeout,
    })
}

async fn port() -> (TcpListener, Address) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().into();
    (listener, address)
}

async fn accept(listener: &TcpListener, me: &Credentials) -> Result<(Peer, Channel), ChannelError> {
    Channel::accept(listener.accept().await.unwrap().0, me).await
}

/// The dialler's channel and the acceptor's.
async fn connect([dialler, acceptor]: [Side; 2]) -> (Channel, Channel) {
    let (listener, address) = port().await;
    let (dialler, acceptor) = (dialler.credentials(), acceptor.credentials());
    let (dialled, accepted) =
        tokio::join!(Channel::dial(&address, ACCEPTOR, &dialler), accept(&listener, &acceptor));
    (dialled.unwrap(), accepted.unwrap().1)
}

#[track_caller]
fn check_fails<T>(outcome: Result<T, ChannelError>, expected: &str) {
    let message = outcome.err().expect("it fails").to_string();
    assert!(message.contains(expected), "{message}");
}
