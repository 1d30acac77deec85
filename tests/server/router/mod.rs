//! Routers: refusal, relays, pools of other sites, and the site pool.

mod claims;
mod command;
mod fake;
mod link;
mod pools;
mod relays;
mod reload;
mod rights;
mod site;

use std::fmt::Display;
use std::fs;
use std::path::Path;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiVersionsRequest, MetadataRequest};

use crate::support::{Batch, Client, Server, requests, wait_until};

const NOT_HERE: i16 = ResponseError::NotLeaderOrFollower.code();

/// For a pool of other sites: it notices a change soon.
const BRISK: &str = "check_period = '50ms'";

/// A config whose listener has a router with these keys.
fn routed(keys: impl Display) -> String {
    format!("[[listener]]\nrouter = 'r'\n[[router]]\nname = 'r'\n{keys}\n")
}

/// A static pool of these addresses, with more `keys`.
fn pool(addresses: &[impl Display], keys: &str) -> String {
    let targets: Vec<_> = addresses.iter().map(|it| format!("{{ address = '{it}' }}")).collect();
    routed(format!("pool = 'static'\ntargets = [{}]\n{keys}", targets.join(", ")))
}

fn await_healthy(gateway: &Server, count: usize) {
    let healthy = || gateway.metric(r#"sluicegate_router_targets{router="r",state="healthy"}"#);
    wait_until(&format!("{count} healthy targets"), || healthy() == count as f64);
}

fn decisions(gateway: &Server, outcome: &str) -> f64 {
    gateway.metric(&format!(r#"sluicegate_router_decisions_total{{router="r",outcome="{outcome}""#))
}

/// The port that Metadata sends the client to, or None if its connection is closed.
fn sent_to(client: &mut Client) -> Option<u16> {
    client.send(&requests::metadata(&[]), 12);
    Some(client.try_receive::<MetadataRequest>(12)?.brokers[0].port as u16)
}

fn port_for(gateway: &Server, client_id: &str) -> Option<u16> {
    sent_to(&mut gateway.client().named(client_id))
}

fn port(server: &Server) -> Option<u16> {
    Some(server.address().port())
}

/// The two gateways of config/symmetric/, with or without the lines of their pools.
fn symmetric(with_pools: bool) -> [Server; 2] {
    let mut pair = [(); 2].map(|()| Server::start(""));
    let [foos, bars] = pair.each_ref().map(|it| it.address().to_string());
    for (server, file) in pair.iter_mut().zip(["foo.toml", "bar.toml"]) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("config/symmetric").join(file);
        let example = fs::read_to_string(path).unwrap().replace("by-app", "r");
        let is_pool = |line: &str| line.starts_with("pool") || line.starts_with("targets");
        let lines: Vec<_> = example.lines().filter(|it| with_pools || !is_pool(it)).collect();
        let config =
            lines.join("\n").replace("127.0.0.1:9092", &foos).replace("127.0.0.1:9192", &bars);
        server.restart_with(&config);
    }
    pair
}

#[test]
fn without_a_pool_a_key_that_is_not_local_is_closed_at_its_first_request() {
    let [foos, bars] = symmetric(false);
    assert_eq!(port_for(&foos, "FOO-1"), port(&foos));
    assert_eq!(port_for(&bars, "BAR-1"), port(&bars));
    for stranger in ["BAR-1", "FO", "", "xFOO", "foo"] {
        let mut client = foos.client().named(stranger);
        client.send(&requests::api_versions(), 3);
        assert!(client.try_receive::<ApiVersionsRequest>(3).is_none(), "{stranger}");
    }
    assert_eq!(decisions(&foos, "refused"), 5.0);
    assert_eq!(
        foos.logged("refusing").len(),
        1,
        "refusals are ordinary, and must not flood the log"
    );
    assert_eq!(foos.logged("WARN"), [""; 0]);
}

#[test]
fn the_example_redirects_each_key_and_refuses_one_that_neither_side_takes() {
    let [foos, bars] = symmetric(true);
    for gateway in [&foos, &bars] {
        assert_eq!(port_for(gateway, "FOO-1"), port(&foos));
        assert_eq!(port_for(gateway, "BAR-1"), port(&bars));
    }
    let topic = foos.client().named("BAR-1").create_topic("orders", 1, &[]);
    assert!(foos.client().named("FOO-1").find_topic("orders").is_none());
    assert_eq!(bars.client().named("BAR-1").append(&topic, 0, &Batch::of(&["a"])), 0);

    assert_eq!(port_for(&foos, "BAZ-1"), None);
    assert!(foos.wait_for_log("has come back").contains("\"BAZ-1\""));
    assert_eq!([&foos, &bars].map(|it| decisions(it, "returned")), [1.0, 0.0]);
}

#[test]
fn a_connection_is_routed_again_whenever_its_client_id_changes() {
    let [foos, bars] = symmetric(true);
    let (mut client, batch) = (foos.client().named("FOO"), Batch::of(&["a"]));
    let topic = client.create_topic("orders", 1, &[]);
    // All are sent before any is answered, as produce requests may be.
    let names = ["FOO", "BAR", "FOO", "FOO", "BAR"];
    for name in names {
        client = client.named(name);
        client.send(&requests::produce(&topic, 0, batch.encode()), 12);
    }
    let answers = names.map(|_| {
        let answer = client.receive::<kafka_protocol::messages::ProduceRequest>(12);
        let part = &answer.responses[0].partition_responses[0];
        (part.error_code, part.base_offset)
    });
    assert_eq!(answers, [(0, 0), (NOT_HERE, -1), (0, 1), (0, 2), (NOT_HERE, -1)]);
    assert_eq!(sent_to(&mut client), port(&bars));

    client.send_only(&requests::produce(&topic, 0, batch.encode()).with_acks(0), 12);
    assert_eq!(client.receive_frame(), None, "only closing can tell acks=0");
    assert_eq!(foos.client().named("FOO").read_records(&topic, 0).len(), 3);
}

#[test]
fn a_link_is_routed_by_its_client_id_like_any_client() {
    let link = |gateway: &Server| {
        let fanout = format!("name = 'f'\nurl = '{}'\nclient_id = 'BAR'", gateway.address());
        Server::start(&format!("[[fanout]]\n{fanout}\n[[fanout.link]]\nname = 'l'\nfilter = '*'"))
    };
    let [foos, bars] = symmetric(true);
    let mut client = bars.client().named("BAR");
    let topic = client.create_topic("orders", 1, &[]);
    client.append(&topic, 0, &Batch::of(&["a"]));
    let secondary = link(&foos);
    wait_until("the copy", || secondary.metric("sluicegate_link_bytes_total") > 0.0);

    let refusing = Server::start(&routed("local_target_filter = 'FOO'"));
    link(&refusing).wait_for_log("as a router does to refuse a client");
}
