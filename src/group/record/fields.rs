//! The fields that the groups' records are made of.

use bytes::{Buf, BufMut};

use crate::coordinator::Unreadable;
pub use crate::coordinator::fields::*;
use crate::group::Name;
use crate::metadata::Whereabouts;
use crate::types::InstanceId;

/// The contents of a tag, which is left out when nothing is known.
pub fn encode_whereabouts(whereabouts: &Whereabouts) -> Option<Vec<u8>> {
    let Whereabouts { rack, routed, host } = whereabouts;
    let mut out = Vec::new();
    put_compact_string(&mut out, rack.as_deref());
    out.put_i32(routed.map_or(-1, |id| id.0));
    put_compact_string(&mut out, host.map(|host| host.to_string()).as_deref());
    (*whereabouts != Whereabouts::default()).then_some(out)
}

pub fn decode_whereabouts(field: Option<&[u8]>) -> Result<Whereabouts, Unreadable> {
    let Some(mut field) = field else { return Ok(Whereabouts::default()) };
    let rack = compact_string(&mut field)?.map(Name::from);
    let routed = Some(field.try_get_i32()?).filter(|&id| id >= 0).map(InstanceId);
    let host = compact_string(&mut field)?.map(str::parse).transpose();
    Ok(Whereabouts { rack, routed, host: host.map_err(|_| Unreadable::Malformed)? })
}
