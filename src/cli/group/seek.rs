//! Sets a group's position, as Kafka's tool does: by a commit from outside a group without members.

use std::collections::BTreeSet;

use anyhow::{anyhow, bail, ensure};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{GroupId, OffsetCommitRequest, TopicName};
use serde::Serialize;

use super::offsets::{self, EARLIEST, LATEST};
use crate::cli::kafka::{Kafka, KafkaError, check, check_length, text};
use crate::cli::output::{paragraphs, table};
use crate::types::{FORWARD_IDS, Timestamp};

#[derive(clap::Args)]
pub struct Flags {
    group: String,
    /// `start`, `end`, an offset, a time in UTC such as 2027-01-31T12:00:00Z, or one such as "2h ago"
    #[arg(long, value_name = "WHERE", value_parser = Goal::parse)]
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

#[derive(Clone, Copy)]
enum Goal {
    Offset(i64),
    /// As ListOffsets takes it.
    Time(i64),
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

impl Goal {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let ago = || {
            Some(
                Timestamp::now().minus(humantime::parse_duration(text.strip_suffix(" ago")?).ok()?),
            )
        };
        let time = || {
            Some(
                Timestamp(0).plus(
                    humantime::parse_rfc3339_weak(text)
                        .ok()?
                        .duration_since(std::time::UNIX_EPOCH)
                        .ok()?,
                ),
            )
        };
        match text {
            "start" | "earliest" => Ok(Self::Time(EARLIEST)),
            "end" | "latest" => Ok(Self::Time(LATEST)),
            _ if let Ok(offset @ 0..) = text.parse() => Ok(Self::Offset(offset)),
            _ => ago().or_else(time).map(|it| Self::Time(it.0.max(0))).ok_or(
                "it is not `start`, `end`, an offset, or a time such as 2027-01-31T12:00:00Z",
            ),
        }
    }
}

pub fn seek(kafka: &mut Kafka, flags: &Flags) -> anyhow::Result<Sought> {
    let group = &flags.group;
    check_length("group id", group)?;
    ensure!(
        !group.starts_with(FORWARD_IDS),
        "that group holds a forward's position, which only `forward skip` moves"
    );
    flags.topics.iter().try_for_each(|topic| check_length("topic's name", topic))?;
    let (committed, _) = kafka.patiently(|kafka| {
        kafka.coordinator(group).and_then(|at| offsets::committed(kafka, &at, group))
    })?;
    let mut topics = BTreeSet::from_iter(flags.topics.iter().map(String::as_str));
    if topics.is_empty() {
        topics.extend(committed.keys().map(|(topic, _)| topic.as_str()));
    }
    ensure!(!topics.is_empty(), "group {group:?} has no offsets; name a topic with --topic");
    let layout = kafka.patiently(|kafka| kafka.layout(topics.iter().copied()))?;
    let is_picked = |(_, index): &&(String, i32)| {
        flags.partitions.is_empty() || flags.partitions.contains(index)
    };
    let keys = BTreeSet::from_iter(layout.partitions.iter().filter(is_picked));
    if let Some(topic) = topics.iter().find(|topic| keys.iter().all(|(name, _)| name != *topic)) {
        bail!("there is no topic {topic:?}, or it has no such partition");
    }
    let mut look_up = |time| offsets::look_up(kafka, &layout, keys.iter().copied(), time);
    let [starts, ends] = [EARLIEST, LATEST].map(&mut look_up);
    let found = if let Goal::Time(time) = flags.to { look_up(time) } else { Default::default() };
    let partitions = keys.iter().map(|&key @ (topic, partition)| {
        let (&start, &end) = starts.get(key).zip(ends.get(key))?;
        let to = match flags.to {
            Goal::Offset(offset) => offset.min(end).max(start),
            // No record is that late.
            Goal::Time(_) => Some(*found.get(key)?).filter(|it| *it >= 0).unwrap_or(end),
        };
        Some(Move {
            topic: topic.clone(),
            partition: *partition,
            from: committed.get(key).copied(),
            to,
        })
    });
    let partitions = partitions.collect::<Option<Vec<_>>>();
    let partitions = partitions.ok_or_else(|| {
        anyhow!("a partition's owner gives no offsets, so nothing has changed; try again")
    })?;
    if !flags.dry_run {
        let was_taken = kafka.patiently(|kafka| commit(kafka, group, &partitions))?;
        ensure!(was_taken, "group {group:?} has members; stop its consumers first");
    }
    Ok(Sought { dry_run: flags.dry_run, is_new: committed.is_empty(), partitions })
}

/// Says no if the group has members.
fn commit(kafka: &mut Kafka, group: &str, moves: &[Move]) -> Result<bool, KafkaError> {
    let topics = moves.chunk_by(|a, b| a.topic == b.topic).map(|run| {
        let partition = |it: &Move| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(it.partition)
                .with_committed_offset(it.to)
        };
        OffsetCommitRequestTopic::default()
            .with_name(TopicName(text(&run[0].topic)))
            .with_partitions(run.iter().map(partition).collect())
    });
    let request = OffsetCommitRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_topics(topics.collect());
    let coordinator = kafka.coordinator(group)?;
    for partition in
        kafka.ask(&coordinator, &request, 5..=9)?.topics.iter().flat_map(|it| &it.partitions)
    {
        if partition.error_code == ResponseError::UnknownMemberId.code() {
            return Ok(false);
        }
        check(partition.error_code, "set the group's offsets")?;
    }
    Ok(true)
}

pub fn show(sought: &Sought) -> String {
    let rows = sought.partitions.iter().map(|it| {
        [
            it.topic.clone(),
            it.partition.to_string(),
            it.from.map_or("-".into(), |it| it.to_string()),
            it.to.to_string(),
        ]
    });
    let ending = match sought {
        Sought { dry_run: true, .. } => "This was a dry run, and nothing has changed.",
        Sought { is_new: true, .. } => "The group is new, or had no offsets before.",
        _ => "",
    };
    paragraphs([table(["TOPIC", "PARTITION", "FROM", "TO"], rows), ending.into()])
}
