//! A place in a partition, as the command line names it.

use std::time::UNIX_EPOCH;

use anyhow::{anyhow, ensure};

use super::kafka::{Kafka, check_length};
use super::offsets::{EARLIEST, LATEST, Offsets, look_up};
use crate::types::Timestamp;

pub const HELP: &str = "`start`, `end`, an offset, -N for N before the end, a time in UTC such as \
                        2027-01-31T12:00:00Z, or one such as \"2h ago\"";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// A negative one counts from the end.
    Offset(i64),
    /// As ListOffsets takes it.
    Time(i64),
}

impl Goal {
    pub fn parse(text: &str) -> Result<Self, String> {
        let ago = || {
            Some(
                Timestamp::now().minus(humantime::parse_duration(text.strip_suffix(" ago")?).ok()?),
            )
        };
        let time =
            || {
                Some(Timestamp(0).plus(
                    humantime::parse_rfc3339_weak(text).ok()?.duration_since(UNIX_EPOCH).ok()?,
                ))
            };
        match text {
            "start" | "earliest" => Ok(Self::Time(EARLIEST)),
            "end" | "latest" => Ok(Self::Time(LATEST)),
            _ if let Ok(offset) = text.parse() => Ok(Self::Offset(offset)),
            _ => {
                ago().or_else(time).map(|it| Self::Time(it.0.max(0))).ok_or(format!("write {HELP}"))
            }
        }
    }

    /// Its offset in each of these partitions of the topics, or with none named in all of them.
    pub fn find(
        self,
        kafka: &mut Kafka,
        topics: &[&str],
        partitions: &[i32],
    ) -> anyhow::Result<Offsets> {
        topics.iter().try_for_each(|topic| check_length("topic's name", topic))?;
        let layout = kafka.patiently(|kafka| kafka.layout(topics.iter().copied()))?;
        for topic in topics {
            let has = |index: &i32| layout.partitions.contains(&(topic.to_string(), *index));
            ensure!(
                has(&0),
                "there is no topic {topic:?}; `sluicegate topic list` shows those there are"
            );
            ensure!(partitions.iter().all(has), "topic {topic:?} has no such partition");
        }
        let keys = layout
            .partitions
            .iter()
            .filter(|(_, index)| partitions.is_empty() || partitions.contains(index));
        let mut at = |time| look_up(kafka, &layout, keys.clone(), time);
        let [starts, ends] = [EARLIEST, LATEST].map(&mut at);
        let timed = if let Self::Time(time) = self { at(time) } else { Offsets::new() };
        let offset = |key| {
            let (&start, &end) = starts.get(key).zip(ends.get(key))?;
            Some(match self {
                Self::Offset(back @ ..0) => end.saturating_add(back).max(start),
                Self::Offset(offset) => offset.min(end).max(start),
                // No record is that late.
                Self::Time(_) => Some(*timed.get(key)?).filter(|it| *it >= 0).unwrap_or(end),
            })
        };
        let found = keys.map(|key @ (topic, index)| {
            Ok((
                key.clone(),
                offset(key).ok_or_else(|| {
                    anyhow!("the owner of {topic}-{index} gives no offsets; `sluicegate doctor` may say why")
                })?,
            ))
        });
        found.collect()
    }
}
