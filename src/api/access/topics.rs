//! The requests that change topics, or look into their partitions.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::*;

use super::{Check, Guard, Guarded, Need, Verdict, amend};
use crate::api::misdirected::Refusable;
use crate::api::wire::{distinct, topic_name};
use crate::metadata::Image;
use crate::security::acl::Operation::*;
use crate::types::{TopicId, check_topic_name};

/// For the requests that need one operation on each topic.
macro_rules! on_each_topic {
    ($($request:ty: $operation:ident),+) => {$(
        impl Guarded for $request {
            const NEEDS: &[Need] = &[Need::topic($operation, "each topic")];

            fn screen(&mut self, guard: Guard<Self>) -> Verdict<Self::Response> {
                let [topic] = guard.checks();
                let denied = topic.withhold(&mut self.topics, |it| &it.name);
                let refusal = Self::default().with_topics(denied).refusal(topic.error(), guard.version);
                amend(|response: &mut Self::Response| response.topics.extend(refusal.topics))
            }
        }
    )+};
}

on_each_topic!(ListOffsetsRequest: Describe, DeleteRecordsRequest: Delete);

impl Guarded for DescribeProducersRequest {
    const NEEDS: &[Need] = &[Need::topic(Read, "each topic")];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<DescribeProducersResponse> {
        let [topic] = guard.checks();
        // Kafka looks at a name before it looks at the caller.
        let is_denied = |name: &str| check_topic_name(name).is_ok() && topic.require(name).is_err();
        let denied = self.topics.extract_if(.., |it| is_denied(&it.name)).collect();
        let refusal = Self::default().with_topics(denied).refusal(topic.error(), guard.version);
        amend(|response: &mut Self::Response| response.topics.extend(refusal.topics))
    }
}

impl Guarded for OffsetForLeaderEpochRequest {
    const NEEDS: &[Need] = &[
        Need::topic(Describe, "each topic"),
        Need::cluster(ClusterAction, "the cluster, instead"),
    ];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<OffsetForLeaderEpochResponse> {
        let [topic, cluster] = guard.checks();
        if cluster.allows_cluster() {
            return Verdict::Pass;
        }
        let denied = Self::default().with_topics(topic.withhold(&mut self.topics, |it| &it.topic));
        let refusal = denied.refusal(topic.error(), guard.version);
        amend(|response: &mut Self::Response| response.topics.extend(refusal.topics))
    }
}

/// Kafka looks for a repeat before it looks at the caller.
fn code(denial: ResponseError, is_repeated: bool) -> i16 {
    if is_repeated { ResponseError::InvalidRequest } else { denial }.code()
}

impl Guarded for CreatePartitionsRequest {
    const NEEDS: &[Need] = &[Need::topic(Alter, "each topic")];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<CreatePartitionsResponse> {
        let [topic] = guard.checks();
        let denied =
            distinct(topic.withhold(&mut self.topics, |it| &it.name), |it| it.name.clone());
        let refusals = denied.into_iter().map(move |(it, is_repeated)| {
            let result = CreatePartitionsTopicResult::default().with_name(it.name);
            result.with_error_code(code(topic.error(), is_repeated))
        });
        amend(|response: &mut Self::Response| response.results.extend(refusals))
    }
}

impl Guarded for CreateTopicsRequest {
    const NEEDS: &[Need] = &[
        Need::topic(Create, "each topic"),
        Need::cluster(Create, "the cluster, instead"),
        Need::topic(DescribeConfigs, "a topic, to see what it was given"),
    ];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<CreateTopicsResponse> {
        let [topic, cluster, configs] = guard.checks();
        let mut denied = Vec::new();
        if !cluster.allows_cluster() {
            denied =
                distinct(topic.withhold(&mut self.topics, |it| &it.name), |it| it.name.clone());
        }
        let bare = |name| CreatableTopicResult::default().with_name(name).with_error_message(None);
        amend(move |response: &mut Self::Response| {
            for it in &mut response.topics {
                if it.error_code == 0 && !configs.allows(&it.name) {
                    *it = bare(it.name.clone()).with_topic_id(it.topic_id);
                    it.topic_config_error_code = configs.error().code();
                }
            }
            response.topics.extend(denied.into_iter().map(|(it, is_repeated)| {
                bare(it.name).with_error_code(code(topic.error(), is_repeated))
            }));
        })
    }
}

impl Guarded for DeleteTopicsRequest {
    const NEEDS: &[Need] = &[
        Need::topic(Describe, "each topic"),
        Need::topic(Delete, "each topic"),
        Need::cluster(Delete, "the cluster, instead of both"),
    ];

    fn is_ahead_of(&self, image: &Image) -> bool {
        let mut ids = self.topics.iter().filter(|it| it.name.is_none());
        ids.any(|it| image.topic_by_id(TopicId(it.topic_id)).is_none())
    }

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<DeleteTopicsResponse> {
        let [describe, delete, cluster] = guard.checks();
        if cluster.allows_cluster() {
            return Verdict::Pass;
        }
        let by_name = |name| DeleteTopicState::default().with_name(Some(name));
        self.topics.extend(self.topic_names.drain(..).map(by_name));
        let mut refusals = Vec::new();
        self.topics.retain(|it| {
            let refusal = refuse_deletion(it, &guard, &describe, &delete);
            refusal.map(|refusal| refusals.push(refusal)).is_none()
        });
        let refusals = distinct(refusals, |it| (it.name.clone(), it.topic_id)).into_iter();
        let refusals = refusals.map(|(it, is_repeated)| match is_repeated {
            true => it.with_error_code(ResponseError::InvalidRequest.code()),
            false => it,
        });
        amend(|response: &mut Self::Response| response.responses.extend(refusals))
    }
}

fn refuse_deletion(
    asked: &DeleteTopicState,
    guard: &Guard<DeleteTopicsRequest>,
    describe: &Check,
    delete: &Check,
) -> Option<DeletableTopicResult> {
    let (mut name, id) = (asked.name.clone(), asked.topic_id);
    let error = match (&asked.name, id.is_nil()) {
        (Some(name), true) => describe.require(name).err().or_else(|| {
            let is_unknown = guard.topic(name).is_err() && !delete.allows(name);
            is_unknown
                .then_some(ResponseError::UnknownTopicOrPartition)
                .or_else(|| delete.require(name).err())
        })?,
        (None, false) => match guard.metadata.image().topic_by_id(TopicId(id)) {
            Some(topic) => {
                name = describe.allows(&topic.name).then(|| topic_name(&topic.name));
                delete.require(&topic.name).err()?
            }
            None => ResponseError::UnknownTopicId,
        },
        _ => ResponseError::InvalidRequest,
    };
    let refusal = DeletableTopicResult::default().with_name(name).with_topic_id(id);
    Some(refusal.with_error_code(error.code()))
}
