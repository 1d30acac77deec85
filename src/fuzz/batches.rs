//! Record batches, and the framing of their codecs.

use std::io::Read;
use std::time::Duration;

use crate::protocol::{Batch, BatchBuilder, Header, Record, Rules, Workspace, admit, single_batch};
use crate::types::{Codec, Levels, Offset, Timestamp};

const CODECS: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];
const LIMIT: usize = 1 << 20;
const NOW: Timestamp = Timestamp(1_700_000_000_000);

// Where a header's length and checksum lie, and where what each covers begins.
const LENGTH: std::ops::Range<usize> = 8..12;
const CRC: std::ops::Range<usize> = 17..21;

pub fn sample(codec: Codec) -> Vec<u8> {
    let (mut builder, headers) = (BatchBuilder::new(NOW), [(&b"h"[..], Some(&b"1"[..]))]);
    builder.push(Some(b"key"), Some(&[b'v'; 40]));
    builder.push_renumbered(
        Record::new(NOW, Some(b"k"), None).with_headers(headers.into_iter(), &mut Vec::new()),
    );
    builder.finish(codec).encode(None)
}

/// No fuzzer gets past a checksum, so a batch at the front of `bytes` is given the right one.
pub fn reseal(bytes: &mut [u8]) {
    if let Ok(size) = Batch::parse(bytes).map(|it| it.header.size()) {
        let crc = crc32c::crc32c(&bytes[CRC.end..size]);
        bytes[CRC].copy_from_slice(&crc.to_be_bytes());
    }
}

/// The batch that `bytes` would be with the right length and checksum.
fn framed(mut bytes: Vec<u8>) -> Vec<u8> {
    if bytes.len() >= Header::SIZE {
        let length = (bytes.len() - LENGTH.end) as u32;
        bytes[LENGTH].copy_from_slice(&length.to_be_bytes());
        reseal(&mut bytes);
    }
    bytes
}

pub fn batches() -> Vec<Vec<u8>> {
    let samples = CODECS.map(sample).into_iter().chain([claiming_an_early_append_time()]);
    samples.zip(0..).map(|(batch, rules)| [vec![rules], batch].concat()).collect()
}

fn claiming_an_early_append_time() -> Vec<u8> {
    let (mut batch, flags, max_timestamp) = (sample(Codec::None), 22, 35..43);
    batch[flags] |= 0x08;
    batch[max_timestamp].fill(0);
    batch
}

/// A byte that picks the topic's rules, and a batch. What is admitted holds the records that came.
pub fn admit_one(input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let rules = Rules {
        max_size: LIMIT,
        needs_keys: choice & 8 != 0,
        log_append_time: choice & 16 != 0,
        max_past: Duration::MAX,
        max_future: if choice & 32 != 0 { Duration::MAX } else { Duration::from_hours(1) },
        codec: CODECS.get(usize::from(choice & 7)).copied(),
        levels: Levels::USUAL,
    };
    let bytes = framed(bytes.to_vec());
    let Ok(sent) = single_batch(&bytes) else { return };
    // A mirror takes these from its primary, unadmitted.
    let _marks = (sent.marker(), sent.coordinator_epoch(), sent.header.end_offset());
    let mut workspace = Workspace { scratch: &mut Vec::new(), limit: LIMIT, effort: 0 };
    let Ok(admitted) = admit(sent, &rules, NOW, &mut workspace) else { return };
    let (stored, [first, second]) = (admitted.batch(), &mut [Vec::new(), Vec::new()]);
    stored.verify().unwrap();
    let [sent_records, stored_records] =
        [(sent, first), (stored, second)].map(|(batch, scratch)| {
            Vec::from_iter(batch.records(scratch, 2 * LIMIT).unwrap().map(Result::unwrap))
        });
    assert_eq!(stored.header.end_offset(), Offset(sent_records.len() as i64));
    assert_eq!(stored_records.len(), sent_records.len());
    for ((sent, kept), place) in sent_records.iter().zip(stored_records).zip(0..) {
        assert_eq!((kept.offset, kept.key, kept.value), (Offset(place), sent.key, sent.value));
        assert!(kept.headers().eq(sent.headers()));
        assert!(kept.timestamp <= stored.header.max_timestamp());
    }
}

pub fn bodies() -> Vec<Vec<u8>> {
    let body =
        |(codec, number): (&Codec, u8)| [&[number], &sample(*codec)[Header::SIZE..]].concat();
    CODECS.iter().zip(0..).skip(1).map(body).collect()
}

/// A codec's number, and a body. It stays within its limit, and LZ4's framing, which is our own,
/// gives what the crate's does.
pub fn inflate(input: &[u8]) {
    let Some((&number, body)) = input.split_first() else { return };
    let codec = CODECS[usize::from(number) % CODECS.len()];
    let bytes = framed([&sample(codec)[..Header::SIZE], body].concat());
    let scratch = &mut Vec::new();
    let Ok(len) = Batch::parse(&bytes).unwrap().records(scratch, LIMIT).map(|it| it.bytes_left())
    else {
        return;
    };
    assert!(len <= LIMIT);
    let mut theirs = Vec::new();
    if codec == Codec::Lz4
        && lz4_flex::frame::FrameDecoder::new(body).read_to_end(&mut theirs).is_ok()
    {
        // The crate's reader ends with the first frame.
        assert!(scratch[..len].starts_with(&theirs));
    }
}
