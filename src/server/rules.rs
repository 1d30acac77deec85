//! The site's fan-outs and forwards as this instance runs them: with the secrets of its own file.

use std::sync::Arc;

use tokio::sync::{Mutex, watch};

use crate::admin::{Changes, Published};
use crate::config::{Config, Dialling, FanoutConfig, ForwardConfig, Lack, Rules};
use crate::metadata::{Metadata, MetadataError, Reading};
use crate::router::site_filters;

pub struct SiteRules {
    metadata: Arc<Metadata>,
    /// Held while they are published, so that new rules never meet the old file's secrets.
    publishing: Mutex<()>,
    /// As it was last read, but for the keys that need a restart.
    pub file: watch::Sender<Arc<Config>>,
    /// Those that this instance can run.
    pub fanouts: watch::Sender<Arc<[FanoutConfig]>>,
    pub forwards: watch::Sender<Arc<[ForwardConfig]>>,
}

impl SiteRules {
    pub fn new(config: &Arc<Config>, metadata: Arc<Metadata>) -> Arc<Self> {
        let rules = metadata.image().rules();
        let fanouts =
            watch::Sender::new(rules.fanouts_with(&config.fanouts).into_iter().flatten().collect());
        let forwards = watch::Sender::new(
            rules.forwards_with(&config.forwards).into_iter().flatten().collect(),
        );
        let file = watch::Sender::new(config.clone());
        Arc::new(Self { metadata, publishing: Mutex::new(()), file, fanouts, forwards })
    }

    /// Runs for ever.
    pub async fn follow(self: Arc<Self>) {
        loop {
            let seen = {
                let _alone = self.publishing.lock().await;
                self.hand_out(&self.file.borrow())
            };
            self.metadata.wait_for(|image| (image.rules() != seen).then_some(())).await;
        }
    }

    /// Makes the rules of `config` the site's.
    pub async fn publish(&self, config: &Arc<Config>) -> Result<Published, MetadataError> {
        let _alone = self.publishing.lock().await;
        let filters = site_filters(config);
        let before = self.metadata.publish(Rules::of(config), &filters, Reading::Reload).await?;
        let old = self.file.send_replace(config.clone());
        self.hand_out(config);
        Ok(Published {
            fanouts: changes(&before.fanouts_with(&old.fanouts), &config.fanouts),
            forwards: changes(&before.forwards_with(&old.forwards), &config.forwards),
            queues_changed: before.queues != config.flow.queues,
        })
    }

    /// Gives the rules that it went by.
    fn hand_out(&self, own: &Config) -> Arc<Rules> {
        let rules = self.metadata.image().rules();
        offer(&self.fanouts, rules.fanouts_with(&own.fanouts));
        offer(&self.forwards, rules.forwards_with(&own.forwards));
        rules
    }
}

fn offer<T: Dialling>(to: &watch::Sender<Arc<[T]>>, all: Vec<Result<T, Lack>>) {
    let report = |lack| {
        tracing::error!(
            "this instance {lack}; its partitions here stand still until the file has that and is reloaded"
        );
    };
    let new: Arc<[_]> = all.into_iter().filter_map(|it| it.map_err(report).ok()).collect();
    to.send_if_modified(|old| std::mem::replace(old, new.clone()) != new);
}

fn changes<T: Dialling>(old: &[Result<T, Lack>], new: &[T]) -> Changes {
    let old = old.iter().map(|it| match it {
        Ok(section) => (section.name(), Some(section)),
        Err(Lack { name, .. }) => (name, None),
    });
    Changes::between(old, new.iter().map(|it| (it.name(), Some(it))))
}

/// Publishes the file that an instance starts with, if that is due.
pub async fn publish_at_start(config: &Config, metadata: &Metadata) -> Result<(), MetadataError> {
    let own = Rules::of(config);
    let before = metadata.publish(own.clone(), &site_filters(config), Reading::Start).await?;
    if *metadata.image().rules() != own {
        tracing::warn!(
            "the site's fan-outs, forwards or queue rules differ from those of this instance's file, and stay as they are; \
             `sluicegate reload` would publish the file's"
        );
    } else if *before != own {
        tracing::info!(
            "the fan-outs, forwards and queue rules of this instance's file are now the site's"
        );
    }
    Ok(())
}
