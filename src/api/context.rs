//! What a handler has to work with: the instance's services, and who is asking.

use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ResponseHeader;
use kafka_protocol::protocol::{Encodable, HeaderVersion};
use parking_lot::Mutex;

use super::failure::Failure;
use super::fetch::{Referrals, Sessions, WaitingRoom};
use super::init_producer_id::ProducerIds;
use super::meters::Meters;
use super::produce::{Inflater, Setbacks};
use super::quotas::Mute;
use crate::config::{Config, ListenerConfig};
use crate::coordinator::Coordinator;
use crate::fanout::Fanouts;
use crate::flow::Flow;
use crate::group::Groups;
use crate::metadata::{Image, Metadata, Topic, Whereabouts};
use crate::net::Step;
use crate::partition::{Partition, Partitions};
use crate::security::{Principal, Realm};
use crate::txn::Transactor;
use crate::types::{Address, InstanceId, LeaderEpoch, PartitionIndex, PartitionKey};

pub struct Services {
    pub config: Arc<Config>,
    pub metadata: Arc<Metadata>,
    pub partitions: Arc<Partitions>,
    pub groups: Arc<Coordinator<Groups>>,
    pub realm: Arc<Realm>,
    pub transactor: Arc<Transactor>,
    pub fanouts: Arc<Fanouts>,
    pub flow: Arc<Flow>,
    pub shared: Shared,
}

/// What the handlers keep between requests.
#[derive(Default)]
pub struct Shared {
    pub(super) fetch_sessions: Sessions,
    pub(super) waiting_room: WaitingRoom,
    pub(super) producer_ids: ProducerIds,
    pub(super) inflater: Inflater,
    pub(super) setbacks: Mutex<Setbacks>,
    pub(super) meters: Meters,
}

impl Services {
    pub(super) fn topic(&self, name: &str) -> Result<Arc<Topic>, Failure> {
        let unknown =
            || Failure::new(ResponseError::UnknownTopicOrPartition, "the topic does not exist");
        self.metadata.image().topic(name).cloned().ok_or_else(unknown)
    }

    pub(super) fn partition(&self, topic: &str, index: i32) -> Result<Arc<Partition>, Failure> {
        let partition = self.partitions.get(topic, PartitionIndex(index));
        partition.ok_or(ResponseError::UnknownTopicOrPartition.into())
    }
}

/// Who is asking, and by which way. It is the same for most of a connection's requests.
#[derive(Clone)]
pub struct Caller {
    pub services: Arc<Services>,
    pub listener: Arc<ListenerConfig>,
    pub local: SocketAddr,
    pub peer: SocketAddr,
    /// The address by which the whole site knows the peer's host.
    pub host: IpAddr,
    /// From its SASL login, or else from its certificate.
    pub principal: Principal,
    pub sni_host: Option<String>,
    pub client_id: String,
    /// The instance that the listener's site router picked for this connection.
    pub routed: Option<InstanceId>,
    pub referrals: Arc<Referrals>,
    pub mute: Arc<Mute>,
    /// It has introduced itself as another site's link.
    pub is_link: bool,
}

#[derive(Clone)]
pub struct Context {
    pub caller: Arc<Caller>,
    pub version: i16,
    pub correlation_id: i32,
}

pub struct Endpoint {
    pub address: Address,
    pub rack: String,
}

pub struct Redirection {
    pub owner: InstanceId,
    pub epoch: LeaderEpoch,
    pub address: Address,
    pub rack: String,
}

impl Deref for Context {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.caller.services
    }
}

impl Context {
    /// What is known of where the caller runs, given the `client.rack` in its request.
    pub fn whereabouts(&self, rack: Option<&str>) -> Whereabouts {
        Whereabouts {
            rack: rack.filter(|rack| !rack.is_empty()).map(Arc::from),
            routed: self.caller.routed,
            host: Some(self.caller.host),
        }
    }

    /// Where this caller is to reach this instance.
    pub fn advertised(&self) -> Address {
        let Caller { listener, local, .. } = &*self.caller;
        let arrived_on =
            || Address { host: local.ip().to_canonical().to_string(), port: local.port() };
        listener.advertise.clone().unwrap_or_else(arrived_on)
    }

    /// Where this caller is to reach any instance: at its listener of the same name.
    pub fn address_of(&self, image: &Image, id: InstanceId) -> Option<Address> {
        if id == self.config.instance.id {
            return Some(self.advertised());
        }
        image.instances().get(&id)?.listeners.get(&self.caller.listener.name).cloned()
    }

    /// What this caller is told of an instance. None if that lacks its listener.
    pub fn endpoint(&self, image: &Image, id: InstanceId) -> Option<Endpoint> {
        Some(Endpoint { address: self.address_of(image, id)?, rack: image.rack_of(id)?.to_owned() })
    }

    /// The owner to send a client to, which saves it a Metadata request (KIP-951).
    pub fn redirection(&self, key: PartitionKey) -> Option<Redirection> {
        let image = self.metadata.image();
        let placement = image.topic_by_id(key.topic)?.placement(key.index)?;
        let (owner, epoch) = (placement.owner?, placement.epoch);
        let Endpoint { address, rack } = self.endpoint(&image, owner)?;
        Some(Redirection { owner, epoch, address, rack })
    }

    pub fn answer<R: Encodable + HeaderVersion>(&self, response: &R) -> Step {
        self.frame(response).map_or_else(Step::Close, |frame| Step::Answer(frame.into()))
    }

    /// The response behind its size and header.
    pub fn frame<R: Encodable + HeaderVersion>(&self, response: &R) -> Result<Vec<u8>, String> {
        let header = ResponseHeader::default().with_correlation_id(self.correlation_id);
        let mut frame = Vec::with_capacity(128);
        frame.extend([0; 4]);
        header
            .encode(&mut frame, R::header_version(self.version))
            .and_then(|()| response.encode(&mut frame, self.version))
            .map_err(|error| {
                format!("the answer does not fit version {}: {error}", self.version)
            })?;
        let size = i32::try_from(frame.len() - 4).map_err(|_| "the answer is too large")?;
        frame[..4].copy_from_slice(&size.to_be_bytes());
        Ok(frame)
    }
}

impl std::fmt::Display for Caller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let client_id = super::wire::abridged(&self.client_id);
        match self.principal.is_anonymous() {
            true => write!(f, "anonymous client {client_id:?}"),
            false => write!(f, "client {client_id:?} of {}", self.principal),
        }
    }
}
