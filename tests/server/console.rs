//! The console's JSON API and its shell. `compat-tests/test_console.py` has the pages themselves.

use bytes::Bytes;
use kafka_protocol::messages::JoinGroupRequest;
use serde_json::{Value, json};

use crate::support::requests::{self, delete_groups, delete_records, offset_commit};
use crate::support::transactions::init;
use crate::support::{Batch, Client, Codec, Record, Server, Site, consumers, wait_for, wait_until};

const MARKUP: &str = "<b>a&b</b>/../?#";
const MARKUP_IN_A_URL: &str = "%3Cb%3Ea%26b%3C/b%3E/../%3F%23";

fn ask(server: &Server, path: &str) -> (u16, Value) {
    let answer = server.http_get(&format!("/api/v1/{path}"));
    let (_, body) = answer.split_once("\r\n\r\n").unwrap();
    (answer[9..12].parse().unwrap(), serde_json::from_str(body).unwrap())
}

#[track_caller]
fn get(server: &Server, path: &str) -> Value {
    let (status, body) = ask(server, path);
    assert_eq!(status, 200, "{path}: {body}");
    body
}

/// One field of each item.
fn each(items: &Value, pointer: &str) -> Value {
    items.as_array().unwrap().iter().map(|it| it.pointer(pointer).cloned()).collect()
}

/// Checks only the fields that are expected.
#[track_caller]
fn assert_shows(found: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&found[name], value, "{name} of {found}");
    }
}

/// Every offset of partition 0, by following the pages forwards, and again backwards.
#[track_caller]
fn page_through(server: &Server, topic: &str, query: &str) -> Vec<i64> {
    let walk = |(ask, first, next, edge): (&str, i64, &str, &str)| {
        let (mut at, mut pages) = (json!(first), Vec::new());
        loop {
            let page = get(server, &format!("topics/{topic}/records?{query}&{ask}={at}"));
            pages.push(serde_json::from_value(each(&page["records"], "/offset")).unwrap());
            if page[next] == page[edge] {
                return pages;
            }
            assert_ne!(std::mem::replace(&mut at, page[next].clone()), at, "paging is stuck");
        }
    };
    let [forwards, mut backwards]: [Vec<Vec<i64>>; 2] =
        [("from", 0, "to", "end"), ("before", i64::MAX, "from", "start")].map(walk);
    backwards.reverse();
    assert_eq!(forwards.concat(), backwards.concat());
    forwards.concat()
}

/// Tries each instance until the group's coordinator takes it.
fn commit<'a>(servers: impl Iterator<Item = &'a Server> + Clone, group: &str, at: (&str, i64)) {
    let request = offset_commit(group, at.0, 0, at.1);
    let takes = |it: &Server| it.client().ask(&request).topics[0].partitions[0].error_code == 0;
    wait_until("the commit", || servers.clone().any(takes));
}

fn lag_series(group: &str) -> String {
    format!("sluicegate_group_lag_offsets{{group={group:?}}}")
}

#[test]
fn topics_are_listed_in_pages_with_their_sizes() {
    let server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("a.x", 2, &[("retention.ms", "-1")]);
    client.create_topic("a.y", 1, &[]);
    let batch = Batch::of(&["1", "2", "3"]);
    client.append(&topic, 1, &batch);
    let bytes = batch.encode().len();

    let first = get(&server, "topics?limit=2");
    assert_eq!(each(&first["topics"], "/kind"), json!(["internal", "writable"]));
    let expected =
        json!({"name": "a.x", "partitions": 2, "owners": [1], "bytes": bytes, "offsets": 3});
    assert_shows(&first["topics"][1], expected);
    assert_shows(&first, json!({"next": "a.x", "silent": []}));
    let second = get(&server, "topics?limit=1&after=a.x");
    assert_eq!((each(&second["topics"], "/name"), &second["next"]), (json!(["a.y"]), &Value::Null));

    let detail = get(&server, "topics/a.x");
    assert_shows(&detail, json!({"summary": first["topics"][1], "config": {"retention.ms": "-1"}}));
    assert_eq!(each(&detail["partitions"], "/end"), json!([0, 3]));
    assert_eq!(each(&detail["partitions"], "/replicas/0/bytes"), json!([0, bytes]));
}

#[test]
fn a_record_is_shown_with_all_its_parts() {
    let server = Server::start("");
    let topic = server.client().create_topic("t", 1, &[("retention.ms", "-1")]);
    let headers = vec![(Some("h".into()), Some("größe".into())), (Some("none".into()), None)];
    let binary = Record { value: Some(Bytes::from_static(b"\xff\x00")), ..Record::default() };
    let records = [Record { headers, ..Record::new(Some("k"), Some("aü")) }, binary];
    server.client().append(&topic, 0, &Batch::new(records).at(1000));
    server.client().append(&topic, 0, &Batch::keyed(&[("", None)]).at(2000));

    let text =
        |data: &str| json!({"encoding": "utf8", "data": data, "size": data.len(), "cut": false});
    let records = &get(&server, "topics/t/records")["records"];
    let headers =
        json!([{"key": text("h"), "value": text("größe")}, {"key": text("none"), "value": null}]);
    let expected =
        json!({"key": text("k"), "value": text("aü"), "headers": headers, "timestamp": 1000});
    assert_shows(&records[0], expected);
    assert_shows(&records[1]["value"], json!({"encoding": "base64", "data": "/wA="}));
    assert_shows(&records[2], json!({"key": text(""), "value": null, "transaction": null}));

    let cut = &get(&server, "topics/t/records?field_bytes=2")["records"][0];
    assert_eq!(cut["value"], json!({"encoding": "utf8", "data": "a", "size": 3, "cut": true}));
    assert_eq!(cut["headers_left_out"], 1);
    assert_eq!(each(&get(&server, "topics/t/records?time=1500")["records"], "/offset"), json!([2]));
    assert_shows(&get(&server, "topics/t/records?time=2001"), json!({"records": [], "from": 3}));
}

#[test]
fn pages_meet_exactly_in_either_direction_under_every_codec() {
    let server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("t", 1, &[]);
    assert_shows(&get(&server, "topics/t/records"), json!({"records": [], "from": 0, "to": 0}));
    for codec in Codec::ALL {
        client.append(&topic, 0, &Batch::of(&["a", "b", "c", "d", "e"]).compressed(codec));
    }
    client.ask(&delete_records(&topic, 0, 2));
    for limit in [1, 3, 5, 500] {
        assert_eq!(page_through(&server, "t", &format!("limit={limit}")), Vec::from_iter(2..30));
    }
    let newest = get(&server, "topics/t/records?limit=2");
    assert_eq!(each(&newest["records"], "/value/data"), json!(["d", "e"]));
    assert_shows(&newest, json!({"start": 2, "from": 28, "to": 30, "end": 30}));
}

#[test]
fn pages_cross_the_gaps_that_compaction_leaves() {
    let server = Server::start("storage.cleanup_interval = '20ms'");
    let mut client = server.client();
    let configs =
        [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let topic = client.create_topic("t", 1, &configs);
    for round in 0..4 {
        client.append(&topic, 0, &Batch::keyed(&[(&format!("kept-{round}"), Some("v"))]));
        for _ in 0..round * 5 {
            client.append(&topic, 0, &Batch::keyed(&[("again", Some("v")); 7]));
        }
    }
    wait_until("compaction", || {
        client.append(&topic, 0, &Batch::keyed(&[("again", Some("v"))]));
        client.read_records(&topic, 0).get(4).is_some_and(|it| it.offset >= 200)
    });
    let newest = get(&server, "topics/t/records?before=200&limit=3");
    assert_eq!(each(&newest["records"], "/offset"), json!([1, 37, 108]));
    let oldest = get(&server, "topics/t/records?from=2&limit=2");
    assert_eq!(each(&oldest["records"], "/offset"), json!([37, 108]));
}

#[test]
fn a_page_ends_early_when_it_is_large_or_has_inflated_much() {
    let server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("t", 1, &[]);
    let bomb = Batch::filled(30 << 20).compressed(Codec::Zstd);
    for _ in 0..4 {
        client.append(&topic, 0, &bomb);
    }
    let page = get(&server, "topics/t/records");
    assert_eq!(each(&page["records"], "/offset"), json!([1, 2, 3]));
    assert_shows(&page["records"][0]["value"], json!({"size": 30 << 20, "cut": true}));
    let page = get(&server, "topics/t/records?from=0&field_bytes=1048576");
    assert_eq!((each(&page["records"], "/offset"), &page["to"]), (json!([0, 1]), &json!(2)));
}

#[test]
fn a_record_says_what_became_of_its_transaction() {
    let server = Server::start("");
    let mut client = server.client();
    let (topic, mut producer) = (client.create_topic("t", 1, &[]), client.take_id(&init("w")));
    for (commits, state) in [(true, "CompleteCommit"), (false, "CompleteAbort")] {
        client.ask(&producer.produce(&topic, 0, 0, Batch::of(&["v"])));
        producer = producer.at_epoch(client.ask(&producer.end(commits)).producer_epoch);
        client.await_state("w", state);
    }
    client.ask(&producer.produce(&topic, 0, 0, Batch::of(&["v"])));
    let records = &get(&server, "topics/t/records")["records"];
    assert_eq!(each(records, "/transaction"), json!(["committed", "aborted", "pending"]));
    assert_eq!(page_through(&server, "t", "limit=1"), [0, 2, 4]);
}

#[test]
fn a_damaged_log_is_shown_as_offline_and_gives_no_records() {
    let mut server = Server::start("");
    let topic = server.client().create_topic("t", 1, &[("segment.bytes", "1048576")]);
    for _ in 0..3 {
        server.client().append(&topic, 0, &Batch::filled(600_000));
    }
    assert_eq!(page_through(&server, "t", "limit=2"), [0, 1, 2]);
    server.terminate();
    let oldest = &server.files_of("t", 0, "log")[0];
    let mut bytes = std::fs::read(oldest).unwrap();
    bytes[1000] ^= 1;
    std::fs::write(oldest, bytes).unwrap();
    server.resume();

    let (status, body) = ask(&server, "topics/t/records");
    assert!(status == 503 && body.to_string().contains("is damaged"), "{body}");
    let expected = json!({"offline": 1, "offline_partitions": ["t-0"]});
    assert_shows(&get(&server, "instances")["instances"][0], expected);
    assert_shows(&get(&server, "topics/t")["summary"], json!({"offline": 1, "unmeasured": 1}));
}

fn found_classic(client: &mut Client, group: &str) {
    let join = requests::join_group(group, "", &["t"]);
    let member = client.call::<JoinGroupRequest>(&join, 3).member_id;
    assert_eq!(client.ask(&requests::sync_group(group, &member, 1, &[])).error_code, 0);
}

#[test]
fn groups_of_both_protocols_show_their_members_homes_and_lag() {
    let server = Server::start("groups.classic_assignment = 'always'");
    let mut client = server.client().named(MARKUP);
    let topic = client.create_topic("t", 2, &[]);
    client.create_topic("other", 1, &[]);
    client.append(&topic, 0, &Batch::of(&["a"; 10]));
    for (group, at) in [(MARKUP, ("t", 3)), ("modern", ("t", 1)), ("ahead", ("other", i64::MAX))] {
        commit([&server].into_iter(), group, at);
    }
    found_classic(&mut client, MARKUP);
    assert_eq!(client.ask(&consumers::join("modern", "m", &["t"])).error_code, 0);

    let list = get(&server, "groups");
    assert_eq!(each(&list["groups"], "/id"), json!(["modern", MARKUP, "ahead"]));
    assert_eq!(each(&list["groups"], "/lag"), json!([9, 7, 0]));
    assert_shows(&list, json!({"total": 3, "silent": []}));
    for (place, id, protocol) in [(0, "modern", "consumer"), (1, MARKUP_IN_A_URL, "classic")] {
        let group = get(&server, &format!("group?id={id}"));
        assert_eq!(group["summary"], list["groups"][place]);
        assert_shows(&group["summary"], json!({"protocol": protocol, "members": 1, "local": 2}));
        let member =
            json!({"client_id": MARKUP, "home": "1", "home_reason": "host", "assigned": 2});
        assert_shows(&group["members"][0], member);
        assert_shows(&group["partitions"][0], json!({"member": 0, "local": true, "end": 10}));
        assert_shows(&group["partitions"][1], json!({"committed": null, "lag": null, "end": 0}));
    }
    assert_eq!(get(&server, "group?id=ahead")["partitions"][0]["committed"], i64::MAX);
    for (query, id, total) in
        [("limit=1", "modern", 3), ("contains=%3Cb", MARKUP, 1), ("topic=other", "ahead", 1)]
    {
        let list = get(&server, &format!("groups?{query}"));
        assert_eq!((each(&list["groups"], "/id"), &list["total"]), (json!([id]), &json!(total)));
    }
}

#[test]
fn a_groups_lag_is_a_metric_for_as_long_as_the_group_lasts() {
    let server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("t", 1, &[]);
    client.append(&topic, 0, &Batch::of(&["a"; 10]));
    for group in ["g\\\"} 7\n", &"long".repeat(64), "sluicegate-forward.elsewhere.up"] {
        commit([&server].into_iter(), group, ("t", 4));
    }
    assert_eq!(server.metric(&lag_series("g\\\"} 7\n")), 6.0);
    assert_eq!(server.metric("sluicegate_group_lag_offsets"), 6.0);
    assert_eq!(server.metric("sluicegate_group_lag_left_out"), 1.0);
    client.ask(&delete_groups(&["g\\\"} 7\n"]));
    assert!(server.metric("sluicegate_group_lag_offsets").is_nan());
}

#[test]
fn bad_input_is_answered_with_its_cause() {
    let server = Server::start("");
    server.client().create_topic("t", 1, &[]);
    for (path, status, cause) in [
        ("topics?limit=0", 400, "from 1 to 20000"),
        ("topics?limt=1", 400, "unknown field"),
        ("topics/nope", 404, "no topic"),
        ("topics/%ff", 400, "UTF-8"),
        ("topics/nope/records", 404, "no topic"),
        ("topics/t/records?partition=1", 404, "no partition 1"),
        ("topics/t/records?partition=-1", 404, "no partition -1"),
        ("topics/t/records?from=-1", 400, "none below 0"),
        ("topics/t/records?from=1&before=2", 400, "at most one"),
        ("topics/t/records?from=9223372036854775808", 400, "too large"),
        ("topics/t/records?limit=501", 400, "from 1 to 500"),
        ("topics/t/records?field_bytes=1048577", 400, "from 1 to 1048576"),
        ("groups?topic=nope", 404, "no topic"),
        ("group", 400, "missing field"),
        ("group?id=", 404, "no such group"),
    ] {
        let (found, body) =
            wait_for("the groups to load", || Some(ask(&server, path)).filter(|it| it.0 != 503));
        assert!(
            found == status && body["error"].as_str().unwrap().contains(cause),
            "{path}: {body}"
        );
    }
    let delete = server.http("DELETE /api/v1/topics/t HTTP/1.1\r\nHost: localhost\r\n\r\n");
    assert!(delete.starts_with("HTTP/1.1 405"), "{delete}");
}

#[test]
fn all_data_is_behind_the_guard() {
    let server = Server::start("[admin]\ntoken = 'all'\nread_token = 'read'");
    server.client().create_topic("t", 1, &[]);
    commit([&server].into_iter(), "g", ("t", 0));
    for path in ["instances", "topics", "topics/t", "topics/t/records", "groups", "group?id=g"] {
        let for_reader = if path.ends_with("records") { "403" } else { "200" };
        for (headers, status) in [
            ("Host: localhost", "401"),
            ("Host: localhost\r\nAuthorization: Bearer all", "200"),
            ("Host: localhost\r\nAuthorization: Bearer read", for_reader),
            ("Host: rebound.example\r\nAuthorization: Bearer read", "403"),
            ("Host: localhost\r\nOrigin: http://page.example\r\nAuthorization: Bearer read", "403"),
        ] {
            let answer = server.http(&format!("GET /api/v1/{path} HTTP/1.1\r\n{headers}\r\n\r\n"));
            assert_eq!(&answer[9..12], status, "{path} with {headers}");
            assert_eq!(answer.contains("cache-control: no-store"), status == "200");
        }
    }
}

#[test]
fn the_consoles_files_are_open_and_may_load_nothing_from_elsewhere() {
    let server = Server::start("admin.token = 'all'");
    let dir = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src/admin/console");
    for file in dir.read_dir().unwrap().map(|it| it.unwrap().path()) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let path = if name == "index.html" { "/".into() } else { format!("/console/{name}") };
        let answer = server.http_get(&path);
        if ["mod.rs", "types.d.ts"].contains(&name) {
            assert!(answer.starts_with("HTTP/1.1 401"), "{answer}");
        } else {
            assert!(
                answer.ends_with(&std::fs::read_to_string(&file).unwrap()),
                "{name} is not served"
            );
            assert!(
                answer.contains("content-security-policy: default-src 'none'; script-src 'self';")
            );
        }
    }
}

/// On a busy machine any instance may be late, so this asks until only these are silent.
#[track_caller]
fn get_without(silent: &[i32], server: &Server, path: &str) -> Value {
    let is_whole = |it: &(u16, Value)| it.0 == 200 && it.1["silent"] == json!(silent);
    wait_for(path, || Some(ask(server, path)).filter(is_whole)).1
}

#[test]
#[ignore = "needs etcd"]
fn each_instance_of_a_site_tells_the_same_and_names_one_that_is_silent() {
    // The paused instance must keep its place, so that it is asked.
    let settings = "site.failure_timeout = '10m'\nsite.replica_lag_timeout = '10m'\nsite.return_delay = '100ms'";
    let mut site = Site::start(3, settings);
    let shards_of_3 = wait_for("each instance to coordinate", || {
        let shards = site.await_partitions("__consumer_offsets", "owners to settle", |it| {
            it.isr_nodes.len() == 3 && it.leader_id == it.replica_nodes[0]
        });
        Some(shards.iter().filter(|it| it.leader_id == 3).count()).filter(|count| *count >= 16)
    });
    let groups = Vec::from_iter((0..6).map(|number| format!("g{number}")));
    for (name, replicas) in [("near", [1, 2]), ("far", [3, 2])] {
        let topic = site.create_on(name, &replicas, &[]);
        site.append(&topic, 0, &Batch::of(&[name; 5]));
        groups.iter().for_each(|group| commit(site.instances.values(), group, (name, 2)));
    }
    let all = || site.instances.values();
    for server in all() {
        let whole = |path: &str| get_without(&[], server, path);
        wait_until("every group's lag", || {
            let list = whole("groups");
            each(&list["groups"], "/lag") == json!(vec![6; 6]) && list["missing_shards"] == 0
        });
        assert_eq!(each(&whole("instances")["instances"], "/id"), json!([1, 2, 3]));
        assert_eq!(each(&whole("topics?after=a")["topics"], "/offsets"), json!([5, 5]));
        let replicas = &whole("topics/far")["partitions"][0]["replicas"];
        let bytes = Batch::of(&["far"; 5]).encode().len();
        assert_eq!(each(replicas, "/bytes"), json!([bytes, bytes]));
        let page = get(server, "topics/far/records?limit=1");
        assert_eq!(page["owner"], 3);
        assert_eq!(each(&page["records"], "/value/data"), json!(["far"]));
        for group in &groups {
            let partitions = &whole(&format!("group?id={group}"))["partitions"];
            assert_eq!(each(partitions, "/lag"), json!([3, 3]));
        }
    }
    for group in &groups {
        let series = || all().map(|it| it.metric(&lag_series(group))).filter(|it| !it.is_nan());
        wait_until("one instance to show the whole lag", || series().eq([6.0]));
    }

    let list = get_without(&[], &site[1], "groups");
    let mut listed = list["groups"].as_array().unwrap().iter();
    let group = listed.find(|it| it["coordinator"] != 3).unwrap();
    let asked = group["coordinator"].as_i64().unwrap() as i32;
    site[3].pause();
    let partial = |path| get_without(&[3], &site[asked], path);
    assert_eq!(partial("instances")["here"], asked);
    assert_eq!(each(&partial("topics?after=a")["topics"], "/unmeasured"), json!([1, 0]));
    let list = partial("groups");
    assert_shows(&list["groups"][0], json!({"lag": 3, "unmeasured": 1}));
    assert_eq!(list["missing_shards"], shards_of_3);
    let series = lag_series(group["id"].as_str().unwrap());
    wait_until("a scrape with the rest of the lag", || site[asked].metric(&series) == 3.0);
    let (status, body) = ask(&site[asked], "topics/far/records");
    assert!(status == 503 && body.to_string().contains("instance 3, does not answer"), "{body}");
}
