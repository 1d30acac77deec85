//! Writes and reads record batches (magic 2). Every field is public, so a test can make it lie.

use std::io::{Read, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::{Buf, BufMut, Bytes};

pub const HEADER_SIZE: usize = 61;
pub const LOG_APPEND_TIME: i16 = 0x08;
pub const TRANSACTIONAL: i16 = 0x10;
pub const CONTROL: i16 = 0x20;
pub const DELETE_HORIZON: i16 = 0x40;

const CODEC_MASK: i16 = 0x07;
/// The base offset and the length, which the length does not count.
const PREFIX_SIZE: usize = 12;
const CRC: std::ops::Range<usize> = 17..21;
const XERIAL_HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    None,
    Gzip,
    /// One raw block, as librdkafka sends.
    Snappy,
    /// Framed blocks, as the Java client sends.
    XerialSnappy,
    Lz4,
    Zstd,
}

impl Codec {
    pub const COMPRESSING: [Self; 5] =
        [Self::Gzip, Self::Snappy, Self::XerialSnappy, Self::Lz4, Self::Zstd];
    pub const ALL: [Self; 6] =
        [Self::None, Self::Gzip, Self::Snappy, Self::XerialSnappy, Self::Lz4, Self::Zstd];

    fn id(self) -> i16 {
        match self {
            Self::None => 0,
            Self::Gzip => 1,
            Self::Snappy | Self::XerialSnappy => 2,
            Self::Lz4 => 3,
            Self::Zstd => 4,
        }
    }

    fn of(attributes: i16, payload: &[u8]) -> Self {
        match Self::ALL.into_iter().find(|codec| codec.id() == attributes & CODEC_MASK).unwrap() {
            Self::Snappy if payload.starts_with(&XERIAL_HEADER[..8]) => Self::XerialSnappy,
            codec => codec,
        }
    }

    pub fn compress(self, plain: &[u8]) -> Vec<u8> {
        match self {
            Self::None => plain.to_vec(),
            Self::Gzip => {
                let mut out =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                out.write_all(plain).unwrap();
                out.finish().unwrap()
            }
            Self::Snappy => snap::raw::Encoder::new().compress_vec(plain).unwrap(),
            Self::XerialSnappy => {
                let mut out = XERIAL_HEADER.to_vec();
                for block in plain.chunks(32 * 1024).map(|chunk| Self::Snappy.compress(chunk)) {
                    out.put_u32(block.len() as u32);
                    out.put_slice(&block);
                }
                out
            }
            Self::Lz4 => {
                let mut out = lz4_flex::frame::FrameEncoder::new(Vec::new());
                out.write_all(plain).unwrap();
                out.finish().unwrap()
            }
            Self::Zstd => zstd::encode_all(plain, 1).unwrap(),
        }
    }

    fn decompress(self, payload: &[u8]) -> Vec<u8> {
        match self {
            Self::None => payload.to_vec(),
            Self::Gzip => read_all(flate2::read::GzDecoder::new(payload)),
            Self::Snappy => snap::raw::Decoder::new().decompress_vec(payload).unwrap(),
            Self::XerialSnappy => {
                let (mut blocks, mut plain) = (&payload[XERIAL_HEADER.len()..], Vec::new());
                while !blocks.is_empty() {
                    let length = blocks.get_u32() as usize;
                    plain.extend(Self::Snappy.decompress(&blocks.copy_to_bytes(length)));
                }
                plain
            }
            Self::Lz4 => read_all(lz4_flex::frame::FrameDecoder::new(payload)),
            Self::Zstd => zstd::decode_all(payload).unwrap(),
        }
    }
}

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub attributes: i8,
    pub timestamp_delta: i64,
    pub offset_delta: i32,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(Option<Bytes>, Option<Bytes>)>,
}

impl Record {
    pub fn new(key: Option<&str>, value: Option<&str>) -> Self {
        let bytes = |text: &str| Bytes::copy_from_slice(text.as_bytes());
        Self { key: key.map(bytes), value: value.map(bytes), ..Self::default() }
    }

    /// The record without the length that goes before it.
    pub fn body(&self) -> Vec<u8> {
        let mut body = vec![self.attributes as u8];
        put_varint(&mut body, self.timestamp_delta);
        put_varint(&mut body, self.offset_delta.into());
        put_sized(&mut body, self.key.as_deref());
        put_sized(&mut body, self.value.as_deref());
        put_varint(&mut body, self.headers.len() as i64);
        for (name, value) in &self.headers {
            put_sized(&mut body, name.as_deref());
            put_sized(&mut body, value.as_deref());
        }
        body
    }

    fn decode(records: &mut Bytes) -> Self {
        let body = &mut get_sized(records).unwrap();
        Self {
            attributes: body.get_i8(),
            timestamp_delta: get_varint(body),
            offset_delta: get_varint(body) as i32,
            key: get_sized(body),
            value: get_sized(body),
            headers: (0..get_varint(body)).map(|_| (get_sized(body), get_sized(body))).collect(),
        }
    }
}

/// A record as a consumer sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredRecord {
    pub offset: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub base_offset: i64,
    pub leader_epoch: i32,
    pub magic: i8,
    pub codec: Codec,
    /// The attributes other than the codec.
    pub flags: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub count: i32,
    pub records: Vec<Record>,
}

impl Batch {
    /// A valid batch of these records, numbered from 0 and stamped with the present time.
    pub fn new(records: impl IntoIterator<Item = Record>) -> Self {
        let number = |(record, offset_delta)| Record { offset_delta, ..record };
        let records: Vec<_> = records.into_iter().zip(0..).map(number).collect();
        let batch = Self {
            base_offset: 0,
            leader_epoch: -1,
            magic: 2,
            codec: Codec::None,
            flags: 0,
            last_offset_delta: records.len() as i32 - 1,
            base_timestamp: -1,
            max_timestamp: -1,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            count: records.len() as i32,
            records,
        };
        batch.at(now_ms())
    }

    /// Records with these values and no keys.
    pub fn of(values: &[&str]) -> Self {
        Self::new(values.iter().map(|value| Record::new(None, Some(value))))
    }

    /// Records with keys. A value of `None` is a tombstone.
    pub fn keyed(pairs: &[(&str, Option<&str>)]) -> Self {
        Self::new(pairs.iter().map(|(key, value)| Record::new(Some(key), *value)))
    }

    /// One record with a value of this many bytes.
    pub fn filled(size: usize) -> Self {
        Self::new([Record { value: Some(vec![b'x'; size].into()), ..Record::default() }])
    }

    pub fn at(self, base_timestamp: i64) -> Self {
        let latest = self.records.iter().map(|record| record.timestamp_delta).max().unwrap_or(0);
        Self { base_timestamp, max_timestamp: base_timestamp + latest, ..self }
    }

    pub fn compressed(self, codec: Codec) -> Self {
        Self { codec, ..self }
    }

    pub fn idempotent(self, producer_id: i64, producer_epoch: i16, base_sequence: i32) -> Self {
        Self { producer_id, producer_epoch, base_sequence, ..self }
    }

    pub fn next_offset(&self) -> i64 {
        self.base_offset + i64::from(self.last_offset_delta) + 1
    }

    pub fn stored_records(&self) -> impl Iterator<Item = StoredRecord> {
        self.records.iter().map(|record| StoredRecord {
            offset: self.base_offset + i64::from(record.offset_delta),
            key: record.key.clone(),
            value: record.value.clone(),
        })
    }

    pub fn encode(&self) -> Bytes {
        self.around(&self.codec.compress(&self.plain_records()))
    }

    /// The records as they are before compression.
    pub fn plain_records(&self) -> Vec<u8> {
        let mut plain = Vec::new();
        self.records.iter().for_each(|record| put_sized(&mut plain, Some(&record.body())));
        plain
    }

    /// This batch's header, with a true length and checksum, before any payload.
    pub fn around(&self, payload: &[u8]) -> Bytes {
        let mut out = Vec::with_capacity(HEADER_SIZE + payload.len());
        out.put_i64(self.base_offset);
        out.put_i32((HEADER_SIZE - PREFIX_SIZE + payload.len()) as i32);
        out.put_i32(self.leader_epoch);
        out.put_i8(self.magic);
        out.put_u32(0);
        out.put_i16(self.flags | self.codec.id());
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.count);
        out.put_slice(payload);
        repair_crc(&mut out);
        out.into()
    }

    /// The whole batches in a fetch's records; a cut-off last one is left out, as a consumer
    /// leaves it. Panics on a wrong checksum.
    pub fn decode_all(mut bytes: &[u8]) -> Vec<Self> {
        let mut batches = Vec::new();
        while let Some(mut length) = bytes.get(8..PREFIX_SIZE)
            && let Some((one, rest)) =
                bytes.split_at_checked(PREFIX_SIZE + length.get_u32() as usize)
        {
            batches.push(Self::decode(one));
            bytes = rest;
        }
        batches
    }

    fn decode(bytes: &[u8]) -> Self {
        let (mut header, payload) = bytes.split_at(HEADER_SIZE);
        let (base_offset, _length) = (header.get_i64(), header.get_i32());
        let (leader_epoch, magic) = (header.get_i32(), header.get_i8());
        let crc = header.get_u32();
        assert_eq!(crc, crc32c::crc32c(&bytes[CRC.end..]), "the batch at {base_offset} is damaged");
        let attributes = header.get_i16();
        let codec = Codec::of(attributes, payload);
        let mut plain = Bytes::from(codec.decompress(payload));
        let next_record = || plain.has_remaining().then(|| Record::decode(&mut plain));
        Self {
            base_offset,
            leader_epoch,
            magic,
            codec,
            flags: attributes & !CODEC_MASK,
            last_offset_delta: header.get_i32(),
            base_timestamp: header.get_i64(),
            max_timestamp: header.get_i64(),
            producer_id: header.get_i64(),
            producer_epoch: header.get_i16(),
            base_sequence: header.get_i32(),
            count: header.get_i32(),
            records: std::iter::from_fn(next_record).collect(),
        }
    }
}

/// Makes the checksum of one edited batch true again, so that a server has to look deeper.
pub fn repair_crc(batch: &mut [u8]) {
    if let Some(covered) = batch.get(CRC.end..) {
        let crc = crc32c::crc32c(covered);
        batch[CRC].copy_from_slice(&crc.to_be_bytes());
    }
}

pub fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

pub fn put_sized(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.put_slice(bytes.unwrap_or_default());
}

fn get_varint(bytes: &mut Bytes) -> i64 {
    let mut zigzag = 0;
    for shift in (0..).step_by(7) {
        let byte = bytes.get_u8();
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            break;
        }
    }
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

fn get_sized(bytes: &mut Bytes) -> Option<Bytes> {
    usize::try_from(get_varint(bytes)).ok().map(|length| bytes.split_to(length))
}
