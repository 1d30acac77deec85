//! Routes without a pool or over other sites, and opens the connections that relays go over.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse, DescribeAclsRequest};
use kafka_protocol::protocol::Request;
use tokio::time::{Instant, sleep, timeout_at};

use super::key::Key;
use super::rule::{Decision, Destination, Health, Obstacle, Stage, decide, follow};
use super::{Introduction, Origin, Router, State};
use crate::net::{Budget, Client, ClientError, Outgoing};
use crate::types::{Address, Timestamp};

/// How soon a persisted cache notes that keys have become live or idle.
const SAVE_PERIOD: Duration = Duration::from_secs(5);

impl Router {
    /// Logs that a request of `who` is not relayed.
    pub fn withhold(&self, key: ApiKey, who: &impl Display) {
        let why =
            "is not relayed where there are ACLs or credentials, and must go to the target itself";
        self.warn(|it| &it.rights, format_args!("{key:?} from {who} {why}"));
    }

    pub(super) fn decide_target(&self, key: &Key, state: &mut State) -> Decision {
        self.trim(state);
        let mut decision = match state.bearing {
            Some(bearing) => follow(&self.config, key, bearing, &state.pool),
            None => decide(&self.config, key, &state.pool, &state.cache),
        };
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
        if decision.stage == Stage::Policy && self.file.is_some() {
            let edit = state.edits;
            state.unsaved.insert(key.digest(), edit);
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
            router.state.lock().unsaved.retain(|_, edit| *edit > edits);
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
    /// Whether the target has no authorizer, once it has been asked.
    is_open: Option<bool>,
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
        let unfit = |why| {
            let source = origin.source_ip;
            router.warn(
                |it| &it.relay,
                format_args!("cannot introduce the client at {source}: {why}"),
            );
        };
        let tags = Introduction::Relay(origin.clone()).tags().map_err(unfit).ok()?;
        let opened = Client::connect_with(&target, &settings, tags).await;
        let (client, versions) = opened.map_err(|error| failed(&router, &target, &error)).ok()?;
        Some(Self { router, target, client, versions, is_open: None })
    }

    /// Whether it may have rights that its client lacks. The target sees the router's address and
    /// credentials, so it has none only if it is anonymous, and the target has no authorizer.
    pub async fn may_lend_rights(&mut self) -> Option<bool> {
        if self.router.config.remote_pool().is_some_and(|it| it.connection.has_credentials()) {
            return Some(true);
        }
        // Gaining an authorizer takes a restart, which ends this connection.
        if self.is_open.is_none() {
            self.is_open = Some(self.ask_if_open().await?);
        }
        Some(self.is_open == Some(false))
    }

    async fn ask_if_open(&mut self) -> Option<bool> {
        const ANY: i8 = 1;
        // No ACL has an empty name.
        let none = DescribeAclsRequest::default()
            .with_resource_name_filter(Some("".into()))
            .with_resource_type_filter(ANY)
            .with_operation(ANY)
            .with_permission_type(ANY);
        match self.client.call(&none, 1..=3, Duration::ZERO).await {
            Ok(answer) => Some(answer.error_code == ResponseError::SecurityDisabled.code()),
            Err(ClientError::Unsupported(..)) => Some(false),
            Err(error) => {
                failed(&self.router, &self.target, &error);
                None
            }
        }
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
