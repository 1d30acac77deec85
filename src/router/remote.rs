//! Routes without a pool or over other sites, and opens the connections that relays go over.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse};
use kafka_protocol::protocol::Request;
use tokio::time::{Instant, sleep, timeout_at};

use super::key::Key;
use super::rule::{Decision, Destination, Health, Obstacle, Stage, decide};
use super::{Introduction, Origin, Router, State};
use crate::net::{Budget, Client, ClientError, Outgoing};
use crate::types::{Address, Timestamp};

/// How soon a persisted cache notes that keys have become live or idle.
const SAVE_PERIOD: Duration = Duration::from_secs(5);

/// The requests that are relayed under a router's own credentials.
pub fn shows_way(key: ApiKey) -> bool {
    matches!(key, ApiKey::ApiVersions | ApiKey::Metadata | ApiKey::FindCoordinator)
}

impl Router {
    /// Whether its relays have rights on a target that its clients may lack.
    pub fn has_credentials(&self) -> bool {
        self.config.remote_pool().is_some_and(|pool| pool.connection.has_credentials())
    }

    /// Under its own credentials it only shows a client the way. `who` names that in the log.
    pub fn may_relay(&self, key: ApiKey, who: &impl Display) -> bool {
        if shows_way(key) || !self.has_credentials() {
            return true;
        }
        let why = "is not relayed under the router's credentials, and must go to the target itself";
        self.warn(|it| &it.rights, format_args!("{key:?} from {who} {why}"));
        false
    }

    pub(super) fn decide_target(&self, key: &Key, state: &mut State) -> Decision {
        self.trim(state);
        let mut decision = decide(&self.config, key, &state.pool, &state.cache);
        // A name in DNS, or a list that all gateways share, may well include this site.
        let is_own = |destination: &Destination| {
            let own = Health::Up(self.site.clone());
            state.pool.iter().any(|it| it.destination == *destination && it.health == own)
        };
        decision.outcome =
            decision.outcome.map(|it| if is_own(&it) { Destination::Here } else { it });
        decision
    }

    /// Waits up to `quorum_timeout` for the key to have a target. Gives its digest too, if that is
    /// now counted as live.
    pub(super) async fn target(&self, key: &Key) -> Result<(Destination, Option<u64>), Obstacle> {
        let patience = self.config.remote_pool().map_or(Duration::ZERO, |it| it.quorum_timeout);
        let (deadline, mut changes) = (Instant::now() + patience, self.changed.subscribe());
        loop {
            let obstacle = match self.try_target(key) {
                Err(obstacle) if obstacle != Obstacle::NoPool => obstacle,
                settled => return settled,
            };
            if timeout_at(deadline, changes.changed()).await.is_err() {
                return Err(obstacle);
            }
        }
    }

    fn try_target(&self, key: &Key) -> Result<(Destination, Option<u64>), Obstacle> {
        let mut state = self.state.lock();
        let decision = self.decide_target(key, &mut state);
        let destination = decision.outcome?;
        let Some(name) = decision.keep else { return Ok((destination, None)) };
        state.cache.open(key.digest(), name);
        state.edits += 1;
        if decision.stage == Stage::Policy {
            state.last_pick = state.edits;
        }
        self.trim(&mut state);
        Ok((destination, Some(key.digest())))
    }

    pub(super) fn trim(&self, state: &mut State) {
        let evicted = state.cache.trim(Timestamp::now());
        if !self.config.has_site_pool() {
            self.meters.evictions.increment(evicted);
        }
    }

    /// Returns once a persisted cache has its first `edits` on disk, or has failed to. Callers that
    /// wait together share a write.
    pub(super) async fn save(self: &Arc<Self>, edits: u64) {
        if self.file.is_none() {
            return;
        }
        // A task of its own, so that a caller that leaves cannot let two writes overlap.
        let router = self.clone();
        let saving = tokio::spawn(async move {
            let (mut saved, Some(file)) = (router.storing.lock().await, &router.file) else {
                return;
            };
            if *saved >= edits {
                return;
            }
            let (keys, edits) = {
                let state = router.state.lock();
                (state.cache.kept(), state.edits)
            };
            match file.write(keys).await {
                Ok(()) => *saved = edits,
                Err(error) => router.warn(|it| &it.save, format_args!("{error}")),
            }
        });
        crate::types::finished(saving).await;
    }
}

/// Runs for ever.
pub async fn keep_saved(router: Arc<Router>) {
    loop {
        sleep(SAVE_PERIOD).await;
        let edits = router.state.lock().edits;
        router.save(edits).await;
    }
}

/// One client's way to its target. After a failure, the client's connection must close: a request
/// may have taken effect, so only the client can say whether to send it again.
pub struct Relay {
    router: Arc<Router>,
    target: Address,
    client: Client,
    /// What the target serves.
    pub versions: ApiVersionsResponse,
}

impl Relay {
    /// It goes by the client's id, so that a target with the same rule finds the same key.
    pub async fn open(
        router: Arc<Router>,
        target: Address,
        client_id: String,
        mut origin: Origin,
    ) -> Option<Self> {
        let settings = router.client.with_client_id(client_id);
        origin.trail.push(router.id);
        let opened =
            Client::connect_with(&target, &settings, Introduction::Relay(origin).tags()).await;
        let (client, versions) = opened.map_err(|error| failed(&router, &target, &error)).ok()?;
        Some(Self { router, target, client, versions })
    }

    pub async fn call<R: Request>(
        &mut self,
        request: &R,
        versions: RangeInclusive<i16>,
    ) -> Option<R::Response> {
        self.router.meters.relayed.increment(1);
        let answer = self.client.call(request, versions, Duration::ZERO).await;
        answer.map_err(|error| failed(&self.router, &self.target, &error)).ok()
    }

    pub async fn forward(
        &mut self,
        key: ApiKey,
        frame: Bytes,
        budget: &Budget,
    ) -> Option<Outgoing> {
        self.router.meters.relayed.increment(1);
        let answer = self.client.forward(key, frame, budget).await;
        answer.map_err(|error| failed(&self.router, &self.target, &error)).ok()
    }
}

fn failed(router: &Router, target: &Address, error: &ClientError) {
    router.meters.relay_failures.increment(1);
    router.doubts.notify_waiters();
    router.warn(|it| &it.relay, format_args!("a relay to {target} has failed: {error}"));
}
