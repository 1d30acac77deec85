//! DeleteRecords (KIP-107). The new start is durable before the answer.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_request::DeleteRecordsPartition;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use super::failure::{Failure, report};
use super::{Context, Handler};
use crate::types::{Offset, blocking, is_internal_topic};

const HIGH_WATERMARK: i64 = -1;

impl Handler for DeleteRecordsRequest {
    async fn handle(self, context: &Context) -> DeleteRecordsResponse {
        let mut topics = Vec::new();
        for topic in self.topics {
            let mut partitions = Vec::new();
            for asked in &topic.partitions {
                let start = delete(context, &topic.name, asked).await;
                let result = DeleteRecordsPartitionResult::default()
                    .with_partition_index(asked.partition_index)
                    .with_error_code(report(&start).0)
                    .with_low_watermark(start.map_or(-1, |start| start.0));
                partitions.push(result);
            }
            topics.push(
                DeleteRecordsTopicResult::default()
                    .with_name(topic.name)
                    .with_partitions(partitions),
            );
        }
        DeleteRecordsResponse::default().with_topics(topics)
    }
}

async fn delete(
    context: &Context,
    topic: &str,
    asked: &DeleteRecordsPartition,
) -> Result<Offset, Failure> {
    let partition = context.partition(topic, asked.partition_index)?;
    if is_internal_topic(topic) {
        return Err(ResponseError::InvalidTopicException.into());
    }
    let before = Some(Offset(asked.offset)).filter(|offset| offset.0 != HIGH_WATERMARK);
    Ok(blocking(move || partition.delete_records(before)).await?)
}
