//! The refusals of the requests for a partition's owner.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::*;

use super::Refusable;

impl Refusable for ProduceRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> ProduceResponse {
        let topics = self.topic_data.iter().map(|topic| {
            let partitions = topic.partition_data.iter().map(|it| {
                PartitionProduceResponse::default()
                    .with_index(it.index)
                    .with_error_code(error.code())
                    .with_base_offset(-1)
            });
            TopicProduceResponse::default()
                .with_partition_responses(partitions.collect())
                .with_name(topic.name.clone())
                .with_topic_id(topic.topic_id)
        });
        ProduceResponse::default().with_responses(topics.collect())
    }
}

impl Refusable for FetchRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> FetchResponse {
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|it| {
                PartitionData::default()
                    .with_partition_index(it.partition)
                    .with_error_code(error.code())
                    .with_high_watermark(-1)
                    .with_records(Some(Bytes::new()))
            });
            FetchableTopicResponse::default()
                .with_partitions(partitions.collect())
                .with_topic(topic.topic.clone())
                .with_topic_id(topic.topic_id)
        });
        FetchResponse::default().with_responses(topics.collect())
    }
}

impl Refusable for ListOffsetsRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> ListOffsetsResponse {
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|it| {
                ListOffsetsPartitionResponse::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(error.code())
            });
            ListOffsetsTopicResponse::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name.clone())
        });
        ListOffsetsResponse::default().with_topics(topics.collect())
    }
}

impl Refusable for OffsetForLeaderEpochRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> OffsetForLeaderEpochResponse {
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|it| {
                EpochEndOffset::default().with_partition(it.partition).with_error_code(error.code())
            });
            OffsetForLeaderTopicResult::default()
                .with_partitions(partitions.collect())
                .with_topic(topic.topic.clone())
        });
        OffsetForLeaderEpochResponse::default().with_topics(topics.collect())
    }
}

impl Refusable for DeleteRecordsRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> DeleteRecordsResponse {
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|it| {
                DeleteRecordsPartitionResult::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(error.code())
                    .with_low_watermark(-1)
            });
            DeleteRecordsTopicResult::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name.clone())
        });
        DeleteRecordsResponse::default().with_topics(topics.collect())
    }
}
