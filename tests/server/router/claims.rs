//! Connections that introduce themselves as another router's.

use bytes::Bytes;
use kafka_protocol::messages::RequestHeader;
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request};

use super::*;
use crate::support::sasl::PLAIN;
use crate::support::text;

/// It serves 127.0.0.9, and takes the word of 127.0.0.1.
const BY_ADDRESS: &str =
    "key_type = 'source_ip'\nlocal_target_filter = '127.0.0.9'\ntrusted_relays = ['127.0.0.1']";

fn from(host: u8, gateway: &Server) -> Client {
    Client::connect_from([127, 0, 0, host].into(), gateway.address())
}

/// For a client at 127.0.0.`host` with no SNI host, no user, and this many empty roles.
fn relay_for(host: u8, roles: usize, trail: &[u64]) -> Vec<u8> {
    let (relay, ipv4) = (1_u8, 0_u8);
    postcard::to_stdvec(&(relay, ipv4, [127, 0, 0, host], "", "", vec![""; roles], trail)).unwrap()
}

/// False if the connection is closed.
fn send_tagged<R: Request>(client: &mut Client, request: &R, version: i16, tag: &[u8]) -> bool {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_client_id(Some(text("test")))
        .with_unknown_tagged_field(9640, Bytes::copy_from_slice(tag));
    let mut frame = Vec::new();
    header.encode(&mut frame, <R as HeaderVersion>::header_version(version)).unwrap();
    request.encode(&mut frame, version).unwrap();
    client.send_bytes(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat());
    client.receive_frame().is_some()
}

fn introduced(mut client: Client, introduction: &[u8]) -> Option<Client> {
    send_tagged(&mut client, &requests::api_versions(), 3, introduction).then_some(client)
}

#[test]
fn a_connection_that_passes_for_a_routers_gets_at_no_record() {
    let gateway = Server::start(&routed(BY_ADDRESS));
    let topic = from(9, &gateway).create_topic("topic", 1, &[]);

    let mut check = introduced(from(2, &gateway), &[0]).unwrap();
    assert_eq!(check.ask(&MetadataRequest::default().with_topics(None)).topics, []);
    check.send(&requests::fetch(&topic, 0, 0), 12);
    assert_eq!(check.receive_frame(), None);

    for trail in [&[5][..], &[]] {
        let mut relay = introduced(gateway.client(), &relay_for(9, 0, trail)).unwrap();
        assert_eq!(relay.produce(&topic, 0, Batch::of(&["a"]).encode()).error_code, NOT_HERE);
        assert_eq!(relay.fetch(&topic, 0, 0).error_code, NOT_HERE);
    }
    assert!(introduced(gateway.client(), &relay_for(9, 0, &[5; 9])).is_none());
    gateway.wait_for_log("has passed more than 8 routers");
    assert!(introduced(gateway.client(), &[9]).is_none());
    gateway.wait_for_log("a router's introduction is malformed");
}

#[test]
fn only_a_trusted_relay_may_claim_anothers_key() {
    let target = Server::start("");
    let gateway = Server::start(&pool(&[target.address()], BY_ADDRESS));
    assert!(introduced(from(2, &gateway), &relay_for(9, 0, &[])).is_none());
    assert!(introduced(from(2, &gateway), &relay_for(3, 0, &[])).is_none());
    gateway.wait_for_log("is not in `trusted_relays`");
    assert_eq!(decisions(&gateway, "untrusted"), 2.0);
    assert_eq!(gateway.metric("sluicegate_router_cache_keys"), 0.0);
    assert!(introduced(from(1, &gateway), &relay_for(3, 0, &[])).is_some());
    assert_eq!(gateway.metric("sluicegate_router_cache_keys"), 1.0);
}

#[test]
fn a_claim_gains_no_trust_by_passing_through_a_trusted_gateway() {
    let elsewhere = Server::start("");
    let target = Server::start(&pool(&[elsewhere.address()], BY_ADDRESS));
    let gateway = Server::start(&pool(&[target.address()], ""));
    assert_eq!(sent_to(&mut from(9, &gateway)), port(&target));

    let claim = relay_for(9, 0, &[]);
    let mut client = introduced(from(2, &gateway), &claim).unwrap();
    assert_eq!(sent_to(&mut client), port(&elsewhere));
    // This one reaches the target as it is, with its tag.
    assert!(send_tagged(&mut client, &requests::metadata(&[]), 12, &claim));
    assert_eq!(sent_to(&mut client), port(&elsewhere));
}

#[test]
fn an_introduction_is_bounded_before_a_login_and_on_its_way_out() {
    let target = Server::start("");
    let user = |name: &str, roles| {
        format!(
            "[[security.user]]\nname = '{name}'\npassword = 'p'\nroles = {:?}\n",
            vec!["r"; roles]
        )
    };
    let config = pool(&[target.address()], &(user("few", 128) + &user("many", 129)));
    let gateway = Server::start(&config.replace("router = ", "sasl = 'PLAIN'\nrouter = "));
    let padded = |size: usize| [vec![0], vec![7; size - 1]].concat();
    let tags = [relay_for(9, 128, &[]), relay_for(9, 129, &[]), padded(4096), padded(4097)];
    let answered = tags.map(|tag| introduced(gateway.client(), &tag).is_some());
    assert_eq!(answered, [true, false, true, false]);

    let sent = ["few", "many"].map(|it| sent_to(&mut gateway.client().logged_in(PLAIN, it, "p")));
    assert_eq!(sent, [port(&target), None]);
    gateway.wait_for_log("cannot introduce the client at 127.0.0.1: it has more than");
}
