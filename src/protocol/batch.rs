//! A record batch (magic 2), read where it lies.

use serde::{Deserialize, Serialize};

use super::codec;
use super::record::{Record, Records};
use crate::types::{Author, Codec, LeaderEpoch, Offset, ProducerId, Timestamp};

// Where each field of the header starts.
const BASE_OFFSET: usize = 0;
const LENGTH: usize = 8;
const LEADER_EPOCH: usize = 12;
const MAGIC: usize = 16;
const CRC: usize = 17;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const BASE_TIMESTAMP: usize = 27;
const MAX_TIMESTAMP: usize = 35;
const PRODUCER_ID: usize = 43;
const PRODUCER_EPOCH: usize = 51;
const BASE_SEQUENCE: usize = 53;
const RECORD_COUNT: usize = 57;

// The bits of the attributes' low byte.
const CODEC: u8 = 0x07;
const LOG_APPEND_TIME: u8 = 0x08;
const TRANSACTIONAL: u8 = 0x10;
const CONTROL: u8 = 0x20;
const DELETE_HORIZON: u8 = 0x40;

const CODECS: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch is cut short")]
    Truncated,
    #[error("the batch's length is less than its header's")]
    BadLength,
    #[error("the batch has record format {0}, and only 2 is supported")]
    Magic(i8),
    #[error("the batch does not match its checksum")]
    Checksum,
    #[error("the batch names an unknown codec")]
    UnknownCodec,
    #[error("the batch's records cannot be decompressed")]
    Undecompressable,
    #[error("the batch's records are too large once decompressed")]
    InflatesTooFar,
    #[error("a record in the batch is malformed")]
    BadRecord,
}

/// How a transaction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Marker {
    Abort,
    Commit,
}

/// Who wrote an idempotent batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Producer {
    pub id: ProducerId,
    pub epoch: i16,
    /// Negative in what a coordinator writes for it: markers, and a group's offsets.
    pub first_sequence: i32,
}

impl Producer {
    pub fn author(self) -> Author {
        Author { id: self.id, epoch: self.epoch }
    }

    /// The same producer, so many records later.
    pub fn after(self, records: i32) -> Self {
        Self { first_sequence: sequence_after(self.first_sequence, records), ..self }
    }
}

/// Sequence numbers wrap from the largest to zero.
pub fn sequence_after(first: i32, records: i32) -> i32 {
    first.wrapping_add(records) & i32::MAX
}

impl Author {
    pub fn without_sequence(self) -> Producer {
        Producer { id: self.id, epoch: self.epoch, first_sequence: -1 }
    }
}

/// A copy of a batch's fixed part, which can be stamped without touching the records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header([u8; Self::SIZE]);

impl Header {
    pub const SIZE: usize = 61;

    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        let start: &[u8; MAGIC + 1] = bytes.first_chunk().ok_or(BatchError::Truncated)?;
        if start[MAGIC] != 2 {
            return Err(BatchError::Magic(start[MAGIC] as i8));
        }
        let length = start[LENGTH..].first_chunk().map_or(0, |bytes| i32::from_be_bytes(*bytes));
        if length < (Self::SIZE - LEADER_EPOCH) as i32 {
            return Err(BatchError::BadLength);
        }
        bytes.first_chunk().copied().map(Self).ok_or(BatchError::Truncated)
    }

    /// The header of a batch with no records and no producer.
    pub(super) fn blank(time: Timestamp) -> Self {
        let mut header = Self([0; Self::SIZE]);
        header.0[MAGIC] = 2;
        header.0[PRODUCER_ID..RECORD_COUNT].fill(0xff);
        header.set(BASE_TIMESTAMP, time.0.to_be_bytes());
        header.set_max_timestamp(time);
        header
    }

    pub fn as_bytes(&self) -> &[u8; Self::SIZE] {
        &self.0
    }

    /// Takes a checksum on over the leading fields, which the batch's own leaves out.
    pub fn extend_crc(&self, crc: u32) -> u32 {
        crc32c::crc32c_append(crc, &self.0[..MAGIC])
    }

    /// The whole batch's size in bytes.
    pub fn size(&self) -> usize {
        LEADER_EPOCH + i32::from_be_bytes(self.get(LENGTH)) as usize
    }

    pub fn stored_checksum(&self) -> u32 {
        u32::from_be_bytes(self.get(CRC))
    }

    pub fn base_offset(&self) -> Offset {
        Offset(i64::from_be_bytes(self.get(BASE_OFFSET)))
    }

    pub fn last_offset_delta(&self) -> i32 {
        i32::from_be_bytes(self.get(LAST_OFFSET_DELTA))
    }

    /// The offset after the batch's last.
    pub fn end_offset(&self) -> Offset {
        Offset(self.base_offset().0.saturating_add(i64::from(self.last_offset_delta()) + 1))
    }

    pub fn leader_epoch(&self) -> Option<LeaderEpoch> {
        LeaderEpoch::from_wire(i32::from_be_bytes(self.get(LEADER_EPOCH)))
    }

    pub fn base_timestamp(&self) -> Timestamp {
        Timestamp(i64::from_be_bytes(self.get(BASE_TIMESTAMP)))
    }

    pub fn max_timestamp(&self) -> Timestamp {
        Timestamp(i64::from_be_bytes(self.get(MAX_TIMESTAMP)))
    }

    pub fn record_count(&self) -> i32 {
        i32::from_be_bytes(self.get(RECORD_COUNT))
    }

    pub fn producer(&self) -> Option<Producer> {
        let id = i64::from_be_bytes(self.get(PRODUCER_ID));
        (id >= 0).then(|| Producer {
            id: ProducerId(id),
            epoch: i16::from_be_bytes(self.get(PRODUCER_EPOCH)),
            first_sequence: i32::from_be_bytes(self.get(BASE_SEQUENCE)),
        })
    }

    pub fn codec(&self) -> Result<Codec, BatchError> {
        CODECS.get(usize::from(self.flags() & CODEC)).copied().ok_or(BatchError::UnknownCodec)
    }

    pub fn has_log_append_time(&self) -> bool {
        self.flags() & LOG_APPEND_TIME != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.flags() & TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.flags() & CONTROL != 0
    }

    /// When compaction may drop the batch's tombstones or marker (KIP-534).
    pub fn delete_horizon(&self) -> Option<Timestamp> {
        (self.flags() & DELETE_HORIZON != 0).then(|| self.base_timestamp())
    }

    /// Gives the batch its place. The checksum does not cover these fields.
    pub fn stamp(&mut self, base_offset: Offset, epoch: LeaderEpoch) {
        self.set(BASE_OFFSET, base_offset.0.to_be_bytes());
        self.set(LEADER_EPOCH, epoch.0.to_be_bytes());
    }

    pub(super) fn set_max_timestamp(&mut self, time: Timestamp) {
        self.set(MAX_TIMESTAMP, time.0.to_be_bytes());
    }

    pub(super) fn set_log_append_time(&mut self, on: bool) {
        self.set_flags(LOG_APPEND_TIME, if on { LOG_APPEND_TIME } else { 0 });
    }

    pub(super) fn set_delete_horizon(&mut self, horizon: Timestamp) {
        self.set_flags(DELETE_HORIZON, DELETE_HORIZON);
        self.set(BASE_TIMESTAMP, horizon.0.to_be_bytes());
    }

    pub(super) fn set_codec(&mut self, codec: Codec) {
        let code = CODECS.iter().position(|known| *known == codec).expect("every codec is listed");
        self.set_flags(CODEC, code as u8);
    }

    pub(super) fn set_record_count(&mut self, count: i32) {
        self.set(RECORD_COUNT, count.to_be_bytes());
    }

    pub(super) fn set_last_offset_delta(&mut self, delta: i32) {
        self.set(LAST_OFFSET_DELTA, delta.to_be_bytes());
    }

    pub(super) fn set_producer(&mut self, producer: Producer) {
        self.set(PRODUCER_ID, producer.id.0.to_be_bytes());
        self.set(PRODUCER_EPOCH, producer.epoch.to_be_bytes());
        self.set(BASE_SEQUENCE, producer.first_sequence.to_be_bytes());
    }

    pub(super) fn set_transactional(&mut self, control: bool) {
        self.set_flags(TRANSACTIONAL | CONTROL, TRANSACTIONAL | if control { CONTROL } else { 0 });
    }

    /// Sets length and checksum, after any change but a stamp.
    pub(super) fn seal(&mut self, body: &[u8]) {
        self.set(LENGTH, ((Self::SIZE - LEADER_EPOCH + body.len()) as i32).to_be_bytes());
        self.set(CRC, self.checksum(body).to_be_bytes());
    }

    fn checksum(&self, body: &[u8]) -> u32 {
        crc32c::crc32c_append(crc32c::crc32c(&self.0[ATTRIBUTES..]), body)
    }

    fn flags(&self) -> u8 {
        self.0[ATTRIBUTES + 1]
    }

    fn set_flags(&mut self, mask: u8, bits: u8) {
        self.0[ATTRIBUTES + 1] = self.flags() & !mask | bits;
    }

    fn get<const N: usize>(&self, at: usize) -> [u8; N] {
        *self.0[at..].first_chunk().expect("the field lies within the header")
    }

    fn set<const N: usize>(&mut self, at: usize, bytes: [u8; N]) {
        self.0[at..at + N].copy_from_slice(&bytes);
    }
}

/// A header and its records, which may be compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batch<'a> {
    pub header: Header,
    pub body: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The batch at the front of `bytes`. Its checksum is not checked.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BatchError> {
        let header = Header::parse(bytes)?;
        let body = bytes.get(Header::SIZE..header.size()).ok_or(BatchError::Truncated)?;
        Ok(Self { header, body })
    }

    pub fn verify(&self) -> Result<(), BatchError> {
        let stored = self.header.stored_checksum();
        if stored == self.header.checksum(self.body) { Ok(()) } else { Err(BatchError::Checksum) }
    }

    /// The batch's records. Compressed ones are first inflated into `scratch`, up to `limit` bytes.
    pub fn records<'s>(
        &self,
        scratch: &'s mut Vec<u8>,
        limit: usize,
    ) -> Result<Records<'s>, BatchError>
    where
        'a: 's,
    {
        let bytes = codec::inflate(self.header.codec()?, self.body, scratch, limit)?;
        Ok(Records::new(self.header, bytes))
    }

    /// The end of a transaction that this batch marks. Compaction may have emptied it.
    pub fn marker(&self) -> Option<Marker> {
        // The key is a version, then the type.
        match self.control_record()?.key?.get(2..4)? {
            [0, 0] => Some(Marker::Abort),
            [0, 1] => Some(Marker::Commit),
            _ => None,
        }
    }

    /// The epoch of the coordinator that wrote this marker. It follows the value's version.
    pub fn coordinator_epoch(&self) -> Option<LeaderEpoch> {
        let epoch = self.control_record()?.value?.get(2..)?.first_chunk()?;
        LeaderEpoch::from_wire(i32::from_be_bytes(*epoch))
    }

    /// Control batches are never compressed.
    fn control_record(&self) -> Option<Record<'a>> {
        let body = self.header.is_control().then_some(self.body)?;
        Records::new(self.header, body).next()?.ok()
    }
}

/// The batches in a run of bytes. It ends at a cut one, as the last of a fetch may be.
pub struct Batches<'a>(pub &'a [u8]);

impl<'a> Iterator for Batches<'a> {
    type Item = Result<Batch<'a>, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        let bytes = std::mem::take(&mut self.0);
        match Batch::parse(bytes) {
            Ok(batch) => {
                self.0 = &bytes[batch.header.size()..];
                Some(Ok(batch))
            }
            Err(BatchError::Truncated) => None,
            Err(error) => Some(Err(error)),
        }
    }
}
