//! Decodes a message from outside without trusting its array lengths.
//!
//! `kafka-protocol` reserves room for as many elements as the wire claims. A buffer cannot tell
//! such a count from any other integer, so this one shrinks *every* large integer to a ceiling,
//! and allows fewer reads than that ceiling. An array that was shrunk then runs out of reads, so a
//! pass that succeeds proves that every count was honest. A shrunken byte length is restored when
//! the bytes are taken. If a plain integer was shrunk, a second pass reads the true values.
//! The number of an unknown tagged field stays shrunk if it is over 65,536; nothing goes by those.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

/// The most fields that one message may hold. It bounds what decoding can allocate.
const MAX_FIELDS: usize = 1 << 20;

/// Timeouts and sizes below this are left alone, which spares most messages the second pass.
const MIN_CEILING: u32 = 1 << 16;

/// A varint is shrunk from its third byte on.
const TWO_VARINT_BYTES: u32 = 14;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it holds more than {MAX_FIELDS} fields")]
    TooManyFields,
    #[error("{0}")]
    Malformed(String),
}

/// Decodes a `T` from the front of `bytes`, and leaves there what follows it.
pub fn decode<T: Decodable>(bytes: &mut Bytes, version: i16) -> Result<T, DecodeError> {
    let (value, guard) = pass(bytes, version, true)?;
    let (value, guard) = if guard.shrunk_ints == 0 {
        (value, guard)
    } else {
        drop(value);
        pass(bytes, version, false)?
    };
    *bytes = guard.rest;
    Ok(value)
}

fn pass<T: Decodable>(
    bytes: &Bytes,
    version: i16,
    shrink_ints: bool,
) -> Result<(T, Guard), DecodeError> {
    // Only an empty string takes a read and no byte, and its length took one.
    let reads = (2 * bytes.len() + 1).min(MAX_FIELDS);
    let mut guard = Guard {
        rest: bytes.clone(),
        reads,
        ceiling: (reads as u32 + 2).next_multiple_of(MIN_CEILING),
        shrink_ints,
        shrunk_ints: 0,
        shrunk: None,
        varint: Varint::default(),
    };
    match T::decode(&mut guard, version) {
        Ok(value) => Ok((value, guard)),
        Err(_) if guard.reads == 0 => Err(DecodeError::TooManyFields),
        Err(error) => Err(DecodeError::Malformed(error.to_string().trim_end().to_owned())),
    }
}

struct Guard {
    rest: Bytes,
    /// Reads still allowed; always below the ceiling.
    reads: usize,
    ceiling: u32,
    shrink_ints: bool,
    /// Fixed-width integers that were shrunk and did not turn out to be byte lengths.
    shrunk_ints: usize,
    /// Set while the latest read was a shrunken one.
    shrunk: Option<Shrunk>,
    varint: Varint,
}

struct Shrunk {
    by: usize,
    fixed_width: bool,
}

/// The varint that the decoder seems to be in the middle of.
#[derive(Default)]
struct Varint {
    bytes_read: u8,
    /// The part above the first two bytes, as far as it has not been handed over yet.
    high: Option<u32>,
}

impl Guard {
    /// Looks at the rest of a varint after its first two bytes, and shrinks it.
    fn shrink_high_part(&self) -> (u32, Shrunk) {
        let mut high = 0;
        for (byte, shift) in self.rest.iter().zip([0, 7, 14]) {
            high |= u32::from(byte & 0x7f) << shift;
            if *byte < 0x80 {
                break;
            }
        }
        let kept = high.min(self.ceiling >> TWO_VARINT_BYTES);
        (kept, Shrunk { by: ((high - kept) as usize) << TWO_VARINT_BYTES, fixed_width: false })
    }
}

impl Buf for Guard {
    fn remaining(&self) -> usize {
        self.chunk().len()
    }

    fn chunk(&self) -> &[u8] {
        if self.reads == 0 { &[] } else { &self.rest }
    }

    fn advance(&mut self, count: usize) {
        self.reads = self.reads.saturating_sub(1);
        self.shrunk = None;
        self.varint = Varint::default();
        self.rest.advance(count);
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let value = self.try_get_u32()? as i32;
        let ceiling = self.ceiling as i32;
        if !self.shrink_ints || value <= ceiling {
            return Ok(value);
        }
        self.shrunk_ints += 1;
        self.shrunk = Some(Shrunk { by: (value - ceiling) as usize, fixed_width: true });
        Ok(ceiling)
    }

    /// Only varints and booleans are read through here. Each call takes one byte and keeps its top
    /// bit, so a run of booleans that looks like a varint still reads as it should. A count right
    /// after three of them may not, but no client writes `true` with its top bit set.
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let Varint { bytes_read, high } = std::mem::take(&mut self.varint);
        if bytes_read < 2 {
            let byte = self.try_get_i8()? as u8;
            self.varint.bytes_read = if byte < 0x80 { 0 } else { bytes_read + 1 };
            return Ok(byte);
        }
        let (high, shrunk) = match high.zip(self.shrunk.take()) {
            Some(begun) => begun,
            None => self.shrink_high_part(),
        };
        let goes_on = self.try_get_i8()? as u8 & 0x80;
        self.shrunk = Some(shrunk);
        if goes_on != 0 {
            self.varint = Varint { bytes_read, high: Some(high >> 7) };
        }
        Ok(high as u8 & 0x7f | goes_on)
    }
}

impl ByteBuf for Guard {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.rest.slice(range)
    }

    fn get_bytes(&mut self, len: usize) -> Bytes {
        let bytes = self.rest.slice(..len);
        self.advance(len);
        bytes
    }

    fn try_get_bytes(&mut self, mut len: usize) -> Result<Bytes, NotEnoughBytesError> {
        if let Some(shrunk) = self.shrunk.take() {
            len += shrunk.by;
            self.shrunk_ints -= usize::from(shrunk.fixed_width);
        }
        if len > self.remaining() {
            return Err(NotEnoughBytesError);
        }
        Ok(self.get_bytes(len))
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
    use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
    use kafka_protocol::messages::{MetadataRequest, ProduceRequest};
    use kafka_protocol::protocol::Encodable;

    use super::*;

    const BOOLEANS: [u8; 6] = [0, 1, 0x7f, 0x80, 0x81, 0xff];

    fn encode(message: &impl Encodable, version: i16) -> Bytes {
        let mut bytes = Vec::new();
        message.encode(&mut bytes, version).unwrap();
        bytes.into()
    }

    #[test]
    fn a_false_count_is_refused_in_both_encodings() {
        let fixed = [0x7f, 0xff, 0xff, 0xff, 0, 0, 0, 0];
        assert!(decode::<MetadataRequest>(&mut fixed.to_vec().into(), 4).is_err());
        let varint = [0xff, 0xff, 0xff, 0xff, 0x0f, 1, 0, 1, 0];
        assert!(decode::<MetadataRequest>(&mut varint.to_vec().into(), 9).is_err());
    }

    #[test]
    fn large_lengths_and_integers_come_through_whole() {
        for version in [3, 9] {
            for len in [0, 127, 16_383, 16_384, 70_000, (1 << 21) - 1, 1 << 21, 5_000_000] {
                let records = Some(vec![7; len].into());
                let partition = PartitionProduceData::default().with_records(records);
                let topic = TopicProduceData::default().with_partition_data(vec![partition; 2]);
                let sent = ProduceRequest::default()
                    .with_timeout_ms(if len % 2 == 0 { i32::MAX } else { 30_000 })
                    .with_topic_data(vec![topic]);
                let mut bytes = encode(&sent, version);
                assert!(decode::<ProduceRequest>(&mut bytes, version).unwrap() == sent, "{len}");
                assert!(bytes.is_empty());
            }
        }
    }

    #[test]
    fn any_byte_but_zero_is_true() {
        let bytes = [0, 0xff, 0, 0];
        let request: MetadataRequest = decode(&mut bytes.to_vec().into(), 12).unwrap();
        assert!(request.allow_auto_topic_creation && !request.include_topic_authorized_operations);

        for (version, topics, tags) in [(8, &[0; 4][..], &[][..]), (9, &[1], &[0])] {
            for flags in (0..216).map(|n| [n, n / 6, n / 36].map(|it| BOOLEANS[it % 6])) {
                let mut bytes = Bytes::from([topics, &flags, tags].concat());
                let expected = MetadataRequest::decode(&mut bytes.clone(), version).unwrap();
                assert_eq!(decode::<MetadataRequest>(&mut bytes, version).unwrap(), expected);
                assert!(bytes.is_empty(), "{flags:?}");
            }
        }
    }

    #[test]
    fn an_honest_array_is_refused_only_past_the_limit() {
        for version in [4, 9] {
            let with_topics = |count| {
                let topics = vec![MetadataRequestTopic::default(); count];
                let request = MetadataRequest::default().with_topics(Some(topics));
                decode::<MetadataRequest>(&mut encode(&request, version), version)
            };
            assert_eq!(with_topics(100_000).unwrap().topics.unwrap().len(), 100_000);
            assert!(matches!(with_topics(600_000), Err(DecodeError::TooManyFields)));
        }
    }
}
