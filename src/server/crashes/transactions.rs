//! A transactional producer that remembers, across crashes, what it has committed.

use fastrand::Rng;
use kafka_protocol::ResponseError::{ConcurrentTransactions, CoordinatorLoadInProgress};
use kafka_protocol::messages::*;

use super::wire::{Outcome, Wire, check, text};
use crate::protocol::BatchBuilder;
use crate::types::{self, Author, Codec, OFFSETS_TOPIC, Timestamp};

/// Its transactional id, and its group.
const NAME: &str = "dealer";
const TOPICS: [&str; 2] = ["left", "right"];

/// What makes a transaction's parts durable on an instance that does not wait for syncs.
const FLUSH: (&str, &str) = ("flush.messages", "1");

/// It ends this many transactions, unless the power goes first.
const STEPS: usize = 40;

/// Each transaction writes its number to both topics, and commits it as the group's offset.
pub struct Dealer {
    rng: Rng,
    number: i64,
    pub committed: Vec<i64>,
    /// A commit that was asked for, and not answered.
    pub in_doubt: Option<i64>,
}

impl Dealer {
    pub fn new(rng: Rng) -> Self {
        Self { rng, number: 0, committed: Vec::new(), in_doubt: None }
    }

    pub async fn work(&mut self, port: u16) -> Outcome<()> {
        let mut author = self.verify(port).await?;
        let wire = &mut Wire::connect(port).await?;
        for _ in 0..STEPS {
            self.number += 1;
            self.write(wire, author, TOPICS[0]).await?;
            commit_offset(wire, author, self.number).await?;
            self.write(wire, author, TOPICS[1]).await?;
            self.in_doubt = (self.rng.u8(..4) > 0).then_some(self.number);
            author = end(wire, author, self.in_doubt.is_some()).await?;
            self.committed.extend(self.in_doubt.take());
        }
        Ok(())
    }

    /// Takes the id, which ends whatever a crash left open, and checks every transaction so far.
    pub async fn verify(&mut self, port: u16) -> Outcome<Author> {
        let wire = &mut Wire::connect(port).await?;
        for topic in TOPICS {
            wire.create(topic, &[FLUSH]).await?;
        }
        flush_offsets(wire).await?;
        let author = take_id(wire).await?;

        let offset = wire.committed(NAME, TOPICS[0]).await?;
        self.committed.extend(self.in_doubt.take().filter(|number| *number == offset));
        assert_eq!(offset, self.committed.last().copied().unwrap_or(-1), "the group's offset");
        for topic in TOPICS {
            let keys = wire.read_all(topic).await?.1.into_iter().map(|(_, key, _)| key);
            let numbers = keys.map(|key| i64::from_be_bytes(key.try_into().unwrap()));
            assert_eq!(Vec::from_iter(numbers), self.committed, "the records of {topic}");
        }
        Ok(author)
    }

    async fn write(&mut self, wire: &mut Wire, author: Author, topic: &str) -> Outcome<()> {
        let producer = crate::protocol::Producer { first_sequence: 0, ..author.without_sequence() };
        let mut builder = BatchBuilder::new(Timestamp::now()).by(producer).transactional();
        // Some are too large for the journal.
        let size = if self.rng.u8(..25) == 0 { 140_000 } else { self.rng.usize(..3000) };
        builder.push(Some(&self.number.to_be_bytes()), Some(&vec![1; size]));
        wire.produce_in(Some(NAME), topic, &builder.finish(Codec::None)).await.map(drop)
    }
}

async fn flush_offsets(wire: &mut Wire) -> Outcome<()> {
    use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
    let config =
        AlterableConfig::default().with_name(text(FLUSH.0)).with_value(Some(text(FLUSH.1)));
    let topic = AlterConfigsResource::default()
        .with_resource_type(2)
        .with_resource_name(text(OFFSETS_TOPIC))
        .with_configs(vec![config]);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![topic]);
    check(wire.call(request, 1).await?.responses[0].error_code)
}

async fn take_id(wire: &mut Wire) -> Outcome<Author> {
    let find = FindCoordinatorRequest::default().with_key(text(NAME)).with_key_type(1);
    check(wire.call(find, 3).await?.error_code)?;
    let request = InitProducerIdRequest::default()
        .with_transactional_id(Some(text(NAME).into()))
        .with_transaction_timeout_ms(600_000);
    loop {
        let answer = wire.call(request.clone(), 5).await?;
        let again = [ConcurrentTransactions, CoordinatorLoadInProgress].map(|it| it.code());
        if !again.contains(&answer.error_code) {
            let id = types::ProducerId(answer.producer_id.0);
            return check(answer.error_code).map(|()| Author { id, epoch: answer.producer_epoch });
        }
    }
}

async fn commit_offset(wire: &mut Wire, author: Author, offset: i64) -> Outcome<()> {
    use txn_offset_commit_request::{TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic};
    let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
    let topic = TxnOffsetCommitRequestTopic::default()
        .with_name(text(TOPICS[0]).into())
        .with_partitions(vec![partition]);
    let request = TxnOffsetCommitRequest::default()
        .with_transactional_id(text(NAME).into())
        .with_group_id(text(NAME).into())
        .with_producer_id(author.id.0.into())
        .with_producer_epoch(author.epoch)
        .with_topics(vec![topic]);
    check(wire.call(request, 5).await?.topics[0].partitions[0].error_code)
}

async fn end(wire: &mut Wire, author: Author, commits: bool) -> Outcome<Author> {
    let request = EndTxnRequest::default()
        .with_transactional_id(text(NAME).into())
        .with_producer_id(author.id.0.into())
        .with_producer_epoch(author.epoch)
        .with_committed(commits);
    let answer = wire.call(request, 5).await?;
    check(answer.error_code).map(|()| Author { epoch: answer.producer_epoch, ..author })
}
