//! What consumers put inside a classic group's opaque bytes: subscriptions and assignments.
//!
//! Each starts with a version, and later versions only add fields at the end.

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use kafka_protocol::protocol::{Encodable, Message, StrBytes};

use crate::protocol::decode;

/// Partitions, under their topics' names.
pub type Listed = Vec<(StrBytes, Vec<i32>)>;

pub struct Subscription {
    pub topics: Vec<StrBytes>,
    /// What the member still reads while it waits for the next assignment (KIP-429).
    pub owned: Listed,
    pub rack: Option<StrBytes>,
}

impl Subscription {
    pub fn read(bytes: &Bytes) -> Option<Self> {
        let mut bytes = bytes.clone();
        let version = bytes.try_get_i16().ok()?.min(ConsumerProtocolSubscription::VERSIONS.max);
        // kafka-go names version 1 and sends the fields of 0.
        let whole: ConsumerProtocolSubscription =
            (0..=version).rev().find_map(|version| decode(&mut bytes.clone(), version).ok())?;
        let owned = whole.owned_partitions.into_iter().map(|it| (it.topic.0, it.partitions));
        Some(Self { topics: whole.topics, owned: owned.collect(), rack: whole.rack_id })
    }
}

/// One member's assignment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Share {
    pub version: i16,
    pub partitions: Listed,
    pub user_data: Option<Bytes>,
    /// The fields of versions to come.
    pub rest: Bytes,
}

impl Share {
    /// No bytes at all are an empty share.
    pub fn read(bytes: &Bytes) -> Option<Self> {
        if bytes.is_empty() {
            return Some(Self::default());
        }
        let mut rest = bytes.clone();
        let version = rest.try_get_i16().ok()?;
        let whole: ConsumerProtocolAssignment = decode(&mut rest, 0).ok()?;
        let partitions = whole.assigned_partitions.into_iter();
        let partitions = partitions.map(|it| (it.topic.0, it.partitions)).collect();
        Some(Self { version, partitions, user_data: whole.user_data, rest })
    }

    pub fn write(&self) -> Bytes {
        let partitions = self.partitions.iter().map(|(topic, partitions)| {
            TopicPartition::default()
                .with_topic(topic.clone().into())
                .with_partitions(partitions.clone())
        });
        let mut out = Vec::new();
        out.put_i16(self.version);
        ConsumerProtocolAssignment::default()
            .with_assigned_partitions(partitions.collect())
            .with_user_data(self.user_data.clone())
            .encode(&mut out, 0)
            .expect("topic names are short");
        out.put_slice(&self.rest);
        out.into_boxed_slice().into()
    }
}
