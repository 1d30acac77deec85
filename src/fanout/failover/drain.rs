//! Makes sure that mirrors have all that their primary has, and that it takes no more.
//!
//! A Sluicegate primary is sealed. Sealing takes new epochs, so an owner that gives its end under
//! one of those has stopped, and has committed all that it took (KIP-207). Apache Kafka cannot be
//! stopped from here, so it is watched for a while instead.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use tokio::time::{Instant, sleep};

use crate::fanout::description::{self, Description, Held};
use crate::fanout::inspect::{Inspection, inspect};
use crate::fanout::offsets::{self, Reader, Reading};
use crate::fanout::orders::{OrderError, Scope, some_of};
use crate::fanout::plan::Step;
use crate::fanout::primary::{Edge, Primary, Source};
use crate::fanout::running::{Fanout, Link};
use crate::fanout::trouble::Trouble;
use crate::fanout::{acls, keys};
use crate::metadata::Topic;
use crate::types::{Address, Offset, PartitionIndex, PartitionKey, TopicId};

/// How long Apache Kafka has to stand still. Its consumers commit every five seconds.
const QUIET: Duration = Duration::from_secs(6);
/// How long one attempt waits for the mirrors.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(20);

pub enum Hindrance {
    /// It passes by itself.
    Wait(String),
    Error(OrderError),
}

impl<E: Into<OrderError>> From<E> for Hindrance {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// The mirrors of one link that are to be promoted.
pub struct Drain<'a> {
    fanout: &'a Fanout,
    link: &'a Link,
    primary: Primary,
    /// By their names on the primary. Those that it has deleted are not among them.
    mirrors: BTreeMap<String, Arc<Topic>>,
    unsealed: Vec<String>,
    can_seal: bool,
}

/// The primary's ends, and its groups' offsets.
struct Sample {
    ends: BTreeMap<(String, PartitionIndex), Offset>,
    reading: Reading,
}

fn refuse<T>(why: String) -> Result<T, Hindrance> {
    Err(OrderError::Refused(format!("{why}; or promote with --force")).into())
}

impl<'a> Drain<'a> {
    /// Changes nothing, and fails if any of the mirrors cannot be drained.
    pub async fn prepare(
        fanout: &'a Fanout,
        link: &'a Link,
        scope: &Scope,
        wanted: &[Arc<Topic>],
    ) -> Result<Self, Hindrance> {
        let Inspection { primary, cluster, topics } = inspect(fanout, link).await?;
        let (mirrors, unsealed) = Default::default();
        let mut drain = Self { fanout, link, primary, mirrors, unsealed, can_seal: false };
        for (source, description) in
            topics.iter().filter(|(it, _)| scope.has(&link.local_name(&it.name)))
        {
            match description {
                Ok(description) => drain.take_in(source, description)?,
                Err(error) => {
                    return refuse(format!(
                        "the primary does not describe {:?}: {error:?}",
                        source.name
                    ));
                }
            }
        }
        let drained: BTreeSet<_> = drain.mirrors.values().map(|it| it.id).collect();
        for topic in wanted.iter().filter(|it| !drained.contains(&it.id)) {
            let is_its = link.mirror(topic).is_some_and(|it| it.primary.cluster == cluster);
            let source = link.source_name(&topic.name).filter(|_| is_its);
            let answer = drain.primary.describe(source.as_slice(), None).await?.pop();
            if !matches!(answer, Some(Err(ResponseError::UnknownTopicOrPartition))) {
                return refuse(format!(
                    "{:?} is not being copied; leave it out with --topic",
                    topic.name
                ));
            }
        }
        let first = drain.mirrors.keys().next().map(String::as_str);
        let answer = drain.primary.describe(first.as_slice(), Some(keys::SEALED_BY)).await?.pop();
        drain.can_seal =
            answer.is_none_or(|it| it.is_ok_and(|it| it.values.contains_key(keys::SEALED_BY)));
        Ok(drain)
    }

    fn take_in(&mut self, source: &Source, theirs: &Description) -> Result<(), Hindrance> {
        let (name, image) = (self.link.local_name(&source.name), self.fanout.site.metadata.image());
        let (here, local) = (image.cluster_id(), image.topic(&name));
        let mirror = local.and_then(|it| Some((it, self.link.mirror(it)?)));
        let topic = match (self.link.planner(&image).step(theirs, local.map(|it| &**it)), mirror) {
            (Ok(Step::Create | Step::Rewind), _) => {
                return Err(Hindrance::Wait(format!(
                    "{name:?} is not a mirror of the primary's yet"
                )));
            }
            (Ok(Step::Follow), Some((topic, mirror))) => match mirror.diverged.first() {
                Some(&index) => return refuse(format!("{name:?}: {}", Trouble::Diverged(index))),
                None => topic,
            },
            (Err(trouble), Some(_)) => return refuse(format!("{name:?}: {trouble}")),
            _ => return Ok(()),
        };
        match &theirs.held {
            Held::Mirror => {
                let writer = &theirs.lineage.writer().0;
                return refuse(format!(
                    "the primary only mirrors {name:?}, so the site {writer:?} may still write it; link to that site"
                ));
            }
            Held::Sealed(by) if by != here => {
                let why = format!("the site {:?} has taken {name:?} over; link to that site", by.0);
                return Err(OrderError::Refused(why).into());
            }
            Held::Sealed(_) => {}
            Held::Writable => self.unsealed.push(source.name.clone()),
        }
        self.mirrors.insert(source.name.clone(), topic.clone());
        Ok(())
    }

    pub async fn seal(&mut self) -> Result<(), Hindrance> {
        let here = self.fanout.site.metadata.image().cluster_id().clone();
        let names = self.unsealed.iter().filter(|_| self.can_seal).map(String::as_str);
        match self.primary.seal(&names.collect::<Vec<_>>(), &here).await? {
            Ok(()) => Ok(()),
            Err(why) => refuse(format!("the primary cannot be made read-only: {why}")),
        }
    }

    /// Once everything has been copied, gives the mirrors whose source is sealed.
    pub async fn finish(mut self) -> Result<BTreeSet<TopicId>, Hindrance> {
        let (site, first) = (&self.fanout.site, self.sample().await?);
        let quiet_by = Instant::now() + if self.can_seal { Duration::ZERO } else { QUIET };
        let give_up_at = quiet_by.max(Instant::now() + PATIENCE);
        let mut behind = self.behind(&first).await;
        while Instant::now() < if behind.is_some() { give_up_at } else { quiet_by } {
            sleep(PAUSE).await;
            behind = self.behind(&first).await;
        }
        let last = self.sample().await?;
        if !self.can_seal {
            self.check_still(&first, &last)?;
        }
        if let Some(why) = self.behind(&last).await {
            return Err(Hindrance::Wait(why));
        }
        let copied = offsets::copy(site, self.link, &self.mirrors, &last.reading, false).await;
        copied
            .map_err(|why| Hindrance::Wait(format!("group offsets are not copied yet: {why}")))?;
        let copied = acls::copy(self.fanout, self.link, &mut self.primary, &last.reading).await;
        copied.or_else(|why| refuse(format!("ACLs cannot be copied: {why}")))?;
        self.copy_configs().await?;
        Ok(self.mirrors.values().filter(|_| self.can_seal).map(|it| it.id).collect())
    }

    /// Polls take the topics in turn, so a mirror may still have a retention that was raised since.
    async fn copy_configs(&mut self) -> Result<(), Hindrance> {
        let (metadata, own) = (&self.fanout.site.metadata, &self.link.config.config);
        let survey = self.primary.survey(|name| self.mirrors.contains_key(name)).await?;
        let asked: Vec<_> = survey.topics.iter().map(|source| (source, None)).collect();
        let answers = description::ask(&mut self.primary, &survey.cluster, own, &asked).await?;
        for (Source { name, .. }, answer) in survey.topics.iter().zip(answers) {
            let theirs = answer.map_err(|error| {
                Hindrance::Wait(format!("the primary does not describe {name:?}: {error:?}"))
            })?;
            let mirror = metadata.image().topic_by_id(self.mirrors[name].id).cloned();
            if let Some(mirror) = mirror {
                theirs.copy_configs(metadata, &mirror).await?;
            }
        }
        Ok(())
    }

    async fn sample(&mut self) -> Result<Sample, Hindrance> {
        let sources = self.primary.survey(|name| self.mirrors.contains_key(name)).await?.topics;
        let mut by_owner: HashMap<&Address, Vec<_>> = HashMap::new();
        for source in &sources {
            for index in (0..source.owners.len() as i32).map(PartitionIndex) {
                let ownerless = || {
                    Hindrance::Wait(format!("{}-{index} has no owner on the primary", source.name))
                };
                let (owner, partition) = source.partition(index).ok_or_else(ownerless)?;
                by_owner.entry(owner).or_default().push(partition);
            }
        }
        let mut ends = BTreeMap::new();
        for (owner, partitions) in by_owner {
            let (mut primary, asked) =
                (self.fanout.connect(owner).await?, Vec::from_iter(&partitions));
            // In this order, a write between the two is not taken for an open transaction.
            let written = primary.edges(&asked, Edge::End).await?;
            let stable = primary.edges(&asked, Edge::StableEnd).await?;
            for ((it, end), stable) in asked.iter().zip(written).zip(stable) {
                let wait = |why| {
                    Hindrance::Wait(format!("on the primary, {}-{} {why}", it.name, it.index))
                };
                let end = end.map_err(|error| wait(format!("answers {error:?}")))?;
                match stable.ok().filter(|stable| *stable >= end) {
                    Some(stable) => ends.insert((it.name.clone(), it.index), stable),
                    None if self.can_seal => return Err(wait("has an open transaction".into())),
                    None => {
                        return refuse(format!(
                            "on the primary, {}-{} is still being written; stop its producers",
                            it.name, it.index
                        ));
                    }
                };
            }
        }
        let mut reading = Reader::default().read_for(self.fanout, self.link).await;
        reading.commits.retain(|it| self.mirrors.contains_key(&it.topic));
        Ok(Sample { ends, reading })
    }

    /// What the mirrors still lack, if anything.
    async fn behind(&self, sample: &Sample) -> Option<String> {
        let own = self.fanout.site.ends(self.mirrors.values().map(|it| it.id).collect()).await;
        let lacking = sample.ends.iter().filter_map(|((name, index), &end)| {
            let key = PartitionKey { topic: self.mirrors.get(name)?.id, index: *index };
            match own.get(&key).map(|it| end - it.reached) {
                Some(0) => None,
                Some(lag @ 1..) => Some(format!("{name}-{index} is {lag} behind")),
                Some(_) => Some(format!("{name}-{index} is ahead of the primary")),
                None => Some(format!("{name}-{index} has no owner here")),
            }
        });
        Some(some_of(lacking)).filter(|it| !it.is_empty())
    }

    fn check_still(&self, first: &Sample, last: &Sample) -> Result<(), Hindrance> {
        let written = last.ends.iter().filter(|(key, end)| first.ends.get(*key) != Some(*end));
        let written = written.map(|((name, index), _)| format!("the end of {name}-{index}"));
        let earlier = |it: &&_| first.reading.commits.binary_search(*it).is_ok();
        let groups: BTreeSet<_> =
            last.reading.commits.iter().filter(|it| !earlier(it)).map(|it| &it.group).collect();
        let groups = groups.into_iter().filter(|_| first.reading.failure.is_none());
        let moving =
            some_of(written.chain(groups.map(|it| format!("the commits of group {it:?}"))));
        match &first.reading.failure {
            _ if !moving.is_empty() => {
                refuse(format!("these still move on the primary: {moving}; stop their clients"))
            }
            Some(why) => Err(Hindrance::Wait(format!("group offsets cannot be read: {why}"))),
            None => Ok(()),
        }
    }
}
