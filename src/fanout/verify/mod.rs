//! `link verify`: compares a link's mirrors with the primary, and changes nothing.
//!
//! The first order compares topics, groups and ACLs. Each then compares batches for a few seconds,
//! and says where the next is to go on.

pub(super) mod batches;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::batches::Comparer;
use super::inspect::{Inspection, inspect};
use super::offsets::{self, Reader};
use super::orders::{OrderError, Scope};
use super::plan::Step;
use super::primary::{Primary, Source};
use super::running::{Fanout, Link};
use super::status::LinkState;
use super::trouble::Trouble;
use super::{Fanouts, acls};
use crate::group::CopyOutcome;
use crate::metadata::Topic;
use crate::types::{Offset, PartitionIndex};

/// How long one order compares batches.
const TURN: Duration = Duration::from_secs(3);

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VerifyOrder {
    /// A link or a fan-out.
    pub name: String,
    /// A filter of names here.
    pub topics: Option<String>,
    /// The last answer's `next`.
    pub from: Option<Place>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Place {
    pub topic: String,
    pub partition: PartitionIndex,
    pub offset: Offset,
}

/// What one order has found.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Verified {
    pub topics: usize,
    pub partitions: usize,
    pub groups: usize,
    /// Those that both sides have, with one checksum.
    pub batches: u64,
    pub bytes: u64,
    /// The batches that compaction has changed or removed on one side.
    pub compacted: u64,
    /// What will not come right by itself.
    pub differences: Vec<String>,
    /// What has yet to be copied.
    pub behind: Vec<String>,
    /// None once everything has been compared.
    pub next: Option<Place>,
    /// Those from `next` on.
    pub partitions_left: usize,
}

/// Each mirror that is its source's, by its name here.
type Pairs = BTreeMap<String, (Arc<Topic>, Source)>;

impl Verified {
    /// Takes in the next order's.
    pub fn add(&mut self, more: Self) {
        self.batches += more.batches;
        self.bytes += more.bytes;
        self.compacted += more.compacted;
        self.differences.extend(more.differences);
        self.behind.extend(more.behind);
        (self.next, self.partitions_left) = (more.next, more.partitions_left);
    }
}

impl Fanouts {
    pub async fn verify(self: &Arc<Self>, order: VerifyOrder) -> Result<Verified, OrderError> {
        self.metadata.catch_up().await?;
        let (fanout, links) = self.named(&order.name)?;
        let scope = Scope::new(order.topics.as_deref())?;
        let (mut found, mut pairs) = (Verified::default(), Pairs::new());
        for link in &links {
            if link.state(&self.metadata.image()) == LinkState::Standby {
                continue;
            }
            let mut inspection = inspect(&fanout, link).await?;
            let own = pair(&fanout, link, &scope, &inspection, &mut found);
            if order.from.is_none() {
                compare_groups(&fanout, link, &mut inspection.primary, &own, &mut found).await;
            }
            pairs.extend(own);
        }
        if order.from.is_some() {
            found = Verified::default();
        } else if pairs.is_empty() && found.differences.is_empty() && found.behind.is_empty() {
            return Err(OrderError::Refused(format!("{} has no mirror to compare", order.name)));
        }
        let mut comparer = Comparer::new(&fanout, &mut found, Instant::now() + TURN);
        let first = order.from.as_ref().map_or(String::new(), |it| it.topic.clone());
        for (topic, source) in pairs.range(first..).map(|(_, pair)| pair) {
            let from = order.from.as_ref().filter(|it| *it.topic == *topic.name);
            if let Some(next) = comparer.compare(topic, source, from).await? {
                let rest = pairs.range(next.topic.clone()..).map(|(_, it)| it.0.partitions.len());
                found.partitions_left =
                    rest.sum::<usize>().saturating_sub(next.partition.0 as usize);
                found.next = Some(next);
                break;
            }
        }
        Ok(found)
    }
}

/// Compares the topics themselves.
fn pair(
    fanout: &Fanout,
    link: &Link,
    scope: &Scope,
    inspection: &Inspection,
    found: &mut Verified,
) -> Pairs {
    let (image, mut pairs) = (fanout.site.metadata.image(), Pairs::new());
    let mut unmet: BTreeSet<_> = link.mirrors(&image).iter().map(|it| it.name.clone()).collect();
    for (source, description) in &inspection.topics {
        let name = link.local_name(&source.name);
        unmet.remove(name.as_str());
        let local = image.topic(&name);
        let step = match description {
            _ if !scope.has(&name) => continue,
            Ok(theirs) => link.planner(&image).step(theirs, local.map(|it| &**it)),
            Err(error) => Err(Trouble::Refused { request: "DescribeConfigs", error: *error }),
        };
        match (step, local.zip(description.as_ref().ok())) {
            (Err(trouble), _) => found.differences.push(format!("{name}: {trouble}")),
            (Ok(Step::Create | Step::Rewind), _) => {
                found.behind.push(format!("{name} is not a mirror of the primary's yet"));
            }
            (Ok(Step::Follow), Some((topic, theirs))) => {
                let (own, count) = (topic.partitions.len(), source.owners.len());
                if own != count {
                    let list = if own < count { &mut found.behind } else { &mut found.differences };
                    list.push(format!("{name} has {own} partitions, and the primary's {count}"));
                }
                let stale =
                    theirs.configs.iter().filter(|it| topic.overrides.get(it.0) != Some(it.1));
                found.behind.extend(stale.map(|(key, _)| format!("{name} has another {key}")));
                pairs.insert(name, (topic.clone(), source.clone()));
            }
            _ => {}
        }
    }
    let gone = unmet.into_iter().filter(|name| scope.has(name));
    found.differences.extend(gone.map(|name| format!("{name}: {}", Trouble::Gone)));
    found.topics += pairs.len();
    found.partitions += pairs.values().map(|(topic, _)| topic.partitions.len()).sum::<usize>();
    pairs
}

async fn compare_groups(
    fanout: &Fanout,
    link: &Link,
    primary: &mut Primary,
    pairs: &Pairs,
    found: &mut Verified,
) {
    let mirrors = pairs.values().map(|(topic, source)| (source.name.clone(), topic.clone()));
    let reading = Reader::default().read_for(fanout, link).await;
    match offsets::copy(&fanout.site, link, &mirrors.collect(), &reading, true).await {
        Ok(outcomes) => {
            found.groups += outcomes.values().filter(|it| **it != CopyOutcome::Own).count();
            let stale = outcomes.iter().filter(|(_, it)| **it == CopyOutcome::Differed);
            found.behind.extend(stale.map(|(id, _)| format!("group {id:?} has other offsets")));
        }
        Err(why) => found.differences.push(format!("groups cannot be compared: {why}")),
    }
    match acls::changes(fanout, link, primary, &reading).await.map(|it| it.len()) {
        Ok(0) => {}
        Ok(count) => found.behind.push(format!("{count} of the ACLs have changed")),
        Err(why) => found.differences.push(format!("ACLs cannot be compared: {why}")),
    }
}
