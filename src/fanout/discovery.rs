//! Keeps in touch with the primary, and polls it for the topics of the fan-out's links.

use std::sync::Arc;
use std::time::Instant;

use tokio::time::{sleep, timeout};

use super::cursor::MOVE_PAUSE;
use super::primary::{Primary, PrimaryError, Survey};
use super::report::Report;
use super::running::{Fanout, Link, Sighting};
use super::selection::Selection;
use super::status::{FanoutState, FanoutStatus};
use crate::metadata::{Phase, Topic};
use crate::site::Desk;
use crate::types::{Address, ClusterId};

pub struct Discovery {
    fanout: Arc<Fanout>,
    selections: Vec<Selection>,
    connection: Option<(Address, Primary)>,
    /// Set while the site that answers is not one to stay with: where in `url` to look next.
    looking_at: Option<usize>,
}

impl Discovery {
    pub fn new(fanout: Arc<Fanout>) -> Self {
        let selection = |link: &Arc<Link>| Selection::new(fanout.clone(), link.clone());
        let selections = fanout.links.iter().map(selection).collect();
        Self { fanout, selections, connection: None, looking_at: None }
    }

    pub async fn run(mut self) {
        let fanout = self.fanout.clone();
        fanout.site.metadata.wait_for(|image| (!fanout.is_standing_by(image)).then_some(())).await;
        loop {
            let (began, outcome) = (Instant::now(), self.poll().await);
            let failed = outcome.is_err();
            self.note(began, outcome);
            self.selections.iter_mut().for_each(Selection::review);
            if failed {
                self.delete_if_lost().await;
                sleep(fanout.config.connection.retry_delay).await;
            } else if !self.selections.iter().any(Selection::has_undescribed) {
                self.wait_for_next_poll().await;
            }
        }
    }

    /// What changes on this site meanwhile, such as an owner, needs no poll.
    async fn wait_for_next_poll(&mut self) {
        let (fanout, interval) = (self.fanout.clone(), self.fanout.config.poll_interval);
        let mut changes = fanout.site.metadata.changes();
        let follow = async {
            loop {
                sleep(MOVE_PAUSE).await;
                tokio::select! {
                    () = fanout.stale.notified() => return,
                    _ = changes.changed() => self.selections.iter_mut().for_each(Selection::review),
                }
            }
        };
        let _early_or_on_time = timeout(interval, follow).await;
    }

    /// Fails, with each address's reason, only if no instance of the primary answers.
    async fn poll(&mut self) -> Result<(), String> {
        if let Some((address, primary)) = self.connection.take()
            && self.poll_over(address, primary, None).await.is_ok()
        {
            return Ok(());
        }
        let mut failures = Vec::new();
        for (address, expected) in self.candidates() {
            let outcome = match self.fanout.connect(&address).await {
                Ok(primary) => self.poll_over(address.clone(), primary, expected).await,
                Err(error) => Err(error),
            };
            match outcome {
                Ok(()) => return Ok(()),
                Err(error) => failures.push(format!("{:?}: {error}", address.to_string())),
            }
        }
        Err(failures.join("; "))
    }

    /// The `url` is taken at its word. An address that was only learnt may since have passed to
    /// another site, so it comes with the cluster id to expect.
    fn candidates(&self) -> Vec<(Address, Option<ClusterId>)> {
        let mut url = self.fanout.config.url.clone();
        let first = self.looking_at.unwrap_or(0) % url.len();
        url.rotate_left(first);
        let mut candidates: Vec<_> = url.iter().map(|address| (address.clone(), None)).collect();
        if let Some(Sighting { cluster, instances, .. }) = &*self.fanout.sighting.lock() {
            let learnt = instances.iter().filter(|address| !url.contains(address));
            candidates.extend(learnt.map(|address| (address.clone(), Some(cluster.clone()))));
            if self.looking_at.is_none() {
                // The `url` may name a second site too, which is only for when this one has gone.
                candidates.sort_by_key(|(address, _)| !instances.contains(address));
            }
        }
        candidates
    }

    async fn poll_over(
        &mut self,
        address: Address,
        mut primary: Primary,
        expected: Option<ClusterId>,
    ) -> Result<(), PrimaryError> {
        self.selections.iter_mut().for_each(Selection::before_poll);
        let links = &self.fanout.links;
        let Survey { cluster, instances, topics } =
            primary.survey(|name| links.iter().any(|it| it.config.selector.selects(name))).await?;
        if expected.is_some_and(|expected| expected != cluster) {
            return Err(PrimaryError::OtherSite);
        } else if cluster == *self.fanout.site.metadata.image().cluster_id() {
            return Err(PrimaryError::ThisSite);
        }
        for selection in &mut self.selections {
            selection.poll(&mut primary, &cluster, &topics).await?;
        }
        let url = &self.fanout.config.url;
        let stays = url.len() == 1 || self.selections.iter().all(Selection::suits);
        let next = url.iter().position(|it| *it == address).map_or(0, |place| place + 1);
        self.looking_at = (!stays).then_some(next);
        self.connection = stays.then_some((address.clone(), primary));
        *self.fanout.sighting.lock() = Some(Sighting { address, cluster, instances });
        Ok(())
    }

    /// Logs only a change, however long it lasts.
    fn note(&self, began: Instant, outcome: Result<(), String>) {
        let (name, mut contact) = (&self.fanout.config.name, self.fanout.contact.lock());
        match outcome {
            Ok(()) if contact.on_answer() => tracing::info!("fan-out {name} is live"),
            Err(why) if contact.on_failure(why.clone(), began..Instant::now()) => {
                tracing::warn!("fan-out {name} cannot reach its primary, and keeps trying: {why}");
            }
            _ => {}
        }
    }

    /// One instance that is cut off deletes nothing: every other has to have lost the primary too.
    async fn delete_if_lost(&self) {
        let Fanout { site, config, links, .. } = &*self.fanout;
        let mirrors = |link: &Arc<Link>| {
            let diverged = link.diverged();
            let image = site.metadata.image();
            let is_paused = image.link_orders(link.name()).paused;
            // One that has diverged may be the only copy of its records.
            let is_copy = |it: &Arc<Topic>| {
                !diverged.contains(&*it.name)
                    && it.mirror().is_some_and(|it| it.diverged.is_empty() && it.doubted.is_empty())
            };
            link.mirrors(&image)
                .into_iter()
                .filter(|it| !is_paused && is_copy(it))
                .collect::<Vec<_>>()
        };
        if !config.delete_when_lost || self.fanout.state() != FanoutState::Lost {
            return;
        }
        let doomed: Vec<_> = links.iter().flat_map(mirrors).collect();
        let is_lost = |it: &FanoutStatus| it.name != config.name || it.state >= FanoutState::Lost;
        let agrees = |(_, report): &(_, Option<Vec<_>>)| {
            report.as_ref().is_some_and(|report| report.iter().all(is_lost))
        };
        if doomed.is_empty() || !site.ask_others(Report).await.iter().all(agrees) {
            return;
        }
        for topic in doomed {
            let why = format!("fan-out {} is lost, and has delete_when_lost", config.name);
            let is_copy = |topic: &Topic| topic.phase() == Some(&Phase::Copying);
            if let Err(error) = site.metadata.delete_if(topic.id, &why, is_copy).await {
                return tracing::warn!("cannot delete the mirror {}: {error}", topic.name);
            }
        }
    }
}
