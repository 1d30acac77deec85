//! The values of a group of the consumer protocol: Kafka's `ConsumerGroup...Value`s.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use uuid::Uuid;

use super::fields::*;
use crate::coordinator::Unreadable;
use crate::group::consumer::{
    Assignor, Change, ClassicTerms, Epoch, Head, Member, PartitionSet, Progress, Share,
    Subscription,
};
use crate::group::{Name, Offer};
use crate::security::Principal;
use crate::security::acl::Subject;
use crate::types::{Timestamp, TopicId};

const HEAD_KEY: i16 = 3;
const MEMBER_KEY: i16 = 5;
const TARGET_EPOCH_KEY: i16 = 6;
const TARGET_KEY: i16 = 7;
const SHARE_KEY: i16 = 8;
pub const KEYS: [i16; 5] = [HEAD_KEY, MEMBER_KEY, TARGET_EPOCH_KEY, TARGET_KEY, SHARE_KEY];

const VERSION: i16 = 0;

const CLASSIC_TAG: usize = 0;
const WHEREABOUTS_TAG: usize = OWN_TAGS;
const SUBJECT_TAG: usize = OWN_TAGS + 1;
const SINCE_TAG: usize = OWN_TAGS;

/// In the order of Kafka's codes for them.
const PROGRESS: [Progress; 3] = [Progress::Stable, Progress::Revoking, Progress::Awaiting];

pub fn put_key(out: &mut Vec<u8>, group: &str, change: &Change) {
    let (kind, member) = match change {
        Change::Head(_) => (HEAD_KEY, None),
        Change::TargetEpoch(_) => (TARGET_EPOCH_KEY, None),
        Change::Member(id, _) => (MEMBER_KEY, Some(id)),
        Change::Target(id, _) => (TARGET_KEY, Some(id)),
        Change::Share(id, _) => (SHARE_KEY, Some(id)),
    };
    out.put_i16(kind);
    put_string(out, group);
    member.into_iter().for_each(|id| put_string(out, id));
}

pub fn encode(change: &Change) -> Option<Vec<u8>> {
    let mut value = VERSION.to_be_bytes().to_vec();
    let out = &mut value;
    match change {
        Change::Head(head) => put_head(out, head.as_ref()?),
        Change::TargetEpoch(epoch) => {
            out.put_i32(epoch.as_ref()?.0);
            put_tags(out, &[]);
        }
        Change::Member(_, member) => put_member(out, member.as_ref()?),
        Change::Target(_, target) => {
            put_partitions(out, target.as_ref()?);
            put_tags(out, &[]);
        }
        Change::Share(_, share) => put_share(out, share.as_ref()?),
    }
    Some(value)
}

/// `key` is what follows the group's id.
pub fn decode(kind: i16, key: &mut &[u8], mut value: Option<&[u8]>) -> Result<Change, Unreadable> {
    let mut value = value.as_mut();
    match value.as_mut().map(|value| value.try_get_i16()).transpose()? {
        Some(VERSION) | None => {}
        Some(found) => {
            return Err(Unreadable::Version { what: "a consumer group", found, known: "0" });
        }
    }
    Ok(match kind {
        HEAD_KEY => Change::Head(value.map(head).transpose()?),
        TARGET_EPOCH_KEY => Change::TargetEpoch(value.map(|it| untagged(it, epoch)).transpose()?),
        TARGET_KEY => {
            Change::Target(string(key)?, value.map(|it| untagged(it, partitions)).transpose()?)
        }
        SHARE_KEY => Change::Share(string(key)?, value.map(|it| untagged(it, share)).transpose()?),
        _ => {
            let id = string(key)?;
            Change::Member(id.clone(), value.map(|it| member(id, it)).transpose()?.map(Arc::new))
        }
    })
}

fn put_head(out: &mut Vec<u8>, head: &Head) {
    out.put_i32(head.epoch.0);
    put_tags(out, &[(SINCE_TAG, Some(&head.since.0.to_be_bytes()))]);
}

fn head(value: &mut &[u8]) -> Result<Head, Unreadable> {
    let epoch = epoch(value)?;
    let [since] = tags(value, [SINCE_TAG])?;
    Ok(Head { epoch, since: Timestamp(required(Ok(since))?.try_get_i64()?) })
}

fn put_member(out: &mut Vec<u8>, member: &Member) {
    let Subscription { topics, pattern } = &*member.subscription;
    put_compact_string(out, member.instance_id.as_deref());
    put_compact_string(out, member.whereabouts.rack.as_deref());
    put_compact_string(out, Some(&member.client_id));
    put_compact_string(out, Some(&member.client_host));
    put_length(out, Some(topics.len()));
    topics.iter().for_each(|topic| put_compact_string(out, Some(topic)));
    put_compact_string(out, Some(pattern.as_deref().unwrap_or_default()));
    put_millis(out, member.rebalance_timeout);
    put_compact_string(out, member.assignor.map(Assignor::name));
    let classic = member.classic.as_deref().map(encode_classic);
    let whereabouts = encode_whereabouts(&member.whereabouts);
    let subject = member.subject.as_ref().map(encode_subject);
    put_tags(
        out,
        &[
            (CLASSIC_TAG, classic.as_deref()),
            (WHEREABOUTS_TAG, whereabouts.as_deref()),
            (SUBJECT_TAG, subject.as_deref()),
        ],
    );
}

fn member(id: Name, value: &mut &[u8]) -> Result<Member, Unreadable> {
    let instance_id = compact_string(value)?.map(Name::from);
    // The rack, which the whereabouts repeat.
    compact_string(value)?;
    let (client_id, client_host) = (name(value)?, name(value)?);
    let topics = list(value, name)?;
    let pattern = compact_string(value)?.filter(|it| !it.is_empty()).map(Name::from);
    let rebalance_timeout = millis(value)?;
    let assignor = compact_string(value)?.and_then(Assignor::named);
    let [classic, whereabouts, subject] = tags(value, [CLASSIC_TAG, WHEREABOUTS_TAG, SUBJECT_TAG])?;
    Ok(Member {
        id,
        instance_id,
        client_id,
        client_host,
        whereabouts: decode_whereabouts(whereabouts)?,
        subscription: Arc::new(Subscription { topics, pattern }),
        subject: subject.map(decode_subject).transpose()?,
        rebalance_timeout,
        assignor,
        classic: classic.map(decode_classic).transpose()?.map(Arc::new),
    })
}

fn encode_subject(subject: &Subject) -> Vec<u8> {
    let mut out = Vec::new();
    put_compact_string(&mut out, Some(subject.principal.name()));
    put_compact_string(&mut out, Some(&subject.host.to_string()));
    out
}

fn decode_subject(mut field: &[u8]) -> Result<Subject, Unreadable> {
    let principal = Principal::user(&name(&mut field)?);
    Ok(Subject { principal, host: name(&mut field)?.parse().map_err(|_| Unreadable::Malformed)? })
}

fn encode_classic(classic: &ClassicTerms) -> Vec<u8> {
    // A structure that may be null starts with a 1 when it is not.
    let mut out = vec![1];
    put_millis(&mut out, classic.session_timeout);
    put_length(&mut out, Some(classic.offers.len()));
    for offer in &classic.offers {
        put_compact_string(&mut out, Some(&offer.protocol));
        put_compact_bytes(&mut out, Some(&offer.metadata));
        put_tags(&mut out, &[]);
    }
    put_tags(&mut out, &[]);
    out
}

fn decode_classic(mut field: &[u8]) -> Result<ClassicTerms, Unreadable> {
    let offer = |field: &mut &[u8]| {
        let protocol = name(field)?;
        Ok(Offer { protocol, metadata: Bytes::copy_from_slice(required(compact_bytes(field))?) })
    };
    field.try_get_u8()?;
    let session_timeout = millis(&mut field)?;
    let offers: Vec<_> = list(&mut field, |field| untagged(field, offer))?;
    let whole = !offers.is_empty();
    whole.then_some(ClassicTerms { session_timeout, offers }).ok_or(Unreadable::Malformed)
}

fn put_share(out: &mut Vec<u8>, share: &Share) {
    out.put_i32(share.epoch.0);
    out.put_i32(share.previous_epoch.0);
    out.put_u8(PROGRESS.iter().take_while(|&&progress| progress != share.progress).count() as u8);
    put_partitions(out, &share.assigned);
    put_partitions(out, &share.revoking);
    put_tags(out, &[]);
}

fn share(value: &mut &[u8]) -> Result<Share, Unreadable> {
    Ok(Share {
        epoch: epoch(value)?,
        previous_epoch: epoch(value)?,
        progress: *PROGRESS.get(usize::from(value.try_get_u8()?)).ok_or(Unreadable::Malformed)?,
        assigned: partitions(value)?,
        revoking: partitions(value)?,
    })
}

fn put_partitions(out: &mut Vec<u8>, partitions: &PartitionSet) {
    let topics: Vec<_> = partitions.to_wire().collect();
    put_length(out, Some(topics.len()));
    for (topic, indexes) in topics {
        out.put_u128(topic.0.as_u128());
        put_length(out, Some(indexes.len()));
        indexes.into_iter().for_each(|index| out.put_i32(index));
        put_tags(out, &[]);
    }
}

fn partitions(value: &mut &[u8]) -> Result<PartitionSet, Unreadable> {
    let topic = |value: &mut &[u8]| {
        let id = TopicId(Uuid::from_u128(value.try_get_u128()?));
        Ok((id, list(value, |value| Ok(value.try_get_i32()?))?))
    };
    let topics: Vec<(TopicId, Vec<i32>)> = list(value, |value| untagged(value, topic))?;
    Ok(PartitionSet::from_wire(topics.iter().map(|(id, indexes)| (*id, &indexes[..]))))
}

fn epoch(value: &mut &[u8]) -> Result<Epoch, Unreadable> {
    Ok(Epoch(value.try_get_i32()?))
}

fn name(value: &mut &[u8]) -> Result<Name, Unreadable> {
    required(compact_string(value)).map(Name::from)
}

fn millis(value: &mut &[u8]) -> Result<Duration, Unreadable> {
    Ok(Duration::from_millis(value.try_get_u32()?.into()))
}

fn list<T, C: FromIterator<T>>(
    value: &mut &[u8],
    item: impl Fn(&mut &[u8]) -> Result<T, Unreadable>,
) -> Result<C, Unreadable> {
    (0..required(length(value))?).map(|_| item(value)).collect()
}

/// Reads a structure in whose tags there is nothing to find.
fn untagged<T>(
    value: &mut &[u8],
    fields: impl Fn(&mut &[u8]) -> Result<T, Unreadable>,
) -> Result<T, Unreadable> {
    let structure = fields(value)?;
    let [] = tags(value, [])?;
    Ok(structure)
}
