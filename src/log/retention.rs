//! Dropping a log's oldest records: on request, by age and by size.
//!
//! A segment leaves the log's state first, that state is made durable, and only then are its files
//! removed. Only durable segments go, since recovery finds each by way of the one before it.

use std::time::Duration;

use parking_lot::MutexGuard;

use super::error::LogError;
use super::segment::Segment;
use super::state::{Log, State};
use crate::config::TopicConfig;
use crate::types::{Offset, Timestamp};

impl Log {
    /// Durably hides the records before `start`, and drops the segments that hold no others.
    /// A start past the end leaves the log empty at that offset.
    pub fn delete_before(&self, start: Offset) -> Result<(), LogError> {
        self.advance_start(self.serving()?, start)
    }

    fn advance_start(&self, mut state: MutexGuard<State>, start: Offset) -> Result<(), LogError> {
        state.ledger.advance_start(start);
        let dead = state.dead_segments();
        let dropped = state.segments.drain(..dead).collect();
        drop(state);
        self.persist(dropped)
    }

    /// How long it is until retention takes the record at `offset`, if the log goes on growing as
    /// it has since that record's segment began.
    pub fn time_left(
        &self,
        offset: Offset,
        config: &TopicConfig,
        now: Timestamp,
    ) -> Option<Duration> {
        let state = self.serving().ok().filter(|_| config.delete)?;
        let segment = state.segment_holding(offset)?;
        let by_age = config.retention.map(|limit| segment.latest().plus(limit).since(now));
        let by_size = config.retention_bytes.and_then(|limit| {
            let later = state.segments.iter().filter(|it| it.id() > segment.id());
            let later: u64 = later.map(Segment::size).sum();
            let pace =
                now.since(segment.outline.begun).as_secs_f64() / (segment.size() + later) as f64;
            Duration::try_from_secs_f64(pace * limit.saturating_sub(later) as f64).ok()
        });
        by_age.into_iter().chain(by_size).min()
    }

    /// Applies the topic's retention to what lies below `committed`.
    pub fn apply_retention(
        &self,
        config: &TopicConfig,
        committed: Offset,
        now: Timestamp,
    ) -> Result<(), LogError> {
        let mut state = self.serving()?;
        state.ledger.expire_producers(now);
        let expired =
            if config.delete { state.expired_segments(config, committed, now) } else { 0 };
        let Some(last) = expired.max(state.dead_segments()).checked_sub(1) else {
            let unfinished = !state.dropped.is_empty() || state.has_unsaved_cut();
            drop(state);
            return if unfinished { self.persist(Vec::new()) } else { Ok(()) };
        };
        let start = state.segments[last].end().offset;
        tracing::info!("retention drops the records of {} before offset {start}", self.name);
        // The lock is kept, or a cut could leave this start beyond the end.
        self.advance_start(state, start)
    }
}

impl State {
    /// The leading segments that are durable and end at or before `limit`.
    fn segments_before(&self, limit: Offset) -> impl Iterator<Item = &Segment> {
        self.segments.iter().take_while(move |segment| {
            let end = segment.end();
            end.position > 0 && end.offset <= limit.min(self.progress.durable)
        })
    }

    fn dead_segments(&self) -> usize {
        self.segments_before(self.ledger.start).count()
    }

    fn expired_segments(&self, config: &TopicConfig, committed: Offset, now: Timestamp) -> usize {
        let mut size_left: u64 = self.segments.iter().map(Segment::size).sum();
        let expired = self.segments_before(committed).take_while(|segment| {
            size_left -= segment.size();
            config.retention_bytes.is_some_and(|limit| size_left >= limit)
                || config.retention.is_some_and(|limit| now.since(segment.latest()) > limit)
                || segment.end().offset <= self.ledger.start
        });
        expired.count()
    }
}
