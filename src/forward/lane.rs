//! One partition in one forward, for as long as this instance owns it under one epoch.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::bookmark::{Bookmark, Missed};
use crate::config::{Backpressure, Overflow};
use crate::flow::{Posting, Queue, Subscriber};
use crate::group::Name;
use crate::partition::{Marks, Partition};
use crate::protocol::Batch;
use crate::types::{ClusterId, LeaderEpoch, Offset};

/// The largest batch. Kafka takes 1 MiB by default, and what compression gives is only estimated.
pub const MAX_BATCH: usize = 900_000;

pub struct Lane {
    pub partition: Arc<Partition>,
    pub epoch: LeaderEpoch,
    first_marks: OnceLock<Marks>,
    forward: Name,
    posting: Posting,
    pub state: Mutex<State>,
}

pub struct State {
    /// Everything before it is on the target, or is not to be sent.
    pub bookmark: Bookmark,
    /// Until this site's copy has been read, the bookmark is only the partition's start.
    pub is_loaded: bool,
    pub saved: Option<Bookmark>,
    /// Its records are on their way, so none of them counts as missed.
    pub is_busy: bool,
    /// The sender's session that has read the target's position.
    pub confirmed_in: Option<u64>,
    /// The target on which every earlier owner has been fenced.
    pub fenced_on: Option<ClusterId>,
    /// It halves with each refusal, which finds the record at fault or the size that the target takes.
    pub batch_limit: usize,
    pub last_turn: u64,
    pub trouble: Option<Trouble>,
    /// The queue rules that pick it.
    pub limits: Vec<(i64, Overflow)>,
    /// How far behind it may be beyond those, since it was resumed that far behind.
    pub grace: i64,
}

pub struct Trouble {
    pub why: String,
    /// Set if the target refuses the next record for good: the offset after that.
    pub skip_to: Option<Offset>,
    pub failures: u32,
    pub retry_at: Instant,
}

impl Trouble {
    /// An election or a new topic is over before this many failures.
    pub const LASTING: u32 = 3;
}

impl State {
    /// The record that is refused for good, or else the position.
    pub fn held_at(&self) -> Offset {
        self.trouble
            .as_ref()
            .and_then(|it| it.skip_to)
            .map_or(self.bookmark.offset, |past| past + -1)
    }
}

impl Lane {
    pub fn new(
        partition: Arc<Partition>,
        epoch: LeaderEpoch,
        forward: Name,
        posting: Posting,
    ) -> Self {
        let first_marks = partition.marks(None).map_or_else(|_| OnceLock::new(), OnceLock::from);
        let start = first_marks.get().map_or(Offset(0), |it| it.start);
        let state = State {
            bookmark: Bookmark::at(start, &partition),
            is_loaded: false,
            saved: None,
            is_busy: false,
            confirmed_in: None,
            fenced_on: None,
            batch_limit: MAX_BATCH,
            last_turn: 0,
            trouble: None,
            limits: Vec::new(),
            grace: 0,
        };
        Self { partition, epoch, first_marks, forward, posting, state: Mutex::new(state) }
    }

    pub fn marks(&self) -> Option<Marks> {
        self.partition.marks(Some(self.epoch)).ok()
    }

    /// As of the lane's making, or of when its log could first be read.
    pub fn first_marks(&self) -> Option<Marks> {
        self.marks().map(|now| *self.first_marks.get_or_init(|| now))
    }

    pub fn position(&self) -> Offset {
        self.state.lock().bookmark.offset
    }

    pub fn lag(&self) -> i64 {
        self.marks()
            .map_or(0, |marks| (marks.last_stable - self.position().max(marks.start)).max(0))
    }

    pub fn limit_of(&self, policy: Overflow) -> Option<i64> {
        self.state.lock().limits.iter().filter(|(_, it)| *it == policy).map(|(max, _)| *max).min()
    }

    pub fn set_limits(&self, limits: Vec<(i64, Overflow)>) {
        let mut state = self.state.lock();
        if state.limits != limits {
            state.limits = limits;
            self.post(&state);
        }
    }

    pub fn load(&self, bookmark: Bookmark, is_saved: bool) {
        let mut state = self.state.lock();
        (state.bookmark, state.is_loaded, state.saved) =
            (bookmark, true, is_saved.then_some(bookmark));
        self.move_to(&mut state, bookmark.offset_in(&self.partition));
        self.post(&state);
    }

    /// Says by how much it has moved.
    pub fn advance(&self, to: Offset) -> u64 {
        self.advance_in(&mut self.state.lock(), to)
    }

    fn advance_in(&self, state: &mut State, to: Offset) -> u64 {
        let by = (to - state.bookmark.offset).max(0);
        if by > 0 {
            self.move_to(state, to);
            state.trouble.take_if(|it| it.skip_to.is_some_and(|past| past <= to));
        }
        by as u64
    }

    fn move_to(&self, state: &mut State, to: Offset) {
        if to != state.bookmark.offset {
            state.bookmark = state.bookmark.moved_to(to, &self.partition);
            if !state.limits.is_empty() {
                self.post(state);
            }
        }
    }

    /// Moves past what the target refuses. Gives the offset that was, and why.
    pub fn skip(&self) -> Option<(Offset, String)> {
        let mut state = self.state.lock();
        let Trouble { why, skip_to, .. } = state.trouble.take_if(|it| it.skip_to.is_some())?;
        self.advance_in(&mut state, skip_to?);
        state.bookmark.missed.skipped += 1;
        state.batch_limit = MAX_BATCH;
        Some((skip_to? + -1, why))
    }

    /// Goes back to where the log has been cut, if that is before its position.
    pub fn follow_cut(&self) {
        let mut state = self.state.lock();
        let uncut = state.bookmark.offset_in(&self.partition);
        self.move_to(&mut state, uncut);
    }

    /// Whether [`Lane::trim`] may find something to do.
    pub fn is_overtaken(&self) -> bool {
        self.marks().is_some_and(|marks| self.position() < marks.start)
            || self.limit_of(Overflow::Drop).is_some_and(|max| self.lag() > max)
    }

    /// Moves past what retention has taken and `drop_update` drops, and back to a cut. Blocks.
    pub fn trim(&self, even_if_busy: bool) -> Missed {
        let Some(marks) = self.marks() else { return Missed::default() };
        self.follow_cut();
        let newest =
            self.limit_of(Overflow::Drop).filter(|max| self.lag() > *max).and_then(|max| {
                let whole = |batch: &Batch| ControlFlow::Break(batch.header.base_offset());
                self.partition
                    .read_committed(marks.last_stable + -max..marks.last_stable, 1, whole)
                    .ok()
            });
        let mut state = self.state.lock();
        if !state.is_loaded || state.is_busy && !even_if_busy {
            return Missed::default();
        }
        let lost = self.advance_in(&mut state, marks.start);
        let dropped = newest.map_or(0, |newest| self.advance_in(&mut state, newest));
        state.bookmark.missed.lost += lost;
        state.bookmark.missed.dropped += dropped;
        Missed { lost, dropped, skipped: 0 }
    }

    fn post(&self, state: &State) {
        let queues = state.limits.iter().filter_map(|&(max, overflow)| {
            let Overflow::Reject(pressure) = overflow else { return None };
            // Nobody is refused for good on a guess.
            let overflow =
                Overflow::Reject(if state.is_loaded { pressure } else { Backpressure::Wait });
            let (subscriber, position) =
                (Subscriber::Forward(self.forward.clone()), state.bookmark.offset);
            Some(Queue { subscriber, position, max, overflow })
        });
        self.posting.set(queues.collect());
    }
}
