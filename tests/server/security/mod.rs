//! TLS, SASL, the admin port's tokens, and the same on the way out.

mod admin;
mod outbound;
mod routers;
mod sasl;
mod strangers;
mod tls;
mod tokens;
mod users;

use std::process::Command;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::MetadataRequest;

use crate::support::sasl::SCRAM_256;
use crate::support::{Client, Server, requests};

const FAILED: i16 = ResponseError::SaslAuthenticationFailed.code();

/// Ann's. No log or message may ever hold it.
const PASSWORD: &str = "XYZZY pw";

/// A listener with every mechanism that takes a password, and the user `ann`.
fn with_sasl(listener: &str, security: &str) -> String {
    format!(
        "[[listener]]\nsasl = ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512']\n{listener}\n\
         [security]\n{security}\n[[security.user]]\nname = 'ann'\npassword = '{PASSWORD}'\n"
    )
}

fn as_ann(server: &Server) -> Client {
    server.client().logged_in(SCRAM_256, "ann", PASSWORD)
}

/// False if the connection is closed instead.
fn is_served(client: &mut Client) -> bool {
    client.send(&requests::metadata(&[]), 12);
    client.try_receive::<MetadataRequest>(12).is_some()
}

fn logins(server: &Server, outcome: &str) -> f64 {
    server.metric(&format!(r#"sluicegate_logins_total{{listener="clients",outcome="{outcome}""#))
}

/// Runs a command. Gives what it prints, or its error.
fn run(arguments: &[&str], variables: &[(&str, &str)]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sluicegate"));
    let output = command.args(arguments).envs(variables.iter().copied()).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(!out.contains("XYZZY") && !error.contains("XYZZY"), "{out}{error}");
    if output.status.success() { Ok(out) } else { Err(error) }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}
