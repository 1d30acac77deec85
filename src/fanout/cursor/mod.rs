//! Decides where one partition of a mirror fetches from, and what to do with the answer. Pure.
//!
//! The mirror's own log is the only record of progress, so a restart needs nothing else. When the
//! primary disagrees with what the mirror holds, it stops until the next poll has found out why.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::status::Lag;
use super::trouble::Trouble;
use crate::protocol::Header;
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

/// How the primary disagrees with the mirror.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// Its owner's epoch is older than the mirror's last batch, so its word counts for nothing.
    Outdated,
    /// It ends before the mirror does. One that is a mirror itself may yet catch up.
    Shorter,
    /// It has other records in the place of the mirror's.
    Different,
}

#[derive(Debug)]
pub struct Cursor {
    /// Just made and not yet fetched, so what lies before the start was never owed.
    new: bool,
    /// Whether the mirror's last batch has been compared with the primary's since the connection
    /// broke. Epochs alone miss a restored primary that has used one again.
    vetted: bool,
    latest_epoch: Option<LeaderEpoch>,
    /// The primary's start, while it is beyond the mirror's end.
    skip_to: Option<Offset>,
    resting_until: Option<Instant>,
    moves: u32,
    trouble: Option<Trouble>,
    doubt: Option<Doubt>,
    /// How many offsets behind the mirror was at its last fetch, and when that was.
    behind: Option<(i64, Instant)>,
    /// The mirror has all that the primary had at this time.
    whole_at: Instant,
    /// An end that it has yet to reach, and when the primary had that.
    owed: Option<(Offset, Instant)>,
}

impl Cursor {
    pub fn new(just_created: bool, now: Instant) -> Self {
        Self {
            new: just_created,
            vetted: false,
            latest_epoch: None,
            skip_to: None,
            resting_until: None,
            moves: 0,
            trouble: None,
            doubt: None,
            behind: None,
            whole_at: now,
            owed: None,
        }
    }

    /// `None` while the partition rests or is stopped.
    pub fn next(&self, held: Held, now: Instant) -> Option<Position> {
        let resting = self.resting_until.is_some_and(|until| now < until);
        (!resting && self.doubt.is_none()).then(|| self.position(held))
    }

    fn position(&self, held: Held) -> Position {
        let offset = self.reached(held);
        // The epoch of records that either side has deleted proves nothing.
        if offset > held.end || held.start == held.end {
            return Position { offset, last_epoch: None };
        }
        Position { offset: offset + -i64::from(!self.vetted), last_epoch: held.last_epoch }
    }

    /// The mirror has, or has missed, all that lies before this.
    pub fn reached(&self, held: Held) -> Offset {
        self.skip_to.map_or(held.end, |start| start.max(held.end))
    }

    /// The primary's batches agree with the mirror's, or it has none to compare. An answer that
    /// merely had no room for any proves nothing.
    pub fn on_agreement(&mut self) {
        self.vetted = true;
    }

    /// A fetch succeeded, and `held` includes its batches. Returns the primary's start, if the
    /// mirror could now begin there and does not.
    pub fn on_fetched(&mut self, held: Held, primary: Extent, now: Instant) -> Option<Offset> {
        (self.new, self.moves, self.trouble) = (false, 0, None);
        self.latest_epoch = held.last_epoch.or(self.latest_epoch);
        let (reached, end) = (self.reached(held), primary.high_watermark);
        self.behind = Some((end.0.saturating_sub(reached.0).max(0), now));
        if reached >= end {
            (self.whole_at, self.owed) = (now, None);
        } else {
            let paid = self.owed.take_if(|(owed, _)| reached >= *owed);
            self.whole_at = paid.map_or(self.whole_at, |(_, since)| since);
            self.owed.get_or_insert((end, now));
        }
        // A start inside a batch must wait for that batch, which begins before it.
        let is_empty = primary.start == end && primary.start == reached;
        (primary.start > held.start && (primary.start <= held.end || is_empty))
            .then_some(primary.start)
    }

    /// The primary has no such offset, and starts at `start`. Returns the offsets that are lost.
    pub fn on_out_of_range(
        &mut self,
        held: Held,
        asked: Position,
        start: Offset,
    ) -> Option<Range<Offset>> {
        if asked != self.position(held) {
            // Another owner has served the partition since.
            return None;
        } else if start <= asked.offset {
            self.on_doubt(Doubt::Shorter);
            return None;
        }
        let missed = self.reached(held)..start;
        (self.skip_to, self.vetted) = (Some(start), true);
        (!self.new && !missed.is_empty()).then_some(missed)
    }

    /// Rests until `retry_at`, so that one partition's error does not cut the others' long polls.
    pub fn on_trouble(&mut self, trouble: &Trouble, retry_at: Instant) {
        (self.resting_until, self.vetted) = (Some(retry_at), false);
        self.trouble = Some(trouble.clone());
    }

    /// The instance that was asked is not the owner, or not yet. `trouble` counts only if it lasts.
    pub fn on_moved(&mut self, trouble: &Trouble, now: Instant) {
        self.moves = self.moves.saturating_add(1);
        self.resting_until = Some(now + MOVE_PAUSE);
        if self.moves >= MAX_MOVES {
            self.on_trouble(trouble, now + MOVE_PAUSE);
        }
    }

    pub fn on_doubt(&mut self, doubt: Doubt) {
        self.doubt = self.doubt.max(Some(doubt));
        self.trouble.take_if(|it| *it != Trouble::OutdatedOwner);
        self.trouble.get_or_insert(Trouble::AheadOfPrimary);
    }

    /// The primary may yet catch up, so it is asked again at `retry_at`.
    pub fn forgive(&mut self, why: &Trouble, retry_at: Instant) {
        self.doubt.take_if(|doubt| *doubt != Doubt::Different);
        self.on_trouble(why, retry_at);
    }

    pub fn is_vetted(&self) -> bool {
        self.vetted
    }

    pub fn latest_epoch(&self) -> Option<LeaderEpoch> {
        self.latest_epoch
    }

    pub fn doubt(&self) -> Option<Doubt> {
        self.doubt
    }

    pub fn trouble(&self) -> Option<&Trouble> {
        self.trouble.as_ref()
    }

    /// `patience` is how long a fetch may take when there is nothing to fetch.
    pub fn lag(&self, now: Instant, patience: Duration) -> Lag {
        let is_level =
            self.behind.is_some_and(|(records, at)| records == 0 && now - at <= patience);
        Lag {
            records: self.behind.map_or(0, |(records, _)| records),
            seconds: if is_level { 0.0 } else { (now - self.whole_at).as_secs_f64() },
            age_seconds: self.behind.map(|(_, at)| (now - at).as_secs_f64()),
        }
    }
}

/// Whether two logs that have these batches at one offset are of one history. Compaction keeps a
/// batch's place and epoch, and on either side may have changed the rest.
pub fn agree(own: &Header, theirs: &Header) -> bool {
    let place = |it: &Header| (it.base_offset(), it.end_offset(), it.leader_epoch());
    let is_as_written = |it: &Header| !is_thinned(it) && it.delete_horizon().is_none();
    place(own) == place(theirs) && (own == theirs || !is_as_written(own) || !is_as_written(theirs))
}

/// Whether compaction has taken records out of the batch.
pub fn is_thinned(header: &Header) -> bool {
    i64::from(header.record_count()) < header.end_offset() - header.base_offset()
}

#[cfg(test)]
mod tests;
