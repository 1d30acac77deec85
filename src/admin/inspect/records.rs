//! A page of one partition's records, from its owner.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InspectError, Inspector, reader, within};
use crate::protocol::Record;
use crate::site::{Desk, Question};
use crate::types::{InstanceId, Offset, PartitionIndex, PartitionKey, Timestamp, blocking};

const MAX_RECORDS: usize = 500;
const MAX_FIELD_BYTES: usize = 1 << 20;
const MAX_HEADERS: usize = 100;

/// With none of `from`, `before` and `time`, it asks for the newest records.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordsQuery {
    /// 0 unless given.
    pub partition: Option<i32>,
    /// The first records at or after this offset.
    pub from: Option<i64>,
    /// The last records before this offset.
    pub before: Option<i64>,
    /// The records from the first that is no older than this, in milliseconds since 1970.
    pub time: Option<i64>,
    /// 50 unless given, and at most 500.
    pub limit: Option<usize>,
    /// Where a key, a value, and a record's headers together are cut. 16 KiB unless given, and at
    /// most 1 MiB.
    pub field_bytes: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RecordPage {
    pub partition: PartitionIndex,
    /// The instance that read it.
    pub owner: InstanceId,
    pub start: Offset,
    /// The high watermark.
    pub end: Offset,
    /// Where the page begins: the `before` of the page that comes before it.
    pub from: Offset,
    /// Where it ends: the `from` of the page after it.
    pub to: Offset,
    /// In order of offset. A transaction's markers are left out.
    pub records: Vec<ShownRecord>,
    pub unreadable: Vec<UnreadableBatch>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShownRecord {
    pub offset: Offset,
    /// In milliseconds since 1970, or -1.
    pub timestamp: Timestamp,
    pub key: Option<Field>,
    /// None in a tombstone.
    pub value: Option<Field>,
    pub headers: Vec<ShownHeader>,
    pub headers_left_out: usize,
    /// None unless it was written in one.
    pub transaction: Option<Transaction>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShownHeader {
    pub key: Field,
    pub value: Option<Field>,
}

/// Some bytes of a record, or the first of them.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Field {
    pub encoding: Encoding,
    pub data: String,
    /// Of the whole, in bytes.
    pub size: usize,
    /// Whether `data` holds less than the whole.
    pub cut: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    Utf8,
    /// For bytes that are not UTF-8.
    Base64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Transaction {
    Committed,
    Aborted,
    /// It is open, or an earlier one is. `read_committed` does not see the record yet.
    Pending,
}

/// A batch whose records cannot be shown.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UnreadableBatch {
    pub offset: Offset,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
pub struct Read {
    key: PartitionKey,
    pub(super) place: Place,
    pub(super) limit: usize,
    pub(super) field_bytes: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Place {
    From(Offset),
    Before(Offset),
    Since(Timestamp),
}

impl Question<Inspector> for Read {
    type Answer = Result<RecordPage, String>;

    async fn answer(self, site: &Inspector) -> Self::Answer {
        let partition = site.partitions.by_key(self.key).ok_or("it does not know the topic")?;
        let turn = site.reading.clone().acquire_owned().await.expect("it is never closed");
        let here = site.metadata.here();
        blocking(move || {
            // The work goes on if the asker leaves, so the turn must too.
            let _turn = turn;
            reader::read(&partition, here, &self).map_err(|error| error.to_string())
        })
        .await
    }
}

impl Inspector {
    pub async fn records(
        &self,
        name: &str,
        query: RecordsQuery,
    ) -> Result<RecordPage, InspectError> {
        let place = match (query.from, query.before, query.time) {
            (Some(from @ 0..), None, None) => Place::From(Offset(from)),
            (None, Some(before @ 0..), None) => Place::Before(Offset(before)),
            (None, None, Some(time @ 0..)) => Place::Since(Timestamp(time)),
            (None, None, None) => Place::Before(Offset(i64::MAX)),
            _ => {
                let why = "give at most one of `from`, `before` and `time`, and none below 0";
                return Err(InspectError::Invalid(why.into()));
            }
        };
        let limit = within("limit", query.limit, 50, MAX_RECORDS)?;
        let field_bytes = within("field_bytes", query.field_bytes, 16 << 10, MAX_FIELD_BYTES)?;
        let (topic, index) = (self.find_topic(name)?, PartitionIndex(query.partition.unwrap_or(0)));
        let placement =
            topic.placement(index).ok_or_else(|| InspectError::NoPartition(name.into(), index))?;
        let failure = |why| InspectError::Unavailable(format!("cannot read {name}-{index}: {why}"));
        let owner = placement.owner.ok_or_else(|| failure("it has no owner".to_owned()))?;
        let key = PartitionKey { topic: topic.id, index };
        match self.ask(owner, Read { key, place, limit, field_bytes }).await {
            Some(page) => page.map_err(|why| failure(format!("instance {owner} says: {why}"))),
            None => Err(failure(format!("its owner, instance {owner}, does not answer"))),
        }
    }
}

impl ShownRecord {
    pub(super) fn of(record: &Record, transaction: Option<Transaction>, most: usize) -> Self {
        let (mut headers, mut room) = (Vec::new(), most);
        for (key, value) in record.headers().take(MAX_HEADERS) {
            if room == 0 {
                break;
            }
            let mut take = |bytes: &[u8]| {
                let field = Field::of(bytes, room);
                room = room.saturating_sub(bytes.len());
                field
            };
            headers.push(ShownHeader { key: take(key), value: value.map(take) });
        }
        Self {
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key.map(|it| Field::of(it, most)),
            value: record.value.map(|it| Field::of(it, most)),
            headers_left_out: record.headers().count() - headers.len(),
            headers,
            transaction,
        }
    }

    /// What it counts towards the size of a page.
    pub(super) fn weight(&self) -> usize {
        const FIELD_COST: usize = 64;
        let headers = self.headers.iter().flat_map(|it| [Some(&it.key), it.value.as_ref()]);
        let fields = headers.chain([self.key.as_ref(), self.value.as_ref()]).flatten();
        fields.map(|field| FIELD_COST + field.data.len()).sum()
    }
}

impl Field {
    fn of(whole: &[u8], most: usize) -> Self {
        let (size, cut) = (whole.len(), whole.len() > most);
        let bytes = &whole[..size.min(most)];
        let text = str::from_utf8(bytes).or_else(|error| match error.error_len() {
            // Text does not turn binary for being cut inside a character.
            None if cut => str::from_utf8(&bytes[..error.valid_up_to()]),
            _ => Err(error),
        });
        match text {
            Ok(text) => Self { encoding: Encoding::Utf8, data: text.into(), size, cut },
            Err(_) => Self { encoding: Encoding::Base64, data: STANDARD.encode(bytes), size, cut },
        }
    }
}
