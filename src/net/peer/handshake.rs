//! How two instances come to trust a connection.
//!
//! 1. The dialler greets, and the other greets back whatever it heard. Both then hold the same two
//!    greetings, so each finds a wrong site, instance or version for itself, and can say so.
//! 2. The dialler proves `site.secret`. It goes first, so that connecting to a peer port yields
//!    nothing to test guesses against.
//! 3. The other answers with its own proof, or with an empty message if the dialler's was wrong.
//!
//! A proof is an HMAC of the prover's role, both greetings with their nonces, and the TLS session,
//! so it is of no use on another connection or in the other direction.

use std::ops::RangeInclusive;
use std::time::Duration;

use aws_lc_rs::hmac;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::greeting::{Greeting, Language, MAGIC, TLS_ALERT, TLS_HANDSHAKE};
use super::{Channel, ChannelError};
use crate::config::{Config, Secret};
use crate::net::{Outgoing, Transport};
use crate::security::tls::{self, Acceptor, Dialler};
use crate::security::{FileError, random};
use crate::types::{Address, ClusterId, Incarnation, InstanceId};

/// The versions of the peer protocol that this release speaks.
const VERSIONS: RangeInclusive<u16> = 1..=1;

/// For connecting, TLS and the proofs together.
const DEADLINE: Duration = Duration::from_secs(5);

/// A fatal `unexpected_message`, which tells a dialler without TLS that this port has it.
const TLS_EXPECTED: &[u8] = &[TLS_ALERT, 3, 3, 0, 2, 2, 10];

/// Any five bytes that are no record's header tell a dialler with TLS that this port has none.
const TLS_UNEXPECTED: &[u8] = b"no TLS here\n";

const FOR_A_BROWSER: &[u8] = b"HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\n\r\n\
    This is Sluicegate's peer port, for the instances of a site. HTTP is served at admin.bind.\n";

/// Who this instance is, and what it proves that with.
pub struct Credentials {
    me: Peer,
    cluster: ClusterId,
    pub(super) versions: RangeInclusive<u16>,
    key: hmac::Key,
    tls: Option<(Dialler, Acceptor)>,
    failure_timeout: Duration,
}

/// One run of one instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer {
    pub id: InstanceId,
    pub incarnation: Incarnation,
}

impl Credentials {
    /// Reads the files of `peer.tls`.
    pub fn new(
        config: &Config,
        cluster: ClusterId,
        incarnation: Incarnation,
    ) -> Result<Self, FileError> {
        let secret = config.site.secret.as_ref().map_or("", Secret::expose);
        let tls = match &config.peer.tls {
            Some(files) => Some((
                Dialler::start("peer.tls.ca", &files.dialling())?,
                tls::acceptor("peer.tls", &files.accepting())?,
            )),
            None => None,
        };
        Ok(Self {
            me: Peer { id: config.instance.id, incarnation },
            cluster,
            versions: VERSIONS,
            key: hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
            tls,
            failure_timeout: config.site.failure_timeout,
        })
    }

    fn greeting(&self, to: InstanceId) -> Greeting {
        let nonce = random();
        let (versions, cluster) = (self.versions.clone(), self.cluster.0.clone());
        Greeting {
            versions,
            from: self.me.id,
            to,
            incarnation: self.me.incarnation,
            nonce,
            cluster,
        }
    }
}

impl Channel {
    /// Connects to the instance `expected`, which advertises `to`.
    pub async fn dial(
        to: &Address,
        expected: InstanceId,
        me: &Credentials,
    ) -> Result<Self, ChannelError> {
        timeout(DEADLINE, dial(to, expected, me)).await.map_err(|_| ChannelError::Slow(DEADLINE))?
    }

    pub(super) async fn accept(
        socket: TcpStream,
        me: &Credentials,
    ) -> Result<(Peer, Self), ChannelError> {
        timeout(DEADLINE, accept(socket, me)).await.map_err(|_| ChannelError::Slow(DEADLINE))?
    }
}

async fn dial(
    to: &Address,
    expected: InstanceId,
    me: &Credentials,
) -> Result<Channel, ChannelError> {
    let mut transport = Transport::connect(to).await?;
    let ours = me.greeting(expected);
    let greeted = async {
        if let Some((client, _)) = &me.tls {
            let started = transport.connect_tls(client.config(), client.name_of(&to.host)?);
            transport = started.await.map_err(ChannelError::from_tls)?;
        }
        let mut channel = Channel::unproven(transport);
        greet(&mut channel, &ours).await?;
        expect_peer(Language::of(channel.receive_opening().await?))?;
        Ok::<_, ChannelError>((hear(&mut channel).await?, channel))
    };
    let (theirs, mut channel) = match greeted.await {
        Err(error) if error.is_hang_up() => return Err(ChannelError::NoGreeting),
        greeted => greeted?,
    };
    agree(&ours, &theirs)?;
    let said = Transcript::new(&ours, &theirs, &channel)?;
    channel.send(said.prove(Role::Dialler, me)).await?;
    said.verify(Role::Acceptor, me, &channel.receive().await?)?;
    Ok(channel.proven(me.failure_timeout))
}

async fn accept(socket: TcpStream, me: &Credentials) -> Result<(Peer, Channel), ChannelError> {
    let mut channel = open(socket, me).await?;
    let theirs = hear(&mut channel).await?;
    let ours = me.greeting(theirs.from);
    greet(&mut channel, &ours).await?;
    agree(&ours, &theirs)?;
    let said = Transcript::new(&theirs, &ours, &channel)?;
    if let Err(refusal) = said.verify(Role::Dialler, me, &channel.receive().await?) {
        // The refusal stands whether or not the dialler stays to hear it.
        channel.send(Outgoing::default()).await.ok();
        return Err(refusal);
    }
    channel.send(said.prove(Role::Acceptor, me)).await?;
    let peer = Peer { id: theirs.from, incarnation: theirs.incarnation };
    Ok((peer, channel.proven(me.failure_timeout)))
}

/// Gets as far as the dialler's greeting. Anyone else is turned away in words that it can read.
async fn open(socket: TcpStream, me: &Credentials) -> Result<Channel, ChannelError> {
    let mut first = [0];
    socket.peek(&mut first).await?;
    let mut transport = Transport::new(socket)?;
    let mut lacks_tls = false;
    match &me.tls {
        Some((_, server)) if first == [TLS_HANDSHAKE] => {
            transport = transport.accept_tls(server.get()).await.map_err(ChannelError::from_tls)?;
        }
        Some(_) => lacks_tls = true,
        None => {}
    }
    let mut channel = Channel::unproven(transport);
    let language = Language::of(channel.receive_opening().await?);
    let (refusal, parting) = match (expect_peer(language), language) {
        (Ok(()), _) if lacks_tls => (ChannelError::TlsHereOnly, TLS_EXPECTED),
        (Ok(()), _) => return Ok(channel),
        (Err(refusal), Language::Tls) => (refusal, TLS_UNEXPECTED),
        (Err(refusal), Language::Http) => (refusal, FOR_A_BROWSER),
        (Err(refusal), _) => return Err(refusal),
    };
    channel.send_raw(parting, Outgoing::default()).await.ok();
    Err(refusal)
}

fn expect_peer(language: Language) -> Result<(), ChannelError> {
    match language {
        Language::Peer => Ok(()),
        Language::Tls => Err(ChannelError::TlsThereOnly),
        Language::Http => Err(ChannelError::Stranger("HTTP")),
        Language::Kafka => Err(ChannelError::Stranger("Kafka's protocol")),
        Language::Unknown => Err(ChannelError::Stranger("some other protocol")),
    }
}

/// In one write, so that a side which refuses the opening cannot fail a second one.
async fn greet(channel: &mut Channel, greeting: &Greeting) -> Result<(), ChannelError> {
    let bytes = greeting.encode();
    let head = [MAGIC, (bytes.len() as u32).to_be_bytes()];
    channel.send_raw(head.as_flattened(), bytes.into()).await
}

async fn hear(channel: &mut Channel) -> Result<Greeting, ChannelError> {
    Greeting::decode(&channel.receive().await?).ok_or(ChannelError::Stranger("some other protocol"))
}

/// Comes out the same on both sides.
fn agree(ours: &Greeting, theirs: &Greeting) -> Result<(), ChannelError> {
    if ours.cluster != theirs.cluster {
        return Err(ChannelError::OtherSite {
            ours: ours.cluster.clone(),
            theirs: theirs.cluster.clone(),
        });
    }
    for (wanted, found) in [(ours.to, theirs.from), (theirs.to, ours.from)] {
        if wanted != found {
            return Err(ChannelError::WrongInstance { wanted, found });
        }
    }
    let (ours, theirs) = (ours.versions.clone(), theirs.versions.clone());
    if ours.start().max(theirs.start()) > ours.end().min(theirs.end()) {
        return Err(ChannelError::NoCommonVersion { ours, theirs });
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Role {
    Dialler = 1,
    Acceptor = 2,
}

/// All that a proof vouches for.
struct Transcript(Vec<u8>);

impl Transcript {
    fn new(
        dialler: &Greeting,
        acceptor: &Greeting,
        channel: &Channel,
    ) -> Result<Self, ChannelError> {
        let session = channel.transport().channel_binding()?.map_or(Vec::new(), Vec::from);
        let mut said = MAGIC.to_vec();
        for part in [dialler.encode(), acceptor.encode(), session] {
            said.extend((part.len() as u32).to_be_bytes());
            said.extend(part);
        }
        Ok(Self(said))
    }

    fn prove(&self, role: Role, me: &Credentials) -> Outgoing {
        hmac::sign(&me.key, &self.signed_as(role)).as_ref().to_vec().into()
    }

    /// Takes the same time wherever the proof is wrong.
    fn verify(&self, role: Role, me: &Credentials, proof: &[u8]) -> Result<(), ChannelError> {
        hmac::verify(&me.key, &self.signed_as(role), proof).map_err(|_| ChannelError::WrongSecret)
    }

    fn signed_as(&self, role: Role) -> Vec<u8> {
        [&[role as u8], &self.0[..]].concat()
    }
}
