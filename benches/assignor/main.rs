//! Times the assignor beside Apache Kafka's. `docs/assignor.md` has the method and the figures.

// It uses nothing else of the crate, which so need not export it.
#[allow(dead_code, unused_imports)]
#[path = "../../src/group/assignor/mod.rs"]
mod assignor;
mod kafka;
mod shapes;

use divan::{AllocProfiler, Bencher};

use assignor::{Strategy, assign};
use kafka::Kafka;
use shapes::{Shape, Start, problem};

#[global_allocator]
static ALLOCATOR: AllocProfiler = AllocProfiler::system();

#[derive(Clone, Copy, Debug)]
struct Case(Shape, Start);

const TARGETS: [Case; 6] = [
    Case(Shape::Equal, Start::Afresh),
    Case(Shape::Equal, Start::OneLeft),
    Case(Shape::Hundred, Start::Afresh),
    Case(Shape::Hundred, Start::OneLeft),
    Case(Shape::Skewed, Start::Afresh),
    Case(Shape::Skewed, Start::OneLeft),
];

const HARD: [Case; 7] = [
    Case(Shape::Equal, Start::Scrambled),
    Case(Shape::ManyRacks, Start::Scrambled),
    Case(Shape::AllDifferent, Start::Afresh),
    Case(Shape::AllDifferent, Start::OneLeft),
    Case(Shape::AllDifferent, Start::Scrambled),
    Case(Shape::Chain, Start::OneLeft),
    Case(Shape::Triangle, Start::Afresh),
];

const BY_NUMBER: [Case; 3] = [
    Case(Shape::Equal, Start::Afresh),
    Case(Shape::Equal, Start::OneLeft),
    Case(Shape::Equal, Start::Scrambled),
];

fn main() {
    divan::main();
}

fn time(bencher: Bencher, strategy: Strategy, Case(shape, start): Case) {
    let problem = problem(strategy, shape, start);
    bencher.bench_local(|| assign(strategy, &problem));
}

#[divan::bench(args = TARGETS, sample_count = 20)]
fn local_sticky(bencher: Bencher, case: Case) {
    time(bencher, Strategy::LocalSticky, case);
}

#[divan::bench(args = TARGETS, sample_count = 20, max_time = 10)]
fn kafka_uniform(bencher: Bencher, Case(shape, start): Case) {
    let mut kafka = Kafka::warmed_up(&problem(Strategy::LocalSticky, shape, start));
    bencher.bench_local(|| kafka.assign());
}

#[divan::bench(args = HARD, sample_count = 3, max_time = 5)]
fn hard(bencher: Bencher, case: Case) {
    time(bencher, Strategy::LocalSticky, case);
}

#[divan::bench(args = BY_NUMBER, sample_count = 3)]
fn by_number(bencher: Bencher, case: Case) {
    time(bencher, Strategy::LocalStickyByNumber, case);
}
