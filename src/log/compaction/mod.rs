//! Compaction: keeps the latest record of each key, at the offset that it always had.
//!
//! A pass maps the keys of the part that was not compacted yet, as far as the map's fixed size
//! allows, and then rewrites everything up to there, oldest first. So a tombstone never goes before
//! the values that it hides. It stops at the last stable offset, and leaves the last segment alone.

mod keys;
mod sieve;

use std::ops::ControlFlow;

use self::keys::KeyMap;
use self::sieve::{Sieve, Verdict};
use super::error::LogError;
use super::rewrite::Rewrite;
use super::segment::{Era, Segment, how_many_fit};
use super::state::{Log, State};
use crate::config::TopicConfig;
use crate::protocol::Batch;
use crate::types::{Offset, Timestamp};

/// The most keys that one pass maps, which takes 25 MiB. More keys take more passes.
const MAX_KEYS: usize = if cfg!(test) { 50 } else { 900_000 };

const ALL_TIMES: Timestamp = Timestamp(i64::MIN);

impl Log {
    /// Runs one pass below `stable`, if the topic's settings call for one. Says whether it did.
    ///
    /// Tombstones and markers stay, whatever their age, unless `all_replicas_passed` them. A replica
    /// that never saw one would keep for ever what it ends.
    pub fn compact(
        &self,
        config: &TopicConfig,
        stable: Offset,
        now: Timestamp,
        all_replicas_passed: bool,
    ) -> Result<bool, LogError> {
        let era = self.serving()?.era;
        match self.run_pass(era, config, stable, now, all_replicas_passed) {
            // A cut took the files away.
            Err(_) if self.serving()?.era != era => Ok(false),
            outcome => outcome,
        }
    }

    fn run_pass(
        &self,
        era: Era,
        config: &TopicConfig,
        stable: Offset,
        now: Timestamp,
        may_expire: bool,
    ) -> Result<bool, LogError> {
        let state = self.serving()?;
        let segments = state.worth_compacting(config, stable, now, may_expire).to_vec();
        let Some(end) = segments.last().map(|last| last.end().offset) else { return Ok(false) };
        let dirty_from = state.ledger.compacted_to.max(state.ledger.start);
        let mut sieve = Sieve::new(&state.ledger, end, config.delete_retention, now, may_expire);
        drop(state);

        let mut keys = KeyMap::new(MAX_KEYS);
        let mut mapped_to = None;
        for segment in segments.iter().filter(|segment| segment.end().offset > dirty_from) {
            let map = |batch: &Batch| sieve.map(batch, dirty_from, &mut keys);
            mapped_to = self.scan_segment(segment, dirty_from, ALL_TIMES, map)?;
            if mapped_to.is_some() {
                break;
            }
        }
        let mapped_to = mapped_to.unwrap_or(end);
        sieve.begin_sifting(keys, mapped_to);

        let mut rest = segments;
        rest.retain(|segment| segment.id().base < mapped_to);
        while !rest.is_empty() {
            let count = how_many_fit(rest.iter().map(Segment::size), config.segment_bytes);
            let group: Vec<_> = rest.drain(..count).collect();
            if !self.rewrite(era, group, &mut sieve)? {
                return Ok(false);
            }
        }
        let mut state = self.serving()?;
        if state.era != era {
            return Ok(false);
        }
        state.ledger.compacted_to = state.ledger.compacted_to.max(mapped_to);
        state.ledger.next_horizon = sieve.next_horizon();
        drop(state);
        metrics::counter!("sluicegate_storage_compactions_total").increment(1);
        self.persist(Vec::new()).map(|()| true)
    }

    /// Replaces neighbouring segments with one. Says no if some were dropped meanwhile, or the
    /// log was cut: the records that superseded theirs may be gone.
    fn rewrite(&self, era: Era, group: Vec<Segment>, sieve: &mut Sieve) -> Result<bool, LogError> {
        let output = self.write_anew(&group[0], |output| {
            group.iter().try_for_each(|segment| self.sift(segment, sieve, output))
        })?;

        let mut state = self.serving()?;
        let first = state.segments.binary_search_by_key(&group[0].id(), Segment::id);
        let Some(first) = first.ok().filter(|_| state.era == era) else {
            drop(state);
            self.store.discard(vec![output]);
            return Ok(false);
        };
        let (kept, unused) =
            if output.size() > 0 { (Some(output), None) } else { (None, Some(output)) };
        let replaced =
            state.segments.splice(first..first + group.len(), kept).chain(unused).collect();
        state.ledger.transactions.forget_markers(&sieve.take_dropped_markers());
        drop((state, group));
        self.persist(replaced).map(|()| true)
    }

    /// Writes what survives of `segment`.
    fn sift(
        &self,
        segment: &Segment,
        sieve: &mut Sieve,
        output: &mut Rewrite,
    ) -> Result<(), LogError> {
        let written = segment.outline.written;
        let scanned = self.scan_segment::<()>(segment, Offset(i64::MIN), ALL_TIMES, |batch| {
            match sieve.sift(batch)? {
                Verdict::Drop => {}
                Verdict::Keep => output.push(batch, written)?,
                Verdict::Replace(built) => output.push(&built.batch(), written)?,
            }
            Ok(ControlFlow::Continue(()))
        });
        scanned.map(drop)
    }
}

impl State {
    /// The leading segments that a pass should cover; none if it is not time for one.
    fn worth_compacting(
        &self,
        config: &TopicConfig,
        stable: Offset,
        now: Timestamp,
        may_expire: bool,
    ) -> &[Segment] {
        let is_dirty = |segment: &Segment| segment.end().offset > self.ledger.compacted_to;
        let lag = config.min_compaction_lag;
        let sealed = self.segments.split_last().map_or(&[][..], |(_, sealed)| sealed);
        let ripe = sealed.iter().take_while(|segment| {
            segment.end().offset <= stable.min(self.progress.durable)
                && !(is_dirty(segment) && now.since(segment.latest()) < lag)
        });
        let ripe = &sealed[..ripe.count()];

        let dirty = &ripe[ripe.partition_point(|segment| !is_dirty(segment))..];
        let bytes = |segments: &[Segment]| segments.iter().map(Segment::size).sum::<u64>() as f64;
        let due = dirty.first().is_some_and(|oldest| {
            bytes(dirty) >= config.min_dirty_ratio * bytes(ripe)
                || now.since(oldest.outline.begun) > config.max_compaction_lag
        });
        let expired = may_expire && self.ledger.next_horizon.is_some_and(|horizon| horizon <= now);
        if config.compact && (due || expired) { ripe } else { &[] }
    }
}
