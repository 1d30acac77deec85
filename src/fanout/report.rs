//! Works out the status: this instance's part, and the site's from all of those.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::Fanouts;
use super::failover::SET_ASIDE;
use super::running::{Fanout, Link, Posted};
use super::status::*;
use super::trouble::Trouble;
use crate::metadata::{Custody, Phase, Topic};
use crate::site::{Desk, Question};

#[derive(Clone, Serialize, Deserialize)]
pub struct Report;

impl Question<Fanouts> for Report {
    type Answer = Vec<FanoutStatus>;

    async fn answer(self, site: &Fanouts) -> Self::Answer {
        site.running().iter().map(|fanout| fanout.report()).collect()
    }
}

impl Fanouts {
    pub async fn status(self: &Arc<Self>) -> Status {
        let (mut fanouts, mut silent) = (Report.answer(self).await, Vec::new());
        for (id, report) in self.ask_others(Report).await {
            silent.extend(report.is_none().then_some(id));
            for theirs in report.into_iter().flatten() {
                if let Some(own) = fanouts.iter_mut().find(|it| it.name == theirs.name) {
                    own.merge(theirs);
                }
            }
        }
        let image = self.metadata.image();
        let aside = image.topics_from(SET_ASIDE).take_while(|it| it.name.starts_with(SET_ASIDE));
        Status { fanouts, set_aside: aside.map(|it| it.name.to_string()).collect(), silent }
    }
}

impl Fanout {
    pub fn state(&self) -> FanoutState {
        let stands_by = self.is_standing_by(&self.site.metadata.image());
        if stands_by { FanoutState::Standby } else { self.contact.lock().state() }
    }

    pub fn report(&self) -> FanoutStatus {
        let (now, mut unreachable) = (Instant::now(), BTreeSet::new());
        let state = self.state();
        let links = self.links.iter().map(|it| self.report_link(it, state, now, &mut unreachable));
        let links = links.collect();
        // That the primary itself is away says nothing about what it advertises.
        unreachable.retain(|at| self.config.url.iter().all(|it| it.to_string() != *at));
        let (notices_waiting, notices_dropped) = self.notices.counts();
        FanoutStatus {
            name: self.config.name.clone(),
            url: self.config.url.iter().map(ToString::to_string).collect(),
            state,
            primary: self.sighting.lock().as_ref().map(|it| it.cluster.clone()),
            last_error: self.contact.lock().last_error.clone(),
            unreachable,
            notices_waiting,
            notices_dropped,
            links,
        }
    }

    fn report_link(
        &self,
        link: &Link,
        contact: FanoutState,
        now: Instant,
        unreachable: &mut BTreeSet<String>,
    ) -> LinkStatus {
        let mut posted = link.posted.lock().clone();
        let (state, own) = {
            let image = self.site.metadata.image();
            let is_own =
                |it: &&Arc<Topic>| link.mirror(it).is_some() || link.has_promoted(it, &image);
            (link.state(&image), image.topics().filter(is_own).cloned().collect::<Vec<_>>())
        };
        let mut topics = BTreeMap::new();
        for topic in own {
            let posted = posted.remove(&*topic.name).unwrap_or_default();
            let (mut troubles, mut lag) = (Vec::from_iter(posted.trouble.clone()), Lag::default());
            for (trouble, behind) in posted.feeds.iter().map(|feed| feed.status(now)) {
                if let Some(Trouble::Unreachable { address, .. }) = &trouble {
                    unreachable.insert(address.to_string());
                }
                troubles.extend(trouble.filter(|_| state != LinkState::Paused));
                lag = lag.plus(behind);
            }
            // Last, so that it is the one shown of its rank.
            troubles.extend(standing_trouble(link, &topic, &posted, state, contact));
            let trouble = troubles.into_iter().max_by_key(Trouble::state);
            let gaps = topic.mirror().map_or(Vec::new(), |it| it.gaps.clone());
            let (state, reason) = judge(&topic, trouble, state);
            let warnings = posted.warnings.into_iter().collect();
            topics
                .insert(topic.name.to_string(), TopicStatus { state, reason, warnings, lag, gaps });
        }
        for (name, trouble) in posted.into_iter().filter_map(|(name, it)| Some((name, it.trouble?)))
        {
            let (state, reason) = (trouble.state(), Some(trouble.to_string()));
            let (warnings, lag, gaps) = Default::default();
            topics.insert(name, TopicStatus { state, reason, warnings, lag, gaps });
        }
        let errors = link.errors.lock();
        LinkStatus {
            name: link.name().to_owned(),
            state,
            last_error: errors.iter().next().map(|(chore, why)| format!("cannot {chore}: {why}")),
            bytes_per_second: link.meters.rate.per_second(),
            lag: topics.values().fold(Lag::default(), |sum, it| sum.plus(it.lag)),
            topics,
        }
    }
}

/// What is wrong with a mirror whatever its feeds say.
fn standing_trouble(
    link: &Link,
    topic: &Topic,
    posted: &Posted,
    state: LinkState,
    contact: FanoutState,
) -> Option<Trouble> {
    match topic.mirror()?.diverged.first() {
        Some(&index) => Some(Trouble::Diverged(index)),
        None if link.source_name(&topic.name).is_none() => Some(Trouble::Unselected),
        None if state == LinkState::Paused => None,
        None if contact != FanoutState::Live => Some(Trouble::NoPrimary),
        None => (!posted.is_followed && posted.trouble.is_none()).then_some(Trouble::NotYet),
    }
}

fn judge(topic: &Topic, trouble: Option<Trouble>, link: LinkState) -> (TopicState, Option<String>) {
    match (topic.phase(), trouble) {
        (Some(Phase::Closing { .. }), _) => (TopicState::Promoting, None),
        (Some(Phase::Rewinding(_)), _) => (TopicState::Rewinding, None),
        (_, Some(trouble)) => (trouble.state(), Some(trouble.to_string())),
        (Some(_), None) if link == LinkState::Paused => (TopicState::Paused, None),
        (Some(_), None) => (TopicState::Mirroring, None),
        (None, None) => {
            let Custody::Sealed(by) = &topic.custody else { return (TopicState::Promoted, None) };
            (TopicState::Promoted, Some(format!("it is read-only: the site {:?} takes over", by.0)))
        }
    }
}
