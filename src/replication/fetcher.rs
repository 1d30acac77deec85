//! The follower's end of a connection: copies every partition that one other instance owns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::Replication;
use super::message::{Answer, Fetch, LONGEST_WAIT, Part, PeerError};
use crate::metadata::{Image, Revision};
use crate::net::{Channel, Outgoing, Purpose};
use crate::partition::{Partition, PartitionError, Position, Verdict};
use crate::types::{InstanceId, LeaderEpoch, PartitionKey, Seldom};

const REDIAL_DELAY: Duration = Duration::from_millis(100);

/// How soon a partition that could not be asked about, or was refused, is tried again.
const RETRY_DELAY: Duration = Duration::from_millis(50);

struct Followed {
    partition: Arc<Partition>,
    epoch: LeaderEpoch,
    in_sync: bool,
    /// The position that the owner has.
    asked: Option<Position>,
}

/// It lasts as long as its connection.
struct Fetcher {
    shared: Arc<Replication>,
    owner: InstanceId,
    changes: watch::Receiver<()>,
    surveyed: Revision,
    followed: HashMap<PartitionKey, Followed>,
    /// Those whose position goes into the next fetch.
    due: HashSet<PartitionKey>,
    /// Those that become due at `retry_at`.
    resting: HashSet<PartitionKey>,
    retry_at: Instant,
    /// When those outside the in-sync set next speak up. An admission that could not be stored is
    /// proposed again only on a report, and a quiet partition makes none.
    remind_at: Instant,
    /// Those with a chore under way, which makes them due when it ends.
    busy: HashSet<PartitionKey>,
    chores: JoinSet<PartitionKey>,
    warning: Seldom,
}

/// Runs for ever. It dials whenever the owner has something that is followed here.
pub async fn run(shared: Arc<Replication>, owner: InstanceId) {
    let (metadata, warning) = (&shared.metadata, Seldom::default());
    let address = |image: &Image| image.instances().get(&owner)?.peer.clone();
    loop {
        let mut fetcher = Fetcher::new(shared.clone(), owner);
        fetcher.survey();
        while fetcher.followed.is_empty() {
            fetcher.changes.changed().await.expect("this holds the sender");
            fetcher.survey();
        }
        let address = metadata.wait_for(address).await;
        let error =
            match Channel::dial_for(Purpose::Replication, &address, owner, &shared.credentials)
                .await
            {
                Ok(channel) => fetcher.copy_over(channel).await,
                Err(error) => error.into(),
            };
        let expected = metadata.image().serves(owner);
        if expected && warning.is_due() {
            tracing::warn!(
                "cannot copy from instance {owner} at {address}, and keeps trying: {error}"
            );
        }
        sleep(REDIAL_DELAY).await;
    }
}

impl Fetcher {
    fn new(shared: Arc<Replication>, owner: InstanceId) -> Self {
        Self {
            changes: shared.metadata.changes(),
            shared,
            owner,
            surveyed: Revision::default(),
            followed: HashMap::new(),
            due: HashSet::new(),
            resting: HashSet::new(),
            retry_at: Instant::now(),
            remind_at: Instant::now(),
            busy: HashSet::new(),
            chores: JoinSet::new(),
            warning: Seldom::default(),
        }
    }

    async fn copy_over(&mut self, mut channel: Channel) -> PeerError {
        loop {
            if let Err(error) = self.round(&mut channel).await {
                return error;
            }
        }
    }

    async fn round(&mut self, channel: &mut Channel) -> Result<(), PeerError> {
        channel.send(self.next_fetch().encode()).await?;
        let message = tokio::select! {
            biased;
            message = channel.receive() => message?,
            () = self.has_more_to_ask() => {
                channel.send(Outgoing::default()).await?;
                channel.receive().await?
            }
        };
        let (mut copied, distance) = (Vec::new(), self.shared.distance_to(self.owner));
        for (part, batches) in Answer::decode(message)? {
            self.shared.taken_bytes.count(distance, part.len);
            copied.extend(self.take(part, batches));
            tokio::task::consume_budget().await;
        }
        // A disk that takes longer costs its partitions a rest, and not the others their connection.
        let patience = Instant::now() + LONGEST_WAIT;
        for partition in copied {
            let _held_or_late = timeout_at(patience, partition.held()).await;
        }
        Ok(())
    }

    /// Finds what this instance follows of the owner's, in the topics that have changed.
    fn survey(&mut self) {
        self.changes.mark_unchanged();
        let Replication { metadata, partitions, .. } = &*self.shared;
        let (image, here) = (metadata.image(), metadata.here());
        let since = std::mem::replace(&mut self.surveyed, image.revision);
        let changed = image.topics_changed_after(since);
        for hosted in changed.filter_map(|topic| partitions.topic_by_id(topic.id)) {
            for (partition, placement) in hosted.partitions.iter().zip(&hosted.topic.partitions) {
                let (key, epoch) = (partition.key(), placement.epoch);
                let earlier = self.followed.remove(&key).filter(|it| it.epoch == epoch);
                if placement.owner == Some(self.owner) && placement.replicas.contains(&here) {
                    let asked = earlier.and_then(|it| it.asked);
                    self.due.extend(asked.is_none().then_some(key));
                    let (partition, in_sync) =
                        (partition.clone(), placement.in_sync.contains(&here));
                    self.followed.insert(key, Followed { partition, epoch, in_sync, asked });
                }
            }
        }
    }

    fn next_fetch(&mut self) -> Fetch {
        let now = Instant::now();
        if self.changes.has_changed().expect("this holds the sender") {
            self.survey();
        }
        while let Some(done) = self.chores.try_join_next() {
            self.on_chore_done(done.expect("a panic stops the process"));
        }
        if self.retry_at <= now {
            self.due.extend(self.resting.drain());
        }
        if self.remind_at <= now {
            self.remind_at = now + LONGEST_WAIT;
            self.due.extend(self.followed.iter().filter(|(_, it)| !it.in_sync).map(|(key, _)| key));
        }
        let mut positions = Vec::with_capacity(self.due.len());
        for key in std::mem::take(&mut self.due) {
            let Some(followed) = self.followed.get_mut(&key) else { continue };
            followed.asked = followed.partition.position(followed.epoch);
            match followed.asked {
                Some(position) => positions.push((key, position)),
                // The owner refuses a deleted partition, which brings it here.
                None if self.shared.partitions.by_key(key).is_none() => {
                    drop(self.followed.remove(&key))
                }
                None => self.rest(key),
            }
        }
        let Replication { metadata, config, take_rate, .. } = &*self.shared;
        let ordered =
            metadata.image().instances().get(&metadata.here()).and_then(|it| it.orders.take_rate);
        let rate = ordered.unwrap_or(config.move_rate as u64);
        Fetch { positions, move_allowance: take_rate.allowance(rate, now.into_std()) }
    }

    async fn has_more_to_ask(&mut self) {
        tokio::select! {
            _ = self.changes.changed() => self.changes.mark_changed(),
            Some(done) = self.chores.join_next() => {
                self.on_chore_done(done.expect("a panic stops the process"));
            }
            () = sleep_until(self.retry_at), if !self.resting.is_empty() => {}
        }
    }

    /// Applies one part of an answer. Gives the partition if it now has records to sync.
    fn take(&mut self, part: Part, batches: Bytes) -> Option<Arc<Partition>> {
        let Part { key, verdict, len, moved } = part;
        self.shared.take_rate.spend(if moved { len } else { 0 });
        let followed = self.followed.get_mut(&key)?;
        let (partition, asked) = (followed.partition.clone(), followed.asked?);
        followed.asked.take_if(|_| part.ends_position());
        match partition.copy(asked, verdict, &batches) {
            Ok(Some(surgery)) => self.start_chore(key, || surgery.perform()),
            Ok(None) if let Verdict::Agreed { start, .. } = verdict => {
                if start > asked.start && !self.busy.contains(&key) {
                    let partition = partition.clone();
                    self.start_chore(key, move || drop(partition.trim(start)));
                }
                if len > 0 {
                    self.due.insert(key);
                    return Some(partition);
                }
            }
            Ok(None) | Err(PartitionError::StaleEpoch) => self.rest(key),
            Err(error) => {
                if self.warning.is_due() {
                    tracing::warn!("cannot copy {partition} from instance {}: {error}", self.owner);
                }
                self.rest(key);
            }
        }
        None
    }

    fn rest(&mut self, key: PartitionKey) {
        if self.resting.is_empty() {
            self.retry_at = Instant::now() + RETRY_DELAY;
        }
        self.resting.insert(key);
    }

    fn start_chore(&mut self, key: PartitionKey, work: impl FnOnce() + Send + 'static) {
        self.busy.insert(key);
        let chore = self.shared.clone().chore(work);
        self.chores.spawn(async move {
            chore.await;
            key
        });
    }

    fn on_chore_done(&mut self, key: PartitionKey) {
        self.busy.remove(&key);
        self.due.insert(key);
    }
}
