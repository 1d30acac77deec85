//! `topic list` and `topic describe`.

use std::collections::BTreeMap;

use anyhow::ensure;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{BrokerId, DescribeConfigsRequest};
use serde::Serialize;

use crate::cli::kafka::{Kafka, KafkaError, Layout, check, check_message, text};
use crate::cli::offsets::{EARLIEST, LATEST, look_up};
use crate::cli::output::{cell, count, paragraphs, plain, table};
use crate::types::Selector;

/// The type of resource.
pub const TOPIC: i8 = 2;

/// The source of a config that is set on the topic.
const ON_TOPIC: i8 = 1;

#[derive(Serialize)]
struct Listed {
    topic: String,
    partitions: usize,
    replicas: usize,
    /// The partitions that have a replica out of sync.
    short: usize,
    ownerless: usize,
}

#[derive(Serialize)]
pub struct Described {
    pub topic: String,
    pub partitions: Vec<Partition>,
    configs: BTreeMap<String, Option<String>>,
}

#[derive(Serialize)]
pub struct Partition {
    partition: i32,
    owner: Option<i32>,
    replicas: Vec<i32>,
    in_sync: Vec<i32>,
    pub start: Option<i64>,
    pub end: Option<i64>,
}

pub fn list(kafka: &mut Kafka, filter: Option<&str>, internal: bool) -> anyhow::Result<()> {
    let selector = filter.map(Selector::from_filter).transpose()?;
    let answer = kafka.patiently(|kafka| kafka.metadata(None, false))?;
    let listed = |topic: &MetadataResponseTopic| Listed {
        topic: topic.name.as_ref().map(|it| it.to_string()).unwrap_or_default(),
        partitions: topic.partitions.len(),
        replicas: topic.partitions.iter().map(|it| it.replica_nodes.len()).min().unwrap_or(0),
        short: topic
            .partitions
            .iter()
            .filter(|it| it.isr_nodes.len() < it.replica_nodes.len())
            .count(),
        ownerless: topic.partitions.iter().filter(|it| it.leader_id.0 < 0).count(),
    };
    let mut topics =
        Vec::from_iter(answer.topics.iter().filter(|it| internal || !it.is_internal).map(listed));
    topics.retain(|it| selector.as_ref().is_none_or(|selector| selector.selects(&it.topic)));
    topics.sort_by(|a, b| a.topic.cmp(&b.topic));
    kafka.print(&topics, |topics| {
        let rows = topics.iter().map(|it| {
            let [partitions, replicas, short, ownerless] =
                [it.partitions, it.replicas, it.short, it.ownerless].map(|it| it.to_string());
            [it.topic.clone(), partitions, replicas, short, ownerless]
        });
        match topics.is_empty() {
            true => "There are no such topics.".into(),
            false => table(["TOPIC", "PARTITIONS", "REPLICAS", "OUT OF SYNC", "NO OWNER"], rows),
        }
    })
}

pub fn describe(kafka: &mut Kafka, topic: &str, all_configs: bool) -> anyhow::Result<Described> {
    let answer = kafka.patiently(|kafka| kafka.metadata(Some(vec![topic]), false))?;
    let code = answer.topics.first().map_or(0, |it| it.error_code);
    ensure!(
        code != ResponseError::UnknownTopicOrPartition.code(),
        "there is no topic {topic:?}; `sluicegate topic list` shows those there are"
    );
    check(code, "describe the topic")?;
    let layout = Layout::of(&answer);
    let [starts, ends] =
        [EARLIEST, LATEST].map(|time| look_up(kafka, &layout, layout.partitions.iter(), time));
    let ids = |ids: &[BrokerId]| ids.iter().map(|id| id.0).collect();
    let partitions = answer.topics.iter().flat_map(|it| &it.partitions).map(|it| {
        let key = (topic.to_owned(), it.partition_index);
        let (start, end) = (starts.get(&key).copied(), ends.get(&key).copied());
        let owner = Some(it.leader_id.0).filter(|id| *id >= 0);
        Partition {
            partition: key.1,
            owner,
            replicas: ids(&it.replica_nodes),
            in_sync: ids(&it.isr_nodes),
            start,
            end,
        }
    });
    let mut partitions = Vec::from_iter(partitions);
    partitions.sort_by_key(|it| it.partition);
    // They take a right of their own.
    let configs = configs(kafka, topic, all_configs).unwrap_or_else(|error| {
        eprintln!("warning: {}", plain(&error.to_string()));
        BTreeMap::new()
    });
    Ok(Described { topic: topic.into(), partitions, configs })
}

fn configs(
    kafka: &mut Kafka,
    topic: &str,
    all: bool,
) -> Result<BTreeMap<String, Option<String>>, KafkaError> {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(TOPIC)
        .with_resource_name(text(topic))
        .with_configuration_keys(None);
    let mut configs = BTreeMap::new();
    for result in kafka
        .ask_any(&DescribeConfigsRequest::default().with_resources(vec![resource]), 1..=4)?
        .results
    {
        check_message(result.error_code, &result.error_message, "read the topic's configs")?;
        let shown = result.configs.iter().filter(|it| all || it.config_source == ON_TOPIC);
        configs
            .extend(shown.map(|it| (it.name.to_string(), it.value.as_deref().map(String::from))));
    }
    Ok(configs)
}

pub fn show(kafka: &mut Kafka, topic: &str, all_configs: bool) -> anyhow::Result<()> {
    let described = describe(kafka, topic, all_configs)?;
    kafka.print(&described, |Described { topic, partitions, configs }| {
        let ids = |ids: &[i32]| Vec::from_iter(ids.iter().map(i32::to_string)).join(",");
        let rows = partitions.iter().map(|it| {
            [
                it.partition.to_string(),
                cell(&it.owner),
                ids(&it.replicas),
                ids(&it.in_sync),
                cell(&it.start),
                cell(&it.end),
            ]
        });
        let settings = table(
            ["CONFIG", "VALUE"],
            configs.iter().map(|(name, value)| [name.clone(), cell(value)]),
        );
        paragraphs([
            format!("Topic {topic}, with {}", count(partitions.len(), "partition")),
            table(["PARTITION", "OWNER", "REPLICAS", "IN SYNC", "START", "END"], rows),
            if configs.is_empty() { String::new() } else { settings },
        ])
    })
}
