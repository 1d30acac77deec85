//! One process's way into its site, its hold on its id there, and its way out.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::metadata::{Fence, Holdings, Image, Metadata, MetadataError, Refused, Stage};
use crate::types::{Incarnation, InstanceId};

const RETRY_DELAY: Duration = Duration::from_millis(200);

/// How long a stop waits for the instance that was restarted before it to catch up.
const RELIEF_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum MembershipError {
    #[error(
        "another process is running as instance {0} of this site; stop it, or give this one \
         another instance.id"
    )]
    Taken(InstanceId),
    #[error(
        "while this process was out of touch, instance {0} was removed from the site or started \
         elsewhere"
    )]
    Superseded(InstanceId),
    #[error("this instance cannot work with instance {other}: {cause}")]
    Unfit { other: InstanceId, cause: String },
    #[error(transparent)]
    Metadata(#[from] MetadataError),
}

/// Takes this instance's id. A process that was killed holds it until its lease runs out, and only
/// a renewal tells that from one that lives.
pub async fn claim(metadata: &Metadata) -> Result<(), MembershipError> {
    let id = metadata.here();
    loop {
        match metadata.claim().await {
            Err(MetadataError::Refused(Refused::Fenced)) => {}
            claimed => return Ok(claimed?),
        }
        tracing::info!("waiting for the lease of an earlier instance {id} to run out");
        let renewed = async {
            // The store reports its own outages.
            while !metadata.is_renewed(id).await.is_ok_and(|renewed| renewed) {
                sleep(RETRY_DELAY).await;
            }
        };
        tokio::select! {
            biased;
            () = metadata.wait_for(|image| image.presence(id).is_none().then_some(())) => {}
            () = renewed => return Err(MembershipError::Taken(id)),
        }
    }
}

/// Says what it costs that an instance starts without the records that it last ran with.
pub fn report_lost_disk(image: &Image, id: InstanceId) {
    tracing::warn!(
        "instance {id} last ran on another data directory, or a later state of this one; it will \
         copy from the others what they hold"
    );
    let mut alone = image.topics().flat_map(|topic| {
        let partitions = topic.partitions.iter().zip(0..);
        partitions.filter(|(it, _)| it.depends_on(id)).map(|(_, n)| format!("{}-{n}", topic.name))
    });
    let named: Vec<_> = alone.by_ref().take(10).collect();
    if !named.is_empty() {
        tracing::error!(
            "no other instance holds all records of {} and {} more partitions; if the directory is \
             the wrong one, stop this instance before anything is written to them",
            named.join(", "),
            alone.count()
        );
    }
}

/// Gives each partition of this instance what its restart calls for: a new epoch where it is the
/// owner, or no say at all until it has caught up.
pub async fn restart_partitions(metadata: &Metadata, held: Holdings) -> Result<(), MetadataError> {
    let (id, topics) = (metadata.here(), metadata.topic_ids());
    let restarted = metadata.edit_each(&topics, Fence::Member, |_, topic| {
        topic.with_placements(|_, placement| placement.restart(id, held, &topic.config))
    });
    restarted.await
}

/// Registers again whenever the lease has run out, and stands for controller whenever there is
/// none. It ends only if this process may no longer be the instance.
pub async fn stay(metadata: Arc<Metadata>, incarnation: Incarnation) -> MembershipError {
    let needed = |image: &Image| {
        let member = metadata.is_member(image);
        (!image.out_of_touch && (!member || image.controller().is_none())).then_some(member)
    };
    loop {
        let done = if metadata.wait_for(needed).await {
            metadata.stand_for_controller().await
        } else {
            tracing::warn!("this instance's lease ran out, so it registers again");
            metadata.appear(incarnation, Stage::Serving).await
        };
        match done {
            Ok(()) => {}
            Err(MetadataError::Refused(Refused::Fenced)) => {
                return MembershipError::Superseded(metadata.here());
            }
            // The store reports its own outages.
            Err(_) => sleep(RETRY_DELAY).await,
        }
    }
}

/// Hands this instance's partitions to the others, and gives up its id. It does not wait for the
/// controller, which may be leaving too.
pub async fn leave(metadata: &Metadata, incarnation: Incarnation) -> Result<(), MetadataError> {
    let here = metadata.here();
    let spared =
        metadata.wait_for(|image| (image.out_of_touch || !is_awaited(image, here)).then_some(()));
    let _spared_or_not = timeout(RELIEF_PATIENCE, spared).await;
    metadata.appear(incarnation, Stage::Leaving).await?;
    let topics = metadata.topic_ids();
    let handed_over = metadata.edit_each(&topics, Fence::Member, |image, topic| {
        topic.with_placements(|_, placement| {
            placement.hand_over(here, |id| image.serves(id), &topic.config);
        })
    });
    handed_over.await?;
    metadata.release().await
}

/// Whether some partition needs this instance to commit, but only until another has caught up.
fn is_awaited(image: &Image, here: InstanceId) -> bool {
    image.topics().any(|topic| {
        topic.partitions.iter().any(|it| {
            let catches_up = |id: &InstanceId| !it.in_sync.contains(id) && image.serves(*id);
            it.in_sync.contains(&here)
                && it.in_sync.len() <= it.min_in_sync(&topic.config)
                && it.replicas.iter().any(catches_up)
        })
    })
}
