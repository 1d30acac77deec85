//! `sluicegate site`, and the JSON API behind it.

use std::net::TcpListener;
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::support::requests::{self, BROKER, DELETE, SET, TAKE_RATE};
use crate::support::{Batch, Server, Site, Topic, wait_for, wait_until};

const PROMPT: &str = "site.failure_timeout = '2s'\nsite.return_delay = '0s'";
const OFFSETS: &str = "__consumer_offsets";

fn run(admin: impl ToString, command: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_sluicegate"))
        .arg("site")
        .args(command.split(' '))
        .env("SLUICEGATE_ADMIN", admin.to_string())
        .output()
        .unwrap()
}

#[track_caller]
fn text(server: &Server, command: &str) -> String {
    let Output { status, stdout, stderr } = run(server.admin(), command);
    assert!(status.success() && stderr.is_empty(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

#[track_caller]
fn json(server: &Server, command: &str) -> Value {
    serde_json::from_str(&text(server, &format!("{command} --json"))).unwrap()
}

#[track_caller]
fn assert_fails(admin: impl ToString, command: &str, words: &str) {
    let Output { status, stdout, stderr } = run(admin, command);
    let stderr = String::from_utf8(stderr).unwrap();
    assert_eq!((status.code(), stdout.len(), stderr.lines().count()), (Some(1), 0, 1), "{stderr}");
    assert!(stderr.starts_with("error: ") && stderr.contains(words), "{stderr}");
}

/// One field of each instance.
fn column(status: &Value, field: &str) -> Value {
    status["instances"].as_array().unwrap().iter().map(|it| it[field].clone()).collect()
}

fn has_row(table: &str, start: &str) -> bool {
    table.lines().any(|line| Vec::from_iter(line.split_whitespace()).join(" ").starts_with(start))
}

#[track_caller]
fn await_calm(server: &Server) -> Value {
    wait_for("no topic to need attention", || {
        Some(json(server, "status")).filter(|status| status["topics"] == json!([]))
    })
}

/// A topic in which each partition holds its own number.
fn numbered(site: &Site, name: &str, partitions: i32, replicas: i16) -> Topic {
    let new = requests::new_topic(name, partitions, &[]).with_replication_factor(replicas);
    let topic = site.client().create(new);
    (0..partitions).for_each(|n| _ = site.append(&topic, n, &Batch::of(&[&n.to_string()])));
    topic
}

#[track_caller]
fn assert_intact(site: &Site, topic: &Topic, partitions: i32) {
    (0..partitions).for_each(|n| assert_eq!(site.read_values(topic, n), [n.to_string()]));
}

#[test]
fn one_instance_is_a_site_with_one_copy_of_everything() {
    let server = Server::start("site.name = 'shop'");
    let shown = text(&server, "status");
    let instance =
        format!("1 serving 1 50 50 {} - {}", server.address(), env!("CARGO_PKG_VERSION"));
    let short = "Every partition has an owner, which holds its only copy.";
    for row in ["Site shop", "etcd not used", &instance, short] {
        assert!(has_row(&shown, row), "no {row:?} in\n{shown}");
    }
    assert_eq!(server.metric("sluicegate_site_partitions_short"), 0.0);
    assert_eq!(text(&server, "rebalance"), "Nothing needs to move.\n");
    assert!(text(&server, "drain 1").contains("keeps 50 replicas"));
}

#[test]
fn a_command_that_fails_names_the_cause_and_the_cure() {
    let server = Server::start("");
    for (command, words) in [
        ("drain 7", "no instance 7; `site status` lists them"),
        ("remove 7", "no instance 7"),
        ("remove 1 --force", "instance 1 is running; stop it first"),
        ("rebalance --topic missing", "no topic \"missing\""),
        ("rebalance --replicas 2", "the site has 1; start more"),
        ("rebalance --replicas 0", "at least one replica"),
    ] {
        assert_fails(server.admin(), command, words);
    }
    let not_http = TcpListener::bind("127.0.0.1:0").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| drop(not_http.accept()));
        let command = format!("status --admin {}", not_http.local_addr().unwrap());
        assert_fails(server.admin(), &command, "with --admin or SLUICEGATE_ADMIN");
    });
}

#[test]
fn only_a_local_program_may_change_the_site() {
    let server = Server::start("");
    let post = |headers: &str, body: &str| {
        let start = format!("POST /api/v1/site/drain HTTP/1.1\r\nContent-Length: {}", body.len());
        server.http(&format!("{start}\r\n{}\r\n\r\n{body}", headers.replace('\n', "\r\n")))
    };
    let (good, order) = ("Host: localhost\nContent-Type: application/json", r#"{"instance":1}"#);
    for (answer, code) in [
        (post(&format!("{good}\nOrigin: http://shop.example"), order), "403"),
        (post("Host: shop.example\nContent-Type: application/json", order), "403"),
        (post("Host: localhost\nContent-Type: text/plain", order), "415"),
        (post(good, "{"), "400"),
        (post(good, r#"{"instance":1,"undoo":true}"#), "422"),
        (server.http_get("/api/v1/site/drain"), "405"),
    ] {
        assert!(answer.starts_with(&format!("HTTP/1.1 {code}")), "{answer}");
        assert!(answer.contains(r#"{"error":""#), "{answer}");
    }
    assert_eq!(column(&json(&server, "status"), "draining"), json!([false]));
    assert!(post(good, order).starts_with("HTTP/1.1 200"));
    assert_eq!(column(&json(&server, "status"), "draining"), json!([true]));
}

#[test]
#[ignore = "needs etcd"]
fn status_follows_a_site_as_it_grows_and_fails() {
    let mut site = Site::start(2, PROMPT);
    site.create_topic("early", 3, &[]);
    site[1].wait_for_log("topic early has 2 of its 3 replicas");
    assert!(has_row(&text(&site[2], "status"), "early 3 3 (want 3 replicas)"));

    site.add(3);
    assert_eq!(column(&await_calm(&site[3]), "held"), json!([53, 53, 53]));
    let owned = wait_for("the owners to be even", || {
        let owned: Vec<u32> =
            serde_json::from_value(column(&json(&site[3], "status"), "owned")).ok()?;
        owned.iter().all(|count| (17..=18).contains(count)).then_some(owned)
    });
    assert_eq!(owned.iter().sum::<u32>(), 53);
    assert_eq!([1, 2, 3].map(|id| site[id].metric("sluicegate_site_controller")), [1.0, 0.0, 0.0]);

    site.create_on("lonely", &[3], &[]);
    site[3].terminate();
    let shown = text(&site[2], "status");
    for row in
        ["Controller instance 1", "3 stopped 3 0 54", "early 3 - 3 - - -", "lonely 1 - 1 1 1 -"]
    {
        assert!(has_row(&shown, row), "no {row:?} in\n{shown}");
    }
    let gauges = ["instances_serving", "partitions_under_replicated", "partitions_ownerless"];
    assert_eq!(gauges.map(|it| site[2].metric(&format!("sluicegate_site_{it}"))), [2.0, 54.0, 1.0]);

    site.etcd.kill();
    wait_until("the outage to show", || json(&site[2], "status")["etcd"] == "out_of_touch");
    assert_fails(site[2].admin(), "drain 1", "etcd cannot be reached");
}

#[test]
#[ignore = "needs etcd"]
fn an_instance_is_drained_and_removed_with_every_record_kept() {
    let mut site = Site::start(3, "site.return_delay = '1h'");
    let (single, triple) = (numbered(&site, "single", 6, 1), numbered(&site, "triple", 6, 3));
    await_calm(&site[2]);

    let kept = text(&site[2], "drain 1");
    assert!(kept.contains("owns 0 partitions, and keeps 56 replicas"), "{kept}");
    site.add(4);
    assert_eq!(text(&site[4], "drain 1"), "Instance 1 is drained, and holds nothing.\n");
    assert_fails(site[2].admin(), "remove 1", "is running");
    site[1].terminate();
    assert!(site[2].run(&["site", "remove", "1"]).unwrap_err().contains("give --yes"));
    assert_eq!(json(&site[2], "remove 1 --yes"), json!({"instance": 1, "replicas": 0, "lost": 0}));

    assert_eq!(column(&await_calm(&site[3]), "id"), json!([2, 3, 4]));
    assert_intact(&site, &single, 6);
    assert_intact(&site, &triple, 6);
}

#[test]
#[ignore = "needs etcd"]
fn a_rebalance_fills_a_fourth_instance_and_raises_the_replica_count() {
    let mut site = Site::start(3, PROMPT);
    let topic = numbered(&site, "topic", 8, 1);
    await_calm(&site[1]);
    site.add(4);
    text(&site[1], "drain 4");
    assert_eq!(json(&site[1], "rebalance --topic topic"), json!({"topics": []}));
    text(&site[1], "drain 4 --undo");

    assert!(has_row(&text(&site[2], "rebalance --topic topic --dry-run"), "topic 2 2 2"));
    assert_eq!(column(&json(&site[2], "status"), "held")[3], 0);
    text(&site[2], "rebalance");
    let held: Vec<u32> = serde_json::from_value(column(&await_calm(&site[2]), "held")).unwrap();
    assert!(held.iter().all(|count| (39..=40).contains(count)), "{held:?}");
    assert_eq!(text(&site[3], "rebalance"), "Nothing needs to move.\n");

    assert_eq!(json(&site[4], "rebalance --topic topic --replicas 3")["topics"][0]["copies"], 16);
    site.await_partitions("topic", "three replicas in sync", |it| it.isr_nodes.len() == 3);
    site[1].terminate();
    assert_intact(&site, &topic, 8);
}

#[test]
#[ignore = "needs etcd"]
fn a_dead_instance_is_removed_and_its_replicas_are_made_again() {
    let mut site = Site::start(3, PROMPT);
    let (topic, lonely) = (numbered(&site, "topic", 3, 3), site.create_on("lonely", &[3], &[]));
    site.append(&lonely, 0, &Batch::of(&["lost"]));
    await_calm(&site[1]);
    site[3].kill();
    site.await_in_sync("topic", &[1, 2]);

    assert_fails(site[1].admin(), "remove 3", "partition lonely-0; start it and `site drain 3`");
    assert_eq!(column(&json(&site[1], "status"), "held")[2], 54);
    assert_eq!(
        json(&site[2], "remove 3 --force --yes"),
        json!({"instance": 3, "replicas": 54, "lost": 1})
    );
    assert!(has_row(&text(&site[1], "status"), "topic 3 3 (want 3 replicas) - - - -"));
    assert_eq!(site.append(&lonely, 0, &Batch::of(&["anew"])), 0);

    site.add(4);
    site.await_in_sync("topic", &[1, 2, 4]);
    site.await_in_sync(OFFSETS, &[1, 2, 4]);
    site.await_partitions("topic", "the owners to settle", |it| {
        it.leader_id == it.replica_nodes[0]
    });
    assert_intact(&site, &topic, 3);
}

#[test]
#[ignore = "needs etcd"]
fn a_throttle_holds_a_move_back_until_it_is_lifted() {
    let site = Site::start(2, PROMPT);
    let topic = site.create_on("topic", &[1], &[]);
    site.append(&topic, 0, &Batch::of(&["a"]));
    site.await_in_sync(OFFSETS, &[1, 2]);
    let throttle = |change| {
        let request = requests::incremental_alter_configs(BROKER, "2", &[change]);
        assert_eq!(site[2].client().ask(&request).responses[0].error_code, 0);
    };
    // A fetch that was sent before the throttle keeps its allowance, but cannot name this topic.
    throttle((SET, TAKE_RATE, Some("0")));

    let begun = text(&site[2], "rebalance --topic topic --replicas 2 --no-wait");
    assert!(begun.contains("The moves have begun"), "{begun}");
    // Other replication between the two goes on, and gives the move many chances.
    let other = site.create_on("other", &[1, 2], &[]);
    (0..20).for_each(|_| _ = site.append(&other, 0, &Batch::of(&["b"])));
    assert!(has_row(&text(&site[2], "status"), "topic 1 - - - - 1"));
    assert!(site[2].metric("sluicegate_site_partitions_moving") >= 1.0);

    throttle((DELETE, TAKE_RATE, None));
    site.await_in_sync("topic", &[1, 2]);
}
