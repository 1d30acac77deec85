//! DeleteTopics, by name or by id. The files go in the background.

use std::collections::HashSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use uuid::Uuid;

use super::failure::{Failure, report};
use super::wire::{distinct, topic_name};
use super::{Context, Handler};
use crate::metadata::Image;
use crate::types::TopicId;

impl Handler for DeleteTopicsRequest {
    async fn handle(self, context: &Context) -> DeleteTopicsResponse {
        let named = self
            .topic_names
            .into_iter()
            .map(|name| DeleteTopicState::default().with_name(Some(name)));
        let mut asked: Vec<_> = named.chain(self.topics).collect();
        let is_unknown = |image: &Image, it: &DeleteTopicState| match &it.name {
            Some(name) => image.topic(name).is_none(),
            None => image.topic_by_id(TopicId(it.topic_id)).is_none(),
        };
        context.catch_up_if(|image| asked.iter().any(|it| is_unknown(image, it))).await;
        let doubled = merge_doubles(context, &mut asked);
        let mut results = Vec::new();
        for (asked, repeated) in distinct(asked, |topic| (topic.name.clone(), topic.topic_id)) {
            let mut result =
                DeletableTopicResult::default().with_name(asked.name).with_topic_id(asked.topic_id);
            let deleted = match repeated || doubled.contains(&asked.topic_id) {
                true => Err(Failure::repeated()),
                false => delete(context, &mut result).await,
            };
            (result.error_code, result.error_message) = report(&deleted);
            results.push(result);
        }
        DeleteTopicsResponse::default().with_responses(results)
    }
}

/// Makes one entry of a topic that is asked for both by name and by id. Returns the ids of those.
fn merge_doubles(context: &Context, asked: &mut Vec<DeleteTopicState>) -> HashSet<Uuid> {
    let by_id: HashSet<_> =
        asked.iter().filter(|it| it.name.is_none()).map(|it| it.topic_id).collect();
    let mut doubled = HashSet::new();
    for entry in asked.iter_mut().filter(|it| it.topic_id.is_nil()) {
        let found = entry.name.as_ref().and_then(|name| context.topic(name).ok());
        if let Some(topic) = found.filter(|topic| by_id.contains(&topic.id.0)) {
            entry.topic_id = topic.id.0;
            doubled.insert(topic.id.0);
        }
    }
    asked.retain(|it| it.name.is_some() || !doubled.contains(&it.topic_id));
    doubled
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
