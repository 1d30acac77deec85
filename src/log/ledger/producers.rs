//! Idempotence: each producer's latest batches, by which a retry is known (KIP-98, KIP-360).

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ActiveProducer;
use super::history::{History, LastMarker, Step};
use crate::log::Appended;
use crate::protocol::{Batch, Header, Producer};
use crate::types::{Author, LeaderEpoch, Offset, ProducerId, Timestamp};

/// Kafka's default for `producer.id.expiration.ms`.
const IDLE_LIMIT: Duration = Duration::from_secs(24 * 60 * 60);

/// Past this many producers on one partition, the quarter that has been idle longest is forgotten.
const MAX_PRODUCERS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SequenceError {
    #[error("the producer's epoch is {found}, and it has already written with epoch {current}")]
    Fenced { found: i16, current: i16 },
    #[error("the batch's sequence number is {found}, and {expected} comes next")]
    OutOfOrder { found: i32, expected: i32 },
    #[error("the partition is not part of a transaction that is under way")]
    NotInTransaction,
    #[error("the batch is not transactional, and its producer's transaction is open")]
    InTransaction,
    #[error("the coordinator's epoch is {found}, and epoch {current} has already written a marker")]
    CoordinatorFenced { found: LeaderEpoch, current: LeaderEpoch },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Producers {
    known: HashMap<ProducerId, History>,
    /// No marker of a producer that was forgotten ends after this.
    forgotten_to: Offset,
}

/// The producers whose histories are too short for a truncation, while the log fills them up.
pub struct Recall {
    end: Offset,
    histories: HashMap<ProducerId, History>,
}

impl Recall {
    /// Nothing at or after this is wanted. None if nothing is wanted at all.
    pub fn known_from(&self) -> Option<Offset> {
        self.histories.values().filter_map(History::known_from).max()
    }

    pub fn wants_any_before(&self, limit: Offset) -> bool {
        self.histories.values().any(|history| history.lacks(self.end, limit))
    }

    /// Takes the batch before the last one that it was given.
    pub fn note(&mut self, header: &Header) {
        if let Some(producer) = header.producer()
            && let Some(history) = self.histories.get_mut(&producer.id)
            && history.lacks(self.end, header.end_offset())
        {
            history.recall(Step::of(producer, header), self.end);
        }
    }
}

impl Producers {
    /// Whether a batch may be appended. If it already was, says where.
    pub fn check(&self, header: &Header) -> Result<Option<Appended>, SequenceError> {
        // A producer that is unknown may have been forgotten, so it may start anywhere.
        let Some((producer, history)) =
            header.producer().and_then(|producer| Some((producer, self.known.get(&producer.id)?)))
        else {
            return Ok(None);
        };
        let found = producer.first_sequence;
        history.check_epoch(producer.epoch)?;
        let mut expected = 0;
        if producer.epoch == history.epoch {
            let span = header.end_offset() - header.base_offset();
            let same =
                |it: &&Step| it.first_sequence == Some(found) && it.at.end - it.at.base == span;
            if let Some(earlier) = history.batches().find(same) {
                return Ok(Some(earlier.at));
            }
            expected = history.next_sequence;
        }
        if found == expected || history.is_overtaken(producer) {
            Ok(None)
        } else {
            Err(SequenceError::OutOfOrder { found, expected })
        }
    }

    /// False where [`Self::check`] takes the batch's sequence on trust.
    pub fn can_judge(&self, producer: Producer) -> bool {
        self.known.get(&producer.id).is_some_and(|history| !history.is_overtaken(producer))
    }

    /// Gives the producer's epoch here, unless that has fenced `author`.
    pub fn check_epoch(&self, author: Author) -> Result<Option<i16>, SequenceError> {
        self.known.get(&author.id).map(|history| history.check_epoch(author.epoch)).transpose()
    }

    pub fn note(&mut self, producer: Producer, batch: &Batch, now: Timestamp) {
        let history = self.history(producer, now);
        history.seen = now;
        history.push(Step::of(producer, &batch.header));
        if batch.header.is_control() {
            let last = &mut history.last_marker;
            last.end = batch.header.end_offset();
            last.coordinator = last.coordinator.max(batch.coordinator_epoch());
        }
    }

    pub fn last_marker(&self, producer: ProducerId) -> LastMarker {
        self.known.get(&producer).map_or(self.unknown_marker(), |history| history.last_marker)
    }

    pub fn note_order(&mut self, producer: ProducerId, order: (LeaderEpoch, Offset)) {
        let history = self.known.get_mut(&producer).expect("its marker was just noted");
        history.last_marker.order = Some(order);
    }

    /// By id.
    pub fn describe(
        &self,
        open_from: impl Fn(ProducerId) -> Option<Offset>,
    ) -> Vec<ActiveProducer> {
        let describe = |(&id, history): (_, &History)| {
            let has_sequence = history.batches().next().is_some();
            Some(ActiveProducer {
                author: Author { id, epoch: history.epoch },
                last_sequence: has_sequence.then(|| (history.next_sequence - 1) & i32::MAX),
                last_time: history.last_time()?,
                coordinator: history.last_marker.coordinator,
                open_from: open_from(id),
            })
        };
        let mut all: Vec<_> = self.known.iter().filter_map(describe).collect();
        all.sort_by_key(|producer| producer.author.id);
        all
    }

    /// What a truncation at `end` has to learn from the log.
    pub fn recall(&self, end: Offset) -> Recall {
        let lacking = self.known.iter().filter(|(_, history)| history.lacks(end, end));
        Recall { end, histories: lacking.map(|(id, history)| (*id, history.clone())).collect() }
    }

    pub fn truncate(&mut self, Recall { end, histories }: Recall) {
        self.known.extend(histories);
        self.known.retain(|_, history| history.truncate(end));
        self.forgotten_to = self.forgotten_to.min(end);
    }

    /// Where a producer's last batch ends.
    pub fn end_of(&self, producer: ProducerId) -> Option<Offset> {
        Some(self.known.get(&producer)?.batches().next()?.at.end)
    }

    pub fn expect_retry(&mut self, producer: Producer, now: Timestamp) {
        let history = self.history(producer, now);
        if history.is_overtaken(producer) {
            history.next_sequence = producer.first_sequence;
        }
    }

    /// Where each producer's last batch begins.
    pub fn last_batches(&self) -> impl Iterator<Item = Offset> {
        self.known.values().filter_map(|history| Some(history.batches().next()?.at.base))
    }

    pub fn expire(&mut self, now: Timestamp, is_open: impl Fn(ProducerId) -> bool) {
        self.known.retain(|id, history| now.since(history.seen) < IDLE_LIMIT || is_open(*id));
    }

    pub fn keep_only(&mut self, is_kept: impl Fn(ProducerId) -> bool) {
        self.known.retain(|id, _| is_kept(*id));
    }

    /// Those whose transactions are open go last.
    pub fn make_room_for(&mut self, producer: ProducerId, is_open: impl Fn(ProducerId) -> bool) {
        if self.known.len() < MAX_PRODUCERS || self.known.contains_key(&producer) {
            return;
        }
        let mut by_age: Vec<_> =
            self.known.iter().map(|(&id, history)| (is_open(id), history.seen, id)).collect();
        let (idlest, ..) = by_age.select_nth_unstable(MAX_PRODUCERS / 4);
        for history in idlest.iter().filter_map(|(.., id)| self.known.remove(id)) {
            self.forgotten_to = self.forgotten_to.max(history.last_marker.end);
        }
        metrics::counter!("sluicegate_producers_evicted_total").increment(idlest.len() as u64);
    }

    fn history(&mut self, producer: Producer, now: Timestamp) -> &mut History {
        let last_marker = self.unknown_marker();
        self.known.entry(producer.id).or_insert_with(|| History::new(producer, last_marker, now))
    }

    fn unknown_marker(&self) -> LastMarker {
        LastMarker { end: self.forgotten_to, ..LastMarker::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::BatchBuilder;
    use crate::types::Codec;

    #[derive(Default)]
    struct Story {
        producers: Producers,
        end: Offset,
        now: i64,
    }

    fn producer(id: i64, epoch: i16, first_sequence: i32) -> Producer {
        Producer { id: ProducerId(id), epoch, first_sequence }
    }

    impl Story {
        /// Sends two records, and gives the offset of the first.
        fn send(&mut self, producer: Producer) -> Result<i64, SequenceError> {
            let mut builder = BatchBuilder::new(Timestamp(0)).by(producer);
            (0..2).for_each(|_| builder.push(None, None));
            let mut header = builder.finish(Codec::None).batch().header;
            if let Some(earlier) = self.producers.check(&header)? {
                return Ok(earlier.base.0);
            }
            header.stamp(self.end, LeaderEpoch(0));
            self.now += 1;
            self.producers.make_room_for(producer.id, |_| false);
            self.producers.note(producer, &Batch { header, body: &[] }, Timestamp(self.now));
            self.end = header.end_offset();
            Ok(header.base_offset().0)
        }
    }

    fn out_of_order(found: i32, expected: i32) -> Result<i64, SequenceError> {
        Err(SequenceError::OutOfOrder { found, expected })
    }

    #[test]
    fn the_last_five_batches_are_known_again() {
        let mut story = Story::default();
        for batch in 0..6 {
            assert_eq!(story.send(producer(1, 0, 100 + 2 * batch)), Ok(2 * i64::from(batch)));
        }
        assert_eq!(story.send(producer(1, 0, 102)), Ok(2));
        assert_eq!(story.send(producer(1, 0, 100)), out_of_order(100, 112));
        assert_eq!(story.send(producer(1, 0, 113)), out_of_order(113, 112));
    }

    #[test]
    fn a_new_epoch_starts_at_zero_and_fences_the_old() {
        let mut story = Story::default();
        story.send(producer(1, 3, 0)).unwrap();
        assert_eq!(story.send(producer(1, 4, 2)), out_of_order(2, 0));
        assert_eq!(story.send(producer(1, 4, 0)), Ok(2));
        let fenced = SequenceError::Fenced { found: 3, current: 4 };
        assert_eq!(story.send(producer(1, 3, 2)), Err(fenced));
    }

    #[test]
    fn sequence_numbers_wrap() {
        let mut story = Story::default();
        story.send(producer(1, 0, i32::MAX)).unwrap();
        assert_eq!(story.send(producer(1, 0, 1)), Ok(2));
    }

    #[test]
    fn a_refused_first_batch_is_not_overtaken() {
        let mut story = Story::default();
        story.producers.expect_retry(producer(1, 0, 0), Timestamp(0));
        assert_eq!(story.send(producer(1, 0, 2)), out_of_order(2, 0));
        assert_eq!(story.send(producer(1, 0, 0)), Ok(0));
    }

    #[test]
    fn a_refused_batch_does_not_shut_out_the_one_that_it_overtook() {
        let mut story = Story::default();
        for (id, first) in [(1, 2), (2, 2), (2, 0)] {
            story.producers.expect_retry(producer(id, 0, first), Timestamp(0));
        }
        assert_eq!([0, 2].map(|first| story.send(producer(1, 0, first))), [Ok(0), Ok(2)]);
        assert_eq!(story.send(producer(1, 0, 1)), out_of_order(1, 4));
        assert_eq!(story.send(producer(2, 0, 2)), out_of_order(2, 0));
    }

    #[test]
    fn too_many_producers_push_out_the_idlest() {
        let mut story = Story::default();
        for id in 0..=MAX_PRODUCERS as i64 {
            story.send(producer(id, 0, 0)).unwrap();
        }
        assert!(story.producers.known.len() <= MAX_PRODUCERS);
        assert_eq!(story.send(producer(10_000, 0, 0)), Ok(20_000));
        assert!(!story.producers.known.contains_key(&ProducerId(0)));
    }
}
