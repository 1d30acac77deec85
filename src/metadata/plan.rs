//! What a topic is to become, or why not. Pure.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::custody::{Custody, Phase};
use super::error::Refused;
use super::image::{Image, Topic};
use super::layout;
use super::lineage::Lineage;
use super::placement::Placement;
use crate::config::{MAX_PARTITIONS, TopicConfig, TopicOverrides, TopicsConfig};
use crate::types::{InstanceId, TopicId, check_topic_name, is_internal_topic};

/// Each partition takes over a kilobyte of memory even when it is empty.
const MAX_SITE_PARTITIONS: usize = 200_000;

/// The most that a topic's configs may take, names and values together.
const MAX_CONFIG_BYTES: usize = 32 << 10;

#[derive(Clone, Debug)]
pub struct NewTopic {
    pub name: String,
    pub layout: Layout,
    pub overrides: TopicOverrides,
    pub custody: Custody,
    pub lineage: Option<Arc<Lineage>>,
    /// The preferred owner of every partition, unless the layout is explicit.
    pub anchor: Option<InstanceId>,
}

#[derive(Clone, Debug)]
pub enum Layout {
    /// None takes the site's default.
    Counts { partitions: Option<i32>, replicas: Option<i16> },
    /// The replicas of each partition.
    Explicit(Vec<Vec<InstanceId>>),
}

impl NewTopic {
    /// A topic with the site's defaults.
    pub fn named(name: impl Into<String>) -> Self {
        let layout = Layout::Counts { partitions: None, replicas: None };
        Self {
            name: name.into(),
            layout,
            overrides: TopicOverrides::new(),
            custody: Custody::Writable,
            lineage: None,
            anchor: None,
        }
    }
}

pub fn create(image: &Image, site: &TopicsConfig, new: &NewTopic) -> Result<Topic, Refused> {
    check_name(image, new)?;
    // The site's own topics, and another site's, are not the kind that the defaults are meant for.
    let ordinary = new.custody == Custody::Writable && !is_internal_topic(&new.name);
    let empty = Topic {
        name: new.name.as_str().into(),
        id: TopicId::random(),
        defaults: if ordinary { site.config.clone() } else { TopicOverrides::new() },
        overrides: TopicOverrides::new(),
        config: TopicConfig::default(),
        custody: new.custody.clone(),
        lineage: new.lineage.clone(),
        wanted_replicas: None,
        anchor: new.anchor.filter(|_| matches!(new.layout, Layout::Counts { .. })),
        partitions: Vec::new(),
        revision: None,
    };
    let mut topic = configure(&empty, new.overrides.clone())?;
    match &new.layout {
        Layout::Explicit(replicas) => assign(image, &mut topic, replicas)?,
        Layout::Counts { partitions, replicas } => {
            let replicas = replica_count(image, &mut topic, *replicas, site.replicas)?;
            let count = usize::try_from(partitions.unwrap_or(site.partitions)).unwrap_or(0);
            if count == 0 {
                return Err(Refused::Partitions("a topic needs at least one partition".into()));
            }
            spread(image, &mut topic, count, replicas)?;
        }
    }
    Ok(topic)
}

pub fn grow(
    image: &Image,
    topic: &Topic,
    total: i32,
    explicit: Option<&[Vec<InstanceId>]>,
) -> Result<Topic, Refused> {
    if topic.is_internal() {
        return Err(Refused::Internal);
    } else if topic.phase().is_some_and(|phase| *phase != Phase::Copying) {
        return Err(Refused::Custody("the topic is passing from one site to another".into()));
    }
    let present = topic.partitions.len();
    let added = usize::try_from(total).unwrap_or(0).saturating_sub(present);
    if added == 0 {
        let why = format!("the topic has {present} partitions, and can only be given more");
        return Err(Refused::Partitions(why));
    }
    let mut grown = topic.clone();
    match explicit {
        Some(replicas) if replicas.len() != added => {
            let why = format!("{added} partitions are added, and {} assigned", replicas.len());
            return Err(Refused::Assignment(why));
        }
        Some(replicas) => assign(image, &mut grown, replicas)?,
        None => spread(image, &mut grown, added, topic.partitions[0].target().len())?,
    }
    Ok(grown)
}

pub fn configure(topic: &Topic, overrides: TopicOverrides) -> Result<Topic, Refused> {
    let config = TopicConfig::resolve(&[&topic.defaults, &overrides])?;
    if overrides.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
        > MAX_CONFIG_BYTES
    {
        return Err(Refused::Limit(format!("a topic's configs may take {MAX_CONFIG_BYTES} bytes")));
    }
    let mut topic = Topic { overrides, config, ..topic.clone() };
    topic.partitions.iter_mut().for_each(|placement| placement.settle(&topic.config));
    Ok(topic)
}

fn check_name(image: &Image, new: &NewTopic) -> Result<(), Refused> {
    let name = &new.name;
    check_topic_name(name).map_err(|error| Refused::Name(error.to_string()))?;
    if image.topic(name).is_some() {
        return Err(Refused::Exists);
    }
    // Kafka refuses these because its metric names would clash. A topic made here may move there.
    let fold = |byte| if byte == b'.' { b'_' } else { byte };
    let Some(first) = name.find(['.', '_']).filter(|_| new.custody == Custody::Writable) else {
        return Ok(());
    };
    let prefix = &name[..first];
    let clash = image
        .topics_from(prefix)
        .take_while(|other| other.name.starts_with(prefix))
        .find(|other| other.name.bytes().map(fold).eq(name.bytes().map(fold)));
    clash.map_or(Ok(()), |other| {
        Err(Refused::Name(format!("it differs from {:?} only in '.' and '_'", other.name)))
    })
}

/// The site's default is a wish: the topic starts with as many as there are instances.
fn replica_count(
    image: &Image,
    topic: &mut Topic,
    asked: Option<i16>,
    default: i16,
) -> Result<usize, Refused> {
    let instances = image.instances().len();
    match asked.map(|count| usize::try_from(count).unwrap_or(0)) {
        None => {
            let least = if topic.is_internal() { layout::INTERNAL_REPLICAS } else { 1 };
            let wanted = least.max(default as usize);
            topic.wanted_replicas = (wanted > instances).then_some(wanted);
            Ok(wanted.min(instances))
        }
        Some(0) => Err(Refused::Replicas("a partition needs at least one replica".into())),
        Some(count) if count > instances => Err(Refused::Replicas(format!(
            "{count} replicas need as many instances, and the site has {instances}"
        ))),
        Some(count) => Ok(count),
    }
}

/// Adds partitions where they even things out.
fn spread(image: &Image, topic: &mut Topic, count: usize, replicas: usize) -> Result<(), Refused> {
    check_room(image, topic, count)?;
    if !image.instances().keys().any(|id| image.serves(*id)) {
        return Err(Refused::Replicas("none of the site's instances serves".into()));
    }
    for replicas in layout::extend(image, topic, count, replicas) {
        topic.partitions.push(place(image, replicas)?);
    }
    Ok(())
}

/// Adds partitions with the given replicas.
fn assign(image: &Image, topic: &mut Topic, assigned: &[Vec<InstanceId>]) -> Result<(), Refused> {
    check_room(image, topic, assigned.len())?;
    for replicas in assigned {
        check_replicas(image, replicas)?;
        let expected = topic.partitions.first().map_or(replicas.len(), |it| it.target().len());
        if replicas.len() != expected {
            let why = format!("every partition of the topic must have {expected} replicas");
            return Err(Refused::Assignment(why));
        }
        topic.partitions.push(place(image, replicas.clone())?);
    }
    Ok(())
}

/// Checks the replicas that a request names for one partition.
pub fn check_replicas(image: &Image, replicas: &[InstanceId]) -> Result<(), Refused> {
    let why = if replicas.is_empty() {
        "a partition is assigned no replica".into()
    } else if let Some(id) = replicas.iter().find(|id| !image.instances().contains_key(id)) {
        format!("the site has no instance {id}")
    } else if BTreeSet::from_iter(replicas).len() < replicas.len() {
        "a partition is assigned to one instance twice".into()
    } else {
        return Ok(());
    };
    Err(Refused::Assignment(why))
}

fn place(image: &Image, replicas: Vec<InstanceId>) -> Result<Placement, Refused> {
    let none_runs = || Refused::Assignment("none of a partition's replicas is running".into());
    Placement::new(replicas, |id| image.serves(id)).ok_or_else(none_runs)
}

fn check_room(image: &Image, topic: &Topic, added: usize) -> Result<(), Refused> {
    if topic.partitions.len() + added > MAX_PARTITIONS as usize {
        Err(Refused::Limit(format!("a topic may have {MAX_PARTITIONS} partitions")))
    } else if image.partition_count() + added > MAX_SITE_PARTITIONS {
        Err(Refused::Limit(format!("a site may have {MAX_SITE_PARTITIONS} partitions")))
    } else {
        Ok(())
    }
}
