//! The site's fan-outs as this instance runs them: with the secrets of its own file.

use std::sync::Arc;

use tokio::sync::{Mutex, watch};

use crate::admin::Changes;
use crate::config::{Config, FanoutConfig, Lack, Rules};
use crate::metadata::{Metadata, MetadataError, Reading};
use crate::router::site_filters;

pub struct SiteRules {
    metadata: Arc<Metadata>,
    /// Held while they are published, so that new rules never meet the old file's secrets.
    own: Mutex<Vec<FanoutConfig>>,
    fanouts: watch::Sender<Arc<[FanoutConfig]>>,
}

impl SiteRules {
    /// The receiver has the fan-outs that this instance can run.
    pub fn new(
        config: &Config,
        metadata: Arc<Metadata>,
    ) -> (Arc<Self>, watch::Receiver<Arc<[FanoutConfig]>>) {
        let all = metadata.image().rules().fanouts_with(&config.fanouts);
        let (fanouts, receiver) = watch::channel(all.into_iter().flatten().collect());
        (Arc::new(Self { metadata, own: Mutex::new(config.fanouts.clone()), fanouts }), receiver)
    }

    /// Runs for ever.
    pub async fn follow(self: Arc<Self>) {
        loop {
            let seen = self.hand_out(&self.own.lock().await);
            self.metadata.wait_for(|image| (image.rules() != seen).then_some(())).await;
        }
    }

    /// Makes the fan-outs of `config` the site's.
    pub async fn publish(&self, config: &Config) -> Result<Changes, MetadataError> {
        let mut own = self.own.lock().await;
        let filters = site_filters(config);
        let before = self.metadata.publish(Rules::of(config), &filters, Reading::Reload).await?;
        let old = before.fanouts_with(&own);
        own.clone_from(&config.fanouts);
        self.hand_out(&own);
        let old = old.iter().map(|it| match it {
            Ok(fanout) => (&fanout.name, Some(fanout)),
            Err(Lack { fanout, .. }) => (fanout, None),
        });
        Ok(Changes::between(old, own.iter().map(|it| (&it.name, Some(it)))))
    }

    /// Gives the rules that it went by.
    fn hand_out(&self, own: &[FanoutConfig]) -> Arc<Rules> {
        let rules = self.metadata.image().rules();
        let report = |lack| {
            tracing::error!(
                "this instance {lack}; its mirrors here stand still until the file has that \
                 [[fanout]] and is reloaded"
            );
        };
        let all = rules.fanouts_with(own).into_iter();
        let new: Arc<[_]> = all.filter_map(|it| it.map_err(report).ok()).collect();
        self.fanouts.send_if_modified(|old| std::mem::replace(old, new.clone()) != new);
        rules
    }
}

/// Publishes the file that an instance starts with, if that is due.
pub async fn publish_at_start(config: &Config, metadata: &Metadata) -> Result<(), MetadataError> {
    let own = Rules::of(config);
    let before = metadata.publish(own.clone(), &site_filters(config), Reading::Start).await?;
    if *metadata.image().rules() != own {
        tracing::warn!(
            "the site's fan-outs differ from those of this instance's file, and stay as they are; \
             `sluicegate reload` would publish the file's"
        );
    } else if *before != own {
        tracing::info!("the fan-outs of this instance's file are now the site's");
    }
    Ok(())
}
