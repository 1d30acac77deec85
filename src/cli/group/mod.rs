//! `sluicegate group`: shows consumer groups and sets their positions, over the Kafka protocol.

mod describe;
mod list;
mod membership;
mod offsets;
mod seek;
mod show;

use anyhow::anyhow;

use super::kafka::{self, Kafka};
use super::output::print;

#[derive(clap::Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    site: kafka::Flags,
    /// Print JSON instead of text
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show every group and its state
    List,
    /// Show a group's members and their homes, and its partitions and their lag
    Describe { group: String },
    /// Set the position of a group that has no members, which also ends an `unsubscribe`
    Seek(seek::Flags),
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let mut kafka = Kafka::connect(flags.site)?;
    match flags.command {
        Command::List => print(&kafka.patiently(list::list)?, flags.json, |it| show::list(it)),
        Command::Seek(wanted) => print(&seek::seek(&mut kafka, &wanted)?, flags.json, seek::show),
        Command::Describe { group } => {
            kafka::check_length("group id", &group)?;
            let found = kafka.patiently(|kafka| describe::describe(kafka, &group))?;
            let found = found.ok_or_else(|| {
                anyhow!(
                    "there is no group {group:?}; `sluicegate group list` shows those there are"
                )
            })?;
            print(&found, flags.json, show::group)
        }
    }
}
