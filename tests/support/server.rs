//! The real binary, on a temporary directory and ports of its own.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::net::TcpSocket;

use super::{Client, wait_for};

const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// One instance. Dropping it kills the process and removes its data; a failing test prints its log.
pub struct Server {
    dir: TempDir,
    ulimit: Option<String>,
    /// The size of a disk of its own.
    disk: Option<String>,
    process: Option<Child>,
    paused: bool,
    address: SocketAddr,
    admin: SocketAddr,
    /// Bound to the client port, and never listening. So the server can listen there, and while it
    /// is stopped the kernel gives the port to no other socket.
    _reservation: TcpSocket,
}

impl Server {
    /// Starts an instance with this config file, which may be empty, and waits until it is ready.
    pub fn start(config: &str) -> Self {
        Self::launch(config, None)
    }

    /// Like [`Server::start`], under the shell's `ulimit` with these arguments, such as `-n 1024`.
    pub fn start_limited(config: &str, ulimit: &str) -> Self {
        Self::launch(config, Some(ulimit.to_owned()))
    }

    /// Like [`Server::start`], on an empty disk of this size, such as `24m`, that ends with the process.
    pub fn start_on_disk(config: &str, size: &str) -> Self {
        let mut server = Self::stopped(config);
        server.disk = Some(size.to_owned());
        server.resume();
        server
    }

    fn launch(config: &str, ulimit: Option<String>) -> Self {
        let mut server = Self::stopped(config);
        server.ulimit = ulimit;
        server.resume();
        server
    }

    /// An instance that has never run.
    pub fn stopped(config: &str) -> Self {
        let reservation = TcpSocket::new_v4().unwrap();
        reservation.set_reuseaddr(true).unwrap();
        reservation.bind((Ipv4Addr::UNSPECIFIED, 0).into()).unwrap();
        let server = Self {
            dir: TempDir::new().unwrap(),
            ulimit: None,
            disk: None,
            process: None,
            paused: false,
            address: (Ipv4Addr::LOCALHOST, reservation.local_addr().unwrap().port()).into(),
            admin: ANY_PORT,
            _reservation: reservation,
        };
        server.set_config(config);
        server
    }

    /// Has its listener bind this address, and not loopback.
    pub fn bound_to(mut self, host: Ipv4Addr) -> Self {
        self.address.set_ip(host.into());
        self
    }

    /// Replaces the config file, for the next start.
    pub fn set_config(&self, config: &str) {
        fs::write(self.dir.path().join("config.toml"), config).unwrap();
    }

    /// Starts a stopped instance on the same data and client port, with a fresh log.
    pub fn resume(&mut self) {
        self.spawn();
        wait_for("the server to be ready", || {
            assert!(self.is_running(), "the server exited while starting");
            self.log().split(|c: char| !c.is_alphabetic()).any(|word| word == "ready").then_some(())
        });
        self.address = self.logged_address("listening on ");
        self.admin = self.logged_address("admin on ");
    }

    /// Starts a stopped instance that will log nothing, and waits for its first answer.
    pub fn resume_silently(&mut self) -> Client {
        self.spawn();
        wait_for("the server to listen", || TcpStream::connect(self.address).ok());
        self.client()
    }

    /// Starts a stopped instance that must refuse to run, and returns its last line.
    #[track_caller]
    pub fn refusal(&mut self) -> String {
        self.spawn();
        assert!(!self.exit_status().success(), "a refusal is a failure");
        self.log().lines().next_back().unwrap().to_owned()
    }

    /// Starts a stopped instance, and waits for nothing.
    pub fn spawn(&mut self) {
        assert!(!self.is_running(), "the server is still running");
        let log = File::create(self.log_path()).unwrap();
        self.process = Some(self.command().stdin(Stdio::null()).stderr(log).spawn().unwrap());
    }

    fn command(&self) -> Command {
        let limit = self.ulimit.as_ref().map(|arguments| format!("ulimit {arguments} && "));
        let mount = self
            .disk
            .as_ref()
            .map(|size| format!("mkdir data && mount -t tmpfs -o size={size} none data && "));
        let mut command = Command::new(if mount.is_some() { "unshare" } else { "sh" });
        command
            .args(mount.iter().flat_map(|_| ["--map-root-user", "--mount", "sh"]))
            .current_dir(self.dir.path())
            .args(["-c", &format!(r#"{}exec "$0" "$@""#, limit.or(mount).unwrap_or_default())])
            .args([env!("CARGO_BIN_EXE_sluicegate"), "serve", "--config", "config.toml"])
            .args(["--admin", &ANY_PORT.to_string()])
            .arg("--data-dir")
            .arg(self.data_dir());
        // The flag is refused beside several listeners, which then need their own `bind`.
        let config = fs::read_to_string(self.dir.path().join("config.toml")).unwrap();
        if config.matches("[[listener]]").count() < 2 {
            command.args(["--listen", &self.address.to_string()]);
        }
        command
    }

    pub fn logged_address(&self, label: &str) -> SocketAddr {
        let log = self.log();
        let (_, rest) = log.split_once(label).unwrap_or_else(|| panic!("no {label:?} in the log"));
        let end = rest.find(|c: char| !c.is_ascii_digit() && !".:".contains(c)).unwrap();
        rest[..end].parse().unwrap()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.exit_status();
    }

    /// SIGTERM, which must end in a clean exit.
    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
        let status = self.exit_status();
        assert!(status.success(), "SIGTERM ended the server with {status}");
    }

    pub fn hang_up(&mut self) {
        self.signal(Signal::HUP);
    }

    pub fn restart_with(&mut self, config: &str) {
        self.terminate();
        self.set_config(config);
        self.resume();
    }

    /// SIGSTOP.
    pub fn pause(&mut self) {
        self.signal(Signal::STOP);
    }

    pub fn wake(&mut self) {
        self.signal(Signal::CONT);
    }

    /// Whether it has been started, and neither stopped nor paused.
    pub fn is_awake(&self) -> bool {
        self.process.is_some() && !self.paused
    }

    fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "the server has already exited");
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
        self.paused = signal == Signal::STOP;
    }

    fn exit_status(&mut self) -> ExitStatus {
        let process = self.process.as_mut().unwrap();
        let status = wait_for("the server to exit", || process.try_wait().unwrap());
        self.process = None;
        status
    }

    pub fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(|process| process.try_wait().unwrap().is_none())
    }

    /// A new connection.
    pub fn client(&self) -> Client {
        Client::connect(self.address)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The admin port, which changes at each start.
    pub fn admin(&self) -> SocketAddr {
        self.admin
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    /// The data directory as the process sees it, on its own disk if it has one.
    pub fn own_disk(&self) -> PathBuf {
        format!("/proc/{}/cwd/data", self.process.as_ref().unwrap().id()).into()
    }

    /// A partition's files with this extension, in the order of their offsets.
    pub fn files_of(&self, topic: &str, partition: i32, extension: &str) -> Vec<PathBuf> {
        // A directory may be removed while it is being listed.
        let list = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten();
        let prefix = format!("{topic}-{partition}.");
        let mut files: Vec<_> = list(self.data_dir().join("logs"))
            .filter(|dir| dir.file_name().to_string_lossy().starts_with(&prefix))
            .flat_map(|dir| list(dir.path()).map(|file| file.path()))
            .filter(|file| file.extension().is_some_and(|found| found == extension))
            .collect();
        files.sort();
        files
    }

    fn log_path(&self) -> PathBuf {
        self.dir.path().join("stderr")
    }

    /// What the process has logged since it last started.
    pub fn log(&self) -> String {
        fs::read_to_string(self.log_path()).unwrap()
    }

    /// The lines of [`Server::log`] that contain `needle`.
    pub fn logged(&self, needle: &str) -> Vec<String> {
        self.log().lines().filter(|line| line.contains(needle)).map(str::to_owned).collect()
    }

    /// Waits for a line that contains `needle`, and returns the first.
    #[track_caller]
    pub fn wait_for_log(&self, needle: &str) -> String {
        wait_for(&format!("{needle:?} in the log"), || self.logged(needle).into_iter().next())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("--- the log of {} ends:\n{tail}", self.address);
        }
    }
}
