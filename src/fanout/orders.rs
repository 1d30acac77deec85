//! What the `link` commands share, and the two that need no more: pause and resume.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Fanouts;
use super::primary::PrimaryError;
use super::running::{Fanout, Link};
use super::status::Status;
use crate::metadata::MetadataError;
use crate::types::Selector;

/// The most things that one message names.
const NAMED: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum OrderError {
    #[error("the site has no link or fan-out {0:?}; `link status` lists them")]
    Unknown(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Refused(String),
    #[error("the primary does not answer ({0})")]
    NoPrimary(String),
    #[error(transparent)]
    Metadata(#[from] MetadataError),
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PauseOrder {
    /// None is all.
    pub name: Option<String>,
}

/// The topics that an order is for, by their names here.
pub(super) struct Scope(Option<Selector>);

impl From<PrimaryError> for OrderError {
    fn from(error: PrimaryError) -> Self {
        Self::NoPrimary(error.to_string())
    }
}

impl Scope {
    pub fn new(filter: Option<&str>) -> Result<Self, OrderError> {
        let selector = filter.map(Selector::from_filter).transpose();
        selector.map(Self).map_err(|error| OrderError::Invalid(error.to_string()))
    }

    pub fn is_whole(&self) -> bool {
        self.0.is_none()
    }

    pub fn has(&self, topic: &str) -> bool {
        self.0.as_ref().is_none_or(|it| it.selects(topic))
    }
}

/// The first few, and how many more there are.
pub(super) fn some_of(names: impl IntoIterator<Item = String>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    match names.split_at_checked(NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

impl Fanouts {
    /// The link of this name, or the links of the fan-out of this name.
    pub(super) fn named(&self, name: &str) -> Result<(Arc<Fanout>, Vec<Arc<Link>>), OrderError> {
        let found = self.running().into_iter().find_map(|fanout| {
            let is_named = |link: &&Arc<Link>| link.name() == name || fanout.config.name == name;
            let links: Vec<_> = fanout.links.iter().filter(is_named).cloned().collect();
            (!links.is_empty()).then_some((fanout, links))
        });
        found.ok_or_else(|| OrderError::Unknown(name.into()))
    }

    pub async fn pause(
        self: &Arc<Self>,
        order: PauseOrder,
        paused: bool,
    ) -> Result<Status, OrderError> {
        let links = match &order.name {
            Some(name) => self.named(name)?.1,
            None => self.running().iter().flat_map(|fanout| fanout.links.clone()).collect(),
        };
        for link in links {
            self.metadata.order_link(link.name(), |it| it.paused = paused).await?;
            tracing::info!("link {} is {}", link.name(), if paused { "paused" } else { "resumed" });
        }
        Ok(self.status().await)
    }
}
