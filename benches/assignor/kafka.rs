//! Drives `KafkaAssignor.java` over a pipe, whose round trip is too short to show in the figures.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use crate::assignor::Problem;

/// Long enough for the JVM to compile the assignor.
const WARM_UP: Duration = Duration::from_secs(10);

pub struct Kafka {
    java: Child,
    replies: BufReader<ChildStdout>,
}

impl Kafka {
    pub fn warmed_up(problem: &Problem) -> Self {
        let mut java = Command::new("java")
            .args(["-Xms2g", "-Xmx2g", "-cp", "target/compat/jars/*:target/compat/java"])
            .arg("KafkaAssignor")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("java starts");
        let replies = BufReader::new(java.stdout.take().expect("it is piped"));
        let mut kafka = Self { java, replies };
        kafka.ask(&describe(problem));
        let start = Instant::now();
        while start.elapsed() < WARM_UP {
            kafka.assign();
        }
        kafka
    }

    pub fn assign(&mut self) {
        self.ask("");
    }

    fn ask(&mut self, line: &str) {
        writeln!(self.java.stdin.as_mut().expect("it is piped"), "{line}").expect("java listens");
        let mut reply = String::new();
        self.replies.read_line(&mut reply).expect("java replies");
        assert_eq!(reply.trim(), "done");
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        // This closes its input, at which it exits.
        self.java.wait().expect("java exits");
    }
}

/// Leaves out racks and homes, which Kafka's assignor does not use.
fn describe(problem: &Problem) -> String {
    let holders = problem.topics.iter().map(|topic| {
        topic.iter().map(|partition| partition.holder.map(|seat| seat.0)).collect::<Vec<_>>()
    });
    serde_json::json!({
        "holders": holders.collect::<Vec<_>>(),
        "subscriptions": problem.subscriptions,
        "members": problem.members.iter().map(|member| member.subscription).collect::<Vec<_>>(),
    })
    .to_string()
}
