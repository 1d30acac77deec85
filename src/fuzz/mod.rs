//! The fuzz targets. Each takes any bytes, and panics if what it parses breaks a promise.
//!
//! `scripts/fuzz` runs them under libFuzzer. The test here gives each its seeds and a few mutants.

mod batches;
mod frames;
mod segments;
mod texts;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: &[Target] = &[
    Target { name: "frames", run: frames::serve, seeds: frames::requests },
    Target { name: "answers", run: frames::read_answer, seeds: frames::answers },
    Target { name: "batches", run: batches::admit_one, seeds: batches::batches },
    Target { name: "codecs", run: batches::inflate, seeds: batches::bodies },
    Target { name: "segments", run: segments::open_harmed, seeds: segments::harms },
    Target { name: "sasl", run: texts::log_in, seeds: texts::logins },
    Target { name: "selectors", run: texts::select, seeds: texts::selectors },
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_target_takes_its_seeds_and_their_mutants() {
        let mut random = fastrand::Rng::with_seed(0);
        for Target { name, run, seeds } in TARGETS {
            println!("{name}");
            let seeds = seeds();
            seeds.iter().for_each(|seed| run(seed));
            for _ in 0..200 {
                let mut mutant = random.choice(&seeds).unwrap().clone();
                let place = random.usize(..mutant.len());
                mutant[place] = random.u8(..);
                run(&mutant);
            }
        }
    }
}
