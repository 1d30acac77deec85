//! Forwards between real processes. `compat-tests/` has those to Apache Kafka.

mod circles;
mod faults;
mod sending;
mod troubles;

use serde_json::Value;

use crate::support::{Batch, Server, Topic, wait_for, wait_until};

/// A forward named `up`, of every topic.
fn forward(target: impl std::fmt::Display, keys: &str) -> String {
    format!(
        "[[forward]]\nname = 'up'\ntarget = '{target}'\nfilter = '*'\nretry_delay = '20ms'\n{keys}\n"
    )
}

/// An edge with the topic `t`, and the hub that it forwards to.
fn pair(keys: &str) -> (Server, Topic, Server) {
    let hub = Server::start("");
    let edge = Server::start(&forward(hub.address(), keys));
    let topic = edge.client().create_topic("t", 1, &[]);
    (edge, topic, hub)
}

fn write(server: &Server, topic: &Topic, values: &[&str]) {
    server.client().append(topic, 0, &Batch::of(values));
}

/// What a `read_committed` consumer gets.
fn read(server: &Server, topic: &str, partition: i32) -> Vec<String> {
    let mut client = server.client();
    client.find_topic(topic).map_or(Vec::new(), |it| client.read_committed(&it, partition))
}

#[track_caller]
fn wait_for_values(server: &Server, topic: &str, expected: &[&str]) {
    let found = wait_for("the records", || {
        Some(read(server, topic, 0)).filter(|it| it.len() >= expected.len())
    });
    assert_eq!(found, expected);
}

fn command(server: &Server, words: &str) -> Result<String, String> {
    server.run(&Vec::from_iter(["forward"].into_iter().chain(words.split(' '))))
}

fn status(server: &Server) -> Value {
    serde_json::from_str::<Value>(&command(server, "status up --json").unwrap()).unwrap()["forwards"][0].take()
}

#[track_caller]
fn wait_for_status(server: &Server, pointer: &str, expected: impl Into<Value>) {
    let expected = expected.into();
    wait_until(&format!("{pointer} to be {expected}"), || {
        status(server).pointer(pointer) == Some(&expected)
    });
}

/// Waits until it has dealt with everything that these topics hold.
#[track_caller]
fn wait_for_quiet(server: &Server, topics: &[&str]) {
    topics.iter().for_each(|topic| wait_for_status(server, &format!("/topics/{topic}/lag"), 0));
}
