//! The records of the offsets topic, laid out as Apache Kafka's so that its tools read them.
//!
//! Each key and value starts with a version. The operations refuse strings that would not fit, so
//! encoding cannot fail.

mod classic;
mod consumer;
mod fields;
mod offset;

use bytes::{Buf, BufMut};

use self::fields::{put_string, string};
use super::classic::StoredGroup;
use super::consumer::Change;
use super::{Committed, Name};
use crate::coordinator::{Stored, Unreadable};
use crate::types::PartitionIndex;

/// A key's version says what kind of record it is.
const OFFSET_KEY: i16 = 1;
const GROUP_KEY: i16 = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Record {
    Offset { group: Name, topic: Name, partition: PartitionIndex, value: Option<Committed> },
    Group { group: Name, value: Option<StoredGroup> },
    Consumer { group: Name, change: Change },
}

impl Stored for Record {
    fn key(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(64);
        match self {
            Self::Offset { group, topic, partition, .. } => {
                out.put_i16(OFFSET_KEY);
                put_string(&mut out, group);
                put_string(&mut out, topic);
                out.put_i32(partition.0);
            }
            Self::Group { group, .. } => {
                out.put_i16(GROUP_KEY);
                put_string(&mut out, group);
            }
            Self::Consumer { group, change } => consumer::put_key(&mut out, group, change),
        }
        out
    }

    fn value(&self) -> Option<Vec<u8>> {
        match self {
            Self::Offset { value, .. } => value.as_ref().map(offset::encode),
            Self::Group { value, .. } => value.as_ref().map(classic::encode),
            Self::Consumer { change, .. } => consumer::encode(change),
        }
    }

    fn decode(mut key: &[u8], value: Option<&[u8]>) -> Result<Self, Unreadable> {
        let key = &mut key;
        match key.try_get_i16()? {
            OFFSET_KEY => Ok(Self::Offset {
                group: string(key)?,
                topic: string(key)?,
                partition: PartitionIndex(key.try_get_i32()?),
                value: value.map(offset::decode).transpose()?,
            }),
            GROUP_KEY => Ok(Self::Group {
                group: string(key)?,
                value: value.map(classic::decode).transpose()?,
            }),
            kind if consumer::KEYS.contains(&kind) => Ok(Self::Consumer {
                group: string(key)?,
                change: consumer::decode(kind, key, value)?,
            }),
            found => Err(Unreadable::Version { what: "a key", found, known: "1 to 3 and 5 to 8" }),
        }
    }
}
