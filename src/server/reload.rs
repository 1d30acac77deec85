//! Reads the config file again, on SIGHUP or when the admin port asks, one time after another.
//!
//! Everything that can fail comes before the first change, so a reload that fails changes nothing.

use std::sync::Arc;

use tokio::signal::unix::Signal;
use tokio::sync::mpsc;

use super::rules::SiteRules;
use crate::admin::{Changes, ReloadError, ReloadOrder, Reloaded};
use crate::config::{Config, Source};
use crate::router::Routers;
use crate::security::check_files;
use crate::types::blocking;

pub struct Reloader {
    pub source: Arc<Source>,
    /// The settings that the instance started with.
    pub config: Arc<Config>,
    pub rules: Arc<SiteRules>,
    pub routers: Arc<Routers>,
}

impl Reloader {
    /// Runs for ever.
    pub async fn run(self, mut hangups: Signal, mut orders: mpsc::Receiver<ReloadOrder>) {
        loop {
            let order = tokio::select! {
                _ = hangups.recv() => None,
                Some(order) = orders.recv() => Some(order),
            };
            let outcome = self.reload().await;
            report(&outcome);
            if let Some(answer) = order {
                let _heard_or_not = answer.send(outcome);
            }
        }
    }

    async fn reload(&self) -> Result<Reloaded, ReloadError> {
        let file = self.source.file.as_ref().ok_or(ReloadError::NoFile)?.display().to_string();
        let source = self.source.clone();
        let new = blocking(move || {
            let config = source.load().map_err(ReloadError::unfit)?;
            check_files(&config).map(|()| config).map_err(ReloadError::unfit)
        })
        .await?;
        let running = self.config.reloaded(&new);
        let running =
            Arc::new(running.map_err(|why| ReloadError::unfit(format!("{file}: {why}")))?);
        let (routers, config) = (self.routers.clone(), running.clone());
        let prepared =
            blocking(move || routers.prepare(&config)).await.map_err(ReloadError::unfit)?;

        let published = self.rules.publish(&running).await?;
        let old = self.routers.all();
        self.routers.install(prepared).await;
        let routers = Changes::between(
            old.iter().map(|it| (&it.config.name, Arc::as_ptr(it))),
            self.routers.all().iter().map(|it| (&it.config.name, Arc::as_ptr(it))),
        );
        let needs_restart = self.config.keys_for_restart(&new);
        Ok(Reloaded { file, published, routers, needs_restart, warnings: new.warnings })
    }
}

fn report(outcome: &Result<Reloaded, ReloadError>) {
    metrics::gauge!("sluicegate_reload_failed").set(u8::from(outcome.is_err()));
    match outcome {
        Ok(done @ Reloaded { file, .. }) => {
            done.cautions().for_each(|caution| tracing::warn!("{caution}"));
            let parts =
                done.parts().map(|(part, changes)| format!("{}: {changes}", part.to_lowercase()));
            tracing::info!("reloaded {file:?}; {}", parts.join("; "));
        }
        Err(error) => tracing::error!("cannot reload: {error}"),
    }
}
