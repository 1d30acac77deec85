//! How far commits lie behind the ends of their partitions, which other instances may own.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Canvass, Inspector, PATIENCE};
use crate::partition::{Isolation, Lookup};
use crate::site::Question;
use crate::types::{FORWARD_IDS, InstanceId, Offset, PartitionKey, blocking};

#[derive(Serialize, Deserialize)]
pub struct Ends(Vec<PartitionKey>);

/// The high watermarks that owners have told of.
pub(super) struct KnownEnds {
    ends: HashMap<PartitionKey, Offset>,
    pub silent: Vec<InstanceId>,
}

impl Question<Inspector> for Ends {
    type Answer = Vec<(PartitionKey, Offset)>;

    async fn answer(self, site: &Inspector) -> Self::Answer {
        let partitions = site.partitions.clone();
        let end = move |key| {
            let partition = partitions.by_key(key)?;
            let found = partition.look_up(Lookup::End, Isolation::ReadUncommitted, None).ok()??;
            Some((key, found.offset))
        };
        blocking(move || self.0.into_iter().filter_map(end).collect()).await
    }
}

impl Inspector {
    /// Call it after reading the commits, so that a busy group is not ahead of the ends.
    pub(super) async fn ends(&self, keys: HashSet<PartitionKey>) -> KnownEnds {
        let metadata = self.metadata.clone();
        let by_owner = blocking(move || {
            let (image, mut by_owner) = (metadata.image(), BTreeMap::<_, Vec<_>>::new());
            for key in keys {
                let placement = image.topic_by_id(key.topic).and_then(|it| it.placement(key.index));
                if let Some(owner) = placement.and_then(|it| it.owner) {
                    by_owner.entry(owner).or_default().push(key);
                }
            }
            by_owner.into_iter().map(|(owner, keys)| (owner, Ends(keys))).collect::<Vec<_>>()
        });
        let Canvass { answers, silent } = self.canvass(by_owner.await, PATIENCE).await;
        let ends = blocking(move || answers.into_iter().flat_map(|(_, ends)| ends).collect());
        KnownEnds { ends: ends.await, silent }
    }
}

impl KnownEnds {
    pub fn end(&self, key: PartitionKey) -> Option<Offset> {
        self.ends.get(&key).copied()
    }

    /// A client may commit any number at all.
    pub fn lag(&self, key: PartitionKey, committed: Offset) -> Option<i64> {
        Some(self.end(key)?.0.saturating_sub(committed.0.max(0)).max(0))
    }
}

/// A forward keeps its positions as a group's. On its target they are another site's offsets.
pub(super) fn has_lag(group: &str) -> bool {
    !group.starts_with(FORWARD_IDS)
}
