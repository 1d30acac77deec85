//! One selected topic of the primary: what is known of it, and the upkeep of its mirror.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::ResponseError;

use super::Fanout;
use super::feed::Feed;
use super::fetcher::Assignment;
use super::plan::{Description, Local, Step};
use super::primary::{Source, SourcePartition};
use super::report::LinkReport;
use super::trouble::{TopicState, Trouble};
use crate::config::TopicOverrides;
use crate::metadata::{Layout, MetadataError, Mirror, NewTopic, Origin, Refused, Topic};
use crate::types::{Address, ClusterId, LeaderEpoch, PartitionIndex, TopicId};

pub struct SelectedTopic {
    pub link: Arc<LinkReport>,
    /// A second link that selects it.
    rival: Option<String>,
    source: Source,
    /// Whether the last survey had it.
    listed: bool,
    description: Option<Description>,
    describe_error: Option<ResponseError>,
    /// The poll that last asked for its configs.
    pub described_in: Option<u64>,
    /// The mirror that `feeds` belong to.
    mirror: Option<TopicId>,
    /// One for each partition that this instance owns. Another's owner copies that.
    feeds: BTreeMap<PartitionIndex, Arc<Feed>>,
    /// What the last upkeep came to.
    standing: Result<Step, Trouble>,
    logged: Option<Trouble>,
}

impl SelectedTopic {
    pub fn new(source: Source, link: Arc<LinkReport>, rival: Option<String>) -> Self {
        Self {
            link,
            rival,
            source,
            listed: true,
            description: None,
            describe_error: None,
            described_in: None,
            mirror: None,
            feeds: BTreeMap::new(),
            standing: Ok(Step::Skip),
            logged: None,
        }
    }

    pub fn is_listed(&self) -> bool {
        self.listed
    }

    /// Takes what a survey says of it, which may be nothing.
    pub fn on_survey(&mut self, source: Option<Source>) {
        self.listed = source.is_some();
        let Some(source) = source else { return };
        if source.id != self.source.id {
            (self.description, self.describe_error, self.described_in) = (None, None, None);
        }
        self.source = source;
    }

    /// After an error the last description stands, and the mirror goes on under it.
    pub fn on_described(&mut self, on: &ClusterId, answer: Result<TopicOverrides, ResponseError>) {
        self.describe_error = answer.as_ref().err().copied();
        let Ok(configs) = answer else { return };
        let new = Description::new(Origin { cluster: on.clone(), topic: self.source.id }, &configs);
        let known = self.description.as_ref().map_or(&[][..], |old| &old.refused);
        for error in new.refused.iter().filter(|error| !known.contains(error)) {
            let (link, name) = (&self.link.name, &self.source.name);
            tracing::warn!("link {link}: a config of {name:?} is not copied: {error}");
        }
        self.description = Some(new);
    }

    /// Makes or changes the mirror, so that it has the primary's partitions and configs.
    pub async fn keep_up(&mut self, fanout: &Arc<Fanout>) {
        let local = fanout.metadata.image().topic(&self.source.name).cloned();
        self.standing = self.step(fanout, local.as_deref());
        let (Ok(step), Some(description)) = (&self.standing, &self.description) else { return };
        let outcome = match (step, &local) {
            (Step::Create, _) => self.create(fanout, description).await,
            (&Step::Follow { grow, configure }, Some(local)) => {
                let configs = configure.then_some(&description.configs);
                self.follow(fanout, local.id, grow, configs).await.map(|()| local.id)
            }
            _ => return,
        };
        match outcome {
            Ok(id) => self.attach(fanout, id),
            // Another instance has made the same change.
            Err(MetadataError::Refused(Refused::Exists | Refused::Partitions(_))) => {}
            Err(error) => self.standing = Err(Trouble::storage(error)),
        }
    }

    fn step(&self, fanout: &Fanout, local: Option<&Topic>) -> Result<Step, Trouble> {
        if !self.listed {
            return Err(Trouble::Gone);
        }
        if let Some(rival) = &self.rival {
            return Err(Trouble::TwoLinks(rival.clone()));
        }
        let Some(description) = &self.description else {
            return self.describe_trouble().map_or(Ok(Step::Skip), Err);
        };
        if self.source.owners.is_empty() {
            return Err(Trouble::NoOwner);
        }
        let local = local.map(|topic| Local {
            mirror: topic.mirror.as_ref(),
            partitions: topic.partitions.len(),
            configs: &topic.overrides,
        });
        let image = fanout.metadata.image();
        description.step(image.cluster_id(), &self.link.name, self.source.owners.len(), local)
    }

    async fn create(&self, fanout: &Fanout, from: &Description) -> Result<TopicId, MetadataError> {
        let new = NewTopic {
            name: self.source.name.clone(),
            layout: Layout::Counts { partitions: Some(self.partition_count()), replicas: None },
            overrides: from.configs.clone(),
            anchor: None,
            mirror: Some(Mirror {
                link: self.link.name.clone(),
                origin: from.origin.clone(),
                diverged: Default::default(),
            }),
        };
        Ok(fanout.metadata.create_topic(&new, false).await?.id)
    }

    async fn follow(
        &self,
        fanout: &Fanout,
        mirror: TopicId,
        grow: bool,
        configs: Option<&TopicOverrides>,
    ) -> Result<(), MetadataError> {
        if grow {
            fanout.metadata.add_partitions(mirror, self.partition_count(), None, false).await?;
        }
        let Some(configs) = configs else { return Ok(()) };
        let merged =
            |old: &Topic| old.overrides.clone().into_iter().chain(configs.clone()).collect();
        fanout.metadata.configure(mirror, false, merged).await
    }

    fn partition_count(&self) -> i32 {
        self.source.owners.len().try_into().unwrap_or(i32::MAX)
    }

    fn attach(&mut self, fanout: &Arc<Fanout>, mirror: TopicId) {
        if self.mirror.replace(mirror) != Some(mirror) {
            self.feeds.clear();
        }
        let Some(hosted) = fanout.partitions.topic_by_id(mirror) else { return };
        for partition in &hosted.partitions {
            let owned = *partition.ownership().borrow();
            let Some(epoch) = owned else {
                self.feeds.remove(&partition.index());
                continue;
            };
            // Every restart and election takes a new epoch, so in the first it was just made.
            let feed = || Feed::new(fanout, &self.link, partition, epoch == LeaderEpoch(0));
            self.feeds.entry(partition.index()).or_insert_with(feed);
        }
    }

    fn is_followed(&self) -> bool {
        matches!(self.standing, Ok(Step::Create | Step::Follow { .. }))
    }

    /// What to fetch, and from where.
    pub fn assignments(&self) -> impl Iterator<Item = (&Address, Assignment)> {
        self.feeds.iter().filter(|_| self.is_followed()).filter_map(|(&index, feed)| {
            let owner = self.source.owners.get(index.0 as usize)?.as_ref()?;
            let source = SourcePartition {
                name: self.source.name.clone(),
                topic: self.source.id,
                index,
                owner_epoch: owner.epoch,
            };
            Some((&owner.address, Assignment { source, feed: feed.clone() }))
        })
    }

    /// Logs a change of trouble, and returns the state and the lag. A skipped topic has neither.
    pub fn report(&mut self) -> Option<(TopicState, f64)> {
        if self.standing == Ok(Step::Skip) {
            return None;
        }
        let (trouble, lag) = self.status();
        let state = trouble.as_ref().map_or(TopicState::Mirroring, Trouble::state);
        // The fetcher speaks once for all that it cannot reach, and a feed for its own partition.
        let spoken_for = matches!(trouble, Some(Trouble::Unreachable | Trouble::Truncated { .. }));
        if !spoken_for && trouble != self.logged {
            let (link, name) = (&self.link.name, &self.source.name);
            match &trouble {
                Some(why) => tracing::warn!("link {link}: {name:?} is not being copied: {why}"),
                None => tracing::info!("link {link}: {name:?} is being copied again"),
            }
            self.logged = trouble;
        }
        Some((state, lag))
    }

    /// The worst trouble, and the lag.
    fn status(&self) -> (Option<Trouble>, f64) {
        if let Err(trouble) = &self.standing {
            return (Some(trouble.clone()), 0.0);
        }
        let ownerless = self.source.owners.iter().any(Option::is_none).then_some(Trouble::NoOwner);
        let (mut troubles, mut lag) = (Vec::from_iter(self.describe_trouble().or(ownerless)), 0.0);
        for (trouble, behind) in self.feeds.values().map(|feed| feed.status()) {
            troubles.extend(trouble);
            lag += behind as f64;
        }
        (troubles.into_iter().max_by_key(Trouble::state), lag)
    }

    fn describe_trouble(&self) -> Option<Trouble> {
        self.describe_error.map(|error| Trouble::Refused { request: "DescribeConfigs", error })
    }
}
