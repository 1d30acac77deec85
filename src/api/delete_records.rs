//! DeleteRecords (KIP-107). The new start is durable, and every in-sync replica's, before the answer.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_request::DeleteRecordsPartition;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use tokio::time::{Instant, timeout_at};

use super::failure::{Failure, report};
use super::{Context, Handler};
use crate::types::{Offset, blocking, is_internal_topic};

const HIGH_WATERMARK: i64 = -1;

impl Handler for DeleteRecordsRequest {
    async fn handle(self, context: &Context) -> DeleteRecordsResponse {
        let patience = Duration::from_millis(self.timeout_ms.try_into().unwrap_or(0));
        let (deadline, mut topics) = (Instant::now() + patience, Vec::new());
        for topic in self.topics {
            let mut partitions = Vec::new();
            for asked in &topic.partitions {
                let start = delete(context, &topic.name, asked, deadline).await;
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
    deadline: Instant,
) -> Result<Offset, Failure> {
    let partition = context.partition(topic, asked.partition_index)?;
    if is_internal_topic(topic) {
        return Err(ResponseError::InvalidTopicException.into());
    }
    let before = Some(Offset(asked.offset)).filter(|offset| offset.0 != HIGH_WATERMARK);
    let deleting = partition.clone();
    let start = blocking(move || deleting.delete_records(before)).await?;
    let followed = timeout_at(deadline, partition.all_start_at(start)).await;
    followed.map_err(|_| ResponseError::RequestTimedOut)??;
    Ok(start)
}
