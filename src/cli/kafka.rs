//! Asks a site over the Kafka protocol, so the site may as well be an Apache Kafka cluster.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    FindCoordinatorRequest, MetadataRequest, MetadataResponse, TopicName,
};
use kafka_protocol::protocol::{Request, StrBytes};
use serde::Serialize;
use tokio::runtime::Runtime;

use super::credentials::{CredentialFlags, cure_for};
use crate::config::ConnectionConfig;
use crate::net::{Client, ClientError, ClientSettings};
use crate::types::{Address, InstanceId};

pub const DEFAULT_BOOTSTRAP: &str = "127.0.0.1:9092";
pub const DEFAULT_CLIENT_ID: &str = "sluicegate-cli";

const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

/// How long a refusal that should pass, as during a failover, is asked again.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_millis(200);

/// Before version 4, asking about a topic may create it.
const METADATA: RangeInclusive<i16> = 4..=12;
const FIND_COORDINATOR: RangeInclusive<i16> = 1..=3;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Print JSON instead of text
    #[arg(long, global = true)]
    json: bool,
    /// A Kafka port of any instance, or several with commas
    #[arg(long, global = true, value_name = "ADDR", env = "SLUICEGATE_BOOTSTRAP")]
    #[arg(default_value = DEFAULT_BOOTSTRAP, value_delimiter = ',')]
    bootstrap: Vec<Address>,
    /// The client id to send, which a router may go by
    #[arg(long, global = true, value_name = "ID", default_value = DEFAULT_CLIENT_ID)]
    client_id: String,
    #[command(flatten)]
    credentials: CredentialFlags,
}

#[derive(Debug, thiserror::Error)]
pub enum KafkaError {
    #[error(
        "no answer from the instance at {0}: {1}; check that it runs, and that its advertised \
         address can be reached from here"
    )]
    Unanswered(Address, ClientError),
    #[error("cannot use the Kafka port at {0}: {1}; {cure}", cure = cure_for(.1).unwrap_or_default())]
    Shut(Address, ClientError),
    #[error("the server at {0} is too old for this command: {1}")]
    Unsupported(Address, ClientError),
    #[error("cannot {doing}: the site answers {error}; {}", cure(*error))]
    Refused { doing: &'static str, error: ResponseError },
    #[error("cannot {doing}: {message} ({error:?})")]
    Explained { doing: &'static str, error: ResponseError, message: String },
}

fn cure(error: ResponseError) -> &'static str {
    if error == ResponseError::KafkaStorageError {
        "its disk is full or the partition is damaged; `sluicegate doctor` says which"
    } else if error.is_retriable() {
        "try again once its instances are back"
    } else {
        "check its log, and what its ACLs allow"
    }
}

/// `doing` completes the sentence "cannot".
pub fn check(code: i16, doing: &'static str) -> Result<(), KafkaError> {
    ResponseError::try_from_code(code)
        .map_or(Ok(()), |error| Err(KafkaError::Refused { doing, error }))
}

/// Likewise, for an answer that may say why.
pub fn check_message(
    code: i16,
    message: &Option<StrBytes>,
    doing: &'static str,
) -> Result<(), KafkaError> {
    match (check(code, doing), message.as_ref().filter(|it| !it.is_empty())) {
        (Err(KafkaError::Refused { doing, error }), Some(message)) => {
            Err(KafkaError::Explained { doing, error, message: message.to_string() })
        }
        (outcome, _) => outcome,
    }
}

/// For a name from the command line, which a request could not otherwise carry.
pub fn check_length(what: &str, name: &str) -> anyhow::Result<()> {
    ensure!(name.len() <= i16::MAX as usize, "a {what} takes at most 32,767 bytes");
    Ok(())
}

pub struct Kafka {
    pub json: bool,
    /// The first bootstrap address that answered.
    entrance: Address,
    connections: HashMap<Address, Client>,
    settings: ClientSettings,
    runtime: Runtime,
}

/// The instances that are up, and the owners of some topics' partitions.
pub struct Layout {
    pub instances: HashMap<InstanceId, Instance>,
    pub partitions: Vec<(String, i32)>,
    pub owners: HashMap<(String, i32), InstanceId>,
}

pub struct Instance {
    pub address: Address,
    pub rack: Option<String>,
}

impl Layout {
    pub fn of(answer: &MetadataResponse) -> Self {
        let instances = answer.brokers.iter().map(|it| {
            let rack = it.rack.as_ref().map(ToString::to_string);
            (InstanceId(it.node_id.0), Instance { address: address(&it.host, it.port), rack })
        });
        let all = answer.topics.iter().flat_map(|topic| {
            let name = topic.name.as_ref().map_or("", |name| name.as_str());
            topic
                .partitions
                .iter()
                .map(move |it| ((name.to_owned(), it.partition_index), InstanceId(it.leader_id.0)))
        });
        let partitions = all.clone().map(|(key, _)| key).collect();
        let owners = all.filter(|(_, owner)| owner.0 >= 0).collect();
        Self { instances: instances.collect(), partitions, owners }
    }

    pub fn owner(&self, partition: &(String, i32)) -> Option<&Address> {
        Some(&self.instances.get(self.owners.get(partition)?)?.address)
    }
}

impl Kafka {
    pub fn connect(flags: Flags) -> anyhow::Result<Self> {
        check_length("client id", &flags.client_id)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let config = ConnectionConfig {
            client_id: flags.client_id,
            connection_timeout: CONNECTION_TIMEOUT,
            idle_timeout: IDLE_TIMEOUT,
            ..flags.credentials.into_config()?
        };
        let settings = runtime.block_on(async { ClientSettings::new("the command", &config) })?;
        let mut failures = Vec::new();
        for entrance in flags.bootstrap {
            match runtime.block_on(Client::connect(&entrance, &settings)) {
                Ok(client) => {
                    let connections = HashMap::from([(entrance.clone(), client)]);
                    return Ok(Self { json: flags.json, entrance, connections, settings, runtime });
                }
                Err(cause) if cure_for(&cause).is_some() => {
                    bail!(KafkaError::Shut(entrance, cause))
                }
                Err(cause) => failures.push(format!("{entrance}: {cause}")),
            }
        }
        bail!(
            "no answer from a Kafka port at {}; name a running instance's with --bootstrap or \
             SLUICEGATE_BOOTSTRAP",
            failures.join(", nor at ")
        )
    }

    /// Prints as JSON, if the flags ask for that.
    pub fn print<T: Serialize>(
        &self,
        value: &T,
        text: impl FnOnce(&T) -> String,
    ) -> anyhow::Result<()> {
        super::output::print(value, self.json, text)
    }

    pub fn ask<R: Request>(
        &mut self,
        at: &Address,
        request: &R,
        versions: RangeInclusive<i16>,
    ) -> Result<R::Response, KafkaError> {
        let answer = self.runtime.block_on(async {
            let client = match self.connections.entry(at.clone()) {
                Entry::Occupied(open) => open.into_mut(),
                Entry::Vacant(none) => none.insert(Client::connect(at, &self.settings).await?),
            };
            client.call(request, versions, Duration::ZERO).await
        });
        answer.map_err(|cause| match cause {
            ClientError::Unsupported(..) => KafkaError::Unsupported(at.clone(), cause),
            _ if cure_for(&cause).is_some() => KafkaError::Shut(at.clone(), cause),
            _ => {
                self.connections.remove(at);
                KafkaError::Unanswered(at.clone(), cause)
            }
        })
    }

    /// Repeats `attempt` for a while, if it fails as requests do while owners change.
    pub fn patiently<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, KafkaError>,
    ) -> anyhow::Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let error = match attempt(self) {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            let may_pass = match error {
                KafkaError::Unanswered(..) => true,
                KafkaError::Shut(..) | KafkaError::Unsupported(..) => false,
                KafkaError::Refused { error, .. } | KafkaError::Explained { error, .. } => {
                    error.is_retriable()
                }
            };
            if !may_pass || deadline <= Instant::now() {
                return Err(error.into());
            }
            std::thread::sleep(RETRY_DELAY);
        }
    }

    /// For a request that any instance takes.
    pub fn ask_any<R: Request>(
        &mut self,
        request: &R,
        versions: RangeInclusive<i16>,
    ) -> Result<R::Response, KafkaError> {
        self.ask(&self.entrance.clone(), request, versions)
    }

    /// None is every topic.
    pub fn metadata(
        &mut self,
        topics: Option<Vec<&str>>,
        may_create: bool,
    ) -> Result<MetadataResponse, KafkaError> {
        let named = |name| MetadataRequestTopic::default().with_name(Some(TopicName(text(name))));
        let topics = topics.map(|names| names.into_iter().map(named).collect());
        self.ask_any(
            &MetadataRequest::default()
                .with_topics(topics)
                .with_allow_auto_topic_creation(may_create),
            METADATA,
        )
    }

    /// A topic that does not exist has no owners.
    pub fn layout<'a>(
        &mut self,
        topics: impl IntoIterator<Item = &'a str>,
    ) -> Result<Layout, KafkaError> {
        Ok(Layout::of(&self.metadata(Some(topics.into_iter().collect()), false)?))
    }

    pub fn coordinator(&mut self, group: &str) -> Result<Address, KafkaError> {
        let request = FindCoordinatorRequest::default().with_key(text(group));
        let answer = self.ask_any(&request, FIND_COORDINATOR)?;
        check(answer.error_code, "find the group's coordinator")?;
        Ok(address(&answer.host, answer.port))
    }
}

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

fn address(host: &str, port: i32) -> Address {
    Address { host: host.to_owned(), port: port.try_into().unwrap_or(0) }
}
