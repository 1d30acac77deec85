//! Takes a topic back to what its primary has. Nothing is cut before it is committed in the topic
//! that takes what is set aside, where it keeps its partition and its offset.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::SET_ASIDE;
use super::steward::Setback;
use crate::fanout::Fanouts;
use crate::fanout::feed::epoch_needed;
use crate::fanout::running::Link;
use crate::metadata::{
    Custody, Cut, Image, Kinship, Layout, Lineage, Metadata, MetadataError, Mirror, NewTopic,
    Phase, Primary, Refused, Rewind, Topic,
};
use crate::partition::{HostedTopic, Partition, PartitionError};
use crate::site::{Desk, Question};
use crate::types::{
    LeaderEpoch, MAX_TOPIC_NAME, OFFSETS_TOPIC, Offset, PartitionIndex, PartitionKey, TopicId,
    blocking,
};

/// How much is copied at a time.
const PORTION: usize = 4 << 20;

/// It lies outside the topic's tree, and no two sites choose the same.
pub fn aside_name(topic: &Topic) -> String {
    let mark = topic.id.0.as_u128() ^ topic.head().unwrap_or_default().as_u128();
    let mut name = format!("{SET_ASIDE}{:08x}.{}", mark as u32, topic.name);
    name.truncate(MAX_TOPIC_NAME);
    name
}

/// Makes the topic a rewinding mirror, unless it has changed since it was seen as `seen`.
pub async fn begin(
    metadata: &Metadata,
    link: &Link,
    seen: &Topic,
    primary: Primary,
    to: Option<Arc<Lineage>>,
) -> Result<(), MetadataError> {
    let begin = |image: &Image, topic: &mut Topic| {
        if (topic.phase(), topic.head()) != (seen.phase(), seen.head()) {
            return Ok(());
        }
        let rewind = Rewind { to: to.clone(), aside: aside_name(topic), done: BTreeSet::new() };
        let fresh = || Mirror::new(link.name(), primary.clone(), Phase::Copying);
        let mirror = topic.mirror().cloned().unwrap_or_else(fresh);
        let own_retention = link.keeps_own_retention();
        let mirror = Mirror { phase: Phase::Rewinding(rewind), own_retention, ..mirror };
        topic.lineage = Some(topic.lineage_at(image.cluster_id()));
        topic.change_custody(Custody::Mirror(Box::new(mirror)));
        Ok(())
    };
    metadata.amend(seen.id, begin).await.map(drop)
}

/// Whether the topic that sets records aside in this one is still at it.
pub fn is_filling(image: &Image, aside: &Topic) -> bool {
    let fills = |it: &Arc<Topic>| matches!(it.phase(), Some(Phase::Rewinding(it)) if *it.aside == *aside.name);
    image.topics().any(fills)
}

/// Does what can be done now on the partitions that this instance owns.
pub async fn advance(
    site: &Arc<Fanouts>,
    hosted: &HostedTopic,
    rewind: &Rewind,
) -> Result<(), Setback> {
    let (topic, mut reports, mut ends) = (&hosted.topic, Vec::new(), BTreeMap::new());
    for partition in hosted.partitions.iter().filter(|it| !rewind.done.contains(&it.index())) {
        let Some((epoch, Cut(end, ..))) = partition.settled() else { continue };
        if let Some(resume_at) = cut_back(site, topic, rewind, partition, epoch, end).await? {
            reports.push((partition.index(), epoch));
            ends.extend(resume_at.map(|at| (partition.index(), at)));
        }
    }
    if !ends.is_empty() {
        clamp(site, topic.id, ends).await?;
    }
    let note = |_: &Image, topic: &mut Topic| {
        topic.note_rewound(&reports);
        if let Some(lineage) = topic.finished_rewind().and_then(|it| it.to.clone()) {
            topic.resume_as(lineage);
        }
        Ok(())
    };
    site.metadata.amend(topic.id, note).await?;
    let why = format!("it is to be copied afresh, and any records of its are in {}", rewind.aside);
    Ok(site.metadata.delete_if(topic.id, &why, |it| it.finished_rewind().is_some()).await?)
}

/// None while the followers have yet to cut too. Then the offset beyond which no group's may lie,
/// if there is one.
async fn cut_back(
    site: &Fanouts,
    topic: &Topic,
    rewind: &Rewind,
    partition: &Arc<Partition>,
    epoch: LeaderEpoch,
    end: Offset,
) -> Result<Option<Option<Offset>>, Setback> {
    let start = partition.marks(Some(epoch))?.start;
    let (Some(own), Some(to)) = (&topic.lineage, &rewind.to) else {
        set_aside(site, topic, rewind, partition, start..end).await?;
        return Ok(Some(None));
    };
    let Kinship::Behind(promotions) = own.compare(to) else { return Ok(Some(None)) };
    let Some(parting) = partition.parting(promotions) else { return Ok(Some(None)) };
    if parting >= end {
        return Ok(Some(Some(parting)));
    }
    // A key's last value before the cut may have been compacted away for one after it.
    let cut = if partition.may_be_compacted_past(parting) { start.min(parting) } else { parting };
    // A mirror with its own retention may be the last to have its oldest records.
    let keeps_more = topic.mirror().is_some_and(|it| it.own_retention);
    // The promoted site has aborted the transactions that were open, which may be committed here.
    let open = promotions.iter().filter_map(|it| it.cut(partition.index()).2);
    let from = open.fold(if keeps_more { cut } else { parting }, Offset::min);
    set_aside(site, topic, rewind, partition, start.max(from)..end).await?;
    if let Some(surgery) = partition.rewind(epoch, cut) {
        blocking(|| surgery.perform()).await;
    }
    Ok(None)
}

async fn set_aside(
    site: &Fanouts,
    topic: &Topic,
    rewind: &Rewind,
    partition: &Arc<Partition>,
    offsets: std::ops::Range<Offset>,
) -> Result<(), Setback> {
    let (start, source) = (offsets.start, partition.clone());
    if !blocking(move || source.has_records_from(start)).await? {
        return Ok(());
    }
    let key = PartitionKey {
        topic: found_aside(site, topic, &rewind.aside).await?,
        index: partition.index(),
    };
    let (mut from, held_up) =
        (start, |why: &str| Setback::Elsewhere(format!("{}: {why}", rewind.aside)));
    while from < offsets.end {
        let source = partition.clone();
        let (batches, end) = blocking(move || source.copy_out(from..offsets.end, PORTION)).await?;
        if batches.is_empty() {
            return Err(held_up("the records to set aside have changed"));
        }
        let owner = site
            .metadata
            .image()
            .topic_by_id(key.topic)
            .and_then(|it| it.placement(key.index)?.owner);
        let stored = async { site.ask(owner?, SetAside { key, start, batches }).await };
        stored
            .await
            .ok_or_else(|| held_up("its owner does not answer"))?
            .map_err(|why| held_up(&why))?;
        from = end;
    }
    let (last, aside) = (offsets.end + -1, &rewind.aside);
    tracing::warn!("offsets {start} to {last} of {partition} are set aside in {aside}");
    Ok(())
}

async fn found_aside(site: &Fanouts, topic: &Topic, name: &str) -> Result<TopicId, MetadataError> {
    let mirror = topic.mirror().ok_or(Refused::Unknown)?;
    let mirror = Mirror::new(&mirror.link, mirror.primary.clone(), Phase::Filling);
    let largest = topic.config.max_message_bytes.to_string();
    let overrides = [("retention.ms", "-1"), ("max.message.bytes", &largest)];
    let new = NewTopic {
        layout: Layout::Counts { partitions: Some(topic.partitions.len() as i32), replicas: None },
        overrides: overrides.map(|(name, value)| (name.into(), value.into())).into(),
        custody: Custody::Mirror(Box::new(mirror)),
        ..NewTopic::named(name)
    };
    let find = || site.metadata.image().topic(name).map(|it| it.id);
    match find() {
        Some(id) => Ok(id),
        None => Ok(site.metadata.create_topic(&new, false).await?.id),
    }
}

async fn clamp(
    site: &Arc<Fanouts>,
    topic: TopicId,
    ends: BTreeMap<PartitionIndex, Offset>,
) -> Result<(), Setback> {
    let shards: BTreeSet<_> =
        site.ask_all(Clamp { topic, ends }).await.into_iter().flatten().collect();
    let all = site.metadata.image().topic(OFFSETS_TOPIC).map_or(0, |it| it.partitions.len());
    let why = || Setback::Elsewhere("some groups have no coordinator".into());
    (shards.len() == all).then_some(()).ok_or_else(why)
}

/// For the owner of a partition of the topic that takes them. It is answered once they are committed.
#[derive(Serialize, Deserialize)]
pub struct SetAside {
    key: PartitionKey,
    start: Offset,
    batches: Vec<u8>,
}

impl Question<Fanouts> for SetAside {
    type Answer = Result<(), String>;

    async fn answer(self, site: &Fanouts) -> Self::Answer {
        let Self { key, start, batches } = self;
        let stored = async {
            let partition = site.partitions.by_key(key);
            let partition = partition.filter(|it| it.topic().phase() == Some(&Phase::Filling));
            let partition = partition.ok_or(PartitionError::NotOwner)?;
            if let Some(epoch) = epoch_needed(&partition, &batches) {
                site.metadata.raise_epochs(key.topic, &[(key.index, epoch)]).await?;
            }
            let taker = partition.clone();
            blocking(move || {
                taker.append_mirrored(&batches, None).and_then(|()| taker.advance_start(start))
            })
            .await?;
            Ok::<_, Setback>(partition.all_committed().await?)
        };
        stored.await.map_err(|setback| setback.to_string())
    }
}

/// Brings groups' offsets back to where partitions were cut. The answer is the shards that have.
#[derive(Clone, Serialize, Deserialize)]
pub struct Clamp {
    topic: TopicId,
    ends: BTreeMap<PartitionIndex, Offset>,
}

impl Question<Fanouts> for Clamp {
    type Answer = Vec<PartitionIndex>;

    async fn answer(self, site: &Fanouts) -> Self::Answer {
        let clamped =
            site.groups.run_all(|it, step| it.clamp_offsets(self.topic, &self.ends, step));
        clamped.await.collect()
    }
}
