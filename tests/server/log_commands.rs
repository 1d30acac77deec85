//! `sluicegate log`, on the directory of a stopped instance.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::transactions::init;
use crate::support::{Batch, Server, Topic, copy_dir, replace_dir};

fn log(server: &Server, words: &str) -> Result<String, String> {
    let (data, backup) = (server.data_dir(), backup_of(server));
    let words =
        words.split(' ').map(|it| if it == "BACKUP" { backup.to_str().unwrap() } else { it });
    server.run(&Vec::from_iter(
        ["log"].into_iter().chain(words).chain(["--data-dir", data.to_str().unwrap()]),
    ))
}

/// What it prints, whether or not it then fails.
fn json_of(server: &Server, words: &str) -> Vec<Value> {
    let (Ok(printed) | Err(printed)) = log(server, &format!("{words} --json"));
    serde_json::Deserializer::from_str(&printed).into_iter().map_while(Result::ok).collect()
}

fn backup_of(server: &Server) -> PathBuf {
    server.data_dir().with_file_name("backup")
}

fn contents(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(dir)
        .unwrap()
        .map(|it| it.unwrap().path())
        .filter(|it| !it.ends_with("reserve"));
    paths
        .flat_map(|it| {
            if it.is_dir() { contents(&it) } else { [(it.clone(), fs::read(it).unwrap())].into() }
        })
        .collect()
}

/// Changes a byte of the first place that holds `text`.
fn spoil(file: &Path, text: &[u8]) {
    let mut bytes = fs::read(file).unwrap();
    let position = bytes.windows(text.len()).position(|it| it == text).unwrap();
    bytes[position] ^= 0x20;
    fs::write(file, bytes).unwrap();
}

fn write(server: &Server, topic: &Topic, values: &[&str]) {
    values.iter().for_each(|value| _ = server.client().append(topic, 0, &Batch::of(&[value])));
}

fn with_records(values: &[&str]) -> (Server, Topic) {
    let mut server = Server::start("");
    let topic = server.client().create_topic("t", 1, &[]);
    write(&server, &topic, values);
    server.terminate();
    (server, topic)
}

#[test]
fn what_only_the_journal_holds_is_verified_and_dumped_and_no_file_changes() {
    let mut server = Server::start("");
    let topic = server.client().create_topic("t", 1, &[]);
    server.client().append(&topic, 0, &Batch::of(&["first", "second"]).at(1_700_000_000_000));
    assert!(log(&server, "verify").unwrap_err().contains("is locked by another process"));
    server.kill();
    // As a power cut may.
    fs::write(&server.files_of("t", 0, "log")[0], "").unwrap();
    let before = contents(&server.data_dir());

    assert!(log(&server, "verify t").unwrap().starts_with("Read 2 records of 1 partition"));
    let batches = log(&server, "dump t").unwrap();
    assert!(
        batches.starts_with("t-0 0 to 1: 2 records in 86 bytes, 2023-11-14T22:13:20"),
        "{batches}"
    );
    let records = log(&server, "dump t 0 --records --from 1").unwrap();
    assert!(records.starts_with("0\t1\t2023-") && records.ends_with("\tsecond\n"), "{records}");
    assert!(log(&server, "dump t 1").unwrap_err().contains("no record of partition 1 of"));
    assert!(contents(&server.data_dir()) == before);
}

#[test]
fn a_directory_that_could_not_start_fails_with_the_file_at_fault() {
    let (server, _) = with_records(&["a"]);
    assert_eq!(server.data_dir().metadata().unwrap().permissions().mode() & 0o777, 0o700);
    for name in ["metadata.redb", "checkpoint", "identity.json"] {
        let file = server.data_dir().join(name);
        let sound = fs::read(&file).unwrap();
        fs::write(&file, vec![7; sound.len()]).unwrap();
        let refusal = log(&server, "verify").unwrap_err();
        assert!(refusal.contains(name), "{refusal}");
        fs::write(&file, sound).unwrap();
    }
    fs::create_dir(backup_of(&server)).unwrap();
    assert!(
        log(&server, "repair --from BACKUP").unwrap_err().contains("no instance's data directory")
    );
    assert!(fs::read_dir(backup_of(&server)).unwrap().next().is_none());
}

#[test]
fn an_older_backup_mends_a_partition_and_its_later_records_stay() {
    let (mut server, topic) = with_records(&["early", "also early"]);
    copy_dir(&server.data_dir(), &backup_of(&server));
    server.resume();
    write(&server, &topic, &["late"]);
    server.terminate();
    spoil(&server.files_of("t", 0, "log")[0], b"also");

    let found = log(&server, "verify").unwrap_err();
    assert!(found.starts_with("t-0, offset 1: ") && found.contains("at byte 73"), "{found}");
    assert!(log(&server, "repair --from BACKUP").unwrap().contains("Nothing is damaged"));
    server.resume();
    assert_eq!(server.client().read_committed(&topic, 0), ["early", "also early", "late"]);

    // The backup has only one of these, which lie in one block.
    server.terminate();
    [b"also", b"late"].into_iter().for_each(|it| spoil(&server.files_of("t", 0, "log")[0], it));
    let left = log(&server, "repair --from BACKUP").unwrap_err();
    assert!(left.contains("\nt-0, offset 2: ") && left.contains("damage in 1 place;"), "{left}");
}

#[test]
fn a_backup_of_another_history_is_refused_and_the_right_one_fills_an_emptied_partition() {
    let (mut server, topic) = with_records(&["shared"]);
    let (data, sunday) = (server.data_dir(), server.data_dir().with_file_name("sunday"));
    copy_dir(&data, &sunday);
    let mut live = |values| {
        server.resume();
        write(&server, &topic, values);
        server.terminate();
    };
    live(&["old 1", "old 2"]);
    copy_dir(&data, &data.with_file_name("backup"));
    replace_dir(&data, &sunday);
    live(&["new 1", "new 2"]);
    copy_dir(&data, &sunday);

    let file = server.files_of("t", 0, "log").remove(0);
    for spoilt in [b"new 1", b"new 2"] {
        spoil(&file, spoilt);
        let before = contents(&data);
        assert!(log(&server, "repair --from BACKUP").unwrap_err().contains("holds other records"));
        assert!(contents(&data) == before);
    }

    fs::read_dir(file.parent().unwrap())
        .unwrap()
        .for_each(|it| fs::remove_file(it.unwrap().path()).unwrap());
    assert!(log(&server, "verify").unwrap_err().starts_with("t-0, offsets 0 to 2: "));
    replace_dir(&backup_of(&server), &sunday);
    log(&server, "repair --from BACKUP").unwrap();
    server.resume();
    assert_eq!(server.client().read_committed(&topic, 0), ["shared", "new 1", "new 2"]);
}

#[test]
fn giving_up_loses_only_the_damaged_batches_and_the_partition_goes_on() {
    let (mut server, topic) = with_records(&["kept", "lost", "kept too", "last"]);
    let file = server.files_of("t", 0, "log").remove(0);
    [b"lost", b"last"].into_iter().for_each(|it| spoil(&file, it));
    let damaged = contents(&server.data_dir());
    let dumped = log(&server, "dump t --records").unwrap_err();
    assert!(dumped.contains("\tkept too\n") && dumped.contains("damage in 2 places"), "{dumped}");
    assert!(log(&server, "repair --give-up").unwrap_err().contains("give --yes"));
    assert!(contents(&server.data_dir()) == damaged);

    let repaired = json_of(&server, "repair --give-up --yes").remove(0);
    let offsets = [0, 1].map(|it| &repaired["given_up"][it]["offsets"]);
    assert_eq!(json!([offsets, repaired["damage"]]), json!([[[1, 1], [3, 3]], []]));
    assert!(fs::read(file.with_extension("damaged")).unwrap() == damaged[&file]);
    server.resume();
    assert_eq!(server.client().append(&topic, 0, &Batch::of(&["next"])), 4);
    server.kill();
    server.resume();
    assert_eq!(server.client().read_committed(&topic, 0), ["kept", "kept too", "next"]);
}

#[test]
fn a_lost_abort_marker_is_made_again_so_that_later_commits_are_seen() {
    let mut server = Server::start("");
    let mut client = server.client();
    let (topic, mut producer) = (client.create_topic("t", 1, &[]), client.take_id(&init("w")));
    for (value, commits) in [("aborted", false), ("committed", true)] {
        client.ask(&producer.produce(&topic, 0, 0, Batch::of(&[value])));
        producer = producer.at_epoch(client.ask(&producer.end(commits)).producer_epoch);
        client.await_state("w", if commits { "CompleteCommit" } else { "CompleteAbort" });
    }
    server.terminate();
    // The length of a marker's key, the key of an abort, and the length of its value.
    spoil(&server.files_of("t", 0, "log")[0], &[8, 0, 0, 0, 0, 12]);
    assert!(log(&server, "repair --give-up --yes").unwrap().starts_with("Gave up t-0, offset 1: "));
    let markers = json_of(&server, "dump t").into_iter().map(|mut it| it["marker"].take());
    assert_eq!(Value::from_iter(markers), json!([null, "abort", null, "commit"]));
    server.resume();
    assert_eq!(server.client().read_committed(&topic, 0), ["committed"]);
}

/// Harms one of the partition's segments, and now and then its index too.
fn harm(server: &Server, random: &mut fastrand::Rng) {
    let file = random.choice(server.files_of("t", 0, "log")).unwrap();
    let mut bytes = fs::read(&file).unwrap();
    let (kind, place) = (random.u8(..6), random.usize(..bytes.len()));
    match kind {
        0 => bytes.truncate(place),
        1 => bytes.iter_mut().skip(place).take(9000).for_each(|it| *it = !*it),
        // The first batch's offset, which no checksum of its own covers.
        2 => bytes[7] ^= 1,
        _ => bytes[place] ^= 1 << random.u8(..8),
    }
    if kind == 3 { fs::remove_file(&file) } else { fs::write(&file, bytes) }.unwrap();
    if random.u8(..3) == 0 {
        fs::remove_file(file.with_extension("index")).unwrap();
    }
}

#[test]
fn whatever_the_harm_a_backup_brings_all_back_and_giving_up_loses_just_what_was_named() {
    let mut server = Server::start("");
    let (mut client, mut random) = (server.client(), fastrand::Rng::with_seed(9));
    let topic = client.create_topic("t", 1, &[("segment.ms", "1000"), ("retention.ms", "-1")]);
    for n in 0..90 {
        let value = format!("{n}{}", "v".repeat(random.usize(..3000)));
        client.append(&topic, 0, &Batch::of(&[&value, "second"]).at(1_700_000_000_000 + n * 34));
    }
    server.terminate();
    assert_eq!(server.files_of("t", 0, "index").len(), 3);
    copy_dir(&server.data_dir(), &backup_of(&server));
    let (all, harmed) =
        (json_of(&server, "dump t --records"), server.data_dir().with_file_name("harmed"));
    assert_eq!(all.len(), 180);

    for round in 0..30 {
        harm(&server, &mut random);
        copy_dir(&server.data_dir(), &harmed);
        let named = json_of(&server, "verify")[0]["damage"].take();
        let named = named
            .as_array()
            .unwrap()
            .iter()
            .map(|it| [0, 1].map(|end| it["offsets"][end].as_i64().unwrap()));
        let named = Vec::from_iter(named);
        let is_kept = |it: &&Value| {
            named
                .iter()
                .all(|[first, last]| !(first..=last).contains(&&it["offset"].as_i64().unwrap()))
        };
        let kept = Vec::from_iter(all.iter().filter(is_kept).cloned());
        assert!((100..180).contains(&kept.len()), "round {round}: {named:?}");
        log(&server, "repair --give-up --yes").unwrap();
        assert!(json_of(&server, "dump t --records") == kept, "round {round}: {named:?}");

        replace_dir(&server.data_dir(), &harmed);
        log(&server, "repair --from BACKUP").unwrap();
        assert!(json_of(&server, "dump t --records") == all, "round {round}: {named:?}");
        fs::remove_dir_all(server.data_dir()).unwrap();
        copy_dir(&backup_of(&server), &server.data_dir());
    }
}
