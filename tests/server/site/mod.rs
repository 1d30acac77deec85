//! Several instances on a real etcd. `scripts/test` builds one and runs these.

mod growing;
mod membership;
mod replication;

/// So that a test waits little for a failure to be noticed, and sees no owner return by itself.
const BRISK: &str = "site.failure_timeout = '2s'\nsite.return_delay = '1h'";

/// Copies a stopped process's directory, as a backup would.
fn copy_dir(from: &std::path::Path, to: &std::path::Path) {
    assert!(
        std::process::Command::new("cp").arg("-a").args([from, to]).status().unwrap().success()
    );
}

fn replace_dir(dir: &std::path::Path, with: &std::path::Path) {
    std::fs::remove_dir_all(dir).unwrap();
    std::fs::rename(with, dir).unwrap();
}
