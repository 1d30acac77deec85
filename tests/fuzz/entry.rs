//! libFuzzer's way into the targets. `scripts/fuzz` builds it, and names one in `FUZZ_TARGET`.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use sluicegate::fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap();
    TARGETS.iter().find(|it| it.name == name).expect("FUZZ_TARGET names a target")
});

libfuzzer_sys::fuzz_target!(
    init: {
        let corpus = env::var("FUZZ_CORPUS").unwrap();
        for (number, seed) in (TARGET.seeds)().iter().enumerate() {
            fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
        }
    },
    |input: &[u8]| (TARGET.run)(input)
);
