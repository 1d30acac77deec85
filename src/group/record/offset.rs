//! A committed offset's value: Kafka's `OffsetCommitValue`.

use bytes::{Buf, BufMut};

use super::fields::*;
use crate::coordinator::Unreadable;
use crate::group::Committed;
use crate::types::{LeaderEpoch, Offset, Timestamp, TopicId};

const VERSION: i16 = 4;

const TOPIC_ID_TAG: usize = 0;
/// Kafka writes an offset with its own expiry as version 1, which has no topic id. A tag keeps both.
const EXPIRY_TAG: usize = OWN_TAGS;
/// These two have no content.
const COPIED_TAG: usize = OWN_TAGS + 1;
const FENCED_TAG: usize = OWN_TAGS + 2;

pub fn encode(committed: &Committed) -> Vec<u8> {
    let mut out = Vec::with_capacity(64);
    out.put_i16(VERSION);
    out.put_i64(committed.offset.0);
    out.put_i32(LeaderEpoch::to_wire(committed.leader_epoch));
    put_compact_string(&mut out, Some(&committed.metadata));
    out.put_i64(committed.committed_at.0);
    let topic_id = Some(committed.topic_id.0.as_bytes().as_slice());
    let expiry = committed.expires_at.map(|at| at.0.to_be_bytes());
    put_tags(
        &mut out,
        &[
            (TOPIC_ID_TAG, topic_id),
            (EXPIRY_TAG, expiry.as_ref().map(|it| &it[..])),
            (COPIED_TAG, committed.copied.then_some(&[])),
            (FENCED_TAG, committed.fenced.then_some(&[])),
        ],
    );
    out
}

pub fn decode(mut value: &[u8]) -> Result<Committed, Unreadable> {
    let value = &mut value;
    match value.try_get_i16()? {
        VERSION => {}
        found => return Err(Unreadable::Version { what: "an offset", found, known: "4" }),
    }
    let offset = Offset(value.try_get_i64()?);
    let leader_epoch = LeaderEpoch::from_wire(value.try_get_i32()?);
    let metadata = required(compact_string(value))?.into();
    let committed_at = Timestamp(value.try_get_i64()?);
    let [topic_id, expiry, copied, fenced] =
        tags(value, [TOPIC_ID_TAG, EXPIRY_TAG, COPIED_TAG, FENCED_TAG])?;
    let topic_id = TopicId(uuid::Uuid::from_u128(required(Ok(topic_id))?.try_get_u128()?));
    let expires_at = expiry.map(|mut field| field.try_get_i64()).transpose()?.map(Timestamp);
    Ok(Committed {
        offset,
        leader_epoch,
        metadata,
        topic_id,
        committed_at,
        expires_at,
        copied: copied.is_some(),
        fenced: fenced.is_some(),
    })
}
