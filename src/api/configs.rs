//! What the config requests share: resources, and their settings as Kafka shows them.

use std::borrow::Cow;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use super::failure::Failure;
use super::{Context, throttles};
use crate::config::{Config, Kind, TOPIC_KEYS, TopicOverrides};
use crate::metadata::{Image, Origin, Topic};
use crate::types::{InstanceId, check_topic_name};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

pub enum Resource {
    Topic(Arc<Topic>),
    Instance(InstanceId),
    /// What Kafka lets an operator set for all brokers at once.
    AllInstances,
}

impl Resource {
    pub fn find(context: &Context, kind: i8, name: &str) -> Result<Self, Failure> {
        let invalid = |why: String| Err(Failure::new(ResponseError::InvalidRequest, why));
        match kind {
            TOPIC => match check_topic_name(name) {
                Ok(()) => context.topic(name).map(Self::Topic),
                Err(why) => Err(Failure::new(ResponseError::InvalidTopicException, why)),
            },
            BROKER if name.is_empty() => Ok(Self::AllInstances),
            BROKER => match name.parse().map(InstanceId) {
                Ok(id) if context.metadata.image().instances().contains_key(&id) => {
                    Ok(Self::Instance(id))
                }
                _ => invalid(format!("the site has no instance {name:?}")),
            },
            _ => invalid(format!("resources of type {kind} have no configs here")),
        }
    }

    /// The name of a resource that is a topic.
    pub fn topic_name(kind: i8, name: &str) -> Option<&str> {
        (kind == TOPIC).then_some(name)
    }
}

/// A resource whose configs can be changed.
pub enum Alterable {
    Topic(Arc<Topic>),
    Instance(InstanceId),
}

impl Alterable {
    pub fn find(context: &Context, kind: i8, name: &str) -> Result<Self, Failure> {
        let named = (!name.is_empty()).then(|| Resource::find(context, kind, name)).transpose()?;
        match named {
            Some(Resource::Topic(topic)) => Ok(Self::Topic(topic)),
            Some(Resource::Instance(id)) => Ok(Self::Instance(id)),
            Some(Resource::AllInstances) | None => {
                let why = "only a named topic's or instance's configs can be changed";
                Err(Failure::new(ResponseError::InvalidRequest, why))
            }
        }
    }
}

/// Kafka's `ConfigSource` codes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Topic = 1,
    Instance = 2,
    File = 4,
    Default = 5,
}

pub struct Value {
    /// The name that it has at its source.
    pub name: &'static str,
    pub text: StrBytes,
    pub source: Source,
}

pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub doc: &'static str,
    pub read_only: bool,
    /// The one in force, then those that it overrides.
    pub values: Vec<Value>,
}

impl Setting {
    pub fn value(&self) -> &Value {
        &self.values[0]
    }

    fn fixed(
        name: &'static str,
        kind: Kind,
        doc: &'static str,
        source: Source,
        value: impl ToString,
    ) -> Self {
        let values = vec![Value { name, text: value.to_string().into(), source }];
        Self { name, kind, doc, read_only: true, values }
    }
}

pub fn topic_settings(topic: &Topic) -> Vec<Setting> {
    let mut settings =
        layered(&topic.overrides, &topic.defaults, topic.partitions[0].target().len());
    if let Some(mirror) = &topic.mirror {
        let fixed = |name, doc, value| Setting::fixed(name, Kind::Text, doc, Source::Topic, value);
        let origin = &mirror.origin;
        settings.push(fixed(
            Origin::CLUSTER_CONFIG,
            "The site that first took this mirror's records.",
            origin.cluster.to_string(),
        ));
        settings.push(fixed(
            Origin::TOPIC_CONFIG,
            "The topic's id on that site.",
            origin.topic.to_string(),
        ));
    }
    settings
}

/// The config file's settings under the names that a Kafka broker has for them, and its orders.
pub fn instance_settings(config: &Config, image: &Image) -> Vec<Setting> {
    let replicas = image.instances().len().min(config.topics.replicas as usize);
    let for_topics = layered(&TopicOverrides::new(), &config.topics.config, replicas).into_iter();
    let for_topics = for_topics.map(|setting| Setting {
        name: setting.value().name,
        read_only: true,
        ..setting
    });
    let fixed = |name, kind, doc, value: &dyn ToString| {
        Setting::fixed(name, kind, doc, Source::File, value.to_string())
    };
    let Config { instance, topics, groups, .. } = config;
    let own = [
        fixed("node.id", Kind::Int, "instance.id", &instance.id),
        fixed("broker.id", Kind::Int, "instance.id", &instance.id),
        fixed("broker.rack", Kind::Text, "instance.rack", &instance.rack()),
        fixed("log.dirs", Kind::Text, "instance.data_dir", &instance.data_dir.display()),
        fixed(
            "auto.create.topics.enable",
            Kind::Boolean,
            "topics.auto_create",
            &topics.auto_create,
        ),
        fixed("num.partitions", Kind::Int, "topics.partitions", &topics.partitions),
        fixed("default.replication.factor", Kind::Int, "topics.replicas", &topics.replicas),
        fixed(
            "offsets.retention.minutes",
            Kind::Int,
            "groups.offset_retention",
            &(groups.offset_retention.as_secs() / 60),
        ),
    ];
    let here = image.instances().get(&instance.id).into_iter();
    for_topics.chain(own).chain(here.flat_map(|it| throttles::settings(&it.orders))).collect()
}

fn layered(overrides: &TopicOverrides, defaults: &TopicOverrides, replicas: usize) -> Vec<Setting> {
    let settings = TOPIC_KEYS.iter().map(|key| {
        let broker_name = key.synonym.unwrap_or(key.name);
        let default = match key.default_with(replicas) {
            Cow::Borrowed(fixed) => fixed.into(),
            Cow::Owned(text) => text.into(),
        };
        let layers = [
            (key.name, overrides.get(key.name).map(|it| canonical(key.kind, it)), Source::Topic),
            (broker_name, defaults.get(key.name).map(|it| canonical(key.kind, it)), Source::File),
            (broker_name, Some(default), Source::Default),
        ];
        let values = layers
            .into_iter()
            .filter_map(|(name, text, source)| Some(Value { name, text: text?, source }));
        Setting {
            name: key.name,
            kind: key.kind,
            doc: key.doc,
            read_only: false,
            values: values.collect(),
        }
    });
    settings.collect()
}

/// Kafka shows a value as it parsed it, and tools compare it in that form.
fn canonical(kind: Kind, value: &str) -> StrBytes {
    let text = match kind {
        Kind::List => value.split(',').map(str::trim).collect::<Vec<_>>().join(","),
        Kind::Boolean => value.trim().to_ascii_lowercase(),
        _ => value.trim().to_owned(),
    };
    text.into()
}
