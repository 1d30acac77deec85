//! Who may join a site, and what an instance does without etcd.

use std::fs;
use std::process::Command;
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::{BRISK, await_mark, copy_dir, replace_dir};
use crate::support::{Batch, Server, Site, requests, wait_until};

#[test]
#[ignore = "needs etcd"]
fn a_second_process_with_an_id_is_refused_and_harms_nothing() {
    let site = Site::start(1, BRISK);
    let topic = site.create_on("topic", &[1], &[]);
    let refusal = Server::stopped(&site.config(1)).refusal();
    assert!(refusal.contains("another process is running as instance 1"), "{refusal}");
    site.await_partitions("topic", "the first epoch", |it| it.leader_epoch == 0);
    site.append(&topic, 0, &Batch::of(&["a"]));
}

#[test]
#[ignore = "needs etcd"]
fn a_process_that_is_frozen_while_it_waits_for_its_id_still_gets_it() {
    let mut site = Site::start(1, BRISK);
    let mut successor = Server::stopped(&site.config(1));
    successor.spawn();
    successor.wait_for_log("waiting for the lease");
    successor.pause();
    site[1].kill();
    let longer_than_it_waits = Duration::from_secs(6);
    std::thread::sleep(longer_than_it_waits);
    successor.wake();
    successor.wait_for_log("is ready");
}

#[test]
#[ignore = "needs etcd"]
fn a_paused_process_whose_id_was_taken_stops_when_it_wakes() {
    let mut site = Site::start(1, BRISK);
    site[1].pause();
    let _successor = Server::start(&site.config(1));
    site[1].wake();
    wait_until("the old process to stop", || !site[1].is_running());
    site[1].wait_for_log("started elsewhere");
}

#[test]
#[ignore = "needs etcd"]
fn a_directory_opens_only_in_its_own_site() {
    let mut site = Site::start(1, "");
    let other_config = format!("{}site.name = 'other'", site.config(1));
    Server::start(&other_config).terminate();
    site[1].terminate();
    let mut embedded = Server::start("");
    embedded.terminate();

    embedded.set_config(&site.config(1));
    assert!(embedded.refusal().contains("choose an unused site.name"));
    site[1].set_config(&other_config);
    assert!(site[1].refusal().contains("belongs to another site"));
    site[1].set_config("");
    assert!(site[1].refusal().contains("set site.etcd"));

    // The refusal has not tied it to etcd.
    embedded.set_config("");
    embedded.resume();
}

#[test]
#[ignore = "needs etcd"]
fn an_instance_that_the_others_could_not_work_with_is_refused() {
    let site = Site::start(1, "site.secret = 'right'");
    let mut stranger = Server::stopped(&site.config(2).replace("right", "wrong"));
    assert!(stranger.refusal().contains("site.secret is not the same"));
    assert!(!stranger.log().contains("wrong") && !site[1].log().contains("right"));

    stranger.set_config(&format!("{}[[listener]]\nname = 'external'", site.config(2)));
    assert!(stranger.refusal().contains(r#"its listeners are named ["clients"]"#));
    assert_eq!(site.client().ask(&requests::metadata(&[])).brokers.len(), 1);
}

#[test]
#[ignore = "needs etcd"]
fn a_removed_instance_is_refused_and_keeps_its_records() {
    let mut site = Site::start(2, BRISK);
    let topic = site.create_on("topic", &[2], &[]);
    site.append(&topic, 0, &Batch::of(&["a"]));
    await_mark(&site[2]);
    site[2].terminate();
    let admin = site[1].admin().to_string();
    let mut remove = Command::new(env!("CARGO_BIN_EXE_sluicegate"));
    remove.args(["site", "remove", "2", "--force", "--yes", "--admin", &admin]);
    assert!(remove.output().unwrap().status.success());
    assert!(site[2].refusal().contains("has been removed from the site"));
    assert_eq!(site[2].files_of("topic", 0, "log").len(), 1);
}

#[test]
#[ignore = "needs etcd"]
fn an_older_etcd_is_refused_however_much_others_have_written_to_it() {
    let mut site = Site::start(1, BRISK);
    let (data, older) = (site.etcd.data_dir(), site.etcd.data_dir().with_extension("older"));
    let first = await_mark(&site[1]);
    site.etcd.kill();
    copy_dir(&data, &older);
    site.etcd.resume();
    site[1].wait_for_log("in touch with etcd again");
    site.create_on("topic", &[1], &[]);
    wait_until("a later mark", || await_mark(&site[1]) > first);
    site[1].pause();
    site.etcd.kill();
    replace_dir(&data, &older);
    site.etcd.resume();

    site.add(2);
    let mut client = site[2].client();
    (0..30).for_each(|n| drop(client.create_topic(&format!("filler-{n}"), 1, &[])));
    site[1].wake();
    wait_until("the running instance to stop", || !site[1].is_running());
    site[1].wait_for_log("restored to an older state");
    assert!(site[1].refusal().contains("restored to an older state"));
}

#[test]
#[ignore = "needs etcd"]
fn records_are_copied_under_tls() {
    let files = tempfile::TempDir::new().unwrap();
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (cert, key) = (files.path().join("cert.pem"), files.path().join("key.pem"));
    fs::write(&cert, issued.cert.pem()).unwrap();
    fs::write(&key, issued.signing_key.serialize_pem()).unwrap();
    let tls = format!("peer.tls = {{ cert = {cert:?}, key = {key:?}, ca = {cert:?} }}");
    let mut site = Site::start(2, &format!("site.secret = 'shared'\n{tls}"));
    let topic = site.create_on("topic", &[1, 2], &[]);
    for size in [10, 900_000] {
        site.append(&topic, 0, &Batch::filled(size));
    }
    let records = site.read_records(&topic, 0);
    site[1].terminate();
    site[1].resume();
    site.await_partitions("topic", "the new owner", |it| it.leader_id == 2);
    assert!(records.len() == 2 && site.read_records(&topic, 0) == records);
}

#[test]
#[ignore = "needs etcd"]
fn without_etcd_records_flow_and_metadata_waits() {
    let mut site = Site::start(3, BRISK);
    let topic = site.create_on("topic", &[1, 2, 3], &[]);
    site.etcd.kill();
    let create = requests::create_topics([requests::new_topic("new", 1, &[])]);
    let error = ResponseError::try_from_code(site[2].client().ask(&create).topics[0].error_code);
    assert!(error.is_some_and(|error| error.is_retriable()), "{error:?}");
    site.append(&topic, 0, &Batch::of(&["a"]));

    // A smaller in-sync set does not count until etcd has it.
    site[3].kill();
    let mut client = site[1].client();
    let request = requests::produce(&topic, 0, Batch::of(&["b"]).encode()).with_timeout_ms(500);
    let waited = client.ask(&request).responses[0].partition_responses[0].error_code;
    assert_eq!(waited, ResponseError::RequestTimedOut.code());
    site.etcd.resume();
    site.await_in_sync("topic", &[1, 2]);
    site.append(&topic, 0, &Batch::of(&["c"]));
    assert_eq!(site.read_values(&topic, 0), ["a", "b", "c"]);
}

#[test]
#[ignore = "needs etcd"]
fn against_an_emptied_or_older_etcd_an_instance_stops_and_deletes_nothing() {
    let mut site = Site::start(1, BRISK);
    let data = site.etcd.data_dir();
    let (older, newest) = (data.with_extension("older"), data.with_extension("newest"));
    site.etcd.kill();
    copy_dir(&data, &older);
    site.etcd.resume();
    site[1].terminate();
    site[1].resume();
    let topic = site.create_on("topic", &[1], &[]);
    site.append(&topic, 0, &Batch::of(&["a"]));
    site.etcd.kill();
    copy_dir(&data, &newest);

    replace_dir(&data, &older);
    site.etcd.resume();
    wait_until("the running instance to stop", || !site[1].is_running());
    site[1].wait_for_log("restored to an older state");
    assert!(site[1].refusal().contains("restored to an older state"));

    site.etcd.kill();
    fs::remove_dir_all(&data).unwrap();
    site.etcd.resume();
    assert!(site[1].refusal().contains("etcd holds nothing of this site"));

    site.etcd.kill();
    replace_dir(&data, &newest);
    site.etcd.resume();
    site[1].resume();
    assert_eq!(site.read_values(&topic, 0), ["a"]);
}
