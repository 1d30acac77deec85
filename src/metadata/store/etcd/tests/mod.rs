//! The store against a real etcd. `scripts/test rust` builds one and runs these.

mod access;
mod cluster;
mod faults;
mod leases;
mod operator;
mod transactions;

use std::collections::BTreeMap;
use std::time::Duration;

use rustix::process::Signal;
use tokio::sync::mpsc;

use self::cluster::{Etcd, free_address};
use self::operator::Operator;
use super::EtcdStore;
use crate::config::SiteConfig;
use crate::metadata::MetadataError;
use crate::metadata::store::{Change, Event, Outcome, Revision, Store, Transaction};

async fn patiently<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it never happened")
}

fn put(key: &str, value: impl Into<Vec<u8>>) -> Transaction {
    Transaction { writes: vec![(key.into(), Some(value.into()))], ..Transaction::default() }
}

fn remove(key: &str) -> Transaction {
    Transaction { writes: vec![(key.into(), None)], ..Transaction::default() }
}

fn leased(key: &str) -> Transaction {
    Transaction { leased: vec![(key.into(), Vec::new())], ..Transaction::default() }
}

/// Why a store cannot start.
async fn refusal(site: &SiteConfig, seen: Revision) -> MetadataError {
    let store = EtcdStore::connect(site, seen).unwrap();
    patiently(store.watch()).await.unwrap_err()
}

/// Uses a store as an instance does, and keeps what the watch says.
struct Caller {
    store: EtcdStore,
    events: mpsc::Receiver<Event>,
    revision: Revision,
    items: BTreeMap<String, (Vec<u8>, Revision)>,
    in_touch: bool,
    outages: usize,
}

impl Caller {
    async fn join(site: &SiteConfig) -> Self {
        Self::of(EtcdStore::connect(site, Revision(0)).unwrap()).await
    }

    async fn of(store: EtcdStore) -> Self {
        let (all, events) = patiently(store.watch()).await.unwrap();
        let (revision, items) = Default::default();
        let mut caller = Self { store, events, revision, items, in_touch: true, outages: 0 };
        caller.apply(&all);
        caller
    }

    fn keys(&self) -> Vec<&str> {
        self.items.keys().map(String::as_str).collect()
    }

    fn apply(&mut self, change: &Change) {
        assert!(change.revision >= self.revision);
        self.revision = change.revision;
        for item in &change.items {
            match item.value.clone() {
                Some(value) => self.items.insert(item.key.clone(), (value, item.revision)),
                None => self.items.remove(&item.key),
            };
        }
    }

    async fn next(&mut self) -> Event {
        let event = patiently(self.events.recv()).await.expect("the watch has ended");
        assert!(
            matches!(event, Event::Failed(_))
                || self.in_touch != matches!(event, Event::InTouch(_))
        );
        self.in_touch = matches!(event, Event::Changed(_) | Event::InTouch(_));
        match &event {
            Event::Changed(change) | Event::InTouch(change) => self.apply(change),
            Event::OutOfTouch => self.outages += 1,
            Event::Failed(_) => {}
        }
        event
    }

    async fn until(&mut self, done: impl Fn(&Self) -> bool) {
        while !done(self) {
            let event = self.next().await;
            assert!(!matches!(event, Event::Failed(_)), "{event:?}");
        }
    }

    /// Checks that nothing follows it.
    async fn failure(&mut self) -> MetadataError {
        loop {
            if let Event::Failed(error) = self.next().await {
                assert!(patiently(self.events.recv()).await.is_none());
                return error;
            }
        }
    }

    /// Tries until etcd answers, and waits to see the outcome arrive.
    async fn commit(&mut self, txn: Transaction) -> Outcome {
        let outcome = patiently(async {
            loop {
                let (unchanged, writes) = (txn.unchanged.clone(), txn.writes.clone());
                let copy = Transaction { unchanged, writes, leased: txn.leased.clone() };
                match self.store.commit(copy).await {
                    Err(MetadataError::Unavailable(_)) => {}
                    outcome => return outcome.unwrap(),
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        let outcome = outcome.await;
        self.until(|caller| caller.revision >= outcome.revision).await;
        outcome
    }

    /// Returns when a lease that begins now, and is never renewed, has run out.
    async fn outlast_a_lease(&mut self, site: &SiteConfig) {
        let written = Self::join(site).await.commit(leased("witness")).await.revision;
        self.until(|it| it.revision >= written && !it.items.contains_key("witness")).await;
    }
}
