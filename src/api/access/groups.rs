//! The requests about groups and their members.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::*;

use super::{Guard, Guarded, Need, Verdict, amend};
use crate::api::misdirected::Refusable;
use crate::security::acl::Operation::*;

macro_rules! of_a_member {
    ($($request:ty),+) => {$(
        impl Guarded for $request {
            const NEEDS: &[Need] = &[Need::group(Read, "the group")];

            fn screen(&mut self, guard: Guard<Self>) -> Verdict<Self::Response> {
                let [group] = guard.checks();
                guard.settle(self, group.require(&self.group_id))
            }
        }
    )+};
}

of_a_member!(JoinGroupRequest, HeartbeatRequest, LeaveGroupRequest);

impl Guarded for SyncGroupRequest {
    const NEEDS: &[Need] = &[Need::group(Read, "the group")];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<SyncGroupResponse> {
        let [group] = guard.checks();
        // Kafka looks at this first.
        if guard.version >= 5 && (self.protocol_type.is_none() || self.protocol_name.is_none()) {
            return guard.refuse(self, ResponseError::InconsistentGroupProtocol);
        }
        guard.settle(self, group.require(&self.group_id))
    }
}

impl Guarded for ConsumerGroupHeartbeatRequest {
    const NEEDS: &[Need] = &[
        Need::group(Read, "the group"),
        Need::topic(Describe, "each topic that it names, and on a topic for a regex to match it"),
    ];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<ConsumerGroupHeartbeatResponse> {
        let [group, topic] = guard.checks();
        let mut names = self.subscribed_topic_names.iter().flatten();
        let outcome = group.require(&self.group_id);
        guard.settle(self, outcome.and_then(|()| names.try_for_each(|name| topic.require(name))))
    }
}

impl Guarded for FindCoordinatorRequest {
    const NEEDS: &[Need] = &[
        Need::group(Describe, "each group"),
        Need::transaction(Describe, "each transactional id"),
    ];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<FindCoordinatorResponse> {
        let checks: [_; 2] = guard.checks();
        // The key types are 0 and 1. No other has a coordinator here.
        let Some(check) = checks.get(self.key_type as usize) else { return Verdict::Pass };
        let (nobody, code) = (BrokerId(-1), check.error().code());
        if guard.version < 4 {
            let refusal = Self::Response::default().with_error_code(code).with_error_message(None);
            return match check.require(&self.key) {
                Ok(()) => Verdict::Pass,
                Err(_) => Verdict::Answer(refusal.with_node_id(nobody).with_port(-1)),
            };
        }
        let refusals =
            check.withhold(&mut self.coordinator_keys, |key| key).into_iter().map(move |key| {
                let refusal = Coordinator::default().with_error_code(code).with_error_message(None);
                refusal.with_key(key).with_node_id(nobody).with_port(-1)
            });
        amend(|response: &mut Self::Response| response.coordinators.extend(refusals))
    }
}

impl Guarded for ListGroupsRequest {
    const NEEDS: &[Need] = &[
        Need::group(Describe, "a group, to see it"),
        Need::cluster(Describe, "the cluster, to see all"),
    ];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<ListGroupsResponse> {
        let [group, cluster] = guard.checks();
        if cluster.allows_cluster() {
            return Verdict::Pass;
        }
        amend(move |response: &mut Self::Response| {
            response.groups.retain(|it| group.allows(&it.group_id));
        })
    }
}

impl Guarded for DescribeGroupsRequest {
    const NEEDS: &[Need] = &[Need::group(Describe, "each group")];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<DescribeGroupsResponse> {
        let [group] = guard.checks();
        let denied = Self::default().with_groups(group.withhold(&mut self.groups, |id| id));
        let refusal = denied.refusal(group.error(), guard.version);
        amend(move |response: &mut Self::Response| {
            for it in &mut response.groups {
                group.narrow(&mut it.authorized_operations, &it.group_id);
            }
            response.groups.extend(refusal.groups);
        })
    }
}

impl Guarded for ConsumerGroupDescribeRequest {
    const NEEDS: &[Need] = &[
        Need::group(Describe, "each group"),
        Need::topic(Describe, "every topic in its assignments"),
    ];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<ConsumerGroupDescribeResponse> {
        let [group, topic] = guard.checks();
        let denied = Self::default().with_group_ids(group.withhold(&mut self.group_ids, |id| id));
        let refusal = denied.refusal(group.error(), guard.version);
        amend(move |response: &mut Self::Response| {
            for it in &mut response.groups {
                group.narrow(&mut it.authorized_operations, &it.group_id);
                let shares =
                    it.members.iter().flat_map(|it| [&it.assignment, &it.target_assignment]);
                let topics = shares.flat_map(|share| &share.topic_partitions);
                let outcome =
                    topics.map(|it| &it.topic_name).try_for_each(|name| topic.require(name));
                if let Err(error) = outcome {
                    let why = "the group reads a topic that the caller may not describe";
                    *it = consumer_group_describe_response::DescribedGroup::default()
                        .with_group_id(it.group_id.clone())
                        .with_error_code(error.code())
                        .with_error_message(Some(why.into()));
                }
            }
            response.groups.extend(refusal.groups);
        })
    }
}

impl Guarded for DeleteGroupsRequest {
    const NEEDS: &[Need] = &[Need::group(Delete, "each group")];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<DeleteGroupsResponse> {
        let [group] = guard.checks();
        let mut denied = group.withhold(&mut self.groups_names, |id| id);
        denied.sort_unstable();
        denied.dedup();
        let refusal =
            Self::default().with_groups_names(denied).refusal(group.error(), guard.version);
        amend(|response: &mut Self::Response| response.results.extend(refusal.results))
    }
}
