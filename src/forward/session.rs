//! One session with the target: makes sure of the lanes' topics and positions there.
//!
//! Exactly once rests on an order of steps. A session first takes this instance's transactional id,
//! and only then makes sure of what the instance owns. The new owner of a partition first fences
//! the other instances' ids, and only then reads its position. So an earlier owner either has been
//! fenced, or knows that it is the owner no more.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::future::join_all;
use kafka_protocol::ResponseError;

use super::Forwards;
use super::bookmark::Bookmark;
use super::lane::Lane;
use super::pace::Budget;
use super::pack::Terms;
use super::round::Route;
use super::running::Forward;
use super::target::{Fate, Place, Refusal, Slot, Target, TargetError, Transactor};
use crate::config::Delivery;
use crate::net::ClientSettings;
use crate::types::{Address, LeaderEpoch, Offset, blocking};

/// One epoch of this instance's transactional id, on one target.
pub struct Session {
    number: u64,
    pub forward: Arc<Forward>,
    pub target: Target,
    /// None under `at_least_once`.
    pub transactor: Option<Transactor>,
    pub terms: Arc<Terms>,
    pub sequences: HashMap<Slot, i32>,
    pub budget: Budget,
    pub rounds: u64,
}

impl Session {
    pub async fn open(
        site: &Forwards,
        forward: Arc<Forward>,
        settings: &ClientSettings,
        budget: Budget,
    ) -> Result<Self, TargetError> {
        let (config, metadata) = (&forward.config, &site.metadata);
        let mut target = Target::connect(&config.target, settings).await?;
        let here = metadata.image().cluster_id().clone();
        if target.cluster == here {
            return Err(TargetError::ThisSite);
        }
        let mut transactor = None;
        if config.delivery == Delivery::ExactlyOnce {
            transactor = Some(target.take_id(forward.ids.transactional(metadata.here())).await?);
            metadata.catch_up().await?;
        }
        let terms = Terms {
            here,
            target: target.cluster.clone(),
            include_mirrors: config.include_mirrors,
            max_hops: config.max_hops,
        };
        let (number, sequences) = (fastrand::u64(..), HashMap::new());
        Ok(Self {
            number,
            forward,
            target,
            transactor,
            terms: Arc::new(terms),
            sequences,
            budget,
            rounds: 0,
        })
    }

    /// Gives the way to the target for each lane that can take it now.
    pub async fn prepare(
        &mut self,
        site: &Forwards,
        due: Vec<Arc<Lane>>,
    ) -> Result<Vec<Route>, TargetError> {
        let forward = self.forward.clone();
        let named = Vec::from_iter(due.into_iter().map(|lane| (forward.target_topic(&lane), lane)));
        let unknown =
            named.iter().map(|(topic, _)| topic).filter(|it| self.target.topic(it).is_none());
        let unknown = Vec::from_iter(BTreeSet::from_iter(unknown.cloned()));
        if !unknown.is_empty() {
            self.target.survey(&unknown).await?;
        }
        let (mut routes, mut lacking) = (Vec::new(), Vec::new());
        for (topic, lane) in named {
            let found = self
                .target
                .topic(&topic)
                .expect("it was surveyed")
                .as_ref()
                .map_err(|error| *error);
            let route = found.and_then(|owners| {
                let index = lane.partition.index();
                let (count, used) = (owners.len() as i32, lane.state.lock().bookmark.slot);
                let is_alike = owners.len() == lane.partition.topic().partitions.len();
                let number = used
                    .filter(|it| !is_alike && (0..count).contains(it))
                    .unwrap_or(index.0 % count);
                let owner =
                    owners[number as usize].clone().ok_or(ResponseError::LeaderNotAvailable)?;
                let [own, spare] = self.places(&lane);
                let place = if number == index.0 { own } else { spare };
                Ok(Route { lane: lane.clone(), slot: (topic.clone(), number), owner, place })
            });
            match route {
                Ok(route) => routes.push(route),
                Err(error) => lacking.push((topic, lane, error)),
            }
        }
        self.provide_for(lacking).await?;
        self.dial(&mut routes).await;
        if self.transactor.is_some() {
            self.confirm(site, &mut routes).await?;
        }
        Ok(routes)
    }

    /// Where a lane's position may lie on the target. Which one is written depends on how many
    /// partitions the topic has there, and that can change.
    fn places(&self, lane: &Lane) -> [Place; 2] {
        let (ids, topic, index) =
            (&self.forward.ids, self.forward.target_topic(lane), lane.partition.index());
        [(ids.group(), (topic.clone(), index.0)), (ids.spare_group(index), (topic, 0))]
    }

    /// A topic is created only for a record. Otherwise two sites with prefixes would make each
    /// other's topics for ever.
    async fn provide_for(
        &mut self,
        lacking: Vec<(String, Arc<Lane>, ResponseError)>,
    ) -> Result<(), TargetError> {
        let mut created = HashMap::new();
        for (topic, lane, error) in lacking {
            let Some(first) = self.next_record(&lane).await else { continue };
            let outcome = match created.get(&topic) {
                _ if error != ResponseError::UnknownTopicOrPartition => {
                    Err(Refusal::new("Metadata", error))
                }
                Some(outcome) => Result::clone(outcome),
                None => {
                    let outcome = self.target.create(&topic, &lane.partition.topic()).await?;
                    if outcome.is_ok() {
                        tracing::info!(
                            "forward {} has created {topic} on its target",
                            self.forward.config.name
                        );
                    }
                    created.entry(topic.clone()).or_insert(outcome).clone()
                }
            };
            self.target.forget(&topic);
            if let Err(refusal) = outcome {
                self.forward.rest(
                    &lane,
                    refusal.to_string(),
                    (refusal.fate() == Fate::Never).then_some(first + 1),
                );
            }
        }
        Ok(())
    }

    /// One owner that cannot be reached holds up no other's partitions.
    async fn dial(&mut self, routes: &mut Vec<Route>) {
        let owners = Vec::from_iter(BTreeSet::from_iter(routes.iter().map(|it| it.owner.clone())));
        let dialled = join_all(owners.iter().map(|owner| self.target.dial(owner))).await;
        let failures: HashMap<&Address, _> =
            owners.iter().zip(dialled).filter_map(|(at, it)| Some((at, it.err()?))).collect();
        for route in routes.extract_if(.., |it| failures.contains_key(&it.owner)) {
            self.target.forget(&route.slot.0);
            self.forward.rest(&route.lane, failures[&route.owner].to_string(), None);
        }
    }

    /// Brings each lane up to the target's position, once in a session. Those that fail are left out.
    async fn confirm(
        &mut self,
        site: &Forwards,
        routes: &mut Vec<Route>,
    ) -> Result<(), TargetError> {
        let number = Some(self.number);
        let doubted = Vec::from_iter(
            routes
                .iter()
                .map(|it| it.lane.clone())
                .filter(|it| it.state.lock().confirmed_in != number),
        );
        if doubted.is_empty() {
            return Ok(());
        }
        self.fence_earlier_owners(site, &doubted).await?;
        let places = BTreeSet::from_iter(doubted.iter().flat_map(|lane| self.places(lane)));
        let stored = self.target.positions(&Vec::from_iter(places)).await?;
        for lane in doubted {
            let texts = self.places(&lane).map(|place| stored[&place].clone());
            let own = lane.clone();
            let caught_up =
                blocking(move || texts.into_iter().map(|it| catch_up(&own, it)).collect());
            match caught_up.await {
                Ok::<Vec<_>, _>(strange) => {
                    if let Some(sent) = strange.into_iter().flatten().max() {
                        self.warn_of_loss(site, &lane, sent).await;
                    }
                    lane.state.lock().confirmed_in = number;
                }
                Err(why) => self.forward.rest(&lane, why, None),
            }
        }
        routes.retain(|it| it.lane.state.lock().confirmed_in == number);
        Ok(())
    }

    async fn warn_of_loss(&self, site: &Forwards, lane: &Lane, sent: Offset) {
        // An owner that has been deposed, and does not know it yet, meets its successor's position.
        let is_deposed = site.metadata.catch_up().await.is_ok() && lane.marks().is_none();
        if !is_deposed && self.forward.warnings.is_one_of_few() {
            tracing::warn!(
                "forward {}: {} has lost records that were sent, up to offset {sent}; it goes on \
                 from {}, and may send some twice",
                self.forward.config.name,
                lane.partition,
                lane.position()
            );
        }
    }

    async fn fence_earlier_owners(
        &mut self,
        site: &Forwards,
        lanes: &[Arc<Lane>],
    ) -> Result<(), TargetError> {
        let cluster = Some(self.target.cluster.clone());
        if lanes.iter().all(|it| it.epoch == LeaderEpoch(0) || it.state.lock().fenced_on == cluster)
        {
            return Ok(());
        }
        // It does for every partition that this instance has come to own so far.
        let owned = self.forward.lanes();
        let instances = Vec::from_iter(site.metadata.image().instances().keys().copied());
        for other in instances.into_iter().filter(|id| *id != site.metadata.here()) {
            self.target.take_id(self.forward.ids.transactional(other)).await?;
        }
        owned.iter().for_each(|lane| lane.state.lock().fenced_on.clone_from(&cluster));
        Ok(())
    }
}

/// Moves a lane on to a position that the target has stored, if that is about its records. Gives a
/// later one that is not. Blocks.
fn catch_up(lane: &Lane, stored: Result<String, Refusal>) -> Result<Option<Offset>, String> {
    let (partition, text) = (&lane.partition, stored.map_err(|it| it.to_string())?);
    let bookmark = Bookmark::read(&text, partition.key().topic).map_err(|it| it.to_string())?;
    lane.follow_cut();
    let Some(bookmark) = bookmark.filter(|it| it.offset > lane.position()) else { return Ok(None) };
    if !bookmark.is_about(partition).map_err(|it| it.to_string())? {
        return Ok(Some(bookmark.offset));
    }
    lane.advance(bookmark.offset);
    Ok(None)
}
