//! Decides which replica a reader is to use: the owner if that is at its home, or else an in-sync
//! follower that is (KIP-392).
//!
//! An answer that names a follower has no records. A reader that names its rack has asked for such
//! answers. One whose home was worked out has not, and gets only what its `Referrals` allow.

use std::time::Instant;

use kafka_protocol::messages::FetchRequest;

use crate::api::context::Context;
use crate::metadata::{Clue, Distance};
use crate::partition::Source;
use crate::types::InstanceId;

/// Version 11 can name a follower too, but the clients that stop there are too old to be sent.
const FIRST_VERSION_TO_SEND_UNASKED: i16 = 12;

/// Where a reader stands, as this instance sees it.
pub struct Located {
    pub distance: Distance,
    pub source: Source,
    /// The instances to send it to, for the partitions that they follow.
    pub nearby: Vec<InstanceId>,
}

pub fn locate(request: &FetchRequest, context: &Context) -> Located {
    let whereabouts = context.whereabouts(Some(&request.rack_id));
    let image = context.metadata.image();
    let home = image.home(&whereabouts);
    let distance = context.metadata.distance_to(&image, home.map(|home| home.rack));
    let asked = home.is_some_and(|home| home.clue == Clue::ClientRack);
    let may_be_sent = !asked && context.version >= FIRST_VERSION_TO_SEND_UNASKED;
    // Only a named rack gives the same home everywhere. The owner may have seen another address,
    // or routed the reader otherwise, and sent it here.
    let follower_serves = may_be_sent || asked && distance == Distance::SameRack;
    let source = if follower_serves { Source::InSync } else { Source::Owner };

    // Anyone else means the instance that it asks.
    let is_consumer = super::is_consumer(request);
    let send_to = home.filter(|_| distance == Distance::OtherRack).filter(|_| {
        asked || may_be_sent && is_consumer && context.caller.referrals.take_turn(Instant::now())
    });
    let nearby = send_to.map_or_else(Vec::new, |home| {
        let at_home = image.instances().iter().filter(|(_, it)| it.rack == home.rack);
        let reachable =
            |id: &InstanceId| image.serves(*id) && context.address_of(&image, *id).is_some();
        at_home.map(|(id, _)| *id).filter(reachable).collect()
    });
    Located { distance, source, nearby }
}
