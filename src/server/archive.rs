//! Keeps the data directory's copy of the site's metadata current, for `site restore`.
//!
//! The copy is saved before the directory notes what it has seen. So the newest copy of a site is
//! never one that an instance would refuse as too old.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::sleep;

use super::data_dir::DataDir;
use crate::metadata::{ARCHIVE_FILE, Image, Metadata, Revision};
use crate::types::{Seldom, blocking};

const LEAST_PAUSE: Duration = Duration::from_millis(100);

/// A copy is written whole, so the pause after it is this many times as long as that took.
const RESTRAINT: u32 = 20;

pub struct Archivist {
    dir: Arc<DataDir>,
    metadata: Arc<Metadata>,
    /// Held while it writes.
    saved: Mutex<Option<Revision>>,
    warning: Seldom,
}

impl Archivist {
    pub fn new(dir: Arc<DataDir>, metadata: Arc<Metadata>) -> Arc<Self> {
        Arc::new(Self { dir, metadata, saved: Mutex::default(), warning: Seldom::default() })
    }

    /// Runs for ever.
    pub async fn keep(self: Arc<Self>) {
        let mut saved = None;
        loop {
            self.metadata
                .wait_for(|image: &Image| (Some(image.revision) > saved).then_some(()))
                .await;
            let began = Instant::now();
            saved = self.save().await;
            sleep(LEAST_PAUSE.max(began.elapsed() * RESTRAINT)).await;
        }
    }

    /// Gives the revision that the copy has. A full disk is no reason to stop, so a failure only warns.
    pub async fn save(self: &Arc<Self>) -> Option<Revision> {
        let this = self.clone();
        blocking(move || {
            let mut saved = this.saved.lock();
            if let Some(archive) = this.metadata.archive().filter(|it| Some(it.revision) > *saved) {
                let json = serde_json::to_vec(&archive).expect("its keys are strings");
                match this.dir.disk.replace(&this.dir.path.join(ARCHIVE_FILE), &json) {
                    Ok(()) => *saved = Some(archive.revision),
                    Err(error) if this.warning.is_due() => {
                        tracing::warn!("cannot keep a copy of the site's metadata: {error}");
                    }
                    Err(_) => {}
                }
            }
            *saved
        })
        .await
    }
}
