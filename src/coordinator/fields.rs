//! The fields that records are made of. The compact ones, and tags, are KIP-482's.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, TryGetError};

use super::Unreadable;

/// The first of the tags for what Kafka does not store. Its readers skip them.
pub const OWN_TAGS: usize = 10_000;

pub fn put_string(out: &mut Vec<u8>, string: &str) {
    out.put_i16(string.len().try_into().expect("longer names are refused"));
    out.put_slice(string.as_bytes());
}

pub fn string(input: &mut &[u8]) -> Result<Arc<str>, Unreadable> {
    let length = input.try_get_u16()?.into();
    Ok(text(take(input, length)?)?.into())
}

pub fn put_millis(out: &mut Vec<u8>, span: Duration) {
    out.put_i32(span.as_millis().try_into().expect("it came from a 32-bit field"));
}

/// The length of a compact string or array, which may be null.
pub fn put_length(out: &mut Vec<u8>, length: Option<usize>) {
    put_varint(out, length.map_or(0, |length| length + 1));
}

pub fn length(input: &mut &[u8]) -> Result<Option<usize>, Unreadable> {
    Ok(varint(input)?.checked_sub(1))
}

pub fn put_compact_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_length(out, bytes.map(<[u8]>::len));
    out.put_slice(bytes.unwrap_or_default());
}

pub fn compact_bytes<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Unreadable> {
    length(input)?.map(|length| take(input, length)).transpose()
}

pub fn put_compact_string(out: &mut Vec<u8>, string: Option<&str>) {
    put_compact_bytes(out, string.map(str::as_bytes));
}

pub fn compact_string<'a>(input: &mut &'a [u8]) -> Result<Option<&'a str>, Unreadable> {
    compact_bytes(input)?.map(text).transpose()
}

/// A field that may not be null.
pub fn required<T>(field: Result<Option<T>, Unreadable>) -> Result<T, Unreadable> {
    field?.ok_or(Unreadable::Malformed)
}

/// Ends a structure with those of `fields` that are there. Their tags must ascend.
pub fn put_tags(out: &mut Vec<u8>, fields: &[(usize, Option<&[u8]>)]) {
    let present = fields.iter().filter_map(|&(tag, field)| Some((tag, field?)));
    put_varint(out, present.clone().count());
    for (tag, field) in present {
        put_varint(out, tag);
        put_varint(out, field.len());
        out.put_slice(field);
    }
}

/// Reads the end of a structure, and gives the fields that have the `wanted` tags.
pub fn tags<'a, const N: usize>(
    input: &mut &'a [u8],
    wanted: [usize; N],
) -> Result<[Option<&'a [u8]>; N], Unreadable> {
    let mut found = [None; N];
    for _ in 0..varint(input)? {
        let (tag, length) = (varint(input)?, varint(input)?);
        let field = take(input, length)?;
        if let Some(place) = wanted.iter().position(|&wanted| wanted == tag) {
            found[place] = Some(field);
        }
    }
    Ok(found)
}

fn put_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.put_u8(number as u8 | 0x80);
        number >>= 7;
    }
    out.put_u8(number as u8);
}

fn varint(input: &mut &[u8]) -> Result<usize, Unreadable> {
    let mut number = 0;
    for shift in (0..32).step_by(7) {
        let byte = input.try_get_u8()?;
        number |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Unreadable::Malformed)
}

fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8], Unreadable> {
    input.split_off(..length).ok_or(Unreadable::Malformed)
}

fn text(bytes: &[u8]) -> Result<&str, Unreadable> {
    str::from_utf8(bytes).map_err(|_| Unreadable::Malformed)
}

impl From<TryGetError> for Unreadable {
    fn from(_: TryGetError) -> Self {
        Self::Malformed
    }
}
