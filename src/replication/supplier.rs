//! The owner's end of a connection: answers one follower's fetches.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Replication;
use super::message::{Answer, Fetch, LONGEST_WAIT, PeerError};
use crate::log::{Payload, Wanted};
use crate::net::{Channel, Outgoing, Peer};
use crate::partition::{Asker, News, Partition, Position, Verdict};
use crate::types::{Offset, PartitionKey, blocking};

/// The most that one answer carries in each lane, but for one batch.
const LANE_BYTES: u64 = 4 << 20;

/// The most for one partition while others in its lane are waiting.
const TURN_BYTES: u64 = 1 << 20;

/// How long records that no commit waits for are gathered: each partition may be a read from disk.
const SLOW_LANE_TIME: Duration = Duration::from_millis(20);

/// Past this, even small runs of records are sent from their files.
const MAX_COPIED: u64 = 256 << 10;

/// How long an answer with no records waits for some to share the trip with.
const LINGER: Duration = Duration::from_millis(5);

/// Each lane has room of its own, so that copying old records does not hold up commits.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lane {
    Awaited,
    CatchingUp,
    Moving,
}

struct Entry {
    partition: Arc<Partition>,
    at: Position,
    verdict: Verdict,
    /// The end of what there is to send.
    end: Offset,
    queued: bool,
}

struct Supplier {
    shared: Arc<Replication>,
    peer: Peer,
    entries: HashMap<PartitionKey, Entry>,
    news: Arc<News>,
    /// The partitions that have records to send, by [`Lane`].
    lanes: [VecDeque<PartitionKey>; 3],
    /// Verdicts to send without records.
    notices: HashMap<PartitionKey, Verdict>,
}

pub async fn run(shared: Arc<Replication>, peer: Peer, mut channel: Channel) {
    let mut supplier = Supplier {
        shared,
        peer,
        entries: HashMap::new(),
        news: Arc::default(),
        lanes: Default::default(),
        notices: HashMap::new(),
    };
    loop {
        match supplier.round(&mut channel).await {
            Ok(()) => {}
            // The follower reports a lost connection, and dials again.
            Err(PeerError::Channel(_)) => return,
            Err(error) => {
                return tracing::warn!(
                    "closing the connection of instance {}: {error}",
                    supplier.peer.id
                );
            }
        }
    }
}

impl Supplier {
    async fn round(&mut self, channel: &mut Channel) -> Result<(), PeerError> {
        let message = channel.receive().await?;
        // A call to hurry can cross its answer.
        if message.is_empty() {
            return Ok(());
        }
        let Fetch { positions, move_allowance } = Fetch::decode(&message)?;
        drop(message);
        let (asker, send_rate) = self.terms();
        positions.into_iter().for_each(|(key, at)| self.take_position(asker, key, at));
        let (mut deadline, mut hurried) = (Instant::now() + LONGEST_WAIT, false);
        let allowance = self.shared.send_rate.allowance(send_rate, Instant::now().into_std());
        let room = [LANE_BYTES, LANE_BYTES, LANE_BYTES.min(allowance).min(move_allowance)];
        loop {
            self.news.take().into_iter().for_each(|key| self.look(asker, key));
            if hurried
                || self.lanes.iter().zip(room).any(|(lane, room)| room > 0 && !lane.is_empty())
            {
                break;
            } else if !self.notices.is_empty() {
                deadline = deadline.min(Instant::now() + LINGER);
            }
            tokio::select! {
                biased;
                () = self.news.wait() => hurried = deadline <= Instant::now(),
                call = channel.receive() => hurried = call.map(|_| true)?,
                () = sleep_until(deadline) => hurried = true,
            }
        }
        Ok(channel.send(self.answer(room).await).await?)
    }

    /// Who is asking, and at what rate this instance sends to replicas that are being added.
    fn terms(&self) -> (Asker, u64) {
        let Replication { metadata, config, .. } = &*self.shared;
        let (image, Peer { id, incarnation }) = (metadata.image(), self.peer);
        let admissible = !image.out_of_touch && image.serves_as(id, incarnation);
        let ordered = image.instances().get(&metadata.here()).and_then(|it| it.orders.send_rate);
        let asker = Asker { id, incarnation, admissible };
        (asker, ordered.unwrap_or(config.move_rate as u64))
    }

    fn take_position(&mut self, asker: Asker, key: PartitionKey, at: Position) {
        let Some(partition) = self.shared.partitions.by_key(key) else {
            self.entries.remove(&key);
            self.notices.insert(key, Verdict::Refused);
            return;
        };
        let queued = self.entries.get(&key).is_some_and(|entry| entry.queued);
        let entry = Entry { partition, at, verdict: Verdict::Refused, end: at.end, queued };
        self.entries.insert(key, entry);
        self.look(asker, key);
    }

    fn look(&mut self, asker: Asker, key: PartitionKey) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let offer = entry.partition.offer(asker, entry.at, &self.news);
        (entry.verdict, entry.end) = (offer.verdict, offer.end);
        if offer.proposed {
            self.shared.proposed.notify_one();
        }
        if offer.verdict.is_news_to(entry.at) {
            self.notices.insert(key, offer.verdict);
        }
        if !matches!(offer.verdict, Verdict::Agreed { .. }) {
            self.entries.remove(&key);
            return;
        }
        if offer.end > entry.at.end && !std::mem::replace(&mut entry.queued, true) {
            let lane = match offer.awaited {
                true => Lane::Awaited,
                false if entry.partition.is_adding(asker.id) => Lane::Moving,
                false => Lane::CatchingUp,
            };
            self.lanes[lane as usize].push_back(key);
        }
    }

    async fn answer(&mut self, room: [u64; 3]) -> Outgoing {
        let (mut answer, mut total) = (Answer::default(), 0);
        for lane in [Lane::Awaited, Lane::CatchingUp, Lane::Moving] {
            let (room, mut used) = (room[lane as usize], 0);
            let patience = if lane == Lane::Awaited { LONGEST_WAIT } else { SLOW_LANE_TIME };
            let until = Instant::now() + patience;
            while used < room && total < 3 * LANE_BYTES && Instant::now() < until {
                let Some(key) = self.lanes[lane as usize].pop_front() else { break };
                let alone = self.lanes[lane as usize].is_empty();
                let share = if alone { room - used } else { TURN_BYTES.min(room - used) };
                let Some((verdict, payload)) = self.read(key, share, total < MAX_COPIED).await
                else {
                    continue;
                };
                (used, total) = (used + payload.size(), total + payload.size());
                self.entries.remove(&key);
                self.notices.remove(&key);
                answer.push(key, verdict, payload, lane == Lane::Moving);
            }
            if lane == Lane::Moving {
                self.shared.send_rate.spend(used);
            }
        }
        self.shared.sent_bytes.count(self.shared.distance_to(self.peer.id), total);
        for (key, verdict) in self.notices.drain() {
            if let (Some(Entry { at, .. }), Verdict::Agreed { high_watermark, .. }) =
                (self.entries.get_mut(&key), verdict)
            {
                at.high_watermark = high_watermark;
            }
            answer.push(key, verdict, Payload::default(), false);
        }
        answer.encode()
    }

    /// At least one batch, unless there is none.
    async fn read(
        &mut self,
        key: PartitionKey,
        max_bytes: u64,
        may_copy: bool,
    ) -> Option<(Verdict, Payload)> {
        let entry = self.entries.get_mut(&key)?;
        entry.queued = false;
        let (from, to, epoch) = (entry.at.end, entry.end, entry.at.epoch);
        let wanted =
            Wanted { from, to, max_bytes, at_least_one: true, list_aborted: false, may_copy };
        let mut read = entry.partition.read_for_follower(epoch, wanted, false);
        if let Ok(None) = read {
            let partition = entry.partition.clone();
            read = blocking(move || partition.read_for_follower(epoch, wanted, true)).await;
        }
        match read {
            Ok(slice) => Some((entry.verdict, slice?.payload)).filter(|(_, it)| it.size() > 0),
            // Asking again gets the verdict that says why.
            Err(_) => Some((Verdict::Refused, Payload::default())),
        }
    }
}
