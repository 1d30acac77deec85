//! Several instances on a real etcd. `scripts/test` builds one and runs these.

mod growing;
mod guarded;
mod homes;
mod membership;
mod replication;
mod restoring;
mod transactions;

use crate::support::{Server, copy_dir, replace_dir, wait_for};

/// So that a test waits little for a failure to be noticed, and sees no owner return by itself.
const BRISK: &str = "site.failure_timeout = '2s'\nsite.return_delay = '1h'";

/// Waits until the instance's directory and etcd agree on a revision, and gives it.
fn await_mark(server: &Server) -> u64 {
    wait_for("a mark", || {
        let identity = std::fs::read(server.data_dir().join("identity.json")).unwrap();
        let identity: serde_json::Value = serde_json::from_slice(&identity).unwrap();
        let home = &identity["home"]["etcd"];
        home["marked"].as_u64().filter(|_| home["marked"] == home["seen"])
    })
}
