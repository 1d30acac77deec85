//! `topic create`, `alter` and `delete`. None is sent twice, since the first may have taken effect.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest,
    IncrementalAlterConfigsRequest,
};
use serde_json::json;

use super::describe::{Described, TOPIC, describe};
use super::{name, pair};
use crate::cli::kafka::{Kafka, check_message, text};
use crate::cli::output::{cell, confirm, count, table};

const TIMEOUT_MS: i32 = 12_000;
const SITE_DEFAULT: i16 = -1;

// What is done to a config.
const SET: i8 = 0;
const DELETE: i8 = 1;

#[derive(clap::Args)]
pub struct Create {
    #[arg(value_parser = name)]
    topic: String,
    /// How many partitions [default: the site's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// How many replicas of each [default: the site's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i16).range(1..))]
    replicas: Option<i16>,
    /// One of Kafka's topic configs; may be repeated
    #[arg(long = "config", value_name = "NAME=VALUE", value_parser = pair)]
    configs: Vec<(String, String)>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("changes").required(true).multiple(true))]
pub struct Alter {
    #[arg(value_parser = name)]
    topic: String,
    /// Add partitions up to this many, which moves keys to other partitions
    #[arg(long, value_name = "N", group = "changes")]
    partitions: Option<i32>,
    /// Set a config; may be repeated
    #[arg(long = "config", value_name = "NAME=VALUE", value_parser = pair, group = "changes")]
    configs: Vec<(String, String)>,
    /// Return a config to its default; may be repeated
    #[arg(long = "unset", value_name = "NAME", group = "changes")]
    unset: Vec<String>,
}

#[derive(clap::Args)]
pub struct Delete {
    #[arg(required = true, value_parser = name)]
    topics: Vec<String>,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
}

pub fn create(
    kafka: &mut Kafka,
    Create { topic, partitions, replicas, configs }: &Create,
) -> anyhow::Result<()> {
    let configs = configs.iter().map(|(name, value)| {
        CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
    });
    let new = CreatableTopic::default()
        .with_name(text(topic).into())
        .with_num_partitions(partitions.unwrap_or(SITE_DEFAULT.into()))
        .with_replication_factor(replicas.unwrap_or(SITE_DEFAULT))
        .with_configs(configs.collect());
    let request = CreateTopicsRequest::default().with_topics(vec![new]).with_timeout_ms(TIMEOUT_MS);
    for made in kafka.ask_any(&request, 5..=7)?.topics {
        check_message(made.error_code, &made.error_message, "create the topic")?;
        // They are -1 for a caller that may not describe the topic.
        let [partitions, replicas] = [made.num_partitions, made.replication_factor.into()]
            .map(|it| usize::try_from(it).ok());
        let shape = partitions.zip(replicas).map(|(n, r)| {
            format!(", with {} and {} of each", count(n, "partition"), count(r, "replica"))
        });
        let shown = json!({ "topic": topic, "partitions": partitions, "replicas": replicas });
        kafka.print(&shown, |_| format!("Created {topic}{}.", shape.unwrap_or_default()))?;
    }
    Ok(())
}

pub fn alter(
    kafka: &mut Kafka,
    Alter { topic, partitions, configs, unset }: &Alter,
) -> anyhow::Result<()> {
    let change = |operation, name: &str| {
        AlterableConfig::default().with_config_operation(operation).with_name(text(name))
    };
    let set = configs.iter().map(|(name, value)| change(SET, name).with_value(Some(text(value))));
    let changes = Vec::from_iter(set.chain(unset.iter().map(|name| change(DELETE, name))));
    if !changes.is_empty() {
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC)
            .with_resource_name(text(topic))
            .with_configs(changes);
        for it in kafka
            .ask_any(
                &IncrementalAlterConfigsRequest::default().with_resources(vec![resource]),
                0..=1,
            )?
            .responses
        {
            check_message(it.error_code, &it.error_message, "change the topic's configs")?;
        }
    }
    if let Some(count) = *partitions {
        let grown = CreatePartitionsTopic::default()
            .with_name(text(topic).into())
            .with_count(count)
            .with_assignments(None);
        let request =
            CreatePartitionsRequest::default().with_topics(vec![grown]).with_timeout_ms(TIMEOUT_MS);
        for it in kafka.ask_any(&request, 0..=3)?.results {
            check_message(it.error_code, &it.error_message, "add partitions")?;
        }
    }
    kafka.print(&json!({ "topic": topic }), |_| format!("Changed {topic}."))
}

pub fn delete(kafka: &mut Kafka, Delete { topics, yes }: &Delete) -> anyhow::Result<()> {
    let found = topics
        .iter()
        .map(|topic| describe(kafka, topic, false))
        .collect::<anyhow::Result<Vec<_>>>()?;
    let rows = found.iter().map(|Described { topic, partitions, .. }| {
        let records: Option<i64> = partitions.iter().map(|it| it.end?.checked_sub(it.start?)).sum();
        [topic.clone(), partitions.len().to_string(), cell(&records)]
    });
    confirm(&table(["TOPIC", "PARTITIONS", "RECORDS"], rows), "delete these", *yes)?;
    let names = topics.iter().map(|topic| text(topic).into()).collect();
    let request =
        DeleteTopicsRequest::default().with_topic_names(names).with_timeout_ms(TIMEOUT_MS);
    let (deleted, kept): (Vec<_>, Vec<_>) =
        kafka.ask_any(&request, 1..=5)?.responses.into_iter().partition(|it| it.error_code == 0);
    let deleted =
        Vec::from_iter(deleted.iter().filter_map(|it| Some(it.name.as_ref()?.to_string())));
    if !deleted.is_empty() {
        kafka.print(&json!({ "deleted": deleted }), |_| {
            format!("Deleted {}.", deleted.join(", "))
        })?;
    }
    Ok(kept
        .iter()
        .try_for_each(|it| check_message(it.error_code, &it.error_message, "delete every topic"))?)
}
