//! Sends the same requests to Apache Kafka 4.1 and to Sluicegate, and compares the answers.
//!
//! ```sh
//! KAFKA_BOOTSTRAP=127.0.0.1:9092 cargo test --test differential -- --ignored
//! ```
//!
//! Both sides' answers are left in `target/tmp/`. `DIFFERENTIAL_ONLY=fetch` runs the scenarios
//! with that in their name. `DIFFERENTIAL_SELF=1` puts Kafka on both sides, where any difference
//! is a race in a scenario.

mod cases;
mod compare;
mod intended;
mod normalise;
mod page;
mod side;
#[path = "../support/mod.rs"]
mod support;
mod tree;

use std::env;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use cases::Scenario;
use side::{Side, Target, Transcript};
use support::{Server, batch::now_ms, samples};

/// Scenarios in flight on each server. They mostly wait for Kafka's controller.
const WORKERS: usize = 6;

#[test]
#[ignore = "needs Apache Kafka 4.1 at KAFKA_BOOTSTRAP"]
fn sluicegate_answers_as_kafka_does() {
    let bootstrap = env::var("KAFKA_BOOTSTRAP").expect("KAFKA_BOOTSTRAP is not set");
    let kafka = bootstrap.to_socket_addrs().unwrap().next().unwrap();
    let server = env::var_os("DIFFERENTIAL_SELF").is_none().then(|| Server::start(""));
    let only = env::var("DIFFERENTIAL_ONLY").unwrap_or_default();
    let mut scenarios = cases::all();
    scenarios.retain(|scenario| scenario.name.contains(&only));
    assert!(!scenarios.is_empty(), "no scenario is named like {only:?}");

    let started = now_ms();
    let expected = play("kafka", kafka, started, &scenarios);
    let actual =
        play("sluicegate", server.as_ref().map_or(kafka, Server::address), started, &scenarios);

    let mut differences = compare::differences(&expected, &actual);
    let gone = intended::remove_from(&mut differences);
    let mut faults = compare::describe(&differences);
    faults.extend(expected.iter().chain(&actual).filter_map(Transcript::failure));
    if let Some(server) = server.filter(|_| only.is_empty()) {
        faults.extend(gone);
        faults.extend(compare::never_compared(samples::served(&mut server.client()), &actual));
    }
    let answers: usize = expected.iter().map(|transcript| transcript.answers.len()).sum();
    println!("compared {answers} answers in {} runs of scenarios", scenarios.len());
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

/// Runs the scenarios on one server, and returns their transcripts in the same order.
fn play(name: &str, address: SocketAddr, started: i64, scenarios: &[Scenario]) -> Vec<Transcript> {
    let target = Target::prepare(address, started);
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
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("differential-{name}.txt"));
    std::fs::write(file, transcripts.iter().map(Transcript::to_string).collect::<String>())
        .unwrap();
    transcripts
}
