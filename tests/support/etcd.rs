//! A real etcd of one member: `$ETCD`, or else the one that `scripts/test` builds.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

const BUILT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/compat/etcd");

/// Dropping it kills the process and removes its data.
pub struct Etcd {
    dir: TempDir,
    clients: SocketAddr,
    peers: SocketAddr,
    process: Option<Child>,
}

impl Etcd {
    /// Does not wait for it, since an instance does.
    pub fn start() -> Self {
        // An address of its own, so that no other test takes its ports while it is stopped.
        let host = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
        let held = [(); 2].map(|()| TcpListener::bind((host, 0)).unwrap());
        let [clients, peers] = held.map(|socket| socket.local_addr().unwrap());
        let mut etcd = Self { dir: TempDir::new().unwrap(), clients, peers, process: None };
        etcd.resume();
        etcd
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.clients)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    pub fn resume(&mut self) {
        self.resume_with(&[]);
    }

    /// These flags replace the usual ones of the same name.
    pub fn resume_with(&mut self, flags: &[String]) {
        let program = std::env::var_os("ETCD").unwrap_or(BUILT.into());
        let process = Command::new(program)
            .arg("--data-dir")
            .arg(self.data_dir())
            .args(["--listen-client-urls", &self.url(), "--advertise-client-urls", &self.url()])
            .args(["--listen-peer-urls", &format!("http://{}", self.peers)])
            .args(["--heartbeat-interval=20", "--election-timeout=200"])
            .args(flags)
            .stderr(Stdio::null())
            .spawn();
        self.process = Some(process.expect("no etcd; set ETCD, or run scripts/test"));
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.kill();
    }
}
