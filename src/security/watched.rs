//! A value that is made from files, and made again when they change.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::RwLock;

use crate::config::read_text;
use crate::types::blocking;

/// Contents are compared, since a swapped link or a copy that keeps its times shows in nothing else.
const POLL_PERIOD: Duration = Duration::from_secs(1);

pub struct Watched<T>(Arc<RwLock<T>>);

impl<T> Clone for Watched<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Clone + Send + Sync + 'static> Watched<T> {
    pub fn fixed(value: T) -> Self {
        Self(Arc::new(RwLock::new(value)))
    }

    /// Watches until the last copy is dropped. `name` is the config key, for the log.
    pub fn start<E: Display + Send + 'static>(
        name: impl Into<String>,
        files: Vec<PathBuf>,
        make: impl Fn() -> Result<T, E> + Send + Sync + 'static,
    ) -> Result<Self, E> {
        // Taken first, so that a change made while the files are read is found by the next poll.
        let seen = fingerprint(&files);
        let watched = Self::fixed(make()?);
        let value = Arc::downgrade(&watched.0);
        tokio::spawn(watch(name.into(), Arc::new((files, make)), seen, value));
        Ok(watched)
    }

    pub fn get(&self) -> T {
        self.0.read().clone()
    }
}

type Fingerprint = Vec<Option<Vec<u8>>>;

fn fingerprint(files: &[PathBuf]) -> Fingerprint {
    let of = |text: String| digest(&SHA256, text.as_bytes()).as_ref().to_vec();
    files.iter().map(|file| read_text(file).ok().map(of)).collect()
}

async fn watch<T: Send + 'static, E: Display + Send + 'static>(
    name: String,
    source: Arc<(Vec<PathBuf>, impl Fn() -> Result<T, E> + Send + Sync + 'static)>,
    mut seen: Fingerprint,
    value: Weak<RwLock<T>>,
) {
    loop {
        tokio::time::sleep(POLL_PERIOD).await;
        let (Some(value), source) = (value.upgrade(), source.clone()) else { return };
        let made;
        (made, seen) = blocking(move || {
            let (files, make) = &*source;
            let found = fingerprint(files);
            ((found != seen).then(make), found)
        })
        .await;
        let Some(made) = made else { continue };
        let stale = metrics::gauge!("sluicegate_security_files_stale", "key" => name.clone());
        stale.set(u8::from(made.is_err()));
        match made {
            Ok(new) => {
                *value.write() = new;
                tracing::info!("{name}: the changed files are now in use");
            }
            Err(error) => tracing::warn!("{name}: keeping what was loaded before: {error}"),
        }
    }
}
