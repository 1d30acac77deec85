//! What the config requests share: resources, their settings as Kafka shows them, and changes.

mod alteration;
mod custody;
mod group;
mod instance;
mod setting;
mod throttles;
mod topic;

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

pub use self::alteration::{Alteration, Change, alter_all};
pub use self::setting::{Setting, Value};
pub use self::topic::settings as topic_settings;
use super::Context;
use super::failure::Failure;
use crate::metadata::Topic;
use crate::types::{InstanceId, check_topic_name};

// Kafka's codes for the types of resource.
pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const BROKER_LOGGER: i8 = 8;
pub const CLIENT_METRICS: i8 = 16;
pub const GROUP: i8 = 32;

pub enum Resource<'a> {
    Topic(Arc<Topic>),
    /// It need not exist: a group's configs may be set before its first member joins.
    Group(&'a str),
    Instance(InstanceId),
    /// What Kafka lets an operator set for all brokers at once.
    AllInstances,
}

impl<'a> Resource<'a> {
    pub fn find(context: &Context, kind: i8, name: &'a str) -> Result<Self, Failure> {
        match kind {
            TOPIC => match check_topic_name(name) {
                Ok(()) => context.topic(name).map(Self::Topic),
                Err(why) => Err(Failure::new(ResponseError::InvalidTopicException, why)),
            },
            GROUP if name.is_empty() => Err(invalid("the group's name is empty")),
            GROUP => Ok(Self::Group(name)),
            BROKER if name.is_empty() => Ok(Self::AllInstances),
            BROKER => match name.parse().map(InstanceId) {
                Ok(id) if context.metadata.image().instances().contains_key(&id) => {
                    Ok(Self::Instance(id))
                }
                _ => Err(invalid(format!("the site has no instance {name:?}"))),
            },
            BROKER_LOGGER => Err(invalid("an instance has no loggers to configure")),
            CLIENT_METRICS => Err(invalid("clients' metrics are not collected here")),
            _ => Err(invalid(format!("there are no resources of type {kind}"))),
        }
    }

    /// Some are shown only if they are `asked` for by name.
    pub fn settings(&self, context: &Context, asked: &[StrBytes]) -> Result<Vec<Setting>, Failure> {
        match self {
            Self::Topic(topic) => Ok(topic::settings(topic)
                .into_iter()
                .chain(custody::settings(topic, asked))
                .collect()),
            Self::Group(id) => Ok(group::settings(context, id)),
            Self::Instance(id) if *id == context.metadata.here() => Ok(instance::settings(context)),
            Self::Instance(id) => {
                Err(invalid(format!("only instance {id} knows its config file; ask it")))
            }
            Self::AllInstances => Ok(Vec::new()),
        }
    }
}

/// The name of a resource that is a topic.
pub fn topic_name(kind: i8, name: &str) -> Option<&str> {
    (kind == TOPIC).then_some(name)
}

fn invalid(why: impl std::fmt::Display) -> Failure {
    Failure::new(ResponseError::InvalidRequest, why)
}
