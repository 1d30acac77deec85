//! Decides which replica a reader is to use: the owner if that is at its home, or else an in-sync
//! follower that is (KIP-392).
//!
//! An answer that names a follower has no records. A reader that names its rack has asked for such
//! answers. One whose home was worked out has not, and may ignore them, so it gets few.

use std::time::{Duration, Instant};

use kafka_protocol::messages::FetchRequest;
use parking_lot::Mutex;

use crate::api::context::Context;
use crate::metadata::{Clue, Distance};
use crate::partition::Source;
use crate::types::InstanceId;

/// Version 11 can name a follower too. But there kafka-go ignores it, and KafkaJS keeps to it for
/// five minutes even if it is down.
const FIRST_VERSION_TO_SEND_UNASKED: i16 = 12;

/// The least time between two answers that send a connection's reader away unasked.
const REFERRAL_PAUSE: Duration = Duration::from_secs(10);

/// Where a reader stands, as this instance sees it.
pub struct Located {
    pub distance: Distance,
    pub source: Source,
    /// The instances to send it to, for the partitions that they follow.
    pub nearby: Vec<InstanceId>,
}

/// When a connection's reader may next be sent away unasked.
#[derive(Default)]
pub struct Referrals(Mutex<Option<Instant>>);

impl Referrals {
    /// Never on the first fetch, so even a reader that connects anew for each one gets records.
    fn take_turn(&self, now: Instant) -> bool {
        let mut next = self.0.lock();
        let due = next.is_some_and(|next| next <= now);
        if due {
            *next = Some(now + REFERRAL_PAUSE);
        }
        next.get_or_insert(now);
        due
    }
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

    // kafka-replica-verification names a replica id, and means the instance that it asks.
    let is_consumer = request.replica_id == -1 && request.replica_state.replica_id == -1;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_stays_is_sent_away_on_its_second_fetch_and_then_seldom() {
        let (referrals, start) = (Referrals::default(), Instant::now());
        let sent = |second: &u64| referrals.take_turn(start + Duration::from_secs(*second));
        assert_eq!((0..25).filter(sent).collect::<Vec<_>>(), [1, 11, 21]);
    }
}
