//! `link promote`. One order does as much as can be done in a few seconds, and is repeated until
//! it is done. Everything that it has done is stored, so anyone may repeat it at any time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::drain::{Drain, Hindrance};
use super::steward::begin_closing;
use crate::fanout::Fanouts;
use crate::fanout::offsets::Readers;
use crate::fanout::orders::{OrderError, Scope, some_of};
use crate::fanout::running::{Fanout, Link};
use crate::fanout::status::{Lag, LinkState, TopicState};
use crate::metadata::{Course, Phase, Topic};
use crate::site::Desk;
use crate::types::{Offset, PartitionIndex, PartitionKey, ProducerId, TopicId};

/// How long one order waits for the owners.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(20);

const PASSWORDS: &str =
    "passwords do not follow a link: clients that log in need their users on this site too";

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PromoteOrder {
    /// A link or a fan-out.
    pub name: String,
    /// A filter of names here. None is the whole link.
    pub topics: Option<String>,
    pub force: bool,
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Promoted {
    pub done: bool,
    /// What keeps it from being done.
    pub waiting_for: Option<String>,
    /// As they stood before the order, those that are promoted already among them.
    pub topics: Vec<Outlook>,
    /// Those with an offset here on any of the topics.
    pub groups: BTreeSet<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Outlook {
    pub name: String,
    pub state: TopicState,
    pub lag: Lag,
    /// A forced promotion aborts them, though the primary may have committed them.
    pub open_transactions: Vec<OpenTransaction>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OpenTransaction {
    pub partition: PartitionIndex,
    pub producer: ProducerId,
    pub from: Offset,
}

struct Promotion<'a> {
    site: &'a Arc<Fanouts>,
    fanout: &'a Fanout,
    links: Vec<Arc<Link>>,
    scope: Scope,
}

impl Fanouts {
    pub async fn promote(self: &Arc<Self>, order: PromoteOrder) -> Result<Promoted, OrderError> {
        self.metadata.catch_up().await?;
        let (fanout, mut links) = self.named(&order.name)?;
        links.retain(|link| link.state(&self.metadata.image()) != LinkState::Standby);
        if links.is_empty() {
            let why = format!(
                "{} is standing by, and mirrors nothing; `link reverse` starts it",
                order.name
            );
            return Err(OrderError::Refused(why));
        }
        let scope = Scope::new(order.topics.as_deref())?;
        let promotion = Promotion { site: self, fanout: &fanout, links, scope };
        let mut promoted = promotion.outlook().await;
        if promoted.topics.is_empty() && !promotion.scope.is_whole() {
            return Err(OrderError::Refused(format!(
                "{} has no mirror that --topic selects",
                order.name
            )));
        }
        if !order.dry_run {
            match promotion.advance(order.force).await {
                Ok(()) => promoted.done = true,
                Err(Hindrance::Wait(why)) => promoted.waiting_for = Some(why),
                Err(Hindrance::Error(error @ OrderError::NoPrimary(_))) => {
                    let why = format!("{error}; if it is lost, promote with --force");
                    return Err(OrderError::Refused(why));
                }
                Err(Hindrance::Error(error)) => return Err(error),
            }
        }
        Ok(promoted)
    }
}

impl Promotion<'_> {
    fn mirrors(&self, link: &Link) -> Vec<Arc<Topic>> {
        let mut mirrors = link.mirrors(&self.site.metadata.image());
        mirrors.retain(|topic| self.scope.has(&topic.name));
        mirrors
    }

    /// The mirrors, and the topics that have been promoted.
    fn topics(&self) -> Vec<Arc<Topic>> {
        let image = self.site.metadata.image();
        let is_own = |topic: &Topic, link: &Link| {
            link.mirror(topic).is_some() || link.has_promoted(topic, &image)
        };
        let own = image.topics().filter(|topic| self.links.iter().any(|link| is_own(topic, link)));
        own.filter(|topic| self.scope.has(&topic.name)).cloned().collect()
    }

    async fn outlook(&self) -> Promoted {
        let (topics, status) = (self.topics(), self.site.status().await);
        let ids: BTreeSet<_> = topics.iter().map(|it| it.id).collect();
        let ends = self.site.ends(ids.clone()).await;
        let groups = self.site.ask_all(Readers(ids)).await.into_iter().flatten().collect();
        let links = status.fanouts.iter().flat_map(|it| &it.links);
        let links: Vec<_> =
            links.filter(|it| self.links.iter().any(|own| own.name() == it.name)).collect();
        let outlook = |topic: &Arc<Topic>| {
            let status = links.iter().find_map(|link| link.topics.get(&*topic.name))?;
            let key = |index| PartitionKey { topic: topic.id, index: PartitionIndex(index) };
            let open = ends
                .range(key(0)..=key(i32::MAX))
                .filter(|_| topic.mirror().is_some())
                .flat_map(|(key, end)| {
                    end.open.iter().map(|&(producer, from)| OpenTransaction {
                        partition: key.index,
                        producer,
                        from,
                    })
                });
            let (name, open_transactions) = (topic.name.to_string(), open.collect());
            Some(Outlook { name, state: status.state, lag: status.lag, open_transactions })
        };
        let mut warnings = vec![PASSWORDS.to_owned()];
        for link in &links {
            warnings
                .extend(link.last_error.as_ref().map(|why| format!("link {}: {why}", link.name)));
            let troubled = link
                .topics
                .iter()
                .filter(|(name, it)| it.state > TopicState::Stalled && self.scope.has(name));
            warnings.extend(
                troubled
                    .filter_map(|(name, it)| Some(format!("{name:?}: {}", it.reason.as_ref()?))),
            );
        }
        let topics = topics.iter().filter_map(outlook).collect();
        Promoted { done: false, waiting_for: None, topics, groups, warnings }
    }

    async fn advance(&self, force: bool) -> Result<(), Hindrance> {
        let mut copying = Vec::new();
        for link in &self.links {
            let mirrors = self.mirrors(link);
            if let Some(topic) =
                mirrors.iter().find(|it| matches!(it.phase(), Some(Phase::Rewinding(_))))
            {
                return Err(Hindrance::Wait(format!("{:?} is being rewound", topic.name)));
            }
            copying.push(
                mirrors
                    .into_iter()
                    .filter(|it| it.phase() == Some(&Phase::Copying))
                    .collect::<Vec<_>>(),
            );
        }
        let drained = if force { BTreeSet::new() } else { self.drain(&copying).await? };
        for topic in copying.iter().flatten() {
            begin_closing(self.site, topic, drained.contains(&topic.id)).await?;
        }
        let give_up_at = Instant::now() + PATIENCE;
        while let Some(why) = self.unfinished().await {
            if Instant::now() > give_up_at {
                return Err(Hindrance::Wait(why));
            }
            sleep(PAUSE).await;
        }
        for link in self.links.iter().filter(|_| self.scope.is_whole()) {
            self.site
                .metadata
                .order_link(link.name(), |it| (it.course, it.paused) = (Course::Promoted, false))
                .await?;
        }
        // A topic may have been mirrored until that very moment.
        self.unfinished().await.map_or(Ok(()), |why| Err(Hindrance::Wait(why)))
    }

    /// Seals nothing unless every link can be drained, and everything before it waits for any: a
    /// transaction may span links.
    async fn drain(&self, copying: &[Vec<Arc<Topic>>]) -> Result<BTreeSet<TopicId>, Hindrance> {
        let mut drains = Vec::new();
        for (link, mirrors) in self.links.iter().zip(copying) {
            let state = link.state(&self.site.metadata.image());
            if mirrors.is_empty() && (state == LinkState::Promoted || !self.scope.is_whole()) {
                continue;
            } else if state == LinkState::Paused {
                let why =
                    format!("link {} is paused; resume it, or promote with --force", link.name());
                return Err(OrderError::Refused(why).into());
            }
            drains.push(Drain::prepare(self.fanout, link, &self.scope, mirrors).await?);
        }
        for drain in &mut drains {
            drain.seal().await?;
        }
        let finished =
            futures_util::future::try_join_all(drains.into_iter().map(Drain::finish)).await?;
        Ok(finished.into_iter().flatten().collect())
    }

    /// The topics that are not writable yet, or whose inherited transactions are not aborted.
    async fn unfinished(&self) -> Option<String> {
        let topics = self.topics();
        let ends = self.site.ends(topics.iter().map(|it| it.id).collect()).await;
        let is_done = |topic: &Topic| {
            let latest = topic.lineage.as_ref().and_then(|it| it.latest());
            let cuts = latest.into_iter().flat_map(|it| it.cuts.iter().zip(0..));
            topic.mirror().is_none()
                && cuts.into_iter().all(|(cut, index)| {
                    let end =
                        ends.get(&PartitionKey { topic: topic.id, index: PartitionIndex(index) });
                    end.is_some_and(|end| end.open.iter().all(|(_, from)| *from >= cut.0))
                })
        };
        let left =
            some_of(topics.iter().filter(|it| !is_done(it)).map(|it| format!("{:?}", it.name)));
        (!left.is_empty()).then(|| format!("the owners of {left} have yet to finish"))
    }
}
