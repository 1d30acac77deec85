//! What instances of the secondary ask each other. An instance asks itself in the same way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Fanouts;
use super::failover::rewind::{Clamp, SetAside};
use super::offsets::{CopyOffsets, Readers};
use super::report::Report;
use super::verify::batches::Headers;
use crate::net::{Channel, Message, serve_calls};
use crate::types::{InstanceId, Offset, PartitionKey, ProducerId, TopicId};

/// Longer than a coordinator waits for a commit.
const PATIENCE: Duration = Duration::from_secs(10);

pub trait Question: Into<Call> + Send + 'static {
    type Answer: Message;

    fn answer(self, site: &Fanouts) -> impl Future<Output = Self::Answer> + Send;
}

macro_rules! calls {
    ($($question:ident),+) => {
        #[derive(Serialize, Deserialize)]
        pub enum Call { $($question($question)),+ }

        $(impl From<$question> for Call {
            fn from(question: $question) -> Self {
                Self::$question(question)
            }
        })+

        impl Call {
            async fn answer(self, site: Arc<Fanouts>) -> Vec<u8> {
                let answer = match self {
                    $(Self::$question(it) => postcard::to_stdvec(&it.answer(&site).await)),+
                };
                answer.expect("a vector takes any message")
            }
        }
    };
}

calls!(Report, Ends, CopyOffsets, Readers, Clamp, SetAside, Headers);

impl Fanouts {
    /// Answers another instance until its connection ends.
    pub async fn serve(self: Arc<Self>, from: InstanceId, channel: Channel) {
        serve_calls(from, channel, |call: Call| call.answer(self.clone())).await;
    }

    /// None if there is no answer, in which case the question may yet take effect.
    pub(super) async fn ask<Q: Question>(&self, to: InstanceId, question: Q) -> Option<Q::Answer> {
        if to == self.metadata.here() {
            return timeout(PATIENCE, question.answer(self)).await.ok();
        }
        let address = self.metadata.image().instances().get(&to)?.peer.clone()?;
        let answer = timeout(PATIENCE, self.calls.call(to, address, question.into())).await;
        postcard::from_bytes(&answer.ok()?.ok()?).ok()
    }

    /// Asks every other instance that serves.
    pub(super) async fn ask_others<Q: Question + Clone>(
        self: &Arc<Self>,
        question: Q,
    ) -> Vec<(InstanceId, Option<Q::Answer>)> {
        let mut asked = JoinSet::new();
        {
            let (image, here) = (self.metadata.image(), self.metadata.here());
            for &id in image.instances().keys().filter(|id| **id != here && image.serves(**id)) {
                let (site, question) = (self.clone(), question.clone());
                asked.spawn(async move { (id, site.ask(id, question).await) });
            }
        }
        asked.join_all().await
    }

    /// The answers of the instances that give one, this one's among them.
    pub(super) async fn ask_all<Q: Question + Clone>(
        self: &Arc<Self>,
        question: Q,
    ) -> Vec<Q::Answer> {
        let (own, others) = tokio::join!(
            self.ask(self.metadata.here(), question.clone()),
            self.ask_others(question)
        );
        own.into_iter().chain(others.into_iter().filter_map(|(_, answer)| answer)).collect()
    }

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

impl Question for Ends {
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
