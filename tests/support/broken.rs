//! Every way in which a produced batch can be wrong in itself, whatever the topic.

use bytes::Bytes;

use super::batch::{CONTROL, HEADER_SIZE, put_varint};
use super::{Batch, Codec};

/// A name, and what goes in a produce request's `records`.
pub type Broken = (String, Bytes);

pub fn all() -> Vec<Broken> {
    let mut all = framing();
    for codec in Codec::ALL {
        let good = Batch::keyed(&[("a", Some("1")), ("b", Some("2"))]).compressed(codec);
        let cases = headers(&good).into_iter().chain(records(&good)).chain(streams(&good));
        all.extend(cases.map(|(name, bytes)| (format!("{name} ({codec:?})"), bytes)));
    }
    all
}

fn framing() -> Vec<Broken> {
    let good = Batch::of(&["a", "b"]);
    let bytes = good.encode();
    let patched = |at: usize, patch: &[u8]| {
        let mut bytes = bytes.to_vec();
        bytes[at..at + patch.len()].copy_from_slice(patch);
        Bytes::from(bytes)
    };
    let length = |length: i32| patched(8, &length.to_be_bytes());
    let cases = [
        ("no bytes", Bytes::new()),
        ("less than a length", bytes.slice(..7)),
        ("half a header", bytes.slice(..HEADER_SIZE / 2)),
        ("last byte missing", bytes.slice(..bytes.len() - 1)),
        ("two batches", [&bytes[..], &bytes[..]].concat().into()),
        ("wrong checksum", patched(17, &[1, 2, 3, 4])),
        ("negative length", length(-1)),
        ("length of zero", length(0)),
        ("length below a header", length(30)),
        ("huge length", length(i32::MAX)),
        ("magic 0", patched(16, &[0])),
        ("magic 1", patched(16, &[1])),
        ("magic 3", patched(16, &[3])),
        ("unknown codec", Batch { flags: 5, ..good }.encode()),
    ];
    cases.map(|(name, bytes)| (name.to_owned(), bytes)).into()
}

fn headers(good: &Batch) -> Vec<(&'static str, Bytes)> {
    let counting = |count: i32| Batch { count, last_offset_delta: count - 1, ..good.clone() };
    let cases = [
        ("no records", Batch::new([]).compressed(good.codec)),
        ("negative count", counting(-1)),
        ("count too low", counting(1)),
        ("count too high", counting(3)),
        ("huge count", counting(i32::MAX)),
        ("last offset beyond the count", Batch { last_offset_delta: 5, ..good.clone() }),
        ("base offset set", Batch { base_offset: 7, ..good.clone() }),
        ("control batch", Batch { flags: CONTROL, ..good.clone() }),
        ("producer without a sequence", good.clone().idempotent(77, 0, -1)),
    ];
    cases.map(|(name, batch)| (name, batch.encode())).into()
}

fn records(good: &Batch) -> Vec<(&'static str, Bytes)> {
    let single = Batch::of(&["v"]).compressed(good.codec);
    let body = single.records[0].body();
    let holding = |plain: &[u8]| single.around(&good.codec.compress(plain));
    let claiming = |length: i64, body: &[u8]| {
        let mut plain = Vec::new();
        put_varint(&mut plain, length);
        holding(&[&plain, body].concat())
    };
    let sized = |body: &[u8]| claiming(body.len() as i64, body);
    // Attributes, timestamp delta and offset delta come first, and are zero.
    let fields = |varints: &[i64]| {
        let mut body = vec![0, 0, 0];
        varints.iter().for_each(|varint| put_varint(&mut body, *varint));
        sized(&body)
    };
    vec![
        ("record longer than the batch", claiming(1000, &body)),
        ("record shorter than its fields", claiming(3, &body)),
        ("record of negative length", claiming(-5, &body)),
        ("bytes after a record's fields", sized(&[&body[..], &[0, 0]].concat())),
        ("bytes after the last record", holding(&[single.plain_records(), vec![0]].concat())),
        ("endless varint", holding(&[0xff; 20])),
        ("key longer than its record", fields(&[1000, -1, 0])),
        ("value longer than its record", fields(&[-1, 1000, 0])),
        ("negative header count", fields(&[-1, -1, -2])),
        ("huge header count", fields(&[-1, -1, i32::MAX.into()])),
        ("null header name", fields(&[-1, -1, 1, -1, -1])),
    ]
}

fn streams(good: &Batch) -> Vec<(&'static str, Bytes)> {
    let payload = good.codec.compress(&good.plain_records());
    vec![
        ("no payload", good.around(&[])),
        ("half a payload", good.around(&payload[..payload.len() / 2])),
        ("garbage for a payload", good.around(&[0x55; 40])),
    ]
}
