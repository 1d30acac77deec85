//! Links between real processes, above all when something goes wrong.

mod contact;
mod copying;
mod failover;
mod rights;
mod sites;
mod troubles;

use kafka_protocol::ResponseError;
use serde_json::Value;

use crate::support::requests::{self, EARLIEST, LATEST, SET, TOPIC};
use crate::support::{Batch, Codec, Server, Topic, wait_for, wait_until};

/// A fan-out with one link, `all`.
fn fanout(url: impl std::fmt::Display, filter: &str) -> String {
    format!(
        "[[fanout]]\nname = 'hq'\nurl = '{url}'\npoll_interval = '20ms'\nretry_delay = '20ms'\n\
         [[fanout.link]]\nname = 'all'\nfilter = '{filter}'\n"
    )
}

fn secondary_of(primary: &Server, filter: &str) -> Server {
    Server::start(&fanout(primary.address(), filter))
}

/// A primary with one record in the topic `t`.
fn primary_with_topic() -> (Server, Topic) {
    let primary = Server::start("");
    let topic = primary.client().create_topic("t", 1, &[]);
    primary.client().append(&topic, 0, &Batch::of(&["first"]));
    (primary, topic)
}

/// Waits until the partition is the same on both sites, and returns the mirror.
#[track_caller]
fn wait_for_copy(primary: &Server, secondary: &Server, topic: &Topic, partition: i32) -> Topic {
    let (mut there, mut here) = (primary.client(), secondary.client());
    let mirror = wait_for("the mirror", || here.find_topic(&topic.name));
    for timestamp in [LATEST, EARLIEST] {
        let expected = there.offset_at(topic, partition, timestamp);
        wait_until("the mirror to catch up", || {
            let answer = here.ask(&requests::list_offsets(&mirror, partition, timestamp));
            answer.topics[0].partitions[0].offset == expected
        });
    }
    assert_eq!(here.read_batches(&mirror, partition), there.read_batches(topic, partition));
    mirror
}

#[track_caller]
fn wait_for_topics(secondary: &Server, state: &str, count: f64) {
    let series = format!(r#"sluicegate_link_topics{{link="all",state="{state}"}}"#);
    wait_until(&series, || secondary.metric(&series) == count);
}

#[track_caller]
fn wait_for_state(secondary: &Server, state: &str) {
    let series = format!(r#"sluicegate_fanout_state{{fanout="hq",state="{state}"}}"#);
    wait_until(&series, || secondary.metric(&series) == 1.0);
}

/// Shows that the link still works, and that later polls have not repeated the report.
#[track_caller]
fn check_reported_once(primary: &Server, secondary: &Server, report: &str) {
    for name in ["later.1", "later.2"] {
        let topic = primary.client().create_topic(name, 1, &[]);
        primary.client().append(&topic, 0, &Batch::of(&["x"]));
        wait_for_copy(primary, secondary, &topic, 0);
    }
    assert_eq!(secondary.logged(report).len(), 1);
}

fn config_of(server: &Server, topic: &str, key: &str) -> String {
    let answer = server.client().ask(&requests::describe_configs(TOPIC, topic, &[key]));
    answer.results[0].configs[0].value.as_ref().unwrap().to_string()
}

/// As [`fanout`], with further keys of the fan-out and of its link.
fn fanout_with(url: impl std::fmt::Display, filter: &str, keys: &str, link_keys: &str) -> String {
    fanout(url, filter).replace("url =", &format!("{keys}\nurl =")) + link_keys
}

/// Runs `sluicegate link`.
fn link(server: &Server, command: &str) -> Result<String, String> {
    server.run(&Vec::from_iter(["link"].into_iter().chain(command.split(' '))))
}

#[track_caller]
fn link_json(server: &Server, command: &str) -> Value {
    serde_json::from_str(&link(server, &format!("{command} --json")).unwrap()).unwrap()
}

#[track_caller]
fn check_refused(server: &Server, command: &str, words: &str) {
    let refusal = link(server, command).unwrap_err();
    assert!(refusal.contains(words), "{refusal}");
}

fn write(server: &Server, topic: &str, values: &[&str]) -> i64 {
    let topic = server.client().find_topic(topic).unwrap();
    server.client().append(&topic, 0, &Batch::of(values))
}

/// The message with which a write is refused for good, if it is.
fn refusal(server: &Server, topic: &str) -> Option<String> {
    let topic = server.client().find_topic(topic).unwrap();
    let answer = server.client().produce(&topic, 0, Batch::of(&["probe"]).encode());
    let error = ResponseError::try_from_code(answer.error_code)?;
    (!error.is_retriable()).then(|| answer.error_message.unwrap().to_string())
}

/// Each record's offset and value.
fn values(server: &Server, topic: &str) -> Vec<(i64, String)> {
    let topic = server.client().find_topic(topic).unwrap();
    let records = server.client().read_records(&topic, 0).into_iter();
    records.map(|it| (it.offset, String::from_utf8(it.value.unwrap().into()).unwrap())).collect()
}

/// As [`wait_for_copy`], by name.
#[track_caller]
fn wait_for_same(primary: &Server, secondary: &Server, topic: &str) {
    let batches = |server: &Server| {
        let mut client = server.client();
        let topic = client.find_topic(topic)?;
        client.try_read_batches(&topic, 0).ok()
    };
    let expected = wait_for("the topic", || batches(primary));
    wait_until("the mirror to be the same", || batches(secondary).as_ref() == Some(&expected));
}

fn commit(server: &Server, group: &str, topic: &str, offset: i64) {
    server.client().ask(&requests::find_coordinator(group, 6));
    let request = requests::offset_commit(group, topic, 0, offset);
    wait_until("the commit", || {
        server.client().ask(&request).topics[0].partitions[0].error_code == 0
    });
}

fn committed(server: &Server, group: &str, topic: &str) -> Option<i64> {
    let answer = server.client().call(&requests::offset_fetch(group, Some((topic, &[0])), 7), 7);
    let offset = answer.topics.first()?.partitions.first()?.committed_offset;
    (offset >= 0).then_some(offset)
}

#[track_caller]
fn wait_for_commit(server: &Server, group: &str, topic: &str, offset: i64) {
    wait_until("the group's offset", || committed(server, group, topic) == Some(offset));
}
