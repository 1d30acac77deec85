use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::*;

use super::{commit, offer, records, unready};
use crate::support::configs::{alter_quota, describe_quotas};
use crate::support::consumers::{beat, join};
use crate::support::{Batch, Server, requests};

#[test]
fn in_the_warmup_consumers_are_served_and_producers_are_told_to_retry() {
    let server = Server::start("flow.warmup = '1h'");
    let mut client = server.client();
    let topic = client.create_topic("t", 1, &[]);
    let why = "the instance is warming up";
    assert_eq!(offer(&mut client, &topic, &records(1)), Some((NotEnoughReplicas, why.into())));
    assert_eq!(unready(&server, "t").as_deref(), Some(why));
    commit(&mut client, "g", &topic, 0);
    assert_eq!(
        (client.ask(&join("g", "a", &["t"])).error_code, client.fetch(&topic, 0, 0).error_code),
        (0, 0)
    );
    assert!(server.http_get("/health").starts_with("HTTP/1.1 200"));
}

#[test]
fn a_batch_that_takes_no_answer_waits_for_the_end_of_the_warmup() {
    let server = Server::start("flow.warmup = '1s'");
    let mut client = server.client();
    let topic = client.create_topic("t", 1, &[]);
    client.send_only(&requests::produce(&topic, 0, records(1).encode()).with_acks(0), 9);
    assert_eq!(client.append(&topic, 0, &records(1)), 1);
}

#[test]
fn members_of_all_groups_share_max_subscriptions() {
    let server = Server::start("flow.max_subscriptions = 2");
    let mut client = server.client();
    let classic =
        |group| server.client().call(&requests::join_group(group, "", &["t"]), 3).error_code;
    assert_eq!((classic("a"), client.ask(&join("b", "m", &["t"])).error_code), (0, 0));
    let full = GroupMaxSizeReached.code();
    assert_eq!((classic("c"), client.ask(&join("b", "n", &["t"])).error_code), (full, full));
    assert_eq!(client.ask(&join("b", "m", &["t"])).error_code, 0, "a member keeps its place");
    client.ask(&beat("b", "m", -1));
    assert_eq!(classic("c"), 0);
}

#[test]
fn a_quota_outlasts_a_restart_and_throttles_only_its_client() {
    let mut server = Server::start("");
    let topic = server.client().create_topic("t", 1, &[]);
    let rates = |rate| {
        alter_quota(
            &[("client-id", Some("greedy"))],
            &[("producer_byte_rate", rate), ("consumer_byte_rate", rate)],
        )
    };
    assert_eq!(server.client().ask(&rates(Some(100_000.0))).entries[0].error_code, 0);
    server.kill();
    server.resume();
    let produce = requests::produce(&topic, 0, Batch::filled(130_000).encode());
    let (mut greedy, began) = (server.client().named("greedy"), Instant::now());
    assert_eq!(
        [server.client().ask(&produce), greedy.ask(&produce)].map(|it| it.throttle_time_ms),
        [0, 300]
    );
    let fetched = greedy.ask(&requests::fetch(&topic, 0, 0));
    assert!(began.elapsed() >= Duration::from_millis(300), "its next request has to wait");
    assert_eq!(fetched.throttle_time_ms, 300, "it is given one batch of the two");

    server.client().ask(&rates(None));
    assert_eq!(greedy.ask(&produce).throttle_time_ms, 0);
    assert_eq!(greedy.ask(&describe_quotas(&[])).entries, Some(Vec::new()));
    let refused =
        greedy.ask(&alter_quota(&[("user", None)], &[("request_percentage", Some(50.0))]));
    assert_eq!(refused.entries[0].error_code, InvalidRequest.code());
}

#[test]
fn each_log_has_its_own_switch() {
    let lines = [
        "group has a new target",
        r#"joined, as member "a" of group "g""#,
        "stored offsets 0 to 1 of t-0",
        "bytes of t-0, from offset 1",
    ];
    let mut server = Server::start("");
    let topic = server.client().create_topic("t", 1, &[]);
    let shown = |server: &Server| lines.map(|line| server.log().contains(line));
    let mut client = server.client();
    client.ask(&join("other", "a", &["t"]));
    assert_eq!(shown(&server), [true, false, false, false]);

    server.restart_with("[log]\nsubscriptions = true\nmessages = true");
    let mut client = server.client();
    client.ask(&join("g", "a", &["t"]));
    client.append(&topic, 0, &Batch::of(&["private", "private"]));
    client.fetch(&topic, 0, 1);
    assert_eq!((shown(&server), server.log().contains("private")), ([true; 4], false));

    server.terminate();
    server.set_config("[log]\nmain = false\nmessages = true");
    let mut client = server.resume_silently();
    client.ask(&join("g", "b", &["t"]));
    client.fetch(&topic, 0, 1);
    assert_eq!((shown(&server), server.log().lines().count()), ([false, false, false, true], 1));
}
