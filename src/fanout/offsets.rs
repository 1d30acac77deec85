//! Brings groups' committed offsets from the primary.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Fanouts;
use super::primary::{Commit, Primary, PrimaryError};
use super::running::{Fanout, Link};
use crate::coordinator::CoordinatorError;
use crate::group::{Copied, CopyOutcome};
use crate::metadata::Topic;
use crate::site::{Desk, Question};
use crate::types::{Address, PartitionKey, Timestamp, TopicId};

pub const CHORE: &str = "copy group offsets";

/// Asks each instance of the primary about the groups that it coordinates.
#[derive(Default)]
pub struct Reader(HashMap<Address, Primary>);

pub struct Reading {
    pub at: Timestamp,
    /// In order of group.
    pub commits: Vec<Commit>,
    /// Those that have any.
    pub groups: BTreeSet<String>,
    /// Why some may be missing.
    pub failure: Option<String>,
}

impl Link {
    pub fn follows_group(&self, group: &str) -> bool {
        self.config.groups.as_ref().is_some_and(|groups| groups.matches(group))
    }
}

impl Reading {
    pub fn empty() -> Self {
        Self { at: Timestamp::now(), commits: Vec::new(), groups: BTreeSet::new(), failure: None }
    }

    /// A deposed coordinator still answers, and nothing says which of two is the true one.
    fn drop_contested(&mut self) {
        let is_same_place = |a: &Commit, b: &Commit| {
            (&a.group, &a.topic, a.partition) == (&b.group, &b.topic, b.partition)
        };
        let rivals = self.commits.chunk_by(is_same_place).filter(|it| it.first() != it.last());
        let contested: BTreeSet<_> = rivals.map(|it| it[0].group.clone()).collect();
        self.commits.retain(|it| !contested.contains(&it.group));
        self.commits.dedup();
        if let Some(group) = contested.first() {
            self.failure = Some(format!("two instances answer for the group {group:?}"));
        }
    }
}

impl Reader {
    pub async fn read(&mut self, fanout: &Fanout, wanted: impl Fn(&str) -> bool) -> Reading {
        let mut reading = Reading::empty();
        let instances = fanout.sighting.lock().clone().map_or(Vec::new(), |it| it.instances);
        let mut connections = std::mem::take(&mut self.0);
        for address in instances {
            let refused = |group: &str, error| {
                reading.failure = Some(format!("for the group {group:?} it answers {error:?}"));
            };
            let asked = async {
                let mut primary = match connections.remove(&address) {
                    Some(primary) => primary,
                    None => fanout.connect(&address).await?,
                };
                Ok::<_, PrimaryError>((primary.commits(&wanted, refused).await?, primary))
            };
            match asked.await {
                Ok((commits, primary)) => {
                    reading.commits.extend(commits);
                    self.0.insert(address, primary);
                }
                Err(error) => reading.failure = Some(format!("{:?}: {error}", address.to_string())),
            }
        }
        reading.commits.sort();
        reading.groups = reading.commits.iter().map(|it| it.group.clone()).collect();
        reading.drop_contested();
        reading
    }

    pub async fn read_for(&mut self, fanout: &Fanout, link: &Link) -> Reading {
        match link.config.groups {
            Some(_) => self.read(fanout, |group| link.follows_group(group)).await,
            None => Reading::empty(),
        }
    }
}

/// Stores what `reading` has for `mirrors`, which are by their names on the primary. No offset is
/// stored beyond its mirror's end. It does what it can before it fails.
pub async fn copy(
    site: &Arc<Fanouts>,
    link: &Link,
    mirrors: &BTreeMap<String, Arc<Topic>>,
    reading: &Reading,
    dry_run: bool,
) -> Result<BTreeMap<String, CopyOutcome>, String> {
    let commits = reading.commits.iter().filter(|it| link.follows_group(&it.group));
    let commits: Vec<_> = commits.filter_map(|it| Some((it, mirrors.get(&it.topic)?))).collect();
    let ends = site.ends(commits.iter().map(|(_, topic)| topic.id).collect()).await;
    let (mut failure, mut groups) = (reading.failure.clone(), BTreeMap::<_, Vec<_>>::new());
    for (commit, topic) in commits {
        let partition = PartitionKey { topic: topic.id, index: commit.partition };
        let Some(end) = ends.get(&partition).map(|it| it.committed) else {
            failure = Some(format!("{}-{} has no owner here", topic.name, commit.partition));
            continue;
        };
        let (offset, metadata) = (commit.offset.min(end), commit.metadata.clone());
        let leader_epoch = commit.leader_epoch.filter(|_| commit.offset <= end);
        let copied = Copied { partition, offset, leader_epoch, metadata };
        groups.entry(commit.group.clone()).or_default().push(copied);
    }
    let outcomes = store(site, groups, reading.at, dry_run).await?;
    match outcomes.iter().find(|(_, outcome)| **outcome == CopyOutcome::NoRoom) {
        Some((group, _)) => Err(format!("the group {group:?} is past a limit here")),
        None => failure.map_or(Ok(outcomes), Err),
    }
}

async fn store(
    site: &Fanouts,
    groups: BTreeMap<String, Vec<Copied>>,
    read_at: Timestamp,
    dry_run: bool,
) -> Result<BTreeMap<String, CopyOutcome>, String> {
    let mut by_owner = BTreeMap::<_, Vec<_>>::new();
    for (group, copies) in groups {
        by_owner.entry(site.groups.owner_of(&group)).or_default().push((group, copies));
    }
    let (mut outcomes, mut unserved) = (BTreeMap::new(), None);
    for (owner, groups) in by_owner {
        let names: Vec<_> = groups.iter().map(|(group, _)| group.clone()).collect();
        let answer = async { site.ask(owner?, CopyOffsets { groups, read_at, dry_run }).await };
        let mut answers = answer.await.unwrap_or_default().into_iter();
        for name in names {
            match answers.next() {
                Some(Ok(outcome)) => drop(outcomes.insert(name, outcome)),
                _ => unserved = Some(name),
            }
        }
    }
    unserved
        .map_or(Ok(outcomes), |group| Err(format!("the group {group:?} has no coordinator here")))
}

/// For groups that the instance coordinates.
#[derive(Serialize, Deserialize)]
pub struct CopyOffsets {
    groups: Vec<(String, Vec<Copied>)>,
    read_at: Timestamp,
    dry_run: bool,
}

impl Question<Fanouts> for CopyOffsets {
    type Answer = Vec<Result<CopyOutcome, CoordinatorError>>;

    async fn answer(self, site: &Fanouts) -> Self::Answer {
        let Self { groups, read_at, dry_run } = self;
        let copied = site.groups.run_each(
            &groups,
            |(id, _)| id,
            |(id, copies), groups, step| groups.copy_offsets(id, copies, read_at, dry_run, step),
        );
        copied.await
    }
}

/// Which of an instance's groups have an offset on any of these topics.
#[derive(Clone, Serialize, Deserialize)]
pub struct Readers(pub BTreeSet<TopicId>);

impl Question<Fanouts> for Readers {
    type Answer = Vec<String>;

    async fn answer(self, site: &Fanouts) -> Self::Answer {
        let readers = site.groups.glance_at_all(|groups, _| groups.readers_of(&self.0));
        readers.into_iter().flatten().map(|id| id.to_string()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{Offset, PartitionIndex};

    #[test]
    fn a_group_whose_coordinators_disagree_is_left_for_the_next_reading() {
        let commit = |group: &str, partition, offset| Commit {
            group: group.into(),
            topic: "t".into(),
            partition: PartitionIndex(partition),
            offset: Offset(offset),
            leader_epoch: None,
            metadata: String::new(),
        };
        let contested = [commit("a", 0, 50), commit("a", 0, 100), commit("a", 1, 7)];
        let agreed = [commit("b", 0, 3), commit("b", 0, 3)];
        let commits = [&contested[..], &agreed].concat();
        let mut reading = Reading { commits, ..Reading::empty() };
        reading.drop_contested();
        assert_eq!(reading.commits, [commit("b", 0, 3)]);
        assert_eq!(reading.failure.unwrap(), r#"two instances answer for the group "a""#);
    }
}
