//! The lease that this process's leased keys hang on.
//!
//! The first commit that needs one asks for it. It is renewed from a thread and a connection of
//! its own, which load cannot starve.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tonic::Code;

use super::connection::{Connection, Members};
use super::messages::{Grant, Granted, Renew, Revoke};
use crate::metadata::MetadataError;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// For each member that is asked to revoke the lease.
const REVOKE_PATIENCE: Duration = Duration::from_millis(1500);

pub struct Lease {
    seconds: u32,
    state: Mutex<State>,
    granting: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    held: Option<Held>,
    lapses: u64,
    released: bool,
}

#[derive(Clone, Copy)]
struct Held {
    id: i64,
    /// Counted from the request, so etcd cannot end the lease sooner.
    good_until: Instant,
}

impl Held {
    fn new(granted: &Granted, asked: Instant) -> Self {
        let term = Duration::from_secs(granted.seconds.unsigned_abs());
        Self { id: granted.lease, good_until: asked + term }
    }
}

impl Lease {
    pub fn new(failure_timeout: Duration) -> Self {
        let seconds = failure_timeout.as_secs_f64().ceil() as u32;
        Self { seconds, state: Mutex::default(), granting: tokio::sync::Mutex::default() }
    }

    /// How often a lease has been lost, or gone a whole term without renewal.
    pub fn lapses(&self) -> u64 {
        let state = self.state.lock();
        state.lapses + u64::from(state.held.is_some_and(|held| held.good_until <= Instant::now()))
    }

    /// The lease to write keys under, which is a fresh one if the last was lost.
    pub async fn id(&self, connection: &Connection) -> Result<i64, MetadataError> {
        let _alone = self.granting.lock().await;
        if let Some(id) = self.held() {
            return Ok(id);
        }
        let asked = Instant::now();
        let granted = connection.call(Grant { seconds: self.seconds.into() }).await?;
        let mut state = self.state.lock();
        if state.released {
            return Err(connection.unavailable("this instance has given up its lease"));
        }
        state.held = Some(Held::new(&granted, asked));
        Ok(granted.lease)
    }

    fn held(&self) -> Option<i64> {
        self.state.lock().held.map(|held| held.id)
    }

    /// etcd has said that it does not know this lease.
    pub fn lose(&self, id: i64) {
        let mut state = self.state.lock();
        if state.held.take_if(|held| held.id == id).is_some() {
            state.lapses += 1;
        }
    }

    /// On success, the lease is good for another term or is known to be lost.
    pub async fn renew(&self, connection: &Connection) -> Result<(), MetadataError> {
        let Some(id) = self.held() else { return Ok(()) };
        let asked = Instant::now();
        let granted = connection.call(Renew { lease: id }).await?;
        if granted.seconds <= 0 {
            self.lose(id);
            return Ok(());
        }
        let state = &mut *self.state.lock();
        if let Some(held) = state.held.as_mut().filter(|held| held.id == id) {
            state.lapses += u64::from(held.good_until <= Instant::now());
            held.good_until = held.good_until.max(Held::new(&granted, asked).good_until);
        }
        Ok(())
    }

    /// Renews four times a term and gives a member a third of one, so that when a member goes
    /// silent there is time to ask the next. It never ends.
    pub async fn keep_alive(&self, members: &Arc<Members>) {
        let term = Duration::from_secs(self.seconds.into());
        let (mut index, mut kept) = (0, None);
        loop {
            let began = Instant::now();
            let renewal = async {
                if self.held().is_some() {
                    let connection = match kept.take() {
                        Some(connection) => connection,
                        None => members.dial(index).await?,
                    };
                    self.renew(&connection).await?;
                    kept = Some(connection);
                }
                Ok(())
            };
            match members.within(index, term / 3, renewal).await {
                Ok(()) => sleep_until(began + term / 4).await,
                Err(error) => {
                    tracing::debug!("cannot renew the lease: {error}");
                    index = members.after(index);
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    /// Gives the lease up for good. Asks at most three members to revoke it, from `index` on.
    pub async fn release(
        &self,
        members: &Arc<Members>,
        mut index: usize,
    ) -> Result<(), MetadataError> {
        let held = {
            let mut state = self.state.lock();
            state.released = true;
            state.held.take()
        };
        let Some(Held { id, .. }) = held else { return Ok(()) };
        let mut tries = members.urls.len().min(3);
        loop {
            let revoke = async {
                let connection = members.dial(index).await?;
                match connection.try_call(Revoke { lease: id }).await {
                    Err(status) if status.code() != Code::NotFound => {
                        Err(connection.explain(&status))
                    }
                    _ => Ok(()),
                }
            };
            match members.within(index, REVOKE_PATIENCE, revoke).await {
                Err(_) if tries > 1 => (tries, index) = (tries - 1, members.after(index)),
                result => return result,
            }
        }
    }
}
