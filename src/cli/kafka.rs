//! Asks a site over the Kafka protocol, so the site may as well be an Apache Kafka cluster.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{FindCoordinatorRequest, MetadataRequest, TopicName};
use kafka_protocol::protocol::{Request, StrBytes};
use tokio::runtime::Runtime;

use super::credentials::{CredentialFlags, cure_for};
use crate::config::ConnectionConfig;
use crate::net::{Client, ClientError, ClientSettings};
use crate::types::{Address, InstanceId};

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
    /// A Kafka port of any instance, or several with commas
    #[arg(long, global = true, value_name = "ADDR", env = "SLUICEGATE_BOOTSTRAP")]
    #[arg(default_value = "127.0.0.1:9092", value_delimiter = ',')]
    bootstrap: Vec<Address>,
    /// The client id to send, which a router may go by
    #[arg(long, global = true, value_name = "ID", default_value = "sluicegate-cli")]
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
}

fn cure(error: ResponseError) -> &'static str {
    if error.is_retriable() {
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

/// For a name from the command line, which a request could not otherwise carry.
pub fn check_length(what: &str, name: &str) -> anyhow::Result<()> {
    ensure!(name.len() <= i16::MAX as usize, "a {what} takes at most 32,767 bytes");
    Ok(())
}

pub struct Kafka {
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
                    return Ok(Self { entrance, connections, settings, runtime });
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
        attempt: impl Fn(&mut Self) -> Result<T, KafkaError>,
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
                KafkaError::Refused { error, .. } => error.is_retriable(),
            };
            if !may_pass || deadline <= Instant::now() {
                // It may quote an address that the server chose.
                return Err(anyhow!(super::output::plain(&error.to_string())));
            }
            std::thread::sleep(RETRY_DELAY);
        }
    }

    /// A topic that does not exist has no owners.
    pub fn layout<'a>(
        &mut self,
        topics: impl IntoIterator<Item = &'a str>,
    ) -> Result<Layout, KafkaError> {
        let named = |name| MetadataRequestTopic::default().with_name(Some(TopicName(text(name))));
        let request = MetadataRequest::default()
            .with_topics(Some(topics.into_iter().map(named).collect()))
            .with_allow_auto_topic_creation(false);
        let answer = self.ask(&self.entrance.clone(), &request, METADATA)?;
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
        Ok(Layout { instances: instances.collect(), partitions, owners })
    }

    pub fn coordinator(&mut self, group: &str) -> Result<Address, KafkaError> {
        let request = FindCoordinatorRequest::default().with_key(text(group));
        let answer = self.ask(&self.entrance.clone(), &request, FIND_COORDINATOR)?;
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
