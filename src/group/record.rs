//! The records of the offsets topic, laid out as Apache Kafka's so that its tools read them.
//!
//! Each key and value starts with a version. The operations refuse strings that would not fit, so
//! encoding cannot fail.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, TryGetError};

use super::classic::{Generation, Profile, StoredGroup, StoredMember};
use super::{Committed, Name};
use crate::coordinator::{Stored, Unreadable};
use crate::types::{LeaderEpoch, Offset, PartitionIndex, Timestamp, TopicId};

/// A key's version says what kind of record it is.
const OFFSET_KEY: i16 = 1;
const GROUP_KEY: i16 = 2;
const OFFSET_VALUE: i16 = 4;
const GROUP_VALUE: i16 = 3;

const TOPIC_ID_TAG: usize = 0;
/// Kafka writes an offset with its own expiry as version 1, which has no topic id. A tag far from
/// Kafka's keeps both, and other readers skip it (KIP-482).
const EXPIRY_TAG: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    Offset { group: Name, topic: Name, partition: PartitionIndex, value: Option<Committed> },
    Group { group: Name, value: Option<StoredGroup> },
}

impl Stored for Record {
    fn key(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(64);
        match self {
            Self::Offset { group, topic, partition, .. } => {
                out.put_i16(OFFSET_KEY);
                put_string(&mut out, Some(group));
                put_string(&mut out, Some(topic));
                out.put_i32(partition.0);
            }
            Self::Group { group, .. } => {
                out.put_i16(GROUP_KEY);
                put_string(&mut out, Some(group));
            }
        }
        out
    }

    fn value(&self) -> Option<Vec<u8>> {
        match self {
            Self::Offset { value, .. } => value.as_ref().map(encode_offset),
            Self::Group { value, .. } => value.as_ref().map(encode_group),
        }
    }

    fn decode(mut key: &[u8], value: Option<&[u8]>) -> Result<Self, Unreadable> {
        let key = &mut key;
        match key.try_get_i16()? {
            OFFSET_KEY => Ok(Self::Offset {
                group: string(key)?,
                topic: string(key)?,
                partition: PartitionIndex(key.try_get_i32()?),
                value: value.map(decode_offset).transpose()?,
            }),
            GROUP_KEY => {
                Ok(Self::Group { group: string(key)?, value: value.map(decode_group).transpose()? })
            }
            found => Err(Unreadable::Version { what: "a key", found, known: "1 and 2" }),
        }
    }
}

fn encode_offset(committed: &Committed) -> Vec<u8> {
    let mut out = Vec::with_capacity(64);
    out.put_i16(OFFSET_VALUE);
    out.put_i64(committed.offset.0);
    out.put_i32(LeaderEpoch::to_wire(committed.leader_epoch));
    put_varint(&mut out, committed.metadata.len() + 1);
    out.put_slice(committed.metadata.as_bytes());
    out.put_i64(committed.committed_at.0);
    put_varint(&mut out, 1 + usize::from(committed.expires_at.is_some()));
    put_tagged(&mut out, TOPIC_ID_TAG, committed.topic_id.0.as_bytes());
    if let Some(expires_at) = committed.expires_at {
        put_tagged(&mut out, EXPIRY_TAG, &expires_at.0.to_be_bytes());
    }
    out
}

fn decode_offset(mut value: &[u8]) -> Result<Committed, Unreadable> {
    let value = &mut value;
    match value.try_get_i16()? {
        OFFSET_VALUE => {}
        found => return Err(Unreadable::Version { what: "an offset", found, known: "4" }),
    }
    let offset = Offset(value.try_get_i64()?);
    let leader_epoch = LeaderEpoch::from_wire(value.try_get_i32()?);
    let length = varint(value)?.saturating_sub(1);
    let metadata = text(value, length)?.into();
    let committed_at = Timestamp(value.try_get_i64()?);
    let (mut topic_id, mut expires_at) = (None, None);
    for _ in 0..varint(value)? {
        let (tag, length) = (varint(value)?, varint(value)?);
        let mut field = take(value, length)?;
        match tag {
            TOPIC_ID_TAG => topic_id = Some(TopicId(uuid::Uuid::from_u128(field.try_get_u128()?))),
            EXPIRY_TAG => expires_at = Some(Timestamp(field.try_get_i64()?)),
            _ => {}
        }
    }
    let topic_id = topic_id.ok_or(Unreadable::Malformed)?;
    Ok(Committed { offset, leader_epoch, metadata, topic_id, committed_at, expires_at })
}

fn encode_group(group: &StoredGroup) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_i16(GROUP_VALUE);
    put_string(&mut out, Some(group.protocol_type.as_deref().unwrap_or_default()));
    out.put_i32(group.generation.0);
    put_string(&mut out, group.protocol.as_deref());
    put_string(&mut out, group.leader.as_deref());
    out.put_i64(group.since.0);
    put_int(&mut out, group.members.len());
    for StoredMember { profile, subscription, assignment } in &group.members {
        put_string(&mut out, Some(&profile.id));
        put_string(&mut out, profile.instance_id.as_deref());
        put_string(&mut out, Some(&profile.client_id));
        put_string(&mut out, Some(&profile.client_host));
        put_int(&mut out, profile.rebalance_timeout.as_millis());
        put_int(&mut out, profile.session_timeout.as_millis());
        for bytes in [subscription, assignment] {
            put_int(&mut out, bytes.len());
            out.put_slice(bytes);
        }
    }
    out
}

fn decode_group(mut value: &[u8]) -> Result<StoredGroup, Unreadable> {
    let value = &mut value;
    match value.try_get_i16()? {
        GROUP_VALUE => {}
        found => return Err(Unreadable::Version { what: "a group", found, known: "3" }),
    }
    let group = StoredGroup {
        protocol_type: Some(string(value)?).filter(|name| !name.is_empty()),
        generation: Generation(value.try_get_i32()?),
        protocol: nullable_string(value)?,
        leader: nullable_string(value)?,
        since: Timestamp(value.try_get_i64()?),
        members: (0..value.try_get_u32()?)
            .map(|_| decode_member(value))
            .collect::<Result<_, _>>()?,
    };
    let whole = group.members.is_empty() || group.protocol.is_some();
    whole.then_some(group).ok_or(Unreadable::Malformed)
}

fn decode_member(value: &mut &[u8]) -> Result<StoredMember, Unreadable> {
    let profile = Profile {
        id: string(value)?,
        instance_id: nullable_string(value)?,
        client_id: string(value)?,
        client_host: string(value)?,
        rebalance_timeout: Duration::from_millis(value.try_get_u32()?.into()),
        session_timeout: Duration::from_millis(value.try_get_u32()?.into()),
    };
    Ok(StoredMember { profile, subscription: bytes(value)?, assignment: bytes(value)? })
}

fn put_string(out: &mut Vec<u8>, string: Option<&str>) {
    let Some(string) = string else { return out.put_i16(-1) };
    out.put_i16(string.len().try_into().expect("longer names are refused"));
    out.put_slice(string.as_bytes());
}

fn put_int(out: &mut Vec<u8>, number: impl TryInto<i32>) {
    out.put_i32(number.try_into().ok().expect("it came from a 32-bit field"));
}

fn put_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.put_u8(number as u8 | 0x80);
        number >>= 7;
    }
    out.put_u8(number as u8);
}

fn put_tagged(out: &mut Vec<u8>, tag: usize, field: &[u8]) {
    put_varint(out, tag);
    put_varint(out, field.len());
    out.put_slice(field);
}

fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8], Unreadable> {
    input.split_off(..length).ok_or(Unreadable::Malformed)
}

fn text<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a str, Unreadable> {
    str::from_utf8(take(input, length)?).map_err(|_| Unreadable::Malformed)
}

fn nullable_string(input: &mut &[u8]) -> Result<Option<Name>, Unreadable> {
    let Ok(length) = usize::try_from(input.try_get_i16()?) else { return Ok(None) };
    Ok(Some(text(input, length)?.into()))
}

fn string(input: &mut &[u8]) -> Result<Name, Unreadable> {
    nullable_string(input)?.ok_or(Unreadable::Malformed)
}

fn bytes(input: &mut &[u8]) -> Result<Bytes, Unreadable> {
    let length = input.try_get_u32()? as usize;
    take(input, length).map(Bytes::copy_from_slice)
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

impl From<TryGetError> for Unreadable {
    fn from(_: TryGetError) -> Self {
        Self::Malformed
    }
}
