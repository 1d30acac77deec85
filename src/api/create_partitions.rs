//! CreatePartitions.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::failure::{Failure, report};
use super::wire::{distinct, instance_ids};
use super::{Context, Handler};
use crate::metadata::Custody;

impl Handler for CreatePartitionsRequest {
    async fn handle(self, context: &Context) -> CreatePartitionsResponse {
        context.catch_up_on(&self.topics, |topic| Some(&topic.name)).await;
        let mut results = Vec::new();
        for (asked, repeated) in distinct(self.topics, |topic| topic.name.clone()) {
            let (code, message) = report(&match repeated {
                true => Err(Failure::repeated()),
                false => grow(context, &asked, self.validate_only).await,
            });
            let result = CreatePartitionsTopicResult::default().with_name(asked.name);
            results.push(result.with_error_code(code).with_error_message(message));
        }
        CreatePartitionsResponse::default().with_results(results)
    }
}

async fn grow(
    context: &Context,
    asked: &CreatePartitionsTopic,
    dry_run: bool,
) -> Result<(), Failure> {
    let topic = context.topic(&asked.name)?;
    if topic.custody != Custody::Writable {
        let why = "another site takes the topic's records, and partitions are added there";
        return Err(Failure::new(ResponseError::PolicyViolation, why));
    }
    let explicit: Option<Vec<_>> = asked
        .assignments
        .as_ref()
        .map(|all| all.iter().map(|it| instance_ids(&it.broker_ids)).collect());
    Ok(context.metadata.add_partitions(topic.id, asked.count, explicit.as_deref(), dry_run).await?)
}
