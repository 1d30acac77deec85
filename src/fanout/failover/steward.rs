//! Does this instance's part for each topic that is being promoted or rewound.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::rewind;
use crate::fanout::Fanouts;
use crate::metadata::{Custody, Image, MetadataError, Phase, Refused, Topic};
use crate::partition::{HostedTopic, Partition, PartitionError};
use crate::types::{Offset, Seldom, TopicId};

/// The pause before a topic is looked at again, which doubles from the first to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(1));
/// The most topics that are worked on at once.
const TURNS: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum Setback {
    #[error(transparent)]
    Metadata(#[from] MetadataError),
    #[error(transparent)]
    Partition(#[from] PartitionError),
    #[error("{0}")]
    Elsewhere(String),
}

pub async fn run(site: Arc<Fanouts>) {
    let (mut changes, turns) = (site.metadata.changes(), Arc::new(Semaphore::new(TURNS)));
    let (mut tended, mut tasks) = (HashSet::new(), JoinSet::new());
    loop {
        let has_history = |it: &&Arc<Topic>| {
            it.head().is_some() || it.phase().is_some_and(|it| *it != Phase::Copying)
        };
        let ids: Vec<_> =
            site.metadata.image().topics().filter(has_history).map(|it| it.id).collect();
        for id in ids {
            if !tended.contains(&id) && unfinished(&site, id).is_some() {
                tended.insert(id);
                tasks.spawn(tend(site.clone(), id, turns.clone()));
            }
        }
        tokio::select! {
            _ = changes.changed() => {}
            Some(Ok(id)) = tasks.join_next() => drop(tended.remove(&id)),
        }
        // Many topics end together, and one look at the image does for all.
        sleep(PAUSES.0).await;
        while let Some(Ok(id)) = tasks.try_join_next() {
            tended.remove(&id);
        }
    }
}

fn unfinished(site: &Fanouts, id: TopicId) -> Option<Arc<HostedTopic>> {
    site.partitions.topic_by_id(id).filter(|hosted| match hosted.topic.phase() {
        Some(Phase::Closing { .. } | Phase::Rewinding(_)) => true,
        Some(Phase::Filling) => !rewind::is_filling(&site.metadata.image(), &hosted.topic),
        Some(Phase::Copying) => false,
        None => hosted.partitions.iter().any(|it| inherited_end(&hosted.topic, it).is_some()),
    })
}

/// Where an owned partition's mirrored records end, if a transaction among them may be open.
fn inherited_end(topic: &Topic, partition: &Partition) -> Option<Offset> {
    let end = topic.lineage.as_ref()?.latest()?.cut(partition.index()).0;
    (partition.marks(None).ok()?.last_stable < end).then_some(end)
}

async fn tend(site: Arc<Fanouts>, id: TopicId, turns: Arc<Semaphore>) -> TopicId {
    let (mut pause, warning) = (PAUSES.0, Seldom::default());
    while let Some(hosted) = unfinished(&site, id) {
        let turn = turns.acquire().await;
        let outcome = match hosted.topic.phase() {
            Some(Phase::Closing { .. }) => close(&site, &hosted).await,
            Some(Phase::Rewinding(rewind)) => rewind::advance(&site, &hosted, rewind).await,
            Some(Phase::Filling) => {
                begin_closing(&site, &hosted.topic, false).await.map_err(Into::into)
            }
            _ => abort_inherited(&hosted),
        };
        drop(turn);
        // Most pass at once, as when an owner has just changed.
        if let Err(setback) = outcome
            && pause == PAUSES.1
            && warning.is_due()
        {
            tracing::warn!("topic {} is held up in a failover: {setback}", hosted.topic.name);
        }
        sleep(pause).await;
        pause = PAUSES.1.min(2 * pause);
    }
    id
}

/// From now on the mirror takes nothing, unless it has changed since it was seen as `seen`.
pub async fn begin_closing(
    site: &Fanouts,
    seen: &Topic,
    drained: bool,
) -> Result<(), MetadataError> {
    let close = |_: &Image, topic: &mut Topic| {
        let is_as_seen = topic.phase() == seen.phase() && topic.head() == seen.head();
        if let Some(mirror) = topic.mirror_mut().filter(|_| is_as_seen) {
            mirror.phase = Phase::Closing { drained, cuts: Default::default() };
        }
        Ok::<_, Refused>(())
    };
    site.metadata.amend(seen.id, close).await.map(drop)
}

async fn close(site: &Fanouts, hosted: &HostedTopic) -> Result<(), Setback> {
    let report = |it: &Arc<Partition>| it.settled().map(|(epoch, cut)| (it.index(), epoch, cut));
    let reports: Vec<_> = hosted.partitions.iter().filter_map(report).collect();
    let note = |image: &Image, topic: &mut Topic| {
        topic.note_cuts(image.cluster_id(), &reports);
        Ok(())
    };
    let changed = site.metadata.amend(hosted.topic.id, note).await?;
    if let Some(topic) = changed.filter(|it| it.custody == Custody::Writable) {
        tracing::info!("topic {} is promoted, and takes records", topic.name);
    }
    Ok(())
}

fn abort_inherited(hosted: &HostedTopic) -> Result<(), Setback> {
    for partition in &hosted.partitions {
        if let Some(end) = inherited_end(&hosted.topic, partition) {
            partition.abort_inherited(end)?;
        }
    }
    Ok(())
}
