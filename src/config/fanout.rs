//! The `[[fanout]]` sections: which primaries this site copies, and which parts of their trees.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::connection::with_connection_keys;
use super::{ConnectionConfig, Pattern, TopicOverrides, value};
use crate::types::{Address, Selector};

/// The most notices that a fan-out may be told to hold.
const MAX_NOTICES: i64 = 1_000_000;

/// Serde's form of it is the one that the site stores. A file's is read by [`sections`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FanoutConfig {
    pub name: String,
    /// Never empty.
    pub url: Vec<Address>,
    /// Whether it is idle until `link reverse`.
    pub standby: bool,
    pub reconnect_timeout: Duration,
    pub recovery_buffer_size: usize,
    pub maximum_queue_size: usize,
    pub delete_when_lost: bool,
    pub poll_interval: Duration,
    pub connection: ConnectionConfig,
    /// Never empty.
    pub links: Vec<LinkConfig>,
}

with_connection_keys! {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "a [[fanout]] section")]
    struct Written {
        #[serde(deserialize_with = "value::name")]
        name: String,
        #[serde(deserialize_with = "value::addresses")]
        url: Vec<Address>,
        #[serde(default, deserialize_with = "value::boolean")]
        standby: bool,
        #[serde(default, deserialize_with = "value::optional_duration")]
        reconnect_timeout: Option<Duration>,
        #[serde(default, deserialize_with = "value::optional_number::<_, _, 0, MAX_NOTICES>")]
        recovery_buffer_size: Option<usize>,
        #[serde(default, deserialize_with = "value::optional_number::<_, _, 1, MAX_NOTICES>")]
        maximum_queue_size: Option<usize>,
        #[serde(default, deserialize_with = "value::boolean")]
        delete_when_lost: bool,
        #[serde(default, deserialize_with = "value::optional_period")]
        poll_interval: Option<Duration>,
        #[serde(default, deserialize_with = "value::sections::<_, WrittenLink, _>")]
        link: Vec<LinkConfig>,
    }
}

pub(super) fn sections<'de, D: Deserializer<'de>>(
    source: D,
) -> Result<Vec<FanoutConfig>, D::Error> {
    value::sections::<_, Written, _>(source)
}

impl TryFrom<Written> for FanoutConfig {
    type Error = String;

    fn try_from(mut written: Written) -> Result<Self, String> {
        if written.delete_when_lost && written.reconnect_timeout.is_none() {
            let problem = "`delete_when_lost` would delete the mirrors at the first break; \
                           write out `reconnect_timeout`, the time to wait before that";
            return Err(problem.into());
        }
        Ok(Self {
            connection: written.take_connection()?,
            name: written.name,
            url: written.url,
            standby: written.standby,
            reconnect_timeout: written.reconnect_timeout.unwrap_or_default(),
            recovery_buffer_size: written.recovery_buffer_size.unwrap_or(10_000),
            maximum_queue_size: written.maximum_queue_size.unwrap_or(10_000),
            delete_when_lost: written.delete_when_lost,
            poll_interval: written.poll_interval.unwrap_or(Duration::from_secs(1)),
            links: written.link,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkConfig {
    pub name: String,
    pub selector: Selector,
    /// Put before each topic's name. It may be empty.
    pub prefix: String,
    /// The groups whose committed offsets follow.
    pub groups: Option<Pattern>,
    pub acls: bool,
    /// Outranks the primary's topic configs.
    pub config: TopicOverrides,
    pub delete_with_source: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[fanout.link]] section")]
struct WrittenLink {
    #[serde(deserialize_with = "value::name")]
    name: String,
    #[serde(default, deserialize_with = "value::filter")]
    filter: Option<Selector>,
    #[serde(default, deserialize_with = "value::selector")]
    selector: Option<Selector>,
    #[serde(default, deserialize_with = "value::prefix")]
    prefix: String,
    #[serde(default = "every_group", deserialize_with = "groups")]
    groups: Option<Pattern>,
    #[serde(default, deserialize_with = "value::boolean")]
    acls: bool,
    #[serde(default)]
    config: TopicOverrides,
    #[serde(default, deserialize_with = "value::boolean")]
    delete_with_source: bool,
}

impl TryFrom<WrittenLink> for LinkConfig {
    type Error = String;

    fn try_from(link: WrittenLink) -> Result<Self, Self::Error> {
        let selector = value::one_selector("a link", link.filter, link.selector)?;
        let WrittenLink { name, prefix, groups, acls, config, delete_with_source, .. } = link;
        Ok(Self { name, selector, prefix, groups, acls, config, delete_with_source })
    }
}

fn every_group() -> Option<Pattern> {
    Some(Pattern::new(".*").expect("it is a regular expression"))
}

fn groups<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Pattern>, D::Error> {
    match String::deserialize(source)?.trim() {
        "" => Ok(None),
        text => Pattern::new(text).map(Some).map_err(D::Error::custom),
    }
}
