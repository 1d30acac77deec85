//! What each instance keeps asking the others: their groups' commits, and why they take no records.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::Flow;
use super::board::{Edition, Sheet};
use crate::site::{Desk, Question};
use crate::types::{OFFSETS_TOPIC, PartitionIndex, TopicId};

/// It names the sheets that the asker has.
#[derive(Serialize, Deserialize)]
pub struct Gossip(HashMap<PartitionIndex, Edition>);

#[derive(Serialize, Deserialize)]
pub struct Hindrances {
    pub of_instance: Vec<String>,
    pub of_topics: HashMap<TopicId, String>,
}

impl Question<Flow> for Gossip {
    type Answer = (Vec<Arc<Sheet>>, Hindrances);

    async fn answer(self, flow: &Flow) -> Self::Answer {
        let is_own = |sheet: &Sheet| {
            flow.partitions.get(OFFSETS_TOPIC, sheet.shard).is_some_and(|it| it.marks(None).is_ok())
        };
        let mut sheets = flow.board.sheets();
        sheets.retain(|it| self.0.get(&it.shard) < Some(&it.edition) && is_own(it));
        (sheets, Hindrances { of_instance: flow.hindrances(), of_topics: flow.full.lock().clone() })
    }
}

impl Flow {
    /// One instance that is slow to answer holds up no news of another.
    pub(super) async fn listen(self: Arc<Self>) {
        let (mut asked, mut awaited) = (JoinSet::new(), HashSet::new());
        loop {
            while let Some(Ok(id)) = asked.try_join_next() {
                awaited.remove(&id);
            }
            let others = self.others();
            self.elsewhere.lock().retain(|id, _| others.contains(id));
            for id in others.into_iter().filter(|id| awaited.insert(*id)) {
                let flow = self.clone();
                asked.spawn(async move {
                    let known =
                        flow.board.sheets().iter().map(|it| (it.shard, it.edition)).collect();
                    if let Some((sheets, hindrances)) = flow.ask(id, Gossip(known)).await {
                        sheets.into_iter().for_each(|sheet| flow.board.copy(sheet));
                        flow.elsewhere.lock().insert(id, hindrances);
                    }
                    id
                });
            }
            self.pause().await;
        }
    }
}
