//! `sluicegate group`.

use std::net::{Ipv4Addr, TcpListener};
use std::process::{Command, Output, Stdio};

use kafka_protocol::messages::{ConsumerProtocolSubscription, JoinGroupRequest};
use kafka_protocol::protocol::Encodable;
use serde_json::{Value, json};

use crate::support::{
    Batch, Client, Server, Site, consumers, requests, text, wait_for, wait_until,
};

fn command(bootstrap: impl ToString, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sluicegate"));
    command.arg("group").args(arguments).env("SLUICEGATE_BOOTSTRAP", bootstrap.to_string());
    command
}

#[track_caller]
fn printed(server: &Server, arguments: &[&str]) -> String {
    let Output { status, stdout, stderr } = command(server.address(), arguments).output().unwrap();
    assert!(status.success() && stderr.is_empty(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// What is printed, with one space between cells.
#[track_caller]
fn lines(server: &Server, arguments: &[&str]) -> Vec<String> {
    let squeezed = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    printed(server, arguments).lines().map(squeezed).collect()
}

#[track_caller]
fn described(server: &Server, group: &str) -> Value {
    serde_json::from_str(&printed(server, &["describe", group, "--json"])).unwrap()
}

/// A join with an assignor of its own, so that the site leaves the assignment alone.
fn join(group: &str, rack: Option<&str>) -> JoinGroupRequest {
    let subscription = ConsumerProtocolSubscription::default()
        .with_topics(vec![text("t")])
        .with_rack_id(rack.map(text));
    let mut metadata = vec![0, 3];
    subscription.encode(&mut metadata, 3).unwrap();
    let protocol = requests::protocol("mine", &[]).with_metadata(metadata.into());
    requests::join_group(group, "", &[]).with_protocols(vec![protocol])
}

/// Makes a stable group whose one member has these partitions of `t`, and gives the member's id.
fn found(client: &mut Client, join: &JoinGroupRequest, partitions: &[i32]) -> String {
    let member = client.call(join, 3).member_id;
    let mut sync = requests::sync_group(&join.group_id, &member, 1, &[(&member, "")]);
    sync.assignments[0].assignment = requests::assignment("t", partitions);
    assert_eq!(client.call(&sync, 3).error_code, 0);
    member.to_string()
}

fn commit(client: &mut Client, group: &str, partition: i32, offset: i64) {
    let answer = client.ask(&requests::offset_commit(group, "t", partition, offset));
    assert_eq!(answer.topics[0].partitions[0].error_code, 0);
}

#[test]
fn a_group_is_shown_with_its_members_partitions_and_lag() {
    let server = Server::start("instance.rack = 'a'");
    assert_eq!(lines(&server, &["list"]), ["There are no groups."]);
    let mut client = server.client();
    let topic = client.create_topic("t", 3, &[]);
    client.append(&topic, 0, &Batch::of(&["a", "b", "c"]));
    commit(&mut client, "readers", 0, 1);
    commit(&mut client, "readers", 2, 0);
    commit(&mut client, "idle", 0, 3);
    let member = found(&mut client, &join("readers", Some("a")), &[1, 0]);
    found(&mut client, &join("workers", None).with_protocol_type(text("connect")), &[0]);

    assert_eq!(
        lines(&server, &["list"]),
        [
            "GROUP STATE PROTOCOL COORDINATOR",
            "idle Empty classic 1",
            "readers Stable classic 1",
            "workers Stable classic (connect) 1"
        ]
    );
    assert_eq!(
        lines(&server, &["describe", "readers"]).join("\n"),
        format!(
            "Group readers\nState Stable\nProtocol classic\nAssignor mine\n\
             Local 100%, 2 of 2 partitions\n\n\
             MEMBER CLIENT ID HOST HOME REASON PARTITIONS LOCAL\n\
             {member} test 127.0.0.1 a client_rack 2 2\n\n\
             TOPIC PARTITION OWNER RACK LOCAL COMMITTED END LAG MEMBER\n\
             t 0 1 a yes 1 3 2 {member}\nt 1 1 a yes - 0 - {member}\nt 2 1 a - 0 0 0 -"
        )
    );
    assert_eq!(
        described(&server, "idle"),
        json!({
            "group": "idle", "state": "Empty", "protocol": "classic", "protocol_type": "",
            "assignor": null, "members": [], "assigned": 0, "local": 0, "local_share": null,
            "partitions": [{
                "topic": "t", "partition": 0, "owner": 1, "rack": "a", "member": null,
                "local": null, "committed": 3, "end": 3, "lag": 0
            }]
        })
    );
    assert_eq!(described(&server, "workers")["partitions"], json!([]));
}

#[test]
fn a_home_is_the_sites_word_and_is_told_only_to_those_who_ask() {
    let server = Server::start("instance.rack = 'a'");
    server.client().create_topic("t", 1, &[]);
    found(&mut server.client(), &join("near", Some("no such rack")), &[0]);
    let mut far = Client::connect_from(Ipv4Addr::new(127, 0, 0, 9), server.address());
    found(&mut far, &join("far", Some("no such rack")), &[0]);

    let shown = |group| {
        let group = described(&server, group);
        json!([group["members"][0]["home"], group["local_share"]])
    };
    assert_eq!(shown("near"), json!([{"rack": "a", "reason": "host"}, 1.0]));
    assert_eq!(shown("far"), json!([null, 0.0]));
    let unasked = far.ask(&requests::describe_groups(&["near"]));
    assert!(unasked.groups[0].members[0].unknown_tagged_fields.is_empty());
}

#[test]
fn a_group_of_the_consumer_protocol_is_shown_alike() {
    let server = Server::start("instance.rack = 'a'");
    let mut client = server.client();
    let topic = client.create_topic("t", 2, &[]);
    client.append(&topic, 1, &Batch::of(&["a", "b"]));
    commit(&mut client, "g", 1, 1);
    let mut epoch = client.ask(&consumers::join("g", "m", &["t"])).member_epoch;
    wait_until("the assignment", || {
        epoch = client.ask(&consumers::beat("g", "m", epoch)).member_epoch;
        client.ask(&consumers::describe(&["g"])).groups[0].group_state == *"Stable"
    });

    assert_eq!(lines(&server, &["list"])[1], "g Stable consumer 1");
    assert_eq!(
        lines(&server, &["describe", "g"]).join("\n"),
        "Group g\nState Stable\nProtocol consumer\nAssignor local-sticky\n\
         Local 100%, 2 of 2 partitions\n\n\
         MEMBER CLIENT ID HOST HOME REASON PARTITIONS LOCAL\nm test 127.0.0.1 a host 2 2\n\n\
         TOPIC PARTITION OWNER RACK LOCAL COMMITTED END LAG MEMBER\n\
         t 0 1 a yes - 0 - m\nt 1 1 a yes 1 2 1 m"
    );
    let unasked = client.ask(&consumers::describe(&["g"]));
    assert!(unasked.groups[0].members[0].unknown_tagged_fields.is_empty());
}

#[test]
fn what_clients_wrote_cannot_steer_a_terminal_or_stretch_a_table() {
    let server = Server::start("");
    let (name, mut client) = ("g\u{1b}[2J\n\u{9b}\u{202e}é", server.client());
    found(&mut client, &join(name, None).with_protocol_type(text(name)), &[]);
    found(&mut client, &join(&"x".repeat(30_000), None), &[]);
    let listed = lines(&server, &["list"]);
    assert_eq!(listed[1], "g?[2J???é Stable classic (g?[2J???é) 1");
    assert_eq!(listed[2], format!("{}... Stable classic 1", "x".repeat(250)));
    assert_eq!(lines(&server, &["describe", name])[0], "Group g?[2J???é");
    assert!(printed(&server, &["list", "--json"]).contains(r#""g\u001b[2J\n\u009b\u202eé""#));
    assert_eq!(described(&server, name)["group"], name);
}

#[test]
fn a_failure_is_one_line_with_the_cure_and_a_closed_pipe_is_none() {
    let server = Server::start("");
    let closed = TcpListener::bind("127.0.0.9:0").unwrap().local_addr().unwrap();
    for (bootstrap, arguments, words) in [
        (closed, ["list", "--json"], "--bootstrap"),
        (server.admin(), ["list", "--json"], "--bootstrap"),
        (server.address(), ["describe", "no\nsuch"], "`sluicegate group list`"),
        (server.address(), ["describe", &"x".repeat(40_000)], "32,767"),
    ] {
        let Output { status, stdout, stderr } = command(bootstrap, &arguments).output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert_eq!((status.code(), stdout.len(), stderr.lines().count()), (Some(1), 0, 1));
        assert!(stderr.starts_with("error: ") && stderr.contains(words), "{stderr}");
    }

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut list =
        command(closed, &["list", "--bootstrap", &format!("{closed},{}", server.address())]);
    let Output { status, stderr, .. } = list.stdout(Stdio::from(writer)).output().unwrap();
    assert!(status.success() && stderr.is_empty(), "{}", String::from_utf8_lossy(&stderr));
}

#[test]
#[ignore = "needs etcd"]
fn any_instance_tells_of_every_group_even_while_a_partition_has_no_owner() {
    let mut site = Site::start(3, "");
    let topic = site.client().create_topic("t", 3, &[]);
    let owners = [0, 1, 2].map(|partition| site.await_owner(&topic, partition));
    site.append(&topic, 1, &Batch::of(&["a"]));
    site.await_in_sync("__consumer_offsets", &[1, 2, 3]);
    let groups = ["a", "b", "c", "d"];
    for group in groups {
        let mut client = wait_for("the coordinator", || {
            let mut clients = site.instances.values().map(Server::client);
            clients.find_map(|mut client| {
                let answer = client.ask(&requests::offset_commit(group, "t", 1, 0));
                (answer.topics[0].partitions[0].error_code == 0).then_some(client)
            })
        });
        found(&mut client, &join(group, Some(&owners[0].to_string())), &[0, 1, 2]);
    }
    let column = |rows: &Value, field: &str| -> Value {
        rows.as_array().unwrap().iter().map(|it| it[field].clone()).collect()
    };
    let listed = serde_json::from_str(&printed(&site[2], &["list", "--json"])).unwrap();
    assert_eq!(column(&listed, "group"), json!(groups));
    let partitions = &described(&site[2], "a")["partitions"];
    assert_eq!(column(partitions, "owner"), json!(owners));
    assert_eq!(column(partitions, "local"), json!([true, false, false]));
    assert_eq!(column(partitions, "lag"), json!([null, 1, null]));
    assert_eq!(lines(&site[3], &["describe", "b"])[4], "Local 33%, 1 of 3 partitions");

    site[owners[1]].terminate();
    site.await_members(2);
    let partitions = &described(&site[owners[0]], "c")["partitions"];
    assert_eq!(column(partitions, "end"), json!([0, null, 0]));
}
