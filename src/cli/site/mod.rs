//! `sluicegate site`: shows and changes a running site, through any instance's admin port.

mod restore;
mod show;

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{anyhow, ensure};

use super::client::{AdminFlags, Client};
use super::output;
use super::progress::Countdown;
use crate::site::operations::{DrainOrder, RebalanceOrder, Rebalanced, RemoveOrder};
use crate::site::status::{Etcd, Status};
use crate::types::InstanceId;

const STATUS: &str = "/api/v1/site";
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
    /// Show the instances, and the topics that need attention
    Status,
    /// Move an instance's replicas to the others, and give it no new ones
    Drain {
        id: i32,
        /// Let it take replicas again; `rebalance` then gives it its share
        #[arg(long)]
        undo: bool,
        /// Return once the drain has begun
        #[arg(long)]
        no_wait: bool,
    },
    /// Even out replicas and owners over the instances that serve
    Rebalance {
        /// Only this topic; may be repeated [default: all]
        #[arg(long = "topic", value_name = "TOPIC")]
        topics: Vec<String>,
        /// Give each partition this many replicas; internal topics keep at least 3
        #[arg(long, value_name = "N")]
        replicas: Option<usize>,
        /// Show what would move, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Return once the moves have begun
        #[arg(long)]
        no_wait: bool,
    },
    /// Forget a stopped instance for good
    Remove {
        id: i32,
        /// Even if records are lost that no other instance holds
        #[arg(long)]
        force: bool,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
    /// With every instance stopped, give a new etcd the metadata that their data directories keep
    Restore(restore::Flags),
}

struct Session {
    client: Client,
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let session = Session { client: Client::new(flags.admin)? };
    match flags.command {
        Command::Status => session.client.print(&session.client.get(STATUS)?, show::status),
        Command::Drain { id, undo, no_wait } => {
            session.drain(&DrainOrder { instance: InstanceId(id), undo }, !no_wait && !undo)
        }
        Command::Rebalance { topics, replicas, dry_run, no_wait } => {
            let order = RebalanceOrder { topics: topics.into_iter().collect(), replicas, dry_run };
            session.rebalance(&order, !no_wait && !dry_run)
        }
        Command::Remove { id, force, yes } => {
            let remove = |dry_run| {
                let order = RemoveOrder { instance: InstanceId(id), force, dry_run };
                session.client.post("/api/v1/site/remove", &order)
            };
            output::confirm(&show::to_remove(&remove(true)?), "remove it for good", yes)?;
            session.client.print(&remove(false)?, show::removed)
        }
        Command::Restore(flags) => session.client.print(&restore::run(&flags)?, restore::show),
    }
}

impl Session {
    fn drain(&self, order: &DrainOrder, wait: bool) -> anyhow::Result<()> {
        let (id, mut status): (_, Status) =
            (order.instance, self.client.post("/api/v1/site/drain", order)?);
        if wait {
            status = self.wait(|it| {
                it.instances.iter().find(|it| it.id == id).map_or(0, |it| it.to_drain)
            })?;
        }
        let instance = status.instances.iter().find(|it| it.id == id);
        let instance = instance.filter(|it| it.draining != order.undo).ok_or_else(|| {
            anyhow!("someone else has changed instance {id} meanwhile; see `site status`")
        })?;
        ensure!(
            !wait || instance.stranded == 0,
            "instance {id} still holds {} with no owner to copy from; start the stopped \
             instances, and the drain goes on",
            output::count(instance.stranded, "partition"),
        );
        self.client.print(instance, show::drained)
    }

    fn rebalance(&self, order: &RebalanceOrder, wait: bool) -> anyhow::Result<()> {
        let plan: Rebalanced = self.client.post("/api/v1/site/rebalance", order)?;
        let names: HashSet<_> = plan.topics.iter().map(|topic| &topic.name).collect();
        if wait {
            self.wait(|status| {
                let planned = status.topics.iter().filter(|topic| names.contains(&topic.name));
                planned.map(|topic| topic.concerns.moving).sum()
            })?;
        }
        let ending = match (order.dry_run, wait) {
            (true, _) => "This was a dry run, and nothing has changed.",
            (false, false) => "The moves have begun; `sluicegate site status` shows them.",
            (false, true) => "The moves are over.",
        };
        self.client.print(&plan, |plan| show::rebalanced(plan, ending))
    }

    /// Waits until no partition is `left`.
    fn wait(&self, left: impl Fn(&Status) -> usize) -> anyhow::Result<Status> {
        let bar = Countdown::of("partitions");
        loop {
            let status: Status =
                self.client.get(STATUS).map_err(|error| anyhow!("the moves go on, but {error}"))?;
            let left = left(&status) as u64;
            if left == 0 {
                return Ok(status);
            }
            bar.show(left, if status.etcd == Etcd::OutOfTouch { "(waiting for etcd)" } else { "" });
            std::thread::sleep(POLL_PERIOD);
        }
    }
}
