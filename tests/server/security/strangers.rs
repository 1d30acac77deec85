//! What a connection may do, and cost, before it has logged in.

use std::net::Ipv4Addr;
use std::time::Instant;

use fastrand::Rng;
use kafka_protocol::messages::{ApiKey, SaslAuthenticateRequest};

use super::{PASSWORD, as_ann, assert_has, is_served, logins, tokens, with_sasl};
use crate::mutation::{mutate, setting};
use crate::support::sasl::{
    BEARER, PLAIN, SCRAM_256, SCRAM_512, authenticate, first_message, handshake, proof,
};
use crate::support::{Authority, Batch, Client, Server, Topic, samples, wait_until};

fn refusals(server: &Server, reason: &str) -> f64 {
    let name = "sluicegate_connections_refused_total";
    server.metric(&format!(r#"{name}{{listener="clients",reason="{reason}""#))
}

#[test]
fn no_other_request_is_answered() {
    let server = Server::start(&with_sasl("", "failure_delay = '0s'"));
    for sample in samples::all(&Topic::missing(), "group") {
        let is_answered = |mut client: Client| {
            client.send_bytes(&sample.frame);
            client.receive_frame().is_some()
        };
        let (key, mut halfway) = (sample.key, server.client());
        let opens = matches!(key, ApiKey::ApiVersions | ApiKey::SaslHandshake);
        assert_eq!(is_answered(server.client()), opens, "{key:?}");
        halfway.ask(&handshake(PLAIN));
        assert_eq!(is_answered(halfway), key == ApiKey::SaslAuthenticate, "{key:?}");
    }
}

#[test]
fn a_frame_may_take_64_kib() {
    let server = Server::start(&with_sasl("", ""));
    let mut client = server.client();
    assert_eq!(client.log_in(PLAIN, "ann", &"x".repeat(65_000)).error_code, super::FAILED);
    let mut client = server.client();
    client.send_bytes(&65_537_u32.to_be_bytes());
    assert_eq!(client.receive_frame(), None);
    server.wait_for_log("claims 65537 bytes before its login");
}

#[test]
fn the_handshake_and_the_login_have_a_deadline() {
    let authority = Authority::new();
    let tls = format!("tls = {{ {} }}", authority.issue_local().keys());
    let server = Server::start(&with_sasl(&tls, "login_timeout = '2s'"));
    let secured = || server.client().over_tls(authority.client(None), "localhost");
    let mut admitted = secured().logged_in(PLAIN, "ann", PASSWORD);
    let (mut silent, mut halfway) = (server.client(), secured());
    halfway.ask(&handshake(PLAIN));
    assert_eq!((silent.receive_frame(), halfway.receive_frame()), (None, None));
    wait_until("both to be counted", || refusals(&server, "late") == 2.0);
    assert!(is_served(&mut admitted));
}

#[test]
fn logging_in_again_has_the_same_frame_limit_and_deadline() {
    let server = Server::start(&with_sasl("", "login_timeout = '2s'\nsession_lifetime = '1h'"));
    let [mut renewed, mut large, mut halfway] = [(); 3].map(|()| as_ann(&server));
    assert_eq!(renewed.log_in(SCRAM_256, "ann", PASSWORD).error_code, 0);
    large.ask(&handshake(SCRAM_256));
    large.send_bytes(&65_537_u32.to_be_bytes());
    server.wait_for_log("claims 65537 bytes before its login");
    halfway.ask(&handshake(SCRAM_256));
    assert_eq!((large.receive_frame(), halfway.receive_frame()), (None, None));
    wait_until("it to be counted", || refusals(&server, "late") == 1.0);
    let topic = renewed.create_topic("t", 1, &[]);
    assert_eq!(renewed.append(&topic, 0, &Batch::of(&[&"x".repeat(100_000)])), 0);
}

#[test]
fn one_address_cannot_take_every_place_for_strangers() {
    let server = Server::start(&with_sasl("", "login_timeout = '1h'"));
    let from = |last| Client::connect_from(Ipv4Addr::new(127, 0, 0, last), server.address());
    let _silent = Vec::from_iter((0..512).map(|_| from(2)));
    assert_eq!(from(2).receive_frame(), None);
    server.wait_for_log("refuses 127.0.0.2: 512 of its connections have yet to log in");
    assert!(is_served(&mut as_ann(&server)));
}

#[test]
fn strangers_neither_flood_the_log_nor_hide_a_clients_fault() {
    let (server, began) = (Server::start(&with_sasl("", "failure_delay = '0s'")), Instant::now());
    for _ in 0..100 {
        assert!(!is_served(&mut server.client()));
        server.client().log_in(SCRAM_256, "ann", "wrong");
    }
    as_ann(&server).send_bytes(&[0xff; 4]);
    server.wait_for_log("a frame claims -1 bytes");
    assert_eq!(logins(&server, "failed"), 100.0);
    let lines = ["before it has logged in", "has failed"].map(|it| server.logged(it).len() as u64);
    let most = 20 * (1 + began.elapsed().as_secs() / 10);
    assert!(lines.iter().all(|count| (20..=most).contains(count)), "{lines:?}");
}

#[test]
fn silent_strangers_cannot_keep_a_listener_full() {
    let server = Server::start(&with_sasl("max_connections = 3", "login_timeout = '1h'"));
    let mut early = as_ann(&server);
    let mut silent = [server.client(), server.client()];
    assert!(is_served(&mut as_ann(&server)) && is_served(&mut early));
    assert_eq!(silent[0].receive_frame(), None);
}

#[test]
fn one_address_has_only_so_many_connections() {
    let server = Server::start("[[listener]]\nmax_connections_per_address = 2");
    let from = |last| Client::connect_from(Ipv4Addr::new(127, 0, 0, last), server.address());
    let mut held = [from(2), from(2)];
    assert!(held.iter_mut().all(is_served));
    assert!(!is_served(&mut from(2)) && is_served(&mut from(3)));
    assert_has(&server.wait_for_log("max_connections_per_address"), "127.0.0.2");
    assert_eq!(refusals(&server, "address"), 1.0);
    drop(held);
    wait_until("a place to be free", || is_served(&mut from(2)));
}

#[test]
fn an_open_listener_beyond_loopback_is_warned_of() {
    let warnings = |config: &str, host: Ipv4Addr| {
        let mut server = Server::stopped(config).bound_to(host);
        server.resume();
        server.logged("can be reached from other machines").concat()
    };
    assert_has(&warnings("", Ipv4Addr::UNSPECIFIED), "has no authentication");
    assert_has(&warnings(&with_sasl("", ""), Ipv4Addr::UNSPECIFIED), "PLAIN secrets in the clear");
    assert_eq!(warnings("listener = [{ sasl = 'SCRAM-SHA-256' }]", Ipv4Addr::UNSPECIFIED), "");
    assert_eq!(warnings("", Ipv4Addr::LOCALHOST), "");
}

#[test]
fn mutated_messages_never_stop_the_server() {
    let mut rng = Rng::with_seed(setting("MUTATION_SEED", 1));
    let issuer = tokens::Issuer::new();
    let config = with_sasl("", &format!("failure_delay = '0s'\n{}", issuer.table("")));
    let mut server = Server::start(&config.replace("'PLAIN'", "'PLAIN', 'OAUTHBEARER'"));
    let token = issuer.token(&tokens::claims());
    let mut stages = vec![(PLAIN, false), (BEARER, false)];
    stages.extend([SCRAM_256, SCRAM_512].into_iter().flat_map(|it| [(it, false), (it, true)]));
    for (mechanism, is_proof) in stages {
        for _ in 0..setting("MUTATIONS", 20) {
            let mut client = server.client();
            client.ask(&handshake(mechanism));
            let secret = if mechanism == BEARER { &token } else { PASSWORD };
            let mut message = first_message(mechanism, "ann", secret);
            if is_proof {
                let challenge = client.ask(&authenticate(message)).auth_bytes;
                [message, _] = proof(mechanism, ["ann", PASSWORD], &challenge, "");
            }
            let mut mutant = message.clone().into_bytes();
            mutate(&mut rng, &mut mutant, 0);
            client.send(&authenticate(mutant.clone()), 2);
            let answer = client.try_receive::<SaslAuthenticateRequest>(2);
            let answer =
                answer.unwrap_or_else(|| panic!("{mechanism} has no answer to {mutant:02x?}"));
            assert!(!is_proof || answer.error_code != 0 || mutant == message.as_bytes());
        }
    }
    assert!(logins(&server, "failed") > 0.0 && server.is_running());
    assert!(is_served(&mut as_ann(&server)));
}
