//! The `[[fanout]]` sections: which primaries this site copies, and which parts of their trees.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::connection::with_connection_keys;
use super::{ConnectionConfig, value};
use crate::types::{Address, Selector};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct FanoutConfig {
    pub name: String,
    /// Never empty.
    pub url: Vec<Address>,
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
        #[serde(default, deserialize_with = "value::optional_period")]
        poll_interval: Option<Duration>,
        #[serde(default)]
        link: Vec<LinkConfig>,
    }
}

impl TryFrom<Written> for FanoutConfig {
    type Error = String;

    fn try_from(mut written: Written) -> Result<Self, String> {
        Ok(Self {
            connection: written.take_connection()?,
            name: written.name,
            url: written.url,
            poll_interval: written.poll_interval.unwrap_or(Duration::from_secs(1)),
            links: written.link,
        })
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenLink")]
pub struct LinkConfig {
    pub name: String,
    pub selector: Selector,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[fanout.link]] section")]
struct WrittenLink {
    #[serde(deserialize_with = "value::name")]
    name: String,
    #[serde(default, deserialize_with = "filter")]
    filter: Option<Selector>,
    #[serde(default, deserialize_with = "selector")]
    selector: Option<Selector>,
}

impl TryFrom<WrittenLink> for LinkConfig {
    type Error = &'static str;

    fn try_from(link: WrittenLink) -> Result<Self, Self::Error> {
        let selector = link.filter.xor(link.selector);
        let selector = selector.ok_or("a link needs a `filter` or a `selector`, and not both")?;
        Ok(Self { name: link.name, selector })
    }
}

fn filter<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Selector>, D::Error> {
    Selector::from_filter(&String::deserialize(source)?).map(Some).map_err(D::Error::custom)
}

fn selector<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Selector>, D::Error> {
    Selector::from_selector(&String::deserialize(source)?).map(Some).map_err(D::Error::custom)
}
