//! Keeps the data directory and etcd as witnesses of each other's age.
//!
//! After each change to the site, its revision goes into the directory, then into this instance's
//! mark in etcd, and then the directory notes that. So a mark below that note shows a restored etcd,
//! whatever other instances have written since, and one above the revision a restored directory.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::ServerError;
use super::archive::Archivist;
use super::data_dir::{DataDir, Home};
use crate::metadata::{Image, Metadata, Revision};
use crate::types::{Seldom, blocking};

/// The least time between two marks.
const PAUSE: Duration = Duration::from_millis(500);

/// Runs for ever.
pub async fn keep(dir: Arc<DataDir>, metadata: Arc<Metadata>, archivist: Arc<Archivist>) {
    let (mut done, warning) = (None, Seldom::default());
    loop {
        let due = |image: &Image| {
            Some(image.changed_at).filter(|at| Some(*at) > done && !image.out_of_touch)
        };
        let seen = metadata.wait_for(due).await;
        match mark(&dir, &metadata, &archivist, seen).await {
            Ok(()) => done = Some(seen),
            // An outage and a lost lease are reported elsewhere.
            Err(ServerError::Metadata(_)) => {}
            Err(error) if warning.is_due() => {
                tracing::warn!("cannot note how far the site has come: {error}")
            }
            Err(_) => {}
        }
        sleep(PAUSE).await;
    }
}

async fn mark(
    dir: &Arc<DataDir>,
    metadata: &Metadata,
    archivist: &Arc<Archivist>,
    seen: Revision,
) -> Result<(), ServerError> {
    let note = async |home| {
        archivist.save().await;
        let dir = dir.clone();
        blocking(move || dir.move_home(home)).await
    };
    let marked = metadata.image().mark_of(metadata.here());
    note(Home::Etcd { seen, marked }).await?;
    metadata.mark(seen).await?;
    Ok(note(Home::Etcd { seen, marked: Some(seen) }).await?)
}
