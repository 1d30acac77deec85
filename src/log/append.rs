//! Appending. It only writes to the page cache, so it may run on a network thread.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::LogError;
use super::segment::{Segment, SegmentId, how_many_fit};
use super::state::{Log, State};
use crate::config::TopicConfig;
use crate::disk::Doing;
use crate::protocol::{Batch, BatchError, Batches, Header};
use crate::types::{LeaderEpoch, Offset, Timestamp};

/// Where a batch lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Appended {
    pub base: Offset,
    pub end: Offset,
    pub max_timestamp: Timestamp,
}

impl Appended {
    pub(super) fn of(header: &Header) -> Self {
        let (base, end) = (header.base_offset(), header.end_offset());
        Self { base, end, max_timestamp: header.max_timestamp() }
    }
}

impl Log {
    /// Gives a batch the next offsets. A retry is not stored again, and gets its first place.
    pub fn append(
        self: &Arc<Self>,
        mut batch: Batch,
        epoch: LeaderEpoch,
        config: &TopicConfig,
        now: Timestamp,
    ) -> Result<Appended, LogError> {
        let mut state = self.serving()?;
        if let Some(earlier) = state.ledger.producers.check(&batch.header)? {
            return Ok(earlier);
        }
        batch.header.stamp(state.ledger.end, epoch);
        let written =
            self.write(&mut state, &[batch], batch.header.as_bytes(), batch.body, config, now);
        drop(state);
        if let Err(error) = written {
            self.expect_retry(&batch.header, now);
            return Err(self.suffer(error));
        }
        Ok(Appended::of(&batch.header))
    }

    /// Notes that a batch was refused with an error that makes its producer send it again.
    pub fn expect_retry(&self, header: &Header, now: Timestamp) {
        if let Some(producer) = header.producer() {
            self.state.lock().ledger.producers.expect_retry(producer, now);
        }
    }

    /// Stores another log's batches as they are, gaps included. Those already here are skipped,
    /// and so is a last one that is cut short. One bad batch refuses them all.
    pub fn append_copies(
        self: &Arc<Self>,
        bytes: &[u8],
        config: &TopicConfig,
        now: Timestamp,
    ) -> Result<(), LogError> {
        let batches = Batches(bytes).collect::<Result<Vec<_>, BatchError>>()?;
        batches.iter().try_for_each(Batch::verify)?;

        let mut state = self.serving()?;
        let known = batches.iter().take_while(|b| b.header.end_offset() <= state.ledger.end);
        let (known, mut new) = batches.split_at(known.count());
        check_places(&state, new)?;
        let mut position = total_size(known);
        while !new.is_empty() {
            let sizes = new.iter().map(|batch| batch.header.size() as u64);
            let run;
            (run, new) = new.split_at(how_many_fit(sizes, config.segment_bytes));
            let bytes = &bytes[position..][..total_size(run)];
            position += bytes.len();
            if let Err(error) = self.write(&mut state, run, bytes, &[], config, now) {
                drop(state);
                return Err(self.suffer(error));
            }
        }
        Ok(())
    }

    /// Writes `head` and `rest`, which together are `batches`, to the end of one segment.
    fn write(
        self: &Arc<Self>,
        state: &mut State,
        batches: &[Batch],
        head: &[u8],
        rest: &[u8],
        config: &TopicConfig,
        now: Timestamp,
    ) -> Result<(), LogError> {
        let len = (head.len() + rest.len()) as u64;
        let time = batches[0].header.max_timestamp().or(now);
        // The last segment is never compacted, so it must not outlast the lag (KIP-354).
        let lag = if config.compact { config.max_compaction_lag } else { Duration::MAX };
        let takes_more = |last: &Segment| {
            last.size() == 0
                || last.size() + len <= config.segment_bytes
                    && time.since(last.outline.begun) <= config.segment_age.min(lag)
        };
        if !state.segments.last().is_some_and(takes_more) {
            self.begin_segment(state)?;
        }
        let segment = state.segments.last_mut().expect("a segment was begun");
        let (file, size) = (segment.data.open()?, segment.size());
        if let Err(error) = file.write_at(head, rest, size) {
            // What part of it arrived must not be taken for records after a crash.
            file.set_size(size).map_err(|cause| segment.data.damage(size, cause))?;
            Err(error).doing("write", segment.data.path())?;
        }
        for batch in batches {
            segment.note(&batch.header, now);
            state.ledger.note(batch, now);
        }
        self.schedule_sync(state, len);
        Ok(())
    }

    fn begin_segment(&self, state: &mut State) -> Result<(), LogError> {
        if state.segments.is_empty() {
            self.store.disk.create_dir(&self.dir).doing("create", &self.dir)?;
        }
        let id = SegmentId::appended(state.ledger.end);
        let segment = Segment::empty(&self.store.files, &self.dir, id);
        segment.data.open_or_create()?;
        state.segments.push(segment);
        Ok(())
    }
}

fn total_size(batches: &[Batch]) -> usize {
    batches.iter().map(|batch| batch.header.size()).sum()
}

/// Offsets must rise. Only into an empty log may a batch come that begins before the log's start.
fn check_places(state: &State, batches: &[Batch]) -> Result<(), LogError> {
    let mut end = match state.segments.iter().rfind(|segment| segment.size() > 0) {
        Some(last) => last.end().offset,
        None => Offset(0),
    };
    for Batch { header, .. } in batches {
        let found = header.base_offset();
        if found < end || header.end_offset() <= found || header.end_offset() == Offset(i64::MAX) {
            return Err(LogError::OutOfPlace { found, end });
        }
        end = header.end_offset();
    }
    Ok(())
}
