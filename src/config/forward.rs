//! The `[[forward]]` sections: which of this site's topics are published to which other sites.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use super::connection::with_connection_keys;
use super::{ConnectionConfig, value};
use crate::types::{Address, Selector};

/// Serde's form of it is the one that the site stores. A file's is read by [`sections`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForwardConfig {
    pub name: String,
    /// Never empty.
    pub target: Vec<Address>,
    pub selector: Selector,
    /// Put before each topic's name. It may be empty.
    pub prefix: String,
    pub start: Start,
    pub delivery: Delivery,
    pub include_mirrors: bool,
    pub max_hops: usize,
    pub connection: ConnectionConfig,
}

/// Where a forward begins in the partitions that are there when it first selects them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    #[default]
    Earliest,
    Latest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    #[default]
    ExactlyOnce,
    AtLeastOnce,
}

with_connection_keys! {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "a [[forward]] section")]
    struct Written {
        #[serde(deserialize_with = "value::name")]
        name: String,
        #[serde(deserialize_with = "value::addresses")]
        target: Vec<Address>,
        #[serde(default, deserialize_with = "value::filter")]
        filter: Option<Selector>,
        #[serde(default, deserialize_with = "value::selector")]
        selector: Option<Selector>,
        #[serde(default, deserialize_with = "value::prefix")]
        prefix: String,
        #[serde(default, deserialize_with = "value::word")]
        start: Start,
        #[serde(default, deserialize_with = "value::word")]
        delivery: Delivery,
        #[serde(default, deserialize_with = "value::boolean")]
        include_mirrors: bool,
        #[serde(default, deserialize_with = "value::optional_number::<_, _, 1, 64>")]
        max_hops: Option<usize>,
    }
}

pub(super) fn sections<'de, D: Deserializer<'de>>(
    source: D,
) -> Result<Vec<ForwardConfig>, D::Error> {
    value::sections::<_, Written, _>(source)
}

impl TryFrom<Written> for ForwardConfig {
    type Error = String;

    fn try_from(mut written: Written) -> Result<Self, String> {
        let connection = written.take_connection()?;
        let Written { name, target, prefix, start, delivery, include_mirrors, .. } = written;
        let selector = value::one_selector("a forward", written.filter, written.selector)?;
        let max_hops = written.max_hops.unwrap_or(8);
        Ok(Self {
            name,
            target,
            selector,
            prefix,
            start,
            delivery,
            include_mirrors,
            max_hops,
            connection,
        })
    }
}
