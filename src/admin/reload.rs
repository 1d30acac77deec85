//! `/api/v1/reload`: has the instance read its config file again.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use super::order::ApiError;
use crate::metadata::MetadataError;

/// Where the outcome goes. The work is done elsewhere, so that a caller who leaves cannot cut it short.
pub type ReloadOrder = oneshot::Sender<Result<Reloaded, ReloadError>>;

/// Empty until the instance has started.
pub type Reloading = Arc<OnceLock<mpsc::Sender<ReloadOrder>>>;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Reloaded {
    pub file: String,
    #[serde(flatten)]
    pub published: Published,
    pub routers: Changes,
    /// The keys that differ from those that the instance started with, and are not in effect.
    pub needs_restart: Vec<String>,
    pub warnings: Vec<String>,
}

/// What has changed of the site's rules.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Published {
    pub fanouts: Changes,
    pub forwards: Changes,
    pub queues_changed: bool,
}

/// Sections, by name.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    added: Vec<String>,
    changed: Vec<String>,
    removed: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReloadError {
    #[error("this instance was started without a config file; restart it with --config")]
    NoFile,
    #[error("{0}; nothing was changed")]
    Unfit(String),
    #[error(
        "the site's rules may not have been published, and no router was changed: {0}; try again"
    )]
    Unpublished(#[from] MetadataError),
}

pub fn routes(reloading: Reloading) -> Router {
    Router::new().route("/api/v1/reload", post(reload)).with_state(reloading)
}

async fn reload(State(reloading): State<Reloading>) -> Result<Json<Reloaded>, ApiError> {
    let (order, answer) = oneshot::channel();
    let outcome = async {
        reloading.get()?.send(order).await.ok()?;
        answer.await.ok()
    };
    let why = "this instance is starting or stopping; see its log";
    let outcome = outcome.await.ok_or(ApiError(StatusCode::SERVICE_UNAVAILABLE, why.into()))?;
    outcome.map(Json).map_err(|error| {
        let status = match error {
            ReloadError::NoFile | ReloadError::Unfit(_) => StatusCode::UNPROCESSABLE_ENTITY,
            ReloadError::Unpublished(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        ApiError(status, error.to_string())
    })
}

impl ReloadError {
    pub fn unfit(cause: impl ToString) -> Self {
        Self::Unfit(cause.to_string())
    }
}

impl Reloaded {
    /// What a reload applies, and what became of each.
    pub fn parts(&self) -> [(&'static str, String); 4] {
        let Published { fanouts, forwards, queues_changed } = &self.published;
        let queues = if *queues_changed { "changed" } else { "no change" };
        [
            ("Fan-outs", fanouts.to_string()),
            ("Routers", self.routers.to_string()),
            ("Forwards", forwards.to_string()),
            ("Queues", queues.into()),
        ]
    }

    /// Where the instance does not do as its file says.
    pub fn cautions(&self) -> impl Iterator<Item = String> {
        let keys = Some(self.needs_restart.join(", ")).filter(|keys| !keys.is_empty());
        let restart =
            keys.map(|keys| format!("these changes take effect only at a restart: {keys}"));
        self.warnings.iter().cloned().chain(restart)
    }
}

impl Changes {
    pub fn between<'a, T: PartialEq>(
        old: impl Iterator<Item = (&'a String, T)>,
        new: impl Iterator<Item = (&'a String, T)>,
    ) -> Self {
        let (mut old, mut changes) = (BTreeMap::from_iter(old), Self::default());
        for (name, new) in new {
            match old.remove(name) {
                None => changes.added.push(name.clone()),
                Some(old) if old != new => changes.changed.push(name.clone()),
                Some(_) => {}
            }
        }
        Self { removed: old.into_keys().cloned().collect(), ..changes }
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds =
            [("added", &self.added), ("changed", &self.changed), ("removed", &self.removed)];
        let each = |(kind, names): (&'static str, &Vec<String>)| {
            Vec::from_iter(names.iter().map(|name| format!("{name} {kind}")))
        };
        match kinds.map(each).concat() {
            all if all.is_empty() => f.write_str("no change"),
            all => f.write_str(&all.join(", ")),
        }
    }
}
