//! Asks a server's admin port.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use super::{PATIENCE, Server};

impl Server {
    /// Runs a command against it. Gives what it prints, with its complaint if it fails.
    pub fn run(&self, arguments: &[&str]) -> Result<String, String> {
        self.run_with(arguments, b"")
    }

    pub fn command_against(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sluicegate"));
        command.args(arguments).env("SLUICEGATE_ADMIN", self.admin().to_string());
        command.env("SLUICEGATE_BOOTSTRAP", self.address().to_string());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// As [`Server::run`], with this on its standard input.
    pub fn run_with(&self, arguments: &[&str], input: &[u8]) -> Result<String, String> {
        let mut process = self.command_against(arguments).spawn().unwrap();
        let _read_or_not = process.stdin.take().unwrap().write_all(input);
        let output = process.wait_with_output().unwrap();
        let [printed, complaint] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        if output.status.success() { Ok(printed) } else { Err(printed + &complaint) }
    }

    pub fn reload(&self, config: &str) -> Result<String, String> {
        self.set_config(config);
        self.run(&["reload"])
    }

    /// The whole response, from its status line on.
    pub fn http_get(&self, path: &str) -> String {
        self.http(&format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"))
    }

    pub fn http(&self, request: &str) -> String {
        let mut stream = TcpStream::connect(self.admin()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    /// The sum of the samples whose lines start with `series`; not a number if there is none.
    pub fn metric(&self, series: &str) -> f64 {
        let text = self.http_get("/metrics");
        let samples = text.lines().filter(|line| line.starts_with(series));
        let values = samples.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap());
        values.reduce(|sum: f64, value| sum + value).unwrap_or(f64::NAN)
    }
}
