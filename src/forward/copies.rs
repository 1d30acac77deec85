//! This site's copy of a forward's positions. It is a group's committed offsets, so that it is
//! replicated and follows a partition to its next owner.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Forwards;
use super::bookmark::Bookmark;
use super::lane::Lane;
use super::running::Forward;
use crate::config::Start;
use crate::group::{Claim, Commit, Name, PartitionCommit};
use crate::site::{Desk, Question};
use crate::types::{Offset, PartitionKey};

/// The most partitions in one question.
const PARTITIONS: usize = 1000;

const NO_COORDINATOR: &str = "the coordinator of this site's copy of its positions does not answer";

#[derive(Serialize, Deserialize)]
pub struct Recall {
    group: String,
    partitions: Vec<(Name, PartitionKey)>,
}

#[derive(Serialize, Deserialize)]
pub struct Save {
    group: String,
    bookmarks: Vec<(Name, PartitionKey, Offset, String)>,
}

impl Question<Forwards> for Recall {
    type Answer = Option<Vec<String>>;

    async fn answer(self, site: &Forwards) -> Self::Answer {
        let recalled = site.groups.run(&self.group, |groups, _| {
            let stored = self
                .partitions
                .iter()
                .map(|(topic, key)| groups.offset(&self.group, topic, key.index));
            stored.map(|it| it.map(|it| it.metadata.to_string()).unwrap_or_default()).collect()
        });
        recalled.await.ok()
    }
}

impl Question<Forwards> for Save {
    type Answer = Result<(), String>;

    async fn answer(self, site: &Forwards) -> Self::Answer {
        let partitions =
            self.bookmarks.iter().map(|(topic, key, offset, metadata)| PartitionCommit {
                topic: topic.clone(),
                topic_id: key.topic,
                partition: key.index,
                offset: *offset,
                leader_epoch: None,
                metadata,
            });
        let commit = Commit {
            claim: Claim { member_id: "", instance_id: None },
            generation: None,
            knows_member_epochs: true,
            // An outage may be of any length.
            retention: Some(Duration::MAX),
            partitions: partitions.collect(),
        };
        let saved = site
            .groups
            .run(&self.group, |groups, step| groups.store(&self.group, &commit, None, step));
        let saved = saved.await.map_err(|_| NO_COORDINATOR)?;
        saved
            .map(drop)
            .map_err(|error| format!("its positions cannot be stored on this site: {error:?}"))
    }
}

/// Gives their positions to the lanes that have none yet.
pub async fn load(site: &Forwards, forward: &Forward) -> Result<(), String> {
    let (config, group) = (&forward.config, forward.ids.local_group());
    let mut lanes = forward.lanes();
    lanes.retain(|lane| !lane.state.lock().is_loaded && lane.first_marks().is_some());
    for some in lanes.chunks(PARTITIONS) {
        let named = |lane: &Arc<Lane>| (lane.partition.topic().name.clone(), lane.partition.key());
        let question =
            Recall { group: group.clone(), partitions: some.iter().map(named).collect() };
        let stored = async { site.ask(site.groups.owner_of(&group)?, question).await? };
        let stored = stored.await.ok_or(NO_COORDINATOR)?;
        let begun = site
            .metadata
            .image()
            .forward_orders(&config.name)
            .and_then(|it| it.begun.get(&site.metadata.here()).cloned());
        for (lane, text) in some.iter().zip(stored) {
            let (topic, Some(marks)) = (lane.partition.topic(), lane.first_marks()) else {
                continue;
            };
            let is_backlog = config.start == Start::Latest
                && !begun.as_ref().is_some_and(|it| it.covers(&topic));
            match Bookmark::read(&text, topic.id) {
                Ok(Some(bookmark)) => lane.load(bookmark, true),
                Ok(None) => {
                    let first = if is_backlog { marks.last_stable } else { marks.start };
                    lane.load(Bookmark::at(first, &lane.partition), false);
                }
                Err(error) => forward.rest(lane, error.to_string(), None),
            }
        }
        forward.woken.notify_one();
    }
    Ok(())
}

/// Stores the positions that have changed.
pub async fn save(site: &Forwards, forward: &Forward) -> Result<(), String> {
    let changed = forward.lanes().into_iter().filter_map(|lane| {
        let state = lane.state.lock();
        let bookmark =
            Some(state.bookmark).filter(|it| state.is_loaded && state.saved != Some(*it));
        drop(state);
        Some((lane, bookmark?))
    });
    for some in Vec::from_iter(changed).chunks(PARTITIONS) {
        let entry = |(lane, it): &(Arc<Lane>, Bookmark)| {
            (lane.partition.topic().name.clone(), lane.partition.key(), it.offset, it.text())
        };
        let question =
            Save { group: forward.ids.local_group(), bookmarks: some.iter().map(entry).collect() };
        let saved = async { site.ask(site.groups.owner_of(&question.group)?, question).await };
        saved.await.ok_or(NO_COORDINATOR)??;
        some.iter().for_each(|(lane, bookmark)| lane.state.lock().saved = Some(*bookmark));
    }
    Ok(())
}
