//! `sluicegate forward`: shows and steers a site's forwards, through any instance's admin port.

use std::time::Duration;

use anyhow::ensure;
use indicatif::{HumanBytes, HumanDuration};

use super::client::{AdminFlags, Client};
use super::output::{confirm, lines, paragraphs, silent, table};
use super::progress::ask_while;
use crate::fanout::orders::PauseOrder;
use crate::forward::orders::{ForwardError, Skip, Skipped};
use crate::forward::status::{Backlog, ForwardStatus, HeldUp, State, Status};
use crate::types::PartitionIndex;

const FORWARDS: &str = "/api/v1/forwards";
const POLL_PERIOD: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    admin: AdminFlags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show each forward's state and lag, and the partitions that are held up
    Status {
        /// A forward [default: all]
        name: Option<String>,
        /// Show every topic
        #[arg(long)]
        all: bool,
        /// First wait until everything has been sent, and fail if that takes over this long, such as 30s
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        wait: Option<Duration>,
    },
    /// Stop sending until `resume`, across restarts too
    Pause {
        /// A forward [default: all]
        name: Option<String>,
    },
    /// Go on sending, and try again at once whatever has failed
    Resume {
        /// A forward [default: all]
        name: Option<String>,
    },
    /// Move each stopped partition past the one record that its target refuses
    Skip {
        /// A forward [default: all]
        name: Option<String>,
        /// Only this topic, by its name here
        #[arg(long)]
        topic: Option<String>,
        /// Only this partition of it
        #[arg(long, requires = "topic")]
        partition: Option<i32>,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let client = Client::new(flags.admin)?;
    let order = |verb, name| {
        let status = client.post(&format!("{FORWARDS}/{verb}"), &PauseOrder { name })?;
        client.print(&status, |it| show(it, false))
    };
    match flags.command {
        Command::Status { name, all, wait } => {
            let may_change = |it: &anyhow::Result<Status>| it.as_ref().is_ok_and(|it| !is_sent(it));
            let status = ask_while(may_change, wait, POLL_PERIOD, || status_of(&client, &name))?;
            client.print(&status, |it| show(it, all))?;
            ensure!(wait.is_none() || is_sent(&status), "not everything has been sent yet");
            Ok(())
        }
        Command::Pause { name } => order("pause", name),
        Command::Resume { name } => order("resume", name),
        Command::Skip { name, topic, partition, yes } => {
            let order = Skip { name, topic, partition: partition.map(PartitionIndex) };
            let forwards = status_of(&client, &order.name)?.forwards;
            let stopped = forwards.iter().flat_map(|forward| {
                let picked = |it: &&HeldUp| {
                    it.stopped && order.picks(&forward.name, &it.topic, it.partition)
                };
                forward.held_up.iter().filter(picked).map(show_held_up)
            });
            let plan = lines(stopped);
            ensure!(!plan.is_empty(), ForwardError::NotStopped);
            confirm(&plan, "leave these records out", yes)?;
            let skipped: Vec<Skipped> = client.post(&format!("{FORWARDS}/skip"), &order)?;
            client.print(&skipped, |all| lines(all.iter().map(show_skipped)))
        }
    }
}

/// None is every forward.
fn status_of(client: &Client, name: &Option<String>) -> anyhow::Result<Status> {
    let mut status: Status = client.get(FORWARDS)?;
    if let Some(name) = name {
        status.forwards.retain(|it| it.name == *name);
        ensure!(!status.forwards.is_empty(), ForwardError::Unknown(name.clone()));
    }
    Ok(status)
}

fn is_sent(Status { forwards, silent }: &Status) -> bool {
    silent.is_empty() && forwards.iter().all(|it| it.state == State::Live && it.total.lag == 0)
}

fn show_held_up(HeldUp { topic, partition, offset, stopped, reason }: &HeldUp) -> String {
    let verb = if *stopped { "has stopped" } else { "waits" };
    format!("{topic}-{partition} {verb} at offset {offset}: {reason}")
}

fn show_skipped(Skipped { forward, record }: &Skipped) -> String {
    let HeldUp { topic, partition, offset, reason, .. } = record;
    format!("Forward {forward} has skipped offset {offset} of {topic}-{partition}: {reason}")
}

fn show(status: &Status, all: bool) -> String {
    let forwards = status.forwards.iter().flat_map(|it| show_forward(it, all));
    let none = status.forwards.is_empty().then(|| "The site has no [[forward]].".to_owned());
    paragraphs(none.into_iter().chain(forwards).chain([lines(silent(&status.silent))]))
}

fn show_forward(it: &ForwardStatus, all: bool) -> [String; 3] {
    let target = Vec::from_iter(it.target.iter().map(ToString::to_string)).join(",");
    let (rate, state) = (HumanBytes(it.bytes_per_second as u64), it.state.name());
    let head = [
        Some(format!("Forward {} to {target}: {state}, {rate}/s", it.name)),
        it.paused.as_ref().map(|why| format!("Paused: {why}")),
        it.last_error.as_ref().map(|why| format!("Last error: {why}")),
    ];
    let row = |(name, it): (&str, &Backlog)| {
        let left = it.seconds_left.and_then(|it| Duration::try_from_secs_f64(it).ok());
        let left = left.map_or("-".into(), |left| HumanDuration(left).to_string());
        let [lost, dropped, skipped] = [it.lost, it.dropped, it.skipped].map(|it| it.to_string());
        [name.to_owned(), it.lag.to_string(), left, lost, dropped, skipped]
    };
    let is_shown = |it: &Backlog| all || it.lag > 0 || it.lost + it.dropped + it.skipped > 0;
    let topics =
        it.topics.iter().filter(|(_, it)| is_shown(it)).map(|(name, it)| (name.as_str(), it));
    let total = format!("(all {})", it.topics.len());
    let heading = ["TOPIC", "RECORDS BEHIND", "RETENTION LEFT", "LOST", "DROPPED", "SKIPPED"];
    let backlogs = table(heading, topics.chain([(total.as_str(), &it.total)]).map(row));
    let held_up = it.held_up.iter().map(show_held_up);
    let cure = it.held_up.iter().any(|it| it.stopped).then(|| {
        "Mend the cause and run `forward resume`, or leave that record out with `forward skip`."
            .into()
    });
    [lines(head.into_iter().flatten()), backlogs, lines(held_up.chain(cure))]
}
