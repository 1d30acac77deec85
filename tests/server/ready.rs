//! `/ready`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{PATIENCE, Server, Site, requests, wait_until};

fn ask(server: &Server, query: &str, token: Option<&str>) -> (u16, Value) {
    let token = token.map(|it| format!("Authorization: Bearer {it}\r\n")).unwrap_or_default();
    let answer =
        server.http(&format!("GET /ready{query} HTTP/1.1\r\nHost: localhost\r\n{token}\r\n"));
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), serde_json::from_str(body).unwrap())
}

fn ready() -> (u16, Value) {
    (200, json!({ "ready": true }))
}

fn unready(reason: &str) -> (u16, Value) {
    (503, json!({ "ready": false, "reasons": [reason] }))
}

fn await_reason(server: &Server, query: &str, reason: &str) {
    let reasons = || ask(server, query, None).1["reasons"].as_array().cloned().unwrap_or_default();
    wait_until(reason, || reasons().contains(&reason.into()));
}

#[test]
fn the_status_needs_no_token_and_the_reasons_do() {
    let server = Server::start("[admin]\ntoken = 'all'\nread_token = 'read'");
    assert_eq!(ask(&server, "", None), ready());
    for token in [None, Some("wrong")] {
        assert_eq!(ask(&server, "?topic=t", token), (503, json!({ "ready": false })));
    }
    assert_eq!(ask(&server, "?topic=t", Some("read")), unready("topic t does not exist"));
    server.client().create_topic("t", 1, &[]);
    assert_eq!(ask(&server, "?topic=t", None), ready());
    for query in ["?topic=", "?wait=1", "?wait=2h", "/events?wait=1s", "?Topic=t"] {
        assert_eq!(ask(&server, query, None).0, 400, "{query}");
    }
}

#[test]
fn a_wait_ends_with_readiness_or_its_time_and_events_tell_each_change() {
    let server = Server::start("");
    assert_eq!(ask(&server, "?wait=1h", None), ready());
    assert_eq!(ask(&server, "?topic=t&wait=60ms", None), unready("topic t does not exist"));
    let refusal = server.run(&["ready", "--topic", "t"]).unwrap_err();
    assert_eq!(refusal, "not ready\nerror: topic t does not exist\n");

    let mut stream = TcpStream::connect(server.admin()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(b"GET /ready/events?topic=t HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let mut events =
        lines.filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    assert_eq!(events.next(), Some(unready("topic t does not exist").1));
    // Idle connections close each other, and none that waits.
    let idle = Vec::from_iter((0..100).map(|_| TcpStream::connect(server.admin()).unwrap()));
    assert!(server.metric("sluicegate_admin_connections_evicted_total") > 0.0);
    drop(idle);
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| server.run(&["ready", "--topic", "t", "--wait", "1m"]));
        server.client().create_topic("t", 1, &[]);
        assert_eq!(events.next(), Some(ready().1));
        assert_eq!(waiter.join().unwrap().unwrap(), "ready\n");
    });
    server.client().ask(&requests::delete_topics(&["t"], 6));
    assert_eq!(events.next(), Some(unready("topic t does not exist").1));
}

#[test]
fn a_topic_that_no_client_may_write_to_is_never_ready() {
    let primary = Server::start("");
    primary.client().create_topic("t", 1, &[]);
    let fanout = format!("[[fanout]]\nname = 'f'\nurl = '{}'", primary.address());
    let secondary = Server::start(&format!("{fanout}\n[[fanout.link]]\nname = 'l'\nfilter = '*'"));
    await_reason(&secondary, "?topic=t", "topic t is a read-only mirror");
    let internal = ask(&primary, "?topic=__consumer_offsets", None);
    assert_eq!(internal, unready("topic __consumer_offsets is internal"));
}

#[test]
#[ignore = "needs etcd"]
fn it_follows_owners_in_sync_sets_and_etcd() {
    let mut site = Site::start(2, "");
    site.create_on("alone", &[2], &[]);
    site.create_on("both", &[1, 2], &[("min.insync.replicas", "2")]);
    wait_until("both topics", || {
        ["?topic=alone", "?topic=both"].iter().all(|it| ask(&site[1], it, None) == ready())
    });

    site.instances.get_mut(&2).unwrap().terminate();
    await_reason(&site[1], "?topic=alone", "topic alone has no owner for 1 of 1 partitions");
    await_reason(
        &site[1],
        "?topic=both",
        "topic both has too few in-sync replicas for 1 of 1 partitions",
    );
    assert_eq!(ask(&site[1], "", None), ready());
    site.etcd.kill();
    await_reason(&site[1], "", "the instance is out of touch with etcd");
}
