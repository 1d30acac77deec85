//! What the requests about quotas share, and the throttling of Produce and Fetch (KIP-219).

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Context;
use crate::flow::{Allowance, Direction};

pub const USER: &str = "user";
pub const CLIENT_ID: &str = "client-id";
pub const PRODUCE_RATE: &str = "producer_byte_rate";
pub const FETCH_RATE: &str = "consumer_byte_rate";

/// Until when a connection's next request waits.
#[derive(Default)]
pub struct Mute(Mutex<Option<Instant>>);

impl Mute {
    pub fn until(&self) -> Option<Instant> {
        let mut until = self.0.lock();
        until.take_if(|at| *at <= Instant::now());
        *until
    }
}

impl Context {
    pub(super) fn allowance(&self, direction: Direction) -> Option<Allowance> {
        let (user, client) = (self.caller.principal.name(), &self.caller.client_id);
        Allowance::of(self.metadata.image().quotas(), direction, user, client)
    }

    /// Gives the throttle time for the answer, and mutes the connection for that long.
    pub(super) fn charge(&self, allowance: Allowance, bytes: u64) -> i32 {
        let now = Instant::now();
        let wait = self.flow.quotas.charge(allowance, bytes, now.into_std());
        let millis = wait.as_millis().try_into().unwrap_or(i32::MAX);
        if millis > 0 {
            *self.caller.mute.0.lock() = Some(now + Duration::from_millis(millis as u64));
        }
        millis
    }
}
