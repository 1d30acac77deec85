//! A real etcd for one test: `$ETCD`, or else the one that `scripts/test` builds.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::config::{EtcdUrl, SiteConfig};
use crate::types::Address;

pub struct Etcd {
    pub members: Vec<Member>,
    dir: TempDir,
}

pub struct Member {
    pub url: EtcdUrl,
    pub data: PathBuf,
    flags: Vec<String>,
    process: Option<Child>,
}

impl Etcd {
    pub fn start(members: usize) -> Self {
        Self::start_with(members, &[])
    }

    /// Clients need TLS if the flags name a certificate.
    pub fn start_with(members: usize, flags: &[String]) -> Self {
        let dir = TempDir::new().unwrap();
        let peers: Vec<_> = (0..members).map(|_| format!("http://{}", free_address())).collect();
        let cluster: Vec<_> = peers.iter().zip(0..).map(|(url, n)| format!("{n}={url}")).collect();
        let tls = flags.iter().any(|flag| flag.starts_with("--cert-file"));
        let member = |(name, peer): (usize, &String)| {
            let own = [
                format!("--name={name}"),
                format!("--listen-peer-urls={peer}"),
                format!("--initial-advertise-peer-urls={peer}"),
                format!("--initial-cluster={}", cluster.join(",")),
            ];
            let (url, flags) = (EtcdUrl { address: free_address(), tls }, [&own, flags].concat());
            let data = dir.path().join(name.to_string());
            let mut member = Member { url, data, flags, process: None };
            member.start();
            member
        };
        Self { members: peers.iter().enumerate().map(member).collect(), dir }
    }

    pub fn site(&self, name: &str) -> SiteConfig {
        let etcd = self.members.iter().map(|member| member.url.clone()).collect();
        SiteConfig { name: name.into(), etcd, ..SiteConfig::default() }
    }

    pub fn site_with_short_lease(&self, name: &str) -> SiteConfig {
        SiteConfig { failure_timeout: Duration::from_secs(2), ..self.site(name) }
    }
}

impl Drop for Etcd {
    fn drop(&mut self) {
        self.members.iter_mut().for_each(Member::kill);
        if std::thread::panicking() {
            self.dir.disable_cleanup(true);
            eprintln!("etcd's logs are in {}", self.dir.path().display());
        }
    }
}

impl Member {
    pub fn start(&mut self) {
        let built = concat!(env!("CARGO_MANIFEST_DIR"), "/target/compat/etcd");
        let binary = std::env::var_os("ETCD").unwrap_or(built.into());
        let log = File::options().create(true).append(true).open(self.data.with_extension("log"));
        let process = Command::new(&binary)
            .args(["--unsafe-no-fsync", "--heartbeat-interval=50", "--election-timeout=500"])
            .args(["--bcrypt-cost=4", "--data-dir"])
            .arg(&self.data)
            .arg(format!("--listen-client-urls={}", self.url))
            .arg(format!("--advertise-client-urls={}", self.url))
            .args(&self.flags)
            .stderr(log.unwrap())
            .spawn();
        self.process = Some(process.unwrap_or_else(|error| {
            panic!("cannot run {binary:?} ({error}); run `scripts/test rust`, or set ETCD")
        }));
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    /// Starts it again at `address`, where the clients that it had do not look.
    pub fn move_to(&mut self, address: Address) -> Address {
        self.kill();
        let old = std::mem::replace(&mut self.url.address, address);
        self.start();
        old
    }

    pub fn back_up(&mut self) {
        self.kill();
        let mut copy = Command::new("cp");
        copy.arg("-a").arg(&self.data).arg(self.data.with_extension("backup"));
        assert!(copy.status().unwrap().success());
        self.start();
    }

    /// Starts it again from its backup, or empty if it has none.
    pub fn lose_data(&mut self) {
        self.kill();
        fs::remove_dir_all(&self.data).unwrap();
        let backup = self.data.with_extension("backup");
        if backup.exists() {
            fs::rename(backup, &self.data).unwrap();
        }
        self.start();
    }
}

/// Each is on a loopback address of its own, so that nobody takes the port while etcd is down.
pub fn free_address() -> Address {
    static NEXT: AtomicU8 = AtomicU8::new(2);
    let [.., high, low] = std::process::id().to_be_bytes();
    let host = Ipv4Addr::new(127, high, low, NEXT.fetch_add(1, Ordering::Relaxed));
    let port = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().port();
    Address { host: host.to_string(), port }
}
