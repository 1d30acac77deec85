//! The reader's side of a fetch session (KIP-227), in which a partition that stands still costs no
//! bytes. A primary that grants none is sent full requests. Pure.

use std::collections::{HashMap, HashSet};

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use uuid::Uuid;

use super::{Fetched, LEFT_OUT};
use crate::fanout::cursor::Extent;

const NO_SESSION: i32 = 0;

#[derive(Default)]
pub struct Session {
    id: i32,
    epoch: i32,
    /// What the primary has been asked, and what it last said.
    known: HashMap<(Uuid, i32), (FetchPartition, Option<Extent>)>,
}

impl Session {
    pub fn is_open(&self) -> bool {
        self.id != NO_SESSION
    }

    /// Names what differs from the last request.
    pub fn request(&mut self, wanted: &[(Uuid, FetchPartition)]) -> FetchRequest {
        if !self.is_open() {
            *self = Self::default();
        }
        let keys: HashSet<_> = wanted.iter().map(|(topic, it)| (*topic, it.partition)).collect();
        let mut forgotten = HashMap::<_, Vec<_>>::new();
        for ((topic, index), _) in self.known.extract_if(|key, _| !keys.contains(key)) {
            forgotten.entry(topic).or_default().push(index);
        }
        let mut changed = Vec::new();
        for entry @ (topic, asked) in wanted {
            let key = (*topic, asked.partition);
            let known = self.known.get(&key);
            if known.is_none_or(|(last, _)| last != asked) {
                self.known.insert(key, (asked.clone(), known.and_then(|(_, extent)| *extent)));
                changed.push(entry);
            }
        }
        let topics = changed.chunk_by(|(a, _), (b, _)| a == b).map(|run| {
            let partitions = run.iter().map(|(_, it)| it.clone());
            FetchTopic::default().with_topic_id(run[0].0).with_partitions(partitions.collect())
        });
        let forgotten = forgotten.into_iter().map(|(topic, partitions)| {
            ForgottenTopic::default().with_topic_id(topic).with_partitions(partitions)
        });
        FetchRequest::default()
            .with_session_id(self.id)
            .with_session_epoch(self.epoch)
            .with_topics(topics.collect())
            .with_forgotten_topics_data(forgotten.collect())
    }

    pub fn on_answer(&mut self, id: i32) {
        (self.id, self.epoch) = (id, self.epoch.checked_add(1).unwrap_or(1));
    }

    /// How a partition stands, given what the answer `said` of it.
    pub fn complete(&mut self, key: (Uuid, i32), said: Option<Fetched>) -> Fetched {
        let (_, last) = self.known.get_mut(&key).expect("it was asked for");
        match &said {
            Some(Fetched::Batches(_, extent)) => *last = Some(*extent),
            Some(_) => *last = None,
            None => {}
        }
        let unchanged = last.map(|extent| Fetched::Batches(Default::default(), extent));
        said.or(unchanged).unwrap_or(Fetched::Failed(LEFT_OUT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Offset;

    /// Asks for partitions at offsets. Gives the epoch, those that are named, and those forgotten.
    fn ask(session: &mut Session, wanted: &[(i32, i64)]) -> (i32, Vec<i32>, Vec<i32>) {
        let part = |&(index, offset): &_| {
            (Uuid::nil(), FetchPartition::default().with_partition(index).with_fetch_offset(offset))
        };
        let request = session.request(&Vec::from_iter(wanted.iter().map(part)));
        let named = request.topics.iter().flat_map(|it| &it.partitions).map(|it| it.partition);
        let forgotten = request.forgotten_topics_data.iter().flat_map(|it| it.partitions.clone());
        (request.session_epoch, named.collect(), forgotten.collect())
    }

    #[test]
    fn only_changes_are_sent_for_as_long_as_the_primary_keeps_the_session() {
        let mut session = Session::default();
        assert_eq!(ask(&mut session, &[(0, 5), (1, 5), (2, 5)]), (0, vec![0, 1, 2], vec![]));
        session.on_answer(7);
        assert_eq!(ask(&mut session, &[(0, 5), (1, 6), (3, 0)]), (1, vec![1, 3], vec![2]));
        session.on_answer(NO_SESSION);
        assert_eq!(ask(&mut session, &[(0, 5), (1, 6)]), (0, vec![0, 1], vec![]));
    }

    #[test]
    fn a_partition_that_is_left_out_stands_as_it_did() {
        let (mut session, key) = (Session::default(), (Uuid::nil(), 0));
        ask(&mut session, &[(0, 0)]);
        assert!(matches!(session.complete(key, None), Fetched::Failed(_)));
        let extent = Extent { start: Offset(0), high_watermark: Offset(9) };
        session.complete(key, Some(Fetched::Batches("records".into(), extent)));
        let Fetched::Batches(batches, extent) = session.complete(key, None) else { panic!() };
        assert_eq!((batches.len(), extent.high_watermark), (0, Offset(9)));
    }
}
