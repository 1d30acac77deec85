//! Stories about one transactional id, `t`, on virtual time.

mod random;
mod stories;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::TxnError::*;
use super::entry::LAST_EPOCH;
use super::*;
use crate::config::TransactionsConfig;
use crate::coordinator::{Machine, Now, Stored};
use crate::metadata::Image;
use crate::protocol::Marker::{self, Abort, Commit};
use crate::types::{Author, PartitionIndex, ProducerId, Timestamp, TopicId};

const ID: &str = "t";
const TIMEOUT: Duration = Duration::from_secs(60);
const SECOND: Duration = Duration::from_secs(1);

struct Scenario {
    machine: Transactions,
    now: Now,
    log: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    loads: i64,
}

fn partition(index: i32) -> Participant {
    (
        PartitionKey { topic: TopicId(Uuid::from_u128(7)), index: PartitionIndex(index) },
        "topic".into(),
    )
}

impl Scenario {
    fn new() -> Self {
        let now = Now { instant: Instant::now(), wall: Timestamp(1_700_000_000_000) };
        let machine = Transactions::new(TransactionsConfig::default(), ProducerId(0));
        Self { machine, now, log: Vec::new(), loads: 0 }
    }

    /// With a producer whose transaction is open on partition 0.
    fn ongoing() -> (Self, Author) {
        let mut story = Self::new();
        let author = story.init(None).unwrap();
        story.add(author, 0).unwrap();
        (story, author)
    }

    fn run<T>(&mut self, operation: impl FnOnce(&mut Transactions, &mut Step) -> T) -> T {
        let image = Image::default();
        let mut step = Step::at(self.now, &image);
        let outcome = operation(&mut self.machine, &mut step);
        self.log.extend(step.records.iter().map(|record| (record.key(), record.value())));
        outcome
    }

    fn init(&mut self, was: Option<Author>) -> Result<Author, TxnError> {
        self.run(|it, step| it.init(ID, Some(TIMEOUT), was, step))
    }

    fn add(&mut self, author: Author, index: i32) -> Result<(), TxnError> {
        self.run(|it, step| it.add(ID, author, &[partition(index)], Flow::Explicit, step))
    }

    fn end(&mut self, author: Author, marker: Marker, flow: Flow) -> Result<Author, TxnError> {
        self.run(|it, step| it.end(ID, author, marker, flow, step))
    }

    /// Writes the markers that are due, and gives their decisions.
    fn deliver(&mut self) -> Vec<Decision> {
        let decisions = self.machine.take_decisions();
        decisions.iter().for_each(|it| self.run(|machine, step| machine.complete(&it.id, step)));
        decisions
    }

    fn advance(&mut self, span: Duration) {
        self.now = Now { instant: self.now.instant + span, wall: self.now.wall.plus(span) };
        if self.machine.next_deadline().is_some_and(|at| at <= self.now.instant) {
            self.run(Transactions::on_deadline);
        }
    }

    /// Takes the id to its last epoch, as 32,766 changes would.
    fn exhaust(&mut self) -> Author {
        let mut entry = self.entry().clone();
        entry.author.epoch = LAST_EPOCH;
        self.run(|it, step| it.write(ID, entry, step));
        self.entry().author
    }

    /// Another instance loads the log, which compaction has been through.
    fn fail_over(&mut self) {
        self.log = BTreeMap::from_iter(self.log.drain(..)).into_iter().collect();
        self.loads += 1;
        let mut next = Transactions::new(self.machine.settings, ProducerId(self.loads << 32));
        for (key, value) in &self.log {
            next.apply(&Record::decode(key, value.as_deref()).unwrap());
        }
        next.on_loaded(self.now);
        assert_eq!(BTreeMap::from_iter(next.list()), self.machine.list().collect());
        assert_eq!(next.next_deadline(), self.machine.next_deadline());
        let size = |it: &Transactions| (it.tally.id_bytes, it.tally.partitions);
        assert_eq!(size(&next), size(&self.machine));
        self.machine = next;
    }

    fn entry(&self) -> &Entry {
        self.machine.get(ID).unwrap()
    }
}

fn next(author: Author) -> Author {
    Author { epoch: author.epoch + 1, ..author }
}
