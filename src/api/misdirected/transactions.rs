//! The refusals of the requests for a transaction's coordinator, and of those about its partitions.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::describe_producers_response::{PartitionResponse, TopicResponse};
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::*;

use super::Refusable;

impl Refusable for InitProducerIdRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> InitProducerIdResponse {
        InitProducerIdResponse::default().with_error_code(error.code()).with_producer_epoch(-1)
    }
}

impl Refusable for AddPartitionsToTxnRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> AddPartitionsToTxnResponse {
        let transactions = self.transactions.iter().map(|it| {
            AddPartitionsToTxnResult::default()
                .with_transactional_id(it.transactional_id.clone())
                .with_topic_results(refuse_additions(&it.topics, |_, _| error))
        });
        let only = refuse_additions(&self.v3_and_below_topics, |_, _| error);
        AddPartitionsToTxnResponse::default()
            .with_results_by_transaction(transactions.collect())
            .with_results_by_topic_v3_and_below(only)
    }
}

pub fn refuse_additions(
    topics: &[AddPartitionsToTxnTopic],
    error: impl Fn(&str, i32) -> ResponseError,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let topics = topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|&index| {
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(index)
                .with_partition_error_code(error(&topic.name, index).code())
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(partitions.collect())
    });
    topics.collect()
}

impl Refusable for TxnOffsetCommitRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> TxnOffsetCommitResponse {
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|it| {
                TxnOffsetCommitResponsePartition::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(error.code())
            });
            TxnOffsetCommitResponseTopic::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        TxnOffsetCommitResponse::default().with_topics(topics.collect())
    }
}

impl Refusable for WriteTxnMarkersRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> WriteTxnMarkersResponse {
        let partition = |index: &i32| {
            WritableTxnMarkerPartitionResult::default()
                .with_partition_index(*index)
                .with_error_code(error.code())
        };
        let markers = self.markers.iter().map(|marker| {
            let topics = marker.topics.iter().map(|topic| {
                WritableTxnMarkerTopicResult::default()
                    .with_name(topic.name.clone())
                    .with_partitions(topic.partition_indexes.iter().map(partition).collect())
            });
            WritableTxnMarkerResult::default()
                .with_producer_id(marker.producer_id)
                .with_topics(topics.collect())
        });
        WriteTxnMarkersResponse::default().with_markers(markers.collect())
    }
}

impl Refusable for DescribeProducersRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> DescribeProducersResponse {
        let partition = |index: &i32| {
            PartitionResponse::default().with_partition_index(*index).with_error_code(error.code())
        };
        let topics = self.topics.iter().map(|topic| {
            TopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(topic.partition_indexes.iter().map(partition).collect())
        });
        DescribeProducersResponse::default().with_topics(topics.collect())
    }
}

impl Refusable for DescribeTransactionsRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> DescribeTransactionsResponse {
        let states = self.transactional_ids.iter().map(|id| {
            TransactionState::default()
                .with_transactional_id(id.clone())
                .with_error_code(error.code())
        });
        DescribeTransactionsResponse::default().with_transaction_states(states.collect())
    }
}
