//! Polls the primary for its topics, keeps a mirror of each selected one, and tells the fetchers
//! which partitions are theirs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::cursor::MOVE_PAUSE;
use super::fetcher::{self, Assignment};
use super::primary::{LEFT_OUT, Primary, PrimaryError, Source, Survey};
use super::report::{FanoutState, LinkReport};
use super::topic::SelectedTopic;
use super::{Fanout, plan};
use crate::types::{Address, ClusterId};

/// The most topics whose configs one poll asks for. New ones come first, then the stalest.
const DESCRIBED_PER_POLL: usize = 500;

pub struct Discovery {
    fanout: Arc<Fanout>,
    /// In the order of the config's links.
    links: Vec<Arc<LinkReport>>,
    state: FanoutState,
    /// Whether the log's last word on the primary is a failure.
    failing: bool,
    connection: Option<Primary>,
    /// The primary and its instances, as last seen.
    known: Option<(ClusterId, Vec<Address>)>,
    polls: u64,
    topics: BTreeMap<String, SelectedTopic>,
    fetchers: HashMap<Address, watch::Sender<Vec<Assignment>>>,
    tasks: JoinSet<()>,
}

impl Discovery {
    pub fn new(fanout: Arc<Fanout>) -> Self {
        let links = fanout.config.links.iter().map(|link| Arc::new(LinkReport::new(&link.name)));
        Self {
            links: links.collect(),
            fanout,
            state: FanoutState::Connecting,
            failing: false,
            connection: None,
            known: None,
            polls: 0,
            topics: BTreeMap::new(),
            fetchers: HashMap::new(),
            tasks: JoinSet::new(),
        }
    }

    pub async fn run(mut self) {
        self.take_in(self.earlier_mirrors());
        self.report();
        loop {
            let outcome = self.poll().await;
            self.note(&outcome);
            self.report();
            if outcome.is_err() {
                sleep(self.fanout.config.connection.retry_delay).await;
            } else if self.topics.values().all(|it| it.described_in.is_some() || !it.is_listed()) {
                self.wait_for_next_poll().await;
            }
        }
    }

    /// The sources of the mirrors that are here already, so that one that is gone is noticed.
    fn earlier_mirrors(&self) -> Vec<Source> {
        let image = self.fanout.metadata.image();
        let sources = image.topics().filter_map(|topic| {
            let mirror = topic.mirror.as_ref()?;
            let link = self.fanout.config.links.iter().find(|link| link.name == mirror.link)?;
            let (name, id) = (topic.name.to_string(), mirror.origin.topic);
            link.selector.selects(&name).then_some(Source { name, id, owners: Vec::new() })
        });
        sources.collect()
    }

    async fn wait_for_next_poll(&self) {
        let interval = self.fanout.config.poll_interval;
        sleep(interval.min(MOVE_PAUSE)).await;
        let rest = interval.saturating_sub(MOVE_PAUSE);
        let _early_or_on_time = timeout(rest, self.fanout.stale.notified()).await;
    }

    /// Fails, with each address's reason, only if no instance of the primary answers.
    async fn poll(&mut self) -> Result<(), String> {
        self.polls += 1;
        if let Some(primary) = self.connection.take()
            && self.poll_over(primary, None).await.is_ok()
        {
            return Ok(());
        }
        let mut failures = Vec::new();
        for (address, expected) in self.candidates() {
            let outcome = match Primary::connect(&address, &self.fanout.client).await {
                Ok(primary) => self.poll_over(primary, expected.as_ref()).await,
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
        let url = &self.fanout.config.url;
        let learnt = self.known.iter().flat_map(|(cluster, instances)| {
            let others = instances.iter().filter(|address| !url.contains(address));
            others.map(|address| (address.clone(), Some(cluster.clone())))
        });
        url.iter().map(|address| (address.clone(), None)).chain(learnt).collect()
    }

    async fn poll_over(
        &mut self,
        mut primary: Primary,
        expected: Option<&ClusterId>,
    ) -> Result<(), PrimaryError> {
        let links = &self.fanout.config.links;
        let Survey { cluster, instances, topics } =
            primary.survey(|name| links.iter().any(|link| link.selector.selects(name))).await?;
        if expected.is_some_and(|expected| *expected != cluster) {
            return Err(PrimaryError::OtherSite);
        }
        for link in links.iter().filter(|_| self.known.is_none()) {
            if !topics.iter().any(|topic| link.selector.selects(&topic.name)) {
                tracing::warn!("link {} selects none of the primary's topics so far", link.name);
            }
        }
        self.take_in(topics);
        self.describe(&mut primary, &cluster).await?;
        for topic in self.topics.values_mut() {
            topic.keep_up(&self.fanout).await;
        }
        self.assign();
        (self.connection, self.known) = (Some(primary), Some((cluster, instances)));
        Ok(())
    }

    /// A topic that the primary no longer lists is remembered for as long as its mirror is here.
    fn take_in(&mut self, sources: Vec<Source>) {
        let mut sources: HashMap<_, _> =
            sources.into_iter().map(|it| (it.name.clone(), it)).collect();
        let image = self.fanout.metadata.image();
        self.topics.retain(|name, topic| {
            topic.on_survey(sources.remove(name));
            let mirror = image.topic(name).and_then(|local| local.mirror.as_ref());
            topic.is_listed() || mirror.is_some_and(|mirror| mirror.link == topic.link.name)
        });
        drop(image);
        for (name, source) in sources {
            let links = self.fanout.config.links.iter().zip(&self.links);
            let mut selecting = links.filter(|(config, _)| config.selector.selects(&name));
            let (_, link) = selecting.next().expect("only selected topics are taken in");
            let rival = selecting.next().map(|(config, _)| config.name.clone());
            self.topics.insert(name, SelectedTopic::new(source, link.clone(), rival));
        }
    }

    async fn describe(
        &mut self,
        primary: &mut Primary,
        on: &ClusterId,
    ) -> Result<(), PrimaryError> {
        let mut due: Vec<_> = self.topics.iter_mut().filter(|(_, it)| it.is_listed()).collect();
        due.sort_by_key(|(_, topic)| topic.described_in);
        due.truncate(DESCRIBED_PER_POLL);
        if due.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = due.iter().map(|(name, _)| (*name).clone()).collect();
        let mut answers = primary.describe(&names, &plan::described_keys()).await?;
        for (name, topic) in due {
            topic.described_in = Some(self.polls);
            topic.on_described(on, answers.remove(name).unwrap_or(Err(LEFT_OUT)));
        }
        Ok(())
    }

    /// A fetcher that is left with nothing ends, as its channel closes.
    fn assign(&mut self) {
        let mut by_owner: HashMap<&Address, Vec<Assignment>> = HashMap::new();
        for (owner, assignment) in self.topics.values().flat_map(SelectedTopic::assignments) {
            by_owner.entry(owner).or_default().push(assignment);
        }
        self.fetchers.retain(|owner, _| by_owner.contains_key(owner));
        while self.tasks.try_join_next().is_some() {}
        for (owner, assignments) in by_owner {
            let fetcher = self.fetchers.entry(owner.clone()).or_insert_with(|| {
                let (sender, assigned) = watch::channel(Vec::new());
                self.tasks.spawn(fetcher::run(self.fanout.clone(), owner.clone(), assigned));
                sender
            });
            if *fetcher.borrow() != assignments {
                fetcher.send_replace(assignments);
            }
        }
    }

    /// Logs only a change, however long it lasts.
    fn note(&mut self, outcome: &Result<(), String>) {
        let name = &self.fanout.config.name;
        match outcome {
            Ok(()) if self.state != FanoutState::Live => tracing::info!("fan-out {name} is live"),
            Err(why) if !self.failing => {
                tracing::warn!("fan-out {name} cannot reach its primary, and keeps trying: {why}");
            }
            _ => {}
        }
        self.failing = outcome.is_err();
        self.state = match (outcome, self.state) {
            (Ok(()), _) => FanoutState::Live,
            (Err(_), FanoutState::Connecting) => FanoutState::Connecting,
            (Err(_), _) => FanoutState::Lost,
        };
    }

    fn report(&mut self) {
        for link in &self.links {
            let own = self.topics.values_mut().filter(|topic| Arc::ptr_eq(&topic.link, link));
            link.publish(&own.filter_map(SelectedTopic::report).collect::<Vec<_>>());
        }
        self.state.publish(&self.fanout.config.name);
    }
}
