//! The records of the transactions topic, laid out as Apache Kafka's so that its tools read them:
//! `TransactionLogKey` and `TransactionLogValue`.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::{Buf, BufMut};

use super::Name;
use super::entry::{Entry, Phase};
use crate::coordinator::fields::*;
use crate::coordinator::{Stored, Unreadable};
use crate::types::{Author, PartitionIndex, PartitionKey, ProducerId, Timestamp, TopicId};

const KEY_VERSION: i16 = 0;
const VALUE_VERSION: i16 = 1;

const PREVIOUS_ID_TAG: usize = 0;
const NEXT_ID_TAG: usize = 1;
const CLIENT_VERSION_TAG: usize = 2;
/// Kafka keeps this in memory, and so fences a retry that meets a new coordinator.
const PREVIOUS_EPOCH_TAG: usize = OWN_TAGS;
/// Among a topic's tags.
const TOPIC_ID_TAG: usize = OWN_TAGS;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub id: Name,
    pub entry: Option<Entry>,
}

impl Stored for Record {
    fn key(&self) -> Vec<u8> {
        let mut out = KEY_VERSION.to_be_bytes().to_vec();
        put_string(&mut out, &self.id);
        out
    }

    fn value(&self) -> Option<Vec<u8>> {
        self.entry.as_ref().map(encode)
    }

    fn decode(mut key: &[u8], value: Option<&[u8]>) -> Result<Self, Unreadable> {
        match key.try_get_i16()? {
            KEY_VERSION => {
                Ok(Self { id: string(&mut key)?, entry: value.map(decode).transpose()? })
            }
            found => Err(Unreadable::Version { what: "a key", found, known: "0" }),
        }
    }
}

fn encode(entry: &Entry) -> Vec<u8> {
    let mut out = Vec::with_capacity(128);
    out.put_i16(VALUE_VERSION);
    out.put_i64(entry.author.id.0);
    out.put_i16(entry.author.epoch);
    put_millis(&mut out, entry.timeout);
    out.put_u8(Phase::ALL.iter().position(|it| *it == entry.phase).expect("all are listed") as u8);
    let partitions: Vec<_> = entry.partitions.iter().collect();
    let topics = partitions.chunk_by(|a, b| a.0.topic == b.0.topic);
    put_length(&mut out, (entry.phase != Phase::Empty).then(|| topics.clone().count()));
    for topic in topics {
        let (first, name) = topic[0];
        put_compact_string(&mut out, Some(name));
        put_length(&mut out, Some(topic.len()));
        topic.iter().for_each(|(key, _)| out.put_i32(key.index.0));
        put_tags(&mut out, &[(TOPIC_ID_TAG, Some(first.topic.0.as_bytes()))]);
    }
    out.put_i64(entry.updated_at.0);
    out.put_i64(entry.started_at.0);
    let previous_id = entry.previous.map(|it| it.id.0.to_be_bytes());
    let previous_epoch = entry.previous.map(|it| it.epoch.to_be_bytes());
    let next_id = entry.next_id.map(|id| id.0.to_be_bytes());
    let fields = [
        (PREVIOUS_ID_TAG, previous_id.as_ref().map(|it| &it[..])),
        (NEXT_ID_TAG, next_id.as_ref().map(|it| &it[..])),
        (CLIENT_VERSION_TAG, entry.bumps.then_some(&[0, 2][..])),
        (PREVIOUS_EPOCH_TAG, previous_epoch.as_ref().map(|it| &it[..])),
    ];
    put_tags(&mut out, &fields);
    out
}

fn decode(mut value: &[u8]) -> Result<Entry, Unreadable> {
    let value = &mut value;
    match value.try_get_i16()? {
        VALUE_VERSION => {}
        found => return Err(Unreadable::Version { what: "a transaction", found, known: "1" }),
    }
    let author = Author { id: ProducerId(value.try_get_i64()?), epoch: value.try_get_i16()? };
    let timeout = Duration::from_millis(value.try_get_u32()?.into());
    let phase = *Phase::ALL.get(usize::from(value.try_get_u8()?)).ok_or(Unreadable::Malformed)?;
    let partitions = decode_partitions(value)?;
    let (updated_at, started_at) =
        (Timestamp(value.try_get_i64()?), Timestamp(value.try_get_i64()?));
    let [previous_id, next_id, client_version, previous_epoch] =
        tags(value, [PREVIOUS_ID_TAG, NEXT_ID_TAG, CLIENT_VERSION_TAG, PREVIOUS_EPOCH_TAG])?;
    let id =
        |field: Option<&[u8]>| field.map(|mut it| it.try_get_i64().map(ProducerId)).transpose();
    let previous_epoch = previous_epoch.map(|mut it| it.try_get_i16()).transpose()?;
    let previous = id(previous_id)?.zip(previous_epoch).map(|(id, epoch)| Author { id, epoch });
    let (next_id, bumps) = (id(next_id)?, client_version.is_some());
    Ok(Entry {
        author,
        previous,
        next_id,
        timeout,
        phase,
        bumps,
        partitions,
        started_at,
        updated_at,
    })
}

fn decode_partitions(value: &mut &[u8]) -> Result<BTreeMap<PartitionKey, Name>, Unreadable> {
    let mut partitions = BTreeMap::new();
    for _ in 0..length(value)?.unwrap_or(0) {
        let name = Name::from(required(compact_string(value))?);
        let indexes =
            (0..required(length(value))?).map(|_| value.try_get_i32().map(PartitionIndex));
        let indexes = indexes.collect::<Result<Vec<_>, _>>()?;
        let [id] = tags(value, [TOPIC_ID_TAG])?;
        let topic = TopicId(uuid::Uuid::from_u128(required(Ok(id))?.try_get_u128()?));
        partitions
            .extend(indexes.into_iter().map(|index| (PartitionKey { topic, index }, name.clone())));
    }
    Ok(partitions)
}
