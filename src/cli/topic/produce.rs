//! `topic produce`: an idempotent producer, so that it can try again without writing twice.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};
use std::sync::mpsc::{self, Receiver};

use anyhow::ensure;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{InitProducerIdRequest, ProduceRequest};
use serde_json::json;

use super::{name, pair};
use crate::cli::kafka::{Kafka, KafkaError, Layout, check, check_message, text};
use crate::cli::output::count;
use crate::protocol::{BatchBuilder, MAX_INFLATED, Producer, Record};
use crate::types::{Author, Codec, ProducerId, Timestamp};

/// The most bytes of records in a batch, but for a single one. A topic takes twice that by default.
const BATCH_BYTES: usize = 500_000;

/// How many lines are read ahead.
const LINES: usize = 256;

const TIMEOUT_MS: i32 = 12_000;

#[derive(clap::Args)]
pub struct Flags {
    #[arg(value_parser = name)]
    topic: String,
    /// Take what comes before this in each line as its key
    #[arg(long, short = 'K', value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key_separator: Option<String>,
    /// Give every record this key
    #[arg(long, conflicts_with = "key_separator")]
    key: Option<String>,
    /// Give every record this header; may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME=VALUE", value_parser = pair)]
    headers: Vec<(String, String)>,
    /// Write to this partition [default: by the key, as Java does, or else each in turn]
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    /// Write an empty value as null, which deletes its key in a compacted topic
    #[arg(long)]
    tombstones: bool,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(long, value_name = "CODEC", default_value = "none", value_parser = codec)]
    compression: Codec,
}

fn codec(name: &str) -> Result<Codec, &'static str> {
    let all = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];
    all.into_iter()
        .find(|it| format!("{it:?}").eq_ignore_ascii_case(name))
        .ok_or("write none, gzip, snappy, lz4 or zstd")
}

struct Writer<'a> {
    flags: &'a Flags,
    layout: Layout,
    author: Author,
    /// By partition.
    sequences: BTreeMap<i32, i32>,
    /// Where records without a key go.
    turn: usize,
    written: usize,
}

pub fn run(kafka: &mut Kafka, flags: &Flags) -> anyhow::Result<()> {
    let layout = kafka.patiently(|kafka| layout(kafka, &flags.topic))?;
    let has = |index| layout.partitions.iter().any(|(_, it)| *it == index);
    ensure!(has(flags.partition.unwrap_or(0)), "topic {:?} has no such partition", flags.topic);
    let author = kafka.patiently(|kafka| {
        let given =
            kafka.ask_any(&InitProducerIdRequest::default().with_transactional_id(None), 0..=4)?;
        // Write on any topic would be enough for an id.
        let is_denied = given.error_code == ResponseError::ClusterAuthorizationFailed.code();
        check(
            given.error_code,
            if is_denied { "write to any topic" } else { "get a producer id" },
        )?;
        Ok(Author { id: ProducerId(given.producer_id.0), epoch: given.producer_epoch })
    })?;
    let turn = fastrand::usize(..layout.partitions.len());
    let mut writer = Writer { flags, layout, author, sequences: BTreeMap::new(), turn, written: 0 };
    let outcome = writer.write_all(kafka, &read_lines());
    let written = count(writer.written, "record");
    outcome.map_err(|error| anyhow::anyhow!("{error}; {written} had been written"))?;
    kafka.print(&json!({ "topic": flags.topic, "records": writer.written }), |_| {
        format!("Wrote {written} to {}.", flags.topic)
    })
}

/// A site that creates topics on request may take a moment over it.
fn layout(kafka: &mut Kafka, topic: &str) -> Result<Layout, KafkaError> {
    let answer = kafka.metadata(Some(vec![topic]), true)?;
    answer
        .topics
        .iter()
        .try_for_each(|it| check(it.error_code, "find the topic, or have it created"))?;
    Ok(Layout::of(&answer))
}

/// On a thread of its own, so that a batch can go as soon as no further line is ready.
fn read_lines() -> Receiver<io::Result<Vec<u8>>> {
    let (sender, lines) = mpsc::sync_channel(LINES);
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        loop {
            let mut line = Vec::new();
            let read = match input.by_ref().take(MAX_INFLATED as u64).read_until(b'\n', &mut line) {
                Ok(0) => return,
                Ok(MAX_INFLATED) => Err(io::Error::other("a line is longer than 64 MiB")),
                read => read.map(|_| line.pop_if(|it| *it == b'\n')).map(|_| line),
            };
            if sender.send(read).is_err() {
                return;
            }
        }
    });
    lines
}

impl Writer<'_> {
    fn write_all(
        &mut self,
        kafka: &mut Kafka,
        lines: &Receiver<io::Result<Vec<u8>>>,
    ) -> anyhow::Result<()> {
        let (Flags { headers, .. }, encoded) = (self.flags, &mut Vec::new());
        let headers = headers.iter().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
        let (mut batches, mut size) = (BTreeMap::<i32, (BatchBuilder, i32)>::new(), 0);
        loop {
            let line = match lines.try_recv() {
                Ok(Ok(line)) => line,
                other => {
                    self.send(kafka, std::mem::take(&mut batches))?;
                    size = 0;
                    let Some(line) = other.ok().or_else(|| lines.recv().ok()) else {
                        return Ok(());
                    };
                    line?
                }
            };
            let record = self.record(&line).with_headers(headers.clone(), encoded);
            if size + record.size_bound() > BATCH_BYTES {
                self.send(kafka, std::mem::take(&mut batches))?;
                size = 0;
            }
            size += record.size_bound();
            let place = record.key.map_or(self.turn, murmur2) % self.layout.partitions.len();
            let index = self.flags.partition.unwrap_or(place as i32);
            let (batch, count) =
                batches.entry(index).or_insert_with(|| (BatchBuilder::new(record.timestamp), 0));
            batch.push_renumbered(record);
            *count += 1;
        }
    }

    /// A line without the separator has no key.
    fn record<'l>(&self, line: &'l [u8]) -> Record<'l>
    where
        Self: 'l,
    {
        let Flags { key_separator, key, tombstones, .. } = self.flags;
        let split = key_separator.as_ref().and_then(|separator| {
            let at = line.windows(separator.len()).position(|it| it == separator.as_bytes())?;
            Some((Some(&line[..at]), &line[at + separator.len()..]))
        });
        let (key, value) = split.unwrap_or((key.as_deref().map(str::as_bytes), line));
        Record::new(Timestamp::now(), key, Some(value).filter(|it| !(*tombstones && it.is_empty())))
    }

    fn send(
        &mut self,
        kafka: &mut Kafka,
        batches: BTreeMap<i32, (BatchBuilder, i32)>,
    ) -> anyhow::Result<()> {
        let topic = &self.flags.topic;
        self.turn += usize::from(!batches.is_empty());
        let mut unsent = BTreeMap::new();
        for (index, (batch, count)) in batches {
            let next = self.sequences.entry(index).or_default();
            let first_sequence = std::mem::replace(next, next.wrapping_add(count) & i32::MAX);
            let batch = batch.by(Producer { first_sequence, ..self.author.without_sequence() });
            let records = batch.finish(self.flags.compression).encode(None).into();
            unsent.insert(
                index,
                (
                    PartitionProduceData::default().with_index(index).with_records(Some(records)),
                    count,
                ),
            );
        }
        let mut is_again = false;
        kafka.patiently(|kafka| {
            if std::mem::replace(&mut is_again, true) {
                self.layout.owners = layout(kafka, topic)?.owners;
            }
            let mut by_owner = BTreeMap::<_, Vec<_>>::new();
            for (index, (data, _)) in &unsent {
                let ownerless = KafkaError::Refused {
                    doing: "write",
                    error: ResponseError::LeaderNotAvailable,
                };
                by_owner
                    .entry(self.layout.owner(&(topic.clone(), *index)).ok_or(ownerless)?)
                    .or_default()
                    .push(data.clone());
            }
            let mut outcome = Ok(());
            for (owner, data) in by_owner {
                let data = TopicProduceData::default()
                    .with_name(text(topic).into())
                    .with_partition_data(data);
                let request = ProduceRequest::default()
                    .with_acks(-1)
                    .with_timeout_ms(TIMEOUT_MS)
                    .with_topic_data(vec![data]);
                for it in kafka
                    .ask(owner, &request, 7..=11)?
                    .responses
                    .iter()
                    .flat_map(|it| &it.partition_responses)
                {
                    match check_message(it.error_code, &it.error_message, "write") {
                        Ok(()) => {
                            self.written +=
                                unsent.remove(&it.index).map_or(0, |(_, count)| count as usize)
                        }
                        refusal => outcome = refusal,
                    }
                }
            }
            outcome
        })
    }
}

/// The hash by which Java's producer places a key, without its sign.
fn murmur2(key: &[u8]) -> usize {
    const FACTOR: u32 = 0x5bd1_e995;
    let (words, rest) = key.as_chunks();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, word| {
        let mixed = u32::from_le_bytes(*word).wrapping_mul(FACTOR);
        hash.wrapping_mul(FACTOR) ^ (mixed ^ mixed >> 24).wrapping_mul(FACTOR)
    });
    if !rest.is_empty() {
        hash = (hash ^ rest.iter().rfold(0, |tail, byte| tail << 8 | u32::from(*byte)))
            .wrapping_mul(FACTOR);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(FACTOR);
    ((hash ^ hash >> 15) & 0x7fff_ffff) as usize
}
