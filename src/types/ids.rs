//! What things are called.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// One running process; a broker id on the wire.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct InstanceId(pub i32);

/// Tells an instance's starts apart, and rises with each (KIP-903).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Incarnation(pub u64);

/// A partition's number within its topic.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct PartitionIndex(pub i32);

/// An idempotent or transactional producer.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct ProducerId(pub i64);

/// A producer under one of its epochs. Each epoch fences those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    pub id: ProducerId,
    pub epoch: i16,
}

/// Tells a topic from an earlier one of the same name (KIP-516).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TopicId(pub Uuid);

/// One partition of one topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartitionKey {
    pub topic: TopicId,
    pub index: PartitionIndex,
}

/// What sites know each other by. It never changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterId(pub String);

impl ProducerId {
    /// Ids count up from a random 62-bit start. That needs no storage, and also keeps clear of the
    /// ids that mirrors and failed-over producers bring from other sites.
    pub fn random_start() -> Self {
        Self((Uuid::new_v4().as_u64_pair().1 & ((1 << 62) - 1)) as i64)
    }
}

impl TopicId {
    pub fn random() -> Self {
        Self(random_id())
    }

    /// Reads the form that it prints in.
    pub fn parse(text: &str) -> Option<Self> {
        Uuid::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok().map(Self)
    }
}

impl ClusterId {
    pub fn random() -> Self {
        Self(URL_SAFE_NO_PAD.encode(random_id()))
    }
}

/// An id whose text does not start with a dash, which Kafka's tools would take for a flag.
fn random_id() -> Uuid {
    loop {
        let id = Uuid::new_v4();
        if !URL_SAFE_NO_PAD.encode(id).starts_with('-') {
            return id;
        }
    }
}

/// The form that Kafka's tools print.
impl fmt::Display for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&URL_SAFE_NO_PAD.encode(self.0))
    }
}

display_inner!(InstanceId, PartitionIndex, ProducerId, ClusterId);
