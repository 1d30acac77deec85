//! `sluicegate group`: shows and changes consumer groups, over the Kafka protocol.

mod describe;
mod list;
mod membership;
mod seek;
mod show;

use anyhow::{anyhow, ensure};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::DeleteGroupsRequest;

use super::kafka::{self, Kafka};
use super::output::confirm;

#[derive(clap::Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    site: kafka::Flags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show every group and its state
    List,
    /// Show a group's members and their homes, and its partitions and their lag
    Describe { group: String },
    /// Set the position of a group that has no members, which also ends an `unsubscribe`
    Seek(seek::Flags),
    /// Delete a group that has no members, with its offsets
    Delete {
        group: String,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let mut kafka = Kafka::connect(flags.site)?;
    match flags.command {
        Command::List => {
            let groups = kafka.patiently(list::list)?;
            kafka.print(&groups, |it| show::list(it))
        }
        Command::Describe { group } => {
            let found = find(&mut kafka, &group)?;
            kafka.print(&found, show::group)
        }
        Command::Seek(wanted) => {
            let sought = seek::seek(&mut kafka, &wanted)?;
            kafka.print(&sought, seek::show)
        }
        Command::Delete { group, yes } => {
            let found = find(&mut kafka, &group)?;
            confirm(&show::group(&found), "delete the group and its offsets", yes)?;
            let request =
                DeleteGroupsRequest::default().with_groups_names(vec![kafka::text(&group).into()]);
            let coordinator = kafka.patiently(|kafka| kafka.coordinator(&group))?;
            for result in kafka.ask(&coordinator, &request, 0..=2)?.results {
                ensure!(
                    result.error_code != ResponseError::NonEmptyGroup.code(),
                    "group {group:?} has members; stop its consumers first"
                );
                kafka::check(result.error_code, "delete the group")?;
            }
            kafka.print(&found, |it| format!("Deleted group {:?}.", it.group))
        }
    }
}

fn find(kafka: &mut Kafka, group: &str) -> anyhow::Result<describe::Group> {
    kafka::check_length("group id", group)?;
    let found = kafka.patiently(|kafka| describe::describe(kafka, group))?;
    found.ok_or_else(|| {
        anyhow!("there is no group {group:?}; `sluicegate group list` shows those there are")
    })
}
