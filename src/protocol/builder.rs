//! Makes batches: new ones for internal topics and forwards, markers, and thinner copies for compaction.

use super::batch::{Batch, Header, Marker, Producer};
use super::codec;
use super::record::Record;
use crate::types::{Codec, LeaderEpoch, Timestamp};

pub struct BatchBuilder {
    header: Header,
    records: Vec<u8>,
    count: i32,
    max_timestamp: Option<Timestamp>,
}

/// A finished batch.
#[derive(Clone, Debug)]
pub struct Built {
    pub(super) header: Header,
    pub(super) body: Vec<u8>,
}

impl Built {
    pub fn batch(&self) -> Batch<'_> {
        Batch { header: self.header, body: &self.body }
    }

    /// Its bytes, as part of a transaction of `producer` if there is one.
    pub fn encode(&self, producer: Option<Producer>) -> Vec<u8> {
        let mut header = self.header;
        if let Some(producer) = producer {
            header.set_producer(producer);
            header.set_transactional(false);
            header.seal(&self.body);
        }
        [header.as_bytes(), &self.body[..]].concat()
    }
}

impl BatchBuilder {
    /// An uncompressed batch whose records all carry `time`.
    pub fn new(time: Timestamp) -> Self {
        Self::like(Header::blank(time))
    }

    /// A batch that keeps the offsets, producer and flags of `header`, whichever records it gets.
    pub fn like(header: Header) -> Self {
        Self { header, records: Vec::new(), count: 0, max_timestamp: None }
    }

    /// Records are timed from the horizon, so it has to be set before the first is added.
    pub fn with_delete_horizon(mut self, horizon: Timestamp) -> Self {
        assert_eq!(self.count, 0);
        self.header.set_delete_horizon(horizon);
        self
    }

    pub fn by(mut self, producer: Producer) -> Self {
        self.header.set_producer(producer);
        self
    }

    pub fn transactional(mut self) -> Self {
        self.header.set_transactional(false);
        self
    }

    /// Makes it a marker. Key and value each begin with version 0.
    pub fn marking(mut self, marker: Marker, coordinator: LeaderEpoch) -> Self {
        let [a, b, c, d] = coordinator.0.to_be_bytes();
        self.header.set_transactional(true);
        self.push(Some(&[0, 0, 0, u8::from(marker == Marker::Commit)]), Some(&[0, 0, a, b, c, d]));
        self
    }

    /// Adds a record at the next offset.
    pub fn push(&mut self, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.push_renumbered(Record::new(self.header.base_timestamp(), key, value));
    }

    /// Adds a copy of a record at the next offset.
    pub fn push_renumbered(&mut self, record: Record) {
        self.header.set_last_offset_delta(self.count);
        self.keep(&Record { offset: self.header.base_offset() + self.count.into(), ..record });
    }

    /// Adds a record at the offset that it already has.
    pub fn keep(&mut self, record: &Record) {
        record.write(&self.header, &mut self.records);
        self.count += 1;
        self.max_timestamp = self.max_timestamp.max(Some(record.timestamp));
    }

    pub fn finish(self, codec: Codec) -> Built {
        self.finish_at(codec, crate::types::Levels::USUAL)
    }

    pub(super) fn finish_at(mut self, codec: Codec, levels: crate::types::Levels) -> Built {
        // Kafka's readers expect no compressed stream in a batch without records.
        let codec = if self.count == 0 { Codec::None } else { codec };
        let body = codec::deflate(codec, levels, self.records);
        if let Some(time) = self.max_timestamp {
            self.header.set_max_timestamp(time);
        }
        self.header.set_codec(codec);
        self.header.set_record_count(self.count);
        self.header.seal(&body);
        Built { header: self.header, body }
    }
}
