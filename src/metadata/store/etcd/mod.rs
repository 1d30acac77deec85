//! The store for a site of several instances: a prefix in etcd.
//!
//! The watcher chooses the member, and commits use its connection. So nothing is written to an
//! etcd that has not been listed and found to be no older than what this instance has seen.

mod connection;
mod keys;
mod lease;
mod messages;
#[cfg(test)]
mod tests;
mod view;
mod watcher;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::sleep;
use tonic::Code;

use self::connection::{Connection, Members};
use self::keys::Keys;
use self::lease::Lease;
use self::messages::{Call, Range, TimeToLive};
use self::watcher::Watcher;
use super::{Change, Event, Outcome, Pending, Revision, Store, Transaction};
use crate::config::SiteConfig;
use crate::metadata::MetadataError;

/// For a request that a majority of the members must act on.
const PATIENCE: Duration = Duration::from_secs(5);

/// What two readings of a lease, in whole seconds, may be out by.
const ROUNDING: Duration = Duration::from_secs(2);

/// etcd holds the rest while the caller is this many changes behind.
const WATCH_BACKLOG: usize = 64;

pub struct EtcdStore {
    shared: Arc<Shared>,
    /// Its end is that of the watcher's task and the lease's thread.
    alive: watch::Sender<()>,
}

struct Shared {
    members: Arc<Members>,
    keys: Keys,
    lease: Lease,
    /// The highest stamp so far.
    seen: AtomicU64,
    /// None while out of touch.
    connection: watch::Sender<Option<Connection>>,
}

impl EtcdStore {
    /// Nothing is dialled before [`Store::watch`]. `seen` is the site's latest revision that this
    /// instance has ever acted on.
    pub fn connect(site: &SiteConfig, seen: Revision) -> Result<Self, MetadataError> {
        let store = Self::without_renewal(site, seen)?;
        store.start_lease_thread().map_err(|error| {
            MetadataError::Store(format!("cannot start the thread for etcd's lease: {error}"))
        })?;
        Ok(store)
    }

    fn without_renewal(site: &SiteConfig, seen: Revision) -> Result<Self, MetadataError> {
        let shared = Arc::new(Shared {
            members: Members::new(site)?,
            keys: Keys::of_site(&site.name),
            lease: Lease::new(site.failure_timeout),
            seen: AtomicU64::new(seen.0),
            connection: watch::Sender::new(None),
        });
        shared.set_connection(None);
        Ok(Self { shared, alive: watch::Sender::new(()) })
    }

    fn start_lease_thread(&self) -> std::io::Result<()> {
        let (shared, mut alive) = (self.shared.clone(), self.alive.subscribe());
        let renew = async move {
            tokio::select! {
                () = shared.lease.keep_alive(&shared.members) => {}
                _ = alive.changed() => {}
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = std::thread::Builder::new().name("etcd-lease".into());
        thread.spawn(move || runtime.block_on(renew)).map(drop)
    }
}

impl Store for EtcdStore {
    fn watch(&self) -> Pending<'_, (Change, mpsc::Receiver<Event>)> {
        Box::pin(async {
            let (watcher, session, all) = Watcher::start(self.shared.clone()).await?;
            let (events, receiver) = mpsc::channel(WATCH_BACKLOG);
            let (shared, mut alive) = (self.shared.clone(), self.alive.subscribe());
            tokio::spawn(async move {
                tokio::select! {
                    () = watcher.run(session, &events) => {}
                    () = events.closed() => {}
                    _ = alive.changed() => {}
                }
                shared.set_connection(None);
            });
            Ok((all, receiver))
        })
    }

    fn commit(&self, txn: Transaction) -> Pending<'_, Outcome> {
        Box::pin(async {
            if !txn.is_within_limits() {
                return Err(MetadataError::Store(
                    "the change is too large for one transaction".into(),
                ));
            }
            let mut current = self.shared.connection.subscribe();
            let connection = current.borrow_and_update().clone().ok_or_else(out_of_touch)?;
            let commit = self.shared.commit(&connection, txn);
            tokio::select! {
                biased;
                outcome = self.shared.members.within(connection.index, PATIENCE, commit) => outcome,
                _ = current.changed() => Err(out_of_touch()),
            }
        })
    }

    /// That the key is still there proves nothing: every election in etcd lengthens all leases, and
    /// a revocation that fails is tried again only after some seconds.
    fn is_renewed<'a>(&'a self, key: &'a str) -> Pending<'a, bool> {
        Box::pin(async {
            let range = Range { key: self.shared.keys.full(key), ..Range::default() };
            let Some(entry) = self.shared.ask(range).await?.found.pop() else { return Ok(false) };
            let time_left = || self.shared.ask(TimeToLive { lease: entry.lease });
            let before = time_left().await?;
            // A leader that steps down makes its leases endless. etcd 3.6 then gives an error, but
            // an older one may give that time.
            let running = 0..=before.granted_seconds;
            if !running.contains(&before.seconds) {
                return Ok(false);
            }
            sleep(Duration::from_secs(before.granted_seconds.unsigned_abs()) + ROUNDING).await;
            let after = time_left().await?;
            Ok(running.contains(&after.seconds)
                && after.header.raft_term == before.header.raft_term)
        })
    }

    fn release(&self) -> Pending<'_, ()> {
        let Shared { members, lease, connection, .. } = &*self.shared;
        let in_touch = connection.borrow().as_ref().map(|connection| connection.index);
        Box::pin(lease.release(members, in_touch.unwrap_or(0)))
    }
}

fn out_of_touch() -> MetadataError {
    MetadataError::Unavailable("no member is in touch".into())
}

impl Shared {
    fn seen(&self) -> Revision {
        Revision(self.seen.load(Ordering::Acquire))
    }

    fn see(&self, stamp: Revision) {
        self.seen.fetch_max(stamp.0, Ordering::AcqRel);
    }

    fn set_connection(&self, connection: Option<Connection>) {
        metrics::gauge!("sluicegate_etcd_connected").set(u8::from(connection.is_some()));
        self.connection.send_replace(connection);
    }

    async fn ask<C: Call>(&self, request: C) -> Result<C::Reply, MetadataError> {
        let connection = self.connection.borrow().clone().ok_or_else(out_of_touch)?;
        self.members.within(connection.index, PATIENCE, connection.call(request)).await
    }

    async fn commit(
        &self,
        connection: &Connection,
        txn: Transaction,
    ) -> Result<Outcome, MetadataError> {
        let lease = if txn.leased.is_empty() { 0 } else { self.lease.id(connection).await? };
        let seen = self.seen();
        let reply = connection.try_call(self.keys.request(txn, lease, seen)).await;
        let reply = reply.map_err(|status| {
            if status.code() == Code::NotFound {
                self.lease.lose(lease);
            }
            connection.explain(&status)
        })?;
        keys::outcome(&reply, seen).inspect(|outcome| self.see(outcome.revision))
    }
}
