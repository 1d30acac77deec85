//! A whole site on one thread and in virtual time, under faults that one seed decides.
//!
//! The rules are the real ones: `Placement`, `Replica`, `Owner`, `Attendance` and `Epochs`. The
//! drivers around them take the real drivers' steps in the same order and under the same fences,
//! so a change to one belongs in the other too.
//!
//! | Here | Stands for |
//! |---|---|
//! | [`hosted`] | `partition::{state, lead, copy, write}` |
//! | [`fetcher`], [`supplier`] | their namesakes |
//! | [`tasks`] | `replication::keeper`, `site`, `server::joining` |
//! | [`jobs`] | `metadata::{decide, members, moves, removal}` |
//! | [`transactions`] | `txn` and its producers, in every fourth seed |
//! | [`log`], [`etcd`], [`world`] | the disks, etcd, and the network and clock |
//!
//! [`faults`] does the harm and [`audit`] checks the promises. `SIMULATION_SEEDS=0..10000` runs
//! other seeds than the quick ones.

mod audit;
mod etcd;
mod faults;
mod fetcher;
mod hosted;
mod jobs;
mod log;
mod process;
mod run;
mod supplier;
mod tasks;
mod transactions;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use self::audit::Promise;
use self::run::{Simulation, transacts};
use self::world::Plant;

const QUICK_SEEDS: Range<u64> = 0..1200;

/// What a range of seeds must come across for its passing to mean something.
const MUST_MEET: &[&str] = &[
    "abandoned connections",
    "acknowledgements",
    "admissions",
    "cancelled moves",
    "changes of min.insync.replicas",
    "damaged logs set aside",
    "discarded logs",
    "duplicated fetches",
    "decisions finished by another coordinator",
    "elections",
    "elections of an eligible replica",
    "ended moves",
    "ended transactions",
    "expired leases",
    "expulsions for lag",
    "fenced admissions",
    "fenced writes",
    "handovers",
    "late writes that landed",
    "lost messages",
    "lost races",
    "lost tails",
    "markers of a fenced coordinator",
    "reads from followers",
    "removed instances",
    "repeated markers",
    "resets",
    "resignations",
    "retargeted moves",
    "retried transactional writes",
    "stale disks",
    "transactions that timed out",
    "trims",
    "truncations",
    "verifications overtaken by a marker",
    "wiped disks",
];

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SIMULATION_SEEDS") else { return QUICK_SEEDS };
    let range = text.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?));
    range.expect("SIMULATION_SEEDS is a range, such as 0..10000")
}

#[test]
fn a_site_keeps_its_promises_under_faults() {
    let mut met = BTreeMap::<_, u64>::new();
    for seed in seeds() {
        let world = Simulation::new(seed, None).run();
        if world.breach.is_some() {
            panic!("{}", Simulation::new(seed, None).traced().run().report(seeds().count() == 1));
        }
        world.met.into_iter().for_each(|what| *met.entry(what).or_default() += 1);
    }
    met.iter().for_each(|(what, count)| println!("{count:>9} {what}"));
    if seeds().count() >= QUICK_SEEDS.count() {
        let missed: Vec<_> = MUST_MEET.iter().filter(|what| !met.contains_key(*what)).collect();
        assert!(missed.is_empty(), "no seed came across {missed:?}");
    }
}

#[test]
fn a_seed_runs_the_same_way_each_time() {
    let trace = || Simulation::new(1, None).traced().run().trace.unwrap();
    assert!(trace().len() > 100);
    assert_eq!(trace(), trace());
}

fn assert_caught(plant: Plant) {
    let mut breaches = QUICK_SEEDS.filter_map(|it| Simulation::new(it, Some(plant)).run().breach);
    assert!(breaches.any(|it| it.promise != Promise::Recovery), "{plant:?} went unnoticed");
}

#[test]
fn truncating_to_the_high_watermark_is_caught() {
    assert_caught(Plant::TruncateToHighWatermark);
}

#[test]
fn acknowledging_before_the_sync_is_caught() {
    assert_caught(Plant::AcknowledgeBeforeSync);
}

#[test]
fn electing_from_outside_the_in_sync_set_is_caught() {
    assert_caught(Plant::ElectAnyReplica);
}

fn assert_breaks(plant: Plant, promise: Promise) {
    let seeds = seeds().filter(|seed| transacts(*seed));
    let found: Vec<_> = seeds
        .filter_map(|it| Some((it, Simulation::new(it, Some(plant)).run().breach?.promise)))
        .collect();
    println!("{plant:?} {found:?}");
    assert!(found.iter().any(|it| it.1 == promise), "{plant:?} never breaks {promise:?}");
}

#[test]
fn answering_before_the_decision_is_committed_is_caught() {
    assert_breaks(Plant::AnswerBeforeDecisionCommits, Promise::NoLostCommit);
}

#[test]
fn marking_before_the_decision_is_committed_is_caught() {
    assert_breaks(Plant::MarkBeforeDecisionCommits, Promise::AllOrNothing);
}

#[test]
fn counting_a_marker_before_it_is_committed_is_caught() {
    assert_breaks(Plant::CountMarkerBeforeItCommits, Promise::AllOrNothing);
}

#[test]
fn ignoring_a_marker_during_a_verification_is_caught() {
    assert_breaks(Plant::IgnoreMarkersWhileVerifying, Promise::NoAbortedRead);
}

#[test]
fn writing_a_late_marker_again_is_caught() {
    assert_breaks(Plant::RepeatMarkers, Promise::NoAbortedRead);
}
