//! What the tests of the real binary share. Nothing here uses the server's own code, so a fault
//! in it cannot hide behind the same fault in a test.

// Each test binary uses its own part of this module.
#![allow(dead_code, unused_imports)]

pub mod acls;
mod admin;
pub mod batch;
pub mod broken;
mod client;
pub mod configs;
pub mod consumers;
mod etcd;
mod line;
pub mod requests;
pub mod samples;
pub mod sasl;
mod server;
mod site;
mod tls;
pub mod transactions;

use std::path::Path;
use std::time::{Duration, Instant};

pub use batch::{Batch, Codec, Record};
pub use client::{Client, frame};
pub use etcd::Etcd;
pub use line::Line;
pub use requests::{Topic, text};
pub use server::Server;
pub use site::Site;
pub use tls::{Authority, Pair};

/// How long a test waits for anything before it fails. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `probe` finds something. `what` completes the sentence "gave up waiting for".
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Copies a stopped process's directory, as a backup would.
pub fn copy_dir(from: &Path, to: &Path) {
    assert!(
        std::process::Command::new("cp").arg("-a").args([from, to]).status().unwrap().success()
    );
}

pub fn replace_dir(dir: &Path, with: &Path) {
    std::fs::remove_dir_all(dir).unwrap();
    std::fs::rename(with, dir).unwrap();
}
