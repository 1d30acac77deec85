//! Who gets a channel, and what the others are told.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::super::greeting::{Greeting, MAGIC};
use super::super::listener::MAX_UNPROVEN;
use super::*;
use crate::net::{Outgoing, Transport};
use crate::security::tls;

/// Checks what the dialler says, and what the acceptor says.
async fn check_refusal([dialler, acceptor]: [Credentials; 2], expected: [&str; 2]) {
    let (listener, address) = port().await;
    let (dialled, accepted) =
        tokio::join!(Channel::dial(&address, ACCEPTOR, &dialler), accept(&listener, &acceptor));
    check_fails(dialled, expected[0]);
    check_fails(accepted, expected[1]);
}

fn changed(authority: Option<&Authority>, change: impl FnOnce(&mut [Side; 2])) -> [Credentials; 2] {
    let mut sides = sides(authority);
    change(&mut sides);
    sides.map(|side| side.credentials())
}

/// Serves a peer port that tells each proven instance who it is.
async fn serve(me: Credentials) -> Address {
    let (listener, address) = port().await;
    tokio::spawn(serve_peers(listener, Arc::new(me), |peer, mut channel| async move {
        let name = format!("{} {}", peer.id, peer.incarnation.0);
        channel.send(name.into_bytes().into()).await.unwrap();
    }));
    address
}

#[tokio::test]
async fn instances_of_one_site_meet_with_or_without_tls_and_a_secret() {
    for authority in [None, Some(&Authority::new())] {
        for secret in [None, Some("sesame")] {
            let [dialler, acceptor] =
                changed(authority, |sides| sides.iter_mut().for_each(|side| side.secret = secret));
            let mut channel =
                Channel::dial(&serve(acceptor).await, ACCEPTOR, &dialler).await.unwrap();
            assert_eq!(channel.receive().await.unwrap(), "1 101");
            check_fails(channel.receive().await, "the connection was closed");
        }
    }
}

#[tokio::test]
async fn both_sides_say_what_they_disagree_about() {
    for authority in [None, Some(&Authority::new())] {
        let other_site = changed(authority, |[dialler, _]| dialler.cluster = "theirs");
        check_refusal(
            other_site,
            [r#"id "ours" rather than "theirs""#, r#"id "theirs" rather than "ours""#],
        )
        .await;
        let moved = changed(authority, |[_, acceptor]| acceptor.id = 3);
        check_refusal(moved, ["instance 2 was dialled, and instance 3 is at"; 2]).await;
        for secret in [None, Some("barley")] {
            let mistyped = changed(authority, |[dialler, _]| dialler.secret = secret);
            check_refusal(mistyped, ["site.secret is not the same"; 2]).await;
        }
    }
}

#[tokio::test]
async fn releases_meet_only_if_they_share_a_version() {
    let [mut newer, older] = changed(None, |_| {});
    newer.versions = 1..=2;
    assert!(Channel::dial(&serve(older).await, ACCEPTOR, &newer).await.is_ok());
    let [_, older] = changed(None, |_| {});
    newer.versions = 2..=3;
    check_refusal(
        [newer, older],
        ["1..=1, and this instance 2..=3", "2..=3, and this instance 1..=1"],
    )
    .await;
}

#[tokio::test]
async fn tls_on_one_side_is_named_on_both() {
    let (here, there) = ("this instance uses TLS and it does not", "it uses TLS and this instance");
    let authority = Some(&Authority::new());
    check_refusal(changed(authority, |[_, acceptor]| acceptor.tls = None), [here, there]).await;
    check_refusal(changed(authority, |[dialler, _]| dialler.tls = None), [there, here]).await;
}

#[tokio::test]
async fn a_certificate_must_come_from_the_authority_and_name_the_host() {
    let (ours, other) = (Authority::new(), Authority::new());
    for (files, problem) in [
        (other.issue("127.0.0.1"), "UnknownIssuer"),
        (ours.issue("elsewhere"), "not valid for name"),
    ] {
        let sides = changed(Some(&ours), |[_, acceptor]| acceptor.tls = Some(files));
        check_refusal(sides, [problem, "TLS failed: received fatal alert"]).await;
    }
}

#[tokio::test]
async fn a_proof_does_not_pass_through_a_proxy_that_opens_tls() {
    let authority = Authority::new();
    let [dialler, acceptor] = changed(Some(&authority), |_| {});
    let files = authority.issue("127.0.0.1");
    let (behind, (listener, address)) = (serve(acceptor).await, port().await);
    tokio::spawn(async move {
        let front =
            tokio_rustls::TlsAcceptor::from(tls::acceptor("", &files.accepting()).unwrap().get());
        let back = tokio_rustls::TlsConnector::from(
            tls::Dialler::start("", &files.dialling()).unwrap().config(),
        );
        let mut front = front.accept(listener.accept().await?.0).await?;
        let socket = TcpStream::connect(behind.to_string()).await?;
        let mut back = back.connect(behind.host.clone().try_into().unwrap(), socket).await?;
        tokio::io::copy_bidirectional(&mut front, &mut back).await
    });
    check_fails(Channel::dial(&address, ACCEPTOR, &dialler).await, "opens their TLS");
}

#[tokio::test]
async fn a_dialler_does_not_take_its_own_proof_for_an_answer() {
    let ([dialler, _], (listener, address)) = (changed(None, |_| {}), port().await);
    let echo = async {
        let mut channel = Channel::unproven(Transport::new(listener.accept().await?.0)?);
        channel.receive_opening::<4>().await?;
        let heard = Greeting::decode(&channel.receive().await?).unwrap();
        channel.send_raw(&MAGIC, Outgoing::default()).await?;
        channel.send(Greeting { from: heard.to, to: heard.from, ..heard }.encode().into()).await?;
        let proof = channel.receive().await?;
        channel.send(proof.to_vec().into()).await
    };
    let (dialled, echoed) = tokio::join!(Channel::dial(&address, ACCEPTOR, &dialler), echo);
    echoed.unwrap();
    check_fails(dialled, "site.secret is not the same");
}

#[tokio::test]
async fn others_at_the_peer_port_are_told_apart() {
    let api_versions = b"\0\0\0\x0a\0\x12\0\0\0\0\0\x01\xff\xff";
    for (says, problem, hears) in [
        (&api_versions[..], "seems to speak Kafka's protocol", ""),
        (b"GET / HTTP/1.1\r\n\r\n", "seems to speak HTTP", "HTTP is served at admin.bind.\n"),
        (b"SSH-2.0\r\n", "some other protocol", ""),
        (b"SLG\n\0\0\0\x01x", "some other protocol", ""),
        (b"SLG\n\0\0\x02\x01", "513 bytes is over the limit of 512", ""),
        (b"SL", "handshake took more than 5s", ""),
    ] {
        let ([_, acceptor], (listener, address)) = (changed(None, |_| {}), port().await);
        let mut visitor = TcpStream::connect(address.to_string()).await.unwrap();
        visitor.write_all(says).await.unwrap();
        check_fails(accept(&listener, &acceptor).await, problem);
        let mut heard = String::new();
        visitor.read_to_string(&mut heard).await.unwrap();
        assert!(heard.ends_with(hears) && heard.is_empty() == hears.is_empty(), "{heard}");
    }
}

#[tokio::test]
async fn dialling_some_other_port_says_so() {
    for (answer, problem) in [("", "is that address a peer port?"), ("HTTP/1.1 400", "speak HTTP")]
    {
        let ([dialler, _], (listener, address)) = (changed(None, |_| {}), port().await);
        let other = async {
            let mut socket = listener.accept().await?.0;
            socket.read_buf(&mut Vec::with_capacity(512)).await?;
            socket.write_all(answer.as_bytes()).await
        };
        let (dialled, answered) = tokio::join!(Channel::dial(&address, ACCEPTOR, &dialler), other);
        answered.unwrap();
        check_fails(dialled, problem);
    }
}

#[tokio::test]
async fn idle_connections_make_room_for_an_instance() {
    let [dialler, acceptor] = changed(None, |_| {});
    let address = serve(acceptor).await;
    let mut idle = Vec::new();
    for _ in 0..MAX_UNPROVEN {
        idle.push(TcpStream::connect(address.to_string()).await.unwrap());
    }
    let mut channel = Channel::dial(&address, ACCEPTOR, &dialler).await.unwrap();
    assert_eq!(channel.receive().await.unwrap(), "1 101");
    // The oldest is gone already, with no wait for its deadline.
    let oldest = idle.remove(0).into_std().unwrap();
    assert_eq!(oldest.peek(&mut [0]).unwrap(), 0);
}

#[tokio::test]
async fn an_unknown_purpose_is_told_from_a_dialler_that_has_gone() {
    let (mut dialled, mut accepted) = connect(sides(None)).await;
    for said in [Purpose::Transactions as u8, u8::MAX] {
        dialled.send(vec![said].into()).await.unwrap();
    }
    drop(dialled);
    assert_eq!(accepted.purpose().await.unwrap(), Purpose::Transactions);
    check_fails(accepted.purpose().await, "a service that this release lacks");
    assert!(accepted.purpose().await.unwrap_err().is_hang_up());
}
