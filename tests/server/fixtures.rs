//! What released versions have stored must open whole. `tests/fixtures/` has an instance's data
//! directory, and a site's with etcd's, for each format. They never change.
//!
//! `NEW_FIXTURES=1 scripts/test rust` adds those of a format that has none yet. What [`fill`]
//! stores may only be added to, with a check that passes over the older formats.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::requests::{self, EARLIEST, SET};
use crate::support::{Batch, Client, Codec, Server, Site, Topic, consumers, sasl, transactions};
use crate::support::{acls, configs, wait_for, wait_until};

const FORMATS: [u32; 1] = [1];

/// Where the primary, the forward's target and the router's are said to be, once they are gone.
const NOWHERE: &str = "127.0.0.1:1";

/// However old the fixtures grow, nothing in them expires.
fn config(other_site: impl std::fmt::Display, cleanup: &str) -> String {
    format!(
        "storage.cleanup_interval = '{cleanup}'\n\
         topics.config = {{ 'retention.ms' = '-1' }}\n\
         groups = {{ offset_retention = '36000d', initial_rebalance_delay = '0s' }}\n\
         transactions.id_retention = '36000d'\n\
         security = {{ authorize = true, super_users = ['ANONYMOUS'] }}\n\
         [[listener]]\nrouter = 'r'\n\
         [[router]]\nname = 'r'\npool = 'site'\npolicy = 'round_robin'\n\
         [[fanout]]\nname = 'hq'\nurl = '{other_site}'\npoll_interval = '20ms'\n\
         [[fanout.link]]\nname = 'down'\nfilter = 'mirrored'\n\
         [[forward]]\nname = 'up'\ntarget = '{other_site}'\nfilter = 'forwarded'\n"
    )
}

fn json(server: &Server, words: &str) -> Value {
    let words = Vec::from_iter(words.split(' ').chain(["--json"]));
    serde_json::from_str(&wait_for("an answer", || server.run(&words).ok())).unwrap()
}

fn consume(server: &Server, topic: &str) -> Vec<String> {
    let printed = server.run(&["topic", "consume", topic, "--to-end"]).unwrap();
    printed.lines().map(str::to_owned).collect()
}

/// Large enough that a few take several blocks of the index.
fn long_value(number: usize) -> String {
    number.to_string().repeat(9000)
}

fn fill_topics(client: &mut Client) {
    let plain = client.create_topic("plain", 1, &[("max.message.bytes", "500000")]);
    for (number, codec) in [Codec::None; 4].into_iter().chain(Codec::ALL).enumerate() {
        client.append(&plain, 0, &Batch::of(&[&long_value(number)]).compressed(codec));
    }
    client.ask(&requests::delete_records(&plain, 0, 1));

    let settings =
        [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let compacted = client.create_topic("compacted", 1, &settings);
    for (pair, hour) in [("a", "old"), ("a", "new"), ("b", "last")].into_iter().zip(1..) {
        client.append(&compacted, 0, &Batch::keyed(&[(pair.0, Some(pair.1))]).at(hour * 3_600_000));
    }
    wait_until("compaction", || client.read_records(&compacted, 0).len() == 2);

    client.create_topic("deleted", 1, &[]);
    client.ask(&requests::delete_topics(&["deleted"], 6));
}

/// The last transaction is left open.
fn fill_transactions(client: &mut Client) {
    let topic = client.create_topic("transacted", 1, &[]);
    let mut producer = client.take_id(&transactions::init("writer"));
    for (value, offset, ending) in [("kept", 1, "CompleteCommit"), ("aborted", 2, "CompleteAbort")]
    {
        client.ask(&producer.produce(&topic, 0, 0, Batch::of(&[value])));
        client.ask(&producer.commit_offset("transacting", "plain", 0, offset));
        producer.epoch = client.ask(&producer.end(value == "kept")).producer_epoch;
        client.await_state("writer", ending);
    }
    client.ask(&producer.produce(&topic, 0, 0, Batch::of(&["open"])));
}

fn fill_groups(client: &mut Client) {
    client.ask(&requests::offset_commit("classic", "plain", 0, 3));
    let joining = requests::join_group("classic", "", &["plain"]).with_session_timeout_ms(600_000);
    let member = client.call(&joining, 3).member_id.to_string();
    client.ask(&requests::sync_group("classic", &member, 1, &[]));
    client.ask(&requests::offset_commit("consumer", "plain", 0, 4));
    client.ask(&consumers::join("consumer", "member", &["plain"]));
    let session = [(SET, configs::SESSION, Some("50000"))];
    client.ask(&requests::incremental_alter_configs(configs::GROUP, "consumer", &session));
}

/// A stopped instance with something of every kind that is stored.
fn fill() -> Server {
    let other = Server::start("");
    let mut there = other.client();
    let source = there.create_topic("mirrored", 1, &[("retention.ms", "-1")]);
    there.append(&source, 0, &Batch::of(&["copy"]));
    let mut server = Server::start(&config(other.address(), "20ms"));
    let mut client = server.client();
    fill_topics(&mut client);
    let forwarded = client.create_topic("forwarded", 1, &[]);
    client.append(&forwarded, 0, &Batch::of(&["sent"]));
    server.run(&["forward", "status", "up", "--wait", "60s"]).unwrap();
    server.run(&["link", "verify", "down", "--wait", "60s"]).unwrap();
    server.run(&["forward", "pause", "up"]).unwrap();
    server.run(&["link", "pause", "down"]).unwrap();
    client.append(&forwarded, 0, &Batch::of(&["unsent"]));

    // What came before is in the checkpoint, and what follows only in the journal.
    server.reload(&config(NOWHERE, "20ms")).unwrap();
    server.restart_with(&config(NOWHERE, "1day"));
    let mut client = server.client();
    fill_transactions(&mut client);
    fill_groups(&mut client);
    client.create_acls(&[acls::Acl::allow("ann", acls::READ, (acls::TOPIC, "plain"))]);
    client.ask(&sasl::upsert(sasl::upsertion("ann", sasl::SCRAM_256, "password")));
    client
        .ask(&configs::alter_quota(&[("user", Some("ann"))], &[("producer_byte_rate", Some(9.))]));
    server.kill();
    server
}

fn check(server: &Server) {
    let mut client = server.client();
    let plain: Topic = client.find_topic("plain").unwrap();
    assert!(consume(server, "plain") == Vec::from_iter((1..10).map(long_value)));
    assert_eq!(client.offset_at(&plain, 0, EARLIEST), 1);
    assert_eq!(consume(server, "compacted"), ["new", "last"]);
    assert_eq!(consume(server, "transacted"), ["kept"]);
    assert_eq!(consume(server, "mirrored"), ["copy"]);
    assert_eq!(client.find_topic("deleted"), None);
    let mut setting = |kind, name, key| {
        let mut answer = client.ask(&requests::describe_configs(kind, name, &[key]));
        answer.results.remove(0).configs.remove(0).value.unwrap().to_string()
    };
    assert_eq!(setting(requests::TOPIC, "plain", "max.message.bytes"), "500000");
    assert_eq!(setting(configs::GROUP, "consumer", configs::SESSION), "50000");

    for (group, members, offset) in [("classic", 1, 3), ("consumer", 1, 4), ("transacting", 0, 1)] {
        let described = json(server, &format!("group describe {group}"));
        assert_eq!(described["members"].as_array().unwrap().len(), members, "{described}");
        assert_eq!(described["partitions"][0]["committed"], offset, "{described}");
    }
    let producer = client.take_id(&transactions::init("writer"));
    let transacted = client.find_topic("transacted").unwrap();
    assert!(producer.epoch > 2, "the id has its history");
    wait_until("the open transaction's abort", || client.stable_end(&transacted, 0) == 6);

    assert_eq!(client.count_acls(&acls::Acl::any()), 1);
    assert_eq!(client.ask(&sasl::describe(&["ann"])).results[0].credential_infos.len(), 1);
    assert_eq!(client.ask(&configs::describe_quotas(&[])).entries.unwrap()[0].values[0].value, 9.);
    assert_eq!(json(server, "link status")["fanouts"][0]["links"][0]["state"], "paused");
    wait_until("the forward's position", || {
        let forward = &json(server, "forward status")["forwards"][0];
        forward["state"] == "paused" && forward["total"]["lag"] == 1
    });
    assert_eq!(client.append(&plain, 0, &Batch::of(&["more"])), 10);
}

fn archive(format: u32, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{format}/{name}.tar.gz"))
}

fn is_to_be_made(format: u32, name: &str) -> bool {
    std::env::var_os("NEW_FIXTURES").is_some() && !archive(format, name).exists()
}

fn tar(flags: &[&str], archive: &Path, dir: &Path) {
    [archive.parent().unwrap(), dir].iter().for_each(|it| fs::create_dir_all(it).unwrap());
    let mut tar = Command::new("tar");
    tar.arg("--gzip").arg("--file").arg(archive).arg("--directory").arg(dir).args(flags);
    assert!(tar.status().unwrap().success());
}

/// The files that are left out hold no data.
fn pack(dir: &Path, archive: &Path) {
    tar(&["--create", "--sparse", "--exclude=reserve", "--exclude=*.tmp", "."], archive, dir);
}

fn unpack(archive: &Path, dir: &Path) {
    tar(&["--extract", "--no-same-owner"], archive, dir);
}

#[test]
fn the_directory_of_an_instance_that_was_killed_opens_whole() {
    for format in FORMATS {
        if is_to_be_made(format, "instance") {
            pack(&fill().data_dir(), &archive(format, "instance"));
        }
        let mut server = Server::stopped(&config(NOWHERE, "1day"));
        unpack(&archive(format, "instance"), &server.data_dir());
        server.resume();
        check(&server);
    }
}

/// So a new format cannot be released without fixtures.
#[test]
fn what_is_stored_today_has_the_last_format_and_passes_the_same_check() {
    let mut server = fill();
    let identity = fs::read(server.data_dir().join("identity.json")).unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&identity).unwrap()["format"],
        FORMATS[FORMATS.len() - 1]
    );
    server.resume();
    check(&server);
}

#[test]
#[ignore = "needs etcd"]
fn a_site_opens_whole_with_what_its_etcd_had() {
    let join = |site: &Site, server: &mut Server| {
        server.set_config(&(site.config(1) + &config(NOWHERE, "1day")));
        server.resume();
    };
    for format in FORMATS {
        if is_to_be_made(format, "etcd") {
            let (mut site, mut server) = (Site::start(0, ""), fill());
            join(&site, &mut server);
            server.client().ask(&requests::metadata(&[]));
            server.terminate();
            site.etcd.kill();
            pack(&server.data_dir(), &archive(format, "member"));
            pack(&site.etcd.data_dir(), &archive(format, "etcd"));
        }
        let (mut site, mut server) = (Site::start(0, ""), Server::stopped(""));
        site.etcd.kill();
        let _made_or_not = fs::remove_dir_all(site.etcd.data_dir());
        unpack(&archive(format, "etcd"), &site.etcd.data_dir());
        unpack(&archive(format, "member"), &server.data_dir());
        site.etcd.resume();
        join(&site, &mut server);
        check(&server);
    }
}
