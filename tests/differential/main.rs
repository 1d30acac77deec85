//! Sends the same requests to Apache Kafka 4.1 and to Sluicegate, and compares the answers.
//!
//! ```sh
//! KAFKA_BOOTSTRAP=127.0.0.1:9092 cargo test --test differential -- --ignored answers
//! ```
//!
//! `compat-tests/test_differential.py` starts the Kafka that the comparison of ACLs needs.
//!
//! Both sides' answers are left in `target/tmp/`. `DIFFERENTIAL_ONLY=fetch` runs the scenarios
//! with that in their name. `DIFFERENTIAL_SELF=1` puts Kafka on both sides, where any difference
//! is a race in a scenario.

mod access;
mod cases;
mod compare;
mod intended;
mod normalise;
mod page;
mod side;
#[path = "../support/mod.rs"]
mod support;
mod tree;

use std::collections::BTreeSet;
use std::env;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use access::PASSWORD;
use cases::Scenario;
use side::{Side, Target, Transcript};
use support::{Server, batch::now_ms, samples};

/// Scenarios in flight on each server. They mostly wait for Kafka's controller.
const WORKERS: usize = 6;

/// Where a server takes requests, and where it takes anonymous ones if that needs a login.
type Ports = (SocketAddr, Option<SocketAddr>);

#[test]
#[ignore = "needs Apache Kafka 4.1 at KAFKA_BOOTSTRAP"]
fn sluicegate_answers_as_kafka_does() {
    let server = Server::start("");
    let [kafka, ours] = [address_in("KAFKA_BOOTSTRAP"), server.address()].map(|it| (it, None));
    compare("differential", [kafka, ours], cases::all(), samples::served(&mut server.client()));
}

#[test]
#[ignore = "needs Apache Kafka 4.1 with ACLs at KAFKA_GUARDED and KAFKA_ANONYMOUS"]
fn sluicegate_authorizes_as_kafka_does() {
    let users = ["admin", "alice", "bob"]
        .map(|name| format!("[[security.user]]\nname = '{name}'\npassword = '{PASSWORD}'\n"));
    let server = Server::start(&format!(
        "[[listener]]\nbind = '127.0.0.1:0'\nsasl = ['PLAIN']\n\
         [[listener]]\nname = 'open'\nbind = '127.0.0.1:0'\n\
         [security]\nauthorize = true\nsuper_users = ['admin']\n{}",
        users.concat()
    ));
    let kafka = (address_in("KAFKA_GUARDED"), Some(address_in("KAFKA_ANONYMOUS")));
    let ours = (server.address(), Some(server.logged_address("\"open\" is listening on ")));
    compare("access", [kafka, ours], access::all(), BTreeSet::new());
}

fn address_in(variable: &str) -> SocketAddr {
    let address = env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set"));
    address.to_socket_addrs().unwrap().next().unwrap()
}

/// Each key and version in `required` must come up in a scenario.
fn compare(
    suite: &str,
    [kafka, ours]: [Ports; 2],
    mut scenarios: Vec<Scenario>,
    required: BTreeSet<(i16, i16)>,
) {
    let is_self = env::var_os("DIFFERENTIAL_SELF").is_some();
    let only = env::var("DIFFERENTIAL_ONLY").unwrap_or_default();
    scenarios.retain(|scenario| scenario.name.contains(&only));
    assert!(!scenarios.is_empty(), "no scenario is named like {only:?}");

    let (started, ours) = (now_ms(), if is_self { kafka } else { ours });
    let expected = play(&format!("{suite}-kafka"), kafka, started, &scenarios);
    let actual = play(&format!("{suite}-sluicegate"), ours, started, &scenarios);

    let mut differences = compare::differences(&expected, &actual);
    let gone = intended::remove_from(&mut differences, suite == "access");
    let mut faults = compare::describe(&differences);
    faults.extend(expected.iter().chain(&actual).filter_map(Transcript::failure));
    if !is_self && only.is_empty() {
        faults.extend(gone);
        faults.extend(compare::never_compared(required, &actual));
    }
    let answers: usize = expected.iter().map(|transcript| transcript.answers.len()).sum();
    println!("compared {answers} answers in {} runs of scenarios", scenarios.len());
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

/// Runs the scenarios on one server, and returns their transcripts in the same order.
fn play(name: &str, ports: Ports, started: i64, scenarios: &[Scenario]) -> Vec<Transcript> {
    let target = Target::prepare(ports.0, ports.1, started);
    let next = AtomicUsize::new(0);
    let work = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let run = |index| Some((index, Side::play(&target, index, scenarios.get(index)?)));
        indexes.map_while(run).collect::<Vec<_>>()
    };
    let mut played: Vec<_> = std::thread::scope(|scope| {
        let workers = [(); WORKERS].map(|()| scope.spawn(work));
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    target.clean_up();
    played.sort_by_key(|(index, _)| *index);
    let transcripts: Vec<_> = played.into_iter().map(|(_, transcript)| transcript).collect();
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.txt"));
    std::fs::write(file, transcripts.iter().map(Transcript::to_string).collect::<String>())
        .unwrap();
    transcripts
}
