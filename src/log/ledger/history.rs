//! One producer's latest batches: enough to know a retry, and to undo an uncommitted tail.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::SequenceError;
use crate::log::Appended;
use crate::protocol::{Header, Producer, sequence_after};
use crate::types::{LeaderEpoch, Offset, Timestamp};

/// A producer has at most this many requests in flight, so it retries no older batch.
const IN_FLIGHT: usize = 5;

/// No more than those in flight are uncommitted, so cutting them leaves as many again.
const STEPS_KEPT: usize = 2 * IN_FLIGHT;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    pub epoch: i16,
    pub next_sequence: i32,
    pub seen: Timestamp,
    pub last_marker: LastMarker,
    /// Where the first step lay, though it may have been pushed out since.
    first: Offset,
    /// Oldest first.
    steps: VecDeque<Step>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LastMarker {
    /// None of the producer's markers ends after this.
    pub end: Offset,
    /// The latest epoch that wrote one. A truncation leaves it, since the earlier ones are over.
    pub coordinator: Option<LeaderEpoch>,
    /// The latest order that this process has carried out: its coordinator and its serial.
    #[serde(skip)]
    pub order: Option<(LeaderEpoch, Offset)>,
}

impl LastMarker {
    pub fn truncate(&mut self, end: Offset) {
        if self.end > end {
            (self.end, self.order) = (end, None);
        }
    }
}

/// A batch of records, or a marker that began an epoch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Step {
    epoch: i16,
    /// A marker has none.
    pub first_sequence: Option<i32>,
    pub at: Appended,
}

impl Step {
    pub fn of(producer: Producer, header: &Header) -> Self {
        let first_sequence =
            Some(producer.first_sequence).filter(|first| *first >= 0 && !header.is_control());
        Self { epoch: producer.epoch, first_sequence, at: Appended::of(header) }
    }

    fn next_sequence(&self) -> Option<i32> {
        Some(sequence_after(self.first_sequence?, (self.at.end - self.at.base) as i32))
    }
}

impl History {
    pub fn new(producer: Producer, last_marker: LastMarker, now: Timestamp) -> Self {
        let (epoch, next_sequence) = (producer.epoch, producer.first_sequence.max(0));
        let (first, steps) = (Offset(0), VecDeque::new());
        Self { epoch, next_sequence, seen: now, last_marker, first, steps }
    }

    /// Gives its epoch, unless that has fenced `found`.
    pub fn check_epoch(&self, found: i16) -> Result<i16, SequenceError> {
        let current = self.epoch;
        if found < current { Err(SequenceError::Fenced { found, current }) } else { Ok(current) }
    }

    /// Whether `producer`'s batch lies before the one that it is held to, with nothing stored yet.
    /// The refused batch had then overtaken this one.
    pub fn is_overtaken(&self, producer: Producer) -> bool {
        self.steps.is_empty()
            && producer.epoch == self.epoch
            && (0..self.next_sequence).contains(&producer.first_sequence)
    }

    /// The time on its latest step. None if it has only been refused.
    pub fn last_time(&self) -> Option<Timestamp> {
        self.steps.back().map(|step| step.at.max_timestamp)
    }

    /// The batches that may be retried, latest first.
    pub fn batches(&self) -> impl Iterator<Item = &Step> {
        let current = self.steps.iter().rev().take_while(|step| step.epoch == self.epoch);
        current.filter(|step| step.first_sequence.is_some()).take(IN_FLIGHT)
    }

    pub fn push(&mut self, step: Step) {
        if step.epoch != self.epoch {
            (self.epoch, self.next_sequence) = (step.epoch, 0);
        }
        self.next_sequence = step.next_sequence().unwrap_or(self.next_sequence);
        match self.steps.back() {
            None => self.first = step.at.base,
            Some(last) if last.epoch == step.epoch && step.first_sequence.is_none() => return,
            Some(_) => {}
        }
        if self.steps.len() == STEPS_KEPT {
            self.steps.pop_front();
        }
        self.steps.push_back(step);
    }

    /// Where the oldest step that is remembered begins.
    pub fn known_from(&self) -> Option<Offset> {
        self.steps.front().map(|step| step.at.base)
    }

    /// Whether a truncation at `end` needs steps that are not remembered, and lie before `limit`.
    pub fn lacks(&self, end: Offset, limit: Offset) -> bool {
        let (kept, forgot) = (self.kept(end), self.known_from() > Some(self.first));
        let left = self.steps.range(..kept);
        let enough = left.clone().any(|step| step.epoch != self.steps[kept - 1].epoch)
            || left.filter(|step| step.first_sequence.is_some()).count() >= IN_FLIGHT;
        kept < self.steps.len() && forgot && self.first < end.min(limit) && !enough
    }

    /// Takes back in the step before the oldest, for a truncation at `end`.
    pub fn recall(&mut self, step: Step, end: Offset) {
        let Some(oldest) = self.steps.front().copied() else { return };
        if !(self.first..oldest.at.base).contains(&step.at.base) {
            return;
        }
        if step.at.end > end {
            // Of those that are cut only the first batch matters.
            if step.first_sequence.is_some() {
                self.steps = VecDeque::from([step]);
            }
            return;
        }
        if oldest.at.end <= end && oldest.epoch == step.epoch && oldest.first_sequence.is_none() {
            // That marker turns out not to have begun its epoch.
            self.steps.pop_front();
        }
        self.steps.push_front(step);
    }

    /// Undoes the steps that end after `end`. Says no if that leaves nothing to know.
    pub fn truncate(&mut self, end: Offset) -> bool {
        self.last_marker.truncate(end);
        let kept = self.kept(end);
        let Some(cut) = self.steps.get(kept).copied() else { return true };
        self.steps.truncate(kept);
        self.steps.drain(..kept.saturating_sub(STEPS_KEPT));
        let Some(last) = self.steps.back() else { return false };
        // Compaction may have dropped what lay between the two.
        let resent = cut.first_sequence.filter(|_| cut.epoch == last.epoch);
        self.next_sequence = resent.or(last.next_sequence()).unwrap_or(0);
        self.epoch = last.epoch;
        true
    }

    fn kept(&self, end: Offset) -> usize {
        self.steps.partition_point(|step| step.at.end <= end)
    }
}
