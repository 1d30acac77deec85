//! Sets a group's position.

use std::collections::BTreeSet;

use anyhow::ensure;
use serde::Serialize;

use crate::cli::goal::{self, Goal};
use crate::cli::kafka::{Kafka, check_length};
use crate::cli::offsets;
use crate::cli::output::{cell, paragraphs, table};
use crate::types::FORWARD_IDS;

#[derive(clap::Args)]
pub struct Flags {
    group: String,
    #[arg(long, value_name = "WHERE", help = goal::HELP, allow_negative_numbers = true, value_parser = Goal::parse)]
    to: Goal,
    /// Only this topic; may be repeated [default: those that the group has offsets on]
    #[arg(long = "topic", value_name = "TOPIC")]
    topics: Vec<String>,
    /// Only this partition of each; may be repeated
    #[arg(long = "partition", value_name = "N")]
    partitions: Vec<i32>,
    /// Show what would move, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
pub struct Sought {
    dry_run: bool,
    /// The group had no offsets at all, so its name may be mistyped.
    is_new: bool,
    partitions: Vec<Move>,
}

#[derive(Serialize)]
struct Move {
    topic: String,
    partition: i32,
    from: Option<i64>,
    to: i64,
}

pub fn seek(kafka: &mut Kafka, flags: &Flags) -> anyhow::Result<Sought> {
    let group = &flags.group;
    check_length("group id", group)?;
    ensure!(
        !group.starts_with(FORWARD_IDS),
        "that group holds a forward's position, which only `forward skip` moves"
    );
    let (committed, _) = kafka.patiently(|kafka| {
        kafka.coordinator(group).and_then(|at| offsets::committed(kafka, &at, group))
    })?;
    let mut topics = BTreeSet::from_iter(flags.topics.iter().map(String::as_str));
    if topics.is_empty() {
        topics.extend(committed.keys().map(|(topic, _)| topic.as_str()));
    }
    ensure!(!topics.is_empty(), "group {group:?} has no offsets; name a topic with --topic");
    let found = flags.to.find(kafka, &Vec::from_iter(topics), &flags.partitions)?;
    if !flags.dry_run {
        offsets::commit(kafka, group, &found)?;
    }
    let partitions = found.into_iter().map(|(key, to)| Move {
        from: committed.get(&key).copied(),
        topic: key.0,
        partition: key.1,
        to,
    });
    Ok(Sought {
        dry_run: flags.dry_run,
        is_new: committed.is_empty(),
        partitions: partitions.collect(),
    })
}

pub fn show(sought: &Sought) -> String {
    let rows = sought
        .partitions
        .iter()
        .map(|it| [it.topic.clone(), it.partition.to_string(), cell(&it.from), it.to.to_string()]);
    let ending = match sought {
        Sought { dry_run: true, .. } => "This was a dry run, and nothing has changed.",
        Sought { is_new: true, .. } => "The group is new, or had no offsets before.",
        _ => "",
    };
    paragraphs([table(["TOPIC", "PARTITION", "FROM", "TO"], rows), ending.into()])
}
