//! Keeps the data directory's copy of the site's metadata current, for `site restore`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::data_dir::DataDir;
use crate::metadata::{Image, Metadata};
use crate::types::{Seldom, blocking};

const LEAST_PAUSE: Duration = Duration::from_millis(100);

/// A copy is written whole, so the pause after it is this many times as long as that took.
const RESTRAINT: u32 = 20;

pub struct Archivist {
    dir: Arc<DataDir>,
    metadata: Arc<Metadata>,
    /// Held while it writes.
    warning: parking_lot::Mutex<Seldom>,
}

impl Archivist {
    pub fn new(dir: Arc<DataDir>, metadata: Arc<Metadata>) -> Arc<Self> {
        Arc::new(Self { dir, metadata, warning: Default::default() })
    }

    /// Runs for ever.
    pub async fn keep(self: Arc<Self>) {
        let mut saved = None;
        loop {
            let newer = |image: &Image| Some(image.revision).filter(|it| Some(*it) > saved);
            let (revision, began) = (self.metadata.wait_for(newer).await, Instant::now());
            if self.save().await {
                saved = Some(revision);
            }
            sleep(LEAST_PAUSE.max(began.elapsed() * RESTRAINT)).await;
        }
    }

    /// Says whether it could.
    pub async fn save(self: &Arc<Self>) -> bool {
        let this = self.clone();
        blocking(move || {
            let warning = this.warning.lock();
            let Some(archive) = this.metadata.archive() else { return true };
            let json = serde_json::to_vec(&archive).expect("its keys are strings");
            let saved = this.dir.disk.replace(&this.dir.path.join("site.json"), &json);
            if let Some(error) = saved.as_ref().err().filter(|_| warning.is_due()) {
                tracing::warn!("cannot keep a copy of the site's metadata: {error}");
            }
            saved.is_ok()
        })
        .await
    }
}
