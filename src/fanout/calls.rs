//! What instances of the secondary ask each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Fanouts;
use super::failover::rewind::{Clamp, SetAside};
use super::offsets::{CopyOffsets, Readers};
use super::report::Report;
use super::verify::batches::Headers;
use crate::site::{Desk, Question, desk};
use crate::types::{Offset, PartitionKey, ProducerId, TopicId};

desk!(Fanouts: Report, Ends, CopyOffsets, Readers, Clamp, SetAside, Headers);

impl Fanouts {
    /// A partition whose owner does not answer is left out.
    pub(super) async fn ends(
        self: &Arc<Self>,
        topics: BTreeSet<TopicId>,
    ) -> BTreeMap<PartitionKey, End> {
        self.ask_all(Ends(topics)).await.into_iter().flatten().collect()
    }
}

/// How far these topics' partitions have come, of those that an instance owns.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ends(BTreeSet<TopicId>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct End {
    pub start: Offset,
    pub committed: Offset,
    /// All before this is committed, or was deleted on the primary before it could be copied.
    pub reached: Offset,
    pub bytes: u64,
    /// The transactions that are open, and where each begins.
    pub open: Vec<(ProducerId, Offset)>,
}

impl Question<Fanouts> for Ends {
    type Answer = Vec<(PartitionKey, End)>;

    async fn answer(self, site: &Fanouts) -> Self::Answer {
        let links: Vec<_> = site.running().iter().flat_map(|it| it.links.clone()).collect();
        let mut ends = Vec::new();
        for hosted in self.0.iter().filter_map(|id| site.partitions.topic_by_id(*id)) {
            let posted =
                links.iter().filter_map(|it| it.posted.lock().get(&*hosted.topic.name).cloned());
            let feeds = posted.flat_map(|it| it.feeds);
            let reached: BTreeMap<_, _> =
                feeds.map(|it| (it.partition.key(), it.reached())).collect();
            for partition in &hosted.partitions {
                // In this order, so that what is appended meanwhile is not taken for a gap.
                let skipped_to = reached.get(&partition.key()).copied().flatten();
                let (Ok((end, _)), Ok(marks)) = (partition.end(), partition.marks(None)) else {
                    continue;
                };
                let (start, committed) = (marks.start, marks.high_watermark);
                let reached =
                    skipped_to.filter(|it| *it > end && committed == end).unwrap_or(committed);
                let producers =
                    (marks.last_stable < committed).then(|| partition.active_producers().ok());
                let producers = producers.flatten().into_iter().flatten();
                let open = producers.filter_map(|it| Some((it.author.id, it.open_from?))).collect();
                ends.push((
                    partition.key(),
                    End { start, committed, reached, bytes: partition.size(), open },
                ));
            }
        }
        ends
    }
}
