//! What `doctor` checks. Each check gives findings, and each that is bad says what to change.
//!
//! An instance examines itself, since it alone has its own secrets, limits and view of the network.
//! Nothing here changes anything.

mod addresses;
mod certificates;
mod dialling;
mod machine;

use std::fmt::Display;
use std::sync::Arc;

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};

pub use self::dialling::{Destination, Role};
use crate::config::{Config, Lack};
use crate::metadata::Metadata;
use crate::partition::Partitions;
use crate::types::blocking;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub verdict: Verdict,
    /// What was looked at.
    pub subject: String,
    pub found: String,
    /// What to change. None if the verdict is `ok`.
    pub cure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ok,
    Warning,
    Failure,
}

impl Finding {
    pub fn ok(subject: impl Display, found: impl Display) -> Self {
        Self {
            verdict: Verdict::Ok,
            subject: subject.to_string(),
            found: found.to_string(),
            cure: None,
        }
    }

    pub fn warning(subject: impl Display, found: impl Display, cure: impl Display) -> Self {
        Self { verdict: Verdict::Warning, cure: Some(cure.to_string()), ..Self::ok(subject, found) }
    }

    pub fn failure(subject: impl Display, found: impl Display, cure: impl Display) -> Self {
        Self { verdict: Verdict::Failure, ..Self::warning(subject, found, cure) }
    }
}

/// A running instance's.
pub struct Doctor {
    metadata: Arc<Metadata>,
    partitions: Arc<Partitions>,
    file: watch::Receiver<Arc<Config>>,
    /// Callers take turns, so that asking often cannot flood another site.
    turn: Mutex<()>,
}

impl Doctor {
    pub fn new(
        metadata: Arc<Metadata>,
        partitions: Arc<Partitions>,
        file: watch::Receiver<Arc<Config>>,
    ) -> Self {
        Self { metadata, partitions, file, turn: Mutex::new(()) }
    }

    pub async fn examine(&self) -> Vec<Finding> {
        let _alone = self.turn.lock().await;
        let config = self.file.borrow().clone();
        let mut findings = examine(&config, Some(&self.metadata)).await;
        findings.push(self.logs());
        findings
    }

    fn logs(&self) -> Finding {
        const SUBJECT: &str = "the logs";
        let offline = self.partitions.offline();
        let [first, others @ ..] = &offline[..] else {
            return Finding::ok(SUBJECT, "none has been found damaged");
        };
        let found = format_args!("damage has taken {first} offline, and {} more", others.len());
        Finding::failure(
            SUBJECT,
            found,
            "stop the instance, and run `sluicegate log verify` and `log repair`",
        )
    }
}

/// `site` is that of the instance, if this is one and not only its config file.
pub async fn examine(config: &Config, site: Option<&Metadata>) -> Vec<Finding> {
    let own = config.clone();
    let local = blocking(move || [certificates::check(&own), machine::check(&own)]);
    let (addresses, others, local) =
        tokio::join!(addresses::check(config, site), other_sites(config, site), local);
    [addresses, others].into_iter().chain(local).flatten().collect()
}

async fn other_sites(config: &Config, site: Option<&Metadata>) -> Vec<Finding> {
    let rules = site.map(|it| it.image().rules());
    let (fanouts, forwards) = match rules {
        Some(rules) => (rules.fanouts_with(&config.fanouts), rules.forwards_with(&config.forwards)),
        None => (
            config.fanouts.iter().cloned().map(Ok).collect(),
            config.forwards.iter().cloned().map(Ok).collect(),
        ),
    };
    let own = site.map(|it| it.image().cluster_id().clone());
    let own = own.as_ref();
    let (mut dialling, mut findings) = (Vec::new(), Vec::new());
    let mut note = |lack: &Lack| {
        let cure = "add that to its file, and run `sluicegate reload`";
        findings.push(Finding::failure(&lack.name, format_args!("this instance {lack}"), cure));
    };
    for it in fanouts.iter().filter_map(|it| it.as_ref().map_err(&mut note).ok()) {
        let (role, connection) = (Role::Primary { is_standby: it.standby }, &it.connection);
        dialling.push(Destination { role, name: &it.name, entrances: &it.url, connection, own });
    }
    for it in forwards.iter().filter_map(|it| it.as_ref().map_err(&mut note).ok()) {
        let (role, connection) = (Role::Target, &it.connection);
        dialling.push(Destination { role, name: &it.name, entrances: &it.target, connection, own });
    }
    findings.extend(join_all(dialling.iter().map(Destination::dial)).await.into_iter().flatten());
    findings
}
