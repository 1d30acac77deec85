//! The `[[fanout]]` sections: which primaries this site copies, and which parts of their trees.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::value;
use crate::types::{Address, Selector};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[fanout]] section")]
pub struct FanoutConfig {
    #[serde(deserialize_with = "value::name")]
    pub name: String,
    /// Never empty.
    #[serde(deserialize_with = "value::addresses")]
    pub url: Vec<Address>,
    #[serde(default = "seconds::<1>", deserialize_with = "value::period")]
    pub poll_interval: Duration,
    #[serde(default = "client_id", deserialize_with = "value::label")]
    pub client_id: String,
    #[serde(default = "seconds::<1>", deserialize_with = "value::period")]
    pub retry_delay: Duration,
    #[serde(default = "seconds::<2>", deserialize_with = "value::period")]
    pub connection_timeout: Duration,
    #[serde(default = "seconds::<30>", deserialize_with = "value::period")]
    pub idle_timeout: Duration,
    /// Never empty.
    #[serde(default, rename = "link")]
    pub links: Vec<LinkConfig>,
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

fn seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

fn client_id() -> String {
    "sluicegate".into()
}
