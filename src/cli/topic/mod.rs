//! `sluicegate topic`: shows, changes, writes and reads topics, over the Kafka protocol.

mod change;
mod consume;
mod describe;
mod member;
mod produce;
pub mod shown;

use super::kafka::{self, Kafka};
use crate::types::check_topic_name;

#[derive(clap::Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    site: kafka::Flags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the topics
    List {
        /// Only those that this list with wildcards selects, such as "prices.*"
        filter: Option<String>,
        /// Show the site's own topics too
        #[arg(long, conflicts_with = "filter")]
        internal: bool,
    },
    /// Create a topic
    Create(change::Create),
    /// Show a topic's partitions, their owners and offsets, and the configs that are set
    Describe {
        #[arg(value_parser = name)]
        topic: String,
        /// Show the configs that are at their defaults too
        #[arg(long)]
        all: bool,
    },
    /// Change a topic's configs, or add partitions
    Alter(change::Alter),
    /// Delete topics, with all their records
    Delete(change::Delete),
    /// Write each line of standard input as a record
    Produce(produce::Flags),
    /// Print a topic's records, and wait for more
    Consume(consume::Flags),
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let kafka = &mut Kafka::connect(flags.site)?;
    match flags.command {
        Command::List { filter, internal } => describe::list(kafka, filter.as_deref(), internal),
        Command::Create(flags) => change::create(kafka, &flags),
        Command::Describe { topic, all } => describe::show(kafka, &topic, all),
        Command::Alter(flags) => change::alter(kafka, &flags),
        Command::Delete(flags) => change::delete(kafka, &flags),
        Command::Produce(flags) => produce::run(kafka, &flags),
        Command::Consume(flags) => consume::run(kafka, &flags),
    }
}

fn name(text: &str) -> Result<String, String> {
    check_topic_name(text).map(|()| text.into()).map_err(|error| error.to_string())
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write NAME=VALUE")
}
