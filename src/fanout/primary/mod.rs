//! The questions that a secondary asks its primary. Kafka's messages go no further than this module.
//!
//! Metadata and Fetch start where they carry topic ids (KIP-516), which keep a topic that was made
//! again out of the old one's mirror.

mod acls;
mod configs;
mod groups;
mod records;
mod session;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{BrokerId, MetadataRequest};
use kafka_protocol::protocol::StrBytes;

pub use self::configs::Configs;
pub use self::groups::Commit;
pub use self::records::{Edge, Fetched, SourcePartition, has_moved};
use self::session::Session;
use crate::net::{Client, ClientError, ClientSettings};
use crate::router::Introduction;
use crate::security::FileError;
use crate::types::{Address, ClusterId, LeaderEpoch, PartitionIndex, TopicId};

const METADATA: RangeInclusive<i16> = 10..=12;

/// Stands for what an answer should have had, and has not.
const LEFT_OUT: ResponseError = ResponseError::UnknownServerError;

#[derive(Debug, thiserror::Error)]
pub enum PrimaryError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("it has no cluster id")]
    NoClusterId,
    #[error("it now belongs to another site")]
    OtherSite,
    #[error("it leads to this site")]
    ThisSite,
    #[error("it has not answered since this instance started")]
    NeverSeen,
    #[error("it answers {0} with {1:?}")]
    Refused(&'static str, ResponseError),
    #[error(transparent)]
    File(#[from] FileError),
}

/// The primary, as one of its instances sees it.
pub struct Survey {
    pub cluster: ClusterId,
    pub instances: Vec<Address>,
    pub topics: Vec<Source>,
}

/// A topic on the primary.
#[derive(Clone)]
pub struct Source {
    pub name: String,
    pub id: TopicId,
    /// By partition; `None` during an election.
    pub owners: Vec<Option<Owner>>,
}

#[derive(Clone)]
pub struct Owner {
    pub address: Address,
    pub epoch: Option<LeaderEpoch>,
    pub has_followers: bool,
}

/// A connection to one instance of the primary.
pub struct Primary {
    client: Client,
    session: Session,
}

impl Primary {
    pub async fn connect(to: &Address, settings: &ClientSettings) -> Result<Self, PrimaryError> {
        let tags = Introduction::Link.tags().expect("it is one byte");
        let (client, _) = Client::connect_with(to, settings, tags).await?;
        Ok(Self { client, session: Session::default() })
    }

    /// Lists the topics whose names are `wanted`. It creates none.
    pub async fn survey(&mut self, wanted: impl Fn(&str) -> bool) -> Result<Survey, PrimaryError> {
        let request =
            MetadataRequest::default().with_topics(None).with_allow_auto_topic_creation(false);
        let answer = self.client.call(&request, METADATA, Duration::ZERO).await?;
        let cluster = ClusterId(answer.cluster_id.ok_or(PrimaryError::NoClusterId)?.to_string());
        let brokers = answer.brokers.iter().filter_map(|broker| {
            let port = broker.port.try_into().ok()?;
            Some((broker.node_id, Address { host: broker.host.to_string(), port }))
        });
        let brokers: HashMap<_, _> = brokers.collect();
        let topics = answer.topics.iter().filter_map(|topic| {
            let name = topic.name.as_ref().filter(|name| !topic.is_internal && wanted(name))?;
            let owners = owners(topic, &brokers);
            Some(Source { name: name.to_string(), id: TopicId(topic.topic_id), owners })
        });
        let topics = topics.collect();
        Ok(Survey { cluster, instances: brokers.into_values().collect(), topics })
    }

    /// Asks for each topic in a request of its own, which lets the primary create it. `answered` is
    /// told of each in turn.
    pub async fn give_notice(
        &mut self,
        names: &[String],
        mut answered: impl FnMut(),
    ) -> Result<(), PrimaryError> {
        let requests = names.iter().map(|name| {
            let topic = MetadataRequestTopic::default().with_name(Some(text(name).into()));
            MetadataRequest::default().with_topics(Some(vec![topic]))
        });
        Ok(self.client.call_each(&requests.collect::<Vec<_>>(), METADATA, |_| answered()).await?)
    }
}

impl Source {
    /// One partition and its owner, if it has one.
    pub fn partition(&self, index: PartitionIndex) -> Option<(&Address, SourcePartition)> {
        let &Owner { ref address, epoch: owner_epoch, has_followers } =
            self.owners.get(index.0 as usize)?.as_ref()?;
        let (name, topic) = (self.name.clone(), self.id);
        Some((address, SourcePartition { name, topic, index, owner_epoch, has_followers }))
    }
}

fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

fn outcome(code: i16) -> Result<(), ResponseError> {
    ResponseError::try_from_code(code).map_or(Ok(()), Err)
}

fn owners(
    topic: &MetadataResponseTopic,
    brokers: &HashMap<BrokerId, Address>,
) -> Vec<Option<Owner>> {
    let mut owners = vec![None; topic.partitions.len()];
    for partition in &topic.partitions {
        if let Some(owner) = owners.get_mut(partition.partition_index as usize) {
            let epoch = LeaderEpoch::from_wire(partition.leader_epoch);
            let address = brokers.get(&partition.leader_id).cloned();
            let has_followers = partition.replica_nodes.len() > 1;
            *owner = address.map(|address| Owner { address, epoch, has_followers });
        }
    }
    owners
}
