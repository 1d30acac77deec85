//! The forward as a transactional producer.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::{AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest};

use super::{KeyType, Refusal, Slot, Target, TargetError, by_topic, outcome, refused, text};
use crate::types::{Address, Author, ProducerId};

const INIT_PRODUCER_ID: RangeInclusive<i16> = 0..=4;
const ADD_PARTITIONS: RangeInclusive<i16> = 0..=3;
const END_TXN: RangeInclusive<i16> = 0..=4;

/// An open transaction stalls the target's readers. With its abort, that stays within ten seconds.
pub const TIMEOUT: Duration = Duration::from_secs(9);

pub struct Transactor {
    pub id: String,
    pub author: Author,
    pub(super) coordinator: Address,
}

impl Target {
    /// Fences whoever had the id, and aborts what they left open.
    pub async fn take_id(&mut self, id: String) -> Result<Transactor, TargetError> {
        self.locate(KeyType::Transaction, vec![id.clone()]).await?;
        let coordinator = self.coordinators[&id].clone();
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(text(&id)))
            .with_transaction_timeout_ms(TIMEOUT.as_millis() as i32);
        let answer = self
            .call_in_turn(&coordinator, &request, INIT_PRODUCER_ID, |it| vec![it.error_code])
            .await?;
        outcome(answer.error_code).map_err(refused("InitProducerId"))?;
        let author = Author { id: ProducerId(answer.producer_id.0), epoch: answer.producer_epoch };
        Ok(Transactor { id, author, coordinator })
    }

    /// Adds all of the partitions, or none. In that case it gives those that are at fault.
    pub async fn enlist(
        &self,
        by: &Transactor,
        slots: &[&Slot],
    ) -> Result<HashMap<Slot, Refusal>, TargetError> {
        const NAME: &str = "AddPartitionsToTxn";
        let topics = by_topic(slots.iter().map(|(topic, index)| (topic.as_str(), *index)));
        let topics = topics.map(|(name, it)| {
            AddPartitionsToTxnTopic::default().with_name(text(name)).with_partitions(it)
        });
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text(&by.id))
            .with_v3_and_below_producer_id(by.author.id.0.into())
            .with_v3_and_below_producer_epoch(by.author.epoch)
            .with_v3_and_below_topics(topics.collect());
        let answer = self.call_in_turn(&by.coordinator, &request, ADD_PARTITIONS, |answer| {
            let results =
                answer.results_by_topic_v3_and_below.iter().flat_map(|it| &it.results_by_partition);
            results.map(|it| it.partition_error_code).collect()
        });
        let (mut culprits, mut failure) = (HashMap::new(), None);
        for topic in answer.await?.results_by_topic_v3_and_below {
            for it in &topic.results_by_partition {
                use ResponseError::{TopicAuthorizationFailed, UnknownTopicOrPartition};
                match outcome(it.partition_error_code) {
                    Ok(()) => {}
                    Err(error @ (TopicAuthorizationFailed | UnknownTopicOrPartition)) => {
                        culprits.insert(
                            (topic.name.to_string(), it.partition_index),
                            Refusal::new(NAME, error),
                        );
                    }
                    Err(error) => failure = Some(error),
                }
            }
        }
        failure
            .filter(|_| culprits.is_empty())
            .map_or(Ok(culprits), |error| Err(refused(NAME)(error)))
    }

    pub async fn commit(&self, by: &Transactor) -> Result<(), TargetError> {
        let request = EndTxnRequest::default()
            .with_transactional_id(text(&by.id))
            .with_producer_id(by.author.id.0.into())
            .with_producer_epoch(by.author.epoch)
            .with_committed(true);
        let answer =
            self.call_in_turn(&by.coordinator, &request, END_TXN, |it| vec![it.error_code]).await?;
        outcome(answer.error_code).map_err(refused("EndTxn"))
    }
}
