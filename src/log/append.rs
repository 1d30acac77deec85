//! Appending. It only writes to the page cache, so it may run on a network thread.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::error::LogError;
use super::ledger::Pass;
use super::segment::{Segment, SegmentId, how_many_fit};
use super::state::{Log, State};
use crate::config::TopicConfig;
use crate::disk::Doing;
use crate::protocol::{Batch, Batches, Header, Producer};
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
    /// One that begins a transaction here needs a pass.
    pub fn append(
        self: &Arc<Self>,
        batch: Batch,
        pass: Option<Pass>,
        epoch: LeaderEpoch,
        config: &TopicConfig,
        now: Timestamp,
    ) -> Result<Appended, LogError> {
        let mut state = self.serving()?;
        if let Some(earlier) = state.ledger.check(&batch.header, pass)? {
            return Ok(earlier);
        }
        let written = self.write_next(&mut state, batch, epoch, config, now);
        drop(state);
        written.map_err(|error| {
            self.expect_retry(&batch.header, now);
            self.suffer(error)
        })
    }

    pub(super) fn write_next(
        self: &Arc<Self>,
        state: &mut State,
        mut batch: Batch,
        epoch: LeaderEpoch,
        config: &TopicConfig,
        now: Timestamp,
    ) -> Result<Appended, LogError> {
        batch.header.stamp(state.ledger.end, epoch);
        let bytes = (&batch.header.as_bytes()[..], batch.body);
        self.write(state, std::iter::once(batch), bytes, config, now)?;
        Ok(Appended::of(&batch.header))
    }

    /// Where a producer's batch lies, if it has been appended before.
    pub fn place_of(&self, header: &Header) -> Option<Appended> {
        self.state.lock().ledger.producers.check(header).ok()?
    }

    pub fn can_judge(&self, producer: Producer) -> bool {
        self.state.lock().ledger.producers.can_judge(producer)
    }

    /// Notes that a batch was refused with an error that makes its producer send it again.
    pub fn expect_retry(&self, header: &Header, now: Timestamp) {
        if let Some(producer) = header.producer() {
            self.state.lock().ledger.expect_retry(producer, now);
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
        let bytes = check_copies(bytes)?;
        let mut state = self.serving()?;
        let known = whole(bytes).take_while(|it| it.header.end_offset() <= state.ledger.end);
        let mut new = &bytes[known.map(|batch| batch.header.size()).sum()..];
        // Only into an empty log may a batch come that begins before the log's end.
        if let Some(first) = whole(new).next()
            && let Some(last) = state.segments.iter().rfind(|segment| segment.size() > 0)
        {
            check_place(&first.header, last.end().offset)?;
        }
        while !new.is_empty() {
            let run;
            (run, new) = new.split_at(bytes_that_fit(new, config.segment_bytes));
            if let Err(error) = self.write(&mut state, whole(run), (run, &[]), config, now) {
                drop(state);
                return Err(self.suffer(error));
            }
        }
        Ok(())
    }

    /// Writes `head` and `rest`, which together are `batches`, to the end of one segment.
    fn write<'a>(
        self: &Arc<Self>,
        state: &mut State,
        batches: impl Iterator<Item = Batch<'a>>,
        (head, rest): (&[u8], &[u8]),
        config: &TopicConfig,
        now: Timestamp,
    ) -> Result<(), LogError> {
        if state.has_unsaved_cut() {
            let cause = io::Error::other("its truncation is not durable yet");
            Err(cause).doing("append to", &self.dir)?;
        }
        let len = (head.len() + rest.len()) as u64;
        let time = Header::parse(head)?.max_timestamp().or(now);
        // The last segment is never compacted, so it must not outlast the lag (KIP-354).
        let lag = if config.compact { config.max_compaction_lag } else { Duration::MAX };
        let takes_more = |last: &Segment| {
            last.size() == 0
                || last.size() + len <= config.segment_bytes
                    && time.since(last.outline.begun) <= self.lifetime(last, config).min(lag)
        };
        if !state.segments.last().filter(|last| last.id().era == state.era).is_some_and(takes_more)
        {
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
            state.ledger.note(&batch, now);
        }
        self.store.space.spend(len);
        self.store.events.fetch_add(1, Relaxed);
        self.schedule_sync(state, len, config.sync_always);
        Ok(())
    }

    /// How long a segment takes appends. Its jitter comes from its name, so a restart keeps it.
    fn lifetime(&self, segment: &Segment, config: &TopicConfig) -> Duration {
        let most = config.segment_jitter.min(config.segment_age).as_millis() as u64;
        if most == 0 {
            return config.segment_age;
        }
        let draw = XxHash64::oneshot(segment.id().base.0 as u64, self.name.0.as_bytes());
        config.segment_age - Duration::from_millis(draw % most)
    }

    fn begin_segment(&self, state: &mut State) -> Result<(), LogError> {
        if state.segments.is_empty() {
            self.store.disk.create_dir(&self.dir).doing("create", &self.dir)?;
        }
        let id = SegmentId::appended(state.ledger.end, state.era);
        let segment = Segment::empty(&self.store.files, &self.dir, id);
        segment.data.open_or_create()?;
        state.segments.push(segment);
        Ok(())
    }
}

/// Checks each batch's checksum, and that offsets rise. Gives the bytes of the whole batches.
fn check_copies(bytes: &[u8]) -> Result<&[u8], LogError> {
    let (mut len, mut end) = (0, Offset(0));
    for batch in Batches(bytes) {
        let batch = batch?;
        batch.verify()?;
        check_place(&batch.header, end)?;
        (len, end) = (len + batch.header.size(), batch.header.end_offset());
    }
    Ok(&bytes[..len])
}

fn check_place(header: &Header, end: Offset) -> Result<(), LogError> {
    let found = header.base_offset();
    if found < end || header.end_offset() <= found || header.end_offset() == Offset(i64::MAX) {
        return Err(LogError::OutOfPlace { found, end });
    }
    Ok(())
}

/// The batches in bytes that have been checked.
fn whole(bytes: &[u8]) -> impl Iterator<Item = Batch<'_>> {
    Batches(bytes).map(|batch| batch.expect("the batches were checked"))
}

/// The size of the leading batches that go into one segment of `limit` bytes: at least the first.
fn bytes_that_fit(bytes: &[u8], limit: u64) -> usize {
    if bytes.len() as u64 <= limit {
        return bytes.len();
    }
    let sizes = || whole(bytes).map(|batch| batch.header.size());
    sizes().take(how_many_fit(sizes().map(|size| size as u64), limit)).sum()
}
