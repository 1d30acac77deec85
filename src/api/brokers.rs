//! The site's instances as one caller can reach them: by the listener of the name that it came by.

use std::collections::BTreeMap;

use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::StrBytes;

use super::Context;
use super::context::Endpoint;
use crate::metadata::Placement;
use crate::types::InstanceId;

pub struct Brokers {
    /// Stopped instances too, but none that lacks the listener.
    all: BTreeMap<InstanceId, Broker>,
    /// Clients send admin requests here, so it is always one that is up. Any instance takes them.
    pub controller: BrokerId,
}

pub struct Broker {
    pub id: BrokerId,
    pub host: StrBytes,
    pub port: i32,
    pub rack: StrBytes,
    /// It serves, or is the one that answers.
    pub is_up: bool,
}

impl Brokers {
    pub fn of(context: &Context) -> Self {
        let (image, here) = (context.metadata.image(), context.metadata.here());
        let reachable = image.instances().keys().filter_map(|&id| {
            let Endpoint { address, rack } = context.endpoint(&image, id)?;
            let (host, port, rack) = (address.host.into(), address.port.into(), rack.into());
            let is_up = id == here || image.serves(id);
            Some((id, Broker { id: BrokerId(id.0), host, port, rack, is_up }))
        });
        let all: BTreeMap<_, _> = reachable.collect();
        let controller = image.controller().filter(|id| all.get(id).is_some_and(|it| it.is_up));
        Self { all, controller: BrokerId(controller.unwrap_or(here).0) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Broker> {
        self.all.values()
    }

    /// An owner counts even without its lease: it serves on until another is elected.
    pub fn owner(&self, placement: &Placement) -> Option<&Broker> {
        self.all.get(&placement.owner?)
    }

    pub fn offline(&self, placement: &Placement) -> Vec<BrokerId> {
        let is_online =
            |id| self.all.get(&id).is_some_and(|it| it.is_up || placement.owner == Some(id));
        placement.replicas.iter().filter(|id| !is_online(**id)).map(|id| BrokerId(id.0)).collect()
    }
}
