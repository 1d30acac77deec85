//! `sluicegate link`: shows and steers a site's links, through any instance's admin port.

mod show;

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::client::{AdminFlags, Client};
use super::output::{confirm, count, plain};
use super::progress::{Countdown, ask_while};
use crate::fanout::failover::promote::{Outlook, PromoteOrder, Promoted};
use crate::fanout::failover::reset::{Reset, ResetOrder};
use crate::fanout::failover::reverse::{ReverseOrder, Reversed};
use crate::fanout::orders::PauseOrder;
use crate::fanout::status::{Status, TopicState};
use crate::fanout::verify::{Verified, VerifyOrder};

const LINKS: &str = "/api/v1/links";
const POLL_PERIOD: Duration = Duration::from_millis(100);
const VERIFY_PERIOD: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    admin: AdminFlags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show each fan-out and link, and the topics that need attention
    Status {
        /// Show every topic
        #[arg(long)]
        all: bool,
    },
    /// Stop copying until `resume`, across restarts too
    Pause {
        /// A link or a fan-out [default: all]
        name: Option<String>,
    },
    /// Go on copying
    Resume {
        /// A link or a fan-out [default: all]
        name: Option<String>,
    },
    /// Compare topics, offsets, checksums and groups with the primary
    Verify {
        #[command(flatten)]
        topics: Topics,
        /// Compare again until nothing is behind, and fail if that takes over this long, such as 30s
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        wait: Option<Duration>,
    },
    /// Make mirrors writable, once the primary has stopped and they have everything
    Promote {
        #[command(flatten)]
        topics: Topics,
        /// Do not wait for the primary; what has not been copied stays there
        #[arg(long)]
        force: bool,
        /// Show what is at stake, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// With --force at a terminal, do not ask first
        #[arg(long)]
        yes: bool,
    },
    /// On the old primary: make its topics mirrors of the promoted ones
    Reverse {
        /// A link or a fan-out that leads to the promoted site
        name: String,
    },
    /// Set diverged mirrors aside, and copy them afresh
    Reset {
        #[command(flatten)]
        topics: Topics,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Topics {
    /// A link or a fan-out
    name: String,
    /// Only the topics, by their names here, that this filter selects
    #[arg(long = "topic", value_name = "FILTER")]
    filter: Option<String>,
}

struct Session {
    client: Client,
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let session = Session { client: Client::new(flags.admin)? };
    let show_status =
        |status: Status, all| session.client.print(&status, |it| show::status(it, all));
    match flags.command {
        Command::Status { all } => show_status(session.client.get(LINKS)?, all),
        Command::Pause { name } => {
            show_status(session.order("pause", &PauseOrder { name })?, false)
        }
        Command::Resume { name } => {
            show_status(session.order("resume", &PauseOrder { name })?, false)
        }
        Command::Verify { topics, wait } => session.verify(&topics, wait),
        Command::Promote { topics: Topics { name, filter }, force, dry_run, yes } => {
            let order = PromoteOrder { name, topics: filter, force, dry_run: true };
            // It deletes nothing, and a script that fails over has said --force already.
            if force && !dry_run && std::io::stdin().is_terminal() {
                let at_stake = show::at_stake(&session.order("promote", &order)?, true);
                confirm(&at_stake, "leave on the primary what has not been copied", yes)?;
            }
            session.promote(&PromoteOrder { dry_run, ..order })
        }
        Command::Reverse { name } => session.reverse(&ReverseOrder { name }),
        Command::Reset { topics: Topics { name, filter }, yes } => {
            session.reset(ResetOrder { name, topics: filter, only: None, dry_run: true }, yes)
        }
    }
}

impl Session {
    fn order<T: DeserializeOwned>(&self, verb: &str, order: &impl Serialize) -> anyhow::Result<T> {
        self.client.post(&format!("{LINKS}/{verb}"), order)
    }

    fn verify(&self, topics: &Topics, wait: Option<Duration>) -> anyhow::Result<()> {
        // A link that has only just begun has no primary yet, and no mirror.
        let may_change = |found: &anyhow::Result<Verified>| {
            found.as_ref().map_or(true, |it| it.differences.is_empty() && !it.behind.is_empty())
        };
        let found = ask_while(may_change, wait, VERIFY_PERIOD, || self.compare(topics))?;
        self.client.print(&found, show::verified)?;
        let differences = found.differences.len();
        ensure!(differences == 0, "found {}", count(differences, "difference"));
        ensure!(
            wait.is_none() || found.behind.is_empty(),
            "it is still behind, as it may always be while clients write; see `link status`"
        );
        Ok(())
    }

    fn compare(&self, Topics { name, filter }: &Topics) -> anyhow::Result<Verified> {
        let mut order = VerifyOrder { name: name.clone(), topics: filter.clone(), from: None };
        let bar = Countdown::of("partitions");
        let mut found: Verified = self.order("verify", &order)?;
        bar.show(found.partitions as u64, "");
        while let Some(next) = found.next.take() {
            bar.show(found.partitions_left as u64, format!("at {}-{}", next.topic, next.partition));
            order.from = Some(next);
            found.add(self.order("verify", &order)?);
        }
        Ok(found)
    }

    /// What it waits for is printed, since the wait has no end while the primary is busy.
    fn promote(&self, order: &PromoteOrder) -> anyhow::Result<()> {
        let (bar, mut said) = (Countdown::of("records"), None);
        let ask = || {
            let answer: Promoted = self.order("promote", order)?;
            bar.show(answer.topics.iter().map(|it| it.lag.records.max(0) as u64).sum(), "");
            anyhow::Ok(answer)
        };
        let mut promoted = ask()?;
        while !promoted.done && !order.dry_run {
            let why = promoted.waiting_for.take();
            if let Some(why) = why.as_ref().filter(|_| why != said) {
                bar.0.suspend(|| eprintln!("waiting: {}", plain(why)));
            }
            said = why;
            std::thread::sleep(POLL_PERIOD);
            let latest = ask().map_err(|error| {
                anyhow!("{error}. The promotion has begun, and the same command goes on with it")
            })?;
            // The first answer says how things stood, but for topics that have come since.
            let known = BTreeSet::from_iter(promoted.topics.iter().map(|it| it.name.clone()));
            let is_new = |it: &Outlook| !known.contains(&it.name);
            promoted.topics.extend(latest.topics.into_iter().filter(is_new));
            promoted = Promoted { topics: promoted.topics, ..latest };
        }
        drop(bar);
        self.client.print(&promoted, |it| show::promoted(it, order.force))
    }

    fn reverse(&self, order: &ReverseOrder) -> anyhow::Result<()> {
        let mut reversed: Reversed = self.order("reverse", order)?;
        let made = self.wait_for_rewinds(reversed.topics.iter().map(|it| &it.name).collect())?;
        for topic in &mut reversed.topics {
            topic.set_aside_as.take_if(|name| !made.contains(name));
        }
        self.client.print(&reversed, show::reversed)
    }

    fn reset(&self, mut order: ResetOrder, yes: bool) -> anyhow::Result<()> {
        let mut reset: Reset = self.order("reset", &order)?;
        if !reset.topics.is_empty() {
            confirm(&show::discarded(&reset), "set these aside", yes)?;
            order.only = Some(reset.topics.iter().map(|it| it.name.clone()).collect());
            reset = self.order("reset", &ResetOrder { dry_run: false, ..order })?;
            self.wait_for_rewinds(reset.topics.iter().map(|it| &it.name).collect())?;
        }
        self.client.print(&reset, show::reset)
    }

    /// Gives the topics that hold what has been set aside.
    fn wait_for_rewinds(&self, names: Vec<&String>) -> anyhow::Result<Vec<String>> {
        let bar = Countdown::of("topics");
        loop {
            let status: Status =
                self.client.get(LINKS).map_err(|error| anyhow!("the work goes on, but {error}"))?;
            let links = || status.fanouts.iter().flat_map(|it| &it.links);
            let is_rewinding = |name: &&&String| {
                links()
                    .filter_map(|it| it.topics.get(**name))
                    .any(|it| it.state == TopicState::Rewinding)
            };
            match names.iter().filter(is_rewinding).count() {
                0 => return Ok(status.set_aside),
                left => bar.show(left as u64, ""),
            }
            std::thread::sleep(POLL_PERIOD);
        }
    }
}
