//! The command line, the ways that a start can fail, and the admin port.

use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::support::{Batch, Server, wait_for, wait_until};

const ANY_PORTS: [&str; 4] = ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"];

/// The binary in a directory of its own, killed when dropped.
struct Run {
    dir: TempDir,
    process: Child,
}

impl Run {
    /// `config` becomes `./sluicegate.toml`.
    fn new(config: &str, arguments: &[&str], variables: &[(&str, &str)]) -> Self {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("sluicegate.toml"), config).unwrap();
        let process = Command::new(env!("CARGO_BIN_EXE_sluicegate"))
            .current_dir(&dir)
            .args(arguments)
            .envs(variables.iter().copied())
            .stdout(Stdio::null())
            .stderr(fs::File::create(dir.path().join("stderr")).unwrap())
            .spawn()
            .unwrap();
        Self { dir, process }
    }

    fn serve(config: &str, flags: &[&str], variables: &[(&str, &str)]) -> Self {
        Self::new(config, &[&["serve"], &ANY_PORTS[..], flags].concat(), variables)
    }

    fn stderr(&self) -> String {
        fs::read_to_string(self.dir.path().join("stderr")).unwrap()
    }

    fn wait_until_ready(&self) {
        wait_until("the server to be ready", || self.stderr().contains("ready"));
    }

    fn exit_code(&mut self) -> Option<i32> {
        wait_for("the command to exit", || self.process.try_wait().unwrap()).code()
    }

    /// The one line that is not an ordinary log line.
    #[track_caller]
    fn failure(mut self) -> String {
        assert_eq!(self.exit_code(), Some(1), "{}", self.stderr());
        let stderr = self.stderr();
        let lines: Vec<_> = stderr.lines().filter(|line| !line.contains(" INFO ")).collect();
        assert_eq!(lines.len(), 1, "{stderr}");
        lines[0].strip_prefix("error: ").unwrap().to_owned()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[test]
fn every_example_passes_config_check() {
    let list = |dir| fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(dir)).unwrap();
    let entries = ["config", "config/site", "config/symmetric"].into_iter().flat_map(list);
    let examples: Vec<_> = entries.map(|it| it.unwrap().path()).filter(|it| it.is_file()).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let mut check = Run::new("", &["config", "check", example.to_str().unwrap()], &[]);
        assert_eq!(check.exit_code(), Some(0), "{}", check.stderr());
    }
}

#[test]
fn a_bad_config_stops_both_commands_with_its_line_and_the_nearest_key() {
    let config = "[storage]\nsynk = 'always'\n";
    let expected =
        "./sluicegate.toml, line 2: storage.synk: unknown key; the nearest valid one is `sync`";
    assert_eq!(
        Run::new(config, &["config", "check", "./sluicegate.toml"], &[]).failure(),
        expected
    );
    assert_eq!(Run::serve(config, &[], &[]).failure(), expected);
}

#[test]
fn a_missing_file_a_bad_flag_and_a_bad_variable_are_each_named() {
    let missing = Run::serve("", &["--config", "absent.toml"], &[]).failure();
    assert!(missing.starts_with("absent.toml: cannot read it"), "{missing}");
    let flag = Run::serve("", &["--advertise", "nowhere"], &[]).failure();
    assert!(flag.starts_with("--advertise"), "{flag}");
    let variable = Run::serve("", &[], &[("SLUICEGATE_TOPICS__PARTITIONS", "0")]).failure();
    assert!(variable.starts_with("SLUICEGATE_TOPICS__PARTITIONS"), "{variable}");
}

#[test]
fn a_flag_outranks_its_variable_which_outranks_the_keys_and_the_file() {
    let config = "instance.data_dir = 'file'";
    let key = ("SLUICEGATE_INSTANCE__DATA_DIR", "key");
    let variable = ("SLUICEGATE_DATA_DIR", "variable");
    for (winner, run) in [
        ("file", Run::serve(config, &[], &[])),
        ("key", Run::serve(config, &[], &[key])),
        ("variable", Run::serve(config, &[], &[key, variable])),
        ("flag", Run::serve(config, &["--data-dir", "flag"], &[key, variable])),
    ] {
        run.wait_until_ready();
        assert!(run.dir.path().join(winner).is_dir(), "{winner}");
    }
}

#[test]
fn the_log_can_be_json_and_says_which_file_was_read() {
    let run = Run::serve("log.format = 'json'", &[], &[]);
    run.wait_until_ready();
    let stderr = run.stderr();
    let first: serde_json::Value = serde_json::from_str(stderr.lines().next().unwrap()).unwrap();
    assert_eq!(first["message"], "read the config file");
    assert!(first["file"].as_str().unwrap().contains("./sluicegate.toml"));
}

#[test]
fn a_taken_port_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for (flag, other) in [("--listen", "--admin"), ("--admin", "--listen")] {
        let message = Run::new("", &["serve", flag, &address, other, "127.0.0.1:0"], &[]).failure();
        assert!(message.contains(&address) && message.contains("in use"), "{message}");
    }
}

#[test]
fn a_locked_directory_is_named_and_its_owner_carries_on() {
    let first = Server::start("");
    let data_dir = first.data_dir();
    let message = Run::serve("", &["--data-dir", data_dir.to_str().unwrap()], &[]).failure();
    assert!(message.contains(data_dir.to_str().unwrap()), "{message}");
    assert!(message.contains("another"), "{message}");
    first.client().create_topic("still-here", 1, &[]);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let mut server = Server::start("");
    server.terminate();
    let data_dir = server.data_dir();
    let format = data_dir.join("identity.json");
    let current = fs::read_to_string(&format).unwrap();
    fs::write(&format, current.replace(r#""format": 1"#, r#""format": 2"#)).unwrap();
    let contents = || {
        let entries = fs::read_dir(&data_dir).unwrap().map(|entry| entry.unwrap().path());
        entries.map(|path| (fs::read(&path).ok(), path)).collect::<Vec<_>>()
    };
    let before = contents();

    let message = Run::serve("", &["--data-dir", data_dir.to_str().unwrap()], &[]).failure();

    assert!(message.contains("newer"), "{message}");
    assert!(contents() == before);
}

#[test]
fn sigterm_exits_cleanly_with_clients_connected_and_keeps_what_was_written() {
    let mut server = Server::start("[storage]\nsync = 'interval'\nsync_interval = '1h'");
    let mut client = server.client();
    let topic = client.create_topic("orders", 1, &[]);
    client.append(&topic, 0, &Batch::of(&["a", "b"]));
    let _idle = TcpStream::connect(server.admin()).unwrap();

    server.terminate();
    server.resume();

    assert_eq!(server.client().read_records(&topic, 0).len(), 2);
}

#[test]
fn the_admin_port_serves_health_and_metrics() {
    let server = Server::start("");
    server.client().create_topic("orders", 1, &[]);
    assert!(server.http_get("/health").starts_with("HTTP/1.1 200"));
    assert!(server.http_get("/nothing").starts_with("HTTP/1.1 404"));

    let response = server.http_get("/metrics");
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    assert!(head.contains("text/plain; version=0.0.4"));
    assert_eq!(server.metric("sluicegate_build_info"), 1.0);
    let samples = body.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    for sample in samples {
        assert!(sample.starts_with("sluicegate_"), "{sample}");
    }
}

#[test]
fn idle_connections_cannot_keep_a_probe_out() {
    let server = Server::start("");
    let half_a_request = |_| {
        let mut idle = TcpStream::connect(server.admin()).unwrap();
        idle.write_all(b"GET /health HTTP/1.1\r\n").unwrap();
        idle
    };
    let _idle: Vec<_> = (0..100).map(half_a_request).collect();
    assert!(server.http_get("/health").starts_with("HTTP/1.1 200"));
    assert!(server.metric("sluicegate_admin_connections_evicted_total") >= 36.0);
}
