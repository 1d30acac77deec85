//! TLS on a listener.

use std::fs;

use super::{PASSWORD, assert_has, is_served, with_sasl};
use crate::support::sasl::{PLAIN, SCRAM_256, upsert, upsertion};
use crate::support::{Authority, Batch, Client, Pair, Server, wait_until};

fn listener(keys: impl std::fmt::Display) -> String {
    format!("[[listener]]\ntls = {{ {keys} }}\n")
}

fn secured(server: &Server, trusted: &Authority, own: Option<&Pair>) -> Client {
    server.client().over_tls(trusted.client(own), "localhost")
}

/// The principal that the log names for this client.
fn principal(server: &Server, mut client: Client) -> String {
    client.ask(&upsert(upsertion("someone", SCRAM_256, "p")));
    let line = server.wait_for_log("credential of");
    line.split_once(" of ").unwrap().1.split_once(" has set").unwrap().0.to_owned()
}

#[test]
fn records_come_back_whole_from_memory_and_from_disk() {
    let authority = Authority::new();
    let mut server = Server::start(&listener(authority.issue_local().keys()));
    let mut client = secured(&server, &authority, None);
    let topic = client.create_topic("t", 1, &[]);
    let values = [1, 16_384, 900_000, 70_000, 900_000].map(|size| "é".repeat(size / 2 + 1));
    values.iter().for_each(|it| _ = client.append(&topic, 0, &Batch::of(&[it])));
    let check = |mut client: Client| {
        let read = client.read_records(&topic, 0).into_iter().map(|it| it.value.unwrap());
        assert!(read.eq(values.clone()));
    };
    check(client);
    server.kill();
    server.resume();
    check(secured(&server, &authority, None));

    server.client().send(&crate::support::requests::api_versions(), 0);
    server.wait_for_log("it does not speak TLS");
}

#[test]
fn a_client_certificate_is_required_and_names_the_principal() {
    let (authority, other) = (Authority::new(), Authority::new());
    let keys = format!("{}, client_ca = {:?}", authority.issue_local().keys(), authority.ca);
    let server = Server::start(&listener(&keys));
    assert!(!is_served(&mut secured(&server, &authority, None)));
    assert!(!is_served(&mut secured(&server, &authority, Some(&other.issue("app", &[])))));
    let refused = r#"sluicegate_connections_refused_total{listener="clients",reason="tls""#;
    wait_until("both to be counted", || server.metric(refused) == 2.0);
    let own = authority.issue("app", &[]);
    assert_eq!(principal(&server, secured(&server, &authority, Some(&own))), "User:O=Acme,CN=app");

    let server = Server::start(&with_sasl(&format!("tls = {{ {keys} }}"), ""));
    assert!(!is_served(&mut secured(&server, &authority, Some(&own))));
    let client = secured(&server, &authority, Some(&own)).logged_in(PLAIN, "ann", PASSWORD);
    assert_eq!(principal(&server, client), "User:ann");
}

#[test]
fn a_new_pair_is_taken_once_it_is_whole() {
    let (old, new) = (Authority::new(), Authority::new());
    let server = Server::start(&listener(old.issue_local().keys()));
    let mut lasting = secured(&server, &old, None);
    assert!(is_served(&mut lasting));
    let pair = new.issue_local();
    let [cert, key] = [pair.cert, pair.key].map(|file| fs::read_to_string(file).unwrap());
    for (text, problem) in [(&cert[..200], "cut short"), (&cert, "is not the key of")] {
        old.write("local.pem", text);
        assert_has(&server.wait_for_log(problem), "keeping what was loaded before");
        assert!(is_served(&mut secured(&server, &old, None)));
        assert_eq!(server.metric("sluicegate_security_files_stale"), 1.0);
    }
    old.write("local.key", &key);
    server.wait_for_log("now in use");
    assert!(is_served(&mut secured(&server, &new, None)) && is_served(&mut lasting));
    assert!(!is_served(&mut secured(&server, &old, None)));
    assert_eq!(server.metric("sluicegate_security_files_stale"), 0.0);
}

#[test]
fn a_withdrawn_authority_cannot_resume_its_sessions() {
    let (own, clients) = (Authority::new(), Authority::new());
    let keys = format!("{}, client_ca = {:?}", own.issue_local().keys(), clients.ca);
    let server = Server::start(&listener(keys));
    let resuming = own.client(Some(&clients.issue("app", &[])));
    assert!(is_served(&mut server.client().over_tls(resuming.clone(), "localhost")));
    clients.write("ca.pem", &fs::read_to_string(&own.ca).unwrap());
    server.wait_for_log("now in use");
    assert!(!is_served(&mut server.client().over_tls(resuming, "localhost")));
}

#[test]
fn a_mismatched_pair_stops_a_start() {
    let authority = Authority::new();
    let pair = Pair { key: authority.issue("other", &[]).key, ..authority.issue_local() };
    assert_has(&Server::stopped(&listener(pair.keys())).refusal(), "is not the key of");
}
