//! ACLs, without Apache Kafka to compare with.

mod groups;
mod requests;
mod site;
mod storage;

use kafka_protocol::ResponseError;

use crate::support::sasl::PLAIN;
use crate::support::{Client, Server};

const TOPIC_DENIED: i16 = ResponseError::TopicAuthorizationFailed.code();

/// Dotted keys, so that others can follow.
const USERS: &str = "listener = [{ sasl = ['PLAIN'] }]\nsecurity.super_users = ['admin']\n\
    security.user = [{ name = 'admin', password = 'p' }, { name = 'ann', password = 'p' }, \
    { name = 'bob', password = 'p' }]\n";

fn guarded() -> String {
    format!("{USERS}security.authorize = true\n")
}

fn log_in(server: &Server, user: &str) -> Client {
    server.client().logged_in(PLAIN, user, "p")
}
