//! DescribeTransactions: what the coordinator holds for each transactional id (KIP-664).
//!
//! An id that is named twice is described once, so the answer cannot outgrow the state.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use kafka_protocol::messages::{
    DescribeTransactionsRequest, DescribeTransactionsResponse, ProducerId, TransactionalId,
};

use super::misdirected::Misdirected;
use super::transactions::phase_name;
use super::wire::{distinct, topic_name};
use super::{Context, Handler};
use crate::txn::{Entry, TxnError};

impl Handler for DescribeTransactionsRequest {
    async fn handle(self, context: &Context) -> DescribeTransactionsResponse {
        let ids = distinct(self.transactional_ids, TransactionalId::clone);
        let found = context.transactor.run_each(
            &ids,
            |(id, _)| id,
            |(id, _), machine, _| machine.known(id).map(describe),
        );
        let states = found.await.into_iter().zip(ids).map(|(found, (id, _))| match found {
            Ok(state) => state.with_transactional_id(id),
            Err(TxnError::UnknownProducer) => failed(id, ResponseError::TransactionalIdNotFound),
            Err(error) => failed(id, error.into()),
        });
        DescribeTransactionsResponse::default().with_transaction_states(states.collect())
    }
}

impl Misdirected for DescribeTransactionsRequest {
    fn refuse(self, _: i16) -> Option<DescribeTransactionsResponse> {
        let ids = self.transactional_ids.into_iter();
        let states = ids.map(|id| failed(id, ResponseError::NotCoordinator));
        Some(DescribeTransactionsResponse::default().with_transaction_states(states.collect()))
    }
}

fn describe(entry: &Entry) -> TransactionState {
    let topics = entry.by_topic().into_iter().map(|(name, partitions)| {
        TopicData::default().with_topic(topic_name(name)).with_partitions(partitions)
    });
    TransactionState::default()
        .with_transaction_state(phase_name(entry.phase).into())
        .with_transaction_timeout_ms(entry.timeout.as_millis() as i32)
        .with_transaction_start_time_ms(entry.started_at.0)
        .with_producer_id(ProducerId(entry.author.id.0))
        .with_producer_epoch(entry.author.epoch)
        .with_topics(topics.collect())
}

fn failed(id: TransactionalId, error: ResponseError) -> TransactionState {
    TransactionState::default().with_transactional_id(id).with_error_code(error.code())
}
