//! Keeps the targets of a pool of other sites, and their health, current.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::metadata_response::MetadataResponseBroker;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::rule::{Destination, Health, Name, Target};
use super::{Introduction, Router, link};
use crate::config::{MAX_TARGETS, RemotePool, Targets};
use crate::net::{Client, ClientError, ClientSettings};
use crate::types::Address;

#[derive(Debug, thiserror::Error)]
enum Unfit {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("it has no cluster id")]
    NoClusterId,
    #[error("it advertises {0}, so its clients would come back here")]
    SendsBack(Address),
}

/// The pool before any check.
pub fn first_pool(pool: &RemotePool, own: Name) -> Vec<Target> {
    let local = Target { destination: Destination::Here, filter: None, health: Health::Up(own) };
    let mut targets = Vec::from_iter(pool.local_target_enabled.then_some(local));
    match &pool.targets {
        Targets::Static(listed) => targets.extend(
            listed.iter().map(|it| Target { filter: it.filter.clone(), ..unchecked(&it.address) }),
        ),
        // It stands for its addresses until they are known.
        Targets::Dns(host) => targets.push(unchecked(host)),
        Targets::Link(_) => {}
    }
    targets
}

fn unchecked(address: &Address) -> Target {
    let destination = Destination::Remote(address.clone());
    Target { destination, filter: None, health: Health::Unchecked }
}

/// The tasks run for ever.
pub fn start(router: &Arc<Router>, pool: &RemotePool, tasks: &mut JoinSet<()>) {
    match &pool.targets {
        Targets::Static(targets) => tasks.extend(
            targets.iter().map(|it| watch(router.clone(), pool.clone(), it.address.clone())),
        ),
        Targets::Dns(host) => tasks.extend([follow(router.clone(), pool.clone(), host.clone())]),
        Targets::Link(name) => {
            tasks.extend([link::follow(router.clone(), pool.clone(), name.clone())]);
        }
    }
}

/// Checks a set of addresses that may change.
#[derive(Default)]
pub struct Watchers {
    tasks: JoinSet<()>,
    watched: HashMap<Address, AbortHandle>,
}

impl Watchers {
    pub fn keep(&mut self, router: &Arc<Router>, pool: &RemotePool, addresses: &BTreeSet<Address>) {
        let gone = self.watched.extract_if(|address, _| !addresses.contains(address));
        gone.for_each(|(_, task)| task.abort());
        for address in addresses {
            let start = || self.tasks.spawn(watch(router.clone(), pool.clone(), address.clone()));
            self.watched.entry(address.clone()).or_insert_with(start);
        }
        while self.tasks.try_join_next().is_some() {}
    }
}

/// A look-up that fails leaves the addresses as they were.
async fn follow(router: Arc<Router>, pool: RemotePool, host: Address) {
    let mut watchers = Watchers::default();
    loop {
        match look_up(&host).await {
            Ok(addresses) => {
                router.change_pool(|targets| replace_addresses(targets, &addresses));
                watchers.keep(&router, &pool, &addresses);
            }
            Err(error) if watchers.watched.is_empty() => {
                note(&router, &host, Health::Down(error.to_string()))
            }
            Err(error) => {
                tracing::warn!("router {}: cannot look up {host}: {error}", router.config.name);
            }
        }
        sleep(pause(&pool, !watchers.watched.is_empty())).await;
    }
}

/// In order, since a name server may shuffle them.
async fn look_up(host: &Address) -> std::io::Result<BTreeSet<Address>> {
    let found = tokio::net::lookup_host((host.host.as_str(), host.port)).await?;
    let found = BTreeSet::from_iter(found.map(|it| it.ip())).into_iter().take(MAX_TARGETS);
    Ok(found.map(|ip| Address { host: ip.to_string(), port: host.port }).collect())
}

/// An address that stays keeps its health. One that joins a pool in use holds up no client.
pub fn replace_addresses(targets: &mut Vec<Target>, addresses: &BTreeSet<Address>) {
    let old: Vec<_> = targets.extract_if(.., |it| it.destination != Destination::Here).collect();
    let in_use = old.iter().any(|it| matches!(it.health, Health::Up(_)));
    for mut new in addresses.iter().map(unchecked) {
        match old.iter().find(|it| it.destination == new.destination) {
            Some(known) => new.health = known.health.clone(),
            None if in_use => new.health = Health::Down("it is new, and not checked yet".into()),
            None => {}
        }
        targets.push(new);
    }
}

async fn watch(router: Arc<Router>, pool: RemotePool, address: Address) {
    let mut settings = router.client.clone();
    // A target that hangs must not pass for healthy through many periods.
    let patience = pool.check_period.max(settings.connection_timeout);
    settings.idle_timeout = settings.idle_timeout.min(patience);
    loop {
        let checked = check(&router, &address, &settings).await;
        let (pause, retry) = (pause(&pool, checked.is_ok()), pause(&pool, false));
        note(&router, &address, checked.map_or_else(|it| Health::Down(it.to_string()), Health::Up));
        // A relay that fails brings the next check forward, but no closer than a retry would be.
        let doubted = router.doubts.notified();
        sleep(retry).await;
        let _early_or_on_time = timeout(pause - retry, doubted).await;
    }
}

fn pause(pool: &RemotePool, succeeded: bool) -> Duration {
    if succeeded { pool.check_period } else { pool.check_period.min(pool.connection.retry_delay) }
}

/// Gives the target's cluster id.
async fn check(router: &Router, at: &Address, settings: &ClientSettings) -> Result<Name, Unfit> {
    let tags = Introduction::Check.tags().expect("it is one byte");
    let (mut client, _) = Client::connect_with(at, settings, tags).await?;
    let request = MetadataRequest::default().with_topics(Some(Vec::new()));
    let answer = client.call(&request, 4..=12, Duration::ZERO).await?;
    let name = Name::from(answer.cluster_id.as_deref().ok_or(Unfit::NoClusterId)?);
    // Apache Kafka relays nothing, but it can be set up to hand out a gateway's address.
    let is_listed = |own: &&Address| {
        let is_own =
            |it: &MetadataResponseBroker| *it.host == own.host && it.port == i32::from(own.port);
        answer.brokers.iter().any(is_own)
    };
    match router.addresses.iter().find(is_listed) {
        Some(own) if name != router.site => Err(Unfit::SendsBack(own.clone())),
        _ => Ok(name),
    }
}

fn note(router: &Router, address: &Address, health: Health) {
    let (name, destination) = (&router.config.name, Destination::Remote(address.clone()));
    router.change_pool(|targets| {
        let Some(target) = targets.iter_mut().find(|it| it.destination == destination) else {
            return;
        };
        match (&target.health, &health) {
            (old, new) if old == new => {}
            (_, Health::Down(why)) => tracing::warn!("router {name}: {address} is down: {why}"),
            _ => tracing::info!("router {name}: {address} is up"),
        }
        target.health = health;
    });
}
