//! All that is stored about one transactional id.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Name;
use crate::protocol::Marker;
use crate::types::{Author, PartitionKey, ProducerId, Timestamp};

/// The last epoch that a producer is given. The one after it is kept for the markers that fence it.
pub const LAST_EPOCH: i16 = i16::MAX - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The producer has yet to begin a transaction.
    Empty,
    Ongoing,
    /// The outcome is decided, and its markers are being written.
    Ending(Marker),
    Ended(Marker),
}

impl Phase {
    /// In the order of the numbers that Kafka stores them by.
    pub const ALL: [Self; 6] = [
        Self::Empty,
        Self::Ongoing,
        Self::Ending(Marker::Commit),
        Self::Ending(Marker::Abort),
        Self::Ended(Marker::Commit),
        Self::Ended(Marker::Abort),
    ];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub author: Author,
    /// What the same producer was before, by which a retry of that change is known. None if the
    /// change fenced another producer.
    pub previous: Option<Author>,
    /// Takes over once the markers are written, if they use up the epochs.
    pub next_id: Option<ProducerId>,
    pub timeout: Duration,
    pub phase: Phase,
    /// Whether the latest change came by KIP-890's second version.
    pub bumps: bool,
    /// With each one's topic name. The id keeps a marker from going to a later topic of that name.
    pub partitions: BTreeMap<PartitionKey, Name>,
    /// When the latest transaction began.
    pub started_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Entry {
    /// Who may begin the next transaction.
    pub fn successor(&self) -> Author {
        self.next_id.map_or(self.author, |id| Author { id, epoch: 0 })
    }

    /// The numbers of its partitions, by topic name.
    pub fn by_topic(&self) -> BTreeMap<&Name, Vec<i32>> {
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for (key, name) in &self.partitions {
            topics.entry(name).or_default().push(key.index.0);
        }
        topics
    }
}
