//! The requests about the site as a whole.

use std::collections::BTreeSet;
use std::iter::{repeat, repeat_n};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::describe_user_scram_credentials_response::DescribeUserScramCredentialsResult;
use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::*;

use super::{Guard, Guarded, Need, Verdict, amend};
use crate::api::configs::TOPIC;
use crate::api::misdirected::Refusable;
use crate::api::{alter_client_quotas, create_acls, delete_acls, elect_leaders};
use crate::security::acl::CLUSTER;
use crate::security::acl::Operation::*;

macro_rules! open_to_all {
    ($($request:ty),+) => {$(
        impl Guarded for $request {
            const NEEDS: &[Need] = &[];

            fn screen(&mut self, _: Guard<Self>) -> Verdict<Self::Response> {
                Verdict::Pass
            }
        }
    )+};
}

open_to_all!(ApiVersionsRequest, SaslHandshakeRequest, SaslAuthenticateRequest);

/// For the requests that need one operation on the cluster, and nothing else.
macro_rules! on_the_cluster {
    ($($request:ty: $operation:ident),+ $(,)?) => {$(
        impl Guarded for $request {
            const NEEDS: &[Need] = &[Need::cluster($operation, "the cluster")];

            fn screen(&mut self, guard: Guard<Self>) -> Verdict<Self::Response> {
                let [cluster] = guard.checks();
                guard.settle(self, cluster.require_cluster())
            }
        }
    )+};
}

on_the_cluster!(
    DescribeAclsRequest: Describe,
    CreateAclsRequest: Alter,
    DeleteAclsRequest: Alter,
    ElectLeadersRequest: Alter,
    AlterPartitionReassignmentsRequest: Alter,
    DescribeUserScramCredentialsRequest: Describe,
    AlterUserScramCredentialsRequest: Alter,
    DescribeClientQuotasRequest: DescribeConfigs,
    AlterClientQuotasRequest: AlterConfigs,
    UpdateFeaturesRequest: Alter,
);

impl Guarded for DescribeClusterRequest {
    const NEEDS: &[Need] = &[Need::cluster(Describe, "the cluster, to see its operations")];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<DescribeClusterResponse> {
        let [cluster] = guard.checks();
        amend(move |it: &mut Self::Response| {
            cluster.narrow(&mut it.cluster_authorized_operations, CLUSTER);
        })
    }
}

const CLUSTER_AND_TOPICS: &[Need] =
    &[Need::cluster(Describe, "the cluster"), Need::topic(Describe, "a topic, to see it")];

impl Guarded for DescribeLogDirsRequest {
    const NEEDS: &[Need] = CLUSTER_AND_TOPICS;

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<DescribeLogDirsResponse> {
        let [cluster, topic] = guard.checks();
        if let Err(error) = cluster.require_cluster() {
            return Verdict::Answer(Self::Response::default().with_error_code(error.code()));
        }
        amend(move |response: &mut Self::Response| {
            for dir in &mut response.results {
                dir.topics.retain(|it| topic.allows(&it.name));
            }
        })
    }
}

impl Guarded for ListConfigResourcesRequest {
    const NEEDS: &[Need] = &[
        Need::cluster(DescribeConfigs, "the cluster"),
        Need::topic(Describe, "a topic, to see it"),
    ];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<ListConfigResourcesResponse> {
        let [cluster, topic] = guard.checks();
        if let Err(error) = cluster.require_cluster() {
            return Verdict::Answer(Self::Response::default().with_error_code(error.code()));
        }
        amend(move |response: &mut Self::Response| {
            let resources = &mut response.config_resources;
            resources.retain(|it| it.resource_type != TOPIC || topic.allows(&it.resource_name));
        })
    }
}

impl Guarded for ListPartitionReassignmentsRequest {
    const NEEDS: &[Need] = CLUSTER_AND_TOPICS;

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<ListPartitionReassignmentsResponse> {
        let [cluster, topic] = guard.checks();
        if let Err(error) = cluster.require_cluster() {
            return guard.refuse(self, error);
        }
        amend(move |response: &mut Self::Response| {
            response.topics.retain(|it| topic.allows(&it.name));
        })
    }
}

impl Refusable for DescribeAclsRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> DescribeAclsResponse {
        DescribeAclsResponse::default().with_error_code(error.code()).with_error_message(None)
    }
}

impl Refusable for DescribeClientQuotasRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> DescribeClientQuotasResponse {
        let response = DescribeClientQuotasResponse::default().with_error_code(error.code());
        response.with_error_message(None).with_entries(None)
    }
}

impl Refusable for AlterClientQuotasRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> AlterClientQuotasResponse {
        alter_client_quotas::respond(self, repeat(Err(error.into())))
    }
}

impl Refusable for UpdateFeaturesRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> UpdateFeaturesResponse {
        UpdateFeaturesResponse::default().with_error_code(error.code()).with_error_message(None)
    }
}

impl Refusable for CreateAclsRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> CreateAclsResponse {
        create_acls::respond(repeat_n(Err(error.into()), self.creations.len()))
    }
}

impl Refusable for DeleteAclsRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> DeleteAclsResponse {
        delete_acls::respond(repeat_n(Err(error.into()), self.filters.len()))
    }
}

impl Refusable for ElectLeadersRequest {
    fn refusal(&self, error: ResponseError, version: i16) -> ElectLeadersResponse {
        let asked = self.topic_partitions.iter().flatten().cloned();
        let results = asked.map(|it| elect_leaders::answer(it, repeat(Err(error.into()))));
        ElectLeadersResponse::default()
            .with_error_code(if version >= 1 { error.code() } else { 0 })
            .with_replica_election_results(results.collect())
    }
}

impl Refusable for AlterPartitionReassignmentsRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> AlterPartitionReassignmentsResponse {
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|it| {
                ReassignablePartitionResponse::default()
                    .with_partition_index(it.partition_index)
                    .with_error_code(error.code())
                    .with_error_message(None)
            });
            ReassignableTopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        AlterPartitionReassignmentsResponse::default()
            .with_error_code(error.code())
            .with_error_message(None)
            .with_responses(topics.collect())
    }
}

impl Refusable for ListPartitionReassignmentsRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> ListPartitionReassignmentsResponse {
        let topics = self.topics.iter().flatten().map(|topic| {
            let partition =
                |it: &i32| OngoingPartitionReassignment::default().with_partition_index(*it);
            OngoingTopicReassignment::default()
                .with_name(topic.name.clone())
                .with_partitions(topic.partition_indexes.iter().map(partition).collect())
        });
        ListPartitionReassignmentsResponse::default()
            .with_error_code(error.code())
            .with_error_message(None)
            .with_topics(topics.collect())
    }
}

impl Refusable for DescribeUserScramCredentialsRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> DescribeUserScramCredentialsResponse {
        let nameless = DescribeUserScramCredentialsResult::default()
            .with_error_code(error.code())
            .with_error_message(None);
        DescribeUserScramCredentialsResponse::default()
            .with_error_code(error.code())
            .with_error_message(None)
            .with_results(vec![nameless; self.users.as_ref().map_or(0, Vec::len)])
    }
}

impl Refusable for AlterUserScramCredentialsRequest {
    fn refusal(&self, error: ResponseError, _: i16) -> AlterUserScramCredentialsResponse {
        let deleted = self.deletions.iter().map(|it| &it.name);
        let users: BTreeSet<_> = deleted.chain(self.upsertions.iter().map(|it| &it.name)).collect();
        let results = users.into_iter().map(|user| {
            AlterUserScramCredentialsResult::default()
                .with_user(user.clone())
                .with_error_code(error.code())
                .with_error_message(None)
        });
        AlterUserScramCredentialsResponse::default().with_results(results.collect())
    }
}
