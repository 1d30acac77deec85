//! `topic consume`. With a group, it commits what it has printed.

use std::collections::{BTreeMap, HashSet};

use anyhow::anyhow;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;

use super::member::Member;
use super::name;
use super::shown::{self, Printer};
use crate::cli::goal::{self, Goal};
use crate::cli::kafka::{Kafka, KafkaError, Layout, check, check_length, text};
use crate::cli::offsets::{self, EARLIEST, Offsets};
use crate::cli::output::{is_unread, write_out};
use crate::protocol::{Batches, MAX_INFLATED};

/// How long one round of all owners waits for records.
const WAIT_MS: i32 = 250;
const PARTITION_BYTES: i32 = 1 << 20;
const ANSWER_BYTES: i32 = 8 << 20;

#[derive(clap::Args)]
pub struct Flags {
    #[arg(value_parser = name)]
    topic: String,
    #[arg(long, value_name = "WHERE", help = goal::HELP, default_value = "start", allow_negative_numbers = true, value_parser = Goal::parse)]
    from: Goal,
    /// Only this partition; may be repeated
    #[arg(long = "partition", value_name = "N")]
    partitions: Vec<i32>,
    /// Join this group, and read a share from its offsets; --from applies only where it has none. With --to-end or --partition, or before Apache Kafka 4, it reads alone, and the group must have no members
    #[arg(long)]
    group: Option<String>,
    /// The member's client.rack, so that it is given the partitions there
    #[arg(long, requires = "group", conflicts_with_all = ["to_end", "partitions"])]
    rack: Option<String>,
    /// Stop at the topic's present end
    #[arg(long, short = 'e')]
    to_end: bool,
    /// Stop after this many records
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
    /// Show the records of open and aborted transactions too
    #[arg(long)]
    uncommitted: bool,
    #[command(flatten)]
    shown: shown::Flags,
}

struct Reader<'a> {
    flags: &'a Flags,
    /// The next offset of each partition.
    positions: Offsets,
    /// With `--to-end`, as of each partition's first answer.
    ends: Offsets,
    left: u64,
    printer: Printer<'a>,
    /// None once it is in doubt.
    layout: Option<Layout>,
}

pub fn run(kafka: &mut Kafka, flags: &Flags) -> anyhow::Result<()> {
    let positions = flags.from.find(kafka, &[&flags.topic], &flags.partitions)?;
    let (left, printer) = (flags.count.unwrap_or(u64::MAX), Printer::new(&flags.shown, kafka.json));
    let mut reader = Reader { flags, positions, ends: Offsets::new(), left, printer, layout: None };
    let Some(group) = &flags.group else { return reader.read_alone(kafka, None) };
    check_length("group id", group)?;
    check_length("rack", flags.rack.as_deref().unwrap_or_default())?;
    if !flags.to_end
        && flags.partitions.is_empty()
        && let Some(mut member) = Member::join(kafka, group, &flags.topic, flags.rack.as_deref())?
    {
        let read = reader.read_share(kafka, group, &mut member);
        member.leave(kafka);
        return read;
    }
    reader.positions = resumed(kafka, group, reader.positions)?;
    // A group that takes no commit is found out before anything is printed.
    offsets::commit(kafka, group, &reader.positions)?;
    reader.read_alone(kafka, Some(group))
}

/// `positions`, but for those of which the group has its own.
fn resumed(kafka: &mut Kafka, group: &str, mut positions: Offsets) -> anyhow::Result<Offsets> {
    let (committed, _) = kafka.patiently(|kafka| {
        kafka.coordinator(group).and_then(|at| offsets::committed(kafka, &at, group))
    })?;
    positions.iter_mut().for_each(|(key, offset)| *offset = *committed.get(key).unwrap_or(offset));
    Ok(positions)
}

impl Reader<'_> {
    fn read_alone(&mut self, kafka: &mut Kafka, group: Option<&str>) -> anyhow::Result<()> {
        while self.left > 0 && self.open().next().is_some() && !is_unread() {
            let before = self.positions.clone();
            if !self.print_round(kafka)? {
                break;
            }
            if let Some(group) = group.filter(|_| self.positions != before) {
                offsets::commit(kafka, group, &self.positions)?;
            }
        }
        Ok(())
    }

    fn read_share(
        &mut self,
        kafka: &mut Kafka,
        group: &str,
        member: &mut Member,
    ) -> anyhow::Result<()> {
        // Where `--from` was when it began. A partition that is added later is read whole.
        let (firsts, mut committed) = (std::mem::take(&mut self.positions), Offsets::new());
        while self.left > 0 && !member.is_told_to_stop() && !is_unread() {
            let assigned = member.partitions();
            self.positions.retain(|(_, index), _| assigned.contains(index));
            let keys = assigned.iter().map(|index| (self.flags.topic.clone(), *index));
            let gained = keys.filter(|key| !self.positions.contains_key(key));
            let gained = Offsets::from_iter(
                gained.map(|key| (key.clone(), *firsts.get(&key).unwrap_or(&0))),
            );
            if !gained.is_empty() {
                self.positions.extend(resumed(kafka, group, gained)?);
            }
            if !assigned.is_empty() && !self.print_round(kafka)? {
                break;
            }
            if !assigned.is_empty() && self.positions != committed {
                match offsets::commit_as(kafka, group, (&member.id, member.epoch), &self.positions)?
                {
                    true => committed.clone_from(&self.positions),
                    false => member.doubt(),
                }
            }
            member.beat(kafka)?;
        }
        Ok(())
    }

    /// Says whether anyone still reads.
    fn print_round(&mut self, kafka: &mut Kafka) -> anyhow::Result<bool> {
        for data in kafka.patiently(|kafka| self.fetch(kafka))? {
            self.take(kafka, &data)?;
        }
        write_out(&std::mem::take(&mut self.printer.out))
    }

    /// The partitions that have not come to their ends.
    fn open(&self) -> impl Iterator<Item = (&(String, i32), &i64)> {
        self.positions
            .iter()
            .filter(|(key, offset)| self.ends.get(key).is_none_or(|end| *offset < end))
    }

    fn fetch(&mut self, kafka: &mut Kafka) -> Result<Vec<PartitionData>, KafkaError> {
        let topic = &self.flags.topic;
        let layout = self.layout.take().map_or_else(|| kafka.layout([topic.as_str()]), Ok)?;
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for (key @ (_, index), offset) in self.open() {
            let ownerless =
                KafkaError::Refused { doing: "read", error: ResponseError::LeaderNotAvailable };
            let wanted = FetchPartition::default()
                .with_partition(*index)
                .with_fetch_offset(*offset)
                .with_partition_max_bytes(PARTITION_BYTES);
            by_owner.entry(layout.owner(key).ok_or(ownerless)?).or_default().push(wanted);
        }
        let wait = if self.flags.to_end { 0 } else { WAIT_MS / by_owner.len() as i32 };
        let mut found = Vec::new();
        for (owner, mut partitions) in by_owner {
            // The first to be named are the first to be served.
            fastrand::shuffle(&mut partitions);
            let request = FetchRequest::default()
                .with_isolation_level((!self.flags.uncommitted).into())
                .with_min_bytes(1)
                .with_max_bytes(ANSWER_BYTES)
                .with_max_wait_ms(if found.iter().any(has_records) { 0 } else { wait })
                .with_topics(vec![
                    FetchTopic::default()
                        .with_topic(text(topic).into())
                        .with_partitions(partitions),
                ]);
            // Version 10 brought zstd, and from 11 a reader may be sent to a follower.
            let answer = kafka.ask(owner, &request, 10..=10)?;
            check(answer.error_code, "read")?;
            found.extend(answer.responses.into_iter().flat_map(|it| it.partitions));
        }
        found
            .iter()
            .filter(|it| !is_out_of_range(it))
            .try_for_each(|it| check(it.error_code, "read"))?;
        self.layout = Some(layout);
        Ok(found)
    }

    fn take(&mut self, kafka: &mut Kafka, data: &PartitionData) -> anyhow::Result<()> {
        let key @ (topic, index) = &(self.flags.topic.clone(), data.partition_index);
        let Some(position) = self.positions.get_mut(key) else { return Ok(()) };
        if is_out_of_range(data) {
            let start = Goal::Time(EARLIEST).find(kafka, &[topic], &[*index])?[key];
            eprintln!(
                "warning: {topic}-{index} has no offset {position}, so it is read from {start}"
            );
            *position = start;
            return Ok(());
        }
        let readable =
            if self.flags.uncommitted { data.high_watermark } else { data.last_stable_offset };
        let end = if self.flags.to_end {
            *self.ends.entry(key.clone()).or_insert(readable)
        } else {
            i64::MAX
        };
        let mut aborted = data.aborted_transactions.clone().unwrap_or_default();
        let (mut skipping, scratch) = (HashSet::new(), &mut Vec::new());
        let unreadable = |error| anyhow!("cannot read {topic}-{index}: {error}");
        for batch in Batches(data.records.as_deref().unwrap_or_default()) {
            let batch = batch.and_then(|it| it.verify().map(|()| it)).map_err(unreadable)?;
            let (next, producer) =
                (batch.header.end_offset().0, batch.header.producer().map(|it| it.id.0));
            skipping.extend(
                aborted
                    .extract_if(.., |it| it.first_offset < next)
                    .map(|it| Some(it.producer_id.0)),
            );
            if batch.header.is_control() {
                skipping.remove(&producer);
            } else if !skipping.contains(&producer) {
                for record in batch.records(scratch, MAX_INFLATED).map_err(unreadable)? {
                    let record = record.map_err(unreadable)?;
                    if self.left == 0 || record.offset.0 >= end {
                        *position = record.offset.0.max(*position);
                        return Ok(());
                    } else if record.offset.0 >= *position {
                        self.printer.push(key, &record)?;
                        self.left -= 1;
                    }
                }
            }
            *position = next.max(*position);
        }
        Ok(())
    }
}

fn has_records(data: &PartitionData) -> bool {
    data.records.as_ref().is_some_and(|it| !it.is_empty())
}

fn is_out_of_range(data: &PartitionData) -> bool {
    data.error_code == ResponseError::OffsetOutOfRange.code()
}
