//! NOT_LEADER_OR_FOLLOWER, in each request's own shape.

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

use super::Misdirected;

const ERROR: ResponseError = ResponseError::NotLeaderOrFollower;

impl Misdirected for ProduceRequest {
    fn refuse(self, _: i16) -> Option<ProduceResponse> {
        let topics = self.topic_data.into_iter().map(|topic| {
            let partitions = topic.partition_data.iter().map(|it| {
                PartitionProduceResponse::default()
                    .with_index(it.index)
                    .with_error_code(ERROR.code())
                    .with_base_offset(-1)
            });
            TopicProduceResponse::default()
                .with_partition_responses(partitions.collect())
                .with_name(topic.name)
                .with_topic_id(topic.topic_id)
        });
        (self.acks != 0).then(|| ProduceResponse::default().with_responses(topics.collect()))
    }
}

impl Misdirected for FetchRequest {
    fn refuse(self, _: i16) -> Option<FetchResponse> {
        // An incremental fetch names only what has changed, so its client must send a full one.
        if self.session_epoch > 0 {
            let error = ResponseError::FetchSessionIdNotFound;
            return Some(FetchResponse::default().with_error_code(error.code()));
        }
        let topics = self.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|it| {
                PartitionData::default()
                    .with_partition_index(it.partition)
                    .with_error_code(ERROR.code())
                    .with_high_watermark(-1)
                    .with_records(Some(Bytes::new()))
            });
            FetchableTopicResponse::default()
                .with_partitions(partitions.collect())
                .with_topic(topic.topic)
                .with_topic_id(topic.topic_id)
        });
        Some(FetchResponse::default().with_responses(topics.collect()))
    }
}

impl Misdirected for ListOffsetsRequest {
    fn refuse(self, _: i16) -> Option<ListOffsetsResponse> {
        let topics = self.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|it| {
                ListOffsetsPartitionResponse::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(ERROR.code())
            });
            ListOffsetsTopicResponse::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name)
        });
        Some(ListOffsetsResponse::default().with_topics(topics.collect()))
    }
}

impl Misdirected for OffsetForLeaderEpochRequest {
    fn refuse(self, _: i16) -> Option<OffsetForLeaderEpochResponse> {
        let topics = self.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|it| {
                EpochEndOffset::default().with_partition(it.partition).with_error_code(ERROR.code())
            });
            OffsetForLeaderTopicResult::default()
                .with_partitions(partitions.collect())
                .with_topic(topic.topic)
        });
        Some(OffsetForLeaderEpochResponse::default().with_topics(topics.collect()))
    }
}

impl Misdirected for DeleteRecordsRequest {
    fn refuse(self, _: i16) -> Option<DeleteRecordsResponse> {
        let topics = self.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|it| {
                DeleteRecordsPartitionResult::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(ERROR.code())
                    .with_low_watermark(-1)
            });
            DeleteRecordsTopicResult::default()
                .with_partitions(partitions.collect())
                .with_name(topic.name)
        });
        Some(DeleteRecordsResponse::default().with_topics(topics.collect()))
    }
}
