//! The records inside a batch, borrowed from its bytes.

use super::batch::{BatchError, Header};
use crate::types::{Offset, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    /// None in a tombstone.
    pub value: Option<&'a [u8]>,
    /// The count and the headers, still encoded.
    pub(super) headers: &'a [u8],
}

/// A key and a value.
pub type RecordHeader<'a> = (&'a [u8], Option<&'a [u8]>);

impl<'a> Record<'a> {
    /// It has no headers, and a batch gives it its offset.
    pub fn new(timestamp: Timestamp, key: Option<&'a [u8]>, value: Option<&'a [u8]>) -> Self {
        Self { offset: Offset(0), timestamp, key, value, headers: &[0] }
    }

    pub fn headers(&self) -> impl Iterator<Item = RecordHeader<'a>> + Clone + use<'a> {
        let mut fields = Reader(self.headers);
        (0..fields.int().unwrap_or(0)).map_while(move |_| Some((fields.bytes()??, fields.bytes()?)))
    }

    /// The record with other headers, which it keeps in `encoded`.
    pub fn with_headers<'h>(
        self,
        headers: impl Iterator<Item = RecordHeader<'h>> + Clone,
        encoded: &'a mut Vec<u8>,
    ) -> Self {
        encoded.clear();
        put_varint(encoded, headers.clone().count() as i64);
        headers.flat_map(|(key, value)| [Some(key), value]).for_each(|it| put_bytes(encoded, it));
        Self { headers: encoded, ..self }
    }

    /// It takes no more than this in any batch.
    pub fn size_bound(&self) -> usize {
        const VARINTS: usize = 32;
        let len = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
        VARINTS + len(self.key) + len(self.value) + self.headers.len()
    }

    /// Appends the record in the form that it has in a batch with this header.
    pub(super) fn write(&self, header: &Header, out: &mut Vec<u8>) {
        let start = out.len();
        out.push(0);
        put_varint(out, self.timestamp.0.wrapping_sub(header.base_timestamp().0));
        put_varint(out, self.offset - header.base_offset());
        put_bytes(out, self.key);
        put_bytes(out, self.value);
        out.extend_from_slice(self.headers);
        // The length goes first, and is known last.
        let len = out.len() - start;
        put_varint(out, len as i64);
        out[start..].rotate_left(len);
    }
}

/// Walks uncompressed records, and fails unless they fill their bytes exactly.
#[derive(Clone)]
pub struct Records<'a> {
    header: Header,
    rest: Reader<'a>,
    left: i32,
}

impl<'a> Records<'a> {
    pub(super) fn new(header: Header, bytes: &'a [u8]) -> Self {
        Self { header, rest: Reader(bytes), left: header.record_count() }
    }

    /// The size of the records not yet walked.
    pub fn bytes_left(&self) -> usize {
        self.rest.0.len()
    }

    fn read(&mut self) -> Option<Record<'a>> {
        let mut fields = Reader(self.rest.bytes()??);
        fields.take(1)?; // Attributes: none are defined.
        let created = self.header.base_timestamp().0.wrapping_add(fields.varint(10)?);
        let offset = Offset(self.header.base_offset().0.checked_add(fields.int()?.into())?);
        let (key, value) = (fields.bytes()?, fields.bytes()?);
        let headers = fields.0;
        for _ in 0..u32::try_from(fields.int()?).ok()? {
            fields.bytes()??; // A header's key cannot be null.
            fields.bytes()?;
        }
        let timestamp = match self.header.has_log_append_time() {
            true => self.header.max_timestamp(),
            false => Timestamp(created),
        };
        fields.0.is_empty().then_some(Record { offset, timestamp, key, value, headers })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.left == 0 && self.rest.0.is_empty() {
            return None;
        }
        if self.left > 0
            && let Some(record) = self.read()
        {
            self.left -= 1;
            return Some(Ok(record));
        }
        (self.left, self.rest) = (0, Reader(&[]));
        Some(Err(BatchError::BadRecord))
    }
}

/// Each method gives None if the bytes are malformed.
#[derive(Clone)]
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn varint(&mut self, max_len: usize) -> Option<i64> {
        let mut zigzag = 0u64;
        for (index, byte) in self.0.iter().take(max_len).enumerate() {
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if *byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        None
    }

    fn int(&mut self) -> Option<i32> {
        self.varint(5)?.try_into().ok()
    }

    /// A length and that many bytes; a negative length is null.
    fn bytes(&mut self) -> Option<Option<&'a [u8]>> {
        match usize::try_from(self.int()?) {
            Ok(len) => self.take(len).map(Some),
            Err(_) => Some(None),
        }
    }
}

fn put_bytes(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}

fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
