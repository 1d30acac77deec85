//! Fetch sessions (KIP-227): the server remembers a reader's partitions, so that requests and
//! responses name only those that changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::{FetchRequest, TopicName};
use parking_lot::Mutex;
use uuid::Uuid;

use super::gather::Outcome;
use crate::partition::Marks;
use crate::security::Principal;
use crate::types::{LeaderEpoch, Offset, PartitionIndex, TopicId};

// Past either limit, idle sessions make room. Failing that a reader gets none, and sends full requests.
const MAX_SESSIONS: usize = 10_000;
const MAX_ENTRIES: usize = 250_000;
const IDLE_LIMIT: Duration = Duration::from_secs(120);

/// No topic's name is longer, so a session need not hold more of one.
const MAX_NAME: usize = 249;

const NO_SESSION: i32 = 0;
const FIRST_EPOCH: i32 = 0;
const FINAL_EPOCH: i32 = -1;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TopicKey {
    Name(Arc<str>),
    /// From version 13 on (KIP-516).
    Id(TopicId),
}

/// What a reader wants of one partition.
#[derive(Debug)]
pub struct Entry {
    pub topic: TopicKey,
    pub index: PartitionIndex,
    pub offset: Offset,
    pub max_bytes: u64,
    pub owner_epoch: Option<LeaderEpoch>,
    pub last_fetched_epoch: Option<LeaderEpoch>,
    /// What the reader was last told.
    told: Option<Marks>,
}

/// One partition's part of a response.
pub struct News {
    pub topic: TopicKey,
    pub index: PartitionIndex,
    pub outcome: Outcome,
}

/// A session names its topics, so it is hidden from other users. None is one whom no ACL binds.
type Reader = Option<Principal>;

/// Says what is to become of a fetch's entries.
pub enum Ticket {
    Forget,
    Found { by_id: bool, reader: Reader },
    Continue(i32),
}

#[derive(Default)]
pub struct Sessions(Mutex<Table>);

#[derive(Default)]
struct Table {
    sessions: HashMap<i32, Session>,
    entries: usize,
}

struct Session {
    next_epoch: i32,
    by_id: bool,
    reader: Reader,
    used: Instant,
    /// None while a fetch has them.
    entries: Option<Vec<Entry>>,
}

impl Sessions {
    /// The partitions that a request is about, in the order to serve them.
    pub fn open(
        &self,
        request: &FetchRequest,
        version: i16,
        reader: Reader,
    ) -> Result<(Ticket, Vec<Entry>), ResponseError> {
        let is_own =
            |id: &i32| self.0.lock().sessions.get(id).is_some_and(|it| it.reader == reader);
        let id = Some(request.session_id).filter(|id| *id != NO_SESSION && is_own(id));
        let (id, by_id) = (id.unwrap_or(NO_SESSION), version >= 13);
        let (mut ticket, mut entries) = (Ticket::Continue(id), Vec::new());
        match request.session_epoch {
            FINAL_EPOCH => ticket = Ticket::Forget,
            FIRST_EPOCH => ticket = Ticket::Found { by_id, reader },
            epoch => entries = self.0.lock().check_out(id, epoch, by_id)?,
        }
        update(&mut entries, request, by_id, matches!(ticket, Ticket::Continue(_)));
        let oversized = request.topics.iter().any(|topic| topic.topic.len() > MAX_NAME);
        if oversized || entries.is_empty() && matches!(ticket, Ticket::Continue(_)) {
            ticket = Ticket::Forget;
        }
        if id != NO_SESSION && !matches!(ticket, Ticket::Continue(_)) {
            self.0.lock().remove(id);
        }
        Ok((ticket, entries))
    }

    /// The session's id, and what the reader has to be told.
    pub fn close(
        &self,
        ticket: Ticket,
        entries: Vec<Entry>,
        outcomes: Vec<Outcome>,
    ) -> (i32, Vec<News>) {
        let (mut news, mut unserved, mut served) = (Vec::new(), Vec::new(), Vec::new());
        for (mut entry, outcome) in entries.into_iter().zip(outcomes) {
            let has_records = outcome.size() > 0;
            let marks = if let Outcome::Records(marks, _) = &outcome { Some(*marks) } else { None };
            if has_records || marks.is_none() || marks != entry.told {
                news.push(News { topic: entry.topic.clone(), index: entry.index, outcome });
            }
            entry.told = marks;
            if has_records { &mut served } else { &mut unserved }.push(entry);
        }
        // Those that were served go last, so that a full response starves nobody.
        unserved.append(&mut served);
        let id = match ticket {
            Ticket::Forget => NO_SESSION,
            Ticket::Found { by_id, reader } => self.0.lock().found(by_id, reader, unserved),
            Ticket::Continue(id) => self.0.lock().check_in(id, unserved),
        };
        (id, news)
    }
}

impl Table {
    fn check_out(&mut self, id: i32, epoch: i32, by_id: bool) -> Result<Vec<Entry>, ResponseError> {
        let session = self.sessions.get_mut(&id).ok_or(ResponseError::FetchSessionIdNotFound)?;
        if session.next_epoch != epoch {
            return Err(ResponseError::InvalidFetchSessionEpoch);
        } else if session.by_id != by_id {
            return Err(ResponseError::FetchSessionTopicIdError);
        }
        let entries = session.entries.take().ok_or(ResponseError::InvalidFetchSessionEpoch)?;
        session.next_epoch = epoch.checked_add(1).unwrap_or(1);
        self.entries -= entries.len();
        Ok(entries)
    }

    /// Gives the id, or none if the session had to end.
    fn check_in(&mut self, id: i32, entries: Vec<Entry>) -> i32 {
        let Some(mut session) = self.sessions.remove(&id) else { return NO_SESSION };
        if !self.make_room(entries.len()) {
            return NO_SESSION;
        }
        self.entries += entries.len();
        (session.used, session.entries) = (Instant::now(), Some(entries));
        self.sessions.insert(id, session);
        id
    }

    fn found(&mut self, by_id: bool, reader: Reader, entries: Vec<Entry>) -> i32 {
        let mut ids = std::iter::repeat_with(|| fastrand::i32(1..));
        let id = ids.find(|id| !self.sessions.contains_key(id)).expect("the ids never end");
        self.sessions.insert(
            id,
            Session { next_epoch: 1, by_id, reader, used: Instant::now(), entries: None },
        );
        let id = self.check_in(id, entries);
        metrics::gauge!("sluicegate_fetch_sessions").set(self.sessions.len() as f64);
        id
    }

    fn make_room(&mut self, entries: usize) -> bool {
        let fits = |table: &Self| {
            table.sessions.len() < MAX_SESSIONS && table.entries + entries <= MAX_ENTRIES
        };
        if !fits(self) {
            let now = Instant::now();
            let idle = self.sessions.extract_if(|_, session| now - session.used > IDLE_LIMIT);
            self.entries -= idle.map(|(_, session)| session.entry_count()).sum::<usize>();
        }
        fits(self)
    }

    fn remove(&mut self, id: i32) {
        self.entries -= self.sessions.remove(&id).map_or(0, |session| session.entry_count());
        metrics::gauge!("sluicegate_fetch_sessions").set(self.sessions.len() as f64);
    }
}

impl Session {
    fn entry_count(&self) -> usize {
        self.entries.as_ref().map_or(0, Vec::len)
    }
}

/// Applies a request's changes. A partition that is named twice keeps its first place.
fn update(entries: &mut Vec<Entry>, request: &FetchRequest, by_id: bool, incremental: bool) {
    let key = |name: &TopicName, id: Uuid| match by_id {
        true => TopicKey::Id(TopicId(id)),
        false => TopicKey::Name(name.as_str().into()),
    };
    let mut places = HashMap::new();
    if !request.topics.is_empty() {
        places.extend(entries.iter().map(Entry::key).zip(0..));
    }
    for topic in &request.topics {
        let topic_key = key(&topic.topic, topic.topic_id);
        for asked in &topic.partitions {
            let entry = Entry::new(topic_key.clone(), asked);
            let place = *places.entry(entry.key()).or_insert(entries.len());
            match entries.get_mut(place) {
                Some(known) => *known = Entry { told: known.told, ..entry },
                None => entries.push(entry),
            }
        }
    }
    let mut forgotten = HashSet::new();
    for topic in request.forgotten_topics_data.iter().filter(|_| incremental) {
        let topic_key = key(&topic.topic, topic.topic_id);
        forgotten
            .extend(topic.partitions.iter().map(|it| (topic_key.clone(), PartitionIndex(*it))));
    }
    if !forgotten.is_empty() {
        entries.retain(|entry| !forgotten.contains(&entry.key()));
    }
}

impl Entry {
    fn new(topic: TopicKey, asked: &FetchPartition) -> Self {
        Self {
            topic,
            index: PartitionIndex(asked.partition),
            offset: Offset(asked.fetch_offset),
            max_bytes: asked.partition_max_bytes.try_into().unwrap_or(0),
            owner_epoch: LeaderEpoch::from_wire(asked.current_leader_epoch),
            last_fetched_epoch: LeaderEpoch::from_wire(asked.last_fetched_epoch),
            told: None,
        }
    }

    fn key(&self) -> (TopicKey, PartitionIndex) {
        (self.topic.clone(), self.index)
    }
}
