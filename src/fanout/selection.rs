//! The topics that one link selects: keeps a mirror of each, and tells the fetchers which
//! partitions are theirs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::description;
use super::fetcher::{self, Assignment};
use super::primary::{Primary, PrimaryError, Source};
use super::running::{Fanout, Link};
use super::status::LinkState;
use super::topic::SelectedTopic;
use crate::metadata::{Course, Custody, Topic};
use crate::types::{Address, ClusterId};

/// The most topics whose configs one poll asks for. New ones come first, then the stalest.
const DESCRIBED_PER_POLL: usize = 2000;

/// The most among them that are simply being followed. Configs are most of what a poll costs.
const SETTLED_PER_POLL: usize = 50;

pub struct Selection {
    fanout: Arc<Fanout>,
    link: Arc<Link>,
    polls: u64,
    /// By their names on the primary.
    topics: BTreeMap<String, SelectedTopic>,
    fetchers: HashMap<Address, watch::Sender<Vec<Assignment>>>,
    tasks: JoinSet<()>,
}

impl Selection {
    pub fn new(fanout: Arc<Fanout>, link: Arc<Link>) -> Self {
        let (topics, fetchers, tasks) = Default::default();
        Self { fanout, link, polls: 0, topics, fetchers, tasks }
    }

    pub fn before_poll(&mut self) {
        self.topics.values_mut().for_each(SelectedTopic::before_poll);
    }

    /// `listed` are the topics that any link of the fan-out selects.
    pub async fn poll(
        &mut self,
        primary: &mut Primary,
        cluster: &ClusterId,
        listed: &[Source],
    ) -> Result<(), PrimaryError> {
        let state = self.link.state(&self.fanout.site.metadata.image());
        if state == LinkState::Standby {
            return Ok(());
        }
        self.polls += 1;
        self.take_in(listed);
        if self.polls == 1 && self.topics.is_empty() {
            tracing::warn!("link {} selects none of the primary's topics so far", self.link.name());
        }
        let mut due: Vec<_> = self.topics.values_mut().filter(|it| it.needs_describing()).collect();
        due.sort_by_key(|topic| topic.described_in);
        let mut turns = 0..SETTLED_PER_POLL;
        due.retain(|topic| !topic.is_settled() || turns.next().is_some());
        due.truncate(DESCRIBED_PER_POLL);
        let asked: Vec<_> = due.iter().map(|it| (&it.source, it.lineage())).collect();
        let answers = description::ask(primary, cluster, &self.link.config.config, &asked).await?;
        let mut unsealed = Vec::new();
        for (topic, answer) in due.into_iter().zip(answers) {
            topic.on_described(self.polls, answer);
            if topic.keep_up(cluster, state == LinkState::Paused).await {
                unsealed.push(topic.source.name.as_str());
            }
        }
        let here = self.fanout.site.metadata.image().cluster_id().clone();
        self.link.note("make the old primary read-only", primary.seal(&unsealed, &here).await?);
        self.link.note("follow the site that has taken over", self.turn_if_handed_back().await);
        Ok(())
    }

    /// A topic that the primary no longer lists is remembered for as long as its mirror is here.
    fn take_in(&mut self, listed: &[Source]) {
        let (link, image) = (&self.link, self.fanout.site.metadata.image());
        let selected = listed.iter().filter(|it| link.config.selector.selects(&it.name));
        let mut sources: HashMap<_, _> = selected.map(|it| (it.name.as_str(), Some(it))).collect();
        let mirrors = link.mirrors(&image);
        for name in mirrors.iter().filter_map(|topic| link.source_name(&topic.name)) {
            sources.entry(name).or_default();
        }
        self.topics.retain(|name, _| sources.contains_key(name.as_str()));
        let names: HashSet<_> = listed.iter().map(|it| it.name.as_str()).collect();
        let rivals = self.fanout.links.iter();
        let rivals: Vec<_> =
            rivals.filter(|it| !Arc::ptr_eq(it, link) && it.takes_new_topics(&image)).collect();
        for (name, source) in sources {
            let new = || SelectedTopic::new(self.fanout.clone(), link.clone(), name);
            let topic = self.topics.entry(name.to_owned()).or_insert_with(new);
            let would_write = |it: &&&Arc<Link>| {
                it.source_name(&topic.name).is_some_and(|theirs| names.contains(theirs))
            };
            let rival = rivals.iter().find(would_write).map(|it| it.name().to_owned());
            topic.on_survey(source, rival);
        }
    }

    /// Once all that it promoted has gone back to the other site, the link follows that again. One that
    /// promoted nothing goes with the rest of its fan-out.
    async fn turn_if_handed_back(&self) -> Result<(), String> {
        let (metadata, link) = (&self.fanout.site.metadata, &self.link);
        let is_due = {
            let image = metadata.image();
            let is_ours =
                |it: &Arc<Topic>| it.custody == Custody::Writable && link.has_promoted(it, &image);
            let has_come_back = |it: &Arc<Topic>| {
                let promotions = it.lineage.iter().flat_map(|it| &it.promotions);
                self.fanout.links.iter().any(|link| link.mirror(it).is_some())
                    && promotions.map(|it| &it.site).any(|it| it == image.cluster_id())
            };
            image.link_orders(link.name()).course == Course::Promoted
                && image.topics().any(has_come_back)
                && !image.topics().any(is_ours)
        };
        if is_due {
            let turned = metadata.order_link(link.name(), |it| it.course = Course::Reversed).await;
            turned.map_err(|error| error.to_string())?;
            tracing::info!("link {} follows its primary again", link.name());
        }
        Ok(())
    }

    pub fn has_undescribed(&self) -> bool {
        self.topics.values().any(|it| it.needs_describing() && it.described_in.is_none())
    }

    /// Whether the site that was polled is one to stay with, if there is a choice: it takes the
    /// records of its topics or mirrors them, and has some that are mirrored here.
    pub fn suits(&self) -> bool {
        let suited: Vec<_> = self.topics.values().filter_map(SelectedTopic::suits).collect();
        !self.topics.values().any(SelectedTopic::has_moved_on)
            && (suited.is_empty() || suited.contains(&true))
    }

    /// Takes in what has changed here or there, without asking the primary.
    pub fn review(&mut self) {
        let posted = self.topics.values_mut().map(|it| (it.name.clone(), it.review())).collect();
        *self.link.posted.lock() = posted;

        let mut by_owner: HashMap<&Address, Vec<Assignment>> = HashMap::new();
        for (owner, assignment) in self.topics.values().flat_map(SelectedTopic::assignments) {
            by_owner.entry(owner).or_default().push(assignment);
        }
        // A fetcher that is left with nothing ends, as its channel closes.
        self.fetchers.retain(|owner, _| by_owner.contains_key(owner));
        while self.tasks.try_join_next().is_some() {}
        for (owner, assignments) in by_owner {
            let fetcher = self.fetchers.entry(owner.clone()).or_insert_with(|| {
                let (sender, assigned) = watch::channel(Vec::new());
                let (fanout, link) = (self.fanout.clone(), self.link.clone());
                self.tasks.spawn(fetcher::run(fanout, link, owner.clone(), assigned));
                sender
            });
            if *fetcher.borrow() != assignments {
                fetcher.send_replace(assignments);
            }
        }
    }
}
