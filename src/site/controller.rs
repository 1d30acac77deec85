//! Keeps attendance and, while this instance is the controller, stores what follows from it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::timeout_at;

use super::attendance::{Attendance, Roll};
use crate::config::SiteConfig;
use crate::metadata::{
    Fence, Image, Instance, Metadata, MetadataError, Refused, Revision, Topic, layout,
};
use crate::types::{InstanceId, Seldom};

const RETRY_DELAY: Duration = Duration::from_millis(200);

/// What the topics were last tended under. While it holds, only those that change need a look.
#[derive(Default)]
struct Tended {
    roll: Roll,
    instances: BTreeMap<InstanceId, Instance>,
    revision: Revision,
}

/// Runs for ever, on every instance.
pub async fn control(metadata: Arc<Metadata>, config: SiteConfig) {
    let (mut attendance, mut changes) = (Attendance::new(&config), metadata.changes());
    let (mut tended, warning) = (None, Seldom::default());
    loop {
        changes.mark_unchanged();
        let now = Instant::now();
        let in_charge = {
            let image = metadata.image();
            let instances = image.instances().keys().map(|id| (*id, image.serves(*id)));
            attendance.observe(instances, image.reconnections, now);
            metadata.is_controller(&image) && !image.out_of_touch
        };
        let mut deadline = attendance.next_deadline(now);
        let earlier = tended.take();
        if in_charge {
            match tend(&metadata, attendance.roll(now), earlier.unwrap_or_default()).await {
                Ok(done) => tended = Some(done),
                Err(MetadataError::Refused(Refused::Fenced)) => {}
                Err(error) => {
                    if warning.is_due() {
                        tracing::warn!("the controller cannot store a change: {error}");
                    }
                    deadline = Some(Instant::now() + RETRY_DELAY);
                }
            }
        }
        match deadline {
            Some(at) => drop(timeout_at(at.into(), changes.changed()).await),
            None => changes.changed().await.expect("this holds the sender"),
        }
    }
}

async fn tend(metadata: &Metadata, roll: Roll, earlier: Tended) -> Result<Tended, MetadataError> {
    for id in roll.gone_since(&earlier.roll) {
        tracing::info!(
            "instance {id} is away; others that are in sync or eligible take over from it"
        );
    }
    let (due, now) = {
        let image = metadata.image();
        let now = Tended { roll, instances: image.instances().clone(), revision: image.revision };
        let all = now.roll != earlier.roll || now.instances != earlier.instances;
        let due: Vec<_> = match all {
            true => image.topics().map(|topic| topic.id).collect(),
            false => image.topics_changed_after(earlier.revision).map(|topic| topic.id).collect(),
        };
        (due, now)
    };
    let elect = |image: &Image, topic: &Arc<Topic>| {
        topic.with_placements(|_, placement| {
            now.roll.tend(placement, &topic.config);
            // A drain does not wait for `site.return_delay`.
            if placement.owner.is_some_and(|owner| image.is_draining(owner)) {
                placement.elect_preferred(|id| image.serves(id));
            }
        })
    };
    // Elections go first and alone, so that no trouble with a move can hold them up.
    metadata.edit_each(&due, Fence::Controller, elect).await?;
    metadata.edit_each(&due, Fence::Controller, |image, it| layout::complete(image, it)).await?;
    if now.roll != earlier.roll {
        report_ownerless(&metadata.image());
    }
    Ok(now)
}

fn report_ownerless(image: &Image) {
    let placements = image.topics().flat_map(|topic| &topic.partitions);
    let ownerless: Vec<_> = placements.filter(|placement| placement.owner.is_none()).collect();
    let awaited: BTreeSet<_> =
        ownerless.iter().flat_map(|it| it.holders()).map(|id| id.0).collect();
    if let count @ 1.. = ownerless.len() {
        tracing::warn!(
            "{count} partitions have no owner; their records are on the instances {awaited:?}"
        );
    }
}
