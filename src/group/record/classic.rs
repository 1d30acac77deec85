//! A classic group's value: Kafka's `GroupMetadataValue`.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};

use super::fields::*;
use crate::coordinator::Unreadable;
use crate::group::Name;
use crate::group::classic::{Generation, Profile, StoredGroup, StoredMember};
use crate::types::Timestamp;

const VERSION: i16 = 4;

const WHEREABOUTS_TAG: usize = OWN_TAGS;
const TARGET_TAG: usize = OWN_TAGS + 1;

pub fn encode(group: &StoredGroup) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_i16(VERSION);
    put_compact_string(&mut out, Some(group.protocol_type.as_deref().unwrap_or_default()));
    out.put_i32(group.generation.0);
    put_compact_string(&mut out, group.protocol.as_deref());
    put_compact_string(&mut out, group.leader.as_deref());
    out.put_i64(group.since.0);
    put_length(&mut out, Some(group.members.len()));
    group.members.iter().for_each(|member| put_member(&mut out, member));
    put_tags(&mut out, &[]);
    out
}

fn put_member(out: &mut Vec<u8>, member: &StoredMember) {
    let StoredMember { profile, subscription, assignment, target } = member;
    put_compact_string(out, Some(&profile.id));
    put_compact_string(out, profile.instance_id.as_deref());
    put_compact_string(out, Some(&profile.client_id));
    put_compact_string(out, Some(&profile.client_host));
    put_millis(out, profile.rebalance_timeout);
    put_millis(out, profile.session_timeout);
    put_compact_bytes(out, Some(subscription));
    put_compact_bytes(out, Some(assignment));
    let whereabouts = encode_whereabouts(&profile.whereabouts);
    put_tags(out, &[(WHEREABOUTS_TAG, whereabouts.as_deref()), (TARGET_TAG, target.as_deref())]);
}

pub fn decode(mut value: &[u8]) -> Result<StoredGroup, Unreadable> {
    let value = &mut value;
    match value.try_get_i16()? {
        VERSION => {}
        found => return Err(Unreadable::Version { what: "a group", found, known: "4" }),
    }
    let group = StoredGroup {
        protocol_type: compact_string(value)?.filter(|name| !name.is_empty()).map(Name::from),
        generation: Generation(value.try_get_i32()?),
        protocol: compact_string(value)?.map(Name::from),
        leader: compact_string(value)?.map(Name::from),
        since: Timestamp(value.try_get_i64()?),
        members: (0..required(length(value))?).map(|_| member(value)).collect::<Result<_, _>>()?,
    };
    let [] = tags(value, [])?;
    let whole = group.members.is_empty() || group.protocol.is_some();
    whole.then_some(group).ok_or(Unreadable::Malformed)
}

fn member(value: &mut &[u8]) -> Result<StoredMember, Unreadable> {
    let id = required(compact_string(value))?.into();
    let instance_id = compact_string(value)?.map(Name::from);
    let client_id = required(compact_string(value))?.into();
    let client_host = required(compact_string(value))?.into();
    let rebalance_timeout = Duration::from_millis(value.try_get_u32()?.into());
    let session_timeout = Duration::from_millis(value.try_get_u32()?.into());
    let subscription = Bytes::copy_from_slice(required(compact_bytes(value))?);
    let assignment = Bytes::copy_from_slice(required(compact_bytes(value))?);
    let [whereabouts, target] = tags(value, [WHEREABOUTS_TAG, TARGET_TAG])?;
    let whereabouts = decode_whereabouts(whereabouts)?;
    let profile = Profile {
        id,
        instance_id,
        client_id,
        client_host,
        whereabouts,
        rebalance_timeout,
        session_timeout,
    };
    Ok(StoredMember {
        profile,
        subscription,
        assignment,
        target: target.map(Bytes::copy_from_slice),
    })
}
