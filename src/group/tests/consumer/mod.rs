//! Stories about the consumer protocol. A member's id is its name, and it reads the topic `read`.

mod bounds;
mod conversion;
mod locality;
mod offsets;
mod patterns;
mod process;
mod random;
mod reconciliation;
mod static_members;
mod stored;

use std::collections::BTreeSet;

use kafka_protocol::messages::ConsumerProtocolSubscription;
use kafka_protocol::messages::consumer_protocol_subscription::TopicPartition;
use kafka_protocol::protocol::{Encodable, StrBytes};

use super::*;
use crate::group::classic::{self, Listed};
use crate::group::consumer::{
    Assignor, Beat, ConsumerDescription, ConsumerState, Epoch, PartitionSet, Standing,
};

/// `groups.consumer_session_timeout`, as it is by default.
const CONSUMER_SESSION: Duration = Duration::from_secs(45);

type Answer = Result<Standing, GroupError>;

impl Scenario {
    /// No group yet, and one instance with so many partitions of `read`.
    fn with_partitions(count: usize) -> Self {
        let mut group = Self::new();
        group.site = Image::with_racks(&["a"]);
        group.site.put_topic("read", &vec![1; count]);
        group
    }

    fn with_consumers(names: &[&str], partitions: usize) -> Self {
        let mut group = Self::with_partitions(partitions);
        names.iter().for_each(|name| drop(group.enter(name).unwrap()));
        group.settle(names);
        group
    }

    /// Sends a heartbeat that says only who sends it, and runs no job.
    fn send(&mut self, name: &str, adjust: impl FnOnce(&mut Beat)) {
        let ticket = self.ticket(name);
        let client = self.client(name);
        client.beat = None;
        let mut beat = Beat {
            member_id: name.into(),
            instance_id: client.instance_id.clone(),
            epoch: Epoch(client.generation),
            client_id: name.into(),
            ..Beat::default()
        };
        adjust(&mut beat);
        self.run(|groups, step| groups.beat(GROUP, beat, ticket, step));
    }

    fn ask(&mut self, name: &str, adjust: impl FnOnce(&mut Beat)) -> Answer {
        self.send(name, adjust);
        self.finish_jobs();
        self.client(name).beat.take().expect("the heartbeat still waits")
    }

    fn enter(&mut self, name: &str) -> Answer {
        self.enter_with(name, |_| {})
    }

    fn enter_with(&mut self, name: &str, adjust: impl FnOnce(&mut Beat)) -> Answer {
        self.ask(name, |beat| {
            joining(beat);
            adjust(beat);
        })
    }

    /// The member owns what it was last told.
    fn obey(&mut self, name: &str) -> Answer {
        let owned = self.client(name).told.clone();
        self.ask(name, |beat| beat.owned = Some(owned))
    }

    fn quit(&mut self, name: &str, epoch: Epoch) {
        assert_eq!(self.ask(name, |beat| beat.epoch = epoch).map(|it| it.epoch), Ok(epoch));
    }

    /// Revoking, saying so and taking over need one heartbeat each.
    #[track_caller]
    fn settle(&mut self, names: &[&str]) {
        self.finish_jobs();
        for name in names.repeat(3) {
            self.obey(name).unwrap();
        }
        assert_eq!(self.consumers().state, ConsumerState::Stable);
    }

    /// Lets time pass while these members do as they are told.
    fn advance_obeying(&mut self, names: &[&str], span: Duration) {
        for _ in 0..span.as_secs() {
            self.advance(SECOND);
            names.iter().for_each(|name| drop(self.obey(name).unwrap()));
        }
    }

    /// As the runtime does it, with a look at the metadata after the load.
    fn fail_over(&mut self) {
        self.restart();
        self.run(Groups::on_metadata);
    }

    #[track_caller]
    fn consumers(&self) -> ConsumerDescription {
        self.groups.describe_consumers(GROUP).unwrap()
    }

    fn consumer_ids(&self) -> Vec<String> {
        self.consumers().members.iter().map(|it| it.member.id.to_string()).collect()
    }

    /// The numbers of the partitions that it was last told to read.
    fn told(&self, name: &str) -> Vec<i32> {
        self.clients[name].told.iter().map(|key| key.index.0).collect()
    }

    fn told_topics(&self, name: &str) -> Vec<&str> {
        let names = self.clients[name].told.named(&self.site).map(|(name, ..)| name);
        Vec::from_iter(names.collect::<BTreeSet<_>>())
    }

    fn partitions(&self, indexes: &[i32]) -> PartitionSet {
        PartitionSet::from_wire([(self.site.topic("read").unwrap().id, indexes)])
    }
}

fn joining(beat: &mut Beat) {
    beat.epoch = Epoch::JOIN;
    beat.rebalance_timeout = Some(REBALANCE);
    beat.topics = topics(&["read"]);
    beat.owned = Some(PartitionSet::default());
}

/// Joins with a regex, and names no topic.
fn by_pattern(pattern: &str) -> impl FnOnce(&mut Beat) {
    move |beat| {
        joining(beat);
        (beat.topics, beat.pattern) = (topics(&[]), Some(pattern.into()));
    }
}

fn topics(names: &[&str]) -> Option<BTreeSet<Name>> {
    Some(names.iter().map(|&name| name.into()).collect())
}

fn listed(partitions: &PartitionSet, site: &Image) -> Listed {
    partitions.named(site).map(|(name, _, indexes)| (name.to_owned().into(), indexes)).collect()
}

/// What a classic member joins with. The site knows no such assignor, and leaves it to the leader.
fn classic_offers(topics: &[&str], owned: Listed) -> Vec<Offer> {
    let owned = owned.into_iter().map(|(topic, partitions)| {
        TopicPartition::default().with_topic(topic.into()).with_partitions(partitions)
    });
    let mut metadata = vec![0, 1];
    ConsumerProtocolSubscription::default()
        .with_topics(topics.iter().map(|&name| StrBytes::from(name.to_owned())).collect())
        .with_owned_partitions(owned.collect())
        .encode(&mut metadata, 1)
        .unwrap();
    vec![Offer { protocol: "own".into(), metadata: metadata.into() }]
}

fn classic_assignment(partitions: Listed) -> Bytes {
    classic::Share { partitions, ..classic::Share::default() }.write()
}
