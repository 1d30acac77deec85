//! One selected topic of the primary: what is known of it, and the upkeep of its mirror.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use kafka_protocol::ResponseError;
use uuid::Uuid;

use super::cursor::Doubt;
use super::description::{Description, Held};
use super::failover::rewind;
use super::feed::Feed;
use super::fetcher::Assignment;
use super::plan::Step;
use super::primary::Source;
use super::running::{Fanout, Link, Posted};
use super::trouble::Trouble;
use crate::metadata::{
    Custody, Layout, Lineage, MetadataError, Mirror, NewTopic, Phase, Refused, Topic,
};
use crate::types::{Address, ClusterId, PartitionIndex, TopicId};

/// A mirror is deleted with its source once this many polls in a row have been told that it is gone.
const DELETION_POLLS: u32 = 2;

pub struct SelectedTopic {
    fanout: Arc<Fanout>,
    link: Arc<Link>,
    /// Its name here.
    pub name: String,
    pub source: Source,
    /// Whether the last survey had it.
    listed: bool,
    /// A second link that would write it.
    rival: Option<String>,
    description: Option<Description>,
    describe_error: Option<ResponseError>,
    /// The poll that last asked for its configs.
    pub described_in: Option<u64>,
    unknown_for: u32,
    /// The mirror that `feeds` belong to, and its latest promotion then.
    attached: Option<(TopicId, Option<Uuid>)>,
    /// One for each partition that this instance owns. Another's owner copies that.
    feeds: BTreeMap<PartitionIndex, Arc<Feed>>,
    /// The feeds that the primary disagreed with before this poll began, so that its answers can
    /// show a promotion as the cause.
    suspects: Vec<(Arc<Feed>, Doubt)>,
    /// Why the last upkeep could not change the metadata.
    failure: Option<Trouble>,
    standing: Result<Step, Trouble>,
    logged: Option<Trouble>,
}

impl SelectedTopic {
    pub fn new(fanout: Arc<Fanout>, link: Arc<Link>, source: &str) -> Self {
        Self {
            name: link.local_name(source),
            fanout,
            link,
            source: Source { name: source.into(), id: TopicId(Uuid::nil()), owners: Vec::new() },
            listed: false,
            rival: None,
            description: None,
            describe_error: None,
            described_in: None,
            unknown_for: 0,
            attached: None,
            feeds: BTreeMap::new(),
            suspects: Vec::new(),
            failure: None,
            standing: Ok(Step::Leave),
            logged: None,
        }
    }

    pub fn before_poll(&mut self) {
        self.suspects =
            self.feeds.values().filter_map(|it| Some((it.clone(), it.doubt()?))).collect();
    }

    /// Takes what a survey says of it, which may be nothing.
    pub fn on_survey(&mut self, source: Option<&Source>, rival: Option<String>) {
        (self.listed, self.rival) = (source.is_some(), rival);
        let Some(source) = source else { return };
        if source.id != self.source.id {
            (self.description, self.describe_error, self.described_in) = (None, None, None);
            self.feeds.clear();
            self.suspects.clear();
        }
        self.source.clone_from(source);
    }

    /// A list leaves out what may not be described, so only asking shows that a topic is deleted.
    pub fn needs_describing(&self) -> bool {
        self.listed || self.link.config.delete_with_source
    }

    /// Whether it is being followed, and nothing but a change of its configs could call for upkeep.
    pub fn is_settled(&self) -> bool {
        let is_sound = self.describe_error.is_none() && self.failure.is_none();
        self.listed
            && self.description.is_some()
            && self.standing == Ok(Step::Follow)
            && is_sound
            && self.suspects.is_empty()
            && self.local().is_some_and(|it| it.partitions.len() >= self.source.owners.len())
    }

    pub fn lineage(&self) -> Option<Arc<Lineage>> {
        self.description.as_ref().map(|it| it.lineage.clone())
    }

    /// After an error the last description stands, and the mirror goes on under it.
    pub fn on_described(&mut self, poll: u64, answer: Result<Description, ResponseError>) {
        (self.described_in, self.describe_error) = (Some(poll), answer.as_ref().err().copied());
        let is_unknown = self.describe_error == Some(ResponseError::UnknownTopicOrPartition);
        self.unknown_for =
            if is_unknown && !self.listed { self.unknown_for.saturating_add(1) } else { 0 };
        let Some(new) = answer.ok().filter(|_| self.listed) else { return };
        let known = self.description.as_ref().map_or(&[][..], |old| &old.warnings);
        for warning in new.warnings.iter().filter(|it| !known.contains(it)) {
            tracing::warn!("link {}: {:?}: {warning}", self.link.name(), self.name);
        }
        self.description = Some(new);
    }

    fn local(&self) -> Option<Arc<Topic>> {
        self.fanout.site.metadata.image().topic(&self.name).cloned()
    }

    fn step(&self, local: Option<&Topic>) -> Result<Step, Trouble> {
        if !self.listed {
            return Err(Trouble::Gone);
        } else if let Some(rival) = &self.rival {
            return Err(Trouble::TwoLinks(rival.clone()));
        }
        let Some(description) = &self.description else {
            return self.describe_trouble().map_or(Ok(Step::Leave), Err);
        };
        if self.source.owners.is_empty() {
            return Err(Trouble::NoOwner);
        }
        let image = self.fanout.site.metadata.image();
        self.link.planner(&image).step(description, local)
    }

    /// Acts on what the site `primary` has just said. Says whether that has to be sealed.
    pub async fn keep_up(&mut self, primary: &ClusterId, is_paused: bool) -> bool {
        let local = self.local();
        let (step, metadata) = (self.step(local.as_deref()), &self.fanout.site.metadata);
        let fresh = self.description.as_ref().filter(|_| self.describe_error.is_none());
        let outcome = match (step, fresh, local) {
            (Ok(Step::SealPrimary), Some(_), _) => return true,
            (Ok(Step::SealHere), Some(theirs), Some(local)) => {
                metadata.seal(local.id, Some(theirs.lineage.writer().clone()), false).await
            }
            _ if is_paused => Ok(()),
            (Ok(Step::Create), Some(theirs), _) => self.create(primary, theirs).await,
            (Ok(Step::Follow), Some(theirs), Some(local)) => {
                self.follow(primary, theirs, &local).await
            }
            (Ok(Step::Rewind), Some(theirs), Some(local)) => {
                let (primary, to) = (self.fanout.primary(primary), Some(theirs.lineage.clone()));
                rewind::begin(metadata, &self.link, &local, primary, to).await
            }
            (Err(Trouble::Gone), _, Some(local)) if self.unknown_for >= DELETION_POLLS => {
                // Another site at the `url`, or the same one with an empty disk, has deleted nothing.
                let is_its =
                    |it: &Mirror| it.primary.cluster == *primary && it.phase == Phase::Copying;
                let due = |topic: &Topic| self.link.mirror(topic).is_some_and(is_its);
                metadata.delete_if(local.id, "its primary has deleted it", due).await
            }
            _ => Ok(()),
        };
        self.failure = match outcome {
            // Another instance has made the same change.
            Err(MetadataError::Refused(Refused::Exists | Refused::Partitions(_))) => None,
            outcome => outcome.err().map(Trouble::storage),
        };
        false
    }

    async fn create(&self, primary: &ClusterId, from: &Description) -> Result<(), MetadataError> {
        let mirror = Mirror {
            own_retention: self.link.keeps_own_retention(),
            ..Mirror::new(self.link.name(), self.fanout.primary(primary), Phase::Copying)
        };
        let new = NewTopic {
            layout: Layout::Counts { partitions: Some(self.partition_count()), replicas: None },
            overrides: from.configs.clone(),
            custody: Custody::Mirror(Box::new(mirror)),
            lineage: Some(from.lineage.clone()),
            ..NewTopic::named(&self.name)
        };
        self.fanout.site.metadata.create_topic(&new, false).await.map(drop)
    }

    /// Gives the mirror the primary's partitions and configs, and settles its feeds' doubts.
    async fn follow(
        &self,
        primary: &ClusterId,
        theirs: &Description,
        local: &Topic,
    ) -> Result<(), MetadataError> {
        let metadata = &self.fanout.site.metadata;
        let (mut lost, mut doubted) = (Vec::new(), Vec::new());
        for (feed, doubt) in &self.suspects {
            match (doubt, &theirs.held) {
                (Doubt::Outdated | Doubt::Shorter, Held::Mirror) => {
                    feed.forgive(&Trouble::AheadOfPrimary)
                }
                (Doubt::Outdated, _) => {
                    feed.forgive(&Trouble::OutdatedOwner);
                    doubted.push(feed.partition.index());
                }
                (Doubt::Shorter | Doubt::Different, _) => lost.push(feed),
            }
        }
        // Instances may be polling different sites of one `url`.
        let is_controller = metadata.image().controller() == Some(metadata.here());
        let amend = |mirror: &mut Mirror| {
            mirror.own_retention = self.link.keeps_own_retention();
            if mirror.phase == Phase::Copying {
                let current =
                    lost.iter().filter(|_| self.attached == Some((local.id, local.head())));
                mirror.diverged.extend(current.map(|feed| feed.partition.index()));
            }
            mirror.doubted.retain(|it| !self.feeds.get(it).is_some_and(|feed| feed.is_vetted()));
            mirror.doubted.extend(&doubted);
            if is_controller {
                mirror.primary = self.fanout.primary(primary);
            }
        };
        let mut wanted = local.mirror().cloned();
        wanted.iter_mut().for_each(&amend);
        if wanted.as_ref() != local.mirror() {
            metadata.amend_mirror(local.id, amend).await?;
        }
        if local.partitions.len() < self.source.owners.len() {
            metadata.add_partitions(local.id, self.partition_count(), None, false).await?;
        }
        theirs.copy_configs(metadata, local).await
    }

    fn partition_count(&self) -> i32 {
        self.source.owners.len().try_into().unwrap_or(i32::MAX)
    }

    /// Keeps a feed for each partition that this instance is to copy, and says how the topic stands.
    pub fn review(&mut self) -> Posted {
        let local = self.local();
        self.standing = self.step(local.as_deref());
        let copied = local.as_deref().filter(|it| it.phase() == Some(&Phase::Copying));
        let attached = copied.map(|it| (it.id, it.head()));
        if std::mem::replace(&mut self.attached, attached) != attached {
            self.feeds.clear();
        }
        let is_followed = self.standing == Ok(Step::Follow);
        if let Some(topic) = copied.filter(|_| is_followed) {
            self.attach(topic);
        }
        let ownerless = is_followed && self.source.owners.iter().any(Option::is_none);
        let trouble = (self.standing.clone().err().or(self.failure.clone()))
            .or(self.describe_trouble().filter(|_| is_followed))
            .or(ownerless.then_some(Trouble::NoOwner));
        let diverged = copied.and_then(|it| it.mirror()?.diverged.first().copied());
        self.log(diverged.map(Trouble::Diverged).or(trouble.clone()));
        let warnings = self.description.as_ref().map_or(Vec::new(), |it| it.warnings.clone());
        Posted { is_followed, trouble, warnings, feeds: self.feeds.values().cloned().collect() }
    }

    fn attach(&mut self, topic: &Topic) {
        let hosted = self.fanout.site.partitions.topic_by_id(topic.id);
        for partition in hosted.iter().flat_map(|it| &it.partitions) {
            let index = partition.index();
            let has_diverged = topic.mirror().is_some_and(|it| it.diverged.contains(&index));
            if has_diverged || partition.ownership().borrow().is_none() {
                self.feeds.remove(&index);
                continue;
            }
            let feed = || Arc::new(Feed::new(&self.fanout, &self.link, partition, topic.head()));
            self.feeds.entry(index).or_insert_with(feed);
        }
    }

    /// Logs a change of trouble. The fetcher speaks once for all that it cannot reach.
    fn log(&mut self, own: Option<Trouble>) {
        let now = Instant::now();
        let trouble = own.or_else(|| self.feeds.values().find_map(|feed| feed.status(now).0));
        let is_doubt = self.feeds.values().any(|feed| feed.doubt().is_some());
        if trouble == self.logged
            || is_doubt
            || matches!(trouble, Some(Trouble::Unreachable { .. }))
        {
            return;
        }
        let (link, name) = (self.link.name(), &self.name);
        match &trouble {
            Some(why) => tracing::warn!("link {link}: {name:?} is not being copied: {why}"),
            None => tracing::info!("link {link}: {name:?} is in order again"),
        }
        self.logged = trouble;
    }

    fn describe_trouble(&self) -> Option<Trouble> {
        self.describe_error.map(|error| Trouble::Refused { request: "DescribeConfigs", error })
    }

    /// What to fetch, and from where.
    pub fn assignments(&self) -> impl Iterator<Item = (&Address, Assignment)> {
        let feeds = self.feeds.iter().filter(|_| self.standing == Ok(Step::Follow));
        feeds.filter_map(|(&index, feed)| {
            let (owner, source) = self.source.partition(index)?;
            Some((owner, Assignment { source, feed: feed.clone() }))
        })
    }

    /// Whether its mirror can be copied from the site that was polled. None if it has no mirror.
    pub fn suits(&self) -> Option<bool> {
        let local = self.local().filter(|it| self.link.mirror(it).is_some())?;
        Some(!matches!(self.step(Some(&local)), Err(Trouble::Gone | Trouble::OtherOrigin)))
    }

    /// Whether a third site has taken it over from the one that was polled.
    pub fn has_moved_on(&self) -> bool {
        let (local, held) = (self.local(), self.description.as_ref().map(|it| &it.held));
        match (self.step(local.as_deref()), held) {
            (Ok(Step::Follow), Some(Held::Sealed(by))) => {
                by != self.fanout.site.metadata.image().cluster_id()
            }
            (step, _) => step == Err(Trouble::StalePrimary),
        }
    }
}
