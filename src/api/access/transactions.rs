//! The requests of producers and their transactions.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;

use super::{Guard, Guarded, Need, Verdict, amend};
use crate::api::misdirected::{Refusable, refuse_additions};
use crate::security::acl::Operation::*;
use crate::types::{PartitionIndex, is_internal_topic};

const WRITE_ID: Need = Need::transaction(Write, "the transactional id");

impl Guarded for InitProducerIdRequest {
    const NEEDS: &[Need] = &[
        WRITE_ID,
        Need::topic(Write, "any topic, if there is no such id"),
        Need::cluster(IdempotentWrite, "the cluster, instead of that"),
    ];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<InitProducerIdResponse> {
        let [transaction, topic, cluster] = guard.checks();
        let outcome = match &self.transactional_id {
            Some(id) => transaction.require(id),
            None if topic.allows_some() => Ok(()),
            None => cluster.require_cluster(),
        };
        guard.settle(self, outcome)
    }
}

impl Guarded for AddPartitionsToTxnRequest {
    const NEEDS: &[Need] = &[
        WRITE_ID,
        Need::topic(Write, "each topic"),
        Need::cluster(ClusterAction, "the cluster, in their place from version 4"),
    ];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<AddPartitionsToTxnResponse> {
        let [transaction, topic, cluster] = guard.checks();
        if guard.version >= 4 {
            let refuse = |it: ResponseError| Self::Response::default().with_error_code(it.code());
            let outcome = cluster.require_cluster().map_err(refuse);
            return outcome.map_or_else(Verdict::Answer, |()| Verdict::Pass);
        } else if let Err(error) = transaction.require(&self.v3_and_below_transactional_id) {
            return guard.refuse(self, error);
        } else if self.v3_and_below_topics.iter().all(|it| topic.require(&it.name).is_ok()) {
            return Verdict::Pass;
        }
        // It adds all of its partitions or none.
        let image = guard.metadata.image();
        let results = refuse_additions(&self.v3_and_below_topics, |name, index| {
            if is_internal_topic(name) || !topic.allows(name) {
                return topic.error();
            }
            match image.topic(name).and_then(|it| it.placement(PartitionIndex(index))) {
                Some(_) => ResponseError::OperationNotAttempted,
                None => ResponseError::UnknownTopicOrPartition,
            }
        });
        Verdict::Answer(Self::Response::default().with_results_by_topic_v3_and_below(results))
    }
}

impl Guarded for AddOffsetsToTxnRequest {
    const NEEDS: &[Need] = &[WRITE_ID, Need::group(Read, "the group")];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<AddOffsetsToTxnResponse> {
        let [transaction, group] = guard.checks();
        let outcome = transaction.require(&self.transactional_id);
        guard.settle(self, outcome.and_then(|()| group.require(&self.group_id)))
    }
}

impl Guarded for TxnOffsetCommitRequest {
    const NEEDS: &[Need] =
        &[WRITE_ID, Need::group(Read, "the group"), Need::topic(Read, "each topic")];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<TxnOffsetCommitResponse> {
        let [transaction, group, topic] = guard.checks();
        let outcome = transaction.require(&self.transactional_id);
        if let Err(error) = outcome.and_then(|()| group.require(&self.group_id)) {
            return guard.refuse(self, error);
        }
        let denied = Self::default().with_topics(topic.withhold(&mut self.topics, |it| &it.name));
        let refusal = denied.refusal(topic.error(), guard.version);
        amend(|response: &mut Self::Response| response.topics.extend(refusal.topics))
    }
}

impl Guarded for EndTxnRequest {
    const NEEDS: &[Need] = &[WRITE_ID];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<EndTxnResponse> {
        let [transaction] = guard.checks();
        guard.settle(self, transaction.require(&self.transactional_id))
    }
}

impl Guarded for WriteTxnMarkersRequest {
    const NEEDS: &[Need] = &[
        Need::cluster(Alter, "the cluster"),
        Need::cluster(ClusterAction, "the cluster, instead"),
    ];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<WriteTxnMarkersResponse> {
        let [alter, act] = guard.checks();
        guard.settle(self, if act.allows_cluster() { Ok(()) } else { alter.require_cluster() })
    }
}

impl Guarded for DescribeTransactionsRequest {
    const NEEDS: &[Need] = &[
        Need::transaction(Describe, "each transactional id"),
        Need::topic(Describe, "a topic, to see it"),
    ];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<DescribeTransactionsResponse> {
        let [transaction, topic] = guard.checks();
        let denied = transaction.withhold(&mut self.transactional_ids, |id| id);
        let denied = Self::default().with_transactional_ids(denied);
        let refusal = denied.refusal(transaction.error(), guard.version);
        amend(move |response: &mut Self::Response| {
            for state in &mut response.transaction_states {
                state.topics.retain(|it| topic.allows(&it.topic));
            }
            response.transaction_states.extend(refusal.transaction_states);
        })
    }
}

impl Guarded for ListTransactionsRequest {
    const NEEDS: &[Need] = &[Need::transaction(Describe, "a transactional id, to see it")];

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<ListTransactionsResponse> {
        let [transaction] = guard.checks();
        amend(move |response: &mut Self::Response| {
            response.transaction_states.retain(|it| transaction.allows(&it.transactional_id));
        })
    }
}
