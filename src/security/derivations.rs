//! Checks PLAIN passwords against salted credentials, which takes milliseconds of CPU each.
//!
//! Anybody can ask for that, so checks run one at a time and off the network threads, addresses
//! take turns, and a wrong password is followed by a rest. A right one is remembered, so a user who
//! has logged in once does not wait behind strangers.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use aws_lc_rs::hmac;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::sasl::scram::{Credential, Hash};
use super::{Lanes, random, same_secret};
use crate::types::blocking;

/// The rest is this many times as long as the check, so wrong passwords get a quarter of one core.
const REST: u32 = 3;

/// One more than this, and all are forgotten.
const MAX_REMEMBERED: usize = 20_000;

pub struct Derivations {
    /// Each has one place in the queue.
    lanes: Lanes<()>,
    /// Held during a check. The next may not begin before this time.
    turn: Arc<Mutex<Instant>>,
    /// For each credential's stored key, its password's digest under `key`.
    remembered: parking_lot::Mutex<HashMap<Vec<u8>, hmac::Tag>>,
    key: hmac::Key,
}

impl Derivations {
    pub fn new() -> Self {
        Self {
            lanes: Lanes::default(),
            turn: Arc::new(Mutex::new(Instant::now())),
            remembered: Default::default(),
            key: hmac::Key::new(hmac::HMAC_SHA256, &random::<32>()),
        }
    }

    pub async fn check(
        &self,
        from: IpAddr,
        hash: Hash,
        known: Credential,
        password: &[u8],
    ) -> bool {
        let (id, digest) = (known.stored_key.clone(), hmac::sign(&self.key, password));
        let is_remembered = || {
            let found = self.remembered.lock().get(&id).copied();
            found.is_some_and(|right| same_secret(right.as_ref(), digest.as_ref()))
        };
        if is_remembered() {
            return true;
        }
        let _lane = self.lanes.enter(from).await;
        let mut turn = self.turn.clone().lock_owned().await;
        if is_remembered() {
            return true;
        }
        sleep_until(*turn).await;
        metrics::counter!("sluicegate_password_derivations_total").increment(1);
        let password = password.to_vec();
        // The turn goes with the work, which runs to its end even if the client leaves.
        let is_right = blocking(move || {
            let began = Instant::now();
            let is_right = known.has_password(hash, &password);
            if !is_right {
                *turn = Instant::now() + REST * began.elapsed();
            }
            is_right
        })
        .await;
        if is_right {
            let mut remembered = self.remembered.lock();
            if remembered.len() >= MAX_REMEMBERED {
                remembered.clear();
            }
            remembered.insert(id, digest);
        }
        is_right
    }
}
