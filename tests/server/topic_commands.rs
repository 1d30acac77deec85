//! `sluicegate topic`, and what `group` does to the same topics.

use std::io::{BufRead, BufReader, Write};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::transactions::init;
use crate::support::{Batch, Codec, Server, Site, consumers, requests, wait_until};

/// What is printed, with one space between cells.
fn run(server: &Server, words: &str, input: impl AsRef<[u8]>) -> Result<String, String> {
    let squeezed = |text: String| {
        Vec::from_iter(text.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")))
            .join("\n")
    };
    server
        .run_with(&Vec::from_iter(words.split(' ')), input.as_ref())
        .map(squeezed)
        .map_err(squeezed)
}

#[track_caller]
fn printed(server: &Server, words: &str) -> String {
    run(server, words, "").unwrap()
}

#[track_caller]
fn check_refused(server: &Server, words: &str, why: &str) {
    let refusal = run(server, words, "x\n").unwrap_err();
    assert!(refusal.contains(why), "{refusal}");
}

#[test]
fn a_topic_is_created_changed_shown_and_deleted() {
    let server = Server::start("");
    let created = printed(
        &server,
        "topic create a.b --partitions 2 --config retention.ms=5000 --config segment.ms=7000",
    );
    assert_eq!(created, "Created a.b, with 2 partitions and 1 replica of each.");
    check_refused(&server, "topic create a.b", "the topic already exists");
    check_refused(&server, "topic create c --config retention.ms=soon", "retention.ms");
    printed(&server, "topic create other");
    printed(&server, "topic alter a.b --partitions 3 --unset segment.ms --config retention.ms=-1");
    run(&server, "topic produce a.b --partition 1", "x\ny").unwrap();
    assert_eq!(
        printed(&server, "topic list a.*"),
        "TOPIC PARTITIONS REPLICAS OUT OF SYNC NO OWNER\na.b 3 1 0 0"
    );
    assert_eq!(
        printed(&server, "topic describe a.b"),
        "Topic a.b, with 3 partitions\n\nPARTITION OWNER REPLICAS IN SYNC START END\n\
         0 1 1 1 0 0\n1 1 1 1 0 2\n2 1 1 1 0 0\n\nCONFIG VALUE\nretention.ms -1"
    );

    check_refused(&server, "topic delete a.b", "a.b 3 2\n\nerror: nothing has changed; give --yes");
    check_refused(&server, "topic delete a.b typo --yes", r#"there is no topic "typo""#);
    assert_eq!(printed(&server, "topic delete a.b other --yes"), "Deleted a.b, other.");
    assert_eq!(printed(&server, "topic list --json"), "[]");
    assert!(printed(&server, "topic list --internal").contains("__consumer_offsets 50"));
}

#[test]
fn keys_headers_tombstones_and_any_bytes_come_back_as_they_went() {
    let server = Server::start("");
    let input = b"k::v::w\nno key\ngone::\n\xff::\x1b[2J\n";
    let wrote =
        run(&server, "topic produce t -K :: -H h=1 -H i= --tombstones --compression zstd", input);
    assert_eq!(wrote.unwrap(), "Wrote 4 records to t.");
    let topic = server.client().find_topic("t").unwrap();
    assert_eq!(server.client().read_batches(&topic, 0)[0].codec, Codec::Zstd);
    assert_eq!(
        printed(&server, "topic consume t -n 2 -K = --headers"),
        "h=1,i= k=v::w\nh=1,i= =no key"
    );
    let shown =
        server.run(&["topic", "consume", "t", "--from", "-2", "--to-end", "--json"]).unwrap();
    let shown = shown
        .lines()
        .map(|it| serde_json::from_str::<Value>(it).unwrap())
        .map(|it| json!([it["offset"], it["key"], it["value"]]));
    assert_eq!(
        Vec::from_iter(shown),
        [json!([2, "gone", null]), json!([3, { "base64": "/w==" }, "\u{1b}[2J"])]
    );
}

#[test]
fn a_reader_begins_at_an_offset_a_time_or_its_groups_position() {
    let server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("t", 1, &[("retention.ms", "-1")]);
    client.append(&topic, 0, &Batch::of(&["a", "b"]).at(1_700_000_000_000));
    client.append(&topic, 0, &Batch::of(&["c", "d"]));
    let read = |flags| printed(&server, &format!("topic consume t -e {flags}")).replace('\n', "");
    assert_eq!(
        ["--from 1", "--from 2024-01-01T00:00:00Z", "--from end", "--from -9"].map(read),
        ["bcd", "cd", "", "abcd"]
    );
    assert_eq!(read("--offsets -n 1"), "0 0 2023-11-14T22:13:20.000Z a");
    assert_eq!(["--group g -n 3", "--group g", "--group g"].map(read), ["abc", "d", ""]);
    assert!(server.run(&["group", "seek", "g", "--to", "1h ago"]).unwrap().ends_with("4     2\n"));
    assert!(printed(&server, "group seek g --to -3 --dry-run").contains("t 0 2 1"));
    assert_eq!(read("--group g"), "cd");

    client.ask(&consumers::join("busy", "m", &["t"]));
    check_refused(&server, "topic consume t --group busy -e", "has members");
    check_refused(&server, "group delete busy --yes", "has members");
    check_refused(&server, "group delete g", "give --yes");
    assert_eq!(printed(&server, "group delete g --yes"), r#"Deleted group "g"."#);
    assert_eq!(read("--group g"), "abcd");
    check_refused(&server, "topic consume t --partition 1", "has no such partition");
    check_refused(&server, "topic consume typo", "there is no topic");
}

#[test]
fn readers_in_a_group_share_its_partitions_and_hand_them_over_when_they_stop() {
    let server = Server::start("groups.consumer_heartbeat_interval = '50ms'");
    let topic = server.client().create_topic("t", 2, &[]);
    let await_sharing = |members: usize| {
        wait_until("both partitions to have a member at home", || {
            let Ok(shown) = run(&server, "group describe g --json", "") else { return false };
            let group = serde_json::from_str::<Value>(&shown).unwrap();
            let [first, second] = [0, 1].map(|index| &group["partitions"][index]["member"]);
            group["local"] == 2 && 1 + usize::from(first != second) == members
        })
    };
    let mut readers = [(); 2].map(|()| {
        let command = ["topic", "consume", "t", "--group", "g", "--rack", "1"];
        let mut process = server.command_against(&command).spawn().unwrap();
        (BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap), process)
    });
    let write = |value| {
        (0..2).for_each(|index| _ = server.client().append(&topic, index, &Batch::of(&[value])))
    };
    await_sharing(2);
    write("shared");
    readers.iter_mut().for_each(|(lines, _)| assert_eq!(lines.next().unwrap(), "shared"));

    for (place, (lines, mut process)) in readers.into_iter().enumerate() {
        let mut lines = lines.fuse();
        if place == 1 {
            await_sharing(1);
            write("alone");
            assert_eq!(Vec::from_iter(lines.by_ref().take(2)), ["alone"; 2]);
        }
        kill_process(Pid::from_child(&process), Signal::TERM).unwrap();
        assert!(process.wait().unwrap().success() && lines.next().is_none());
    }
    assert_eq!(printed(&server, "topic consume t --group g -e"), "");
}

#[test]
fn a_reader_is_shown_only_what_is_committed_unless_it_asks() {
    let server = Server::start("");
    let mut client = server.client();
    let (topic, mut producer) = (client.create_topic("t", 1, &[]), client.take_id(&init("w")));
    for (value, commits) in [("aborted", false), ("committed", true)] {
        client.ask(&producer.produce(&topic, 0, 0, Batch::of(&[value])));
        producer = producer.at_epoch(client.ask(&producer.end(commits)).producer_epoch);
        client.await_state("w", if commits { "CompleteCommit" } else { "CompleteAbort" });
    }
    client.ask(&producer.produce(&topic, 0, 0, Batch::of(&["open"])));
    assert_eq!(printed(&server, "topic consume t -e"), "committed");
    assert_eq!(printed(&server, "topic consume t -e --uncommitted"), "aborted\ncommitted\nopen");
}

#[test]
fn both_ends_stream_through_a_restart_and_a_closed_pipe_is_no_error() {
    let mut server = Server::start("");
    server.client().create_topic("t", 1, &[]);
    let [mut writer, mut reader] = ["produce", "consume"]
        .map(|verb| server.command_against(&["topic", verb, "t"]).spawn().unwrap());
    let (mut input, mut lines) =
        (writer.stdin.take().unwrap(), BufReader::new(reader.stdout.take().unwrap()).lines());
    for value in ["before", "after"] {
        writeln!(input, "{value}").unwrap();
        assert_eq!(lines.next().unwrap().unwrap(), value);
        server.kill();
        server.resume();
    }
    drop(lines);
    drop(input);
    for output in [writer, reader].map(|it| it.wait_with_output().unwrap()) {
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn a_refused_write_says_why_and_how_far_it_had_come() {
    let server = Server::start("");
    server.client().ask(&requests::create_topics([requests::new_topic(
        "t",
        1,
        &[("max.message.bytes", "1000")],
    )]));
    let refusal =
        run(&server, "topic produce t", format!("small\n{}", "x".repeat(600_000))).unwrap_err();
    assert!(refusal.ends_with("(MessageTooLarge); 1 record had been written"), "{refusal}");
}

#[test]
#[ignore = "needs etcd"]
fn records_go_to_and_come_from_every_owner() {
    let site = Site::start(3, "");
    site.create_topic("t", 6, &[]);
    site.await_in_sync("t", &[1, 2, 3]);
    let mut lines = Vec::from_iter((0..3000).map(|n| format!("{n}:{}", "x".repeat(300))));
    run(&site[2], "topic produce t -K :", lines.join("\n")).unwrap();
    let read = printed(&site[3], "topic consume t -e -K :");
    let mut read = Vec::from_iter(read.lines());
    read.sort();
    lines.sort();
    assert!(read == lines, "{} lines", read.len());
}

#[test]
fn a_shell_is_told_of_the_commands() {
    let server = Server::stopped("");
    assert!(printed(&server, "completions bash").contains("--key-separator"));
    assert!(
        printed(&server, "topic consume --help").contains("Examples:\nsluicegate topic consume")
    );
}
