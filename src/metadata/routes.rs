//! The homes that a site router's policy has picked, where each instance would pick another.
//!
//! Keys are hashed into a fixed number of slots, so no client's text is stored and nothing has to
//! be evicted. Keys that share a slot share a home.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Fence, Image, Metadata, MetadataError};
use crate::types::{InstanceId, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub instance: InstanceId,
    /// When an instance last noted a connection with this key.
    pub seen: Timestamp,
}

/// One router's.
#[derive(Default)]
pub struct Routes {
    /// How many picks the policy has made.
    pub turn: u64,
    slots: BTreeMap<u64, Route>,
    counts: BTreeMap<InstanceId, usize>,
}

impl Routes {
    pub(super) const fn new() -> Self {
        Self { turn: 0, slots: BTreeMap::new(), counts: BTreeMap::new() }
    }

    pub fn get(&self, slot: u64) -> Option<Route> {
        self.slots.get(&slot).copied()
    }

    pub fn count(&self) -> usize {
        self.slots.len()
    }

    pub fn count_on(&self, instance: InstanceId) -> usize {
        self.counts.get(&instance).copied().unwrap_or(0)
    }

    pub(super) fn set(&mut self, slot: u64, route: Option<Route>) {
        if let Some(old) = self.slots.remove(&slot) {
            self.counts.entry(old.instance).and_modify(|count| *count -= 1);
        }
        if let Some(route) = route {
            self.slots.insert(slot, route);
            *self.counts.entry(route.instance).or_default() += 1;
        }
    }
}

impl Metadata {
    /// Stores the route that `pick` gives a slot, if it gives one. Where another instance was
    /// quicker with any of the router's slots, it is asked again.
    pub async fn pick_route(
        &self,
        router: &str,
        slot: u64,
        pick: impl Fn(&Image) -> Option<Route>,
    ) -> Result<(), MetadataError> {
        self.decide(|image, txn| {
            if let Some(route) = pick(image) {
                txn.put_route(image, router, slot, route);
                txn.put_turn(image, router, image.routes(router).turn + 1);
            }
            Ok(())
        })
        .await
    }

    /// Those of `slots` that were last seen before `since`. None while the store is away.
    pub fn stale_routes(&self, router: &str, slots: &[u64], since: Timestamp) -> Vec<u64> {
        let image = self.image();
        let is_stale =
            |slot: &u64| image.routes(router).get(*slot).is_some_and(|it| it.seen < since);
        slots.iter().copied().filter(|slot| !image.out_of_touch && is_stale(slot)).collect()
    }

    pub async fn renew_routes(
        &self,
        router: &str,
        slots: &[u64],
        now: Timestamp,
    ) -> Result<(), MetadataError> {
        self.decide_each(slots, Fence::None, |image, slot, txn| {
            if let Some(route) = image.routes(router).get(*slot).filter(|it| it.seen < now) {
                txn.put_route(image, router, *slot, Route { seen: now, ..route });
            }
        })
        .await
    }
}
