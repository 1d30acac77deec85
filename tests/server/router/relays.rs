//! What becomes of a redirected connection's requests.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::thread;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;
use regex::Regex;

use super::fake::{Fake, LARGE_ANSWER};
use super::*;
use crate::support::samples;

#[test]
fn every_version_of_every_request_is_relayed_or_refused_and_changes_nothing_here() {
    let target = Server::start("");
    let gateway = Server::start(&pool(&[target.address()], "local_target_filter = 'local'"));
    // A topic of the same name is here, for a request that strays to find.
    let here = gateway.client().named("local").create_topic("topic", 1, &[]);
    target.client().create_topic("topic", 1, &[]);

    let code = Regex::new(r"error_code: ([1-9]\d*)").unwrap();
    let relayed = || gateway.metric("sluicegate_router_relayed_requests_total");
    let (mut client, mut refusals) = (gateway.client(), BTreeMap::<_, BTreeSet<_>>::new());
    for sample in samples::all(&here, "group") {
        let (before, key, version) = (relayed(), sample.key, sample.version);
        client.send_bytes(&sample.frame);
        let answer = sample.decode(client.receive_frame().expect("an answer"));
        if relayed() == before && key != ApiKey::ApiVersions {
            let codes = code.captures_iter(&answer).map(|it| it[1].parse::<i16>().unwrap());
            let codes = Vec::from_iter(BTreeSet::from_iter(codes));
            assert_eq!(codes.len(), 1, "{key:?} v{version}: {answer}");
            refusals.entry(codes[0]).or_default().insert(format!("{key:?}"));
        }
    }
    let owners = [
        "DeleteRecords",
        "DescribeProducers",
        "Fetch",
        "ListOffsets",
        "OffsetForLeaderEpoch",
        "Produce",
        "WriteTxnMarkers",
    ];
    assert_eq!(Vec::from_iter(refusals.remove(&NOT_HERE).unwrap()), owners);
    let coordinators = refusals.remove(&ResponseError::NotCoordinator.code()).unwrap();
    let is_for_a_coordinator = |name: &String| {
        name != "ListGroups" && name.contains("Group")
            || name != "WriteTxnMarkers" && name.contains("Txn")
            || ["DescribeTransactions", "Heartbeat", "OffsetCommit", "OffsetDelete", "OffsetFetch"]
                .contains(&&**name)
    };
    let all = samples::all(&here, "group").into_iter().map(|it| format!("{:?}", it.key));
    assert_eq!(coordinators, all.filter(is_for_a_coordinator).collect());
    let logins = refusals.remove(&ResponseError::IllegalSaslState.code()).unwrap();
    assert_eq!(Vec::from_iter(logins), ["SaslAuthenticate", "SaslHandshake"]);
    assert_eq!(refusals, BTreeMap::new());

    let mut local = gateway.client().named("local");
    assert!(local.read_records(&here, 0).is_empty());
    assert!(local.ask(&ListGroupsRequest::default()).groups.is_empty());
    let all_topics = MetadataRequest::default().with_topics(None);
    assert_eq!(local.ask(&all_topics).topics.len(), 2, "the topic, and that of the offsets");
    let retention = |client: &mut Client| {
        let request = requests::describe_configs(requests::TOPIC, "topic", &["retention.ms"]);
        client.ask(&request).results[0].configs[0].value.clone().unwrap()
    };
    assert_eq!(&*retention(&mut target.client()), "3600000");
    assert_eq!(&*retention(&mut local), "604800000");

    let incremental = requests::fetch(&here, 0, 0).with_session_id(1).with_session_epoch(1);
    assert_eq!(client.ask(&incremental).error_code, ResponseError::FetchSessionIdNotFound.code());
}

#[test]
fn a_client_is_offered_only_the_versions_that_its_target_has_too() {
    let fake = Fake::start();
    let gateway = Server::start(&pool(&[fake.address], ""));
    let mut client = gateway.client();
    let offered = client.ask(&requests::api_versions()).api_keys;
    let offered: Vec<_> =
        offered.iter().map(|it| (it.api_key, it.min_version, it.max_version)).collect();
    assert_eq!(offered, [(1, 4, 11), (3, 0, 8), (16, 0, 2), (18, 0, 3), (29, 1, 1), (60, 0, 0)]);
    assert_eq!(client.call(&requests::metadata(&[]), 8).cluster_id.as_deref(), Some("fake"));
    assert!(fake.seen.lock().unwrap().contains(&(ApiKey::Metadata, "test".into())));

    assert_eq!(sent_to(&mut client), None);
    gateway.wait_for_log("it serves no version of Metadata in 12..=12");
}

#[test]
fn a_target_that_dies_in_mid_answer_closes_the_connection_and_is_not_asked_again() {
    let fake = Fake::start();
    let gateway = Server::start(&pool(&[fake.address], ""));
    let mut client = gateway.client();
    client.send(&ListGroupsRequest::default(), 2);
    assert_eq!(client.receive_frame(), None);
    gateway.wait_for_log("has failed: the connection was closed");
    let seen = fake.seen.lock().unwrap().clone();
    assert_eq!(seen.iter().filter(|it| it.0 == ApiKey::ListGroups).count(), 1);
    assert_eq!(gateway.metric("sluicegate_router_relay_failures_total"), 1.0);
}

#[test]
fn large_answers_wait_for_their_share_of_the_memory() {
    let fake = Fake::start();
    let config = pool(&[fake.address], "[flow]\nmemory = '8MiB'");
    let gateway =
        Server::start(&config.replace("router = ", "max_request_size = '1MiB'\nrouter = "));
    let mut clients = [(); 6].map(|()| gateway.client());
    clients.iter_mut().for_each(|it| it.send(&DescribeClusterRequest::default(), 0));
    thread::scope(|scope| {
        for client in &mut clients {
            scope.spawn(|| assert!(client.receive_frame().unwrap()[4..] == vec![7; LARGE_ANSWER]));
        }
    });
    assert!(gateway.metric("sluicegate_flow_memory_waits_total") > 0.0);
    wait_until("the memory to be free", || gateway.metric("sluicegate_flow_memory_bytes") == 0.0);
}

#[test]
fn a_target_that_advertises_the_gateway_is_not_used() {
    let fake = Fake::start();
    let gateway = Server::start(&pool(&[fake.address], &format!("{BRISK}\nquorum_timeout = '0s'")));
    await_healthy(&gateway, 1);
    *fake.advertised.lock().unwrap() = gateway.address();
    gateway.wait_for_log("so its clients would come back here");
    assert_eq!(port_for(&gateway, "app"), None);
    assert_eq!(decisions(&gateway, "unavailable"), 1.0);
}

#[test]
fn a_chain_carries_the_source_address_and_stops_where_it_began() {
    let mut first = Server::start("");
    let by_ip = |local: &str| {
        format!(
            "key_type = 'source_ip'\nlocal_target_filter = '{local}'\ntrusted_relays = ['127.0.0.1']"
        )
    };
    let third = Server::start(&pool(&[first.address()], &by_ip("127.0.0.13")));
    let second = Server::start(&pool(&[third.address()], &by_ip("127.0.0.1")));
    first.restart_with(&pool(&[second.address()], &by_ip("127.0.0.11")));
    [&first, &second, &third].into_iter().for_each(|it| await_healthy(it, 1));

    let from =
        |host| sent_to(&mut Client::connect_from(Ipv4Addr::new(127, 0, 0, host), first.address()));
    assert_eq!([11, 1, 13, 14].map(from), [port(&first), port(&second), port(&third), None]);
    assert!(first.wait_for_log("has come back").contains("at 127.0.0.14"));
}

#[test]
fn a_request_that_an_old_target_has_no_form_for_closes_only_its_connection() {
    let fake = Fake::start();
    *fake.acls_error.lock().unwrap() = ResponseError::ClusterAuthorizationFailed;
    let gateway = Server::start(&pool(&[fake.address], ""));
    let mut client = gateway.client();
    client.send(&requests::metadata(&[&"x".repeat(40_000)]), 12);
    assert_eq!(client.receive_frame(), None);
    gateway.wait_for_log("the request does not fit version 8");
    assert_eq!(port_for(&gateway, "app"), Some(fake.address.port()));
}
