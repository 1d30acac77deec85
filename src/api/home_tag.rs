//! Carries each member's home in the answers to DescribeGroups and ConsumerGroupDescribe, which
//! have no field for it.
//!
//! It is a tagged field of the member (KIP-482), sent only if the request has the same tag, since
//! some clients fail on a tag that they do not know. Its value is JSON: a [`ToldHome`], or `null`.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::metadata::{Image, Whereabouts};
use crate::net::Tags;

/// Kafka counts its tags from 0, and other servers theirs from 10,000.
const TAG: i32 = 16_000;

#[derive(Serialize, Deserialize)]
pub struct ToldHome {
    pub rack: String,
    pub reason: String,
}

/// The tags of a request that asks for homes.
pub fn ask() -> Tags {
    Tags::from([(TAG, Bytes::new())])
}

/// A member's tags, in the answer to a request that had the tags `asked`.
pub(super) fn tell(image: &Image, asked: &Tags, member: &Whereabouts) -> Tags {
    if !asked.contains_key(&TAG) {
        return Tags::new();
    }
    let home = image.home(member);
    let told = home.map(|it| ToldHome { rack: it.rack.into(), reason: it.clue.name().into() });
    Tags::from([(TAG, serde_json::to_vec(&told).expect("it is two strings").into())])
}

/// None if the server did not say, and `Some(None)` if it said that the member has no home.
pub fn read(member: &Tags) -> Option<Option<ToldHome>> {
    serde_json::from_slice(member.get(&TAG)?).ok()
}
