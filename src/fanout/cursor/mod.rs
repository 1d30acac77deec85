//! Decides where one partition of a mirror fetches from, and what to do with the answer.
//!
//! The mirror's own log is the only record of progress, so a restart needs nothing else. A mirror
//! never truncates: when the primary disagrees with what it holds, it stops.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::trouble::Trouble;
use crate::types::{LeaderEpoch, Offset};

/// The pause after the primary says that a partition is elsewhere. That is routine, and short.
pub const MOVE_PAUSE: Duration = Duration::from_millis(250);
/// How many such answers in a row are no longer routine.
const MAX_MOVES: u32 = 20;

/// What the mirror holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Held {
    pub start: Offset,
    pub end: Offset,
    pub last_epoch: Option<LeaderEpoch>,
}

/// What to ask the primary for. It checks the epoch against its own history (KIP-595).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub offset: Offset,
    pub last_epoch: Option<LeaderEpoch>,
}

/// The primary's side of a partition, as of one fetch.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub start: Offset,
    pub high_watermark: Offset,
}

#[derive(Debug, Default)]
pub struct Cursor {
    /// Just made and not yet fetched, so what lies before the start was never owed.
    new: bool,
    /// The primary's start, while it is beyond the mirror's end.
    skip_to: Option<Offset>,
    resting_until: Option<Instant>,
    moves: u32,
    trouble: Option<Trouble>,
    lag: i64,
}

impl Cursor {
    pub fn new(just_created: bool) -> Self {
        Self { new: just_created, ..Self::default() }
    }

    /// `None` while the partition rests or is stopped.
    pub fn next(&self, held: Held, now: Instant) -> Option<Position> {
        let resting = self.resting_until.is_some_and(|until| now < until);
        (!resting && !self.has_diverged()).then(|| self.position(held))
    }

    fn position(&self, held: Held) -> Position {
        match self.skip_to {
            Some(offset) if offset > held.end => Position { offset, last_epoch: None },
            // The epoch of records that both sides have deleted proves nothing.
            _ if held.start == held.end => Position { offset: held.end, last_epoch: None },
            _ => Position { offset: held.end, last_epoch: held.last_epoch },
        }
    }

    /// A fetch succeeded, and `held` includes its batches. Returns where the mirror now starts, if
    /// that has moved.
    pub fn on_fetched(&mut self, held: Held, primary: Extent) -> Option<Offset> {
        self.new = false;
        self.moves = 0;
        self.trouble.take_if(|trouble| !matches!(trouble, Trouble::Truncated { .. }));
        let offset = self.position(held).offset;
        self.lag = primary.high_watermark.0.saturating_sub(offset.0).max(0);
        // A start inside a batch must wait for that batch, which begins before it.
        let is_empty = primary.start == primary.high_watermark && primary.start == offset;
        (primary.start > held.start && (primary.start <= held.end || is_empty))
            .then_some(primary.start)
    }

    /// The primary has no such offset, and starts at `start`. Returns the offsets that are lost.
    pub fn on_out_of_range(
        &mut self,
        held: Held,
        asked: Position,
        start: Offset,
    ) -> Result<Option<Range<Offset>>, Trouble> {
        if asked != self.position(held) {
            // Another owner has served the partition since.
            return Ok(None);
        }
        let wanted = asked.offset;
        if start <= wanted {
            return Err(Trouble::Truncated { mirror_end: held.end });
        }
        self.skip_to = Some(start);
        Ok((!self.new).then_some(wanted..start))
    }

    /// Rests until `retry_at`, so that one partition's error does not cut the others' long polls.
    pub fn on_trouble(&mut self, trouble: &Trouble, retry_at: Instant) {
        self.resting_until = Some(retry_at);
        if !self.has_diverged() {
            self.trouble = Some(trouble.clone());
        }
    }

    /// The instance that was asked is not the owner, or not yet. `trouble` counts only if it lasts.
    pub fn on_moved(&mut self, trouble: &Trouble, now: Instant) {
        self.moves = self.moves.saturating_add(1);
        self.resting_until = Some(now + MOVE_PAUSE);
        if self.moves >= MAX_MOVES {
            self.on_trouble(trouble, now + MOVE_PAUSE);
        }
    }

    pub fn has_diverged(&self) -> bool {
        matches!(self.trouble, Some(Trouble::Truncated { .. }))
    }

    pub fn trouble(&self) -> Option<&Trouble> {
        self.trouble.as_ref()
    }

    /// How many offsets behind the mirror was at its last fetch.
    pub fn lag(&self) -> i64 {
        self.lag
    }
}

#[cfg(test)]
mod tests;
