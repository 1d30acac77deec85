//! `sluicegate log`: checks, prints and repairs the data directory of a stopped instance.

mod dump;
mod repair;
mod verify;

use std::path::PathBuf;

use anyhow::ensure;

use crate::log::{LogName, LogStore};
use crate::partition::{is_log_of, partition_of};
use crate::server::Stopped;

#[derive(clap::Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check every stored byte against its checksums, and change nothing
    Verify(Selection),
    /// Print the stored batches or their records, and change nothing
    Dump(dump::Flags),
    /// Mend damage from a backup, or give up the damaged batches and keep the rest
    Repair(repair::Flags),
}

#[derive(clap::Args)]
struct Selection {
    /// Only this topic [default: all]
    topic: Option<String>,
    /// Only this partition of it
    partition: Option<i32>,
    /// The data directory of a stopped instance, or a backup of one
    #[arg(long, value_name = "DIR", env = "SLUICEGATE_DATA_DIR", default_value = "./data")]
    data_dir: PathBuf,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    match flags.command {
        Command::Verify(selection) => verify::run(&selection),
        Command::Dump(flags) => dump::run(&flags),
        Command::Repair(flags) => repair::run(&flags),
    }
}

impl Selection {
    fn open(&self) -> anyhow::Result<Stopped> {
        Ok(Stopped::open(&self.data_dir)?)
    }

    /// By topic and partition. One that has never had a record has no log.
    fn names(&self, store: &LogStore) -> anyhow::Result<Vec<LogName>> {
        let mut names = store.names();
        if let Some(topic) = &self.topic {
            names.retain(|name| is_log_of(name, topic, self.partition));
            let which = self.partition.map(|it| format!("partition {it} of ")).unwrap_or_default();
            ensure!(
                !names.is_empty(),
                "{} holds no record of {which}topic {topic:?}; its logs/ lists what it has",
                self.data_dir.display()
            );
        }
        names.sort_by(|a, b| (partition_of(a), a).cmp(&(partition_of(b), b)));
        Ok(names)
    }
}

/// A directory that someone has put among the logs goes by its whole name.
fn key_of(name: &LogName) -> (String, i32) {
    let (topic, partition) = partition_of(name).unwrap_or((&name.0, 0));
    (topic.into(), partition)
}
