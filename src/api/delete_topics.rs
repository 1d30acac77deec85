//! DeleteTopics, by name or by id. The files go in the background.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};

use super::failure::{Failure, report};
use super::wire::{distinct, topic_name};
use super::{Context, Handler};
use crate::types::TopicId;

impl Handler for DeleteTopicsRequest {
    async fn handle(self, context: &Context) -> DeleteTopicsResponse {
        let named = self
            .topic_names
            .into_iter()
            .map(|name| DeleteTopicState::default().with_name(Some(name)));
        let asked = named.chain(self.topics).collect();
        let mut results = Vec::new();
        for (asked, repeated) in distinct(asked, |topic| (topic.name.clone(), topic.topic_id)) {
            let mut result =
                DeletableTopicResult::default().with_name(asked.name).with_topic_id(asked.topic_id);
            let deleted = match repeated {
                true => Err(Failure::new(
                    ResponseError::InvalidRequest,
                    "the request names the topic twice",
                )),
                false => delete(context, &mut result).await,
            };
            (result.error_code, result.error_message) = report(&deleted);
            results.push(result);
        }
        DeleteTopicsResponse::default().with_responses(results)
    }
}

/// Deletes the topic that `result` names, and fills in its other name.
async fn delete(context: &Context, result: &mut DeletableTopicResult) -> Result<(), Failure> {
    let topic = match (&result.name, Some(result.topic_id).filter(|id| !id.is_nil())) {
        (Some(name), None) => context
            .metadata
            .image()
            .topic(name)
            .cloned()
            .ok_or(ResponseError::UnknownTopicOrPartition)?,
        (None, Some(id)) => context
            .metadata
            .image()
            .topic_by_id(TopicId(id))
            .cloned()
            .ok_or(ResponseError::UnknownTopicId)?,
        _ => Err(Failure::new(ResponseError::InvalidRequest, "give either a name or an id"))?,
    };
    (result.name, result.topic_id) = (Some(topic_name(&topic.name)), topic.id.0);
    Ok(context.metadata.delete_topic(topic.id).await?)
}
