//! One replica's part in replication, as owner or as follower. Pure.
//!
//! A follower states its [`Position`]; the owner compares epochs and gives a [`Verdict`]. A
//! position is stated only once it is held, so stating it is the acknowledgement. A log is cut only
//! where the epochs part (KIP-101, KIP-279), never at the high watermark, which may lag.

use serde::{Deserialize, Serialize};

use super::owner::{Asker, Owner};
use crate::config::{SyncMode, TopicConfig};
use crate::log::Bounds;
use crate::metadata::Placement;
use crate::types::{InstanceId, LeaderEpoch, Offset};

/// A log's epoch history.
pub trait History {
    fn epoch_of_last_record(&self) -> Option<LeaderEpoch>;

    /// The latest epoch that is not after `epoch`, and where it ends. None for a future epoch.
    fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)>;
}

#[derive(Debug)]
pub struct Replica {
    here: InstanceId,
    sync: SyncMode,
    /// Whether the topic overrules `sync`.
    sync_always: bool,
    /// Everything below it is committed. A follower's lags its owner's.
    high_watermark: Offset,
    pub duty: Duty,
}

#[derive(Debug)]
pub enum Duty {
    /// The partition has no owner, or this instance is not one of its replicas.
    Idle,
    Own(Owner),
    Follow {
        epoch: LeaderEpoch,
        in_sync: bool,
    },
}

/// What a follower holds, and the epoch whose owner it is asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub epoch: LeaderEpoch,
    pub start: Offset,
    pub end: Offset,
    pub last_epoch: Option<LeaderEpoch>,
    pub high_watermark: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// The follower's log is a prefix of the owner's, and whatever follows may be sent.
    Agreed { start: Offset, high_watermark: Offset },
    /// In the owner's log, the last epoch that both may have ends here.
    Diverged { epoch: Option<LeaderEpoch>, end: Offset },
    /// The owner no longer has what follows, or nothing to compare with; its log begins here.
    Behind { start: Offset },
    /// It is not the owner under that epoch, or not yet.
    Refused,
}

/// What a follower must do to its log before it asks again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    Truncate(Offset),
    /// Drop everything, and go on from here.
    Reset(Offset),
}

impl Verdict {
    /// Whether a follower at this position needs it even if no records come with it.
    pub fn is_news_to(self, at: Position) -> bool {
        let Self::Agreed { start, high_watermark } = self else { return true };
        start > at.start || high_watermark.min(at.end) > at.high_watermark
    }
}

impl Replica {
    pub fn new(here: InstanceId, sync: SyncMode) -> Self {
        Self { here, sync, sync_always: false, high_watermark: Offset(0), duty: Duty::Idle }
    }

    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    pub fn owner(&self) -> Option<&Owner> {
        if let Duty::Own(owner) = &self.duty { Some(owner) } else { None }
    }

    pub fn owner_mut(&mut self) -> Option<&mut Owner> {
        if let Duty::Own(owner) = &mut self.duty { Some(owner) } else { None }
    }

    /// Takes the duty that the placement gives. `end` is the log's, which nothing may be changing.
    pub fn on_placement(&mut self, placement: &Placement, config: &TopicConfig, end: Offset) {
        let (here, epoch) = (self.here, placement.epoch);
        self.sync_always = config.sync_always;
        if placement.owner.is_none() || !placement.replicas.contains(&here) {
            self.duty = Duty::Idle;
        } else if placement.owner != Some(here) {
            self.duty = Duty::Follow { epoch, in_sync: placement.in_sync.contains(&here) };
        } else if self.owner().is_none_or(|owner| owner.epoch != epoch) {
            self.duty = Duty::Own(Owner::elected(epoch, end));
        }
        if let Some(owner) = self.owner_mut() {
            owner.on_placement(placement, config);
        }
    }

    /// Works the high watermark out again. It falls only with the log's end.
    pub fn on_log(&mut self, log: Bounds) {
        let committable = self.owner().and_then(|owner| owner.committable(self.held(log)));
        let known = self.high_watermark.max(log.start).max(log.committed);
        self.high_watermark = known.max(committable.unwrap_or(known)).min(log.end);
    }

    /// As owner, judges a follower's position. Also says whether that has led to a proposal.
    pub fn on_position(
        &mut self,
        asker: Asker,
        at: Position,
        log: Bounds,
        history: &impl History,
    ) -> (Verdict, bool) {
        let high_watermark = self.high_watermark;
        let asked = |it: &&mut Owner| it.epoch == at.epoch && it.answers(asker.id);
        let Some(owner) = self.owner_mut().filter(asked) else { return (Verdict::Refused, false) };
        if at.end < log.start {
            return (Verdict::Behind { start: log.start }, false);
        }
        // A mirror's history has no elections, so its follower's may run further.
        let (epoch, end) = match at.last_epoch.map(|last| history.end_of_epoch(last)) {
            Some(Some((epoch, end))) => (Some(epoch), end),
            Some(None) => (history.epoch_of_last_record(), log.end),
            None => (None, log.end),
        };
        // The history begins at the start, so it cannot vouch for records that end there. Kept,
        // they could be read, or be taken for a producer's last.
        if end <= log.start && at.last_epoch.is_some() && at.high_watermark < log.start {
            return (Verdict::Behind { start: log.start }, false);
        }
        if end < at.end || epoch.is_some() && epoch < at.last_epoch {
            if (high_watermark..at.high_watermark).contains(&end) && owner.on_outdone(asker.id) {
                return (Verdict::Refused, true);
            }
            return (Verdict::Diverged { epoch, end }, false);
        }
        let joins = owner.on_report(asker, at.start..at.end, high_watermark);
        self.on_log(log);
        (Verdict::Agreed { start: log.start, high_watermark: self.high_watermark }, joins)
    }

    /// As follower, what to tell the owner. None while part of the log does not count as held.
    pub fn position(&self, log: Bounds, history: &impl History) -> Option<Position> {
        let Duty::Follow { epoch, .. } = self.duty else { return None };
        (self.held(log) == log.end).then(|| Position {
            epoch,
            start: log.start,
            end: log.end,
            last_epoch: history.epoch_of_last_record(),
            high_watermark: self.high_watermark,
        })
    }

    /// Whether an answer to `asked` still applies.
    pub fn is_at(&self, asked: Position, log: Bounds) -> bool {
        matches!(self.duty, Duty::Follow { epoch, .. } if epoch == asked.epoch)
            && log.end == asked.end
    }

    /// As follower, takes a verdict that applies, once the records that came with it are in `log`.
    pub fn on_verdict(
        &mut self,
        verdict: Verdict,
        log: Bounds,
        history: &impl History,
    ) -> Option<Repair> {
        match verdict {
            Verdict::Agreed { high_watermark, .. } => {
                self.high_watermark = self.high_watermark.max(high_watermark.min(log.end));
                None
            }
            Verdict::Diverged { epoch, end } => {
                let own = epoch.and_then(|epoch| history.end_of_epoch(epoch));
                Some(Repair::Truncate(own.map_or(end, |(_, own)| own.min(end))))
            }
            Verdict::Behind { start } => Some(Repair::Reset(start)),
            Verdict::Refused => None,
        }
    }

    /// The end of what counts as stored here.
    fn held(&self, log: Bounds) -> Offset {
        let waits = self.sync == SyncMode::Always || self.sync_always;
        if waits { log.durable.max(log.start) } else { log.end }
    }
}
